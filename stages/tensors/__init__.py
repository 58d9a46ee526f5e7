"""Reads and writes the tensors of `row_jet` and `gdn_verify`, in files and in tables."""
