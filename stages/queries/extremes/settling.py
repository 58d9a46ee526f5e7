"""Replaces each `lowest` and `highest` by a column of a certain table, joined to the rows."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

import pyarrow as pa

from ...engine.exact.intervals import Mask
from ...engine.language.sql import expressions as e
from ...engine.language.sql import relations as r
from ...engine.language.sql.expressions import Expression, Field, Value, read
from ...engine.language.sql.relations import Measure, Relation, View
from ...engine.language.sql.walking import Node, children, rewriter, walk
from ..certain.columns import as_relation
from ..certain.settling import settle_certain
from ..data import Data
from ..keyed_tables import Cells
from ..reach import Reach
from ..table_columns import TableColumn
from ..text_flow import TextFlow
from .dependent_keys import Lookup, without_dependent_keys
from .finding import Found, Solve, find_ends
from .identities import ZERO, Identities, all_equal, as_number, is_filled, without_nulls

_OPPOSITE = {"lowest": "highest", "highest": "lowest"}
Tabulate = Callable[[r.Group, Sequence[Measure], Data], Found | None]
"""A shortcut that finds the ends with no solve, where it can."""


def is_end(measure: Measure) -> bool:
    return measure.function in _OPPOSITE


def settle_extremes(
    views: Sequence[View],
    data: Data,
    solve: Solve,
    tabulate: Tabulate,
    unread: Collection[str] | None = None,
) -> list[View]:
    """The deepest go first, so that one may be taken of another.

    `unread` names the views that nothing outside the queries reads. Without it, the plan keeps all
    its conditions even where the table says enough, unless DuckDB may have to read the result.
    """
    roots = [view.relation for view in views]
    has_foreign = any(isinstance(node, e.Foreign | r.ForeignQuery) for node in walk(*roots))
    used = _fields_read(roots) if unread is not None or has_foreign else None
    published = {_of_published_groups(own.relation) for own in views if own.name in (unread or ())}
    read_again = walk(*(node.input for node in walk(*roots) if isinstance(node, r.Use)))
    published -= {node.fields for node in read_again if isinstance(node, r.Measured)}

    def settled(node: Node) -> Node:
        if isinstance(node, r.Measured) and any(map(is_end, node.measures)):
            return _Settling(node, data, solve, tabulate).relation(used, node.fields in published)
        return node

    rewritten = rewriter(settled)
    return [view._replace(relation=rewritten(view.relation)) for view in views]


def _of_published_groups(top: Relation) -> tuple[Field, ...]:
    """Returns the fields of the view's `Measured`, if each of its rows is a group of that.

    A published row's status is then that of one group, whatever the others do.
    """
    if not isinstance(top, r.Project):
        return ()
    given, values = top.input, [*top.values]
    if isinstance(given, r.Filter):
        given, values = given.input, [*values, given.condition]
    if not isinstance(given, r.Measured) or not isinstance(group := given.input, r.Group):
        return ()
    keys = {read(key) for key in group.fields[: len(group.keys)]}
    computed = walk(*(value for value in values if value not in keys))
    is_plain = not any(isinstance(node, Relation) or node in keys for node in computed)
    return given.fields if is_plain and keys <= {*top.values} else ()


def _fields_read(roots: Sequence[Relation]) -> set[Field]:
    """Leaves out what only `lowest` and `highest` read."""
    values: list[Node] = []
    for node in walk(*roots):
        if isinstance(node, r.Measured):
            values += [measure.argument for measure in node.measures if not is_end(measure)]
        elif isinstance(node, Relation):
            values += [child for child in children(node) if isinstance(child, Expression)]
    found, seen = set[Field](), set[int]()
    while values:
        if id(value := values.pop()) not in seen:
            seen.add(id(value))
            found.update([value.field] if isinstance(value, e.Read) else ())
            values += [child for child in children(value) if isinstance(child, Expression)]
    return found


class _Settling:
    """Settles the measures of one query."""

    def __init__(self, measured: r.Measured, data: Data, solve: Solve, tabulate: Tabulate) -> None:
        self._measured, self._data, self._solve, self._tabulate = measured, data, solve, tabulate
        self._reach, self._place, self._input = Reach(data), measured.place, measured.input
        self._lookups: list[Lookup] = []
        if isinstance(self._input, r.Group):
            kept = {f for own in measured.measures for f in self._reach.free_fields(own.argument)}
            self._input, self._lookups = without_dependent_keys(self._input, data, kept)
        self._scope = dict(self._reach.relation(self._input).fields)
        if isinstance(group := self._input, r.Group):
            # A group has the same keys in all outcomes. One that would be null is still asked for.
            for key in group.fields[: len(group.keys)]:
                if self._are_told([read(key)]):
                    self._scope[key] = self._scope[key]._replace(is_unknown=False)
        self._asked: dict[tuple[str, Expression], tuple[Measure, Field]] = {}

    def relation(self, used: set[Field] | None, is_published: bool) -> Relation:
        """If the fields that are `used` are given, the others may be left out."""
        fields, rows, place = self._measured.fields, self._input, self._place
        measures = dict(
            zip(fields[len(self._measured.input.fields) :], self._measured.measures, strict=True)
        )
        ends = {field: self._end(own) for field, own in measures.items() if is_end(own)}
        others = {field: own for field, own in measures.items() if not is_end(own)}
        values = [ends.get(field) or read(field, place) for field in fields]

        def with_others(given: Relation) -> Relation:
            own = given.fields + tuple(others)
            return r.Measured(own, given, (*others.values(),), place=place) if others else given

        if self._asked:
            read_here = {field for end in ends.values() for field in self._reach.free_fields(end)}
            rows = self._with_ends(
                with_others, None if used is None else used | read_here, is_published
            )
        else:
            rows = with_others(rows)
        for table, condition in self._lookups:
            rows = r.Join(rows.fields + table.fields, "inner", rows, table, condition, place=place)
        values = [
            value if field in rows.fields or field in ends else Value(None, type=field.type)
            for field, value in zip(fields, values, strict=True)
        ]
        return r.Project(fields, rows, tuple(values), place=place)

    def _is_unknown(self, value: Expression) -> bool:
        return value.type.kind != "null" and self._reach.value(value, self._scope).is_unknown

    def _end(self, measure: Measure) -> Expression:
        """Returns it in terms of the table's columns. What all outcomes agree on stays outside."""
        function, value, place = measure
        if not self._is_unknown(value):
            return value

        def of(inner: Expression, is_same_way: bool) -> Expression:
            own = function if is_same_way else _OPPOSITE[function]
            return self._end(Measure(own, inner, place))  # pyright: ignore[reportArgumentType]

        match value if isinstance(self._input, r.Group) else None:
            case e.Compute(arguments=(Value(), _) | (_, Value())):
                pass
            case e.Compute("+" | "-", (left, right)) as own if not self._is_unknown(right):
                return replace(own, arguments=(of(left, True), right))
            case e.Compute("+" | "-", (left, right)) as own if not self._is_unknown(left):
                return replace(own, arguments=(left, of(right, own.sign == "+")))
            case e.Compute("/", (left, right)) as own if not self._is_unknown(right):
                same, opposite = (
                    replace(own, arguments=(of(left, w), right)) for w in (True, False)
                )
                is_positive = e.Compare(">", right, ZERO, place=place)
                return e.Case(((is_positive, same),), opposite, type=value.type, place=place)
        field = Field(f"{function}({value.place.text})", value.type)
        return read(self._asked.setdefault((function, value), (measure, field))[1], place)

    def _with_ends(
        self,
        with_others: Callable[[Relation], Relation],
        used: set[Field] | None,
        is_published: bool,
    ) -> Relation:
        measures, ends = zip(*self._asked.values(), strict=True)
        given, data, place = self._input, self._data, self._place
        self._require_alone(measures)
        if any(isinstance(node, r.ForeignQuery) for node in walk(given)):
            given = settle_certain([View("", given, place)], data, everything=False)[0].relation
        identities = Identities(data)
        rows, identity, _ = identities.of(given)
        for field in (field for field in (*identity, *ends) if field.type.kind == "other"):
            raise measures[0].place.error(
                f"`{measures[0].function}` over an unknown cannot be found with `{field.name}`, "
                f"which is of the type {field.type.name}.\nCast that to text or to a number."
            )
        found = self._tabulate(given, measures, data) if isinstance(given, r.Group) else None
        found = found or find_ends(given, measures, identities, self._reach, self._solve)
        own = [read(field, place) for field in identity]
        keys = without_nulls(own, self._reach, self._reach.relation(rows).fields)

        # Where the table has all that is read of the groups, they need not be solved again.
        is_enough = used is not None and used.isdisjoint(set(rows.fields) - set(identity))
        is_enough &= keys == own and with_others(rows) is rows and self._are_told(own)
        if is_enough and found.is_known is not None and (is_published or found.is_known.all()):
            return self._table(found, measures, [*identity, *ends], ~found.is_known)
        fields = [Field(f"key {at}", key.type) for at, key in enumerate(keys, 1)]
        table = self._table(found, measures, [*fields, *ends])
        sides = [self._matched(*own) for own in zip(keys, fields, found.columns, strict=False)]
        condition = all_equal(*([value for own in sides for value in own[at]] for at in (0, 1)))
        rows = with_others(rows)
        return r.Join(rows.fields + table.fields, "inner", rows, table, condition, place=place)

    def _are_told(self, keys: Sequence[Expression]) -> bool:
        """Whether they are surely published as they are, and not as null."""
        flow = TextFlow([View("", self._input, self._place)], self._data)
        return not any(
            isinstance(origin, TableColumn) and origin.has_unknowns and origin.domain != "listed"
            for key in keys
            for origin in flow.origins(key)
        ) and not any(isinstance(node, r.Derived) for node in walk(self._input))

    def _matched(self, key: Expression, field: Field, cells: Cells) -> list[list[Expression]]:
        """Returns what must be equal. A null in the table stands for each text that it lacks."""
        own, place = read(field, self._place), self._place
        if not cells.null_count:
            return [[key], [own]]
        texts = pa.table({"text": cells.drop_null().unique()})
        named = as_relation(self._data, "keys", texts, [Field("text", key.type)], place)
        tests = e.In((key,), named, place=place), is_filled(own)
        nothing = Value("", type=key.type)
        return [
            [as_number(test), e.Case(((test, value),), nothing, type=key.type, place=place)]
            for test, value in zip(tests, (key, own), strict=True)
        ]

    def _table(
        self,
        found: Found,
        measures: Sequence[Measure],
        fields: list[Field],
        uncertain: Mask | None = None,
    ) -> Relation:
        table = pa.table(found.columns, names=[f"c{at}" for at in range(len(fields))])
        return as_relation(self._data, measures[0].function, table, fields, self._place, uncertain)

    def _require_alone(self, measures: Sequence[Measure]) -> None:
        """They are found before the query is solved, so they can read nothing from around it."""
        given = self._input
        nodes = list(walk(given, *(measure.argument for measure in measures)))
        whole = {node.name for node in nodes if isinstance(node, r.Recursion)}
        for measure in measures:
            free = {*self._reach.free_fields(measure.argument)} - {*given.fields}
            for field in [*self._reach.free_fields(given), *free]:
                raise measure.place.error(
                    f"`{measure.function}` over an unknown cannot be in a subquery that reads "
                    f"`{field.name}` of the query around it.\nTake it in a view of its own, "
                    "grouped by what the two share, and join that view."
                )
        if any(isinstance(node, r.Recurrence) and node.name not in whole for node in nodes):
            raise measures[0].place.error(
                f"`{measures[0].function}` over an unknown cannot be in the step of a recursion.\n"
                "Take it of the finished recursion, or in a view that the step reads."
            )
