"""Names the join kernels, and mirrors the structs of join_plan.h, which explains their fields."""

from collections.abc import Iterable
from enum import IntEnum, IntFlag
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..device.cuda import CudaDevice
from ..device.device import Array, Device, Kernel, address_of, buffer_of, on_gpu

SYMBOL_CODES = 2**32
NOTHING = -1
WAITING_ROWS = 128
LEAST_FOR_BITMAP = 4
MOST_TABLE_ROWS = 2**40 - 2
LANES, WARPS = 32, 4
"""On a GPU a worker is a block of so many warps."""
COUNTS = "counts"
"""The ledger's name for what the host must read between launches: statuses and counts of rows."""

_LAUNCH = (
    *("join", "join_count", "sink", "targets", "cuts", "slices", "positions", "status"),
    *("scratch", "scratch_words", "workers", "turns", "resumes"),
)
_PREPARATION = ("subject", "count", "workers")
JOIN_GRAPH = Kernel("joins", "join_graph", _LAUNCH, WARPS * LANES)
JOIN_TRIES = Kernel("joins", "join_tries", _LAUNCH, WARPS * LANES)
CLOSE_KEYS = Kernel("joins", "close_keys", _LAUNCH, WARPS * LANES)
FOLLOW_DELTA = Kernel("joins", "follow_delta", _LAUNCH, WARPS * LANES)
FILL_BITMAPS = Kernel("joins", "fill_bitmaps", _PREPARATION, WARPS * LANES)
INDEX_ROWS = Kernel("joins", "index_rows", _PREPARATION, WARPS * LANES)


class Operation(IntEnum):
    ADD, SUBTRACT, MULTIPLY, DIVIDE, REMAINDER, POWER, AND, OR, XOR = range(9)
    NEGATE, COMPLEMENT, ABSOLUTE, COPY = range(9, 13)
    EQUAL, UNEQUAL, LESS, AT_MOST = range(13, 17)
    HAS, LACKS, LOOK_UP, IN_TABLE = range(17, 21)


class Sink(IntEnum):
    COUNT, WRITE, INSERT, COUNT_BY_GROUP, SUM, LEAST, GREATEST = range(7)


class Stop(IntFlag):
    INTERRUPTED, FULL, TOO_MANY, FAULT, PAUSED = 1, 2, 4, 8, 16


UNDEFINED, OVERFLOW = 1, 2


class Table(NamedTuple):
    """Followed by padding, the count of rows at TABLE_ROWS, and each column at TABLE_COLUMNS."""

    arity: int
    capacity: int
    slots: int = 0
    slot_mask: int = 0
    bits: int = 0
    least: int = 0
    side_bits: int = 0
    transposed: int = 0
    totals: int = 0

    def words(self, rows: int, columns: Iterable[Array]) -> NDArray[np.int64]:
        cells = [word for column in columns for word in (address_of(column), column.dtype.itemsize)]
        return np.array([*self, *[0] * 7, rows, *[0] * 7, *cells], np.int64)


TABLE_ROWS, TABLE_COLUMNS = 16, 24


class TrieColumn(NamedTuple):
    values: int
    parent: int
    rows: int
    is_last: int
    starts: int = 0
    least: int = 0
    span: int = 0


class Instruction(NamedTuple):
    operation: int
    target: int
    left: int
    right: int
    site: int = 0


class Step(NamedTuple):
    variable: int = 0
    proposers: int = 0
    proposer_count: int = 0
    low: int = NOTHING
    above_low: int = 0
    high: int = NOTHING
    below_high: int = 0
    instructions: int = 0
    instruction_count: int = 0
    chains: int = 0


class Chains(NamedTuple):
    """Followed by the numbers of the key's columns."""

    table: int
    lasts: int
    before: int
    mask: int
    chained_rows: int
    key_length: int


class Adjacency(NamedTuple):
    starts: int
    targets: int
    word_starts: int
    words: int


class Narrowing(NamedTuple):
    target: int
    source: int
    adjacency: int
    side: int


class GraphStep(NamedTuple):
    variable: int
    set: int
    low: int
    end: int
    unequal: int
    narrowings: int
    narrowing_count: int
    instructions: int
    instruction_count: int


class Join(NamedTuple):
    """The header of a plan. Most fields are offsets of the lists that follow it."""

    words: int = 0
    symbols: int = 0
    constant_count: int = 0
    registers: int = 0
    register_count: int = 0
    columns: int = 0
    column_count: int = 0
    steps: int = 0
    step_count: int = 0
    witness_step: int = 0
    outputs: int = 0
    weight: int = 0
    weight_site: int = 0
    source: int = 0
    source_registers: int = 0
    cursor: int = 0
    added: int = 0
    driver: int = 0
    nodes: int = 0
    node_count: int = 0
    set_count: int = 0
    set_words: int = 0

    @property
    def scratch_words(self) -> int:
        """For one thread of the host, in whole cache lines."""
        cursors, sets = 4 * self.step_count, self.set_count * self.set_words
        words = self.register_count + 2 * self.column_count + WAITING_ROWS + max(cursors, sets)
        return -(-words // 16) * 16

    @property
    def block_words(self) -> int:
        """The scratch memory of one block on a GPU, as joins.cu and warp_search.h lay it out."""
        frame = 1 + self.step_count + self.register_count + 2 * self.column_count
        lane = 5 + frame + self.step_count * (9 + 2 * frame)
        closure = 0 if self.step_count else -(-self.set_words // 16) * 16
        return WARPS * (LANES * lane + closure)


class Status(NamedTuple):
    """Followed by the faults at each site."""

    stop: int = 0
    matches: int = 0
    rounds: int = 0
    next_slice: int = 0
    most: int = 0


def workers_for_items(device: Device, items: int, word_operations: float) -> int:
    """For a kernel that takes an item to a thread, and so on a GPU many to a worker."""
    each = WARPS * LANES if isinstance(device, CudaDevice) else 1
    return device.workers(-(-items // each), word_operations)


def fetch(device: Device, array: Array, name: str = "rows") -> NDArray[Any]:
    """An array of the device's, on the host. One that lies there already is not copied.

    The ledger notes the read on either path, under `name`.
    """
    if not on_gpu(array):
        device.ledger.note_read(name, array.nbytes)
        return array
    return device.download(buffer_of(name, array), array.dtype.type, array.size)
