"""Says whether a source is large enough to be streamed, and of a format that can be."""

import contextlib
import gzip
import os
import zlib
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from ...base.files import read_bytes
from ..folders import table_files
from ..limits import MIB
from ..listing import Listing
from ..reading import GZIP, is_delimited, is_parquet

FEWEST_ROWS = 2**19
FEWEST_BYTES = 16 * MIB
_USUAL_PACKING = 4


def is_large(source: Path | Listing) -> bool:
    """A damaged file is not, so that the reader of small ones says what is wrong with it."""
    try:
        if isinstance(source, Listing):
            files, are_parquet = table_files(source)
            if are_parquet:
                return _are_large([file.path for file in files])
            sizes = [own.parsed.csv_bytes if own.parsed else csv_bytes(own.path) for own in files]
            return _are_large_csv(sizes)
        # Looking into a pipe would use it up.
        if not os.path.isfile(source):
            return False
        head = read_bytes(source, ("path",), 64)
        is_plain_parquet = is_parquet(source, head) and not head.startswith(GZIP)
        return _are_large([source]) if is_plain_parquet else _are_large_csv([csv_bytes(source)])
    except (OSError, EOFError, UnicodeError, zlib.error, pa.ArrowException):
        return False


def can_stream_parquet(source: Path | Listing) -> bool:
    """A pipe and a gzipped file can only be read whole."""
    if isinstance(source, Listing):
        return table_files(source)[1]
    return os.path.isfile(source) and read_bytes(source, most=2) != GZIP


def csv_bytes(path: Path) -> int | None:
    """Returns about how large a CSV file is once unpacked, and None for any other file."""
    with contextlib.suppress(OSError, EOFError, zlib.error):
        if not (head := read_bytes(path, ("path",), 64)).startswith(GZIP):
            return os.path.getsize(path) if _is_csv(path, head) else None
        return _unpacked_size(path) if _is_csv(path, _unpacked_head(path)) else None
    return None


def _are_large_csv(sizes: Sequence[int | None]) -> bool:
    return None not in sizes and sum(filter(None, sizes)) >= FEWEST_BYTES


def parquet_rows(path: Path) -> int:
    """Returns 0 for a damaged file, so that its reader says what is wrong with it."""
    with contextlib.suppress(OSError, UnicodeError, pa.ArrowException), path.open("rb") as file:
        return pq.read_metadata(file).num_rows
    return 0


def _are_large(files: list[Path]) -> bool:
    rows = size = 0
    for path in files:
        rows += parquet_rows(path)
        size += _USUAL_PACKING * os.path.getsize(path)
        if rows >= FEWEST_ROWS or size >= 8 * FEWEST_BYTES:
            return True
    return False


def _is_csv(path: Path, head: bytes) -> bool:
    """JSON Lines may start with a byte order mark, and be in UTF-16."""
    bare = head.lstrip(b"\xef\xbb\xbf\xff\xfe\0").replace(b"\0", b"")
    return is_delimited(path, head) and not bare.lstrip().startswith(b'{"')


def _unpacked_head(path: Path) -> bytes:
    with gzip.open(path) as file:
        return file.read(64)


def _unpacked_size(path: Path) -> int:
    """Estimates it. The size at a file's end is only of its last member, and modulo 4 GiB."""
    with path.open("rb") as file:
        packed = file.seek(-4, os.SEEK_END) + 4
        return max(int.from_bytes(file.read(), "little"), _USUAL_PACKING * packed)
