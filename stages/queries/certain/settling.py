"""Replaces the parts of a plan that DuckDB runs by derived tables and columns."""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any

import pyarrow as pa

from ....schemas.errors import InputError
from ...engine.core.numbers import simplest
from ...engine.language.sql import expressions as e
from ...engine.language.sql import relations as r
from ...engine.language.sql.expressions import Expression, Field, read
from ...engine.language.sql.relations import Relation, View
from ...engine.language.sql.walking import Node, children, with_children
from ...tables.cells import pc
from ..companions import Companions, substituted
from ..data import Data
from ..reach import Reach, inputs_of, operands
from .candidates import Context, all_of, candidates, joined
from .columns import as_relation, fractions_of, is_quotient, rounded, stored_columns, value_in
from .numbers import NUMBERS, is_irrational
from .refusals import refusal

_FOR_DUCKDB = (e.Foreign, e.Like, r.ForeignQuery)
_SUBQUERIES = (e.Exists, e.In, e.Scalar)


def settle_certain(
    views: Sequence[View],
    data: Data,
    everything: bool,
    publishing: bool = False,
    in_words: bool = False,
) -> list[View]:
    """Returns the views with no `Foreign`, `ForeignQuery` or `Like`, or refuses one of those.

    With `everything`, each largest subquery that no unknown reaches is run too. With `publishing`,
    nothing reads the views' own relations, so a certain one's quotients are rounded at once.
    With `in_words`, a certain subquery that has one value for all rows becomes that constant.
    """
    settling = _Settling(views, data, everything, in_words)
    settled = [view._replace(relation=settling.view(view, publishing)) for view in views]
    return settling.companions.added_to(settled)


