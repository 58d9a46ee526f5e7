"""Copies a row whose key is blank and published, once for each value, as an uncertain row.

The copies exclude each other. But a published row has one value of the key, so only that value's
copies go into it, also through a GROUP BY on the key. Each of those can be there, and can be left
out, as its blank has another value. For the same reason each copy may have blanks of its own.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from ...engine.analysis.open_texts import MOST_COMPARED
from ...engine.language.sql import expressions as e
from ...engine.language.sql import relations as r
from ...engine.language.sql.expressions import Expression, Field, read
from ...engine.language.sql.relations import Relation
from ...engine.language.sql.walking import children
from ...tables.cells import pc
from ..certain.columns import as_relation, is_quotient
from ..certain.running import run_sql
from .domains import Domain, as_keys, domain_of
from .fewer_values import blank_lookups
from .independent_rows import independent_rows
from .new_tables import Blanks, new_relation
from .plain_forms import branches, under_measures
from .trees import MOST_ROWS, Tree, fields_read, joined, require, swapped, without
from .unfolding import unfolded
from .writing import TRUE, filtered, negated


def published_key_shortcuts(tree: Tree) -> Iterator[Callable[[], Tree]]:
    lookups = list(blank_lookups(tree))
    for branch in branches(tree.root):
        sources = joined(branch.input)[0]
        for key, _ in lookups:
            if key in branch.values and tree.scan_of(key) in sources:
                yield partial(_with_listed_values, tree, key, branch)
        for source in sources:
            group = source.input if isinstance(source, r.Measured) else source
            if isinstance(group, r.Group):
                yield from _of_group(tree, group, branch, lookups)


def measured_key_shortcuts(tree: Tree) -> Iterator[Callable[[], Tree]]:
    """`lowest` and `highest` speak of one group too. This takes the keys that the rules cannot."""
    for branch in branches(tree.root):
        group = under_measures(branch.input)
        if not isinstance(group, r.Group) or group is branch.input:
            continue
        for field, key in zip(group.fields, group.keys, strict=False):
            is_published = read(field) in branch.values
            if is_published and isinstance(key, e.Read) and _is_beyond_rules(tree, key):
                yield partial(_with_named_groups, tree, key, group, branch)


def _is_beyond_rules(tree: Tree, key: e.Read) -> bool:
    """Whether it has more blanks of open text than rules can compare with each other."""
    column = tree.column(key)
    return bool(column and column.domain == "open" and column.seen.blank_count > MOST_COMPARED)


def _of_group(
    tree: Tree, group: r.Group, branch: r.Project, lookups: list[tuple[e.Read, e.Read]]
) -> Iterator[Callable[[], Tree]]:
    sources, conditions = joined(group.input)
    pairs = zip(group.fields, group.keys, strict=False)
    keys = [key for field, key in pairs if read(field) in branch.values]
    for key in keys:
        column = tree.column(key)
        if column and isinstance(key, e.Read) and tree.scan_of(key) in sources:
            if column.domain == "listed":
                yield partial(_with_listed_values, tree, key, None)
            elif group in joined(branch.input)[0]:
                yield partial(_with_named_groups, tree, key, group, branch)
    for ours, theirs in lookups:
        ties = (e.Compare("=", ours, theirs), e.Compare("=", theirs, ours))
        if any(tie in conditions for tie in ties) and tree.scan_of(ours) in sources:
            yield partial(_with_values_by_lookup, tree, ours, theirs, keys)


def _with_values_by_lookup(
    tree: Tree, ours: e.Read, theirs: e.Read, keys: list[Expression]
) -> Tree:
    """A key is as good as published if no two of its values lead to the same group."""
    scan, domain = tree.scan_of(theirs), _domain(tree, ours)
    own = [key for key in keys if set(scan.fields).issuperset(fields_read(key))]
    values = {f"g{at}": key for at, key in enumerate(own) if tree.is_certain(key)}
    require(values and not tree.column(theirs) and theirs.type.kind == domain.kind != "boolean")
    rows = tree.rows(scan, values | {"key": theirs})
    tables = {"theirs": rows.filter(domain.holds(as_keys(rows["key"])))}
    shared = f"select 1 from theirs group by {', '.join(values)} having count(distinct key) > 1"
    require(not len(run_sql(shared, tables, tree.data)))
    return _with_listed_values(tree, ours, None)


def _with_listed_values(tree: Tree, key: e.Read, branch: r.Project | None) -> Tree:
    scan, domain = tree.scan_of(key), _domain(tree, key)
    require(domain.listed and domain.size > 1)
    rows = _rows(tree, key)
    listed = pa.array(domain.listed)
    listed = listed.cast(pa.int32()) if domain.kind == "date" else listed
    values = listed.cast(rows["key"].type)
    if branch:
        require(not _has_untold(tree, branch.values))
        values = _surviving(tree, branch, key, values)
    blank = np.flatnonzero(rows["key is blank"].to_numpy())
    require(len(blank) * len(values) <= MOST_ROWS)
    copies, places = np.divmod(np.arange(len(blank) * len(values)), max(len(values), 1))
    new = _with_copies(tree, key, rows, blank[copies], values.take(places))
    return Tree(unfolded(swapped(tree.root, scan, new)), tree.data)


def _with_named_groups(tree: Tree, key: e.Read, group: r.Group, branch: r.Project) -> Tree:
    """A key that is not listed is published only for a group with a filled member, and else null.

    So a blank joins one of those named groups, or an unnamed one if a value is left. One unnamed
    group stands for all: it may have any of the blanks, and all can avoid it by joining named ones.
    """
    scan, domain, reads = tree.scan_of(key), _domain(tree, key), fields_read(tree.root)
    field, others = group.fields[group.keys.index(key)], [own for own in group.keys if own != key]
    sources, conditions = joined(group.input)
    require(sources == [scan] and all(map(tree.is_certain, others)) and domain.size > 1)
    # Where its filled members are left out, a group keeps its name here. The rules give null.
    doubts = [condition for condition in conditions if not tree.is_certain(condition)]
    are_sure = not doubts and not tree.data[scan.table].has_uncertain_rows
    require(are_sure or _is_beyond_rules(tree, key))
    require(reads.count(key.field) == 1 and reads.count(field) == branch.values.count(read(field)))

    totals = zip(group.fields[len(group.keys) :], group.totals, strict=True)
    shown = fields_read(*branch.values)
    require(not _has_untold(tree, [t.argument or TRUE for f, t in totals if f in shown]))

    names = [f"g{at}" for at in range(len(others) + 1)]
    own = {"row": tree.row_number(scan), "key": key, "is_blank": tree.is_blank(key)}
    own |= dict(zip(names, [TRUE, *others], strict=True))
    members = tree.rows(without(group.input, doubts), own)
    members = members.append_column("fits", domain.holds(as_keys(members["key"])))
    named = f"select distinct key, {', '.join(names)} from members where fits"
    same = " and ".join(f"l.{name} is not distinct from r.{name}" for name in names)
    pairs = f"(from members where is_blank) l left join ({named}) r on {same}"
    counts = run_sql(f"select count(*), count(r.key) from {pairs}", {"members": members}, tree.data)
    require(counts[0] == counts[1] and counts[0][0].as_py() <= MOST_ROWS)
    unnamed = (
        f"select row, null from {pairs} group by row having count(*) < '{domain.size}'::double"
    )
    query = f"select row, r.key from {pairs} union all {unnamed}"
    copies = run_sql(query, {"members": members}, tree.data)

    is_unnamed = Field("is unnamed", e.BOOLEAN)
    new = _with_copies(tree, key, _rows(tree, key), copies[0].to_numpy(), copies[1], is_unnamed)
    apart = replace(
        group,
        fields=(replace(is_unnamed), *group.fields),
        input=swapped(group.input, scan, new),
        keys=(read(is_unnamed), *group.keys),
    )
    return Tree(unfolded(swapped(tree.root, group, apart)), tree.data)


def _has_untold(tree: Tree, values: Sequence[Expression]) -> bool:
    """Whether one reads a blank that is not listed. Copies would change where that is null."""
    columns = (tree.column(read(field)) for field in fields_read(*values))
    return any(column and column.domain != "listed" for column in columns)


def _domain(tree: Tree, key: e.Read) -> Domain:
    column = tree.column(key)
    assert column
    require(key.type.kind in ("integer", "text", "date", "boolean"))
    return domain_of(column)


def _rows(tree: Tree, key: e.Read) -> pa.Table:
    """Returns the rows of the key's scan, in order. Only this scan may read their unknowns."""
    scan = tree.scan_of(key)
    reads = [read(field) for field in fields_read(tree.root) if field in scan.fields]
    require(len(tree.data[scan.table]) <= MOST_ROWS and tree.are_private(scan, *reads))
    values = {"is uncertain": tree.beside(scan, tree.data[scan.table].is_uncertain)}
    for field, name in _names(tree, key).items():
        values |= {name: read(field), f"{name} is blank": tree.is_blank(read(field))}
    rows = tree.rows(scan, values)
    require(not pa.types.is_decimal(rows["key"].type) and not is_quotient(rows["key"]))
    return rows


