"""Reads from a Parquet file's footer where each column chunk lies, and what it holds.

Arrow shows too little of a footer to move a chunk to another file, or to tell that its dictionary
has all its values. The numbers here are those of fields in Parquet's `parquet.thrift`.
"""

import os
from collections import Counter
from typing import BinaryIO, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from . import thrift
from .cells import has_several_values
from .thrift import I64, Reader, field

MARK = b"PAR1"
_PLAIN_DICTIONARY, _RLE, _BIT_PACKED, _DELTA_BYTE_ARRAY, _RLE_DICTIONARY = 2, 3, 4, 7, 8
_CODED = {_PLAIN_DICTIONARY, _RLE_DICTIONARY}
_DICTIONARY_PAGE = 2
_CODECS = {1: "snappy", 2: "gzip", 4: "brotli", 6: "zstd", 7: "lz4_raw"}
_MOST_DICTIONARY_BYTES = 2**14


class Chunk(NamedTuple):
    """One column's pages in one row group."""

    start: int
    size: int
    unpacked_size: int
    dictionary_size: int
    """Of its dictionary page, which comes first. 0 if the footer names none."""
    codec: int
    nulls: int | None
    is_coded: bool
    """Whether every value is a position in its dictionary."""
    shares_prefixes: bool
    """Whether a text may be written as the start of the one before it."""
    before: bytes
    after: bytes
    """The fields of its `ColumnMetaData` that go before its offsets, and after them."""

    def counting(self, nulls: int) -> "Chunk":
        """Gives a chunk with no statistics the count of its nulls."""
        statistics = thrift.struct(field(3, I64, thrift.integer(nulls)))
        return self._replace(nulls=nulls, after=field(12, thrift.STRUCT, statistics) + self.after)

    def described(self) -> bytes:
        """Returns its `ColumnChunk`."""
        offsets = field(9, I64, thrift.integer(self.start + self.dictionary_size))
        if self.dictionary_size:
            offsets += field(11, I64, thrift.integer(self.start))
        details = thrift.struct(self.before, offsets, self.after)
        return thrift.struct(field(2, I64, b"\0"), field(3, thrift.STRUCT, details))


class RowGroup(NamedTuple):
    rows: int
    chunks: list[Chunk]
    """One for each leaf of the schema."""


def flat_leaves(metadata: pq.FileMetaData, schema: pa.Schema) -> dict[str, int]:
    """Returns the leaf of each column that is not nested, and has its name to itself."""
    paths = [metadata.schema.column(leaf).path for leaf in range(metadata.num_columns)]
    counts = Counter(paths)
    flat = {column.name for column in schema if not has_several_values(column.type)}
    return {path: leaf for leaf, path in enumerate(paths) if path in flat and counts[path] == 1}


def footer_in(file: BinaryIO) -> bytes:
    file.seek(-8, os.SEEK_END)
    size = int.from_bytes(file.read(4), "little")
    file.seek(-8 - size, os.SEEK_END)
    return file.read(size)


def row_groups(footer: bytes) -> list[RowGroup]:
    """Raises OSError if the footer is damaged."""
    reader = Reader(footer)
    try:
        for number, kind in reader.fields():
            if number == 4:
                return [_row_group(reader) for _ in reader.items()]
            reader.skip(kind)
    except (LookupError, ValueError, RecursionError):
        pass
    raise OSError("Its footer is damaged.")


def _row_group(reader: Reader) -> RowGroup:
    rows, chunks = 0, []
    for number, kind in reader.fields():
        if number == 1:
            for _ in reader.items():
                for inner, inner_kind in reader.fields():
                    if inner == 3:
                        chunks.append(_chunk(reader))
                    else:
                        reader.skip(inner_kind)
        elif number == 3:
            rows = reader.integer()
        else:
            reader.skip(kind)
    return RowGroup(rows, chunks)


def _chunk(reader: Reader) -> Chunk:
    """Leaves out what points elsewhere in the file, as to an index or a Bloom filter."""
    content, first = reader.content, reader.at
    numbers, before, after, nulls, is_coded = {}, b"", b"", None, False
    encodings = set()
    for number, kind in reader.fields():
        start = reader.at
        if thrift.I16 <= kind <= I64:
            numbers[number] = reader.integer()
        elif number == 2:
            encodings = {reader.integer() for _ in reader.items()}
            is_coded = encodings - {_RLE, _BIT_PACKED} <= _CODED
        elif number == 12:
            nulls = reader.integers().get(3)
        elif number == 13:
            pages = [reader.integers() for _ in reader.items()]
            is_coded = all(page[1] == _DICTIONARY_PAGE or page[2] in _CODED for page in pages)
        else:
            reader.skip(kind)
        if number == 7:
            before = content[first : reader.at]
        elif number in (12, 13):
            after += field(number, kind, content[start : reader.at])
    data = numbers[9]
    start = numbers[11] if 0 < numbers.get(11, 0) < data else data
    size, unpacked_size, codec = numbers[7], numbers[6], numbers[4]
    manner = codec, nulls, is_coded, _DELTA_BYTE_ARRAY in encodings
    return Chunk(start, size, unpacked_size, data - start, *manner, before, after)


def small_dictionary(descriptor: int, chunk: Chunk) -> list[bytes] | None:
    """Returns texts among which are all of a chunk's, without reading its rows. None if it cannot.

    A writer may have put texts in the dictionary that no row has.
    """
    if not (chunk.is_coded and 0 < chunk.dictionary_size <= _MOST_DICTIONARY_BYTES):
        return None
    reader = Reader(os.pread(descriptor, chunk.dictionary_size, chunk.start))
    try:
        header = reader.integers()
        if header[1] != _DICTIONARY_PAGE or header[2] > 4 * _MOST_DICTIONARY_BYTES:
            return None
        page = reader.content[reader.at : reader.at + header[3]]
        if len(page) != header[3]:
            return None
        if chunk.codec:
            page = pa.decompress(page, header[2], _CODECS[chunk.codec], asbytes=True)
    except (LookupError, ValueError, OSError, RecursionError, pa.ArrowException):
        return None  # whoever reads the rows then is told what is wrong
    texts, at = [], 0
    while at < len(page):
        start = at + 4
        at = start + int.from_bytes(page[at:start], "little")
        texts.append(page[start:at])
    return texts if at == len(page) else None
