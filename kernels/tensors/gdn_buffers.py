"""Keeps a Gated DeltaNet layer's buffers on a device, and launches gdn.h's kernels over them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..device.device import Arguments, Array, Buffer, Device, Graph, Kernel, buffer_of, on_gpu
from .gdn_layer import CARRIED_DRAFTS, TAPS, GdnLayer, fits_carry_kernel

MODES = ("lazy", "eager", "snapshot")
MOST_CAPACITY = 64
MOST_ITEMS = 2**31 - 1
"""The kernels count the heads and the drafts of a batch in 32 bits."""

GDN_FIELDS = (
    *("call", "state", "window", "conv_weight", "a_log", "dt_bias"),
    *("flag", "stash", "pend", "slot_tab", "conv_stash", "conv_tab"),
    *("tokens", "snapshots", "draft_inputs", "accepted", "counts"),
    *("key_heads", "value_heads", "key_dim", "value_dim", "capacity", "workers"),
)
CONVOLVE = Kernel("gdn_convolution", "gdn_convolve", GDN_FIELDS, 64)
RESTORE_WINDOWS = Kernel("gdn_convolution", "gdn_restore_windows", GDN_FIELDS, 64)
CARRY = Kernel("gdn_recurrence", "gdn_carry", GDN_FIELDS, 256)
SNAPSHOT = Kernel("gdn_recurrence", "gdn_snapshot", GDN_FIELDS, 256)
SNAPSHOT_ANY_SHAPE = Kernel("gdn_recurrence", "gdn_snapshot_any_shape", GDN_FIELDS, 256)
RESTORE_STATES = Kernel("gdn_recurrence", "gdn_restore_states", GDN_FIELDS, 256)
COMMIT = Kernel("gdn_recurrence", "gdn_commit", GDN_FIELDS, 32)
KERNELS = (CONVOLVE, RESTORE_WINDOWS, CARRY, SNAPSHOT, SNAPSHOT_ANY_SHAPE, RESTORE_STATES, COMMIT)


class Call(NamedTuple):
    """What changes from one verify to the next: four addresses, and three numbers."""

    x: int = 0
    a: int = 0
    b: int = 0
    output: int = 0
    batch: int = 0
    drafts: int = 0
    mode: int = MODES.index("eager")


class Counts(NamedTuple):
    """As the kernels counted them, over sequences and layers."""

    engaged: int
    declined: int
    committed_rows: int
    folded_rows: int
    replayed_rows: int
    write_backs: int
    state_bytes_moved: int


@dataclass(frozen=True, eq=False, repr=False)
class GdnCarryBinding:
    """One layer's carry buffers. They are set before any graph is captured, and never move."""

    flag: Array
    """uint32 per batch position: 0 declined, 1 verified with rows pending, 2 written back."""
    stash: Array
    """float32 [slots, seq_floats]: for each row and value head, u, g and k."""
    seq_floats: int
    pend: Array
    """uint32 per slot: accepted rows that are not yet folded."""
    slot_tab: Array
    """uint32 per batch position: its slot. All layers share this buffer."""
    conv_stash: Array
    """BF16 bits, as uint16 [slots, conv_seq_elems]: each row's raw input."""
    conv_seq_elems: int
    conv_tab: Array
    """float32 [batch position, 4, conv_dim]: the window with its pending rows folded in."""


def _shown(array: Array) -> Array:
    """The kernels trust these buffers, so a caller gets them read-only where the library can."""
    return array if on_gpu(array) else np.broadcast_to(array, array.shape)


class SharedBuffers:
    """What the layers of one verifier have in common."""

    def __init__(self, device: Device, slots: int) -> None:
        device.prepare(KERNELS)
        slot_tab = device.zeros("slot_tab", (slots,), np.uint32)
        self.slot_tab = _shown(slot_tab)
        self.buffers = {
            "slot_tab": buffer_of("slot_tab", slot_tab),
            "call": device.buffer("call", 8 * len(Call._fields)),
            "accepted": device.buffer("accepted", 4 * slots),
            "counts": device.buffer("counts", 8 * len(Counts._fields)),
        }
        device.zero(self.buffers["counts"], self.buffers["counts"].size)


