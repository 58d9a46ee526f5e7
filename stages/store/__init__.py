"""The Parquet store: the record of every run."""
