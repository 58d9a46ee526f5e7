"""Holds the kernels with which the join engine joins relations."""
