"""Networks, losses and export: the only code that imports torch. `processes.run_training` runs it."""
