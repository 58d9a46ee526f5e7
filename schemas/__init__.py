"""The pipeline file, the trace records and the errors."""
