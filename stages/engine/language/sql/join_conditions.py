"""Moves the conditions of a comma join from WHERE to the joins that they belong to."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..places import Place
from .expressions import Connect, Expression, Field
from .operators import connected
from .relations import Filter, Join, Relation
from .walking import outer_fields, walk


def conjuncts(condition: Expression) -> list[Expression]:
    if isinstance(condition, Connect) and condition.word == "and":
        return [part for argument in condition.arguments for part in conjuncts(argument)]
    return [condition]


def filtered(relation: Relation, condition: Expression, place: Place) -> Relation:
    """Returns the rows that pass a WHERE, with no cross product that a condition could avoid."""
    if _has_product(relation):
        parts = [part for whole in conjuncts(condition) for part in _factored(whole)]
        own = set(relation.fields)
        movable = [part for part in parts if _is_movable(part, own)]
        rest = [part for part in parts if not _is_movable(part, own)]
        return _filter(_pushed(relation, movable), rest, place)
    return _filter(relation, [condition], place)


def _filter(relation: Relation, conditions: Sequence[Expression], place: Place) -> Relation:
    if not conditions:
        return relation
    return Filter(relation.fields, relation, _all(conditions), place=place)


def _all(conditions: Sequence[Expression]) -> Expression:
    places = [condition.place for condition in conditions]
    first = min(places, key=lambda place: place.start)
    return connected("and", conditions, first._replace(end=max(place.end for place in places)))


def _has_product(relation: Relation) -> bool:
    if not isinstance(relation, Join) or relation.kind == "full":
        return False
    if relation.kind == "left":
        return _has_product(relation.left)
    return not relation.condition or _has_product(relation.left) or _has_product(relation.right)


def _is_movable(condition: Expression, own: set[Field]) -> bool:
    """One that has a subquery, or reads a query around this one, stays in WHERE."""
    wanted = set(outer_fields(condition))
    has_subquery = any(isinstance(node, Relation) for node in walk(condition))
    return bool(wanted) and wanted <= own and not has_subquery


def _factored(condition: Expression) -> list[Expression]:
    """Writes `(a and b) or (a and c)` as `a` and `b or c`, which holds with NULL too."""
    if not isinstance(condition, Connect) or condition.word != "or":
        return [condition]
    branches = [conjuncts(branch) for branch in condition.arguments]
    shared = [part for part in branches[0] if all(part in branch for branch in branches[1:])]
    rests = [[part for part in branch if part not in shared] for branch in branches]
    if not shared or not all(rests):
        return shared or [condition]
    return [*shared, replace(condition, arguments=tuple(map(_all, rests)))]


def _inner_parts(relation: Relation, conditions: list[Expression]) -> Iterator[Relation]:
    """Yields the relations that inner joins put together, and collects their conditions."""
    if isinstance(relation, Join) and relation.kind == "inner":
        yield from _inner_parts(relation.left, conditions)
        yield from _inner_parts(relation.right, conditions)
        conditions += conjuncts(relation.condition) if relation.condition else []
    else:
        yield relation


def _pushed(relation: Relation, conditions: list[Expression]) -> Relation:
    """Returns the rows that pass the conditions, each tested as early as it can be."""
    if not isinstance(relation, Join) or not _has_product(relation):
        return _filter(relation, conditions, _all(conditions).place) if conditions else relation
    if relation.kind == "left":
        own = set(relation.left.fields)
        early = [found for found in conditions if own.issuperset(outer_fields(found))]
        left = _pushed(relation.left, early)
        joined = replace(relation, left=left, fields=left.fields + relation.right.fields)
        late = [found for found in conditions if not own.issuperset(outer_fields(found))]
        return _filter(joined, late, relation.place)
    conditions, everything = list(conditions), set(relation.fields)
    parts = list(_inner_parts(relation, conditions))
    waiting = [(found, everything.intersection(outer_fields(found))) for found in conditions]

    def take(fields: Sequence[Field]) -> list[Expression]:
        own = set(fields)
        taken = [found for found, wanted in waiting if wanted <= own]
        waiting[:] = [(found, wanted) for found, wanted in waiting if not wanted <= own]
        return taken

    joined, *parts = [_pushed(part, take(part.fields)) for part in parts]
    needs = {part: everything.intersection(outer_fields(part)) for part in parts}
    while parts:
        # The next is the first that a condition ties to those so far, and that LATERAL allows.
        have = set(joined.fields)
        ready = [part for part in parts if needs[part] <= have]
        tied = (p for p in ready if any(wanted - have <= set(p.fields) for _, wanted in waiting))
        parts.remove(part := next(tied, ready[0]))
        tests = take(fields := joined.fields + part.fields)
        test = _all(tests) if tests else None
        joined = Join(fields, "inner", joined, part, test, place=(test or part).place)
    return joined
