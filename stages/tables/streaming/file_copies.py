"""Copies one file of a table into a form that later loads can take with little work."""

import contextlib
import functools
import shutil
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import Executor
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from ...base.waiting import interruptibly
from .. import cells
from ..cells import pc
from ..description import snake_case
from ..folders import read_member
from ..intake import Intake
from ..listing import Listing, SourceFile
from ..parsed_files import Parsed
from ..splicing import Pages, Splicer
from ..stored import WITHOUT_NAN
from . import parquet_source, size
from .batches import BatchColumn
from .csv_files import csv_source
from .kept_types import as_stored
from .pages import encoded

Tick = Callable[..., None]


def copy_parquet(
    file: SourceFile,
    key: Collection[str],
    intake: Intake,
    draft: Path,
    threads: Executor,
    tick: Tick,
) -> bool:
    """Returns whether it checked the pages. Those of a small file are encoded anew in any case."""
    if size.parquet_rows(file.path) < parquet_source.FEWEST_CHECKED_ROWS:
        interruptibly(lambda: shutil.copyfile(file.path, draft), tick)
        return False
    source = parquet_source.ParquetSource(file.path, intake)
    fields = [field.with_type(as_stored(field.type)) for field in source.reading.table.schema]
    fields = [field.with_nullable(True) for field in fields]
    with contextlib.closing(Splicer(draft)) as copy:
        for batch in source.batches(threads):
            tick()
            checked = functools.partial(_checked, batch.columns, set(map(snake_case, key)))
            copy.add(batch.rows, [leaf for own in threads.map(checked, fields) for leaf in own])
        copy.seal(pa.schema(fields), {WITHOUT_NAN: b""})
    return True


def _checked(columns: Mapping[str, BatchColumn], key: set[str], field: pa.Field) -> list[Pages]:
    """Returns a column's pages, with true statistics and no NaN. Integer keys become deltas."""
    column, is_key = columns[field.name], snake_case(field.name) in key
    values = column.read()
    if not cells.is_text(values) and not pa.types.is_null(values.type):
        values = cells.plain(values)
    has_nan = pa.types.is_floating(values.type) and pc.any(pc.is_nan(values)).as_py()
    if column.original and not has_nan and not (is_key and values.type == pa.int64()):
        return [column.original.pages()]
    return encoded(field.name, cells.with_blanks(values) if has_nan else values, is_key)


def parse(
    file: SourceFile, listing: Listing, intake: Intake, draft: Path, threads: Executor, tick: Tick
) -> Parsed:
    """Writes the cells of a file in any other format, as an Arrow file."""
    warnings, csv_bytes = list[str](), size.csv_bytes(file.path)
    own = replace(intake, warn=warnings.append)
    options = pa.ipc.IpcWriteOptions(compression="lz4")
    if (csv_bytes or 0) < size.FEWEST_BYTES or csv_bytes is None:
        reading = interruptibly(lambda: read_member(file, listing, own, False), tick)
        with pa.ipc.new_file(str(draft), reading.table.schema, options=options) as writer:
            writer.write_table(reading.table.combine_chunks())
    else:
        source = csv_source(file, listing, own, threads)
        reading, schema = source.reading, source.reading.table.schema
        with pa.ipc.new_file(str(draft), schema, options=options) as writer:
            for batch in source.batches(threads):
                tick()
                texts = [batch.columns[name].read() for name in schema.names]
                writer.write_batch(pa.record_batch(texts, schema=schema))
    decisions = [dict(row) for row in own.decisions if row.decision != "not read"]
    described = vars(reading.description)
    return Parsed(described, reading.typed, reading.decimal, decisions, warnings, csv_bytes)
