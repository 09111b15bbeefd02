"""The HTTP service: thin routes over `Explainer`."""
