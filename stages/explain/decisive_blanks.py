"""Builds the table `decisive_blanks`: the blanks and optional rows that shown answers depend on.

It tells the user what to find out next. Unlike the rest of `explain`, it runs as part of a solve.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ..engine.analysis.columns import Feed, feeds_of
from ..engine.answers.answer import Answer
from ..engine.core.ground_program import FACT, Unknowns
from ..engine.core.observer import Observer
from ..engine.core.program import (
    POSSIBLE,
    UNSOLVED,
    Indices,
    Program,
    Statuses,
    cut_independent_parts,
    propagate,
    shapes_between,
)
from ..engine.solving.views import Deadline
from ..tables.cells import pc
from .influence import influences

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


class _Counts(NamedTuple):
    """For each unknown: how many answers it decides, one of them, and whether that is sure."""

    answers: Indices
    example: Indices
    """A watched atom, from 0."""
    is_exact: NDArray[np.bool_]


def decisive_blanks(
    answer: Answer, tables: Mapping[str, pa.Table], observer: Observer, deadline: Deadline
) -> pa.Table:
    """Returns the table for an answer that was grounded with its blanks watched."""

    def watch() -> None:
        deadline.check()
        observer.progress("finding the blanks that answers depend on")

    order = [("world_view", "ascending"), ("answers", "descending")]
    order += [(name, "ascending") for name in ("table_name", "source_row")]
    found = pa.concat_tables([SCHEMA.empty_table(), *_pieces(answer, tables, watch)])
    if doubtful := len(found) - pc.sum(found["exact"], min_count=0).as_py():
        observer.warn(
            f"Search gave up on {doubtful:,} decisive blanks, which have `exact` false: "
            "fewer answers, or none, may depend on them."
        )
    return found.sort_by(order)  # pyright: ignore[reportArgumentType]


def _pieces(
    answer: Answer, tables: Mapping[str, pa.Table], watch: Callable[[], None]
) -> Iterator[pa.Table]:
    ground = answer.ground
    feeds = {(feed.table, feed.signature): feed for feed in feeds_of(tables)}
    starts = np.cumsum([0, *(len(blanks.rows) for blanks in ground.blanks)])
    unknown_of = np.full(ground.program.watched_count, -1)
    for start, blanks in zip(starts, ground.blanks, strict=False):
        atoms = blanks.atoms.reshape(len(blanks.rows), -1) if len(blanks.rows) else blanks.atoms
        unknown_of[atoms[atoms > FACT] - 1] = start + np.nonzero(atoms > FACT)[0]
    shown = _Shown(answer)
    for number, view in enumerate(answer.world_views if starts[-1] else (), 1):
        counts = _counts(ground.program, view, unknown_of, shown.counts, starts[-1], watch)
        for start, blanks in zip(starts, ground.blanks, strict=False):
            entries = start + _first_equal(blanks)
            own = np.flatnonzero(counts.answers[entries])
            listed = _Counts._make(column[entries[own]] for column in counts)
            feed = feeds[blanks.facts.table, blanks.facts.signature]
            place = _places(feed, blanks.is_cells, blanks.rows[own])
            columns = [listed.answers, shown.names(listed.example), listed.is_exact]
            yield pa.table([*place, *columns, np.full(len(own), number)], schema=SCHEMA)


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
    """Finds the shown atoms that a watched atom stands for. Watched atoms count from 0 here."""

    def __init__(self, answer: Answer) -> None:
        ground, self._parts = answer.ground, answer.shown
        self._part_of, self._row_of = np.zeros((2, ground.program.watched_count), np.int64)
        self.counts = np.zeros(ground.program.watched_count, np.int64)
        """How many shown atoms each watched atom stands for."""
        for number, part in enumerate(self._parts):
            rows = np.flatnonzero(part.atoms > FACT)
            atoms = part.atoms[rows] - 1
            self._part_of[atoms], self._row_of[atoms] = number, rows
            self.counts += np.bincount(atoms, minlength=len(self.counts))

    def names(self, atoms: Indices) -> NDArray[np.object_]:
        names = np.empty(len(atoms), object)
        for number, own in _groups(self._part_of[atoms]):
            names[own] = self._parts[number].at(self._row_of[atoms[own]])
        return names


def _places(feed: Feed, is_cells: bool, rows: Indices) -> list[pa.Array]:
    description = feed.columns[0].description
    key = feed.columns[: len(description.key) or None]
    texts = [column.stored.take(rows).cast(pa.string()).fill_null("") for column in key]
    numbers, empty = description.first_row + rows, description.empty_rows
    skipped = np.array(empty, np.int64) - np.arange(len(empty))
    constants = [feed.table, feed.columns[-1].name if is_cells else None, description.source]
    table, column, source = (pa.repeat(pa.scalar(c, pa.string()), len(rows)) for c in constants)
    return [
        *(table, pc.binary_join_element_wise(*texts, ", "), column, source),
        pa.array(numbers + np.searchsorted(skipped, numbers, side="right")),
    ]


def _counts(
    program: Program,
    view: Statuses,
    unknown_of: Indices,
    shown: Indices,
    count: int,
    watch: Callable[[], None],
) -> _Counts:
    """Components that are alike in shape, unknowns and statuses are worked out once."""
    counts = _Counts(np.zeros(count, np.int64), np.zeros(count, np.int64), np.ones(count, np.bool_))
    keep, unsolved = np.ones(program.rule_count, np.bool_), np.full_like(view, UNSOLVED)
    simplified = propagate(program, keep, unsolved)
    assert simplified is not None
    cut = cut_independent_parts(simplified.program)
    shapes = shapes_between(cut.shape_words, cut.shape_offsets)
    watched, widths = simplified.origins[cut.watched], shapes.watched_counts
    for shape, components in _groups(cut.shape_of):
        atoms = watched[cut.watched_offsets[components][:, None] + np.arange(widths[shape])]
        unknowns = unknown_of[atoms]
        if not (unknowns >= 0).any() or not shown[atoms].any():
            continue
        firsts = _first_positions(unknowns)
        labels = firsts << 34 | shown[atoms] << 2 | view[atoms]
        rows = np.ascontiguousarray(labels).view(f"V{8 * widths[shape]}")[:, 0]
        is_uniform = (labels == labels[0]).all()
        kinds = (
            np.zeros(len(rows), np.int8) if is_uniform else np.unique(rows, return_inverse=True)[1]
        )
        for _, alike in _groups(kinds):
            watch()
            own, leaders = atoms[alike[0]], firsts[alike[0]]
            groups = [(local + 1).tolist() for first, local in _groups(leaders) if first >= 0]
            wanted = set((np.flatnonzero(shown[own]) + 1).tolist())
            found = influences(shapes.at(shape), view[own], groups, wanted, watch)
            for group, (outputs, is_exact) in zip(groups, found, strict=True):
                if len(local := np.array(sorted(outputs), np.int64) - 1):
                    which = unknowns[alike, group[0] - 1]
                    example = local[np.argmax(view[own[local]] == POSSIBLE)]
                    counts.answers[which] = shown[own[local]].sum()
                    counts.example[which], counts.is_exact[which] = atoms[alike, example], is_exact
    return counts


def _groups(numbers: np.ndarray) -> Iterator[tuple[int, Indices]]:
    """Each distinct number, and where it stands."""
    order = np.argsort(numbers, kind="stable")
    distinct, starts = np.unique(numbers[order], return_index=True)
    return zip(distinct.tolist(), np.split(order, starts[1:]), strict=False)


def _first_positions(unknowns: Indices) -> Indices:
    """For each atom of an unknown, where that unknown first occurs in its component; else -1."""
    _, first, inverse = np.unique(unknowns.ravel(), return_index=True, return_inverse=True)
    positions = (first % unknowns.shape[1])[inverse].reshape(unknowns.shape)
    return np.where(unknowns >= 0, positions, -1)
