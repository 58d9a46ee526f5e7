"""Says why an atom of a stored run is known, possible or false. Start at `explanation.py`.

`demand.py` grounds the rules that the atom needs, `slices.py` takes those that are still open,
`beliefs.py` puts questions about them to clingo, and `reasons.py` builds a tree of the answers.
"""
