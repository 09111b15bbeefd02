"""Measurements. Each module runs as `python -m benchmarks.NAME` and rewrites its tables in docs/."""
