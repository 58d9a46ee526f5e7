"""Says which unknowns the parts of an unfolded view read, and rebuilds the view."""

import functools
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import pyarrow as pa

from ...engine.language.sql import expressions as e
from ...engine.language.sql import relations as r
from ...engine.language.sql.expressions import Expression, Field, read
from ...engine.language.sql.relations import Relation
from ...engine.language.sql.walking import Node, children, walk, with_children
from ..certain.running import run
from ..data import Data
from ..reach import Reach, State
from ..table_columns import TableColumn
from .unfolding import refitted
from .writing import FALSE, all_of, conjuncts, filtered, negated, projected, uncast

FEW_ROWS = 100
MOST_ROWS = 20_000_000
"""No shortcut makes a table of more rows."""

Unknowns = tuple[str, str | None]
"""The blanks of a table's column, or with None, the table's uncertain rows."""


class InapplicableError(Exception):
    """A shortcut's conditions do not hold, so the rules get that part of the view as it is."""


def require(condition: object) -> None:
    if not condition:
        raise InapplicableError


def occurrences(*nodes: Node) -> Iterator[Node]:
    """Yields these nodes and all below them, a shared one as often as it stands there."""
    for node in nodes:
        yield node
        yield from occurrences(*children(node))


def fields_read(*nodes: Node) -> list[Field]:
    return [node.field for node in occurrences(*nodes) if isinstance(node, e.Read)]


def joined(relation: Relation) -> tuple[list[Relation], list[Expression]]:
    """Returns the relations that a FROM joins, and the conditions that all its rows pass."""
    match relation:
        case r.Filter():
            sources, conditions = joined(relation.input)
            return sources, conditions + conjuncts(relation.condition)
        case r.Join(kind="inner"):
            (left, before), (right, after) = joined(relation.left), joined(relation.right)
            return left + right, before + after + conjuncts(relation.condition)
    return [relation], []


def without(relation: Relation, parts: list[Any]) -> Relation:
    """Returns a FROM without some of what `joined` gives. One of its relations must stay."""

    def kept(condition: Expression | None) -> list[Expression]:
        return [own for own in conjuncts(condition) if not any(own is part for part in parts)]

    def rest(node: Relation) -> Relation | None:
        if isinstance(node, r.Filter):
            source = rest(node.input)
            return source and filtered(source, kept(node.condition))
        if not isinstance(node, r.Join) or node.kind != "inner":
            return None if any(node is part for part in parts) else node
        left, right, conditions = rest(node.left), rest(node.right), kept(node.condition)
        if left and right:
            condition = all_of(conditions) if conditions else None
            return refitted(replace(node, left=left, right=right, condition=condition))
        source = left or right
        return source and filtered(source, conditions)

    found = rest(relation)
    assert found
    return found


def swapped(node: Any, old: Node, new: Node) -> Any:
    """Returns it with one node replaced. Those not above that one stay the same objects."""
    if node is old:
        return new
    return refitted(with_children(node, lambda part: swapped(part, old, new)))


