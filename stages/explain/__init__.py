"""Says why an atom of a stored run is known, possible or false. Start at `explanation.py`.

`demand.py` grounds the rules that the atom needs, `slices.py` takes those that are still open,
`beliefs.py` puts questions about them to clingo, and `reasons.py` builds a tree of the answers.

A blank number stays a range. `pending_places.py` turns joins on one into tests, `checked_solver.py`
keeps clingo to the outcomes that fillings give, and `cut_offs.py` finds where those change.
"""
