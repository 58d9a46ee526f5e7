"""Finds what a later stage must know of a result's numbers, beyond their Arrow type."""

from collections import defaultdict

from ..core.ground_program import Units
from ..core.names import Signature
from .analysis import Analysis
from .columns import Column
from .value_flow import Origin, columns_among


def result_units(analysis: Analysis) -> dict[tuple[Signature, int], Units]:
    """Returns the units of the arguments that have any, by predicate and position."""
    flow, types, found = analysis.flow, analysis.types, {}
    columns = (column for feed in analysis.feeds for column in feed.columns)
    if not any(map(_has_units, columns)):
        return found
    held = defaultdict[tuple[Signature, int], set[Origin]](set)
    shown = (scope.values(term) for own, scope in flow.scopes.items() for term in own.shown)
    for values in (*flow.atoms.values(), *shown):
        for place, origins in values.items():
            if len(place.path) == 1:
                held[place.path[0]] |= origins
    for argument, origins in held.items():
        scales = {column.scale for column in columns_among(types.in_same_units(origins))}
        is_inferred = any(map(types.is_fractional, origins)) and not types.has_decimal(origins)
        scale = scales.pop() if len(scales) == 1 else None
        if any(units := Units(scale, is_inferred, "day" in types.sorts(origins))):
            found[argument] = units
    return found


def _has_units(column: Column) -> bool:
    is_inferred = column.kind == "decimal" and not column.is_declared_decimal
    return bool(column.scale) or is_inferred or column.declared_type == "date"
