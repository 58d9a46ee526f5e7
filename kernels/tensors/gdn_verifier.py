"""Offers `GdnVerifier`, which runs draft tokens through Gated DeltaNet layers and then keeps the
state of only those that were accepted."""

import contextlib
import functools
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple, NoReturn, TypeVar, cast

import numpy as np

from ..device.device import Array
from ..device.ledger import Ledger
from .arrays import (
    BF16,
    TensorError,
    devices_for,
    refusal,
    take,
    take_output,
    to_float,
    to_host,
    whole_number,
)
from .gdn_buffers import (
    MODES,
    MOST_CAPACITY,
    MOST_ITEMS,
    Call,
    Counts,
    GdnCarryBinding,
    LayerBuffers,
    SharedBuffers,
)
from .gdn_layer import CARRIED_DRAFTS, TAPS, GdnLayer
from .scan import first_fault, require_valid

Mode = Literal["lazy", "eager", "snapshot"]
Method = TypeVar("Method", bound=Callable[..., Any])


class GdnState(NamedTuple):
    state: Array
    """float32 [value_heads, key_dim, value_dim]"""
    window: Array
    """float32 [conv_dim, 4], the oldest input first"""


class GdnVerified(NamedTuple):
    output: Array
    """BF16 [batch, K, value_heads, value_dim]"""
    path: Literal["device", "cpu"]


class _Round(NamedTuple):
    slots: list[int]
    drafts: int
    layers: frozenset[int]


def _in_turn(method: Method) -> Method:
    """The layers share the buffers that describe a call, so threads must take turns."""

    @functools.wraps(method)
    def guarded(self: "GdnVerifier", *arguments: Any, **options: Any) -> Any:
        with self._lock:
            if self._torn:
                raise TensorError(
                    "An earlier call was cut short, so the state is unknown. Make a new verifier."
                )
            return method(self, *arguments, **options)

    return cast(Method, guarded)


