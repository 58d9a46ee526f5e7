"""Defines what users may write in a pipeline file, as pydantic models."""
