"""Offers `row_jet` and its variants, which differentiate a softmax-gated reconstruction twice."""

from collections.abc import Iterator, Sequence
from enum import StrEnum
from typing import Any, Literal, NamedTuple

from ..device.device import Array, Device
from ..device.selection import Devices
from .arrays import TensorError, devices_for, refusal, whole_number
from .row_jet_launcher import Jets
from .scan import first_fault

Policy = Literal["auto", "cuda", "cpu"]


class SaeRowJetPath(StrEnum):
    """Where a kernel ran, as its launch reported."""

    DEVICE = "device"
    CPU = "cpu"


class SaeRowJetChannels(NamedTuple):
    value: Array
    """[n, p]"""
    first: Array
    """[n, K, p]"""
    second: Array
    """[n, K, K, p]"""
    path: SaeRowJetPath


class SaeRowGaussNewton(NamedTuple):
    value: Array
    """[n, p]"""
    gram: Array
    """[n, K, K]"""
    gradient: Array
    """[n, K], or None without residuals"""
    curvature: Array
    """[n, K, K], or None without residuals"""
    path: SaeRowJetPath


def row_jet(
    logits: Array,
    decoded: Array,
    inv_tau: float = 1.0,
    device: Policy = "auto",
    weights: Array | None = None,
    out: Sequence[Array] | None = None,
    *,
    threads: int | None = None,
) -> SaeRowJetChannels:
    """softmax(inv_tau * logits) @ decoded for each row, with two derivatives by the logits.

    All is float64: `logits[n, K]`, `decoded[n, K, p]`, and `weights[n]`, whose roots scale the
    derivatives. The results lie where `decoded` does, or in `out`: an earlier result, or the
    arrays (value, first, second).
    """
    jets = Jets("channels", logits, decoded, inv_tau, weights=weights)
    return SaeRowJetChannels(**_compute(jets, devices_for(device, threads), out))


def row_jet_gauss_newton(
    logits: Array,
    decoded: Array,
    inv_tau: float = 1.0,
    device: Policy = "auto",
    weights: Array | None = None,
    out: Sequence[Array] | None = None,
    *,
    residuals: Array | None = None,
    targets: Array | None = None,
    threads: int | None = None,
) -> SaeRowGaussNewton:
    """The channels of `row_jet`, summed over their columns without being built.

    gram = first @ first', gradient = first @ r and curvature = second @ r, where r is either
    `residuals[n, p]` or sqrt(weights) * (value - targets).
    """
    optional = {"weights": weights, "residuals": residuals, "targets": targets}
    jets = Jets("gauss_newton", logits, decoded, inv_tau, **optional)
    absent: dict[str, Any] = {"gradient": None, "curvature": None}
    return SaeRowGaussNewton(**absent | _compute(jets, devices_for(device, threads), out))


def row_jet_chunks(
    logits: Array,
    decoded: Array,
    inv_tau: float = 1.0,
    device: Policy = "auto",
    weights: Array | None = None,
    *,
    chunk_rows: int | None = None,
    threads: int | None = None,
) -> Iterator[tuple[slice, SaeRowJetChannels]]:
    """`row_jet` a few rows at a time, by default about 64 MiB: which rows, and their channels.

    All rows are checked at once, and count together towards `DEVICE_ROW_THRESHOLD`.
    """
    jets = Jets("channels", logits, decoded, inv_tau, weights=weights)
    step = None if chunk_rows is None else whole_number("chunk_rows", chunk_rows, 1)
    devices = devices_for(device, threads)
    jets.require_valid(devices)
    chosen, _ = jets.choose_device(devices)

    def channels(rows: slice) -> SaeRowJetChannels:
        part = jets.part(rows)
        outputs = part.allocate(devices.holding(jets.inputs["decoded"]))
        path = _launch(part, rows.start, devices, chosen, outputs)
        return SaeRowJetChannels(**outputs, path=path)

    return ((rows, channels(rows)) for rows in jets.chunks(step))


def _compute(jets: Jets, devices: Devices, out: Any) -> dict[str, Any]:
    device, _ = jets.choose_device(devices)
    if out is not None:
        outputs = jets.take_outputs(_by_name(out, list(jets.row_shapes)))
        jets.require_valid(devices)
        return outputs | {"path": _fill(jets, devices, device, outputs)}
    # New results can be thrown away, which spares reading `decoded` twice: whatever is not finite
    # there shows in `value`, even behind a gate of 0.
    jets.require_valid(devices, but="decoded")
    outputs = jets.allocate(devices.holding(jets.inputs["decoded"]))
    try:
        path = _fill(jets, devices, device, outputs)
    except TensorError:
        jets.require_valid(devices)  # what looked like an overflow may have come in
        raise
    if first_fault(devices, outputs["value"]):
        jets.require_valid(devices)
    return outputs | {"path": path}


def _by_name(out: Any, names: list[str]) -> dict[str, Any]:
    if all(hasattr(out, name) for name in names):
        return {name: getattr(out, name) for name in names}
    if not isinstance(out, tuple | list) or len(out) != len(names):
        raise refusal("out", f"must be an earlier result, or the arrays ({', '.join(names)}).")
    return dict(zip(names, out, strict=True))


def _fill(jets: Jets, devices: Devices, device: Device, outputs: dict[str, Array]) -> SaeRowJetPath:
    # What lies elsewhere passes through in chunks, so it need not fit the device's memory.
    in_place = all(map(device.holds, [*jets.inputs.values(), *outputs.values()]))
    (path,) = {
        _launch(
            jets.part(rows), rows.start, devices, device, {n: o[rows] for n, o in outputs.items()}
        )
        for rows in jets.chunks(jets.rows if in_place else None)
    }
    return path


def _launch(
    part: Jets, first_row: int, devices: Devices, device: Device, outputs: dict[str, Array]
) -> SaeRowJetPath:
    path = SaeRowJetPath(part.launch(device, outputs).path)
    if overflow := part.overflow(devices, outputs):
        name, row = overflow
        raise TensorError(
            f"The results overflow: `{name}` is not finite in row {first_row + row}. "
            "Scale the inputs down, or lower `inv_tau`."
        )
    return path
