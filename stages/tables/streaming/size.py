"""Says whether a source is large enough to be streamed, and of a format that can be."""

import gzip
import os
import zlib
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from ...base.files import read_bytes
from ..limits import MIB
from ..parquet import DELTA_LOG, files_in
from ..reading import GZIP, is_delimited, is_parquet

FEWEST_ROWS = 2**19
FEWEST_BYTES = 16 * MIB
_USUAL_PACKING = 4


def is_large(path: Path) -> bool:
    """A damaged file is not, so that the reader of small ones says what is wrong with it."""
    try:
        if os.path.isdir(path):
            return not (path / DELTA_LOG).is_dir() and _are_large(files_in(path)[0])
        # Looking into a pipe would use it up.
        if not os.path.isfile(path):
            return False
        head = read_bytes(path, ("path",), 64)
        if head.startswith(GZIP):
            return _unpacked_size(path) >= FEWEST_BYTES and _is_csv(path, _unpacked_head(path))
        if is_parquet(path, head):
            return _are_large([path])
        return os.path.getsize(path) >= FEWEST_BYTES and _is_csv(path, head)
    except (OSError, EOFError, UnicodeError, zlib.error, pa.ArrowException):
        return False


def can_stream_parquet(path: Path) -> bool:
    """A pipe and a gzipped file can only be read whole."""
    return os.path.isdir(path) or (os.path.isfile(path) and read_bytes(path, most=2) != GZIP)


def _are_large(files: list[Path]) -> bool:
    rows = size = 0
    for path in files:
        with path.open("rb") as file:
            rows += pq.read_metadata(file).num_rows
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
