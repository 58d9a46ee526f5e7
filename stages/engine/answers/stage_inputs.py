"""Defines the tables that a `solve` stage's `outputs` and `bounds` can name."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from ....schemas.settings.solve import SolveOptions

if TYPE_CHECKING:
    from ...tables.stored import AnyTable


class StageInputs(NamedTuple):
    tables: Mapping[str, "AnyTable"]
    """By their names in the pipeline."""
    facts: Mapping[str, str]
    """For each table as the rules name it, its name among those."""


def sums_negative_cells(options: SolveOptions, inputs: StageInputs | None) -> bool:
    """Whether a bound takes a negative weight from its result's `over` table."""
    for bound in options.bounds.values():
        output = options.outputs.get(bound.table)
        if inputs and bound.column and output and output.over:
            from .bounds.keys import has_negative_cell  # Arrow's compute functions import slowly

            if has_negative_cell(inputs.tables[output.over], bound.column):
                return True
    return False
