"""Offers kenflow to Python programs, as `solve`, `run` and `open_store`."""
