"""Finds a tensor's first value that no kernel may get, such as NaN, on the device that holds it."""

from collections.abc import Callable
from enum import IntEnum

import numpy as np

from ..device.device import Array, Kernel, dense
from ..device.selection import Devices
from .arrays import refusal, to_float

SCAN_FIELDS = ("values", "first_bad", "count", "element_bytes", "row_width", "rule", "workers")
SCAN = Kernel("scan", "find_bad_value", SCAN_FIELDS, 256)
CHUNK_BYTES = 2**28
VALUES_PER_BLOCK = 4096
_NOTHING = np.array([2**64 - 1], np.uint64)


class ValueRule(IntEnum):
    FINITE = 0
    WEIGHTS = 1
    LOGITS = 2


_CURES = {
    ValueRule.FINITE: "Every value must be finite.",
    ValueRule.WEIGHTS: "A weight must be finite and not negative.",
    ValueRule.LOGITS: "A logit must be finite, or -inf to switch its atom off.",
}


def require_valid(
    devices: Devices,
    name: str,
    array: Array,
    rule: ValueRule = ValueRule.FINITE,
    tick: Callable[[], None] = lambda: None,
) -> None:
    if fault := first_fault(devices, array, rule, tick):
        raise refusal(name, fault)


def first_fault(
    devices: Devices,
    array: Array,
    rule: ValueRule = ValueRule.FINITE,
    tick: Callable[[], None] = lambda: None,
) -> str | None:
    """Describes the first value that breaks the rule, and names its row."""
    if array.size == 0:
        return None
    device, rows = devices.holding(array), array.shape[0]
    with device.uncounted():
        device.prepare([SCAN])
        chunk_rows = max(1, CHUNK_BYTES * rows // array.nbytes)
        for start in range(0, rows, chunk_rows):
            tick()
            chunk = dense(array[start : start + chunk_rows])
            first_bad = device.upload("first bad value", _NOTHING)
            arguments = {
                "values": device.borrow("values", chunk),
                "first_bad": first_bad,
                "count": chunk.size,
                "element_bytes": chunk.dtype.itemsize,
                "row_width": array.size // rows,
                "rule": int(rule),
            }
            blocks = -(-chunk.size // VALUES_PER_BLOCK)
            device.launch(SCAN, arguments, device.workers(blocks, chunk.nbytes / 2))
            index = int(device.download(first_bad, np.uint64, 1)[0])
            if index < chunk.size:
                return _complaint(chunk, start, index, rule)
    return None


def _complaint(chunk: Array, start: int, index: int, rule: ValueRule) -> str:
    value = to_float(chunk.reshape(chunk.size)[index : index + 1], np.float64)[0]
    row, *rest = (int(place) for place in np.unravel_index(index, chunk.shape))
    row += start
    if rule == ValueRule.LOGITS and value == -np.inf:
        return f"row {row} has every atom off (-inf). Leave one on, or drop the row."
    found = "NaN" if np.isnan(value) else f"{value:g}"
    return f"row {row} holds {found}, at {[row, *rest]}. {_CURES[rule]}"
