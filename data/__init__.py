"""Example pipelines. Their tables are synthetic."""
