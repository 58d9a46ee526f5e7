"""Packs and unpacks a long table's marks a stretch at a time, so that none is held for all rows."""

import base64
import zlib

import numpy as np
from numpy.typing import DTypeLike, NDArray

Rows = slice | NDArray[np.int64]

_BLOCK_BYTES = 2**18


class MarkWriter:
    """Gathers what `packed` would write of all the arrays that it is given, joined."""

    def __init__(self) -> None:
        self.count, self.has_any = 0, False
        self._packer, self._content = zlib.compressobj(1), bytearray()
        self._spare_bits = np.zeros(0, np.bool_)

    def add(self, marks: NDArray[np.bool_] | NDArray[np.int32]) -> None:
        self.count += len(marks)
        self.has_any = self.has_any or bool(marks.any())
        if marks.dtype == np.bool_:
            bits = np.concatenate([self._spare_bits, marks])
            whole = len(bits) // 8 * 8
            self._spare_bits, content = bits[whole:], np.packbits(bits[:whole])
        else:
            content = marks.astype("<i4")
        self._content += self._packer.compress(content.data)

    def finish(self) -> str:
        self._content += self._packer.compress(np.packbits(self._spare_bits).data)
        return f"{self.count}:{base64.b64encode(self._content + self._packer.flush()).decode()}"


class MarkReader:
    """Gives the marks of any rows, from the bytes that `packed` compressed."""

    def __init__(self, compressed: bytes, count: int, kind: DTypeLike) -> None:
        self._count, self._kind, self._blocks = count, np.dtype(kind), list[bytes]()
        self._are_bits = self._kind == np.bool_
        self._block_rows = (
            _BLOCK_BYTES * 8 if self._are_bits else _BLOCK_BYTES // self._kind.itemsize
        )
        unpacker, content = zlib.decompressobj(), bytearray()
        for start in range(0, len(compressed), 2**12):
            content += unpacker.decompress(compressed[start : start + 2**12])
            while len(content) >= _BLOCK_BYTES:
                self._keep(bytes(content[:_BLOCK_BYTES]))
                del content[:_BLOCK_BYTES]
        self._keep(bytes(content))

    def _keep(self, block: bytes) -> None:
        self._blocks.append(block if self._are_bits else zlib.compress(block, 1))

    def _block(self, number: int) -> NDArray:
        block = self._blocks[number]
        if self._are_bits:
            return np.unpackbits(np.frombuffer(block, np.uint8)).view(np.bool_)
        return np.frombuffer(zlib.decompress(block), self._kind)

    def __getitem__(self, rows: Rows) -> NDArray:
        size = self._block_rows
        if isinstance(rows, slice):
            start, stop, _ = rows.indices(self._count)
            numbers = range(start // size, max(start, stop - 1) // size + 1)
            parts = [self._block(n)[max(start - n * size, 0) : stop - n * size] for n in numbers]
            return np.concatenate(parts)
        found, (numbers, places) = np.empty(len(rows), self._kind), np.divmod(rows, size)
        for number in np.flatnonzero(np.bincount(numbers)).tolist():
            chosen = numbers == number
            found[chosen] = self._block(number)[places[chosen]]
        return found
