"""Holds a relation as columns of codes. Its sorted and projected forms are each made only once.

The columns may lie on a GPU. NumPy then hands each of these calls to CuPy, which does it there.
"""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from ....kernels.device.cuda import CudaDevice
from ....kernels.device.device import Device, dense
from ..core.memory import Reserve
from .values import Codes

Ends = tuple[int, int]
Kept = TypeVar("Kept")

_SAMPLE = 1024


class Relation:
    """Rows of codes, stored by column. They never change, and may repeat unless `is_distinct`."""

    def __init__(
        self,
        columns: Sequence[Codes],
        rows: int | None = None,
        is_distinct: bool = False,
        is_sorted: bool = False,
        device: Device | None = None,
    ) -> None:
        """If `device` is a GPU, any of the columns that does not lie there yet is sent there."""
        self.gpu = device if isinstance(device, CudaDevice) and columns else None
        self.cells: list[Codes] = list(map(self.gpu.column_here, columns) if self.gpu else columns)
        """The columns where they lie."""
        self.rows = len(columns[0]) if columns else min(rows or 0, 1)
        self.is_sorted = is_sorted or self.rows < 2
        self.is_distinct = is_distinct or self.is_sorted
        self._kept: dict[Hashable, Any] = {}

    @classmethod
    def empty(cls, arity: int) -> "Relation":
        return cls([np.empty(0, np.int16)] * arity, 0)

    @classmethod
    def union(cls, parts: "Sequence[Relation]", arity: int, reserve: Reserve) -> "Relation":
        parts = [part for part in parts if part.rows]
        if len(parts) < 2:
            return parts[0] if parts else cls.empty(arity)
        reserve(8 * arity * sum(part.rows for part in parts))
        gpu = next((part.gpu for part in parts if part.gpu), None)
        columns = zip(*(part.on(gpu).cells for part in parts), strict=True)
        return cls([np.concatenate(pieces) for pieces in columns], 1, device=gpu)

    @property
    def arity(self) -> int:
        return len(self.cells)

    @functools.cached_property
    def columns(self) -> list[Codes]:
        """The columns on the host. Those on a GPU come back only now."""
        return list(map(self.gpu.column_on_host, self.cells)) if self.gpu else self.cells

    def on(self, device: Device | None) -> "Relation":
        """The same rows on that device, or with none, where they are."""
        if device is None or bool(self.gpu) == isinstance(device, CudaDevice):
            return self
        flags = self.is_distinct, self.is_sorted
        return self.kept(device, lambda: Relation(self.columns, self.rows, *flags, device))

    def kept(self, key: Hashable, make: Callable[[], Kept]) -> Kept:
        if key not in self._kept:
            self._kept[key] = make()
        return self._kept[key]

    def ends(self, index: int) -> Ends:
        return self.kept(("ends", index), lambda: ends_of(self.cells[index]))

    def variety(self, index: int) -> int:
        """About how many distinct values a column has."""

        def estimate() -> int:
            sample = np.sort(self.cells[index][:: max(1, self.rows // _SAMPLE)])
            seen = 1 + int(np.count_nonzero(sample[1:] != sample[:-1]))
            least, greatest = self.ends(index)
            return seen if 2 * seen < len(sample) else min(self.rows, greatest - least + 1)

        return max(1, self.kept(("variety", index), estimate))

    def is_unique(self, index: int) -> bool:
        def check() -> bool:
            column, (least, greatest) = self.cells[index], self.ends(index)
            return greatest - least + 1 >= self.rows and (_rises(column) or _rises(np.sort(column)))

        return self.kept(("unique", index), check)

    def only(self, chosen: NDArray[Any] | slice) -> "Relation":
        """By a mask or a slice."""
        if self.gpu and not isinstance(chosen, slice):
            chosen = np.flatnonzero(self.gpu.keep("rows", chosen))
        columns = [column[chosen] for column in self.cells]
        rows = 0 if columns else len(np.arange(self.rows)[chosen])
        return Relation(columns, rows, self.is_distinct, self.is_sorted, self.gpu)

    def where(
        self, constants: tuple[tuple[int, int], ...], repeats: tuple[tuple[int, int], ...]
    ) -> "Relation":
        """The rows with these values in these columns, and with these pairs of columns equal."""

        def select() -> Relation:
            tests = [self.cells[index] == np.int64(code) for index, code in constants]
            tests += [self.cells[left] == self.cells[right] for left, right in repeats]
            return self.only(functools.reduce(np.bitwise_and, tests))

        return self.kept((constants, repeats), select) if constants or repeats else self

    def project(self, indices: tuple[int, ...], loses_nothing: bool = False) -> "Relation":
        if indices == tuple(range(self.arity)):
            return self

        def pick() -> Relation:
            is_distinct = self.is_distinct and (loses_nothing or len(indices) == self.arity)
            columns = [self.cells[index] for index in indices]
            picked = Relation(columns, self.rows, is_distinct, device=self.gpu)
            for new, old in enumerate(indices):
                if ("ends", old) in self._kept:
                    picked._kept["ends", new] = self._kept["ends", old]
            return picked

        return self.kept(("project", indices), pick)

    def sorted(self, reserve: Reserve) -> "Relation":
        """Distinct rows in order. That is this very relation if it needed no sorting."""
        if not self.is_sorted and "sorted" not in self._kept:
            reserve(self.rows * (18 + sum(column.itemsize for column in self.cells)))
            if (other := self._sort()) is None:
                self.is_sorted = self.is_distinct = True
            else:
                self._kept["sorted"] = other
        return self if self.is_sorted else self._kept["sorted"]

    def wide(self, index: int) -> NDArray[np.int64]:
        return self.kept(
            ("wide", index), lambda: dense(self.cells[index].astype(np.int64, copy=False))
        )

    def _sort(self) -> "Relation | None":
        if _rises(self.cells[0]):
            return None
        ends = [self.ends(index) for index in range(self.arity)]
        keys = row_keys(self.cells, ends)
        if _rises(keys):
            return None
        if sum(map(_bits, ends)) > 64:
            order = np.argsort(keys)
            order = order[_firsts(keys[order])]
            columns = [column[order] for column in self.cells]
            return Relation(columns, is_sorted=True, device=self.gpu)
        keys.sort()
        if not self.is_distinct and not (firsts := _firsts(keys)).all():
            keys = keys[firsts]
        columns = []
        for column, (least, greatest) in zip(self.cells[::-1], ends[::-1], strict=True):
            bits = _bits((least, greatest))
            offsets = keys.astype(column.dtype)
            if bits < 8 * offsets.itemsize:
                offsets &= column.dtype.type(2**bits - 1)
            offsets += column.dtype.type(least)
            columns.append(offsets)
            keys >>= keys.dtype.type(min(bits, 8 * keys.itemsize - 1))
        result = Relation(columns[::-1], is_sorted=True, device=self.gpu)
        result._kept = {("ends", index): pair for index, pair in enumerate(ends)}
        return result


def ends_of(column: Codes) -> Ends:
    return (int(column.min()), int(column.max())) if len(column) else (0, 0)


def narrowest(ends: Ends | None) -> type[np.signedinteger]:
    size = 2**63 if ends is None else max(-ends[0] - 1, ends[1])
    return np.int16 if size < 2**15 else np.int32 if size < 2**31 else np.int64


def row_keys(columns: Sequence[Codes], ends: Sequence[Ends] = ()) -> NDArray[Any]:
    """One unsigned integer a row, in the order of the rows. Sorting those takes SIMD."""
    ends = ends or [ends_of(column) for column in columns]
    kind = np.uint32 if sum(map(_bits, ends)) <= 32 else np.uint64
    keys, used = columns[0].astype(kind), _bits(ends[0])
    wrap = 2 ** (8 * keys.itemsize)
    keys -= kind(ends[0][0] % wrap)
    for column, (least, greatest) in zip(columns[1:], ends[1:], strict=True):
        bits = _bits((least, greatest))
        if used + bits > 64:
            (column, bits), least = _ranks(column), 0
        if used + bits > 64:
            keys, used = _ranks(keys)
        keys <<= kind(bits)
        # The column is added in place, since fresh memory costs more than the arithmetic.
        alike = keys.view(f"i{keys.itemsize}") if column.dtype.kind == "i" else keys
        alike += column
        if least:
            keys -= kind(least % wrap)
        used += bits
    return keys


def positions_in(whole: Relation, part: Relation) -> NDArray[np.int64]:
    """Where each row of `part` is in the sorted `whole`, or -1."""
    if not whole.rows or not part.rows or not whole.arity:
        return np.full(part.rows, 0 if whole.rows else -1)
    positions, gpu = _positions(whole, part), whole.gpu or part.gpu
    return gpu.column_on_host(positions) if gpu else positions


def without(whole: Relation, part: Relation) -> Relation:
    """The rows of the sorted `whole` that `part` lacks, which has no others."""
    if not part.rows or part.rows == whole.rows:
        return whole.only(slice(0)) if part.rows else whole
    whole = whole.on(part.gpu)
    is_taken = np.zeros(whole.rows, np.bool_, like=whole.cells[0])
    is_taken[_positions(whole, part)] = True
    return whole.only(~is_taken)


def _positions(whole: Relation, part: Relation) -> NDArray[np.int64]:
    pairs = zip(whole.on(part.gpu).cells, part.on(whole.gpu).cells, strict=True)
    keys = row_keys([np.concatenate(pair) for pair in pairs])
    known, wanted = keys[: whole.rows], keys[whole.rows :]
    if (span := int(keys.max()) + 1) <= len(keys):  # as with ids: a table is twice as quick
        table = np.full_like(keys, -1, np.int64, shape=span)
        table[known] = np.arange(whole.rows, like=keys)
        return table[wanted]
    positions = np.minimum(np.searchsorted(known, wanted), whole.rows - 1)
    return np.where(known[positions] == wanted, positions, -1)


def _bits(ends: Ends) -> int:
    return (ends[1] - ends[0]).bit_length()


def _ranks(keys: NDArray[Any]) -> tuple[NDArray[np.uint64], int]:
    distinct, ranks = np.unique(keys, return_inverse=True)
    return ranks.astype(np.uint64), (len(distinct) - 1).bit_length()


def _rises(keys: NDArray[Any]) -> bool:
    start = keys[:_SAMPLE]
    return bool((start[1:] > start[:-1]).all() and (keys[1:] > keys[:-1]).all())


def _firsts(keys: NDArray[Any]) -> NDArray[np.bool_]:
    return np.concatenate([keys[:1] == keys[:1], keys[1:] != keys[:-1]])
