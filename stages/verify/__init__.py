"""Checks a stored run again with plain clingo. Start at `verification.py`.

It is a second, small solver, with its own reader of rules, so that a fault in the engine is not
repeated here. `program_text.py` has what the two do share.
"""
