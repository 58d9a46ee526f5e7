"""Joins a `solve` stage's program with the earlier stages on whose unknowns its tables rest."""