class Tree:
    """An unfolded view. Each shortcut makes a new one from the one before."""

    def __init__(self, root: Relation, data: Data) -> None:
        self.root, self.data, self.reach = root, data, Reach(data)
        scans = (node for node in walk(root) if isinstance(node, r.Scan))
        self.scans = {field: scan for scan in scans for field in scan.fields}
        self._added: dict[r.Scan, dict[str, Field]] = {}
        self._reads = self.unknowns(root)

    def column(self, value: Expression) -> TableColumn | None:
        """Returns the column with blanks that the value is, if it is just that."""
        if isinstance(value := uncast(value), e.Read) and value.field in self.scans:
            column = self.data.column(self.scans[value.field], value.field)
            return column if column.has_unknowns else None
        return None

    def scan_of(self, value: Expression) -> r.Scan:
        return self.scans[fields_read(value)[0]]

    @functools.cached_property
    def padded(self) -> set[Field]:
        """The fields that an outer join may pad with NULL."""
        joins = [node for node in walk(self.root) if isinstance(node, r.Join)]
        sides = [join.right for join in joins if join.kind != "inner"]
        sides += [join.left for join in joins if join.kind == "full"]
        return {field for side in sides for field in side.fields}

    def unknowns(self, *nodes: Node) -> Counter[Unknowns]:
        """Counts how often they read each."""
        found: Counter[Unknowns] = Counter()
        for node in occurrences(*nodes):
            if isinstance(node, r.Scan) and self.data[node.table].has_uncertain_rows:
                found[node.table, None] += 1
            elif isinstance(node, e.Read) and (column := self.column(node)):
                found[self.scan_of(node).table, column.name] += 1
        return found

    def are_private(self, *nodes: Node) -> bool:
        """Whether the rest of the view reads none of the unknowns that these read."""
        return all(self._reads[name] == count for name, count in self.unknowns(*nodes).items())

    def is_certain(self, node: Node) -> bool:
        """Whether it is the same in every outcome, as are the fields that it reads."""
        free = self.reach.free_fields(node)
        makers = [self._maker(field) for field in free if field not in self.scans]
        recurring = {own.name for own in walk(node) if isinstance(own, r.Recurrence)}
        recurring -= {own.name for own in walk(node) if isinstance(own, r.Recursion)}
        return not recurring and not self.unknowns(node) and all(map(self.is_certain, makers))

    def is_small_lookup(self, relation: Relation) -> bool:
        """Whether it has few rows and no unknown. The row engine then lists its keys as it goes."""
        scans = [node for node in walk(relation) if isinstance(node, r.Scan)]
        tables = [self.data[scan.table] for scan in scans]
        return all(
            len(table) <= FEW_ROWS and not table.has_uncertain_rows for table in tables
        ) and not any(self.column(read(field)) for scan in scans for field in scan.fields)

    def _maker(self, field: Field) -> Relation:
        holders = [n for n in walk(self.root) if isinstance(n, Relation) and field in n.fields]
        return holders[-1]

    def beside(self, scan: r.Scan, column: TableColumn) -> e.Read:
        """Reads one more column of a scan. `rebuilt` and `rows` give the scan that field."""
        added = self._added.setdefault(scan, {field.name: field for field in scan.fields})
        field = added.setdefault(column.name, Field(column.name, column.type))
        self.scans[field] = scan
        return read(field, scan.place)

    def row_number(self, scan: r.Scan) -> Expression:
        return self.beside(scan, self.data[scan.table].row_number)

    def is_blank(self, value: Expression) -> Expression:
        if not (column := self.column(value)):
            return FALSE
        if not column.has_absent:
            return e.IsNull(self.as_it_is(value), place=value.place)
        scan = self.scan_of(value)
        return self.beside(scan, self.data[scan.table].is_blank(column.name))

    def is_plain(self, value: Expression) -> bool:
        """Whether it is certain, or a column with blanks that no outer join pads."""
        if self.column(value):
            return fields_read(value)[0] not in self.padded
        return self.is_certain(value)

    def is_absent(self, value: Expression) -> Expression:
        """Tests a plain value for SQL's NULL."""
        scope = {}
        for field in self.reach.free_fields(value):
            if field in self.scans and field not in self.padded:
                has_absent = self.data.column(self.scans[field], field).has_absent
                scope[field] = State(may_be_null=has_absent)
        if not self.reach.value(value, scope).may_be_null:
            return FALSE
        return all_of([e.IsNull(self.as_it_is(value)), negated(self.is_blank(value))])

    def as_it_is(self, value: Expression) -> Expression:
        """Returns a column with NULL for its blanks, and any other value unchanged."""
        if not (column := self.column(value)):
            return value
        scan = self.scan_of(value)
        return replace(
            self.beside(scan, self.data[scan.table].as_it_is(column.name)), place=value.place
        )

    def rebuilt(self, change: Callable[[Any], Any], root: Relation | None = None) -> Relation:
        """Returns the view, or `root`, with each node replaced by what `change` gives, if any.

        It goes from the top down, and on into what `change` gives. A scan gets the fields that are
        read.
        """
        root = root or self.root
        done: dict[int, tuple[Node, Node]] = {}

        def changed(node: Node) -> Node:
            if id(node) not in done:
                done[id(node)] = node, with_children(change(node) or node, changed)
            return done[id(node)][1]

        def widened(node: Any) -> Any:
            if isinstance(node, r.Scan):
                fields = dict.fromkeys([*node.fields, *self._added.get(node, {}).values()])
                return replace(node, fields=tuple(field for field in fields if field in needed))
            return refitted(with_children(node, widened))

        new = changed(root)
        needed = set(fields_read(new))
        return widened(new)

    def replacing(self, changes: Mapping[int, Node]) -> "Tree":
        """Returns the view with new nodes for those that have these ids."""
        waiting = dict(changes)
        return Tree(self.rebuilt(lambda node: waiting.pop(id(node), None)), self.data)

    def run(self, relation: Relation) -> pa.Table:
        """Runs it in DuckDB, with NULL for blanks and with all uncertain rows."""
        table = run(self.rebuilt(lambda _: None, relation), self.data)
        return table.rename_columns([field.name for field in relation.fields])

    def rows(self, relation: Relation, values: Mapping[str, Expression]) -> pa.Table:
        return self.run(projected(relation, values))
