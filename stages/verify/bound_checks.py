"""Finds a `bounds` table again, with clingo's optimisation over each part of the reduct."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

import pyarrow as pa

from ...schemas.settings.outputs import BoundSettings
from . import reduct
from .claims import Row
from .limits import CannotCheckError
from .reduct import KNOWN, POSSIBLE, Part
from .view_finder import View

Group = tuple[str, ...]
Bounds = dict[Group, tuple[int, int]]


def bound_faults(name: str, bound: BoundSettings, stored: pa.Table, found: Bounds) -> Iterator[str]:
    cells = [column.cast(pa.string()).to_pylist() for column in stored.columns[:-1]]
    claimed = {tuple(by): (int(low), int(high)) for *by, low, high in zip(*cells, strict=True)}
    for group in claimed | found:
        (low, high), (least, most) = (side.get(group, (0, 0)) for side in (claimed, found))
        if (low, high) != (least, most):
            where = "".join(f", {key} {value}" for key, value in zip(bound.by, group, strict=True))
            yield f"`{name}`{where} is stored as {low} to {high}; clingo finds {least} to {most}"
            return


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
    least, most = Counter[Group](), Counter[Group]()
    uncertain = defaultdict[tuple[Group, int], Counter[int]](Counter)
    for row in (row for row in atoms if row.table == bound.table):
        group = tuple(row.cells[columns.index(name)] for name in bound.by)
        for atom in atoms[row]:
            if (status := view.statuses[atom]) in (KNOWN, POSSIBLE):
                weight = int(row.cells[columns.index(bound.column)]) if bound.column else 1
                if status == POSSIBLE:
                    uncertain[group, part_of[atom]][atom] += weight
                least[group] += weight * (status == KNOWN)
                most[group] += weight * (status == KNOWN)
    solved: dict[object, tuple[int, int]] = {}
    for (group, number), weights in uncertain.items():
        part = parts[number]
        given = tuple(view.values[atom] for atom in part.inputs)
        weighed = tuple(weights[atom] for atom in part.watched)
        if (key := (id(part.shape), given, weighed)) not in solved:
            solved[key] = reduct.extremes(part.shape, given, weighed, tick)
        least[group] += solved[key][0]
        most[group] += solved[key][1]
    return {group: (least[group], most[group]) for group in least}
