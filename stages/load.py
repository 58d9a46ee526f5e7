"""The `load` stage: a CSV or Parquet file, with its blanks as nulls."""

from collections.abc import Collection, Mapping

import pyarrow as pa

from ..schemas.table_settings import LoadSettings
from .context import MAIN_OUTPUT, StageContext, StageResult
from .files import read_bytes
from .kinds import StageKind
from .tables.preparation import prepare, resolve_columns
from .tables.reading import read_headers, read_table


def check(settings: LoadSettings) -> Collection[str]:
    headers = read_headers(settings.path, read_bytes(settings.path, ("path",)))
    resolve_columns(settings, headers, str(settings.path))
    return [MAIN_OUTPUT]


def run(
    settings: LoadSettings, _inputs: Mapping[str, pa.Table], context: StageContext
) -> StageResult:
    context.progress(f"reading {settings.path.name}")
    stored = read_bytes(settings.path, ("path",))
    reading = read_table(settings.path, stored, context.warn)
    return StageResult({MAIN_OUTPUT: prepare(reading, settings, context.warn)})


KIND = StageKind(LoadSettings, run, check=check)
