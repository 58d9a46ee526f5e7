"""The kernels of the join engine."""
