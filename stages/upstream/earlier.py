"""Defines what a `solve` stage is told of the stages that made its tables."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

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


def is_as_loaded(table: AnyTable) -> bool:
    """Says quickly, and with no heavy import, that a table is no result and rests on no other."""
    described = b"".join((table.schema.metadata or {}).values())
    return "world_view" not in table.column_names and not any(mark in described for mark in _MARKS)


def may_need_its_stage(reference: str, table: AnyTable, is_alone: bool) -> bool:
    """Whether what a solve makes of a table can depend on how that was made.

    A copy of another table's blanks does so unless it `is_alone`, since the two could meet.
    """
    if is_as_loaded(table):
        return False
    from ..tables.doubts import Doubts  # Arrow's compute functions import slowly

    doubts = Doubts(reference, table)
    return doubts.is_tied or bool(doubts.description.copies and not is_alone)
