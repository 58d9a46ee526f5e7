"""Defines a kind of stage, which is what `uses:` names. Ours and a user's are made alike."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from ...schemas.settings.addresses import Address
from ...schemas.settings.stage import StageSettings, values_of_type
from .context import StageContext, StageResult

Returned = StageResult | pa.Table | Mapping[str, pa.Table] | None


def _named_paths(settings: StageSettings) -> list[Path]:
    return [path for _, path in values_of_type(settings, Path)]


@dataclass(frozen=True, repr=False, eq=False)
class StageKind:
    """Pairs a settings model with the function that runs a stage of this kind."""

    settings: type[StageSettings]
    run: Callable[[Any, Mapping[str, Any], StageContext], Returned]
    _: KW_ONLY
    check: Callable[[Any], Collection[str] | None] = lambda _settings: None
    """Finds what it can before anything runs. Returns the output names, where it can tell."""
    reads: Callable[[Any], Iterable[Path]] = _named_paths
    """Every file whose content can change the result."""
    reusable: bool | Callable[[Any], bool] = True
    """False where a stage reads or writes something besides its inputs, `reads` and its tables.

    Such a stage always runs, and never on another machine.
    """

    # The rest are kenflow's own, and may change. They say how the built-in kinds differ.
    why_not_reusable: str | None = None
    library: str = "pyarrow"
    """Its version counts as part of the kind's code."""
    depends_on: Callable[[Any], Mapping[str, Any]] = lambda _settings: {}
    """What else decides the result, by name, besides the settings, tables and files."""
    lists: Callable[[Any], Any] = lambda _settings: None
    """The `Listing` of what it reads by a glob or from a bucket, in place of `reads`."""
    writes: Callable[[Any], Path | Address | None] = lambda _settings: None
    """The file that it publishes."""
    reads_copies: bool = False
    """Whether copies can stand in for its files, so that it can run on another machine."""
    survives_parquet: bool = False
    """Whether its tables come back from Parquet with the same types."""
    runs_in_check: bool = False
    """Whether `kenflow check` may run it, to get its table. It must have no effects."""
    check_tables: Callable[[Any, Mapping[str, Any], StageContext], Returned] | None = None
    """What `kenflow check` calls in place of `run`, if the stage's inputs can be had.

    If a later `solve` reads them, it returns tables that have the columns to come, and no rows.
    """
    streams: bool = False
    """Whether it takes a large table as a `StoredTable`. Other kinds get Arrow tables."""
    goes_by_file: Callable[[Any, Iterable[Any]], bool] = lambda _settings, _tables: False
    """Whether, given these tables, it may keep what it makes of each file on a `Shelf`."""
    solves: bool = False
    """Whether it finds world views, which are summarised and can be verified."""
