"""Defines the traces of the row engine, which say how each row was decided."""

from .record import U32, U64, Record


class RowBatchRow(Record):
    """One round. A *row* here is a unit: a row of a table, or a group with its members."""

    tables: str
    layer: U32
    purpose: str
    rows_in: U64
    """How many the round was given. All the counts below are the kernels' own."""
    blanks: U64
    candidates: U64
    """The boxes that were evaluated: one for each row, and all the narrower ones."""
    by_boxes: U64
    by_witnesses: U64
    by_fillings: U64
    set_aside: U64
    mismarked: U64
    """The rows that no method marked as its own, or that several did."""


class RowTotalRow(Record):
    """One solve by the row engine. It ties the rounds to the tables that were read."""

    tables: str
    rows_in: U64
    """How many rows those tables have, by their own account."""
    rows_read: U64
    """How many were found in their parts."""
    units: U64
    units_to_chain: U64
    """Those that were given to the chain. The others were too large for it."""
    units_from_chain: U64
    """Those whose answers were taken from the chain."""
    units_to_general: U64
    """Those that the general engine solved instead."""
    rows_reused: U64 | None = None
    """The rows of files whose answers an earlier run had kept. No other count has them."""
