"""Runs a pipeline once. `run.py` holds the run, and `execution.py` one stage of it."""
