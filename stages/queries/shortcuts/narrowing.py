"""Finds the rows of each table that can matter to some queries, so that the engine gets no others.

A row is dropped if a condition fails for it however its blanks are filled, or if it must equal a
row of another table and none that is left can. That is a semi-join reduction. By induction on the
order in which rows are dropped, no outcome has a joined row with one of them in it, and that stays
so if some are put back. So a table that is read twice may have the rows that either use needs.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ....schemas.errors import InputError
from ...engine.exact.intervals import Mask
from ...engine.language.sql import expressions as e
from ...engine.language.sql import relations as r
from ...engine.language.sql.expressions import Expression, Field, read
from ...engine.language.sql.relations import Relation
from ...engine.language.sql.walking import Node, children, walk
from ...tables.cells import pc
from ..companions import substituted
from ..data import Data
from ..keyed_tables import KeyedTable
from ..reach import inputs_of, uncast
from .unfolding import tree_size
from .writing import TRUE, all_of, any_of, conjuncts, negated

ROWS = range(2000, 2**23)
"""In the largest table. Fewer are not worth the time, and more should not be held in memory."""
_LARGEST_TREE, _MOST_PASSES = 50_000, 4


@dataclass(eq=False)
class _Use:
    """One use of a table, and the positions of the rows that it may still need."""

    table: KeyedTable
    rows: np.ndarray


class _Cell(NamedTuple):
    use: _Use
    column: str


_Cells = Mapping[Field, _Cell]
"""The fields that hold a table's cell, unless an outer join pads them."""


class _Block(NamedTuple):
    """Each of its rows rests on one row of each of the `uses`, which pass the `conditions`."""

    cells: _Cells
    uses: list[_Use]
    conditions: list[tuple[Expression, _Cells]]


def needed_rows(views: Sequence[r.View], data: Data, is_weighed: bool) -> dict[str, np.ndarray]:
    """Returns their positions, for the tables of which many rows are not needed."""
    relations = [view.relation for view in views]
    nodes = list(walk(*relations))
    scans = [node for node in nodes if isinstance(node, r.Scan)]
    if len(scans) < 2 and not is_weighed and not any(isinstance(n, r.Group) for n in nodes):
        return {}  # The row engine streams such a table.
    if max((len(data[scan.table]) for scan in scans), default=0) not in ROWS:
        return {}
    if sum(map(tree_size, relations)) > _LARGEST_TREE:
        return {}
    narrowing = _Narrowing(data)
    for relation in relations:
        narrowing.close(narrowing.block(relation, {}))
    needed = {scan.table: np.zeros(len(data[scan.table]), np.bool_) for scan in scans}
    for use in narrowing.reduced():
        needed[use.table.name][use.rows] = True
    return {
        name: np.flatnonzero(marks)
        for name, marks in needed.items()
        if np.count_nonzero(marks) < 0.9 * len(marks)
    }


