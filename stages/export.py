"""The `export` stage: a table as a CSV or Parquet file, published once the audits pass."""

from collections.abc import Collection, Mapping

import pyarrow as pa

from ..schemas.errors import InputError
from ..schemas.table_settings import ExportSettings
from .context import StageContext, StageResult
from .kinds import StageKind
from .publication import check_destination
from .tables.cells import is_text, pc, plain


def check(settings: ExportSettings) -> Collection[str]:
    check_destination(settings.path, ("path",))
    return []


def run(
    settings: ExportSettings, inputs: Mapping[str, pa.Table], context: StageContext
) -> StageResult:
    table = inputs[settings.input]
    has_status = "status" in table.column_names and is_text(plain(table["status"]))
    if settings.status in ("known", "possible"):
        if not has_status:
            raise InputError(
                f"`{settings.input}` has no `status` column to choose rows by. "
                "Remove this setting, or keep that column.",
                ("status",),
            )
        table = table.filter(pc.equal(table["status"], settings.status))
    elif settings.status is None and has_status:
        possible = pc.sum(pc.equal(table["status"], "possible")).as_py()
        if possible:
            raise InputError(
                f"`{settings.input}` has {possible:,} rows that are only possible. Say which to "
                "export: add `status: known`, `status: possible` or `status: all`.",
                ("input",),
            )
    context.publication.add(settings.path, table)
    return StageResult({})


KIND = StageKind(ExportSettings, run, check=check, reads=lambda _settings: (), reusable=False)
