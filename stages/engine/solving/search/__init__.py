"""Search on clasp, for the components that the kernels do not take. It runs on the host."""