class GdnVerifier:
    """The state of some layers for up to `slots` sequences, each of which starts at zero.

    A round is one `verify` of each layer, then one `commit`. Calls from threads take turns.
    """

    def __init__(
        self,
        layers: GdnLayer | Sequence[GdnLayer],
        slots: int,
        *,
        capacity: int = 8,
        device: Literal["auto", "cuda", "cpu"] = "auto",
        threads: int | None = None,
    ) -> None:
        layers = layers if isinstance(layers, Sequence) else [layers]
        if not layers or not all(isinstance(layer, GdnLayer) for layer in layers):
            raise refusal("layers", "must be a GdnLayer, or a list of them.")
        heads = max(layer.value_heads for layer in layers)
        self._slots = whole_number("slots", slots, 1, MOST_ITEMS // heads)
        capacity = whole_number("capacity", capacity, max(CARRIED_DRAFTS), MOST_CAPACITY)
        self._devices = devices_for(device, threads)
        self._device, _ = self._devices.choose_unless(None)
        self._shared = SharedBuffers(self._device, self._slots)
        self._layers = [
            LayerBuffers(self._device, layer, number, capacity, self._shared)
            for number, layer in enumerate(layers)
        ]
        self._round: _Round | None = None
        self._lock = threading.RLock()
        self._torn = False
        self._settle()

    def __reduce__(self) -> NoReturn:
        """The launches hold addresses, which a copy would go on using."""
        raise TypeError(
            "A GdnVerifier cannot be copied or pickled. Use `read_state` and `write_state`."
        )

    @property
    def bindings(self) -> tuple[GdnCarryBinding, ...]:
        """Each layer's buffers, to look at and never to write."""
        return tuple(layer.binding for layer in self._layers)

    @_in_turn
    def verify(
        self,
        slots: Iterable[int],
        x: Array,
        a: Array,
        b: Array,
        *,
        layer: int = 0,
        mode: Mode = "lazy",
        out: Array | None = None,
    ) -> GdnVerified:
        """Runs K drafts of each slot's sequence through one layer, and keeps none of them yet.

        `x[batch, K, conv_dim]` and `a` and `b[batch, K, value_heads]` are BF16. The output lies
        where `x` does, or in `out`.
        """
        buffers, batch = self._layer(layer), self._batch(_ordered("slots", slots))
        if not isinstance(mode, str) or mode not in MODES:
            raise refusal("mode", f"is {mode!r}. Use `lazy`, `eager` or `snapshot`.")
        inputs, out = self._tensors(buffers.layer, len(batch), x, a, b, out)
        drafts = inputs["x"].shape[1]
        opened = self._require_same_round(batch, drafts, layer)
        for name, array in inputs.items():
            require_valid(self._devices, name, array)

        device = self._device
        borrowed = [device.borrow(name, array) for name, array in inputs.items()]
        output = device.room_for("output", out)
        x_at, a_at, b_at = (buffer.address for buffer in borrowed)
        call = Call(x_at, a_at, b_at, output.address, len(batch), drafts, MODES.index(mode))
        buffers.prepare(call)
        with self._changing():
            if not opened.layers:
                self._stage(batch)
            buffers.verify(batch, call)
            self._round = opened._replace(layers=opened.layers | {layer})
        device.deliver(output, out)
        path = self._note_launches()
        self._require_finite(out, batch)
        return GdnVerified(out, path)

    @_in_turn
    def commit(self, slots: Iterable[int], accepted: Iterable[int]) -> None:
        """Keeps the first `accepted` drafts of each sequence, in every layer."""
        batch, opened = self._batch(_ordered("slots", slots)), self._round
        if opened is None:
            raise TensorError("There is no verify to commit. Call `verify` first.")
        if missing := set(range(len(self._layers))) - opened.layers:
            raise TensorError(f"Layer {min(missing)} has no verify to commit. Verify every layer.")
        self._require_same_slots(batch, opened)
        verdicts = _numbers("accepted", _ordered("accepted", accepted), 1, opened.drafts)
        if len(verdicts) != len(batch):
            raise refusal(
                "accepted",
                f"has {len(verdicts)} verdicts. Give one for each of the {len(batch)} slots.",
            )
        self._device.write(self._shared.buffers["accepted"], np.array(verdicts, np.uint32))
        with self._changing():
            for layer in self._layers:
                layer.commit(len(batch))
            self._round = None
        self._note_launches()

    @_in_turn
    def flush(self, slots: Iterable[int] | None = None) -> None:
        """Folds the pending rows of these slots, or of all, into their state."""
        batch = self._batch(range(self._slots) if slots is None else slots)
        self._require_committed("flush")
        self._stage(batch)
        with self._changing():
            for layer in self._layers:
                layer.flush(batch)
        self._settle()
        self._note_launches()

    @_in_turn
    def release(self, slots: Iterable[int]) -> None:
        """Forgets these slots' sequences, so that the next start at zero."""
        batch = self._batch(slots)
        self._require_committed("release a slot")
        with self._changing():
            for layer in self._layers:
                for slot in batch:
                    layer.clear(slot)
        self._settle()

    @_in_turn
    def read_state(self, slot: int, *, layer: int = 0) -> GdnState:
        """Flushes the slot, and returns NumPy copies."""
        buffers, slot = self._layer(layer), whole_number("slot", slot, 0, self._slots - 1)
        self._require_committed("read the state")
        self.flush([slot])
        state, window = (
            self._device.download(part, np.float32, part.size // 4)
            for part in (buffers.of_slot(name, slot) for name in GdnState._fields)
        )
        sizes = buffers.layer
        return GdnState(
            state.reshape(sizes.value_heads, sizes.key_dim, sizes.value_dim),
            window.reshape(TAPS, sizes.conv_dim).T.copy(),
        )

    @_in_turn
    def write_state(self, slot: int, state: Array, window: Array, *, layer: int = 0) -> None:
        """Starts a slot from a state, such as that after a prompt, in place of what it held."""
        buffers, slot = self._layer(layer), whole_number("slot", slot, 0, self._slots - 1)
        self._require_committed("write the state")
        given = {
            name: to_host(take(name, value, ["float32"], state_axes(buffers.layer)[name]))
            for name, value in GdnState(state, window)._asdict().items()
        }
        for name, array in given.items():
            require_valid(self._devices, name, array)
        with self._changing():
            buffers.clear(slot)
            self._device.write(buffers.of_slot("state", slot), given["state"])
            self._device.write(buffers.of_slot("window", slot), given["window"].T)
        self._settle()

    @contextlib.contextmanager
    def _changing(self) -> Iterator[None]:
        """Stays torn after Ctrl-C or a failed launch: a retry could fold the same rows twice."""
        self._torn = True
        yield
        self._torn = False

    def _settle(self) -> None:
        """Waits for a GPU's queued copies and zeroing: the next call may use another stream."""
        with self._device.uncounted():
            self._device.download(self._shared.buffers["counts"], np.uint8, 1)

    def _note_launches(self) -> Literal["device", "cpu"]:
        """Empties the ledger, which a long-lived verifier would fill for ever."""
        return self._device.take_ledger().path

    def _require_finite(self, output: Array, batch: list[int]) -> None:
        if first_fault(self._devices, output):
            finite = np.isfinite(to_float(output)).reshape(len(batch), -1).all(axis=1)
            raise TensorError(
                f"The output overflows for slots {np.array(batch)[~finite].tolist()}. Finish the "
                "round, release them, and scale `x`, `conv_weight` or the starting state down."
            )

    def _layer(self, number: Any) -> LayerBuffers:
        return self._layers[whole_number("layer", number, 0, len(self._layers) - 1)]

    def _batch(self, slots: Any) -> list[int]:
        batch = _numbers("slots", slots, 0, self._slots - 1)
        if not batch:
            raise refusal("slots", "is empty. Give at least one.")
        if len(set(batch)) < len(batch):
            ((slot, _),) = Counter(batch).most_common(1)
            raise refusal("slots", f"has slot {slot} twice. A batch takes each sequence once.")
        return batch

    def _tensors(
        self, layer: GdnLayer, batch: int, x: Any, a: Any, b: Any, out: Any
    ) -> tuple[dict[str, Array], Array]:
        x = take("x", x, BF16, {"batch": batch, "K": None, "conv_dim": layer.conv_dim})
        if x.shape[1] == 0:
            raise refusal("x", "has no drafts. Give at least one for each slot.")
        if batch * x.shape[1] > MOST_ITEMS:
            raise refusal("x", f"has over {MOST_ITEMS:,} drafts in all. Verify fewer at once.")
        axes = {"batch": batch, "K": x.shape[1], "value_heads": layer.value_heads}
        inputs = {"x": x, "a": take("a", a, BF16, axes), "b": take("b", b, BF16, axes)}
        axes["value_dim"] = layer.value_dim
        if out is None:
            return inputs, self._devices.holding(x).array("output", tuple(axes.values()), x.dtype)
        return inputs, take_output("out", out, BF16, axes, inputs)

    def _stage(self, batch: list[int]) -> None:
        self._device.write(self._shared.buffers["slot_tab"], np.array(batch, np.uint32))

    def _require_same_round(self, batch: list[int], drafts: int, layer: int) -> _Round:
        opened = self._round or _Round(batch, drafts, frozenset())
        if layer in opened.layers:
            raise TensorError(f"Layer {layer} has a verify that awaits its verdict. Commit first.")
        self._require_same_slots(batch, opened)
        if drafts != opened.drafts:
            raise refusal(
                "x", f"has {drafts} drafts. Every layer of this round takes {opened.drafts}."
            )
        return opened

    def _require_same_slots(self, batch: list[int], opened: _Round) -> None:
        if batch != opened.slots:
            raise refusal(
                "slots", f"is {batch}. Give those of this round's verify, in order: {opened.slots}."
            )

    def _require_committed(self, action: str) -> None:
        if self._round is not None:
            raise TensorError(f"A verify awaits its verdict. Commit it before you {action}.")


class ObservedVerifier(GdnVerifier):
    """Keeps the evidence that a trace is made of."""

    def _note_launches(self) -> Literal["device", "cpu"]:
        return self._device.ledger.path

    def _require_finite(self, output: Array, batch: list[int]) -> None:
        """The stage looks itself, since it can name the round."""

    def observe(self) -> tuple[Ledger, Counts, int]:
        """What the device and the kernels counted since the last call, and the pending rows."""
        device, counters = self._device, self._shared.buffers["counts"]
        with device.uncounted():
            counts = Counts(*device.download(counters, np.uint64, len(Counts._fields)).tolist())
            device.zero(counters, counters.size)
            pending = sum(
                int(device.download(layer.buffers["pend"], np.uint32, self._slots).sum())
                for layer in self._layers
            )
        return device.take_ledger(), counts, pending


def state_axes(layer: GdnLayer) -> dict[str, dict[str, int]]:
    state = {name: getattr(layer, name) for name in ("value_heads", "key_dim", "value_dim")}
    return {"state": state, "window": {"conv_dim": layer.conv_dim, "taps": TAPS}}


def _ordered(name: str, values: Any) -> Any:
    """For numbers that go by batch position. A mapping would give its keys, and a set any order."""
    if isinstance(values, Mapping | set | frozenset):
        raise refusal(name, f"is a {type(values).__name__}. Give a list, in the batch's order.")
    return values


def _numbers(name: str, values: Any, least: int, most: int) -> list[int]:
    values = values.tolist() if hasattr(values, "tolist") else values
    if not isinstance(values, Iterable):
        raise refusal(name, f"is {values!r}. Give a list of whole numbers.")
    values = list(values)
    if all(type(value) is int and least <= value <= most for value in values):
        return values
    return [whole_number(f"{name}[{at}]", value, least, most) for at, value in enumerate(values)]
