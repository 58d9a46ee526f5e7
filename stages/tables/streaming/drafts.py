"""Gives a load its working files, and a database that can spill beside them."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from ....schemas.errors import KenflowError
from ...base.waiting import interruptibly

_DATABASE_MIB_A_THREAD = 128


@contextlib.contextmanager
def draft_in(folder: Path, is_kept: bool = False) -> Iterator[Path]:
    """Yields the path for a new file. If `is_kept`, only a failure removes it."""
    path = folder / f"{os.urandom(8).hex()}.draft"
    try:
        yield path
    except BaseException as failure:
        is_kept = False
        if isinstance(failure, OSError):
            raise _no_room(folder, failure) from failure
        raise
    finally:
        if not is_kept:
            path.unlink(missing_ok=True)


def answer_over(file: Path, query: str, folder: Path) -> list[Any]:
    """Returns the rows of a query in which `given` is this Parquet file. Its memory is bounded."""
    import duckdb  # it is slow to import, and few loads need it

    from ..database import connect, quote_path, quote_text

    spill, threads = folder / os.urandom(8).hex(), min(pa.cpu_count(), 4)
    try:
        with connect() as connection:
            connection.execute(
                f"set temp_directory = {quote_text(str(spill))}; set threads = {threads}; "
                f"set memory_limit = '{_DATABASE_MIB_A_THREAD * max(threads, 2)}MiB'; "
                "set preserve_insertion_order = false; "
                "create view given as "
                f"from read_parquet({quote_path(file)}, hive_partitioning = false)"
            )
            return interruptibly(
                lambda: connection.execute(query).fetchall(), None, connection.interrupt
            )
    except duckdb.IOException as failure:
        raise _no_room(folder, failure) from failure
    except duckdb.Error as failure:
        raise KenflowError(f"DuckDB failed: {failure}") from failure
    finally:
        shutil.rmtree(spill, ignore_errors=True)


def _no_room(folder: Path, failure: Exception) -> KenflowError:
    return KenflowError(
        f"A large table could not be written to {folder}: {failure}. "
        "Make room there, or use another --store."
    )
