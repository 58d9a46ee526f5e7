"""The kernels of the tensor stages: row jets and Gated DeltaNet."""