class _Settling:
    def __init__(self, views: Sequence[View], data: Data, everything: bool, in_words: bool) -> None:
        self._data, self._everything, self._reach = data, everything, Reach(data)
        self.companions = Companions(views, data, self._reach)
        self._views, self._in_words = views, in_words
        self._done: dict[Relation, Relation] = {}
        self._results: dict[Relation, pa.Table] = {}
        self._tables: dict[Relation, Relation] = {}
        self._kinds: dict[int, tuple[Node, set[type]]] = {}

    def _has(self, node: Node, *kinds: type) -> bool:
        """Whether a node of one of these kinds stands in it."""
        return not self._kinds_in(node).isdisjoint(kinds)

    def _kinds_in(self, node: Node) -> set[type]:
        if id(node) not in self._kinds:
            below = {type(node)}.union(*map(self._kinds_in, children(node)))
            self._kinds[id(node)] = (
                node,
                below - {r.Recurrence if isinstance(node, r.Recursion) else None},
            )
        return self._kinds[id(node)][1]

    def _run(self, relation: Relation) -> pa.Table:
        """What was run before is read back, so that all readers of a LIMIT see the same rows."""
        from .running import run  # DuckDB is slow to import.

        reused: dict[int, Any] = {}

        def reusing(node: Any) -> Any:
            if isinstance(node, Relation) and node in self._results:
                return self._table_of(node)
            if id(node) not in reused:
                reused[id(node)] = with_children(node, reusing)
            return reused[id(node)]

        return run(reusing(relation), self._data)

    def _result(self, relation: Relation) -> pa.Table:
        if relation not in self._results:
            self._results[relation] = self._run(relation)
        return self._results[relation]

    def _table_of(self, relation: Relation) -> Relation:
        if relation not in self._tables:
            rows, hint = self._result(relation), f"the query at {relation.place}"
            self._tables[relation] = as_relation(
                self._data, hint, rows, relation.fields, relation.place
            )
        return self._tables[relation]

    def view(self, view: View, publishing: bool) -> Relation:
        relation = view.relation
        if publishing and self._is_run_whole(relation, Context()):
            rows = self._result(relation)
            if any(map(is_quotient, rows.columns)):
                columns = [rounded(own) if is_quotient(own) else own for own in rows.columns]
                rows = pa.table(columns, rows.column_names)
                return as_relation(self._data, view.name, rows, relation.fields, relation.place)
        return self._relation(relation, Context())

    def _is_run_whole(self, relation: Relation, context: Context) -> bool:
        if self._has(relation, r.Recurrence):
            return False
        if not self._reach.relation(relation, context.scope).is_certain:
            return False
        free = self._reach.free_fields(relation)
        if isinstance(relation, r.ForeignQuery):
            return not any(context.scope[field].is_unknown for field in free)
        if free or _only_selects(relation):
            return False
        # Rules cannot hold a value such as a list. They can hold an irrational one, and DuckDB not.
        fields = (f for own in (relation, *inputs_of(relation)) for f in own.fields)
        is_odd = any(field.type.kind == "other" for field in fields)
        is_odd |= isinstance(relation, r.Recursion) and self._has(relation, *_FOR_DUCKDB)
        return is_odd or (self._everything and not _gives_irrationals(relation))

    def _relation(self, relation: Relation, context: Context) -> Relation:
        if relation not in self._done:
            is_correlated = bool(self._reach.free_fields(relation))
            context = context if is_correlated else Context()
            if not self._is_run_whole(relation, context):
                self._done[relation] = self._with_parts_settled(relation, context)
            elif is_correlated:
                self._done[relation] = self._looked_up(relation, context)
            else:
                self._done[relation] = self._table_of(relation)
        return self._done[relation]

    def _with_parts_settled(self, relation: Relation, around: Context) -> Relation:
        if isinstance(relation, r.ForeignQuery):
            raise refusal(relation, self._views, self._data)
        scope, inputs = self._reach.scope(relation, around.scope), tuple(inputs_of(relation))
        conditions = operands(getattr(relation, "condition", None))
        certain = (own for own in conditions if not self._reach.value(own, scope).is_unknown)
        guards = tuple(own for own in certain if not self._has(own, e.Foreign, r.ForeignQuery))
        context = Context(scope, around.inputs + inputs, around.guards + guards)

        def change(child: Node) -> Node:
            if isinstance(child, Expression):
                return self._value(child, context)
            before = inputs[: inputs.index(child)]
            return self._relation(child, Context(scope, around.inputs + before, around.guards))

        return with_children(relation, change)

    def _value(self, value: Expression, context: Context) -> Expression:
        if not self._has(value, *_FOR_DUCKDB, *_SUBQUERIES):
            return value
        free = self._reach.free_fields(value)
        is_certain = not self._reach.value(value, context.scope).is_unknown
        is_certain &= not any(context.scope[field].is_unknown for field in free)
        # A CASE goes to DuckDB whole, since its conditions may keep a function from failing.
        is_whole = isinstance(value, e.Foreign | e.Like | e.Case)
        # A column is named by its text, and the LIKE in a NOT LIKE has the text of both.
        is_whole |= self._in_words and isinstance(value, e.Connect) and value.word == "not"
        is_whole = is_whole and self._has(value, *_FOR_DUCKDB)
        is_whole = is_whole and not _gives_irrationals(value)
        if is_certain and not self._has(value, r.Recurrence):
            may_be_run = (
                (self._everything or (self._in_words and isinstance(value, e.Scalar) and not free))
                and isinstance(value, _SUBQUERIES)
                and not _gives_irrationals(value)
            )
            if (is_whole or may_be_run) and (found := self._computed(value, context)):
                return found
            if is_whole and not any(self._has(own, r.Recurrence) for own in context.inputs):
                field = Field("value", value.type)
                query = r.Project((field,), r.OneRow(()), (value,), place=value.place)
                return e.Scalar(self._looked_up(query, context), type=value.type, place=value.place)
        if isinstance(value, e.Foreign | e.Like):
            raise refusal(value, self._views, self._data)

        def change(child: Node) -> Node:
            is_value = isinstance(child, Expression)
            return self._value(child, context) if is_value else self._relation(child, context)

        return with_children(value, change)

    def _column_of(self, value: Expression, rows: Relation) -> pa.ChunkedArray:
        return self._run(
            r.Project((Field("value", value.type),), rows, (value,), place=value.place)
        )[0]

    def _computed(self, value: Expression, context: Context) -> Expression | None:
        """Returns a constant, or a new column of the one table that it reads, if there is one."""
        free = self._reach.free_fields(value)
        if not free:
            return _constant(self._column_of(value, r.OneRow(())), value)
        is_padded = any(context.scope[field].is_padded for field in free)

        def settle(own: Expression) -> Expression | None:
            fields = self._reach.free_fields(own)
            if any(field in run.fields for run in self._tables for field in fields):
                return None  # It now comes from a derived table, and not from its maker.
            if is_padded:
                nulls = {field: e.Value(None, type=field.type) for field in fields}
                if not self._column_of(substituted(own, nulls), r.OneRow(())).null_count:
                    return None
            scan = self.companions.maker(own)
            return (
                self._as_column(own, scan)
                if isinstance(scan, r.Scan)
                else self.companions.carried(own, settle)
            )

        try:
            return settle(value)
        except InputError:  # It may have failed on a row that the query never gives it.
            return None

    def _as_column(self, value: Expression, scan: r.Scan) -> Expression | None:
        table, beside = self._data[scan.table], self._reach.free_fields(value)[0]
        position = Field(table.row_number.name, e.INTEGER)
        rows = r.Scan((*self._reach.free_fields(value), position), scan.table)
        fields = Field("value", value.type), Field("position", e.INTEGER)
        found = self._run(r.Project(fields, rows, (value, read(position)), place=value.place))
        stored = stored_columns(value.place.text, found[0].take(pc.sort_indices(found[1])))
        if len(stored) > 1 and any(cells.type != pa.int64() for cells in stored.values()):
            return None
        names = (table.add_column(hint, cells).name for hint, cells in stored.items())
        parts = [self.companions.column(scan, beside, name) for name in names]
        return replace(value_in(parts, fields[0], value.place), type=value.type)

    def _looked_up(self, query: Relation, context: Context) -> Relation:
        """Runs a subquery for all the values that it may read, and returns a search for them."""
        free = self._reach.free_fields(query)
        rows = self._run(joined(candidates(free, context, self._reach), query))
        keys = [Field(field.name, field.type) for field in free]
        own = [Field(field.name, field.type) for field in query.fields]
        table = as_relation(self._data, query.place.text, rows, keys + own, query.place)
        matches = [
            _same(
                read(key, query.place), read(field, query.place), context.scope[field].may_be_null
            )
            for key, field in zip(keys, free, strict=True)
        ]
        found = r.Filter(table.fields, table, all_of(matches), place=query.place)
        return r.Project(query.fields, found, tuple(map(read, own)), place=query.place)


