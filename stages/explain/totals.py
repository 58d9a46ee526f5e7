"""Works out an aggregate over one large table's certain rows a column at a time."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from ..engine.language.tree import Element, Literal, Variable
from ..engine.language.values import COMPARISONS, Atom
from .ordering import Step
from .rows import Limit, Predicate

FEW_ROWS = 10_000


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
) -> tuple[int, Sequence[int]] | None:
    """Its value and the rows that count; None if that needs a look at each row.

    `terms` has the position in the atom of each term of the tuple.
    """
    description = predicate.description
    if predicate.table.row_count < FEW_ROWS or description.uncertain or description.absent:
        return None
    cells = [predicate.table.cells(header) for header in predicate.headers]
    numeric = [*(position for position, _, _ in limits), *terms[: function != "#count"]]
    if (
        any(column.values.null_count for column in cells)
        or any(cells[position].is_text for position in numeric)
        or any(predicate.table.column(header).bare for header in predicate.headers)
        or not all(isinstance(limit, int) and abs(limit) < 2**63 for _, _, limit in limits)
        or any(isinstance(wanted, tuple) for wanted in call[1:])
    ):
        return None
    rows = np.arange(predicate.table.row_count)
    for column, wanted in zip(cells, call[1:], strict=True):
        if wanted is not None:
            rows = np.intersect1d(rows, column.rows_with(wanted))
        if len(rows) < FEW_ROWS:
            return None
    for position, relation, limit in limits:
        rows = rows[COMPARISONS[relation](cells[position].values.to_numpy()[rows], limit)]
    if not len(rows):
        return None
    columns = {str(n): cells[position].values for n, position in enumerate(terms)}
    tuples = pa.table(columns).take(rows)
    is_keyed = description.key and set(terms) >= set(range(len(description.key)))
    if not is_keyed:
        tuples = tuples.group_by(tuples.column_names).aggregate([])
    if function == "#count":
        return len(tuples), rows.tolist()
    weights = tuples[0].to_numpy()
    if function in ("#min", "#max"):
        value = int(weights.min() if function == "#min" else weights.max())
        return value, rows[cells[terms[0]].values.to_numpy()[rows] == value].tolist()
    return sum((weights[weights > 0] if function == "#sum+" else weights).tolist()), rows.tolist()
