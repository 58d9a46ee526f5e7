"""Loads a large table into one Parquet file, a batch at a time, as it would be loaded whole."""
