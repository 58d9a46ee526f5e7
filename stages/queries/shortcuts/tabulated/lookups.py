"""Writes EXISTS and IN as left joins, where each row can match only one row of a table."""

from collections.abc import Iterator
from typing import NamedTuple

from ....engine.language.sql import expressions as e
from ....engine.language.sql import relations as r
from ....engine.language.sql.expressions import Expression
from ....tables.keys import is_plainly_unique
from ..trees import Tree, joined, require
from ..writing import FALSE, TRUE, all_of, negated, values_of, when


class Lookup(NamedTuple):
    scan: r.Scan
    key: Expression
    """The condition of the join, which no unknown reaches."""
    test: Expression
    """What the subquery's test comes to, in the joined row."""


def as_lookup(tree: Tree, test: e.Exists | e.In) -> Lookup:
    source, values = values_of(test.relation)
    (scan, *others), conditions = joined(source)
    require(isinstance(scan, r.Scan) and not others)
    assert isinstance(scan, r.Scan)
    require(not tree.data[scan.table].has_uncertain_rows)
    if isinstance(test, e.In):  # With no NULL on either side, it is EXISTS.
        for pair in zip(test.arguments, values, strict=True):
            require(all(tree.is_plain(own) and tree.is_absent(own) == FALSE for own in pair))
            conditions.append(e.Compare("=", *pair, place=test.place))
    keys = list(_keys(tree, scan, conditions))
    require(keys)
    rest = all_of([negated(e.IsNull(tree.row_number(scan))), *conditions])
    return Lookup(scan, keys[0], when(rest, TRUE, FALSE))


def _keys(tree: Tree, scan: r.Scan, conditions: list[Expression]) -> Iterator[Expression]:
    for condition in conditions:
        match condition:
            case e.Compare("=", e.Read(left), e.Read(right)) if tree.is_certain(condition):
                own = [field for field in (left, right) if field in scan.fields]
                is_key = len(own) == 1 and left.type.kind == right.type.kind in ("integer", "text")
                if is_key and is_plainly_unique(tree.data.column(scan, own[0]).cells):
                    yield condition
