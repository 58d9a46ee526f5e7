"""Puts under a SELECT's values what they need first: measures, groups and windows."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from ..places import Place
from .expressions import Expression, Field, Read, Value, read
from .foreign_queries import with_calls
from .operators import connected, not_distinct
from .relations import Group, Join, Measure, Measured, Relation, Total, UnionAll
from .scopes import (
    Call,
    Grouping,
    Pending,
    Scope,
    fresh,
    name_of,
    project,
    reads,
    substitution,
    use,
)
from .walking import Node, outer_fields, with_children

W = TypeVar("W", Total, Measure, Call, Grouping)


def operands(work: Pending) -> tuple[Expression, ...]:
    if isinstance(work, Total | Measure):
        return (work.argument,) if work.argument else ()
    return work.arguments


def _changed(work: W, change: Callable[[Any], Any]) -> W:
    if isinstance(work, Total | Measure):
        return work._replace(argument=work.argument and change(work.argument))
    return work._replace(arguments=tuple(map(change, work.arguments)))


def is_aggregate(work: Pending) -> bool:
    return isinstance(work, Total | Grouping) or (isinstance(work, Call) and work.has_many_rows)


def needed(values: Sequence[Expression], scope: Scope) -> dict[Field, Pending]:
    """Returns the pending work that these values read, each after the work that it reads."""
    found: dict[Field, Pending] = {}
    for field in (field for value in values for field in outer_fields(value)):
        if field in scope.pending and field not in found:
            found |= needed(operands(scope.pending[field]), scope)
            found[field] = scope.pending[field]
    return found


def refuse_unless_measures(values: Sequence[Expression], scope: Scope, clause: str) -> None:
    for work in needed(values, scope).values():
        if not isinstance(work, Measure):
            cure = "Select it in a view of its own, and read that."
            if clause == "WHERE":
                cure = f"Test it in {'HAVING' if is_aggregate(work) else 'QUALIFY'}."
            raise work.place.error(f"`{work.place.text}` cannot stand in {clause}. {cure}")


def measured(relation: Relation, values: Sequence[Expression], scope: Scope) -> Relation:
    """Adds the measures that the values read. One that reads another comes in a later layer."""
    waiting = {f: w for f, w in needed(values, scope).items() if isinstance(w, Measure)}
    for measure in waiting.values():
        refuse_unless_measures([measure.argument], scope, f"`{measure.function}`")
    while waiting:
        layer = {
            f: w for f, w in waiting.items() if waiting.keys().isdisjoint(outer_fields(w.argument))
        }
        measures = tuple(layer.values())
        relation = Measured((*relation.fields, *layer), relation, measures, place=measures[0].place)
        waiting = {field: work for field, work in waiting.items() if field not in layer}
    return relation


def over_groups(
    values: Sequence[Expression], keys: Mapping[Field, Expression], scope: Scope
) -> list[Expression]:
    """Returns the values as they read a group's keys and totals, and refuses any other column."""
    done: dict[int, tuple[Node, Node]] = {}
    moved: dict[Field, Field] = {}
    own = set(scope.fields)
    # A constant stays one, though it is a key as well.
    matched = {field: key for field, key in keys.items() if not isinstance(key, Value)}

    def changed(node: Any) -> Any:
        if id(node) not in done:
            done[id(node)] = node, rebuilt(node)
        return done[id(node)][1]

    def rebuilt(node: Any) -> Any:
        if key := next((field for field, key in matched.items() if key == node), None):
            return read(key, node.place)
        if not isinstance(node, Read):
            return with_children(node, changed)
        if node.field in own:
            raise node.place.error(
                f"`{node.field.name}` may differ within a group. Add it to GROUP BY, or put it "
                "in an aggregate such as `min` or `sum`."
            )
        work = scope.pending.get(node.field)
        if work is None or (is_aggregate(work) and not isinstance(work, Grouping)):
            return node
        if node.field not in moved:
            moved[node.field] = Field(node.field.name, node.type)
            scope.pending[moved[node.field]] = _changed(work, changed)  # pyright: ignore
        return replace(node, field=moved[node.field])

    return list(map(changed, values))


