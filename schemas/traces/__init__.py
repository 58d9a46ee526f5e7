"""Defines the rows that a run leaves in the store, as pydantic models."""
