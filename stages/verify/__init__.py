"""Checks a stored run again with clingo, and with z3 for blank numbers. Start at `verification.py`.

It is a second, small solver, with its own arithmetic, so that a fault in the engine is not repeated
here. `program_text.py` has what the two do share. `ground_rules.py` gives the ground program, by
way of `rewritten_program.py`, and `view_finder.py` finds its world views.
"""
