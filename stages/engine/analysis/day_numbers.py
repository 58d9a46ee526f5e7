"""Guards the places where a column of `type: date` cannot stand for its day numbers.

A day is its number in arithmetic, in a comparison, and against an argument of nothing but numbers.
Anywhere else it is a date, which no number equals.
"""

from collections.abc import Collection, Iterator

from ..core.names import HIDDEN, Constant, Signature
from ..core.numbers import moment_text
from ..language.tree import Function
from .columns import Column
from .term_types import MOMENTS, Types, sign_of
from .value_flow import Computed, Flow, Origin, Scope, columns_among, leaves

# From 1997 to 2079. A span of days is seldom so long.
_LIKELY_DAYS = range(10_000, 40_000)


def check_day_numbers(flow: Flow, types: Types, shown: Collection[Signature] | None) -> list[str]:
    """Returns the warnings. `shown` is None where every derived atom is."""
    warnings = []
    for scope in (scope for scope in flow.scopes.values() if scope.summary.has_work):
        for origins, others, use in _as_they_stand(scope, flow, types):
            days = [origin for origin in origins if "day" in types.sorts([origin])]
            if days and "number" in types.sorts(others):
                (column, *_) = columns_among(_days_in(days, types))
                raise scope.summary.place.error(
                    f"`{column.name}` is a date, and {use}.\n"
                    "Write them all as dates, as in 2026-01-31."
                )
        warnings += _shown_differences(scope, types, shown)
    return warnings


def _days_in(origins: Collection[Origin], types: Types) -> list[Origin]:
    return [origin for origin in types.ingredients(origins) if "day" in types.sorts([origin])]


def _as_they_stand(
    scope: Scope, flow: Flow, types: Types
) -> Iterator[tuple[Collection[Origin], Collection[Origin], str]]:
    """Yields values that are compared, with no day turned into its number, and how."""
    mixed = set[Origin]()
    for signature in {read.atom.signature for read in scope.summary.literals}:
        held = flow.atoms.get(signature, {})
        for step in {place.path[0] for place in held}:
            here = {place: origins for place, origins in held.items() if place.path[0] == step}
            origins = set().union(*here.values())
            if any(place.path[1:] for place in here) or "text" in types.sorts(origins):
                mixed |= origins
    for _, origins, others, _ in scope.matches:
        if types.sorts(origins) == {"day"} and types.sorts(others) & MOMENTS:
            yield origins, others, "is matched here with both dates and numbers"
        use = "is matched here with numbers, beside text or inside a compound term"
        yield origins & mixed, others, use
        yield origins, others & mixed, use
    for place, origins, others, _ in (*scope.orders, *scope.equalities):
        if place.path:
            yield origins, others, "is compared here with numbers, inside a compound term"
    for aggregate in (aggregate for aggregate in scope.summary.aggregates if aggregate.counts):
        for _, term in (leaf for terms in aggregate.tuples.values() for leaf in leaves(terms)):
            yield scope.origins(term), scope.origins(term), "is counted here among numbers"


def _shown_differences(
    scope: Scope, types: Types, shown: Collection[Signature] | None
) -> Iterator[str]:
    """A day less a day's number was meant as a span, and is a date around 1970."""

    def is_shown(head: Function) -> bool:
        return not head.name.startswith(HIDDEN) if shown is None else head.signature in shown

    terms = [*scope.summary.shown, *filter(is_shown, scope.summary.heads)]
    days = [o for term in terms for o in scope.origins(term) if "day" in types.sorts([o])]
    for result in types.in_same_units(days):
        if isinstance(result, Computed) and sign_of(result) == "-" and types.operands[result][1:]:
            left, right = types.operands[result]
            numbers = [n for n in map(_number, right) if n is not None and n in _LIKELY_DAYS]
            if numbers and "day" in types.sorts(left):
                yield result.summary.warning(
                    f"a date less {min(numbers)} is a date, and is shown as one. If that number "
                    f"stands for a day, write {moment_text(min(numbers))}, to get the days between."
                )


def _number(origin: Origin) -> int | None:
    """A constant, or the least cell of a column of integers."""
    if isinstance(origin, Column) and origin.kind == "integer" and origin.ends:
        return int(origin.ends[0])
    return origin.value if isinstance(origin, Constant) and isinstance(origin.value, int) else None
