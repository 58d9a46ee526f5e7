"""Solves epistemic logic programs over tables. It knows no stage or store; see `solve.py`."""
