"""The `export` stage writes a table to a file, which is published once the audits pass."""

from collections.abc import Collection, Mapping

import pyarrow as pa

from ...schemas.errors import InputError
from ...schemas.settings.tables import TENSOR_SUFFIXES, ExportSettings
from ..base.context import StageContext
from ..base.kinds import StageKind
from ..base.publication import Publication, check_destination
from ..tables.cells import has_several_values, is_text, pc, plain
from ..tables.description import find_column
from ..tables.formulas import without_formulas


def check(settings: ExportSettings) -> Collection[str]:
    check_destination(settings.path, ("path",))
    return []


def run(settings: ExportSettings, inputs: Mapping[str, pa.Table], context: StageContext) -> None:
    table = _with_status(settings, inputs[settings.input])
    path, suffix = settings.path, settings.path.suffix.lower()
    source, headers = f"`{settings.input}`", table.column_names
    if chosen := [find_column(name, headers, source, ("columns",)) for name in settings.columns]:
        table = table.select(list(dict.fromkeys(chosen)))
    if suffix in TENSOR_SUFFIXES:
        _write_tensors(settings, table, context.publication)
        return
    for column in table.schema if suffix != ".parquet" else ():
        if has_several_values(column.type):
            raise InputError(
                f"Column `{column.name}` of {source} has several values in a cell, which CSV "
                "and workbooks cannot hold. "
                "Write .parquet or .safetensors, or name the other `columns`.",
                ("path",),
            )
    if suffix == ".xlsx":
        from ..tables.workbook_writing import write_workbook

        with context.publication.drafting(path, table.num_rows) as file:
            write_workbook(table, file, lambda rows: context.progress(f"{rows:,} rows written"))
        return
    if suffix != ".parquet" and settings.escape_formulas:
        table = without_formulas(table, lambda text: context.warn(f"{path}: {text}"))
    context.publication.add(path, table)


def _with_status(settings: ExportSettings, table: pa.Table) -> pa.Table:
    """Returns the rows that `status` chooses. Without it, every row must be known."""
    has_status = "status" in table.column_names and is_text(plain(table["status"]))
    if settings.status in ("known", "possible", "no"):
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
        refused = (
            "world_view" in table.column_names and pc.sum(pc.equal(table["status"], "no")).as_py()
        )
        if refused:
            raise InputError(
                f"`{settings.input}` has {refused:,} rows whose status is `no`. Say which to "
                "export: add `status: known`, `status: no` or `status: all`.",
                ("input",),
            )
    return table


def _write_tensors(settings: ExportSettings, table: pa.Table, publication: Publication) -> None:
    from ..tensors.columns import column_tensor
    from ..tensors.formats import write_whole

    source = f"`{settings.input}`"
    if settings.path.suffix.lower() == ".npy" and table.num_columns != 1:
        raise InputError(
            f"A .npy file holds one tensor. Name one of the `columns` of {source} "
            f"({', '.join(table.column_names)}), or write .safetensors.",
            ("path",),
        )
    if settings.path.suffix.lower() != ".npy" and "__metadata__" in table.column_names:
        raise InputError(
            "A .safetensors file keeps the name `__metadata__` for itself. "
            f"Rename that column of {source}, or name only the other `columns`.",
            ("input",),
        )
    try:
        tensors = {name: column_tensor(table, name, source, ()) for name in table.column_names}
    except InputError as error:
        raise InputError(f"{error} Or name only the other `columns`.", ("input",)) from None
    with publication.drafting(settings.path, table.num_rows) as file:
        write_whole(file, settings.path.suffix, tensors, table.num_rows)


KIND = StageKind(
    ExportSettings,
    run,
    check=check,
    reads=lambda _settings: (),
    reusable=False,
    writes=lambda settings: settings.path,
)
