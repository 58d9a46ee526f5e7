"""Launches the row kernels of rows.cpp, which read the columns where they lie in main memory."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..device.device import Buffer, Device, Kernel, dense
from ..device.host import ask_library
from .host_code import compile_for_host
from .launcher import Method, RowBuffers, Tally, words_for
from .program import Bits, Cells, Decided, RowJob, RowProgram

TILE_ROWS = 512
_TABLES = ("nodes", "operands", "lines", "variables", "points", "cuts", "whole_cuts")
ROUND_FIELDS = (
    *_TABLES,
    *("columns", "assumptions", "worlds", "membership", "verdicts", "scratch"),
    *("node_count", "variable_count", "output_count", "line_count"),
    *("number_slots", "variable_slots", "is_faithful", "planes", "rows"),
    *("slice_begin", "slice_end", "chunk_tiles", "scratch_bytes", "workers"),
)
GENERATE = Kernel("", "generate_rows", ROUND_FIELDS)
FILTER = Kernel("", "filter_rows", ROUND_FIELDS)
VALIDATE = Kernel("", "validate_rows", ROUND_FIELDS)

_BITS = 0
_CELL_TYPES = {
    np.dtype(name): code
    for code, name in enumerate(("i1", "u1", "i2", "u2", "i4", "u4", "i8", "f8"), _BITS + 1)
}
# A chunk's last few searches run in a tile that is nearly empty, so chunks are large. But a worker
# keeps two planes of questions for each output and tile, which should stay in its cache.
_MOST_CHUNK_TILES = 128
_MOST_QUESTION_PLANES = 2**14
# Nothing can stop a launch, and what a row costs cannot be told beforehand. So the first slice is
# small, and each later one is sized by the one before it.
_FIRST_SLICE_TILES = 16
_SLICE_NANOSECONDS = 200_000_000


class HostLauncher:
    """Runs one program on the host, a round at a time."""

    def __init__(self, device: Device, program: RowProgram) -> None:
        device.prepare([GENERATE, FILTER, VALIDATE])
        self._device = device
        self._code = code = compile_for_host(program)
        self._outputs = len(program.outputs)
        self._sizes = {
            "node_count": len(code.nodes),
            "variable_count": len(code.variables),
            "output_count": self._outputs,
            "line_count": len(code.lines),
            "number_slots": code.number_slots,
            "variable_slots": code.variable_slots,
            "is_faithful": int(program.is_faithful),
        }
        self._tables = {name: device.borrow(name, getattr(code, name)) for name in _TABLES}
        self._slice_tiles = _FIRST_SLICE_TILES
        self._nanoseconds_per_tile = 0.0
        self._round: dict[str, Buffer | int] = {}
        self._borrowed: list[NDArray[Any]] = []
        self._buffers: RowBuffers
        self._rows = self._planes = 0

    def planes(self, job: RowJob) -> int:
        return sum(self._planes_of(job))

    def load(self, job: RowJob, buffers: RowBuffers) -> None:
        self._borrowed, self._buffers, self._rows, self._planes = [], buffers, job.rows, 0
        columns = []
        for cells, classes, planes in zip(
            job.cells, self._code.classes, self._planes_of(job), strict=True
        ):
            is_searched = classes.is_searched_with_ends if _has_ends(cells) else classes.is_searched
            columns.append((*self._column(cells), self._planes, is_searched))
            self._planes += planes
        self._round = {
            **self._tables,
            **self._sizes,
            **buffers._asdict(),
            "columns": self._device.borrow("columns", np.array(columns, np.uint64)),
            "planes": self._planes,
            "rows": job.rows,
        }

    def generate(self) -> None:
        work = self._rows * self._planes / 2
        self._device.launch(GENERATE, self._round, self._device.workers(self._tiles, work))

    def filter(self, progress: Callable[[], None]) -> int:
        begin = slices = 0
        while begin < self._tiles:
            if slices:
                progress()
            tiles = min(self._slice_tiles, self._tiles - begin)
            self._filter_slice(begin, tiles)
            begin, slices = begin + tiles, slices + 1
        return slices

    def send_ahead(self, job: RowJob) -> None:
        """The host reads the cells where they lie."""

    def validate(self) -> tuple[Decided, Tally]:
        device, buffers = self._device, self._buffers
        lines, words = len(self._code.lines), words_for(self._rows)
        device.launch(VALIDATE, self._round, device.workers(words, 8 * words))
        self._borrowed = []
        worlds = device.download(buffers.worlds, np.uint64, 2 * lines * words)
        marks = buffers.verdicts.part(8 * words * Method.SET_ASIDE, 8 * words)
        tally = device.download(buffers.membership, np.uint64, len(Tally._fields))
        may_hold, may_fail = worlds.reshape(2, lines, words)
        decided = Decided(may_hold, may_fail, device.download(marks, np.uint64, words))
        return decided, Tally(*tally.tolist())

    @property
    def _tiles(self) -> int:
        return -(-self._rows // TILE_ROWS)

    def _planes_of(self, job: RowJob) -> list[int]:
        return [
            1 + classes.digits * (2 if _has_ends(cells) else 1)
            for cells, classes in zip(job.cells, self._code.classes, strict=True)
        ]

    def _filter_slice(self, begin: int, tiles: int) -> None:
        device, code = self._device, self._code
        # A core does about four word operations in a nanosecond.
        work = max(32 * len(code.nodes) + 2048 * code.numbers, 4 * self._nanoseconds_per_tile)
        workers = device.workers(tiles, tiles * work)
        most = min(_MOST_CHUNK_TILES, _MOST_QUESTION_PLANES // (2 * self._outputs + 1) + 1)
        chunks = workers * max(1 if workers == 1 else 4, -(-tiles // (most * workers)))
        sizes = {"planes": self._planes, "chunk_tiles": -(-tiles // chunks)}
        fields = np.array([(self._sizes | sizes).get(name, 0) for name in ROUND_FIELDS], np.uint64)
        scratch_bytes = ask_library("row_scratch_bytes", fields)
        arguments = {
            "scratch": device.buffer("scratch", workers * scratch_bytes),
            "scratch_bytes": scratch_bytes,
            "slice_begin": begin,
            "slice_end": begin + tiles,
        }
        device.launch(FILTER, self._round | sizes | arguments, workers)
        elapsed = max(1, device.ledger.launches[-1].nanoseconds)
        self._nanoseconds_per_tile = workers * elapsed / tiles
        self._slice_tiles = max(_FIRST_SLICE_TILES, tiles * _SLICE_NANOSECONDS // elapsed)

    def _column(self, cells: Cells) -> tuple[int, ...]:
        """Returns the fields of a Column that say where its cells lie, and what they are."""
        values, filled, codes, low, high = cells
        rows, bytes_ = self._rows, -(-self._rows // 8)
        if isinstance(values, Bits):
            cell_type, address = _BITS, self._address(values.data, np.uint8, bytes_)
        elif values.dtype not in _CELL_TYPES or (codes is not None and values.dtype.kind == "f"):
            raise TypeError(f"The row kernels cannot read these cells of type {values.dtype}.")
        else:
            cell_type, address = (
                _CELL_TYPES[values.dtype],
                self._address(values, values.dtype, rows),
            )
        if codes is not None and not len(codes):  # every row is blank
            codes = np.zeros(1, np.int32)
        if not _has_ends(cells):
            low = high = None
        return (
            address,
            self._address(None if filled is None else filled.data, np.uint8, bytes_),
            self._address(codes, np.int32, 1),
            self._address(low, np.float64, rows),
            self._address(high, np.float64, rows),
            0 if codes is None else len(codes),
            cell_type,
        )

    def _address(self, array: NDArray[Any] | None, dtype: Any, length: int) -> int:
        if array is None:
            return 0
        if array.dtype != dtype or len(array) < length:
            raise ValueError(
                f"The row kernels need {length:,} of {np.dtype(dtype)}, "
                f"and were given {len(array):,} of {array.dtype}."
            )
        self._borrowed.append(dense(array))
        return self._borrowed[-1].ctypes.data


def _has_ends(cells: Cells) -> bool:
    return cells.filled is not None and (cells.low is not None or cells.high is not None)
