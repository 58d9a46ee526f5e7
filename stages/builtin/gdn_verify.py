"""The `gdn_verify` stage replays a table of speculative rounds through Gated DeltaNet layers."""

from collections import defaultdict
from collections.abc import Collection, Mapping

import numpy as np
import pyarrow as pa
from ml_dtypes import bfloat16

from ...kernels.device.host import HostDevice
from ...kernels.device.selection import Devices
from ...kernels.tensors.gdn_verifier import ObservedVerifier, state_axes
from ...kernels.tensors.scan import first_fault
from ...schemas.errors import InputError
from ...schemas.settings.tensors import GdnVerifySettings
from ...schemas.traces.tensors import GdnCarryRow
from ..base.context import StageContext, StageResult
from ..base.kinds import StageKind
from ..chain.observation import launch_fields
from ..tensors.columns import tensor_table
from ..tensors.gdn_inputs import LayerInputs, layer_sources, read_layer
from ..tensors.pacing import paced_progress
from ..tensors.rounds import Schedule, Turn, read_schedule
from ..tensors.sources import check_source


def check(settings: GdnVerifySettings) -> Collection[str]:
    for number in range(len(settings.layers)):
        for name, (source, setting) in layer_sources(settings, number).items():
            check_source(source, name, setting)
    return ["outputs", "states"]


def run(
    settings: GdnVerifySettings, inputs: Mapping[str, pa.Table], context: StageContext
) -> StageResult:
    progress = paced_progress(context)
    schedule = read_schedule(inputs[settings.rounds], settings.rounds)
    layers = [
        read_layer(settings, number, inputs, schedule, lambda: progress("checking the inputs"))
        for number in range(len(settings.layers))
    ]
    state_floats = sum(each.value_heads * each.key_dim * each.value_dim for each, _, _ in layers)
    device, reason = Devices(context.device).choose(schedule.tokens * state_floats)
    replay = _Replay(settings, schedule, layers, on_host=isinstance(device, HostDevice))
    last_rounds = schedule.last_rounds()
    for at, turns in enumerate(schedule.rounds):
        progress(f"round {at + 1:,} of {len(schedule.rounds):,}")
        replay.play(at + 1, turns)
        replay.finish([turn.sequence for turn in turns if last_rounds[turn.sequence] == at])
        ledger, counts, pending = replay.verifier.observe()
        row = GdnCarryRow(
            path_reason=reason,
            layers=len(layers),
            sequences=len(turns),
            tokens=sum(turn.drafts for turn in turns),
            accepted=sum(turn.accepted for turn in turns),
            graph_captures=ledger.graph_captures,
            graph_replays=ledger.graph_replays,
            pending_rows=pending,
            **counts._asdict(),
            **launch_fields(ledger),
        )
        context.trace(row, at + 1)
    return StageResult(replay.tables())


class _Replay:
    """Plays the rounds through a verifier. Each sequence has a slot from its first to its last."""

    def __init__(
        self,
        settings: GdnVerifySettings,
        schedule: Schedule,
        layers: list[LayerInputs],
        on_host: bool,
    ) -> None:
        self._settings, self._schedule, self._layers = settings, schedule, layers
        self._host = Devices("cpu", settings.threads)
        self._free = list(range(schedule.most_alive()))
        self._slots: dict[int, int] = {}
        self.verifier = ObservedVerifier(
            [each.layer for each in layers],
            len(self._free),
            capacity=settings.capacity,
            device="cpu" if on_host else "cuda",
            threads=settings.threads,
        )
        self._rounds = np.zeros(schedule.tokens, np.int64)
        self._outputs = {
            f"output_{number}": np.empty(
                (schedule.tokens, each.value_heads, each.value_dim), bfloat16
            )
            for number, (each, _, _) in enumerate(layers)
        }
        self._states = {
            f"{name}_{number}": np.empty((len(schedule.sequences), *axes.values()), np.float32)
            for number, each in enumerate(layers)
            for name, axes in state_axes(each.layer).items()
        }

    def play(self, round_: int, turns: list[Turn]) -> None:
        """A batch has one K, so a round is as many batches as it has counts of drafts."""
        batches: dict[int, list[Turn]] = defaultdict(list)
        for turn in turns:
            batches[turn.drafts].append(turn)
        for drafts, batch in batches.items():
            slots = [self._slot_of(turn.sequence) for turn in batch]
            tokens = np.add.outer([turn.first_token for turn in batch], np.arange(drafts))
            self._rounds[tokens] = round_
            for number, each in enumerate(self._layers):
                x, a, b = (tensor[tokens] for tensor in each.tokens.values())
                verified = self.verifier.verify(
                    slots, x, a, b, layer=number, mode=self._settings.mode
                )
                self._outputs[f"output_{number}"][tokens] = verified.output
                if first_fault(self._host, verified.output):
                    raise InputError(
                        f"The output overflows in round {round_}. "
                        "Scale `x`, `conv_weight` or the starting state down.",
                        ("layers", number),
                    )
            self.verifier.commit(slots, [turn.accepted for turn in batch])

    def finish(self, sequences: list[int]) -> None:
        if not sequences:
            return
        slots = [self._slots.pop(sequence) for sequence in sequences]
        self.verifier.flush(slots)
        for sequence, slot in zip(sequences, slots, strict=True):
            for number in range(len(self._layers)):
                for name, tensor in self.verifier.read_state(slot, layer=number)._asdict().items():
                    self._states[f"{name}_{number}"][sequence] = tensor
        self.verifier.release(slots)
        self._free += slots

    def tables(self) -> dict[str, pa.Table]:
        sequences, first_tokens, drafts, accepted = np.array(self._schedule.turns).T
        token = np.arange(self._schedule.tokens)
        draft = token - first_tokens.repeat(drafts) + 1
        keys = {"token": token, "round": self._rounds, "draft": draft}
        outputs = tensor_table(
            keys | {"accepted": draft <= accepted.repeat(drafts)} | self._outputs
        )
        names = self._schedule.sequences
        return {
            "outputs": outputs.add_column(1, "sequence", names.take(sequences.repeat(drafts))),
            "states": tensor_table(self._states).add_column(0, "sequence", names),
        }

    def _slot_of(self, sequence: int) -> int:
        if sequence not in self._slots:
            slot = self._slots[sequence] = self._free.pop()
            for number, each in enumerate(self._layers):
                if each.starts:
                    state, window = (tensor[sequence] for tensor in each.starts.values())
                    self.verifier.write_state(slot, state, window, layer=number)
        return self._slots[sequence]


KIND = StageKind(GdnVerifySettings, run, check=check)
