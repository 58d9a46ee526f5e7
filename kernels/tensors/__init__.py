"""Holds the kernels of the two tensor stages, `row_jet` and `gdn_verify`."""
