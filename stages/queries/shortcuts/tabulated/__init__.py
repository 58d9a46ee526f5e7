"""Finds the ends of large sums and their quotients from a table of the ways to fill each row."""
