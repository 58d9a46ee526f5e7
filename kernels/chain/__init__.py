"""The kernels that generate, filter and validate candidates."""
