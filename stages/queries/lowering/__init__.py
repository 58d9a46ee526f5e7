"""Turns plans into rules. `lowering.py` is the way in, and `rows.py` defines the shapes."""
