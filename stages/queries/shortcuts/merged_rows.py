"""Checks that matches can be taken as independent, although rows share the other side's blanks.

Give each undecided match a coin of its own. A published row is possible if one row of the FROM can
give it, and that reads one coin, which can fall either way. So `possible` is always right. It is
known if no outcome is without it. The coins have an outcome in which all the matches behind it go
against it at once, so `known` is right if some filling does that too. With one undecided match
that is so. With more it is a matter of counting:

- All can fail, if their blanks have a value left that none of our keys has.
- All can succeed, if they have a blank for each of our keys that no filled key of theirs gives.

Where the count falls short and is exact, as with three keys and two blanks under NOT IN, the
published row is known whatever the blanks are, and the coins are fixed to say so.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...engine.language.sql import relations as r
from ...engine.language.sql.expressions import Expression
from ...engine.language.sql.relations import Relation
from ...tables.cells import pc
from ..certain.running import run_sql
from .independent_rows import independent_rows
from .matches import Match, found
from .trees import InapplicableError, Tree, joined, require, without
from .writing import TRUE, filtered


class Reading(NamedTuple):
    """How a published query reads the matches."""

    source: Relation
    """Its FROM and WHERE. If the match is one of their conditions, that is left out."""
    core: Relation
    """The part of the FROM that has the rows for which a match is sought."""
    item: Expression
    """The number of such a row."""
    values: Sequence[Expression]
    wanted: bool | None
    """Whether a match can only add published rows, or only remove them. None if it may do both."""
    is_required: bool
    """Whether the match was left out of `source`."""


def known_anyway(tree: Tree, reading: Reading, match: Match, verdicts: pa.Table) -> NDArray[Any]:
    """Returns the items whose coins must be fixed in favour of their published row."""
    classes, is_exact = _classes(tree, reading)
    undecided = verdicts.filter(pc.not_equal(verdicts["may"], verdicts["must"]))
    tables = {"undecided": undecided, "classes": classes}
    names = ", ".join(name for name in classes.column_names if name != "item")
    numbered = f"select item, dense_rank() over (order by {names}) as class from classes"
    merged = f"""
        select * from (select distinct * from ({numbered} semi join undecided using (item)))
        join undecided using (item) qualify count(*) over (partition by class) > 1"""
    tables = {"merged": run_sql(merged, tables, tree.data), "theirs": match.theirs}
    if not len(tables["merged"]):
        return np.zeros(0, np.int64)
    require(reading.wanted is not None and not match.is_with_itself and not match.orders)
    if not reading.wanted:
        tables["merged"] = _with_own_fit(tables["merged"], match)
    count = _all_can_fail(match) if reading.wanted else _all_can_succeed(match)
    short = run_sql(
        f"select item, is_exact from merged join ({count}) using (class) where not is_enough",
        tables,
        tree.data,
    )
    require(not len(short) or (is_exact and all(short["is_exact"].to_numpy())))
    return short["item"].to_numpy()


def _classes(tree: Tree, reading: Reading) -> tuple[pa.Table, bool]:
    """Returns each item with the certain values that it may be published under.

    If the flag is true, it has just the items that are surely published unless their match goes
    against them, each once. Any other can be removed by unknowns of its own.
    """
    certain = [value for value in reading.values if tree.is_certain(value)]

    def rows(relation: Relation) -> pa.Table:
        own = (v for v in certain if set(relation.fields).issuperset(tree.reach.free_fields(v)))
        columns = {f"p{at}": value for at, value in enumerate([TRUE, *own])}
        return tree.rows(relation, {"item": reading.item} | columns)

    sources, conditions = joined(reading.source)
    try:
        require(reading.is_required and len(certain) == len(reading.values))
        require(tree.are_private(reading.source))
        firm = independent_rows(tree, reading.source)
        classes = rows(filtered(firm.relation, [firm.is_sure]))
        if len(sources) == 1 or len(classes["item"].unique()) == len(classes):
            return classes, True
    except InapplicableError:
        pass
    unknown = [condition for condition in conditions if not tree.is_certain(condition)]
    are_own = all(len({*map(tree.scans.get, tree.reach.free_fields(c))}) <= 1 for c in unknown)
    if are_own and all(isinstance(own, r.Scan) or tree.is_certain(own) for own in sources):
        return rows(without(reading.source, unknown)), False
    return rows(reading.core), False


def _same_rows(match: Match) -> str:
    """Returns the test that a class has one key, and the same rows of theirs to look at."""
    others = "".join(f", {name}" for name in match.others)
    return f"count(distinct (0{others})) = 1" if len(match.keys) == 1 else "false"


def _all_can_fail(match: Match) -> str:
    """Their blanks must avoid our filled keys, and the values to which our blanks escape.

    Blanks that look at the same rows can escape to one value, and those of an endless domain can
    to a new one. A row that is behind several items must escape from them all.
    """
    same, enough, none_left = _same_rows(match), ["true"], "false"
    for key in match.keys:
        k, is_endless = key.name, not key.ours or key.ours.size == math.inf
        blanks = "0" if is_endless else f"count(*) filter ({k}_is_blank)"
        once = f"count(distinct row) filter ({k}_is_blank) = {blanks}"
        enough.append("true" if is_endless else f"({same} or {once})")
        if key.theirs and key.theirs.size < math.inf:
            left = f"{key.theirs.size} - count(distinct {k}) filter ({k}_fits)"
            room = f"{left} > if({same}, least({blanks}, 1), {blanks})"
            enough.append(f"({room} or not bool_or(has_blank))")
            none_left = f"{left} = 0"
    is_blank = " or ".join(f"r.{key.name}_is_blank" for key in match.keys)
    sure = " and ".join([f"r.is_sure and ({is_blank})", *match.tied])
    return f"""
        select class, {" and ".join(enough)} as is_enough, {same} and {none_left} as is_exact
        from (select *, exists (from theirs r where {sure}) as has_blank from merged l)
        group by class"""


def _all_can_succeed(match: Match) -> str:
    """Each key that needs a blank of theirs takes one, and there must be enough for each to pick.

    Our blanks that look at the same rows need one between them, or none if they can join a key.
    """
    ways, same = match.ways(), _same_rows(match)
    is_free = " or ".join(found(way) for way in ways if not way.takes_their_blank)
    spare = " + ".join(
        f"if({way.ours}, (select count(*) from theirs r where {way.both}), 0)"
        for way in ways
        if way.takes_their_blank
    )
    is_blank = " or ".join(f"{key.name}_is_blank" for key in match.keys)
    sought = ", ".join([*(key.name for key in match.keys), *match.others])
    blanks = f"count(*) filter ({is_blank})"
    needed = f"""count(distinct (0, {sought})) filter (not ({is_blank}))
        + if({same}, ({blanks} > 0 and not bool_or(is_in_our_domain))::int, {blanks})"""
    return f"""
        select class, {needed} <= min(spare) as is_enough, {same} as is_exact
        from (select *, {spare or 0} as spare from merged l where not ({is_free}))
        group by class"""


def _with_own_fit(rows: pa.Table, match: Match) -> pa.Table:
    key = match.keys[0]
    fits = key.ours.holds(rows[key.name]) if key.ours else pa.repeat(False, len(rows))
    return rows.append_column("is_in_our_domain", fits)
