"""kenflow from Python: `solve`, `run` and `open_store`."""
