"""Finds a `bounds` table again, with clingo's optimisation over each part of the reduct."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from fractions import Fraction

import pyarrow as pa

from ...schemas.settings.outputs import BoundSettings
from . import consequences
from .arithmetic import PLACES, Number, written
from .claims import Cell, Digits, PartlyBlank, Row, texts_of
from .limits import CannotCheckError
from .reduct import KNOWN, POSSIBLE, Part
from .totals import in_whole_units
from .view_finder import View

Group = tuple[Cell, ...]
Bounds = dict[Group, tuple[Number, Number]]


def bound_faults(name: str, bound: BoundSettings, stored: pa.Table, found: Bounds) -> Iterator[str]:
    cells = [texts_of(column).to_pylist() for column in stored.columns[:-1]]
    claimed = {tuple(by): (low, high) for *by, low, high in zip(*cells, strict=True)}
    for group in claimed | found:
        (low, high), (least, most) = claimed.get(group, ("0", "0")), found.get(group, (0, 0))
        if low not in _spellings(least, math.floor) or high not in _spellings(most, math.ceil):
            where = "".join(f", {key} {value}" for key, value in zip(bound.by, group, strict=True))
            true = f"{written(least)} to {written(most)}"
            yield f"`{name}`{where} is stored as {low} to {high}; clingo finds {true}"
            return


def _spellings(end: Number, outward: Callable[[Number], int]) -> list[str]:
    """An end is stored in full, or moved outward to twelve places."""
    texts = [written(Fraction(outward(end * 10**PLACES), 10**PLACES))]
    return texts + [written(end)] * (Fraction(written(end)) == end)


def _weight(cell: Cell) -> Number:
    try:
        return cell.exact if isinstance(cell, Digits) else int(str(cell))
    except ValueError:
        raise CannotCheckError("a weight is no number") from None


def find_bound(
    bound: BoundSettings,
    columns: Sequence[str],
    atoms: Mapping[Row, list[int]],
    parts: Sequence[Part],
    view: View,
    tick: Callable[[], None],
) -> Bounds:
    """`columns` are those of the result that it is over."""
    if not {*bound.by, *filter(None, [bound.column])} <= set(columns):
        raise CannotCheckError("it takes a column from another table")
    part_of = {atom: number for number, part in enumerate(parts) for atom in part.watched}
    least, most = defaultdict[Group, Number](int), defaultdict[Group, Number](int)
    uncertain = defaultdict[tuple[Group, int], dict[int, Number]](lambda: defaultdict(int))
    for row in (row for row in atoms if row.table == bound.table):
        group = tuple(row.cells[columns.index(name)] for name in bound.by)
        for atom in atoms[row]:
            if (status := view.statuses[atom]) in (KNOWN, POSSIBLE):
                if any(cell is None or isinstance(cell, PartlyBlank) for cell in row.cells):
                    raise CannotCheckError("some of its rows have values that rest on blanks")
                weight = _weight(row.cells[columns.index(bound.column)]) if bound.column else 1
                if status == POSSIBLE:
                    uncertain[group, part_of[atom]][atom] += weight
                least[group] += weight * (status == KNOWN)
                most[group] += weight * (status == KNOWN)
    solved: dict[object, tuple[int, int]] = {}
    for (group, number), weights in uncertain.items():
        part = parts[number]
        given = tuple(view.values[atom] for atom in part.inputs)
        weighed, unit = in_whole_units([weights.get(atom, 0) for atom in part.watched])
        key = id(part if part.blanks else part.shape), given, *weighed
        if len(weights) == 1:  # a possible atom can hold, and can fail
            solved[key] = min(sum(weighed), 0), max(sum(weighed), 0)
        elif key not in solved:
            solved[key] = consequences.extremes(part, given, weighed, tick)
        least[group] += solved[key][0] * unit
        most[group] += solved[key][1] * unit
    return {group: (least[group], most[group]) for group in least}
