"""Checks and holds the weights and sizes of a Gated DeltaNet layer."""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from ..device.device import Array
from ..device.selection import Devices
from .arrays import BF16, refusal, take, to_float, whole_number
from .scan import require_valid

TAPS = 4
MOST_KEY_DIM = 512
MOST_VALUE_DIM = 2**16
CARRIED_DRAFTS = range(2, 5)


@dataclass(frozen=True, eq=False, repr=False)
class GdnLayer:
    """`conv_weight[conv_dim, 4]` in BF16, the oldest tap first; `A_log` and `dt_bias`, one for each
    value head, in float32 or BF16. The layer keeps float32 copies."""

    conv_weight: Array
    A_log: Array
    dt_bias: Array
    _: KW_ONLY
    key_heads: int = 16
    value_heads: int = 32
    key_dim: int = 128
    value_dim: int = 128

    def __post_init__(self) -> None:
        limits = {"key_dim": MOST_KEY_DIM, "value_dim": MOST_VALUE_DIM}
        for name in ("key_heads", "value_heads", *limits):
            size = whole_number(name, getattr(self, name), 1, limits.get(name))
            object.__setattr__(self, name, size)
        if self.value_heads % self.key_heads:
            raise refusal(
                "value_heads",
                f"is {self.value_heads}. Give a multiple of `key_heads`, {self.key_heads}.",
            )
        per_head = ("float32", *BF16), {"value_heads": self.value_heads}
        for name, (types, axes) in {
            "conv_weight": (BF16, {"conv_dim": self.conv_dim, "taps": TAPS}),
            "A_log": per_head,
            "dt_bias": per_head,
        }.items():
            values = to_float(take(name, getattr(self, name), types, axes), np.float32)
            require_valid(Devices("cpu"), name, values)
            values.flags.writeable = False
            object.__setattr__(self, name, values)

    @property
    def conv_dim(self) -> int:
        return 2 * self.key_heads * self.key_dim + self.value_heads * self.value_dim


def fits_carry_kernel(layer: GdnLayer) -> bool:
    """Whether a GPU can hold a head in registers, and move it 16 bytes at a time.

    The host keeps to the same rule, so that a pipeline's trace does not depend on its path.
    """
    return layer.key_dim <= 128 and layer.value_dim % 4 == 0
