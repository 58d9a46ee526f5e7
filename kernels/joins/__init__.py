"""Holds the kernels with which the columnar engine joins relations."""
