"""Keeps a growing set of rows on a device, laid out as in kernels/joins/join_table.h."""

import contextlib
from collections.abc import Sequence

import numpy as np

from ....kernels.device.device import Array, Device, address_of, buffer_of
from ....kernels.joins import join_plan as plan
from ....schemas.errors import StoppedError
from ..core.memory import Reserve
from .relation import Ends, Relation, narrowest

# A bit for every possible row pays while that is at most 32 MiB, and not vastly above the input.
_MOST_BIT_POWER, _POWER_OVER_INPUT = 28, 13
_MANY_ROWS = 2**18


class RowSet:
    """Distinct rows that kernels add to. It finds repeats by a hash table, or by a bit per row."""

    def __init__(
        self,
        device: Device,
        ends: Sequence[Ends | None],
        reserve: Reserve,
        has_totals: bool = False,
    ) -> None:
        """`ends` bound each column's values, where anything does."""
        self.ends = list(ends)
        self.rows = 0
        self.table = device.array("table", (plan.TABLE_COLUMNS + 2 * len(ends),), np.int64)
        self.totals: Array = None
        self._device = device
        self._reserve = reserve
        self._has_totals = has_totals
        self._header = plan.Table(len(ends), 0)
        self._columns: list[Array] = []
        self._index: Array = None
        self._chains: dict[tuple[int, ...], list[Array]] = {}
        self._snapshot = Relation.empty(len(ends))

    @property
    def arity(self) -> int:
        return len(self.ends)

    @property
    def has_bits(self) -> bool:
        return bool(self._header.bits)

    @property
    def is_nearly_full(self) -> bool:
        return self.rows + plan.WAITING_ROWS >= self._header.capacity

    def use_bits_if_small(self, input_rows: int, transposed: bool) -> None:
        """Before any row is added. If `transposed`, the first column varies fastest."""
        known = [ends for ends in self.ends if ends]
        if self.arity not in (1, 2) or len(known) < self.arity:
            return
        least, greatest = min(ends[0] for ends in known), max(ends[1] for ends in known)
        side_bits = max(1, (greatest - least).bit_length())
        power = self.arity * side_bits
        if power <= min(_MOST_BIT_POWER, input_rows.bit_length() + _POWER_OVER_INPUT):
            self._reserve(2**power // 8)
            self._index = self._device.zeros("row bits", (-(-(2**power) // 64),), np.int64)
            self._header = self._header._replace(
                bits=address_of(self._index),
                least=least,
                side_bits=side_bits,
                transposed=int(transposed),
            )

    def count_rows(self) -> int:
        """After a launch. The kernels also count the rows that did not fit."""
        word = self.table[plan.TABLE_ROWS : plan.TABLE_ROWS + 1]
        counted = plan.fetch(self._device, word, plan.COUNTS)
        self.rows = min(int(counted[0]), self._header.capacity)
        return self.rows

    def grow(self, at_least: int = 0, keeping_rows: bool = True) -> None:
        device, kinds = self._device, [np.dtype(narrowest(ends)) for ends in self.ends]
        capacity = max(at_least, self._header.capacity * (2 if keeping_rows else 4), 256)
        slots = 0 if self.has_bits else 2 ** (capacity * 3 // 2).bit_length()
        capacity = min(max(capacity, slots * 5 // 8), plan.MOST_TABLE_ROWS)
        row_bytes = sum(kind.itemsize for kind in kinds) + 16 * self._has_totals
        self.rows *= keeping_rows
        if slots:
            self._index = None
        self._reserve(capacity * row_bytes + 8 * slots)
        if self.has_bits and self.rows >= _MANY_ROWS:
            # Each growth repeats part of a round, and memory that is never written costs nothing.
            with contextlib.suppress(StoppedError):
                every_row = 2 ** (self.arity * self._header.side_bits) + capacity
                self._reserve(2 * every_row * row_bytes)
                capacity = every_row
        held = self._columns
        self._columns = [device.array("rows", (capacity,), kind) for kind in kinds]
        for column, values in zip(self._columns, held, strict=True) if self.rows else ():
            device.copy(buffer_of("rows", values[: self.rows]), buffer_of("rows", column))
        self._snapshot = Relation.empty(self.arity)
        self._header = self._header._replace(capacity=capacity)
        if self._has_totals:
            self.totals = device.zeros("totals", (2 * capacity,), np.int64)
            self._header = self._header._replace(totals=address_of(self.totals))
        if slots:
            self._index = device.zeros("row slots", (slots,), np.int64)
            self._header = self._header._replace(slots=address_of(self._index), slot_mask=slots - 1)
        table = buffer_of("table", self.table)
        device.write(table, self._header.words(self.rows, self._columns))
        if slots and self.rows:
            workers = plan.workers_for_items(device, self.rows, 64 * self.rows)
            device.enqueue(plan.INDEX_ROWS, {"subject": table, "count": self.rows}, workers)

    def chains(self, key: tuple[int, ...]) -> Array:
        """For finding rows by these columns. `make_room_for_chains` must come before a launch."""
        if key not in self._chains:
            words = len(plan.Chains._fields) + len(key)
            self._chains[key] = [self._device.array("chains", (words,), np.int64)]
        return self._chains[key][0]

    def make_room_for_chains(self) -> None:
        device, capacity = self._device, self._header.capacity
        for key, arrays in self._chains.items():
            if arrays[1:] and arrays[2].size == capacity:
                continue
            self._reserve(24 * capacity)
            lasts = device.zeros("chains", (2 ** capacity.bit_length(),), np.int64)
            arrays[1:] = lasts, device.array("chains", (capacity,), np.int64)
            table, last, before = map(address_of, (self.table, *arrays[1:]))
            header = plan.Chains(table, last, before, lasts.size - 1, 0, len(key))
            device.write(buffer_of("chains", arrays[0]), np.array([*header, *key], np.int64))

    def relation(self) -> Relation:
        """The rows so far, in the order that they came in."""
        if self._snapshot.rows != self.rows:
            columns = [column[: self.rows] for column in self._columns]
            self._snapshot = Relation(columns, self.rows, is_distinct=True, device=self._device)
        return self._snapshot
