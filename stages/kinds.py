"""The kinds of stage. A kind is a settings model and a module with a `run` function."""

from collections.abc import Callable, Collection, Mapping
from importlib import import_module
from typing import Any, NamedTuple, Protocol, cast

import pyarrow as pa

from ..schemas.errors import Setting
from ..schemas.pipeline import (
    ExportSettings,
    LoadSettings,
    Scalar,
    SolveSettings,
    SqlSettings,
    StageSettings,
)
from .context import StageContext, StageResult


class Implementation(Protocol):
    def run(
        self, settings: Any, inputs: Mapping[str, pa.Table], context: StageContext, /
    ) -> StageResult: ...

    def check(self, settings: Any, /) -> Collection[str] | None:
        """Finds what it can before anything runs. Returns the output names, where it can tell."""


References = list[tuple[Setting, str]]


def _named_references(settings: StageSettings, _params: Mapping[str, Scalar]) -> References:
    return list(settings.references())


def _sql_references(settings: SqlSettings, params: Mapping[str, Scalar]) -> References:
    from .database import Query

    return [(("query",), table) for table in Query.parse(settings.query, params, ("query",)).tables]


class Kind(NamedTuple):
    settings: type[StageSettings]
    module: str
    references: Callable[[Any, Mapping[str, Scalar]], References] = _named_references
    sql_settings: tuple[str, ...] = ()
    """Parameters reach these as bound values, and are not written into them."""

    @property
    def implementation(self) -> Implementation:
        # Imported on use: each kind brings a library that takes a while to load.
        return cast(Implementation, import_module(self.module, __package__))


KINDS = {
    "load": Kind(LoadSettings, ".load"),
    "sql": Kind(SqlSettings, ".sql", _sql_references, ("query",)),
    "solve": Kind(SolveSettings, ".solve"),
    "export": Kind(ExportSettings, ".export"),
}
