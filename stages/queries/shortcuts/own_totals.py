"""Gives each published row its own copy of a total, as in `income > (select avg(income) …)`.

A published row that comes from one row of a table depends on that row's blanks, and on what the
other rows' blanks give to the total. One new blank of the row, with their domain, stands for those.
It is their least or their greatest. Or it is each of them, so that their sum is a multiple of it.
That sum has the right ends, but it may skip values unless the blanks are ranges of decimals.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from ...engine.language.sql import expressions as e
from ...engine.language.sql import relations as r
from ...engine.language.sql.expressions import Expression, Field, read
from ...engine.language.sql.relations import Relation
from ...engine.language.sql.walking import children, rewriter, walk, with_children
from ..certain.running import run_sql
from ..companions import substituted
from .domains import domain_of
from .plain_forms import branches, under_measures
from .total_blanks import is_linear
from .total_ends import Totals
from .trees import MOST_ROWS, Tree, fields_read, joined, require, swapped, without
from .unfolding import unfolded
from .writing import FALSE, ONE, ZERO, all_of, filtered, negated, when


def own_total_shortcuts(tree: Tree) -> Iterator[Callable[[], Tree]]:
    """The total is a subquery that stands for a value, or comes from a GROUP BY that is joined."""
    reads = set(fields_read(tree.root))
    for branch in branches(tree.root):
        sources = joined(under_measures(branch.input))[0]
        scalars = (own for own in _own_values(branch) if isinstance(own, e.Scalar))
        subqueries = [own.relation.input for own in scalars if isinstance(own.relation, r.Project)]
        for group in (own for own in (*sources, *subqueries) if isinstance(own, r.Group)):
            totals = zip(group.fields[len(group.keys) :], group.totals, strict=True)
            for field, total in totals:
                if field in reads and total.argument and tree.column(total.argument):
                    scans = (own for own in sources if isinstance(own, r.Scan))
                    yield from (partial(_with_copy, tree, branch, s, group, field) for s in scans)


def _own_values(node: Any) -> Iterator[Expression]:
    """Yields the expressions of one query, and none of its subqueries'."""
    if isinstance(node, Expression):
        yield node
    for child in children(node):
        is_from = isinstance(node, Relation) and isinstance(child, r.Filter | r.Measured | r.Join)
        if is_from or isinstance(child, Expression):
            yield from _own_values(child)


def _with_copy(tree: Tree, branch: r.Project, scan: r.Scan, group: r.Group, field: Field) -> Tree:
    total = group.totals[group.fields.index(field) - len(group.keys)]
    argument = total.argument
    assert argument
    require(total.function != "count" and not total.is_distinct)
    members = _members(tree, branch, scan, group)
    rest = _without_total(tree, branch, group, field)
    column = tree.column(argument)
    assert column
    is_same_table = tree.scan_of(argument).table == scan.table
    ours = [own for own in scan.fields if is_same_table and own.name == column.name]
    others = tree.unknowns(swapped(tree.root, branch, rest))
    own_reads = sum(map(fields_read(rest).count, ours))
    require(others[tree.scan_of(argument).table, column.name] == own_reads)
    require(own_reads or tree.reach.free_fields(group))

    domain, table = domain_of(column), tree.data[scan.table]
    require(domain.kind in ("integer", "decimal", "date") and len(table) <= MOST_ROWS)
    if total.function in ("sum", "avg") and (domain.kind != "decimal" or domain.listed):
        require(_needs_only_ends(tree, rest, scan, field, column.domain == "range"))
    require(_is_published_alone(tree, branch, scan))

    cells, unknown = pa.nulls(len(table), column.cells.type), np.ones(len(table), np.bool_)
    blank = table.add_column(f"the other rows' {column.name}", cells, unknown, domain.stored)
    require(blank.type.kind == domain.kind)
    own = read(ours[0], total.place) if own_reads else None
    value = _value(tree, total, field.type, members, own, tree.beside(scan, blank))
    valued = partial(substituted, values={field: value})
    root = swapped(tree.root, branch, with_children(rest, valued))
    return Tree(unfolded(tree.rebuilt(lambda _: None, root)), tree.data)


def _members(tree: Tree, branch: r.Project, scan: r.Scan, group: r.Group) -> Relation:
    """Returns the rows whose total one row of the scan reads. They must be certain."""

    def is_ours(value: Expression) -> bool:
        return set(scan.fields).issuperset(tree.reach.free_fields(value))

    sources, conditions = joined(under_measures(branch.input))
    equal = {
        left: right
        for test in conditions
        if isinstance(test, e.Compare) and test.relation == "=" and group in sources
        for left, right in ((test.left, test.right), (test.right, test.left))
        if is_ours(right)
    }
    keys = dict(zip(map(read, group.fields), group.keys, strict=False))
    require(keys.keys() <= equal.keys())
    members = filtered(group.input, [e.Compare("=", key, equal[own]) for own, key in keys.items()])
    require(set(scan.fields).issuperset(tree.reach.free_fields(members)))
    require([type(own) for own in joined(members)[0]] == [r.Scan] and tree.is_certain(members))
    return members


