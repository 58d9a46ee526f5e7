"""Works out, for rows that each have blanks of their own, what a condition can come to in each.

`x > 5 and y = 'a'` is tried with each way in which a blank can pass or fail its comparisons. Every
filling of a row agrees with one of those ways, and each way with some filling. So the condition may
hold if it does in one of them, and must if it does in all.
"""

import itertools
import math
import operator
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import date, datetime, timedelta
from typing import Any, NamedTuple

from ...engine.language.sql import expressions as e
from ...engine.language.sql import relations as r
from ...engine.language.sql.expressions import Expression, Field
from ...engine.language.sql.relations import Relation
from ...engine.language.sql.walking import children, with_children
from .domains import EPOCH, Domain, domain_of
from .trees import Tree, fields_read, joined, require, without
from .writing import FALSE, TRUE, all_of, any_of, filtered, negated, when

_MOST_WAYS = 32
_HOLDS = {
    **{"=": operator.eq, "!=": operator.ne, "<": operator.lt},
    **{"<=": operator.le, ">": operator.gt, ">=": operator.ge},
}


class Rows(NamedTuple):
    relation: Relation
    """The rows that are in some outcome. Any of them that is not sure can be left out, or in."""
    is_sure: Expression


def independent_rows(tree: Tree, source: Relation, *values: Expression) -> Rows:
    """Returns the rows of a FROM, of which no two may share an unknown that it or `values` read."""
    sources, conditions = joined(source)
    scans = [own for own in sources if isinstance(own, r.Scan)]
    require(all(own in scans or tree.is_certain(own) for own in sources))
    require(not tree.reach.free_fields(source))
    unknown = [condition for condition in conditions if not tree.is_certain(condition)]
    ways = [when(way, TRUE, FALSE) for way in ways_of(tree, all_of(unknown))]
    relation = filtered(without(source, unknown), [any_of(ways)])

    read = {tree.scans[f] for f in fields_read(*unknown, *values) if tree.column(e.read(f))}
    uncertain = [scan for scan in scans if tree.data[scan.table].has_uncertain_rows]
    reached = list(dict.fromkeys([*read, *uncertain]))
    require(len({scan.table for scan in reached}) == len(reached))
    if len(sources) > 1:
        require(all(has_each_once(tree, relation, scan) for scan in reached))
    flags = [negated(tree.beside(scan, tree.data[scan.table].is_uncertain)) for scan in uncertain]
    return Rows(relation, all_of([*ways, *flags]))


def has_each_once(tree: Tree, relation: Relation, scan: r.Scan) -> bool:
    """Whether no row of the scan is in two rows of the relation."""
    numbers = tree.rows(relation, {"row": tree.row_number(scan)})["row"]
    return len(numbers.unique()) == len(numbers)


def ways_of(tree: Tree, value: Expression, takes_ends: bool = False) -> list[Expression]:
    """Returns certain values, which are between them all that this one can be in a row.

    With `takes_ends`, it may also be linear in blanks that it reads once. It is then least and
    greatest where each is at an end of its domain, and only those values are sure to be there.
    """
    reads: dict[Field, list[Expression]] = defaultdict(list)
    for part in _unknown_parts(tree, value, takes_ends):
        (field,) = fields_read(part)
        reads[field].append(part)
    choices = [_choices(tree, e.read(field), parts) for field, parts in reads.items()]
    require(math.prod(map(len, choices)) <= _MOST_WAYS)

    def filled(node: Any, chosen: dict[Expression, Expression]) -> Any:
        if isinstance(node, Relation):
            return node
        if node not in chosen:
            return with_children(node, lambda part: filled(part, chosen))
        return when(tree.is_blank(e.read(fields_read(node)[0])), chosen[node], as_it_is(node))

    def as_it_is(node: Any) -> Any:
        return tree.as_it_is(node) if isinstance(node, e.Read) else with_children(node, as_it_is)

    merged = ({k: v for own in way for k, v in own.items()} for way in itertools.product(*choices))
    return [filled(value, chosen) for chosen in merged]


def _unknown_parts(tree: Tree, value: Any, is_linear: bool) -> Iterator[Expression]:
    """Yields the comparisons of a blank with a constant, and the blanks that stand alone."""
    if tree.is_certain(value):
        return
    match value:
        case e.Read():
            require(tree.column(value) and (is_linear or value.type.kind == "boolean"))
            yield value
        case e.Compare(left=left, right=right) if value.left.type.kind != "boolean":
            blank, constant = (right, left) if isinstance(left, e.Value) else (left, right)
            if isinstance(blank, e.Compute) and blank.sign == "cast":
                blank = blank.arguments[0]
            require(isinstance(blank, e.Read) and tree.column(blank))
            require(
                isinstance(constant, e.Value) and not isinstance(constant.value, datetime | None)
            )
            yield value
        case e.Case():
            for condition, result in (*value.branches, (TRUE, value.otherwise)):
                yield from _unknown_parts(tree, condition, False)
                yield from _unknown_parts(tree, result, is_linear)
        case _:
            require(isinstance(value, e.Connect | e.Compare | e.Compute | e.IsNull))
            is_linear &= isinstance(value, e.Compute) and value.sign in ("+", "-", "*", "cast")
            for part in children(value):
                yield from _unknown_parts(tree, part, is_linear)


def _choices(
    tree: Tree, blank: e.Read, parts: Sequence[Expression]
) -> list[dict[Expression, Expression]]:
    """Returns each way in which one blank can make these parts come out."""
    column = tree.column(blank)
    assert column
    domain = domain_of(column)
    if domain.kind == "boolean":
        return [{blank: e.Value(text == "true")} for text in domain.listed or ()]
    tests = [part for part in parts if isinstance(part, e.Compare)]
    if len(tests) < len(parts):
        require(len(parts) == 1 and None not in (domain.low, domain.high))
        return [{blank: end_value(blank, end)} for end in (domain.low, domain.high)]
    is_open_text = domain.kind == "text" and domain.listed is None
    require(not is_open_text or all(test.relation in ("=", "!=") for test in tests))
    return [
        dict(zip(tests, map(e.Value, truths), strict=True)) for truths in _truths(domain, tests)
    ]


def _truths(domain: Domain, tests: Sequence[e.Compare]) -> list[tuple[bool, ...]]:
    def number(side: Expression, point: Any) -> Any:
        if not isinstance(side, e.Value):
            return point
        return (
            value.toordinal() - EPOCH.toordinal()
            if isinstance(value := side.value, date)
            else value
        )

    sides = [side for test in tests for side in (test.left, test.right)]
    points = domain.samples([number(side, None) for side in sides if isinstance(side, e.Value)])
    require(len(points) * len(tests) <= 10**6)
    found = (
        tuple(_HOLDS[t.relation](number(t.left, point), number(t.right, point)) for t in tests)
        for point in points
    )
    return list(dict.fromkeys(found))


def end_value(blank: Expression, end: Any) -> e.Value:
    """Returns an end of a blank's domain as a value of its type. An open end is NULL."""
    require(blank.type.kind in ("integer", "decimal", "date"))
    if blank.type.kind == "date" and end is not None:
        end = EPOCH + timedelta(end)
    return e.Value(end, type=blank.type)
