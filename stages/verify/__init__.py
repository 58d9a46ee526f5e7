"""Checks a stored answer again with plain clingo."""
