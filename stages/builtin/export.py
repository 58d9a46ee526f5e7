"""The `export` stage writes a table to a file or a database, once the audits pass."""

import shutil
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace

import pyarrow as pa

from ...schemas.errors import InputError
from ...schemas.settings.addresses import Address, Place
from ...schemas.settings.tables import TENSOR_SUFFIXES, ExportSettings
from ..base.context import StageContext
from ..base.kinds import StageKind
from ..base.publication import Publication, check_destination, write_csv
from ..tables.cells import has_several_values, is_text, pc, plain
from ..tables.csv_writing import CsvSpelling
from ..tables.description import Description, find_column
from ..tables.encoding import status_counts
from ..tables.spool import Spool
from ..tables.stored import AnyTable, StoredTable
from ..tables.written_cells import with_ranges

_BATCH_ROWS = 2**17


def check(settings: ExportSettings) -> Collection[str]:
    if settings.table is not None:
        from ..tables.writeback.delivery import check_database

        check_database(settings)
        return []
    assert settings.path
    # With retries, a bucket that is out of reach now may be back when it is needed.
    if not (settings.retries and isinstance(settings.path, Address)):
        check_destination(settings.path, ("path",))
    return []


def run(settings: ExportSettings, inputs: Mapping[str, AnyTable], context: StageContext) -> None:
    chosen = _choose(settings, inputs[settings.input], context)
    if settings.table is not None:
        _write_to_database(settings, settings.table, chosen, context)
        return
    assert settings.path
    context.publication.upload_delays = [settings.retry_delay] * settings.retries
    path, suffix, source = settings.path, settings.path.suffix.lower(), f"`{settings.input}`"
    if suffix in TENSOR_SUFFIXES:
        _write_tensors(path, settings, chosen.whole(), context.publication)
        return
    if suffix == ".parquet":
        _write_parquet(path, chosen, context.publication)
        return
    for column in chosen.schema:
        if has_several_values(column.type):
            raise InputError(
                f"Column `{column.name}` of {source} has several values in a cell, which CSV "
                "and workbooks cannot hold. "
                "Write .parquet or .safetensors, or name the other `columns`.",
                ("path",),
            )
    if suffix == ".xlsx":
        _write_workbook(path, chosen, context)
    else:
        _write_csv(path, settings, chosen, context)


@dataclass
class _Chosen:
    """The rows and columns of a table that are to be written."""

    table: AnyTable
    columns: list[str] | None
    status: str | None
    """None if every row is chosen."""
    rows: int
    context: StageContext | None
    """It is told of the progress, while the stage is running."""

    @property
    def schema(self) -> pa.Schema:
        whole = self.table.schema
        ranged = Description.of(whole, "").cell_ranges
        fields = map(whole.field, self.columns) if self.columns else whole
        written = (f.with_type(pa.string()) if f.name in ranged else f for f in fields)
        return pa.schema(written, whole.metadata)

    def batches(self, columns: list[str] | None = None) -> Iterator[pa.Table]:
        """Yields the rows in order, all at once if they are in memory. Text may be coded."""
        table, columns = self.table, columns or self.columns
        if not isinstance(table, StoredTable):
            yield self._of(table, columns)
            return
        read = columns and list(dict.fromkeys([*columns, *["status"] * bool(self.status)]))
        for piece in table.pieces(_BATCH_ROWS):
            if self.context:
                self.context.rows_done(piece.first_row, len(table), "exported")
            yield self._of(table.read_piece(piece, read), columns)

    def cells(self, position: int) -> Iterator[pa.ChunkedArray]:
        if not isinstance(self.table, StoredTable):
            return (rows.column(position) for rows in self.batches())
        return (rows.column(0) for rows in self.batches([self.schema.names[position]]))

    def whole(self) -> pa.Table:
        if not isinstance(self.table, StoredTable):
            return next(self.batches())
        schema = self.schema
        return pa.concat_tables([schema.empty_table(), *(b.cast(schema) for b in self.batches())])

    def _of(self, rows: pa.Table, columns: list[str] | None) -> pa.Table:
        selected = with_ranges(rows.select(columns) if columns else rows)
        return selected.filter(_is(rows["status"], self.status)) if self.status else selected


def _is(statuses: pa.ChunkedArray, status: str) -> pa.ChunkedArray:
    masks = [
        pc.equal(chunk.dictionary, status).take(chunk.indices)
        if isinstance(chunk, pa.DictionaryArray)
        else pc.equal(plain(chunk), status)
        for chunk in statuses.chunks
    ]
    return pa.chunked_array(masks, pa.bool_())