class LayerBuffers:
    """One layer's state for every slot. It chooses between the carry and the snapshot kernels."""

    def __init__(
        self, device: Device, layer: GdnLayer, number: int, capacity: int, shared: SharedBuffers
    ) -> None:
        self.layer = layer
        self._device, self._number = device, number
        self._slots = slots = shared.slot_tab.size
        self._state_floats = layer.value_heads * layer.key_dim * layer.value_dim
        self._token_floats = layer.conv_dim + 2 * layer.value_heads
        seq_floats = capacity * layer.value_heads * (layer.value_dim + 1 + layer.key_dim)
        bound = {
            "flag": device.zeros("flag", (slots,), np.uint32),
            "stash": device.zeros("stash", (slots, seq_floats), np.float32),
            "pend": device.zeros("pend", (slots,), np.uint32),
            "conv_stash": device.zeros("conv_stash", (slots, capacity * layer.conv_dim), np.uint16),
            "conv_tab": device.zeros("conv_tab", (slots, TAPS, layer.conv_dim), np.float32),
        }
        self.binding = GdnCarryBinding(
            **{name: _shown(array) for name, array in bound.items()},
            seq_floats=seq_floats,
            slot_tab=shared.slot_tab,
            conv_seq_elems=capacity * layer.conv_dim,
        )
        floats = {
            "state": self._state_floats,
            "window": TAPS * layer.conv_dim,
            "tokens": max(CARRIED_DRAFTS) * self._token_floats,
        }
        own = {name: device.zeros(name, (slots, size), np.float32) for name, size in floats.items()}
        weights = {
            "conv_weight": layer.conv_weight.T,
            "a_log": layer.A_log,
            "dt_bias": layer.dt_bias,
        }
        self.buffers = {
            **shared.buffers,
            **{name: buffer_of(name, array) for name, array in (bound | own).items()},
            **{name: device.upload(f"{name} {number}", array) for name, array in weights.items()},
        }
        self._arguments: Arguments = {
            **self.buffers,
            "key_heads": layer.key_heads,
            "value_heads": layer.value_heads,
            "key_dim": layer.key_dim,
            "value_dim": layer.value_dim,
            "capacity": capacity,
        }
        self._graph: Graph | None = None
        self._declined: Arguments | None = None
        self._unflushed: set[int] = set()

    def of_slot(self, name: str, slot: int) -> Buffer:
        size = self.buffers[name].size // self._slots
        return self.buffers[name].part(slot * size, size)

    def prepare(self, call: Call) -> None:
        """Chooses the kernel and finds its memory, which may fail, before any state changes."""
        self._declined = None
        carried = call.drafts in CARRIED_DRAFTS and fits_carry_kernel(self.layer)
        if not carried or MODES[call.mode] == "snapshot":
            self._declined = {**self._arguments, **self._snapshot_room(call.batch * call.drafts)}

    def verify(self, slots: list[int], call: Call) -> None:
        """The call must be prepared, and `slot_tab` hold the slots."""
        if self._declined is None:
            self._carry(call)
            self._unflushed.update(slots)
            return
        self.flush(slots)
        self._announce(call._replace(mode=MODES.index("snapshot")))
        self._launch(CONVOLVE, self._declined, call.batch)
        kernel = SNAPSHOT if fits_carry_kernel(self.layer) else SNAPSHOT_ANY_SHAPE
        self._launch(kernel, self._declined, call.batch)

    def commit(self, batch: int) -> None:
        """`accepted` must hold the verdicts, and `call` the batch that was verified."""
        if self._declined:
            self._launch(RESTORE_WINDOWS, self._declined, batch)
            self._launch(RESTORE_STATES, self._declined, batch)
        self._launch(COMMIT, self._arguments, batch)

    def flush(self, slots: list[int]) -> None:
        """An eager verify of no drafts. `slot_tab` must hold the slots."""
        if self._unflushed.isdisjoint(slots):
            return
        self._carry(Call(batch=len(slots)))
        self._launch(COMMIT, self._arguments, len(slots))
        self._unflushed.difference_update(slots)

    def clear(self, slot: int) -> None:
        for name in ("state", "window", "pend"):
            part = self.of_slot(name, slot)
            self._device.zero(part, part.size)
        self._unflushed.discard(slot)

    def _carry(self, call: Call) -> None:
        if self._graph is None:
            self._graph = self._device.capture(
                [
                    (kernel, self._arguments, self._workers(kernel, self._slots))
                    for kernel in (CONVOLVE, CARRY)
                ]
            )
        self._announce(call)
        self._device.replay(self._graph)

    def _announce(self, call: Call) -> None:
        self._device.write(self.buffers["call"], np.array(call, np.uint64))

    def _snapshot_room(self, tokens: int) -> dict[str, Buffer]:
        sizes = {
            "snapshots": 4 * self._state_floats,
            "tokens": 4 * self._token_floats,
            "draft_inputs": 2 * self.layer.conv_dim,
        }
        return {
            name: self._device.buffer(f"{name} {self._number}", tokens * size)
            for name, size in sizes.items()
        }

    def _launch(self, kernel: Kernel, arguments: Arguments, batch: int) -> None:
        self._device.launch(kernel, arguments, self._workers(kernel, batch))

    def _workers(self, kernel: Kernel, batch: int) -> int:
        layer = self.layer
        if kernel is COMMIT:
            return self._device.workers(-(-batch // COMMIT.block_threads), batch)
        if kernel in (CONVOLVE, RESTORE_WINDOWS):
            blocks = -(-batch * (2 * layer.key_heads + layer.value_heads) // 2)  # of two warps
            return self._device.workers(blocks, 32 * batch * layer.conv_dim)
        return self._device.workers(batch * layer.value_heads, 4 * batch * self._state_floats)
