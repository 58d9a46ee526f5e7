"""Makes the small pieces of plan that shortcuts put together, and takes conditions apart."""

from collections.abc import Iterable, Mapping, Sequence

from ...engine.language.sql import expressions as e
from ...engine.language.sql import relations as r
from ...engine.language.sql.expressions import INTEGER, Expression, Field, read
from ...engine.language.sql.relations import Relation

TRUE, FALSE = e.Value(True), e.Value(False)
ZERO, ONE = e.Value(0, type=INTEGER), e.Value(1, type=INTEGER)


def conjuncts(condition: Expression | None) -> list[Expression]:
    if isinstance(condition, e.Connect) and condition.word == "and":
        return [part for argument in condition.arguments for part in conjuncts(argument)]
    return [] if condition is None else [condition]


def all_of(conditions: Iterable[Expression]) -> Expression:
    parts = tuple(part for part in conditions if part != TRUE)
    if len(parts) > 1:
        return e.Connect("and", parts, place=parts[0].place)
    return parts[0] if parts else TRUE


def any_of(conditions: Iterable[Expression]) -> Expression:
    parts = tuple(part for part in conditions if part != FALSE)
    if len(parts) > 1:
        return e.Connect("or", parts, place=parts[0].place)
    return parts[0] if parts else FALSE


def negated(condition: Expression) -> Expression:
    if condition in (TRUE, FALSE):
        return TRUE if condition == FALSE else FALSE
    return e.Connect("not", (condition,), place=condition.place)


def when(
    condition: Expression, then: Expression, otherwise: Expression | None = None
) -> Expression:
    """Returns `then` where the condition is true, and elsewhere `otherwise`, or NULL."""
    if condition == TRUE:
        return then
    otherwise = otherwise or e.Value(None, type=then.type)
    return e.Case(((condition, then),), otherwise, type=then.type, place=then.place)


def filtered(relation: Relation, conditions: Sequence[Expression]) -> Relation:
    if (condition := all_of(conditions)) == TRUE:
        return relation
    return r.Filter(relation.fields, relation, condition, place=condition.place)


def projected(relation: Relation, values: Mapping[str, Expression]) -> r.Project:
    fields = tuple(Field(name, value.type) for name, value in values.items())
    return r.Project(fields, relation, tuple(values.values()), place=relation.place)


def values_of(relation: Relation) -> tuple[Relation, tuple[Expression, ...]]:
    """Returns what a query selects from, and what it selects, whatever its copies of a row."""
    if isinstance(relation, r.Project):
        return relation.input, relation.values
    return relation, tuple(read(field, relation.place) for field in relation.fields)


def uncast(value: Expression) -> Expression:
    while isinstance(value, e.Compute) and value.sign == "cast":
        if value.type.kind != value.arguments[0].type.kind:
            break
        value = value.arguments[0]
    return value
