"""Has DuckDB join the rows with each of their ways, and add up those that rest on the same ways."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ....engine.core.program import Indices
from ....engine.language.sql import relations as r
from ....engine.language.sql.expressions import INTEGER, Expression, Field
from ....engine.language.sql.relations import Relation
from ....tables.cells import plain
from ...certain.columns import is_quotient
from ...data import Data
from ..trees import Tree, joined, require
from ..unfolding import tree_size, unfolded
from ..writing import filtered, projected
from .elimination import NONE, Terms
from .ways import Filling, Ways

LARGEST_TREE = 5000


class Tabulated(NamedTuple):
    terms: Terms
    """A variable is a table's row. All the terms are in group 0."""
    sizes: Indices
    """How many ways each variable has."""
    columns: list[pa.Array]
    """Each term's keys, and then its totals."""


def tabulated(
    rows: Relation,
    keys: Sequence[Expression],
    added: Sequence[tuple[Any, Expression | None]],
    data: Data,
) -> Tabulated:
    """`added` has the function and the argument of each total."""
    values = [*keys, *(value for _, value in added if value)]
    root = unfolded(projected(rows, {f"c{at}": value for at, value in enumerate(values)}))
    require(tree_size(root) <= LARGEST_TREE)
    tree = Tree(root, data)
    (sources, conditions), filling = joined(root.input), Filling(tree)
    require(all(isinstance(own, r.Scan) or tree.is_certain(own) for own in sources))
    conditions = list(map(filling.filled, conditions))
    own_keys = list(map(filling.filled, root.values[: len(keys)]))
    weights = (filling.filled(value, is_total=True) for value in root.values[len(keys) :])
    totals = [r.Total(name, value and next(weights), False, rows.place) for name, value in added]
    of_tables, uses = dict[str, Ways](), list[Ways]()

    def with_ways(own: Relation) -> Relation:
        if not isinstance(own, r.Scan) or (own not in filling.fields and tree.is_certain(own)):
            return own
        if own.table not in of_tables:
            of_tables[own.table] = filling.ways(data[own.table])
        uses.append(of_tables[own.table])
        own, way = filling.with_ways(own, uses[-1])
        own_keys.append(way)
        return own

    source = with_ways(sources[0])
    for own, key in [*((own, None) for own in sources[1:]), *(own[:2] for own in filling.lookups)]:
        own = with_ways(own)
        source = r.Join(source.fields + own.fields, "left" if key else "inner", source, own, key)
    types = [key.type for key in own_keys]
    types += [t.argument.type if t.argument and t.function == "sum" else INTEGER for t in totals]
    fields = tuple(Field(f"c{at}", own) for at, own in enumerate(types))
    source = filtered(source, conditions)
    found = tree.run(r.Group(fields, source, tuple(own_keys), tuple(totals), place=rows.place))
    require(not any(map(is_quotient, found.columns)))

    columns = list(map(plain, found.columns))
    terms, sizes = _terms(columns[len(keys) : len(own_keys)], uses, len(found))
    del columns[len(keys) : len(own_keys)]
    if len(uses) > len(of_tables):  # A row must go the same way in each use of its table.
        terms, can_count = terms.merged()
        columns = [column.filter(can_count) for column in columns]
    return Tabulated(terms, sizes, columns)


def _terms(columns: Sequence[pa.Array], uses: Sequence[Ways], count: int) -> tuple[Terms, Indices]:
    variables, ways = np.full((2, count, len(uses)), NONE)
    starts, sizes = dict[int, int](), np.zeros(0, np.int64)
    for at, (column, own) in enumerate(zip(columns, uses, strict=True)):
        if id(own) not in starts:
            starts[id(own)], sizes = len(sizes), np.append(sizes, own.sizes)
        has = column.is_valid().to_numpy(zero_copy_only=False)
        chosen = column.drop_null().to_numpy()
        variables[has, at], ways[has, at] = starts[id(own)] + own.rows[chosen], own.numbers[chosen]
    return Terms(np.zeros(count, np.int64), variables, ways), sizes
