"""Finds the texts to try for blanks that may hold any text."""

from collections.abc import Iterator, Mapping

from ..core.names import MISSING, OTHER, Constant
from ..language.dependencies import reach
from .blank_use import Use
from .columns import Column
from .value_flow import Origin, Unknown

MOST_COMPARED = 64
"""So many open texts may be compared with each other. Each adds a value for all of them to try."""

_NO_TEXT = (MISSING.value, "#inf", "#sup")


def texts_for_queries(
    column: Column, uses: Mapping[Column, Use]
) -> tuple[set[str], set[str]] | None:
    """For blanks that a query orders or compares with each other, returns named and unnamed texts.

    Only how the blanks compare with each other and with the named texts matters. So it is enough to
    have as many unnamed texts as blanks, and with an order, that many in each gap. Each of those
    ends in U+0001. Returns None where this is not needed, or will not do.
    """
    partners = {own: use.partners for own, use in uses.items() if own.is_open}
    uses = {own: uses[own] for own in reach([column], partners) if own.is_open}
    tests = [test for use in uses.values() for test in use.tests]
    orders = [test for test in tests if test.orders]
    is_across = any(use.across_rows for use in uses.values())
    blanks = sum(own.blank_count if is_across else 1 for own in uses)
    witnesses = max((use.witnesses for use in uses.values()), default=1)
    if (
        not (orders or any(use.no_classes for use in uses.values()))
        or blanks > MOST_COMPARED
        or (orders and witnesses > 1)
        or any(not test.summary.place.file.is_query for test in orders)
        or any(Constant(OTHER, bare=True) in test.apart for test in tests)
        or any(not use.is_only_compared or _is_shown(use) for use in uses.values())
        or any(own.bare or not own.is_text for own in uses)
    ):
        return None
    named = {text for own, use in uses.items() for some in matched_texts(own, use) for text in some}
    starts = {"", *named} if orders else {max(named, default="")}
    lengths = range(max(blanks, witnesses) + 1)
    return named, {start + "\1" * length for start in starts for length in lengths} - named


def _is_shown(use: Use) -> bool:
    """Whether a user would see the values of its blanks. A query shows them only to us."""
    summary = use.shown and use.shown.summary
    return bool(use.shown) and not (summary and summary.place.file.is_query)


def matched_texts(column: Column, use: Use) -> Iterator[list[str]]:
    """What the rules match an open column against."""
    for test in use.tests:
        for origin in test.apart | test.beside:
            yield _texts_of(origin, column, own_rows=origin in test.beside)


def _texts_of(origin: Origin, column: Column, own_rows: bool) -> list[str]:
    if isinstance(origin, Constant):
        is_text = isinstance(origin.value, str) and not (origin.bare and origin.value in _NO_TEXT)
        return [str(origin.value)] if is_text and origin.bare == column.bare else []
    other = origin.column if isinstance(origin, Unknown) else origin
    if not isinstance(other, Column) or not other.is_text or other.bare != column.bare:
        return []
    if isinstance(origin, Unknown):
        return list(map(str, other.declared or ()))
    held = other.stretches(column if own_rows else None)
    return list(dict.fromkeys(text for some in held for text in some.to_pylist()))
