"""Exact least and greatest counts and sums over the belief sets."""
