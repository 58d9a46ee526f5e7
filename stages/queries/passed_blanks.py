"""Takes blanks round a window or a LIMIT that only passes them on, as `select *` does.

DuckDB gets the rows' identities in their place, and its result is joined to the rows by those.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any

from sqlglot import exp

from ..engine.language.sql import expressions as e
from ..engine.language.sql import relations as r
from ..engine.language.sql.expressions import Field, read
from ..engine.language.sql.foreign import input_columns
from ..engine.language.sql.walking import rewriter, walk
from .data import Data
from .extremes.identities import ONE, Identities, all_equal, without_nulls
from .reach import Reach

_CUTTING = ("LIMIT", "OFFSET", "DISTINCT ON")


def with_blanks_passed_round(views: Sequence[r.View], data: Data) -> list[r.View]:
    """What is left as it is will be refused, if an unknown reaches it."""
    reach, made = Reach(data), set[r.Relation]()

    def changed(node: Any) -> Any:
        if not isinstance(node, r.ForeignQuery) or reach.free_fields(node):
            return node
        if not (node.name in _CUTTING or node.name.endswith(" OVER")):
            return node
        reached = reach.relation(given := node.inputs[0])
        unknown = [at for at, f in enumerate(given.fields) if reached.fields[f].is_unknown]
        if reached.has_unknown_rows or not unknown or not _only_passes(node, unknown):
            return node
        for part in walk(given):
            # Another query's rows may have no identity, and a test for NULL may yet be certain.
            is_foreign = isinstance(part, r.ForeignQuery) and part not in made
            if is_foreign or (isinstance(part, e.IsNull) and part.as_written):
                return node
        rows, identity, has_copies = Identities(data).of(given)
        if has_copies or _may_break_ties(node, unknown, data):
            return node
        states = reach.relation(rows).fields
        keys = without_nulls([read(field, node.place) for field in identity], reach, states)
        made.add(query := _with_keys(node, rows, unknown, keys))
        theirs = [read(field, node.place) for field in query.fields]
        tie = all_equal(keys, theirs[len(node.fields) :])
        join = r.Join(rows.fields + query.fields, "inner", rows, query, tie, place=node.place)
        values = (
            read(given.fields[at], node.place) if at in unknown else theirs[at]
            for at in range(len(node.fields))
        )
        return r.Project(node.fields, join, tuple(values), place=node.place)

    change = rewriter(changed)
    return [view._replace(relation=change(view.relation)) for view in views]


def _only_passes(query: r.ForeignQuery, positions: Sequence[int]) -> bool:
    """Whether these columns are only selected, and named among those that break ties."""
    template = query.template
    order = template.args.get("order")
    tie_breaks = order.expressions[-len(template.expressions) :] if order else []
    passing = {id(own) for own in (*template.expressions, *(key.this for key in tie_breaks))}
    used = {column.name for column in template.find_all(exp.Column) if id(column) not in passing}
    return used.isdisjoint(f"c{at + 1}" for at in positions)


def _may_break_ties(query: r.ForeignQuery, positions: Sequence[int], data: Data) -> bool:
    """Whether two rows are level in a LIMIT's order until it comes to one of these columns."""
    from .certain.running import run  # DuckDB is slow to import.

    given, (order, distinct) = query.inputs[0], map(query.template.args.get, ("order", "distinct"))
    if not order:
        return False
    if any(isinstance(node, r.Measured) for node in walk(given)):
        return True
    columns = [*(distinct.args["on"].expressions if distinct else ())]
    columns += [key.this for key in order.expressions]
    places = (int(column.name[1:]) - 1 for column in columns)
    fields = [given.fields[at] for at in takewhile(lambda at: at not in positions, places)]
    count = Field("count", e.INTEGER)
    total = r.Total("count", None, False, query.place)
    groups = r.Group((*map(replace, fields), count), given, tuple(map(read, fields)), (total,))
    ties = r.Filter(groups.fields, groups, e.Compare(">", read(count), ONE))
    return len(run(ties, data)) > 0


def _with_keys(
    query: r.ForeignQuery, rows: r.Relation, unknown: Sequence[int], keys: Sequence[e.Expression]
) -> r.ForeignQuery:
    """Returns the query with NULL for its unknown columns, and with the keys after its own."""
    given, place, template = query.inputs[0].fields, query.place, query.template.copy()
    values = [
        e.Value(None, type=field.type) if at in unknown else read(field, place)
        for at, field in enumerate(given)
    ]
    added = tuple(Field("key", key.type) for key in keys)
    source = r.Project((*map(replace, given), *added), rows, (*values, *keys), place=place)
    for column in input_columns(len(given) + 1, len(keys)):
        template.append("expressions", column)
    copy = r.Use(tuple(map(replace, source.fields)), query.name, source, place=place)
    fields = tuple(map(replace, (*query.fields, *added)))
    return replace(query, fields=fields, template=template, inputs=(copy,))
