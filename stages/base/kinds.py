"""A kind of stage: a settings model and one function. Ours and a user's are made alike."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from ...schemas.settings.stage import StageSettings, values_of_type
from .context import StageContext, StageResult

Returned = StageResult | pa.Table | Mapping[str, pa.Table] | None


def _named_paths(settings: StageSettings) -> list[Path]:
    return [path for _, path in values_of_type(settings, Path)]


def _outputs_unknown(_settings: StageSettings) -> None:
    return None


@dataclass(frozen=True, repr=False, eq=False)
class StageKind:
    settings: type[StageSettings]
    run: Callable[[Any, Mapping[str, pa.Table], StageContext], Returned]
    _: KW_ONLY
    check: Callable[[Any], Collection[str] | None] = _outputs_unknown
    """Finds what it can before anything runs. Returns the output names, where it can tell."""
    reads: Callable[[Any], Iterable[Path]] = _named_paths
    """Every file whose content can change the result."""
    reusable: bool | Callable[[Any], bool] = True
    """False where a stage reads or writes something besides its inputs, `reads` and its tables.

    Such a stage always runs, and never on another machine.
    """
