"""Rewrites a view into one that publishes the same table, and is quicker to solve."""
