"""The five steps that take a batch of candidates through the kernels."""
