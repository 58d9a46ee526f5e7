"""Loads a small table as if it were large, and compares that with loading it whole."""

import contextlib
from unittest import mock

import pyarrow as pa
import pyarrow.parquet as pq

from kenflow.schemas.errors import InputError
from kenflow.stages.tables import labels, stored, text_column
from kenflow.stages.tables.streaming import parquet_source, precedents, size, stored_keys, text_file

from .loading import load


@contextlib.contextmanager
def _patched(*changes):
    with contextlib.ExitStack() as stack:
        for module, name, value in changes:
            stack.enter_context(mock.patch.object(module, name, value))
        yield


def streamed(block_bytes=64, rows=5):
    """Within it, every CSV or Parquet file is streamed, in batches of about this size."""
    return _patched(
        (size, "FEWEST_BYTES", 0),
        (size, "FEWEST_ROWS", 0),
        (text_file, "BLOCK_BYTES", block_bytes),
        (parquet_source, "BATCH_ROWS", rows),
        (parquet_source, "KEPT_ROWS", range(rows, 8 * rows)),
        (stored, "STRETCH_ROWS", 2 * rows),
    )


def few_precedents():
    """Within it, a column of a hundred values has too many to keep, and keys go out of core."""
    return _patched(
        (text_column, "PROBE_ROWS", 8),
        (labels, "MOST_LABELS", 6),
        (precedents, "MOST_DISTINCT", 66),
        (precedents, "_FEW_CELLS", 2),
        (stored_keys, "MOST_ROWS_IN_MEMORY", 0),
        (stored_keys, "MOST_INTEGERS_IN_MEMORY", 150),
    )


def outcome(*arguments, **settings):
    """Returns all that a user can see of a load: its refusal, or its table as it is stored."""
    try:
        loaded = load(*arguments, **settings)
    except InputError as refusal:
        return {"refusal": str(refusal), "setting": refusal.setting}
    pq.write_table(loaded.table, sink := pa.BufferOutputStream())
    table = pq.ParquetFile(pa.BufferReader(sink.getvalue())).read()
    return {
        "schema": table.schema.remove_metadata().to_string(truncate_metadata=False),
        "description": loaded.table.schema.metadata,
        "cells": repr(table.to_pydict()),
        "warnings": loaded.warnings,
        "trace": loaded.trace,
    }


def assert_streams_alike(*arguments, block_bytes=64, rows=5, **settings):
    """Returns the outcome that both ways give."""
    whole = outcome(*arguments, **settings)
    with streamed(block_bytes, rows):
        assert outcome(*arguments, **settings) == whole
    return whole
