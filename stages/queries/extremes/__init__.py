"""Finds `lowest` and `highest` by solves of their own, and puts a certain table in their place."""
