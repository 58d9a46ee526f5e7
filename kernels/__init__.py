"""The device layer and the kernels. Needs only NumPy, and CuPy for a GPU."""
