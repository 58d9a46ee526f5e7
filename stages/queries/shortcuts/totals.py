"""Gives a group's total as one blank, whose range DuckDB works out from the members.

Each member has unknowns of its own, so a total is least where each member is, and greatest
likewise. The groups share no unknown, and neither may two totals of one group. So the new blanks
are independent too, and anything may read them, if the total takes every value between its ends:

- A count does, as its members come in one by one.
- So do the sum, least and greatest of a column whose domain has no gaps, over certain rows.

Any other total may skip values. It is then taken only if all that reads it is one comparison by
size, with a value that is certain for the group. That may hold, and may fail, just if it does at
an end.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ...engine.language.sql import expressions as e
from ...engine.language.sql import relations as r
from ...engine.language.sql.expressions import INTEGER, Expression, Field, read
from ...engine.language.sql.relations import Relation
from ...engine.language.sql.walking import children, walk
from ...tables.cells import pc
from ...tables.description import Description, packed
from ..certain.columns import is_quotient
from ..keyed_tables import KeyedTable
from .domains import domain_of
from .independent_rows import end_value, independent_rows, ways_of
from .trees import Tree, fields_read, occurrences, require
from .unfolding import unfolded
from .writing import FALSE, ONE, TRUE, ZERO, all_of, any_of, negated, when


class Member(NamedTuple):
    """What a row that exists can give to a total."""

    low: Expression
    high: Expression
    """Either is NULL for a blank whose range is open on that side."""
    may_count: Expression
    must_count: Expression
    is_blank: Expression = FALSE


class Totals:
    """Gathers the aggregates that DuckDB is to work out."""

    def __init__(self, group: r.Group) -> None:
        self.fields: dict[tuple[Any, ...], Field] = {}
        self._group = group

    def of(self, function: Any, argument: Expression | None, is_distinct: bool = False) -> e.Read:
        kind = INTEGER if function == "count" or not argument else argument.type
        field = Field(f"t{len(self.fields)}", kind)
        return read(self.fields.setdefault((function, argument, is_distinct), field))

    def count(self, *conditions: Expression) -> Expression:
        if FALSE in conditions:
            return ZERO
        condition = all_of(conditions)
        return self.of("count", None if condition == TRUE else when(condition, ONE))

    def has(self, *conditions: Expression) -> Expression:
        count = self.count(*conditions)
        return FALSE if count == ZERO else e.Compare(">", count, ZERO)

    def over(self, rows: Relation) -> r.Group:
        group = self._group
        totals = tuple(r.Total(*total, group.place) for total in self.fields)
        fields = (*group.fields[: len(group.keys)], *self.fields.values())
        return replace(group, fields=fields, input=rows, totals=totals)


def total_shortcuts(tree: Tree) -> Iterator[Callable[[], Tree]]:
    for group in reversed(list(walk(tree.root))):
        if isinstance(group, r.Group) and group.totals and tree.unknowns(group):
            yield partial(_with_ranges, tree, group)


def _with_ranges(tree: Tree, group: r.Group) -> Tree:
    require(all(map(tree.is_certain, group.keys)) and not tree.reach.free_fields(group))
    tree, group = _with_simple_totals(tree, group)
    require(tree.are_private(group))
    own = dict(zip(group.fields[len(group.keys) :], group.totals, strict=True))
    rows = independent_rows(tree, group.input, *(t.argument for t in own.values() if t.argument))
    is_sure = rows.is_sure
    unknown = {
        field: total
        for field, total in own.items()
        if is_sure != TRUE or (total.argument and not tree.is_certain(total.argument))
    }
    parts = [total.argument or TRUE for total in unknown.values()]
    readers = [name for part in (*parts, group.input) for name in tree.unknowns(part)]
    require(len(set(readers)) == len(readers) and (is_sure == TRUE or len(unknown) < 2))

    totals, keys = Totals(group), group.fields[: len(group.keys)]
    names = {field: f"{field.name} {at}" for at, field in enumerate(group.fields, 1)}
    values: dict[str, Expression] = {names[field]: read(field) for field in keys}
    values["is sure"] = totals.has(is_sure) if keys and is_sure != TRUE else TRUE
    for field, total in own.items():
        if field in unknown:
            require(not total.is_distinct or total.function in ("min", "max"))
            require(_may_be_read(tree, group, field, total, is_sure))
            parts = _range(tree, totals, total, is_sure, bool(keys))
            values |= {f"{names[field]} {name}": part for name, part in parts.items()}
        else:
            values[names[field]] = totals.of(*total[:3])
    found = tree.rows(totals.over(rows.relation), values)
    table = _with_blanks(found, {names[field]: field for field in unknown})
    scan = tree.data.scan(tree.data.add_table("totals", table).name, list(names.values()))
    new = r.Project(group.fields, scan, tuple(map(read, scan.fields)), place=group.place)
    return Tree(unfolded(tree.replacing({id(group): new}).root), tree.data)


def _with_simple_totals(tree: Tree, group: r.Group) -> tuple[Tree, r.Group]:
    """Keeps the totals that are read, each once. An average is a sum over a count."""
    totals, needed = Totals(group), set(fields_read(tree.root))

    def simple(function: str, argument: Expression | None, is_distinct: bool) -> Expression:
        if function == "avg":
            parts = tuple(simple(own, argument, is_distinct) for own in ("sum", "count"))
            return e.Compute("/", parts, type=e.QUOTIENT, place=group.place)
        if function == "count" and argument and tree.column(argument) and not is_distinct:
            require(tree.is_plain(argument))
            return totals.count(negated(tree.is_absent(argument)))
        return totals.of(function, argument, is_distinct)

    keys = group.fields[: len(group.keys)]
    own = zip(group.fields[len(keys) :], group.totals, strict=True)
    values = {key: read(key) for key in keys} | {f: simple(*t[:3]) for f, t in own if f in needed}
    inner = totals.over(group.input)
    new = r.Project(tuple(values), inner, tuple(values.values()), place=group.place)
    require(inner.fields)
    tree = Tree(unfolded(tree.replacing({id(group): new}).root), tree.data)
    groups = [n for n in walk(tree.root) if isinstance(n, r.Group) and n.place is group.place]
    require(len(groups) == 1)
    return tree, groups[0]


def _may_be_read(
    tree: Tree, group: r.Group, field: Field, total: r.Total, is_sure: Expression
) -> bool:
    """Whether the view cannot tell the total from a blank with the same ends.

    A range is published as null. So a total whose values would be listed may only be tested.
    """
    column = total.argument and tree.column(total.argument)
    is_whole = bool(column and is_sure == TRUE and not domain_of(column).has_gaps)
    if is_whole and column and column.domain == "range":
        return True
    filters = [node.condition for node in occurrences(tree.root) if isinstance(node, r.Filter)]
    tests = [test for condition in filters for test in _comparisons(condition)]
    tests = [test for test in tests if field in fields_read(test)]
    if fields_read(*tests).count(field) != fields_read(tree.root).count(field):
        return False
    if is_whole or total.function == "count":
        return True
    own = zip(group.fields[len(group.keys) :], group.totals, strict=True)
    certain = {*group.fields[: len(group.keys)]}
    certain |= {f for f, t in own if is_sure == TRUE and tree.is_certain(t.argument or TRUE)}
    return (
        len(tests) == 1
        and tests[0].relation not in ("=", "!=")
        and [f for f in fields_read(tests[0]) if f not in certain] == [field]
        and all(_is_linear(side, field) for side in children(tests[0]))
    )


def _comparisons(condition: Any) -> Iterator[e.Compare]:
    if isinstance(condition, e.Connect):
        yield from (test for part in condition.arguments for test in _comparisons(part))
    elif isinstance(condition, e.Compare) and not any(
        isinstance(node, Relation) for node in walk(condition)
    ):
        yield condition


def _is_linear(value: Any, field: Field) -> bool:
    if isinstance(value, e.Read) or field not in fields_read(value):
        return True
    if not isinstance(value, e.Compute) or value.sign not in ("+", "-", "*", "/", "cast"):
        return False
    is_divisor = value.sign == "/" and field in fields_read(value.arguments[1])
    return not is_divisor and all(_is_linear(part, field) for part in value.arguments)


def _member(tree: Tree, total: r.Total) -> Member:
    argument = total.argument
    if argument is None:
        return Member(ONE, ONE, TRUE, TRUE)
    if column := tree.column(argument):
        domain, is_blank = domain_of(column), tree.is_blank(argument)
        low, high = (
            when(is_blank, end_value(argument, end), tree.as_it_is(argument))
            for end in (domain.low, domain.high)
        )
        counts = negated(tree.is_absent(argument))
        return Member(low, high, counts, counts, is_blank)
    ways = ways_of(tree, argument, takes_ends=True)
    counts = [negated(e.IsNull(way)) for way in ways]
    if total.function == "count":
        return Member(ONE, ONE, any_of(counts), all_of(counts))
    require(argument.type.kind in ("integer", "decimal", "date"))
    low, high = (
        e.Compute(sign, tuple(ways), type=argument.type) if len(ways) > 1 else ways[0]
        for sign in ("least", "greatest")
    )
    return Member(low, high, any_of(counts), all_of(counts))


def _range(
    tree: Tree, totals: Totals, total: r.Total, is_sure: Expression, has_keys: bool
) -> dict[str, Expression]:
    """Returns a total's ends over the outcomes that have its group, and what else must be known.

    A member is firm if it always counts. A group with none exists only where some other member
    does, and if that one need not count, the total is NULL in some outcomes only. No range says so.
    """
    member = _member(tree, total)
    is_firm = all_of([is_sure, member.must_count])
    are_firm = is_sure == TRUE and member.may_count == member.must_count
    has_idle = totals.has(negated(member.must_count)) if has_keys else TRUE
    if total.function == "count":
        low, high = totals.count(is_firm), totals.count(member.may_count)
        if has_keys and is_sure != TRUE:
            low = when(any_of([totals.has(is_firm), has_idle]), low, ONE)
        return {"low": low, "high": high, "is blank": e.Compare("!=", low, high)}

    def end(own: Expression, outward: str) -> Expression:
        """`outward` is `min` for the low end, and `max` for the high one."""
        is_open = any(isinstance(n, e.Value) and n.value is None for n in occurrences(own))
        is_closed = negated(totals.has(member.is_blank)) if is_open else TRUE
        if total.function == outward:
            return when(is_closed, totals.of(outward, own))
        if total.function != "sum":
            firm = totals.of(total.function, own if are_firm else when(is_firm, own))
            lone = when(is_closed, totals.of(outward, own))
            return firm if are_firm else when(totals.has(is_firm), firm, lone)
        if are_firm:
            return when(is_closed, totals.of("sum", own))
        pulls = e.Compare("<" if outward == "min" else ">", own, ZERO)
        is_taken = any_of([is_firm, pulls])
        whole = totals.of("sum", when(is_taken, own))
        return when(is_closed, when(totals.has(is_taken), whole, totals.of(outward, own)))

    low, high = end(member.low, "min"), end(member.high, "max")
    is_blank = any_of([totals.has(member.is_blank), e.Compare("!=", low, high)])
    parts = {"low": low, "high": high, "is blank": when(is_blank, TRUE, FALSE)}
    if not are_firm:
        lacks_firm = negated(totals.has(is_firm))
        parts["may be null"] = all_of([lacks_firm, totals.has(member.may_count), has_idle])
    return parts


def _with_blanks(found: pa.Table, unknown: dict[str, Field]) -> pa.Table:
    """Returns the table of groups, with a column for each of these totals."""
    require(not any(map(is_quotient, found.columns)))
    is_uncertain = ~found["is sure"].to_numpy()
    helping = tuple(f"{name} " for name in unknown)
    own = [name for name in found.column_names if not name.startswith(helping)]
    table = found.select(own).drop_columns("is sure")
    marks = packed(is_uncertain) if is_uncertain.any() else None
    description = Description("the totals of a GROUP BY", uncertain=marks)
    description = Description.of(KeyedTable.with_absent_nulls(table, description).schema, "")
    for name, field in unknown.items():
        if f"{name} may be null" in found.column_names:
            require(not np.any(found[f"{name} may be null"].to_numpy()))
        low, high, is_blank = (found[f"{name} {part}"] for part in ("low", "high", "is blank"))
        require(field.type.kind != "integer" or low.type == high.type == pa.int64())
        cells = pc.if_else(is_blank, pa.scalar(None, low.type), low)
        for header, column in ((name, cells), (f"{name} low", low), (f"{name} high", high)):
            table = table.append_column(header, column)
        if (is_absent := cells.is_null().to_numpy() & ~is_blank.to_numpy()).any():
            description.absent[name] = packed(is_absent)
        description.domains[name] = {"min_column": f"{name} low", "max_column": f"{name} high"}
        description.types[name] = field.type.kind
    return description.attach(table)
