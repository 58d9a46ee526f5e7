"""Leaves a blank key just the values that matter, where they do have to be listed."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from ...engine.language.sql import expressions as e
from ...engine.language.sql import relations as r
from ...engine.language.sql.expressions import read
from ...engine.language.sql.walking import walk
from ..certain.running import run_sql
from .domains import as_keys, domain_of
from .trees import Tree, fields_read, joined, require
from .writing import any_of, conjuncts, when


def value_shortcuts(tree: Tree) -> Iterator[Callable[[], Tree]]:
    return (partial(_with_one_of_a_kind, tree, *tie) for tie in blank_lookups(tree))


def blank_lookups(tree: Tree) -> Iterator[tuple[e.Read, e.Read]]:
    """Yields each blank key by which rows are looked up in a table, and that table's key."""
    for node in walk(tree.root):
        kind = node.kind if isinstance(node, r.Join) else None
        if not isinstance(node, r.Filter | r.Join) or kind == "full":
            continue
        sources = joined(node.right if isinstance(node, r.Join) and kind == "left" else node)[0]
        for tie in conjuncts(node.condition):
            match tie:
                case e.Compare("=", e.Read() as left, e.Read() as right):
                    for ours, theirs in ((left, right), (right, left)):
                        scan = tree.scans.get(theirs.field)
                        if scan and scan in sources and not tree.is_small_lookup(scan):
                            is_key = tree.column(ours) and ours.field not in scan.fields
                            yield from [(ours, theirs)] if is_key else ()


def _with_one_of_a_kind(tree: Tree, ours: e.Read, theirs: e.Read) -> Tree:
    """Two values are of a kind if their rows are alike in all else that the view reads of them.

    The blank is read nowhere else, so it does the same whichever it is. A row with an unknown is
    like no other. The values that match nothing are of a kind too.
    """
    column, scan = tree.column(ours), tree.scan_of(theirs)
    assert column
    domain, reads = domain_of(column), fields_read(tree.root)
    require(domain.kind == theirs.type.kind and domain.kind in ("integer", "text", "date"))
    require(tree.are_private(ours) and not tree.column(theirs))
    reads.remove(theirs.field)
    others = [read(field) for field in scan.fields if field in reads]
    is_uncertain = tree.beside(scan, tree.data[scan.table].is_uncertain)
    is_unknown = any_of([is_uncertain, *map(tree.is_blank, others)])
    parts = [when(is_unknown, tree.row_number(scan)), *others]
    columns = {f"c{at}": part for at, part in enumerate(parts)}
    rows = tree.rows(scan, columns | {"k": theirs})
    keys = as_keys(rows["k"])
    rows = rows.drop_columns("k").append_column("k", keys).filter(domain.holds(keys))
    kinds = f"select k, list_sort(list((0, {', '.join(columns)}))) as kind from theirs group by k"
    query = f"select min(k) from ({kinds}) group by kind"
    values = run_sql(query, {"theirs": rows}, tree.data)[0].to_pylist()
    taken = set(rows["k"].unique().to_pylist())
    left = [value for value in domain.samples(list(taken)) if value not in taken]
    values += sorted(left, key=len if domain.kind == "text" else abs)[:1]
    require(len(values) < min(domain.size, len(taken) + 1))

    table = tree.data[tree.scan_of(ours).table]
    unknown = table.is_blank(column.name).cells.to_numpy()
    listed = domain._replace(listed=sorted(values)).stored
    new = table.add_column(column.name, column.cells, unknown, listed, origin=column.name)
    require(new.type.kind == domain.kind)
    return tree.replacing(
        {id(ours): replace(tree.beside(tree.scan_of(ours), new), place=ours.place)}
    )