def grouped(
    relation: Relation,
    keys: Mapping[Field, Expression],
    sets: Sequence[Sequence[Field]],
    works: Mapping[Field, Pending],
    scope: Scope,
    place: Place,
) -> Relation:
    """Returns a relation that has the fields of the keys and of the aggregates."""
    totals = {field: work for field, work in works.items() if isinstance(work, Total)}
    if len(sets) == 1 and len(totals) == len(works):
        return Group(
            (*keys, *totals), relation, (*keys.values(),), (*totals.values(),), place=place
        )
    # Several groups read the same rows, each under fields of its own.
    calls = {field: work for field, work in works.items() if isinstance(work, Call)}
    values = [
        *keys.values(),
        *(v for w in (*totals.values(), *calls.values()) for v in operands(w)),
    ]
    wanted = {field for value in values for field in outer_fields(value)}
    kept = [field for field in relation.fields if field in wanted]
    rows = project(relation, [read(f, place) for f in kept] or [Value(True, place=place)], place)

    def one(chosen: Sequence[Field], works: Mapping[Field, Any]) -> Relation:
        source = use("", rows, place)
        moved = substitution(dict(zip(kept, source.fields, strict=False)))
        own_keys = tuple(moved(keys[field]) for field in chosen)
        own = dict(zip(fresh([*works]), (_changed(w, moved) for w in works.values()), strict=True))
        if works is calls:
            return with_calls(source, own_keys, own, scope)
        return Group((*fresh(chosen), *own), source, own_keys, (*own.values(),), place=place)

    branches = []
    for chosen in sets:
        parts = [(one(chosen, own), own) for own in (totals, calls) if own]
        parts = parts or [(one(chosen, totals), totals)]
        found: dict[Field, Expression] = {}
        for part, own in reversed(parts):
            found |= zip([*chosen, *own], reads(part), strict=True)
        for field, work in works.items():
            if isinstance(work, Grouping):
                found[field] = Value(_left_out(work, keys, chosen), type=field.type, place=place)
        values = [found.get(f) or Value(None, type=f.type, place=place) for f in (*keys, *works)]
        branches.append(project(_side_by_side([p for p, _ in parts], len(chosen)), values, place))
    if len(branches) == 1:
        return replace(branches[0], fields=(*keys, *works))
    return UnionAll((*keys, *works), tuple(branches), place=place)


def _side_by_side(groups: Sequence[Relation], key_count: int) -> Relation:
    if len(groups) == 1:
        return groups[0]
    left, right = groups
    pairs = itertools.islice(zip(reads(left), reads(right), strict=False), key_count)
    tests = [not_distinct(*pair, right.place) for pair in pairs]
    test = connected("and", tests, right.place) if tests else None
    return Join(left.fields + right.fields, "inner", left, right, test, place=right.place)


def _left_out(call: Grouping, keys: Mapping[Field, Expression], chosen: Sequence[Field]) -> int:
    """Returns a bit for each argument of `grouping`, which is 1 if the set lacks that key."""
    bits = 0
    for argument in call.arguments:
        if not isinstance(argument, Read) or argument.field not in keys:
            raise argument.place.error(f"`{name_of(argument)}` is no key of this GROUP BY.")
        bits = 2 * bits + (argument.field not in chosen)
    return bits


def windowed(
    relation: Relation, values: Sequence[Expression], scope: Scope
) -> tuple[Relation, list[Expression]]:
    """Adds the windows and the `unnest`s that the values read. Returns the values over them."""
    values = list(values)
    waiting = {
        field: work
        for field, work in needed(values, scope).items()
        if isinstance(work, Call) and not work.has_many_rows
    }
    while waiting:
        inputs = {f: {x for a in w.arguments for x in outer_fields(a)} for f, w in waiting.items()}
        layer = {f: w for f, w in waiting.items() if waiting.keys().isdisjoint(inputs[f])}
        # A window sees the rows as they are before any `unnest`.
        layer = {f: w for f, w in layer.items() if w.name.endswith(" OVER")} or layer
        waiting = {field: work for field, work in waiting.items() if field not in layer}
        wanted = {x for value in values for x in outer_fields(value)}
        wanted = wanted.union(*(inputs[field] for field in waiting))
        kept = [field for field in relation.fields if field in wanted]
        relation = with_calls(relation, [read(f, relation.place) for f in kept], layer, scope)
        moved = substitution(dict(zip(kept, relation.fields, strict=False)))
        values = list(map(moved, values))
        waiting = {field: _changed(work, moved) for field, work in waiting.items()}
    return relation, values
