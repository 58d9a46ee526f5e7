"""Builds the table `decisive_blanks`: the blanks and optional rows that shown answers depend on.

It tells the user what to find out next. Unlike the rest of `explain`, it runs as part of a solve.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ..engine.analysis.columns import feeds_of
from ..engine.answers.answer import Answer
from ..engine.core.alike import groups_of
from ..engine.core.ground_program import FACT, GroundProgram, Unknowns
from ..engine.core.names import Signature
from ..engine.core.observer import Observer
from ..engine.core.program import Indices
from ..engine.solving.views import Deadline
from ..tables import cells
from ..tables.cells import pc
from ..tables.description import Description
from .decided_answers import AnswerCounter, Counts
from .null_values import NullRows

SCHEMA = pa.schema(
    {
        "table_name": pa.string(),
        "key": pa.string(),
        "column_name": pa.string(),
        "source": pa.string(),
        "source_row": pa.int64(),
        "answers": pa.int64(),
        "example": pa.string(),
        "exact": pa.bool_(),
        "world_view": pa.int64(),
    }
)


def decisive_blanks(
    answer: Answer, tables: Mapping[str, pa.Table], observer: Observer, deadline: Deadline
) -> pa.Table:
    """Returns the table for an answer that was grounded with its blanks watched."""
    return in_order(list(found_by_search(answer, tables, observer, deadline)), observer)


def in_order(pieces: Sequence[pa.Table], observer: Observer) -> pa.Table:
    """Makes the table of its pieces, and warns of the rows that are not exact."""
    order = [("world_view", "ascending"), ("answers", "descending")]
    order += [(name, "ascending") for name in ("table_name", "source_row")]
    found = pa.concat_tables([SCHEMA.empty_table(), *pieces])
    if doubtful := len(found) - pc.sum(found["exact"], min_count=0).as_py():
        observer.warn(
            f"Search gave up on {doubtful:,} decisive blanks, which have `exact` false: "
            "fewer answers, or none, may depend on them."
        )
    return found.sort_by(order)  # pyright: ignore[reportArgumentType]


def found_by_search(
    answer: Answer, tables: Mapping[str, pa.Table], observer: Observer, deadline: Deadline
) -> Iterator[pa.Table]:
    """Yields the rows for what the general engine solved, a column's blanks at a time."""

    def watch() -> None:
        deadline.check()
        observer.progress("finding the blanks that answers depend on")

    feeds = {(feed.table, feed.signature): feed for feed in feeds_of(tables)}
    shown = _Shown(answer)
    counter = AnswerCounter(answer.ground, shown.counts, shown.example_of, shown.null_rows, watch)
    sets = list(_sets_of_unknowns(answer.ground, counter))
    for number, view in enumerate(answer.world_views if sets else (), 1):
        counts = counter.counts_in(view)
        for feed, is_cells, rows, entries in sets:
            own = np.flatnonzero(counts.answers[entries])
            listed = Counts._make(column[entries[own]] for column in counts)
            column = feeds[feed].columns[-1].name if is_cells else None
            place = places(feed[0], tables[feed[0]], column, rows[own])
            columns = [listed.answers, shown.names(listed.example), listed.is_exact]
            yield pa.table([*place, *columns, np.full(len(own), number)], schema=SCHEMA)


def _sets_of_unknowns(
    ground: GroundProgram, counter: AnswerCounter
) -> Iterator[tuple[tuple[str, Signature], bool, Indices, Indices]]:
    """Yields a feed, whether these are its cells, their rows, and their numbers in the counts."""
    for start, blanks in zip(counter.starts, ground.blanks, strict=False):
        feed = blanks.facts.table, blanks.facts.signature
        yield feed, blanks.is_cells, blanks.rows, start + _first_equal(blanks)
    exact = ground.exact
    for ranges, first in zip(exact.ranges, exact.first_blanks, strict=True) if exact else ():
        entries = first - exact.first + np.arange(len(ranges.of_rows))
        feed = ranges.column.table, ranges.column.signature
        yield feed, True, exact.entries.right[entries], counter.starts[-1] + entries


def _first_equal(blanks: Unknowns) -> Indices:
    """In the ground program, the first of equal optional rows stands for them all."""
    facts, rows = blanks.facts, blanks.rows
    if blanks.is_cells:
        return np.arange(len(rows))
    kinds = np.zeros(len(rows), np.int64) if facts.absent is None else facts.absent[rows] * 1
    for terms in facts.arguments:
        codes = pc.dictionary_encode(terms.values.take(rows), null_encoding="encode").indices
        kinds = np.unique(kinds * len(rows) + codes.to_numpy(), return_inverse=True)[1]
    return np.unique(kinds, return_index=True)[1][kinds]


class _Shown:
    """Numbers the shown atoms of all parts, and finds those that a watched atom stands for."""

    def __init__(self, answer: Answer) -> None:
        self._parts, width = answer.shown, answer.ground.program.watched_count
        self._starts = np.cumsum([0, *(len(part.atoms) for part in self._parts)])
        self.null_rows = NullRows(answer.ground)
        atoms = np.concatenate([part.atoms for part in self._parts])
        atoms[self.null_rows.rows] = FACT  # those are counted by their formulas' atoms
        rows = np.flatnonzero(atoms > FACT)
        self.counts = np.bincount(atoms[rows] - 1, minlength=width)
        """How many shown atoms each watched atom stands for. Watched atoms count from 0 here."""
        self.example_of = np.zeros(width, np.int64)
        self.example_of[atoms[rows] - 1] = rows

    def names(self, rows: Indices) -> NDArray[np.object_]:
        names = np.empty(len(rows), object)
        for number, own in groups_of(np.searchsorted(self._starts, rows, "right") - 1):
            names[own] = self._parts[number].at(rows[own] - self._starts[number])
        return names


def places(name: str, table: pa.Table, column: str | None, rows: Indices) -> list[pa.Array]:
    """Returns the first five columns for some rows of a table, which may be a part of another."""
    description = Description.of(table.schema, f"`{name}`")
    key = (cells.plain(table[own].take(rows)) for own in description.key or table.column_names)
    texts = [cells.with_blanks(own) if pa.types.is_floating(own.type) else own for own in key]
    texts = [own.cast(pa.string()).fill_null("") for own in texts]
    numbers = description.row_numbers(description.whole_positions(len(table))[rows])
    constants = (pa.scalar(text, pa.string()) for text in (name, column, description.source))
    names, columns, sources = (pa.repeat(constant, len(rows)) for constant in constants)
    return [
        *(names, pc.binary_join_element_wise(*texts, ", "), columns, sources),
        pa.array(numbers),
    ]
