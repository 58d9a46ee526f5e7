"""Says a function of a blank date, such as its year, with comparisons, which rules have.

Where the blank has finitely many days, DuckDB works the function out for each. Neighbouring days
with one result make a branch of a CASE.
"""

import itertools
from collections.abc import Sequence
from datetime import date, timedelta
from typing import Any

import pyarrow as pa

from ...schemas.errors import InputError
from ..engine.language.sql import expressions as e
from ..engine.language.sql import relations as r
from ..engine.language.sql.expressions import Expression, Field, read
from ..engine.language.sql.relations import View
from ..engine.language.sql.walking import Node, walk
from ..tables.cells import pc
from .companions import feeding, makers_of, substituted
from .data import Data
from .reach import Reach, Scope

_EPOCH = date(1970, 1, 1)
_MOST_DAYS, _MOST_BRANCHES = 100_000, 150
_RESULTS = ("integer", "text", "date", "timestamp", "boolean")


def settle_date_parts(views: Sequence[View], data: Data) -> list[View]:
    """Leaves any other function as it is, for `settle_certain` to refuse."""
    if not any(isinstance(node, e.Foreign) for node in walk(*(view.relation for view in views))):
        return list(views)
    reach, makers = Reach(data), makers_of(views)

    def days_of(field: Field) -> range | None:
        """Returns days among which are all that it can hold, filled or blank."""
        if len(makers[field]) != 1:
            return None
        if isinstance(maker := makers[field][0], r.Project | r.Use):
            (given,) = feeding(maker, field)
            return days_of(given.field) if isinstance(given, e.Read) else None
        if not isinstance(maker, r.Scan) or not (column := data.column(maker, field)).has_unknowns:
            return None
        if not (declared := column.seen.declared):
            return None
        filled = pc.min_max(column.cells.cast(pa.date32())).as_py().values()
        ends: list[Any] = [declared[0], declared[-1], *((d - _EPOCH).days for d in filled if d)]
        return range(min(ends), max(ends) + 1)

    def said(value: Expression, scope: Scope) -> Expression | None:
        if not isinstance(value, e.Foreign) or value.type.kind not in _RESULTS:
            return None
        if len(free := reach.free_fields(value)) != 1 or free[0].type.kind != "date":
            return None
        if not reach.value(value, scope).is_unknown or any(map(_is_query, walk(value))):
            return None
        days = days_of(free[0])
        if not days or len(days) > _MOST_DAYS:
            return None
        return _as_case(value, free[0], days, reach.value(read(free[0]), scope).may_be_null, data)

    rewritten = reach.rewriter(value=said)
    return [view._replace(relation=rewritten(view.relation)) for view in views]


def _is_query(node: Node) -> bool:
    return isinstance(node, r.Relation)


def _as_case(
    value: Expression, field: Field, days: range, may_be_null: bool, data: Data
) -> Expression | None:
    from .certain.running import run  # DuckDB is slow to import.

    dates, place = [_EPOCH + timedelta(day) for day in days], value.place
    table = pa.table({"day": pa.array(dates + [None] * may_be_null, pa.date32())})
    scan = data.scan(data.add_table("days", table).name)
    day = read(scan.fields[0])
    fields, values = (
        (day.field, Field("result", value.type)),
        (day, substituted(value, {field: day})),
    )
    try:
        found = run(r.Project(fields, scan, values, place=place), data)
    except InputError:  # It fails on some day.
        return None
    results = dict(zip(*(column.to_pylist() for column in found.columns), strict=True))
    runs = [(result, [*own][-1]) for result, own in itertools.groupby(dates, results.get)]
    if len(runs) > _MOST_BRANCHES or any(getattr(own, "tzinfo", None) for own, _ in runs):
        return None

    def constant(own: Any, like: Expression = value) -> Expression:
        return e.Value(own, type=like.type, place=place)

    blank = read(field, place)
    branches: list[tuple[Expression, Expression]] = []
    if may_be_null:
        branches.append((e.IsNull(blank, place=place), constant(results[None])))
    for result, last in runs[:-1]:
        is_within = e.Compare("<=", blank, constant(last, blank), place=place)
        branches.append((is_within, constant(result)))
    otherwise = constant(runs[-1][0])
    return (
        e.Case(tuple(branches), otherwise, type=value.type, place=place) if branches else otherwise
    )
