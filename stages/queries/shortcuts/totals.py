"""Gives a group's total as one blank, whose range DuckDB works out from the members.

The groups share no unknown, and as a rule neither may two totals of one group. So the new blanks
are independent too, and stand for the totals exactly, if those take every value between their ends:

- A count does, as its members or their distinct values come in one by one.
- So do the sum, least and greatest of a column whose domain has no gaps, over certain rows.

Any other total may skip values, and is taken only where the view needs no more than its ends.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from fractions import Fraction
from functools import partial

import numpy as np

from ...engine.language.sql import expressions as e
from ...engine.language.sql import relations as r
from ...engine.language.sql.expressions import Expression, Field, read
from ...engine.language.sql.walking import walk
from ..certain.columns import is_quotient, rounded
from .domains import domain_of
from .independent_rows import independent_rows
from .plain_forms import branches
from .total_blanks import Need, column_names, may_share_blanks, need_of, split, with_table
from .total_ends import Totals, ends_of
from .trees import MOST_ROWS, InapplicableError, Tree, fields_read, joined, require, swapped
from .unfolding import unfolded
from .writing import TRUE, ZERO, all_of, negated, when


def total_shortcuts(tree: Tree) -> Iterator[Callable[[], Tree]]:
    """A table that is too large to hold is left to the row engine, which takes it in parts."""
    for group in reversed(list(walk(tree.root))):
        if isinstance(group, r.Group) and group.totals and tree.unknowns(group):
            scans = (node for node in walk(group) if isinstance(node, r.Scan))
            if all(len(tree.data[scan.table]) <= MOST_ROWS for scan in scans):
                yield partial(_with_ranges, tree, group)
                yield partial(_with_average_as_sum, tree, group)


def _with_average_as_sum(tree: Tree, group: r.Group) -> Tree:
    """An average is above a constant just if the members' excess over it adds up to more than 0.

    That is one total in the place of two, where the number of members is unknown too.
    """
    totals = dict(zip(group.fields[len(group.keys) :], group.totals, strict=True))
    for test in walk(tree.root):
        match test:
            case e.Compare(_, e.Read(field), e.Value(value) as constant) if value is not None:
                total = totals.get(field)
            case _:
                continue
        if total and total.function == "avg" and total.argument and not total.is_distinct:
            require(fields_read(tree.root).count(field) == 1 and isinstance(value, int | Fraction))
            excess = e.Compute("-", (total.argument, constant), type=e.QUOTIENT)
            totals[field] = total._replace(function="sum", argument=excess)
            new = replace(group, totals=tuple(totals.values()))
            root = swapped(swapped(tree.root, group, new), test, replace(test, right=ZERO))
            return _with_ranges(Tree(root, tree.data), new)
    raise InapplicableError


def _with_ranges(tree: Tree, group: r.Group) -> Tree:
    tree, group = with_simple_totals(tree, group)
    keys = group.fields[: len(group.keys)]
    own = dict(zip(group.fields[len(keys) :], group.totals, strict=True))
    rows = independent_rows(tree, group.input, *(t.argument for t in own.values() if t.argument))
    is_sure = rows.is_sure
    shown = {
        f: own.pop(f) for f, total in list(own.items()) if _is_only_shown(tree, group, f, total)
    }
    unknown = [
        f for f, t in own.items() if is_sure != TRUE or not tree.is_certain(t.argument or TRUE)
    ]
    parts = [group.input, *(own[field].argument or TRUE for field in unknown)]
    readers = [name for part in parts for name in tree.unknowns(part)]
    require(is_sure == TRUE or len(unknown) < 2)
    if len(set(readers)) < len(readers):
        require(is_sure == TRUE and all(tree.column(part) for part in parts[1:]))
        require(not any(own[field].function == "count" for field in unknown))
        are_ranges = all(_met(tree, own[field], TRUE) == "all" for field in unknown)
        require(may_share_blanks(tree, group, set(unknown), are_ranges))

    totals, names, listed = Totals(group), column_names(group), []
    values: dict[str, Expression] = {names[field]: read(field) for field in keys}
    values["is sure"] = totals.has(is_sure) if keys and is_sure != TRUE else TRUE
    for field, total in own.items():
        if field not in unknown:
            values[names[field]] = totals.of(*total[:3])
            continue
        require(not total.is_distinct or total.function != "sum")
        need = need_of(tree, group, field, set(group.fields) - set(unknown))
        if (met := _met(tree, total, is_sure)) != "all":
            require(need in ("ends", met) or (need, met) == ("tests", "list"))
            listed += [field] * (need == "list")
        ends = ends_of(tree, totals, total, is_sure, bool(keys))
        ends = ends if total.function == "count" or field in listed else split(total.function, ends)
        values |= {f"{names[field]} {name}": end for name, end in ends.items()}
    # A later condition may hold only where some member is left out.
    is_tested = any(joined(branch.input)[1] for branch in branches(tree.root))
    for field, (function, column, is_distinct, _) in shown.items():
        assert column
        is_filled = negated(totals.has(tree.is_blank(column), is_sure if is_tested else TRUE))
        values[names[field]] = when(is_filled, totals.of(function, column, is_distinct))
        values[f"{names[field]} has no range"] = all_of([is_filled, totals.has(negated(is_sure))])
    require(len(listed) < 2)
    found = tree.rows(totals.over(rows.relation), values)
    doubts = (found[name] for name in found.column_names if name.endswith("has no range"))
    require(not any(np.any(doubt.to_numpy()) for doubt in doubts))
    for name in (names[field] for field in shown if is_quotient(found[names[field]])):
        found = found.drop_columns(name).append_column(name, rounded(found[name]))
    return with_table(tree, group, found, unknown, next(iter(listed), None))


def _is_only_shown(tree: Tree, group: r.Group, field: Field, total: r.Total) -> bool:
    """Whether it is a total of a ranged column that is published, and read nowhere else.

    It is then null for a group that may have one of the blanks, whatever the other totals are.
    """
    column = total.argument and tree.column(total.argument)
    own = [branch for branch in branches(tree.root) if group in joined(branch.input)[0]]
    reads = sum(branch.values.count(read(field)) for branch in own)
    is_ranged = bool(column and column.domain == "range" and total.function != "count")
    return is_ranged and reads == fields_read(tree.root).count(field)


def _met(tree: Tree, total: r.Total, is_sure: Expression) -> Need:
    """Returns the most that a view may need of it. A range is published as null, and not listed."""
    column = total.argument and tree.column(total.argument)
    if total.function == "count":
        return "list"
    if column and is_sure == TRUE and not domain_of(column).has_gaps:
        return "all" if column.domain == "range" else "list"
    return "ends"


def with_simple_totals(tree: Tree, group: r.Group) -> tuple[Tree, r.Group]:
    """Keeps the totals that are read, each once. An average is a sum over a count."""
    require(all(map(tree.is_certain, group.keys)) and not tree.reach.free_fields(group))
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
    values: dict[Field, Expression] = {key: read(key) for key in keys}
    for field, total in (pair for pair in own if pair[0] in needed):
        is_kept = _is_only_shown(tree, group, field, total)
        values[field] = (totals.of if is_kept else simple)(*total[:3])
    inner = totals.over(group.input)
    new = r.Project(tuple(values), inner, tuple(values.values()), place=group.place)
    require(inner.fields)
    tree = Tree(unfolded(tree.replacing({id(group): new}).root), tree.data)
    groups = [n for n in walk(tree.root) if isinstance(n, r.Group) and n.place is group.place]
    require(len(groups) == 1 and tree.are_private(groups[0]))
    return tree, groups[0]
