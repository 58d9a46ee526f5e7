"""Finds the exact least and greatest counts and sums over a world view's belief sets.

A share is what one component adds to one group, and equal shares are solved once. Each kind has a
column in the `bounds` trace:

- `direct_rows`: one possible row, which can hold and can fail.
- `enumerated_shares`: a small component, whose stable models are listed.
- `diagram_shares`: loosely tied rows, by the extreme paths through a decision diagram.
- `searched_shares`: any other, by clasp's optimisation.
- `chain_rows`: a few atoms of one row or group, which the row kernels settle.

Rows whose weights rest on the same blanks form a cluster, which is first brought to firm weights.
If its weights are linear or monotone, the ends of each stretch between thresholds are tried
(`linear_clusters`). Otherwise the exact solver takes it (`solver_clusters`), once for each
different problem (`solver_problems`).
"""