def _names(tree: Tree, key: e.Read) -> dict[Field, str]:
    fields = tree.scan_of(key).fields
    return {field: "key" if field is key.field else f"c{at}" for at, field in enumerate(fields)}


def _with_copies(
    tree: Tree,
    key: e.Read,
    rows: pa.Table,
    copied: np.ndarray,
    values: Any,
    is_unnamed: Field | None = None,
) -> Relation:
    """Returns the rows whose key is filled, and then these copies, each with one of the values."""
    copies = rows.take(copied).set_column(rows.column_names.index("key"), "key", values)
    rows = pa.concat_tables([rows.filter(pc.invert(rows["key is blank"])), copies])
    is_copy, names, blanks = rows["key is blank"].to_numpy(), _names(tree, key), {}
    for field, name in names.items():
        if field is not key.field and (column := tree.column(read(field))):
            is_blank = rows[f"{name} is blank"].to_numpy()
            blanks[name] = Blanks(is_blank, field.type.kind, domain_of(column).stored)
    if is_unnamed:
        rows = rows.append_column("is unnamed", pc.and_(rows["key"].is_null(), is_copy))
        names[is_unnamed] = "is unnamed"
    cells, marks = rows.select(list(names.values())), is_copy | rows["is uncertain"].to_numpy()
    return new_relation(tree.data, "copies", cells, names, blanks, marks, tree.scan_of(key))


def _surviving(tree: Tree, branch: r.Project, key: e.Read, values: pa.Array) -> Any:
    """Leaves out the values that a NOT EXISTS on that key alone surely rejects."""
    tests = [
        test.relation
        for condition in joined(branch.input)[1]
        for test in children(condition)
        if isinstance(test, e.Exists) and condition == negated(test)
        if tree.reach.free_fields(test) == (key.field,)
    ]
    for subquery in tests:
        tying = [c for c in joined(subquery)[1] if key.field in tree.reach.free_fields(c)]
        require(all(isinstance(part, e.Read) for tie in tying for part in children(tie)))
        require(all(isinstance(tie, e.Compare) for tie in tying))
        rows = independent_rows(tree, without(subquery, tying))
        is_rejected = e.Exists(filtered(rows.relation, [rows.is_sure, *tying]))
        listed = as_relation(tree.data, "domain", pa.table({"k": values}), [key.field])
        values = tree.rows(filtered(listed, [negated(is_rejected)]), {"k": key})["k"]
    return values
