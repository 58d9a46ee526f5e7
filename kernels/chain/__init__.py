"""Holds the kernels that generate candidate world views, filter their models and validate them."""
