// The host form of the join kernels.
