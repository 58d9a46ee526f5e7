"""Chaining: from a pipeline file to a run, with Prefect or without, and the command line."""
