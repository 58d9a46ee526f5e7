"""The `row_jet` stage differentiates a gated reconstruction, a chunk of rows at a time."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...kernels.device.selection import Devices
from ...kernels.tensors.row_jet_launcher import Jets
from ...kernels.tensors.scan import first_fault
from ...schemas.errors import InputError, Setting
from ...schemas.settings.stage import values_of_type
from ...schemas.settings.tensors import RowJetSettings, TensorSource
from ...schemas.traces.tensors import RowJetRow
from ..base.context import MAIN_OUTPUT, StageContext, StageResult
from ..base.kinds import StageKind
from ..base.publication import check_destination
from ..chain.observation import launch_fields
from ..tensors.columns import Tensors, tensor_table
from ..tensors.formats import writing
from ..tensors.newton import fit_logits
from ..tensors.pacing import paced_progress
from ..tensors.sources import blaming, check_source, read_source

MOST_TABLE_BYTES = 2**31
NEWTON_STEPS = 20
FIT_CHUNK_ROWS = 4096  # NumPy solves a chunk's systems in one call, which cannot be interrupted


def _sources(settings: RowJetSettings) -> dict[str, tuple[TensorSource, Setting]]:
    return {str(at[0]): (source, at) for at, source in values_of_type(settings, TensorSource)}


def reads(settings: RowJetSettings) -> list[Path]:
    return [source.path for source, _ in _sources(settings).values() if source.path]


def check(settings: RowJetSettings) -> Collection[str]:
    for name, (source, setting) in _sources(settings).items():
        check_source(source, name, setting)
    if settings.path:
        check_destination(settings.path, ("path",))
        if settings.path.resolve() in [path.resolve() for path in reads(settings)]:
            raise InputError(f"{settings.path} is an input too. Choose another path.", ("path",))
    return [*([] if settings.path else [MAIN_OUTPUT]), *(["steps"] * (settings.emit == "fit"))]


def run(
    settings: RowJetSettings, inputs: Mapping[str, pa.Table], context: StageContext
) -> StageResult:
    sources = _sources(settings)
    tensors = {
        name: _widened(read_source(source, name, setting, inputs))
        for name, (source, setting) in sources.items()
    }
    with blaming(sources):
        work = _Work(settings, tensors, context)
    tables = {}
    if settings.path:
        path, rows = settings.path, work.jets.rows
        with (
            context.publication.drafting(path, rows) as file,
            writing(file, path.suffix, rows) as append,
        ):
            for chunk in work.chunks():
                append(chunk)
    else:
        tables[MAIN_OUTPUT] = pa.concat_tables(map(tensor_table, work.chunks()))
    if settings.emit == "fit":
        tables["steps"] = pa.table({"step": range(len(work.errors)), "error": work.errors})
    return StageResult(tables)


def _widened(tensor: NDArray[Any]) -> NDArray[Any]:
    """Whole numbers, as a column of weights may well be, and the other byte order."""
    swapped = tensor.dtype == np.dtype(np.float64).newbyteorder()
    return tensor.astype(np.float64) if swapped or tensor.dtype.kind in "iu" else tensor


class _Work:
    """Checks the tensors and chooses a device, and then launches and traces each chunk."""

    def __init__(self, settings: RowJetSettings, tensors: Tensors, context: StageContext) -> None:
        self._settings, self._context = settings, context
        self._progress = paced_progress(context)
        emit = "channels" if settings.emit == "channels" else "gauss_newton"
        self.jets = jets = Jets(emit, inv_tau=settings.inv_tau, **tensors)
        fit_row_bytes = 8 * (jets.atoms + jets.width + 1)
        size = jets.rows * (fit_row_bytes if settings.emit == "fit" else jets.output_row_bytes)
        if settings.path is None and size > MOST_TABLE_BYTES:
            raise InputError(
                f"The result would be {size / 2**30:.1f} GiB, and a table lies in memory. "
                "Stream it to a file: add `path: out/jets.safetensors`.",
                (),
            )
        self._devices = devices = Devices(context.device, settings.threads)
        jets.require_valid(devices, lambda: self._progress("checking the inputs"))
        self._host = devices.holding(jets.inputs["decoded"])
        self._device, self._reason = jets.choose_device(devices)
        self.errors = np.zeros(1 + (settings.steps or NEWTON_STEPS))

    def chunks(self) -> Iterator[Tensors]:
        fits, jets = self._settings.emit == "fit", self.jets
        chunk_rows = min(FIT_CHUNK_ROWS, jets.chunk_rows) if fits else None
        for rows in jets.chunks(self._settings.chunk_rows or chunk_rows):
            part = jets.part(rows)
            tensors = self._fit(part, rows) if fits else self._launch(part, rows, 0)
            yield {"row": np.arange(rows.start, rows.stop), **tensors}

    def _fit(self, part: Jets, rows: slice) -> Tensors:
        logits, targets = part.inputs["logits"], part.inputs["targets"]
        weights = part.inputs.get("weights", 1.0)
        part.inputs["decoded"] = self._device.keep("decoded", part.inputs["decoded"])

        def evaluate(logits: NDArray[Any], step: int) -> Tensors:
            part.inputs["logits"] = logits
            fused = self._launch(part, rows, step)
            with np.errstate(all="ignore"):
                error = weights * ((fused["value"] - targets) ** 2).sum(axis=1)
            self._require_finite({"error": error}, rows)
            return {**fused, "error": error}

        fit = fit_logits(logits, len(self.errors) - 1, evaluate)
        self.errors += fit.errors
        return fit.tensors

    def _launch(self, part: Jets, rows: slice, step: int) -> Tensors:
        self._progress(f"row {rows.start:,} of {self.jets.rows:,}")
        outputs = part.allocate(self._host)
        ledger = part.launch(self._device, outputs)
        row = RowJetRow(
            path_reason=self._reason,
            emit=self._settings.emit,
            newton_step=step,
            first_row=rows.start,
            rows=part.rows,
            input_rows=self.jets.rows,
            atoms=part.atoms,
            width=part.width,
            **launch_fields(ledger),
        )
        self._context.rounds += 1
        self._context.trace(row, self._context.rounds)
        self._require_finite(outputs, rows)
        return outputs

    def _require_finite(self, results: Tensors, rows: slice) -> None:
        for name, result in results.items():
            if first_fault(self._devices, result):
                row = rows.start + np.argwhere(~np.isfinite(result))[0, 0]
                raise InputError(
                    f"The results overflow: `{name}` is not finite in row {row} (from 0). "
                    "Scale the inputs down, or lower `inv_tau`.",
                    (),
                )


KIND = StageKind(
    RowJetSettings,
    run,
    check=check,
    reads=reads,
    reusable=lambda settings: settings.path is None,
    writes=lambda settings: settings.path,
)
