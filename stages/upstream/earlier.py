"""Defines what a `solve` stage is told of the stages that made its tables."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from ...schemas.settings.solve import SolveSettings
from ...schemas.settings.stage import Scalar
from ..tables.stored import AnyTable

_MARKS = b'"rests_on', b'"copies"', b'"statuses"'


class EarlierStage(NamedTuple):
    """A stage as it was run. One that has neither `settings` nor a `query` is a user's own."""

    inputs: Mapping[str, AnyTable]
    """By their names in the pipeline."""
    settings: SolveSettings | None = None
    rules: Sequence[tuple[Path, bytes]] = ()
    has_one_world_view: bool = True
    query: str | None = None
    params: Mapping[str, Scalar] = {}
    """Those that the `query` names."""


Upstream = Mapping[str, EarlierStage]


def stage_of(reference: str) -> str:
    return reference.partition(".")[0]


def is_as_loaded(schema: pa.Schema) -> bool:
    """Says quickly, and with no heavy import, that a table is no result and rests on no other."""
    described = b"".join((schema.metadata or {}).values())
    return "world_view" not in schema.names and not any(mark in described for mark in _MARKS)


def upstream_of(
    tables: Mapping[str, AnyTable], earlier: Callable[[str], EarlierStage | None]
) -> Upstream:
    """Returns the stages on which it can depend what a solve makes of these tables.

    `earlier` gives a stage by its name, or None for one that only loads a table.
    """
    found: dict[str, EarlierStage] = {}

    def visit(inputs: Mapping[str, AnyTable], is_alone: bool) -> None:
        is_alone &= len(inputs) == 1
        for reference, table in inputs.items():
            if (name := stage_of(reference)) in found or not (stage := earlier(name)):
                continue
            # A stage of the user's own may have passed on another of the tables.
            may_be_another = not (is_alone or stage.settings or stage.query) and stage.inputs
            if may_be_another or _needs_its_stage(reference, table, is_alone):
                found[name] = stage
                visit(stage.inputs, is_alone)

    visit(tables, True)
    return found


def _needs_its_stage(reference: str, table: AnyTable, is_alone: bool) -> bool:
    """A copy of another table's blanks does, unless it is alone, since the two could meet."""
    if is_as_loaded(table.schema):
        return False
    from ..tables.doubts import Doubts  # Arrow's compute functions import slowly

    doubts = Doubts(reference, table)
    return doubts.is_tied or bool(doubts.description.copies and not is_alone)