def _without_total(tree: Tree, branch: r.Project, group: r.Group, field: Field) -> r.Project:
    """Returns the query with nothing that makes the field. It is read only above the joins."""
    reads, count = set(fields_read(tree.root)) - {field}, len(group.keys)
    kept = {f: t for f, t in zip(group.fields[count:], group.totals, strict=True) if f in reads}
    rest = replace(group, fields=(*group.fields[:count], *kept), totals=tuple(kept.values()))
    source = under_measures(branch.input)
    sources, conditions = joined(source)
    moved = [condition for condition in conditions if field in fields_read(condition)]
    gone = [group] * (group in sources and not rest.fields)
    branch = swapped(branch, source, filtered(without(source, [*moved, *gone]), moved))
    if group in sources:
        return swapped(branch, group, rest)
    require(not kept)

    def inlined(node: Any) -> Any:
        match node:
            case e.Scalar(r.Project(input=given, values=(value,))) if given is group:
                return value
        return node

    return rewriter(inlined)(branch)


def _needs_only_ends(
    tree: Tree, branch: r.Project, scan: r.Scan, field: Field, is_range: bool
) -> bool:
    """Whether it is compared once by size, at most. Arithmetic on a range is published as null."""
    kinds = e.Read | e.Value | e.Compute
    nulls = [v for v in branch.values if is_range and all(isinstance(n, kinds) for n in walk(v))]
    tests = [
        test
        for test in _own_values(branch)
        if isinstance(test, e.Compare) and test.relation not in ("=", "!=")
        if set(tree.reach.free_fields(test)) - set(scan.fields) == {field}
        if all(is_linear(side, field) for side in children(test))
    ]
    return fields_read(branch).count(field) - fields_read(*nulls).count(field) <= bool(tests)


def _is_published_alone(tree: Tree, branch: r.Project, scan: r.Scan) -> bool:
    """Whether no two rows of the scan can give the same published row."""
    own = [f for f in scan.fields if read(f) in branch.values and tree.is_certain(read(f))]
    if {field.name for field in own}.issuperset(tree.data[scan.table].key):
        return True
    require(values := {f"c{at}": read(field) for at, field in enumerate(own)})
    query = f"select 1 from ours group by {', '.join(values)} having count(*) > 1 limit 1"
    return not len(run_sql(query, {"ours": tree.rows(scan, values)}, tree.data))


def _value(
    tree: Tree, total: r.Total, kind: e.Type, members: Relation, own: e.Read | None, blank: e.Read
) -> Expression:
    """Returns the total from the filled cells, the row's `own` cell, and the others' `blank`."""
    argument, place = total.argument, total.place
    assert argument

    def certain(of: Callable[[Totals], Expression]) -> Expression:
        totals = Totals(r.Group((), members, (), (), place=place))
        value = of(totals)
        query = r.Project((Field("total", value.type),), totals.over(members), (value,))
        return e.Scalar(replace(query, place=place), type=value.type, place=place)

    def computed(sign: str, *parts: Expression, kind: e.Type = kind) -> Expression:
        return e.Compute(sign, parts, type=kind, place=place)

    is_own = all_of([tree.is_blank(own), *_as_member(tree, members, own)]) if own else FALSE
    mine, is_blank = when(is_own, ONE, ZERO), tree.is_blank(argument)
    count = certain(lambda t: computed("-", t.count(is_blank), mine, kind=e.INTEGER))
    has_others, filled = e.Compare(">", count, ZERO, place=place), tree.as_it_is(argument)
    if total.function in ("min", "max"):
        parts = [certain(lambda t: t.of(total.function, filled)), when(has_others, blank)]
        parts += [when(is_own, own)] if own else []
        return computed("least" if total.function == "min" else "greatest", *parts)

    zero, counts = e.Value(0, type=argument.type), negated(tree.is_absent(argument))
    value = certain(lambda t: t.of("sum", when(is_blank, zero, filled)))
    multiple = computed("*", count, blank, kind=argument.type)
    parts = [when(has_others, multiple, zero), *([when(is_own, own, zero)] if own else [])]
    for part in parts:
        value = computed("+", value, part, kind=value.type)
    if total.function == "avg":
        return computed("/", value, certain(lambda t: t.count(counts)))
    return value


def _as_member(tree: Tree, members: Relation, own: e.Read) -> Sequence[Expression]:
    """Returns the conditions under which our row is one of the members."""
    (theirs,), conditions = joined(members)
    assert isinstance(theirs, r.Scan)
    ours = tree.scan_of(own)
    twins = {f: tree.beside(ours, tree.data.column(theirs, f)) for f in theirs.fields}
    return [substituted(condition, twins) for condition in conditions]
