"""Puts a table of groups in the place of a GROUP BY, with a ranged blank for each unknown total."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from ...engine.language.sql import expressions as e
from ...engine.language.sql import relations as r
from ...engine.language.sql.expressions import Expression, Field, read
from ...engine.language.sql.relations import Relation
from ...engine.language.sql.walking import children, walk
from ...tables.cells import pc
from ...tables.description import StoredDomain
from ..certain.columns import is_quotient
from .new_tables import Blanks, new_relation
from .plain_forms import branches
from .trees import MOST_ROWS, Tree, fields_read, joined, occurrences, require
from .unfolding import unfolded
from .writing import when

Need = Literal["ends", "tests", "list", "all"]
_JOINED_BY = {"sum": "+", "min": "least", "max": "greatest"}


def need_of(tree: Tree, group: r.Group, field: Field, certain: set[Field]) -> Need:
    """Says how much of a total the view can tell.

    `ends`: its `lowest` and `highest` are asked for, and it is at most compared once, by size, with
    `certain` fields of its group. That may hold, and may fail, just if it does at an end.
    `tests`: it is also compared in other ways. `list`: it is published as it is.
    """
    nodes = list(occurrences(tree.root))
    filters = (node.condition for node in nodes if isinstance(node, r.Filter))
    tests = [test for own in filters for test in _comparisons(own) if field in fields_read(test)]
    measured = (node for node in nodes if isinstance(node, r.Measured) and node.input is group)
    arguments = [m.argument for node in measured for m in node.measures].count(read(field))
    if fields_read(*tests).count(field) + arguments < fields_read(tree.root).count(field):
        is_published = any(
            read(field) in branch.values and group in joined(branch.input)[0]
            for branch in branches(tree.root)
        )
        return "list" if is_published else "all"
    are_by_size = all(
        test.relation not in ("=", "!=")
        and [own for own in fields_read(test) if own not in certain] == [field]
        and all(is_linear(side, field) for side in children(test))
        for test in tests
    )
    return "ends" if len(tests) < 2 and are_by_size else "tests"


def may_share_blanks(tree: Tree, group: r.Group, unknown: set[Field], are_ranges: bool) -> bool:
    """Whether the view cannot tell that these totals of columns, over certain rows, go together.

    If they are ranges, what is computed from them is published as null. Apart from that, only one
    may be read, or else the HAVING must lean one way: all of them are least, and all greatest, in
    one filling, and that decides it.
    """
    values = [value for branch in branches(tree.root) for value in branch.values if are_ranges]
    kinds = e.Read | e.Value | e.Compute
    nulls = [value for value in values if all(isinstance(node, kinds) for node in walk(value))]
    reads = Counter(fields_read(tree.root)) - Counter(fields_read(*nulls))
    tested = {field: reads[field] for field in unknown if reads[field]}
    having = [n.condition for n in walk(tree.root) if isinstance(n, r.Filter) and n.input is group]
    totals = zip(group.fields[len(group.keys) :], group.totals, strict=True)
    counts = {read(field) for field, total in totals if total.function == "count"}

    def leanings(condition: Expression, is_upright: bool) -> Iterator[bool]:
        match condition:
            case e.Connect(word, parts):
                for part in parts:
                    yield from leanings(part, is_upright != (word == "not"))
            case e.Compare("<" | "<=" | ">" | ">=" as relation, total, e.Value()):
                if isinstance(total, e.Compute) and total.sign == "/":
                    total = total.arguments[0] if total.arguments[1] in counts else total
                if isinstance(total, e.Read) and total.field in unknown:
                    yield is_upright == (">" in relation)

    found = [leaning for condition in having[:1] for leaning in leanings(condition, True)]
    return len(tested) < 2 or (len(found) == sum(tested.values()) and len(set(found)) == 1)


def _comparisons(condition: Any) -> Iterator[e.Compare]:
    if isinstance(condition, e.Connect):
        yield from (test for part in condition.arguments for test in _comparisons(part))
    elif isinstance(condition, e.Compare) and not any(
        isinstance(node, Relation) for node in walk(condition)
    ):
        yield condition


def is_linear(value: Any, field: Field) -> bool:
    if isinstance(value, e.Read) or field not in fields_read(value):
        return True
    if not isinstance(value, e.Compute) or value.sign not in ("+", "-", "*", "/", "cast"):
        return False
    is_divisor = value.sign == "/" and field in fields_read(value.arguments[1])
    return not is_divisor and all(is_linear(part, field) for part in value.arguments)


def column_names(group: r.Group) -> dict[Field, str]:
    return {field: f"c{at}" for at, field in enumerate(group.fields)}


def with_table(
    tree: Tree, group: r.Group, found: pa.Table, unknown: Sequence[Field], listed: Field | None
) -> Tree:
    """`found` has `is sure`, and the group's certain fields under their `column_names`.

    For an unknown one such as `c2`, it has `c2 low`, `c2 high` and `c2 is blank`. Unless that is a
    count or is listed, they are as `split` gives them.
    """
    names, blanks = column_names(group), dict[str, Blanks]()
    if listed:
        found = _with_each_value(found, names[listed])
    values: dict[Field, Expression] = {field: read(field) for field in group.fields}
    for field, total in zip(group.fields[len(group.keys) :], group.totals, strict=True):
        if field not in unknown or field is listed:
            continue
        name, is_blank = names[field], found[f"{names[field]} is blank"]
        filled = found[f"{name} {'high' if total.function == 'max' else 'low'}"]
        require(not is_quotient(filled))
        require(
            field.type.kind != "integer" or found[f"{name} low"].type == found[f"{name} high"].type
        )
        found = found.append_column(
            name, pc.if_else(is_blank, pa.scalar(None, filled.type), filled)
        )
        ends: StoredDomain = {"min_column": f"{name} low", "max_column": f"{name} high"}
        blanks[name] = Blanks(is_blank.to_numpy(), field.type.kind, ends)
        if total.function != "count":
            names[fixed := replace(field)] = f"{name} fixed"
            parts, sign = (read(fixed), read(field)), _JOINED_BY[total.function]
            values[field] = e.Compute(sign, parts, type=field.type, place=total.place)
    cells = found.select(
        [*names.values(), *(f"{n} {end}" for n in blanks for end in ("low", "high"))]
    )
    rows = new_relation(
        tree.data, "totals", cells, names, blanks, ~found["is sure"].to_numpy(), group
    )
    new = r.Project(group.fields, rows, tuple(values.values()), place=group.place)
    return Tree(unfolded(tree.replacing({id(group): new}).root), tree.data)


def split(function: str, ends: dict[str, Expression]) -> dict[str, Expression]:
    """Takes a `fixed` part out of a total, and gives the ends of the blank that is left.

    The engine takes time for each different range, and of these there are few.
    """
    low, high = ends["low"], ends["high"]
    nothing = e.Value(None, type=low.type)
    if function == "min":
        return ends | {"fixed": high, "high": nothing}
    if function == "max":
        return ends | {"fixed": low, "low": nothing}
    fixed = when(e.IsNull(low), when(e.IsNull(high), e.Value(0, type=low.type), high), low)
    low, high = (e.Compute("-", (end, fixed), type=end.type) for end in (low, high))
    return ends | {"fixed": fixed, "low": low, "high": high}


def _with_each_value(found: pa.Table, name: str) -> pa.Table:
    """Gives a group an uncertain row for each value of a total that is published.

    They exclude each other, but no published row comes from two of them.
    """
    low, high = found[f"{name} low"], found[f"{name} high"]
    require(low.type == high.type == pa.int64())
    counts = pc.subtract(high, low).fill_null(0).to_numpy() + 1
    require(counts.sum(dtype=float) <= MOST_ROWS)
    groups = np.repeat(np.arange(len(found)), counts)
    steps = np.arange(len(groups)) - (np.cumsum(counts) - counts)[groups]
    found = found.take(groups).append_column(name, pc.add(low.take(groups), steps))
    is_sure = pc.and_(found["is sure"], counts[groups] == 1)
    return found.drop_columns("is sure").append_column("is sure", is_sure)
