"""Reads and checks a layer of a `gdn_verify` stage: its weights, tokens and starting states."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from ml_dtypes import bfloat16
from numpy.typing import NDArray

from ...kernels.device.selection import Devices
from ...kernels.tensors.arrays import refusal, take
from ...kernels.tensors.gdn_layer import GdnLayer
from ...kernels.tensors.gdn_verifier import state_axes
from ...kernels.tensors.scan import require_valid
from ...schemas.errors import Setting
from ...schemas.settings.tensors import GdnVerifySettings, TensorSource
from .columns import Tensors
from .rounds import Schedule
from .sources import blaming, read_source

_REQUIRED = {
    **dict.fromkeys(["x", "a", "b", "conv_weight"], np.dtype(bfloat16)),
    **dict.fromkeys(["A_log", "dt_bias"], np.dtype(np.float32)),
}
_TYPES = _REQUIRED | dict.fromkeys(["state", "window"], np.dtype(np.float32))


class LayerInputs(NamedTuple):
    layer: GdnLayer
    tokens: Tensors
    """`x`, `a` and `b`, a row for each token."""
    starts: Tensors
    """`state` and `window`, a row for each sequence; or nothing."""


def layer_sources(
    settings: GdnVerifySettings, number: int
) -> dict[str, tuple[TensorSource, Setting]]:
    layer, sources = settings.layers[number], {}
    for name in _TYPES:
        if source := getattr(layer, name):
            sources[name] = source, ("layers", number, name)
        elif name in _REQUIRED:
            sources[name] = TensorSource(path=layer.path, name=name), ("layers", number, "path")
    return sources


def read_layer(
    settings: GdnVerifySettings,
    number: int,
    inputs: Mapping[str, pa.Table],
    schedule: Schedule,
    tick: Callable[[], None],
) -> LayerInputs:
    sources = layer_sources(settings, number)
    with blaming(sources, ("layers", number)):
        tensors = {
            name: _converted(name, read_source(source, name, at, inputs), settings.allow_rounding)
            for name, (source, at) in sources.items()
        }
        weights = tensors["conv_weight"]
        layer = GdnLayer(
            weights[:, 0] if weights.shape[1:] == (1, 4) else weights,  # as a Conv1d keeps them
            tensors["A_log"],
            tensors["dt_bias"],
            **settings.layers[number].model_dump(
                include={"key_heads", "value_heads", "key_dim", "value_dim"}
            ),
        )

        def checked(axes: Mapping[str, Mapping[str, int]], rows: Mapping[str, int]) -> Tensors:
            given = {name: tensors[name] for name in axes if name in tensors}
            for name, tensor in given.items():
                take(name, tensor, [_TYPES[name].name], {**rows, **axes[name]})
                require_valid(Devices("cpu", settings.threads), name, tensor, tick=tick)
            return given

        gates = {"value_heads": layer.value_heads}
        token_axes = {"x": {"conv_dim": layer.conv_dim}, "a": gates, "b": gates}
        return LayerInputs(
            layer,
            checked(token_axes, {"drafts of all rounds": schedule.tokens}),
            checked(state_axes(layer), {"sequences": len(schedule.sequences)}),
        )


def _converted(name: str, tensor: NDArray[Any], allow_rounding: bool) -> NDArray[Any]:
    """Neither `.npy` nor Parquet has BF16, so a wider type will do where it loses nothing."""
    wanted = _TYPES[name]
    if tensor.dtype.type is np.uint16:
        tensor = tensor.astype(np.uint16, copy=False).view(bfloat16)  # in either byte order
    if tensor.dtype == wanted:
        return tensor
    with np.errstate(all="ignore"):
        converted = tensor.astype(wanted)
        changed = (converted.astype(np.float64) != tensor) & ~np.isnan(tensor)
    if changed.any() and not allow_rounding:
        at = np.unravel_index(changed.argmax(), tensor.shape)
        raise refusal(
            name,
            f"holds {tensor[at]} at {[int(index) for index in at]}, which {wanted} would round. "
            f"Save it as {wanted}, or add `allow_rounding: true` to the stage.",
        )
    return converted
