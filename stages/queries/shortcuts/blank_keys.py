"""Takes blank keys out of EXISTS and out of inner joins, so that their values are never listed.

An EXISTS becomes a column of the row that asks, which is blank where it may go either way. A join
becomes a table of the pairs that may match, in which those that need not are uncertain rows.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from ...engine.language.sql import expressions as e
from ...engine.language.sql import relations as r
from ...engine.language.sql.expressions import Expression, Field, read
from ...engine.language.sql.relations import Relation
from ...engine.language.sql.walking import Node, walk
from ...tables.description import Description, packed
from ..certain.running import run_sql
from ..keyed_tables import KeyedTable
from .matches import SAME, Match, match_of
from .merged_rows import Reading, known_anyway
from .plain_forms import branches
from .trees import Tree, fields_read, joined, require, swapped, without
from .writing import filtered, negated


def blank_key_shortcuts(tree: Tree) -> Iterator[Callable[[], Tree]]:
    """Yields what can be tried: the innermost EXISTS first, and then the smallest joined table."""
    for test in reversed(list(walk(tree.root))):
        if isinstance(test, e.Exists) and tree.unknowns(test):
            yield partial(_with_coin, tree, test)
    for branch in branches(tree.root):
        scans = [source for source in joined(branch.input)[0] if isinstance(source, r.Scan)]
        shown = {tree.scans.get(field) for field in fields_read(*branch.values)}
        for scan in sorted(scans, key=lambda scan: (len(tree.data[scan.table]), scan in shown)):
            yield partial(_without_join, tree, branch, scan)


def _stands_in(part: Node, whole: Node) -> bool:
    return any(node is part for node in walk(whole))


def _with_coin(tree: Tree, test: e.Exists) -> Tree:
    """If their rows are certain, only the row's own blanks decide, and anything may read the coin.

    So may `known` and `possible`, which speak of one row. Otherwise see `merged_rows.py`.
    """
    match = match_of(tree, test.relation)
    measures = (
        m for node in walk(tree.root) if isinstance(node, r.Measured) for m in node.measures
    )
    is_free = match.is_theirs_certain or any(
        _stands_directly_in(test, m.argument) for m in measures
    )
    reading = None if is_free else _reading(tree, test, match.scan)
    match = match._replace(ours=match.ours.append_column("item", match.ours["row"]))
    may, must = _settled(tree, match, reading)
    table = tree.data[match.scan.table]
    coin = table.add_column("finds a match", pa.array(must, mask=may != must), may != must)
    return tree.replacing({id(test): replace(tree.beside(match.scan, coin), place=test.place)})


def _stands_directly_in(test: e.Exists, value: Expression) -> bool:
    """In a subquery it would be asked for several rows."""
    inner = (node for node in walk(value) if isinstance(node, Relation))
    return _stands_in(test, value) and not any(_stands_in(test, node) for node in inner)


def _reading(tree: Tree, test: e.Exists, scan: r.Scan) -> Reading:
    branch = next(branch for branch in branches(tree.root) if _stands_in(test, branch))
    conditions, row = joined(branch.input)[1], tree.row_number(scan)
    require(any(_stands_directly_in(test, own) for own in (*conditions, *branch.values)))
    signs = {_sign(condition, test) for condition in conditions} - {None}
    wanted = signs.pop() if signs else None
    own = [c for c in conditions if c == (test if wanted else negated(test)) and wanted is not None]
    return Reading(without(branch.input, own), scan, row, branch.values, wanted, bool(own))


def _sign(condition: Expression, test: e.Exists) -> bool | None:
    """Whether a match makes it truer or less true. None unless only AND, OR and NOT lead there."""
    if not isinstance(condition, e.Connect):
        return True if condition is test else None
    signs = [sign for part in condition.arguments if (sign := _sign(part, test)) is not None]
    return signs[0] != (condition.word == "not") if signs else None


def _settled(tree: Tree, match: Match, reading: Reading | None) -> tuple[np.ndarray, np.ndarray]:
    """Returns whether each item may find a match, and whether it must."""
    tables = {"ours": match.ours, "theirs": match.theirs}
    is_alone = not reading or _tells_rows_apart(tree, reading)
    columns = "item, may, must" if is_alone else "*"
    query = f"select {columns} from ({match.verdicts()}) where may"
    verdicts = run_sql(query, tables, tree.data)
    items = verdicts["item"].to_numpy()
    may, must = np.zeros((2, len(match.ours)), np.bool_)
    may[items], must[items] = True, verdicts["must"].to_numpy()
    if reading and not is_alone:
        fixed = known_anyway(tree, reading, match, verdicts)
        may[fixed] = must[fixed] = reading.wanted
    return may, must


def _tells_rows_apart(tree: Tree, reading: Reading) -> bool:
    """Whether the key of the rows that ask is published, so that no two of them merge."""
    if not isinstance(scan := reading.core, r.Scan):
        return False
    reads = (value.field for value in reading.values if isinstance(value, e.Read))
    published = {field.name for field in reads if tree.scans.get(field) is scan}
    return published.issuperset(tree.data[scan.table].key)


def _without_join(tree: Tree, branch: r.Project, scan: r.Scan) -> Tree:
    """A table that is joined on a blank key, and that gives no value, is an EXISTS."""
    sources, conditions = joined(branch.input)
    require(len(sources) > 1)
    own = set(scan.fields)
    spans = [(c, set(tree.reach.free_fields(c))) for c in conditions]
    keys = [
        (c, fields) for c, fields in spans if fields & own and fields - own and tree.unknowns(c)
    ]
    require(keys)
    other = tree.scans.get(next(iter(keys[0][1] - own)))
    require(other in sources)
    assert other
    moved = [c for c, fields in spans if fields & own and fields <= own | set(other.fields)]
    subquery, rest = filtered(scan, moved), without(branch.input, moved)
    shown = [field for field in dict.fromkeys(fields_read(rest, *branch.values)) if field in own]
    if shown:
        return _with_pairs(tree, branch, replace(branch, input=rest), subquery, shown)
    test = e.Exists(subquery, place=keys[0][0].place)
    source = filtered(without(rest, [scan]), [test])
    root = swapped(tree.root, branch, replace(branch, input=source))
    return _with_coin(Tree(root, tree.data), test)


def _with_pairs(
    tree: Tree, branch: r.Project, rest: r.Project, subquery: Relation, shown: list[Field]
) -> Tree:
    """Pairs each of our rows with each combination of their values that it may find.

    Whether it does is an EXISTS among those of their rows that have these values.
    """
    link, item = Field("our row'", e.INTEGER), Field("pair'", e.INTEGER)
    require(all(tree.is_certain(read(field)) for field in shown))
    match = _paired(tree, match_of(tree, subquery, shown), len(shown))
    cells = match.ours.select(["item", "row", *(f"g{at}" for at in range(len(shown)))])
    cells = cells.rename_columns([field.name for field in (item, link, *shown)])

    def pairs(is_uncertain: np.ndarray) -> KeyedTable:
        marks = packed(is_uncertain) if is_uncertain.any() else None
        description = Description("the rows that may match", key=[item.name], uncertain=marks)
        return tree.data.add_table("pairs", KeyedTable.with_absent_nulls(cells, description))

    row, table = tree.row_number(match.scan), pairs(np.zeros(0, np.bool_))
    tie = e.Compare("=", row, read(link), place=subquery.place)
    scan = r.Scan((link, *shown), table.name, place=subquery.place)
    source = filtered(swapped(rest.input, tree.scans[shown[0]], scan), [tie])
    draft = tree.replacing({id(branch): replace(rest, input=source)})

    branch = next(own for own in branches(draft.root) if link in fields_read(own))
    ours, scan = draft.scan_of(row), draft.scans[link]
    core = r.Join(ours.fields + scan.fields, "inner", ours, scan, tie)
    number = draft.beside(scan, table.column(item.name))
    _, must = _settled(draft, match, Reading(branch.input, core, number, branch.values, True, True))
    return draft.replacing({id(scan): replace(scan, table=pairs(~must).name)})


def _paired(tree: Tree, match: Match, count: int) -> Match:
    """Returns the match with one of our rows for each pair."""
    names = [f"g{at}" for at in range(count)]
    selected, pairings = ", ".join(f"r.{name}" for name in names), []
    for way in match.ways():
        needed = dict.fromkeys(re.findall(r"\br\.(\w+)", f"{way.both} {selected}"))
        theirs = f"(select distinct {', '.join(needed)} from theirs) r"
        pairings.append(
            f"select l.*, {selected} from ours l, {theirs} where {way.ours} and {way.both}"
        )
    tables = {"ours": match.ours, "theirs": match.theirs}
    pairs = run_sql(f"select distinct * from ({' union all '.join(pairings)})", tables, tree.data)
    pairs = pairs.append_column("item", pa.arange(0, len(pairs)))
    return match._replace(ours=pairs, others=match.others | dict.fromkeys(names, SAME))
