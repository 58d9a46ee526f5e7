"""The `load` stage: a CSV, Parquet or tensor file, with its blanks as nulls."""

from collections.abc import Collection, Mapping

import pyarrow as pa

from ..schemas.table_settings import TENSOR_SUFFIXES, LoadSettings
from .context import MAIN_OUTPUT, StageContext, StageResult
from .files import read_bytes
from .kinds import StageKind
from .tables.description import Description
from .tables.preparation import prepare, resolve_columns
from .tables.reading import Reading, read_headers, read_table


def check(settings: LoadSettings) -> Collection[str]:
    if settings.path.suffix.lower() in TENSOR_SUFFIXES:
        from .tensors.formats import open_tensors

        headers = list(open_tensors(settings.path, ("path",)))
    else:
        headers = read_headers(settings.path, read_bytes(settings.path, ("path",)))
    resolve_columns(settings, headers, str(settings.path))
    return [MAIN_OUTPUT]


def run(
    settings: LoadSettings, _inputs: Mapping[str, pa.Table], context: StageContext
) -> StageResult:
    context.progress(f"reading {settings.path.name}")
    if settings.path.suffix.lower() in TENSOR_SUFFIXES:
        from .tensors.formats import read_as_table

        table = read_as_table(settings.path, ("path",))
        reading = Reading(table, Description(str(settings.path), first_row=0), typed=True)
    else:
        reading = read_table(settings.path, read_bytes(settings.path, ("path",)), context.warn)
    return StageResult({MAIN_OUTPUT: prepare(reading, settings, context.warn)})


KIND = StageKind(LoadSettings, run, check=check)
