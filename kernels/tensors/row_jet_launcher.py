"""Checks the inputs of a row jet, and launches the kernels of row_jet.h over them."""

import contextlib
import copy
import math
import numbers
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal, Self

import numpy as np

from ..device.device import Array, Device, Kernel
from ..device.host import HostDevice
from ..device.ledger import Ledger
from ..device.selection import Devices
from .arrays import FLOAT64, refusal, take, take_output, to_host
from .scan import ValueRule, first_fault, require_valid

DEVICE_ROW_THRESHOLD = 4096
"""From this many rows up, `auto` takes a GPU if there is one."""
MOST_ATOMS = 64
MOST_INV_TAU = 1e150  # so that its square is finite
CHUNK_BYTES = 2**26

JET_FIELDS = (
    *("logits", "decoded", "weights", "residuals", "targets"),
    *("value", "first", "second", "gram", "gradient", "curvature", "overflowed"),
    *("scratch", "scratch_doubles", "rows", "atoms", "width", "inv_tau", "workers"),
)
CHANNELS = Kernel("row_jet", "row_jet_channels", JET_FIELDS, 128)
GAUSS_NEWTON = Kernel("row_jet", "row_jet_gauss_newton", JET_FIELDS, 128)

_AXES = {
    "weights": "n",
    "residuals": "np",
    "targets": "np",
    "value": "np",
    "first": "nKp",
    "second": "nKkp",
    "gram": "nKk",
    "gradient": "nK",
    "curvature": "nKk",
}
_RULES = {"logits": ValueRule.LOGITS, "weights": ValueRule.WEIGHTS}

Emit = Literal["channels", "gauss_newton"]


def check_inv_tau(inv_tau: Any) -> float:
    number = math.nan
    if isinstance(inv_tau, numbers.Real) and not isinstance(inv_tau, bool):
        # Compared as a float32, the limit itself would be infinite.
        with contextlib.suppress(OverflowError):
            number = float(inv_tau)
    if not 0 < number <= MOST_INV_TAU:
        raise refusal("inv_tau", f"is {inv_tau!r}. Give a number above 0, up to {MOST_INV_TAU:g}.")
    return number


class Jets:
    """Inputs whose types and shapes fit, and what is to be made of them."""

    def __init__(
        self, emit: Emit, logits: Any, decoded: Any, inv_tau: Any, **optional: Any
    ) -> None:
        self.inv_tau = check_inv_tau(inv_tau)
        logits = take("logits", logits, FLOAT64, {"n": None, "K": None})
        self.rows, self.atoms = logits.shape
        if not 1 <= self.atoms <= MOST_ATOMS:
            raise refusal("logits", f"has {self.atoms} atoms a row. Give from 1 to {MOST_ATOMS}.")
        decoded = take("decoded", decoded, FLOAT64, {"n": self.rows, "K": self.atoms, "p": None})
        self.width = decoded.shape[2]
        if self.width == 0:
            raise refusal("decoded", "has no columns. Give at least one.")
        self.inputs = {"logits": logits, "decoded": decoded} | {
            name: take(name, value, FLOAT64, self._axes(name))
            for name, value in optional.items()
            if value is not None
        }
        residuals = self.inputs.keys() & {"residuals", "targets"}
        if len(residuals) == 2:
            raise refusal("targets", "stands in for `residuals`. Give only one of them.")
        self._may_have_overflowed = False
        self._kernel = CHANNELS if emit == "channels" else GAUSS_NEWTON
        names = ["value", "first", "second"] if emit == "channels" else ["value", "gram"]
        names += ["gradient", "curvature"] if residuals else []
        self.row_shapes = {name: tuple(self._axes(name).values())[1:] for name in names}
        self.output_row_bytes = 8 * sum(map(math.prod, self.row_shapes.values()))

    def _axes(self, name: str) -> dict[str, int]:
        sizes = {"n": self.rows, "K": self.atoms, "k": self.atoms, "p": self.width}
        return {"K'" if axis == "k" else axis: sizes[axis] for axis in _AXES[name]}

    def require_valid(
        self, devices: Devices, tick: Callable[[], None] = lambda: None, but: str | None = None
    ) -> None:
        for name, array in self.inputs.items():
            if name != but:
                require_valid(devices, name, array, _RULES.get(name, ValueRule.FINITE), tick)

    def choose_device(self, devices: Devices) -> tuple[Device, str]:
        few = f"{self.rows:,} rows are fewer than the {DEVICE_ROW_THRESHOLD:,} that pay for a GPU"
        return devices.choose_unless(few if self.rows < DEVICE_ROW_THRESHOLD else None)

    def take_outputs(self, given: Mapping[str, Any]) -> dict[str, Array]:
        outputs: dict[str, Array] = {}
        for name in self.row_shapes:
            outputs[name] = take_output(
                f"out.{name}", given[name], FLOAT64, self._axes(name), self.inputs | outputs
            )
        return outputs

    def allocate(self, device: Device) -> dict[str, Array]:
        return {
            name: device.array(name, (self.rows, *shape), "float64")
            for name, shape in self.row_shapes.items()
        }

    @property
    def chunk_rows(self) -> int:
        return max(1, CHUNK_BYTES // (self.output_row_bytes + 8 * self.atoms * self.width))

    def chunks(self, chunk_rows: int | None = None) -> Iterator[slice]:
        """At least one, so that even no rows have a path."""
        step = chunk_rows or self.chunk_rows
        for start in range(0, max(self.rows, 1), step):
            yield slice(start, min(start + step, self.rows))

    def part(self, rows: slice) -> Self:
        part = copy.copy(self)
        part.rows = rows.stop - rows.start
        part.inputs = {name: array[rows] for name, array in self.inputs.items()}
        return part

    def launch(self, device: Device, outputs: Mapping[str, Array]) -> Ledger:
        """Fills `outputs`, and returns the device's ledger."""
        with device.uncounted():
            device.prepare([self._kernel])
            overflowed = device.buffer("overflowed", 8)
            device.zero(overflowed, 8)
        # The host's lines are padded to the widest vector. A GPU keeps its own in shared memory.
        lines = self.atoms + 2 if isinstance(device, HostDevice) else 0
        scratch_doubles = lines * -(-self.width // 8) * 8
        workers = device.workers(self.rows, self.rows * self.atoms * (self.atoms + 8) * self.width)
        targets = {name: device.room_for(name, array) for name, array in outputs.items()}
        arguments = {
            **{name: device.borrow(name, array) for name, array in self.inputs.items()},
            **targets,
            "overflowed": overflowed,
            "scratch": device.buffer("scratch", 8 * scratch_doubles * workers),
            "scratch_doubles": scratch_doubles,
            "rows": self.rows,
            "atoms": self.atoms,
            "width": self.width,
            "inv_tau": self.inv_tau,
        }
        device.launch(self._kernel, arguments, workers)
        for name, array in outputs.items():
            device.deliver(targets[name], array)
        with device.uncounted():
            self._may_have_overflowed = bool(device.download(overflowed, np.uint64, 1)[0])
        return device.take_ledger()

    def overflow(self, devices: Devices, outputs: Mapping[str, Array]) -> tuple[str, int] | None:
        """After `launch`: the first result that is not finite, and its row."""
        for name, result in outputs.items() if self._may_have_overflowed else ():
            if first_fault(devices, result):
                return name, int(np.argwhere(~np.isfinite(to_host(result)))[0, 0])
        return None
