"""Finds the exact least and greatest counts and sums over a world view's belief sets."""
