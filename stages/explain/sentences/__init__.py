"""Writes the columns `why` and `ask`: one sentence for each row of a result. Start at `columns.py`.

The rules are followed from the top down, for many rows at once. Where those rows differ in a test,
the batch splits, so each sentence is built once for all the rows that share it.
"""
