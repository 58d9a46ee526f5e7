"""Finds a ground program's world views, by cutting it up for the kernels and for search."""
