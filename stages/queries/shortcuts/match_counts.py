"""Counts the rows that find a match, or that find none, where they share the other side's blanks.

Most are matched if every uncertain row of theirs is there, and their blanks take those of our other
keys that the most rows have. Fewest are if none is there, and the blanks that are left take a value
that no row needs, or else the key with the fewest rows. If each key has one row, then changing one
unknown at a time leads from the one to the other through every count between.

Groups would compete for the blanks, so each must be published by itself.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pyarrow as pa

from ...engine.language.sql import expressions as e
from ...engine.language.sql import relations as r
from ...engine.language.sql.expressions import Expression, read
from ...engine.language.sql.walking import children, walk
from ..certain.running import run_sql
from .matches import Match, found, match_of
from .plain_forms import branches
from .total_blanks import column_names, need_of, with_table
from .totals import with_simple_totals
from .trees import Tree, joined, require, without
from .writing import negated


def count_shortcuts(tree: Tree) -> Iterator[Callable[[], Tree]]:
    for group in walk(tree.root):
        if isinstance(group, r.Group) and group.totals and _tests(tree, group):
            yield partial(_with_count, tree, group)


def _tests(tree: Tree, group: r.Group) -> list[tuple[Expression, e.Exists]]:
    """Returns each condition of its rows that is an EXISTS over unknowns, or its negation."""
    return [
        (condition, test)
        for condition in joined(group.input)[1]
        for test in (condition, *children(condition))
        if isinstance(test, e.Exists) and condition in (test, negated(test)) and tree.unknowns(test)
    ]


def _with_count(tree: Tree, group: r.Group) -> Tree:
    tree, group = with_simple_totals(tree, group)
    (condition, test), *_ = _tests(tree, group)
    rest, keys = without(group.input, [condition]), group.fields[: len(group.keys)]
    require(tree.is_certain(rest) and [total[:2] for total in group.totals] == [("count", None)])
    require(not keys or _is_published_alone(tree, group))
    need = need_of(tree, group, count := group.fields[-1], set(keys))
    match = match_of(tree, test.relation)
    require(need != "all" and len(match.keys) == 1 and not match.others)
    require(not match.is_with_itself and not match.orders)

    names = column_names(group)
    values = dict(zip(map(names.__getitem__, keys), group.keys, strict=True))
    members = tree.rows(rest, values | {"row": tree.row_number(match.scan)})
    tables = {"ours": match.ours, "theirs": match.theirs, "members": members}
    ends = run_sql(_ends(match, list(values), condition is test), tables, tree.data)
    low, high, has_gaps = (ends[name].to_numpy() for name in ("low", "high", "has_gaps"))
    require(ends["is_covered"].to_numpy().all())
    require(not (has_gaps & ((need != "ends") | (low == 0) & bool(keys))).any())
    is_sure = low > 0 if keys else np.ones(1, np.bool_)
    low = np.maximum(low, len(keys) > 0)
    parts = {"low": low, "high": high, "is blank": low != high}
    columns = {f"{names[count]} {name}": part for name, part in parts.items()}
    table = pa.table({name: ends[name] for name in values} | columns | {"is sure": is_sure})
    return with_table(tree, group, table, [count], count if need == "list" else None)


def _is_published_alone(tree: Tree, group: r.Group) -> bool:
    """Whether each published row comes from one group."""
    for branch in branches(tree.root):
        source = branch.input
        while isinstance(source, r.Filter | r.Measured):
            source = source.input
        if source is group:
            return all(read(key) in branch.values for key in group.fields[: len(group.keys)])
    return False


def _ends(match: Match, groups: list[str], is_wanted: bool) -> str:
    """Returns a query of each group's count. Our blanks must be free to match or not."""
    (key,), k = match.keys, match.keys[0].name
    is_free = " or ".join(found(way) for way in match.ways() if not way.takes_their_blank)
    blanks, sure = f"select count(*) from theirs where {k}_is_blank", " and is_sure"
    size = key.theirs.size if key.theirs and key.theirs.size < math.inf else None
    is_endless = not key.ours or key.ours.size == math.inf
    own = "".join(f"{name}, " for name in groups)
    weights = f"""
        select {own}count(*) as weight, may != must as is_open, must, is_free,
            {k}_fits, {k}_is_blank
        from members join (select *, {is_free} as is_free from ({match.verdicts()}) l) using (row)
        group by {own}may, must, is_free, {k}, {k}_fits, {k}_is_blank, if({k}_is_blank, row, 0)"""
    ranked = f"""
        select *, row_number() over (partition by {own}is_open and not is_free order by weight desc)
            <= ({blanks}) or is_free as is_reached
        from ({weights})"""

    def total(condition: str) -> str:
        return f"coalesce(sum(weight) filter ({condition}), 0)::bigint"

    is_full = f"count(*) filter (is_open and {k}_fits) = {size} and ({blanks}{sure}) > 0"
    lightest = f"if({is_full}, min(weight) filter (is_open and {k}_fits), 0)" if size else "0"
    fewest, most = f"{total('must')} + {lightest}", total("must or is_open and is_reached")
    low, high = (
        (fewest, most) if is_wanted else (f"{total('true')} - ({x})" for x in (most, fewest))
    )
    is_bound = f"is_open and {k}_is_blank and not (is_free and {is_endless})"
    return f"""
        select {own}{low} as low, {high} as high, {total("is_open and weight > 1")} > 0 as has_gaps,
            {total(is_bound)} = 0 as is_covered
        from ({ranked}) {"group by all having high > 0" if groups else ""}"""
