"""Works out an aggregate over one large table's certain rows a column at a time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ..engine.language.tree import Element, Literal, Variable
from ..engine.language.values import COMPARISONS, Atom
from .ordering import Step
from .rows import Limit, Predicate

FEW_ROWS = 10_000
_LISTED = 10


class Total(NamedTuple):
    value: int
    rows: int
    """How many count towards it."""
    first_rows: list[int]


def tuple_positions(element: Element, steps: Sequence[Step]) -> list[int] | None:
    """Where its terms stand in its atom, if its condition is one atom and limits on that."""
    if not steps or not steps[0].binds or not isinstance(literal := steps[0].part, Literal):
        return None
    names = [term.name if isinstance(term, Variable) else None for term in literal.atom.arguments]
    free = [name for name, passed in zip(names, steps[0].passed, strict=True) if passed is None]
    wanted = [term.name if isinstance(term, Variable) else "" for term in element.terms]
    is_plain = len(set(free) - {None}) == len(free) and len(steps) == 1 + len(steps[0].limits)
    fits = is_plain and wanted and set(wanted) <= set(names)
    return list(map(names.index, wanted)) if fits else None


def total(
    function: str, predicate: Predicate, call: Atom, limits: Sequence[Limit], terms: Sequence[int]
) -> Total | None:
    """Returns None if it needs a look at each row.

    `terms` has the position in the atom of each term of the tuple.
    """
    description, table = predicate.description, predicate.table
    if table.row_count < FEW_ROWS or description.uncertain or description.absent:
        return None
    if (
        any(table.column(header).bare for header in predicate.headers)
        or not all(isinstance(limit, int) and abs(limit) < 2**63 for _, _, limit in limits)
        or any(isinstance(wanted, tuple) for wanted in call[1:])
    ):
        return None
    numeric = [*(position for position, _, _ in limits), *terms[: function != "#count"]]
    is_extreme = function in ("#min", "#max")
    may_repeat = not description.key or not set(terms) >= set(range(len(description.key)))
    matched, parts, distinct = 0, list[Total](), None
    for piece in predicate.pieces_for(call):
        cells = [table.pieces(header)[piece] for header in predicate.headers]
        if any(c.values.null_count for c in cells) or any(cells[at].is_text for at in numeric):
            return None
        rows = None
        for column, wanted in zip(cells, call[1:], strict=True):
            if wanted is not None:
                own = np.array(column.rows_with(wanted), np.int64)
                rows = own if rows is None else np.intersect1d(rows, own)
        rows = np.arange(len(cells[0].values)) if rows is None else rows
        matched += len(rows)
        for position, relation, limit in limits:
            rows = rows[COMPARISONS[relation](cells[position].values.take(rows).to_numpy(), limit)]
        if not len(rows):
            continue
        tuples = pa.table({str(n): cells[at].values for n, at in enumerate(terms)}).take(rows)
        value = _value(function, tuples)
        if is_extreme:
            rows = rows[tuples[0].to_numpy() == value]
        elif may_repeat:
            tuples = tuples if distinct is None else pa.concat_tables([distinct, tuples])
            distinct = tuples.group_by(tuples.column_names).aggregate([])
        parts.append(
            Total(value, len(rows), (rows[:_LISTED] + table.layout.starts[piece]).tolist())
        )
    if matched < FEW_ROWS or not parts:
        return None
    values = [part.value for part in parts]
    if is_extreme:
        value = min(values) if function == "#min" else max(values)
        parts = [part for part in parts if part.value == value]
    else:
        value = sum(values) if distinct is None else _value(function, distinct)
    first_rows = [row for part in parts for row in part.first_rows][:_LISTED]
    return Total(value, sum(part.rows for part in parts), first_rows)


def _value(function: str, tuples: pa.Table) -> int:
    if function == "#count":
        return len(tuples)
    weights = tuples[0].to_numpy()
    if function in ("#min", "#max"):
        return int(weights.min() if function == "#min" else weights.max())
    return sum((weights[weights > 0] if function == "#sum+" else weights).tolist())