def _choose(settings: ExportSettings, table: AnyTable, context: StageContext) -> _Chosen:
    """Without `status` among the settings, every row must be known."""
    source, status, rows = f"`{settings.input}`", None, len(table)
    counts = None if settings.status == "all" else _statuses(table)
    if settings.status in ("known", "possible", "no"):
        if counts is None:
            raise InputError(
                f"{source} has no `status` column to choose rows by. "
                "Remove this setting, or keep that column.",
                ("status",),
            )
        if counts[settings.status] < rows:
            status, rows = settings.status, counts[settings.status]
    elif counts and counts["possible"]:
        raise InputError(
            f"{source} has {counts['possible']:,} rows that are only possible. Say which to "
            "export: add `status: known`, `status: possible` or `status: all`.",
            ("input",),
        )
    elif counts and counts["no"] and "world_view" in table.column_names:
        raise InputError(
            f"{source} has {counts['no']:,} rows whose status is `no`. Say which to "
            "export: add `status: known`, `status: no` or `status: all`.",
            ("input",),
        )
    names = [find_column(n, table.column_names, source, ("columns",)) for n in settings.columns]
    return _Chosen(table, list(dict.fromkeys(names)) or None, status, rows, context)


def _statuses(table: AnyTable) -> Counter[str] | None:
    """Returns how many rows have each status, or None if there is no such column of text."""
    if "status" not in table.column_names:
        return None
    if not is_text(plain(pa.nulls(0, table.schema.field("status").type))):
        return None
    if isinstance(table, StoredTable):
        return status_counts(table)
    found = pc.value_counts(table["status"].cast(pa.string())).to_pylist()
    return Counter({row["values"]: row["counts"] for row in found})


def _write_to_database(
    settings: ExportSettings, table: str, chosen: _Chosen, context: StageContext
) -> None:
    from ..tables.database import Query
    from ..tables.writeback.delivery import DatabaseDelivery
    from ..tables.writeback.rows import Rows, portable
    from ..tables.writeback.writing import Export

    rows = Rows(portable(chosen.schema), chosen.rows, replace(chosen, context=None).batches)
    condition, marks = None, "p" if settings.path else ""  # PostgreSQL only numbers its parameters
    if settings.replace_where:
        condition = Query.bind(settings.replace_where, context.params, ("replace_where",), marks)
    export = Export(context.stage, table, settings, rows, condition)
    context.publication.send(DatabaseDelivery(export))


def _write_parquet(path: Place, chosen: _Chosen, publication: Publication) -> None:
    table = chosen.table
    if not isinstance(table, StoredTable):
        publication.add(path, chosen.whole())
        return
    with publication.drafting(path, chosen.rows) as file:
        if chosen.schema == table.schema and not chosen.status and not table.schema.metadata:
            shutil.copyfile(table.path, file)
            return
        with Spool.into(file, chosen.schema.remove_metadata(), table.coded_columns) as spool:
            for rows in chosen.batches():
                spool.add(rows)
            spool.close()


def _write_csv(
    path: Place, settings: ExportSettings, chosen: _Chosen, context: StageContext
) -> None:
    spelling = CsvSpelling(chosen.schema, chosen.cells, settings.escape_formulas)
    if isinstance(chosen.table, StoredTable) and len(chosen.table):
        with context.publication.drafting(path, chosen.rows) as file:
            write_csv(map(spelling.spelt, chosen.batches()), file, path)
    else:
        context.publication.add(path, spelling.spelt(chosen.whole()))
    if spelling.warning:
        context.warn(f"{path}: {spelling.warning}")


def _write_workbook(path: Place, chosen: _Chosen, context: StageContext) -> None:
    from ..tables.workbook_writing import require_room_in_a_sheet, write_workbook

    require_room_in_a_sheet(chosen.rows, len(chosen.schema))
    with context.publication.drafting(path, chosen.rows) as file:
        write_workbook(
            chosen.whole(), file, lambda rows: context.progress(f"{rows:,} rows written")
        )


def _write_tensors(
    path: Place, settings: ExportSettings, table: pa.Table, publication: Publication
) -> None:
    from ..tensors.columns import column_tensor
    from ..tensors.formats import write_whole

    source = f"`{settings.input}`"
    if path.suffix.lower() == ".npy" and table.num_columns != 1:
        raise InputError(
            f"A .npy file holds one tensor. Name one of the `columns` of {source} "
            f"({', '.join(table.column_names)}), or write .safetensors.",
            ("path",),
        )
    if path.suffix.lower() != ".npy" and "__metadata__" in table.column_names:
        raise InputError(
            "A .safetensors file keeps the name `__metadata__` for itself. "
            f"Rename that column of {source}, or name only the other `columns`.",
            ("input",),
        )
    try:
        tensors = {name: column_tensor(table, name, source, ()) for name in table.column_names}
    except InputError as error:
        raise InputError(f"{error} Or name only the other `columns`.", ("input",)) from None
    with publication.drafting(path, table.num_rows) as file:
        write_whole(file, path.suffix, tensors, table.num_rows)


KIND = StageKind(
    ExportSettings,
    run,
    check=check,
    reads=lambda _settings: (),
    reusable=False,
    writes=lambda settings: settings.path if settings.table is None else None,
    streams=True,
)
