"""Finds the trace files that cannot be read, so that whatever needs none of them can go on."""

from collections.abc import Collection, Iterable
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from .layout import RUN_ID, Store, from_parquet, run_of


def damaged_files(
    store: Store, tables: Iterable[str], runs: Collection[str] | None = None
) -> list[Path]:
    """Looks at the files of some runs, or of all. Of a pack, it reads only the footer."""
    owners = None if runs is None else store.owners(runs)
    files = (path for table in tables for path in store.trace_files(table))
    return [
        path
        for path in files
        if (owners is None or run_of(path) in owners) and not _is_readable(path)
    ]


def _is_readable(path: Path) -> bool:
    try:
        (from_parquet if run_of(path) else pq.read_metadata)(path)
    except (OSError, pa.ArrowException):
        return False
    return True


def made_before(run_id: str) -> datetime:
    """Tells the age of a run whose own row is lost, since its id holds the second of its making."""
    if not RUN_ID.fullmatch(run_id):
        return datetime.now(UTC)
    second = datetime.strptime(run_id[:15], "%Y%m%d-%H%M%S").replace(tzinfo=UTC)
    return second + timedelta(seconds=1)
