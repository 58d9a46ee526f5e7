"""Explains a row of a view, in the words of the queries. Start at `asked_rows.py`.

The question becomes one more view, and the program is compiled again with no shortcut.
`derivations.py` and `obstacles.py` walk the rules that this gives, and `statements.py` says what
each atom means.
"""
