"""Searches with clasp, on the host, for the components that the kernels do not take."""
