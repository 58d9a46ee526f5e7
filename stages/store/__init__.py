"""Keeps the record of every run in a folder of Parquet files. docs/store.md has the format."""
