"""Defines the `partitions` trace, which says what was done with each file of a table."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from .record import U64, Record

_MOST_NAMES = 5


class PartitionRow(Record):
    """One file of a folder or a glob, in a `load` or a `solve`."""

    source: str
    file: str
    """From the folder. It is empty for the units that have rows only in other tables."""
    rows: U64
    """In a `solve`, with those that its units have in other tables."""
    action: Literal["read", "decided", "reused", "removed"]
    reason: str


def partition_lines(rows: Iterable[Record]) -> Iterator[str]:
    """Says which files a stage worked on, and why, in a line for each table."""
    by_source: dict[str, dict[str, PartitionRow]] = {}
    for row in rows:
        if isinstance(row, PartitionRow) and row.file:
            files = by_source.setdefault(row.source, {})
            if row.file not in files or row.action != "reused":  # a query may take several solves
                files[row.file] = row
    for files in by_source.values():
        yield _line(list(files.values()))


def _line(files: Sequence[PartitionRow]) -> str:
    gone = [own.file for own in files if own.action == "removed"]
    worked = [own for own in files if own.action in ("read", "decided")]
    total, reasons = len(files) - len(gone), {own.reason: list[str]() for own in worked}
    for own in worked:
        reasons[own.reason].append(own.file)
    whole = f"{total:,} file{'s' * (total != 1)}"
    if not worked:
        line = f"{whole} reused"
    elif len(worked) == total > 1 and len(reasons) == 1:
        line = f"all {whole} {worked[0].action}: {worked[0].reason}"
    else:
        listed = "; ".join(f"{_some(names)} ({reason})" for reason, names in reasons.items())
        line = f"{len(worked):,} of {whole} {worked[0].action}: {listed}"
    return line + (f"; {_some(gone)} (removed)" if gone else "")


def _some(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMES
    return ", ".join(names[:_MOST_NAMES]) + f" and {more:,} more" * (more > 0)