def _only_selects(relation: Relation) -> bool:
    """Whether it is a table's own columns, which the engine reads as they are."""
    if isinstance(relation, r.Project) and not all(isinstance(v, e.Read) for v in relation.values):
        return False
    if isinstance(relation, r.Project | r.Use):
        return _only_selects(relation.input)
    return isinstance(relation, r.Scan | r.OneRow)


def _gives_irrationals(node: Node) -> bool:
    """Whether a root or the like stands in it, other than in a condition or under DuckDB's own."""
    if isinstance(node, e.Compare | e.Like | e.Foreign | r.ForeignQuery):
        return False
    return is_irrational(node) or any(map(_gives_irrationals, children(node)))


def _same(left: Expression, right: Expression, may_be_null: bool) -> Expression:
    equal = e.Compare("=", left, right, place=left.place)
    both_null = all_of([e.IsNull(side, place=left.place) for side in (left, right)])
    return e.Connect("or", (equal, both_null), place=left.place) if may_be_null else equal


def _constant(column: pa.ChunkedArray, value: Expression) -> Expression | None:
    if value.type.kind == "other":
        return None
    found = fractions_of(column)[0] if value.type.kind in NUMBERS else column[0].as_py()
    return e.Value(
        simplest(found) if isinstance(found, Fraction) else found,
        type=value.type,
        place=value.place,
    )
