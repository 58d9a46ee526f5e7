"""Holds the kernels and the device layer that runs them. Needs only NumPy, and CuPy for a GPU."""