class _Narrowing:
    def __init__(self, data: Data) -> None:
        self._data, self._uses = data, list[_Use]()
        self._matches: list[tuple[_Cell, _Cell]] = []
        """The row of the first is needed only if it can equal the second."""
        self._fields: dict[tuple[str, str], Field] = {}
        self._passing: dict[tuple[str, Expression], np.ndarray] = {}

    def block(self, relation: Relation, outer: _Cells) -> _Block:
        # A plan that is shared has the same fields each time, and the nearest are meant.
        made = {field for given in inputs_of(relation) for field in given.fields}
        outer = {field: cell for field, cell in outer.items() if field not in made}
        match relation:
            case r.Scan():
                table = self._data[relation.table]
                self._uses.append(use := _Use(table, np.arange(len(table))))
                return _Block({f: _Cell(use, f.name) for f in relation.fields}, [use], [])
            case r.Filter():
                given = self.block(relation.input, outer)
                return self._filtered(given, relation.condition, outer)
            case r.Join(kind="inner" | "left"):
                left = self.block(relation.left, outer)
                right = self.block(relation.right, outer := {**outer, **left.cells})
                right = self._filtered(right, relation.condition, outer)
                if relation.kind == "left":
                    self.close(right)
                    return left
                return _both(left, right)._replace(cells={**left.cells, **right.cells})
            case r.Use():
                given = self.block(relation.input, outer)
                return _selecting(given, relation.fields, map(read, relation.input.fields))
            case r.Project() | r.Group(keys=(_, *_)):
                # What is around a group sees only its keys, and so drops only whole groups.
                given = self.block(relation.input, outer)
                values = (own for own in children(relation) if own is not relation.input)
                self._apart(values, {**outer, **given.cells})
                selected = relation.keys if isinstance(relation, r.Group) else relation.values
                return _selecting(given, relation.fields, selected)
        self._apart(children(relation), outer)
        return _Block({}, [], [])

    def _apart(self, nodes: Iterable[Node], outer: _Cells) -> None:
        """Takes the queries in these, whose rows drop none of the rows around them."""
        for node in nodes:
            if isinstance(node, Relation):
                self.close(self.block(node, outer))
            else:
                self._apart(children(node), outer)

    def _filtered(self, given: _Block, condition: Expression | None, outer: _Cells) -> _Block:
        cells = {**outer, **given.cells}
        for part in conjuncts(condition):
            if isinstance(part, e.Exists | e.In):
                inner = self.block(part.relation, cells)
                arguments = part.arguments if isinstance(part, e.In) else ()
                self._apart(arguments, cells)
                for argument, field in zip(arguments, part.relation.fields, strict=False):
                    if field in inner.cells:  # The view may be read around it too, by this field.
                        own = Field(field.name, field.type)
                        equal = e.Compare("=", argument, read(own))
                        inner.conditions.append((equal, {**cells, own: inner.cells[field]}))
                given = _both(given, inner)
            else:
                self._apart([part], cells)
                given.conditions.append((part, cells))
        return given

    def close(self, block: _Block) -> None:
        """Drops the rows that fail by themselves, and notes which must have a match."""
        for use in block.uses:
            tests = all_of(self._may_be(True, *own, use) for own in block.conditions)
            if tests != TRUE:
                use.rows = self._rows_passing(use.table, tests)
        for condition, cells in block.conditions:
            for sides in _equalities(condition):
                if all(side in cells for side in sides):
                    left, right = (cells[side] for side in sides)
                    pairs = (left, right), (right, left)
                    self._matches += [pair for pair in pairs if pair[0].use in block.uses]

    def _may_be(self, truth: bool, condition: Expression, cells: _Cells, use: _Use) -> Expression:
        """Returns a test of one row as it is, which holds if the condition can have this truth."""
        if isinstance(condition, e.Connect):
            is_negated = condition.word == "not"
            parts = [self._may_be(truth != is_negated, p, cells, use) for p in condition.arguments]
            if (condition.word == "and") == truth:
                return all_of(parts)
            return TRUE if TRUE in parts else any_of(parts)
        nodes = list(walk(condition))
        fields = dict.fromkeys(node.field for node in nodes if isinstance(node, e.Read))
        is_own = all(field in cells and cells[field].use is use for field in fields)
        if not fields or not is_own or any(isinstance(node, Relation) for node in nodes):
            return TRUE
        own = {field: self._read(use.table, cells[field].column) for field in fields}
        blanks = [
            e.IsNull(own[field])
            for field in fields
            if use.table.column(cells[field].column).has_unknowns
        ]
        test = substituted(condition, own)
        return any_of([test if truth else negated(test), *blanks])

    def _read(self, table: KeyedTable, column: str) -> e.Read:
        """All uses of a table get the same fields, so that equal tests are run once."""
        field = Field(column, table.column(column).type)
        return read(self._fields.setdefault((table.name, column), field))

    def _rows_passing(self, table: KeyedTable, test: Expression) -> np.ndarray:
        from ..certain.running import run  # DuckDB is slow to import.

        if (table.name, test) not in self._passing:
            position = self._read(table, table.row_number.name)
            fields = (node.field for node in walk(test, position) if isinstance(node, e.Read))
            scan = r.Scan(tuple(dict.fromkeys(fields)), table.name)
            rows = r.Project((position.field,), r.Filter(scan.fields, scan, test), (position,))
            try:
                found = np.sort(run(rows, self._data)[0].to_numpy())
            except InputError:  # The rules know more arithmetic than DuckDB does.
                found = np.arange(len(table))
            self._passing[table.name, test] = found
        return self._passing[table.name, test]

    def reduced(self) -> list[_Use]:
        """Small tables go first, since they make the next ones small."""
        done: dict[tuple[_Cell, _Cell], int] = {}
        for _ in range(_MOST_PASSES):
            for own, other in sorted(self._matches, key=lambda pair: len(pair[1].use.rows)):
                if done.get((own, other)) != len(other.use.rows):
                    done[own, other] = len(other.use.rows)
                    own.use.rows = own.use.rows[_may_match(own, other)]
        return self._uses


def _both(block: _Block, other: _Block) -> _Block:
    return _Block(block.cells, block.uses + other.uses, block.conditions + other.conditions)


def _selecting(given: _Block, fields: Sequence[Field], values: Iterable[Expression]) -> _Block:
    cells = {
        field: given.cells[value.field]
        for field, value in zip(fields, values, strict=False)
        if isinstance(value, e.Read) and value.field in given.cells
    }
    return given._replace(cells=cells)


def _equalities(condition: Expression) -> list[tuple[Field, Field]]:
    if isinstance(condition, e.Compare) and condition.relation == "=":
        left, right = uncast(condition.left), uncast(condition.right)
        if isinstance(left, e.Read) and isinstance(right, e.Read):
            return [(left.field, right.field)]
    return []


def _may_match(own: _Cell, other: _Cell) -> Mask:
    """A blank on either side may match anything."""
    columns = [cell.use.table.column(cell.column) for cell in (own, other)]
    kinds = {column.type.kind for column in columns}
    wanted: Any = {"integer": pa.int64(), "text": pa.large_string()}.get(kinds.pop())
    every = np.ones(len(own.use.rows), np.bool_)
    if kinds or not wanted:
        return every
    try:
        ours, theirs = (
            column.cells.take(cell.use.rows).cast(wanted)
            for column, cell in zip(columns, (own, other), strict=True)
        )
    except pa.ArrowException:  # Some integers are too wide.
        return every
    if theirs.null_count and columns[1].has_unknowns:
        return every
    return pc.or_(pc.is_in(ours, theirs.combine_chunks()), ours.is_null()).to_numpy()
