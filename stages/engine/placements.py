"""Says which predicates went to which engine, and why."""

from collections.abc import Collection, Iterator, Mapping

from ...schemas.errors import InputError
from ...schemas.traces.solver import PlacementRow
from .core.names import HIDDEN, Signature
from .outline import Outline
from .rest import Rest
from .rows.policy import Grouping

_MOST_LISTED = 8

Placed = tuple[list[PlacementRow], list[str]]
"""A row for each predicate that rules derive, and what stands in the way of engine `rows`."""


def of_whole(outline: Outline, reason: str, reasons: Mapping[Signature, str]) -> Placed:
    """For a program that goes to the general engine as a whole. `reasons` has more telling ones."""
    rows = [_general(s, reasons.get(s, reason)) for s in _visible(outline, outline.defining)]
    over_tables = set(map(str, outline.graph.above(outline.feeds)))
    obstacles = [f"`{row.predicate}`: {row.reason}" for row in rows if row.predicate in over_tables]
    return rows, obstacles or [reason] * bool(outline.feeds)


def of_division(
    outline: Outline,
    grouping: Grouping,
    local: Collection[Signature],
    looked_up: Collection[Signature],
    rest: Rest,
    reasons: Mapping[Signature, str],
) -> Placed:
    """`looked_up` has the lookups, and all that they need."""
    handed = outline.graph.above(asked.signature for asked in rest.handed.values())

    def reason(signature: Signature) -> str:
        if own := reasons.get(signature) or rest.needs.get(signature):
            return own
        if signature in looked_up:
            return "it is certain, and is worked out first for the row engine to look up"
        return "it reads the row engine's results" if signature in handed else "it is in no unit"

    unit = _unit(grouping)
    rows = [
        PlacementRow(predicate=str(signature), engine="rows", reason=f"it is local to {unit}")
        for signature in _visible(outline, local)
    ]
    general = _visible(outline, {*rest.needs, *looked_up})
    rows += [_general(signature, reason(signature)) for signature in general]

    read = [s for s in rest.needs if s in outline.feeds and s not in looked_up]
    obstacles = [
        f"`{found.heads[0]}`: {reason(found.heads[0])}"
        if found.heads
        else f"{found.rule.place}: this statement reads a table"
        for found in outline.readers(read)
        if found.rule in rest.rules
    ]
    return rows, list(dict.fromkeys(obstacles)) or [f"`{s}`: {reason(s)}" for s in read]


def refusal(obstacles: Collection[str]) -> InputError:
    lines = [f"    {obstacle}" for obstacle in list(obstacles)[:_MOST_LISTED]]
    if more := len(obstacles) - len(lines):
        lines.append(f"    and {more:,} more")
    return InputError(
        "\n".join(
            [
                "Engine `rows` was required, but the general engine would have to read a table:",
                *lines,
                "Use engine `auto`, which gives each engine its share.",
            ]
        ),
        ("engine",),
    )


def _general(signature: Signature, reason: str) -> PlacementRow:
    return PlacementRow(predicate=str(signature), engine="general", reason=reason)


def _visible(outline: Outline, signatures: Collection[Signature]) -> Iterator[Signature]:
    """Yields those that a rule derives, in order. Facts go to whichever engine reads them."""
    for signature in sorted(signatures):
        written = outline.defining.get(signature, ())
        if not signature.name.startswith(HIDDEN) and not all(own.is_fact for own in written):
            yield signature


def _unit(grouping: Grouping) -> str:
    first = grouping[0]
    if len(grouping) == 1 and first.is_key:
        return f"a row of `{first.table}`"
    tables = " and ".join(f"`{link.table}`" for link in grouping)
    return f"the rows of {tables} with one {', '.join(f'`{name}`' for name in first.columns)}"
