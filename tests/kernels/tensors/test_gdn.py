import copy
import dataclasses
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from ml_dtypes import bfloat16

from kenflow import GdnLayer, GdnVerifier, TensorError
from kenflow.kernels.device import host
from kenflow.kernels.tensors.arrays import to_host
from kenflow.kernels.tensors.gdn_verifier import ObservedVerifier
from support.kernel_forms import ForeignBf16
from support.seeds import PROGRAMS
from support.tensor_references import PlainSequence, random_layer, random_tokens

SMALL = (1, 2, 8, 8)
# The last two are shapes that the carry kernel declines.
MODELS = [[(2, 4, 16, 32), SMALL], [(1, 3, 37, 44), (1, 1, 5, 7)], [(1, 1, 9, 136), (1, 2, 131, 4)]]
SLOTS = 4


def assert_near(found, expected):
    """Within one rounding to BF16."""
    noise = 1e-5 * np.abs(expected).max()
    np.testing.assert_allclose(found.astype(float), expected, 2**-8, noise, equal_nan=False)


class Machine:
    """Takes the carry kernel, the snapshot kernel and the float64 recurrence through the same
    events, and keeps its own account of what must be pending."""

    def __init__(self, seed, sizes, capacity, policy):
        self.random = np.random.default_rng(seed)
        self.layers = [random_layer(self.random, *layer) for layer in sizes]
        self.carried = ObservedVerifier(
            self.layers, SLOTS, capacity=capacity, device=policy, threads=3
        )
        self.snapshots = GdnVerifier(self.layers, SLOTS, device=policy, threads=1)
        self.plain = [[PlainSequence(layer) for _ in range(SLOTS)] for layer in self.layers]
        self.pend = np.zeros((len(sizes), SLOTS), int)
        self.capacity, self.flags = capacity, set()

    def step(self):
        slots = self.random.permutation(SLOTS)[: self.random.integers(1, SLOTS + 1)]
        events = [self.round, self.flush, self.release, self.read, self.move]
        self.random.choice(events, p=[0.8, 0.04, 0.05, 0.07, 0.04])(slots)
        pend = [to_host(binding.pend) for binding in self.carried.bindings]
        assert np.array_equal(pend, self.pend)

    def round(self, slots):
        drafts = self.random.choice([1, 2, 3, 4, 5, 9], p=[0.04, 0.25, 0.25, 0.4, 0.04, 0.02])
        accepted = self.random.integers(1, drafts + 1, len(slots))
        before = self.pend.sum()
        self.carried.observe()
        for number in self.random.permutation(len(self.layers)):
            self.verify(number, slots, drafts, accepted)
        self.carried.commit(slots, accepted)
        self.snapshots.commit(slots, accepted)
        _, counts, pending = self.carried.observe()
        assert counts.committed_rows == len(self.layers) * accepted.sum()
        assert before + counts.committed_rows == counts.folded_rows + pending

    def verify(self, number, slots, drafts, accepted):
        layer, pend = self.layers[number], self.pend[number, slots]
        tokens = random_tokens(self.random, layer, len(slots), drafts)
        mode = self.random.choice(["lazy", "eager", "snapshot"], p=[0.8, 0.15, 0.05])
        found = self.carried.verify(slots, *tokens, layer=number, mode=mode).output
        expected = self.snapshots.verify(slots, *tokens, layer=number, mode="snapshot").output
        assert found.tobytes() == expected.tobytes()
        for at, slot in enumerate(slots):
            own = [tensor[at] for tensor in tokens]
            assert_near(found[at], self.plain[number][slot].run(*own, accepted[at]))

        taken = 2 <= drafts <= 4 and layer.key_dim <= 128 and layer.value_dim % 4 == 0
        written = (pend + drafts > self.capacity) | (mode == "eager")
        flags = (1 + written) * (taken and mode != "snapshot")
        assert np.array_equal(to_host(self.carried.bindings[number].flag)[: len(slots)], flags)
        self.pend[number, slots] = np.choose(flags, [0, pend + accepted, accepted])
        self.flags.update(flags)

    def flush(self, slots):
        self.carried.flush(slots)
        self.pend[:, slots] = 0

    def release(self, slots):
        self.carried.release(slots[:1])
        self.snapshots.release(slots[:1])
        self.pend[:, slots[0]] = 0
        for sequences in self.plain:
            sequences[slots[0]] = PlainSequence(sequences[0].layer)

    def read(self, slots):
        self.pend[:, slots] = 0
        for number, sequences in enumerate(self.plain):
            for slot in slots:
                state, window = self.carried.read_state(slot, layer=number)
                expected = self.snapshots.read_state(slot, layer=number)
                assert state.tobytes() == expected.state.tobytes()
                assert window.tobytes() == expected.window.tobytes()
                assert np.array_equal(window, sequences[slot].window)
                np.testing.assert_allclose(state, sequences[slot].state, 1e-4, 1e-5)

    def move(self, slots):
        """Starts one slot from the state of another."""
        source, target = slots[0], slots[-1]
        self.pend[:, source] = self.pend[0, target] = 0
        for verifier in (self.carried, self.snapshots):
            verifier.write_state(target, *verifier.read_state(source))
        vars(self.plain[0][target]).update(vars(self.plain[0][source]))


@pytest.mark.parametrize("capacity", [4, 8])
def test_any_sequence_of_events_agrees_with_snapshots_and_float64(
    policy, form, capacity, monkeypatch
):
    monkeypatch.setattr(host, "WORD_OPERATIONS_PER_THREAD", 1)
    monkeypatch.setattr("kenflow.kernels.device.cuda.MOST_WORKERS", 5)
    flags = set()
    for seed, sizes in enumerate(MODELS):
        machine = Machine([seed, capacity], sizes, capacity, policy)
        for _ in range(max(10, (25 if form == "stand-in" else 60) * PROGRAMS // 2000)):
            machine.step()
        machine.read(np.arange(SLOTS))
        flags |= machine.flags
    assert flags == {0, 1, 2}


@pytest.mark.parametrize("sizes", [(16, 32, 128, 128), (1, 1, 512, 33)])
def test_the_usual_and_the_tallest_sizes(policy, form, sizes):
    sizes = (1, 2, *sizes[2:]) if form == "stand-in" else sizes
    machine = Machine(0, [sizes], 8, policy)
    for drafts in (4, 4, 3, 2):
        machine.verify(0, [2], drafts, [drafts - 1])
        for verifier in (machine.carried, machine.snapshots):
            verifier.commit([2], [drafts - 1])
    machine.read([2])


@pytest.mark.parametrize("batch", [33, 70])
def test_a_large_batch_is_each_sequence_alone(policy, batch, monkeypatch):
    monkeypatch.setattr(host, "WORD_OPERATIONS_PER_THREAD", 1)
    random = np.random.default_rng(7)
    layer = random_layer(random, 1, 1, 4, 4)
    tokens, accepted = random_tokens(random, layer, batch, 3), random.integers(1, 4, batch)
    verifier = GdnVerifier(layer, batch, device=policy, threads=3)
    found = verifier.verify(range(batch), *tokens).output
    verifier.commit(range(batch), accepted)
    assert to_host(verifier.bindings[0].pend).tolist() == accepted.tolist()
    for at in range(batch):
        assert_near(found[at], PlainSequence(layer).run(*(each[at] for each in tokens), 3))


def test_how_tokens_are_cut_into_rounds_changes_no_bit(policy):
    random = np.random.default_rng(1)
    layer = random_layer(random, 1, 2, 16, 20)
    tokens = random_tokens(random, layer, 1, 12)
    results = []
    for drafts in (1, 3, 12):
        verifier, outputs = GdnVerifier(layer, 1, device=policy), b""
        for start in range(0, 12, drafts):
            part = [tensor[:, start : start + drafts] for tensor in tokens]
            outputs += verifier.verify([0], *part).output.tobytes()
            verifier.commit([0], [drafts])
        results.append((outputs, verifier.read_state(0).state.tobytes()))
    assert results[0] == results[1] == results[2]


def test_saturated_gates_and_large_inputs(policy):
    random = np.random.default_rng(2)
    layer = random_layer(random, *SMALL)
    x, a, b = random_tokens(random, layer, 1, 4)
    x = (x.astype(np.float32) * np.array([0, 1, 300, 1e6], np.float32)[:, None]).astype(bfloat16)
    a[0], b[0] = [[-200, 200]] * 4, [[200, 200], [200, 1], [-200, 0], [0, -200]]
    verifier, plain = GdnVerifier(layer, 1, device=policy), PlainSequence(layer)
    found, expected = verifier.verify([0], x, a, b).output[0], plain.run(x[0], a[0], b[0], 4)
    for draft in range(4):
        assert_near(found[draft], expected[draft])


def test_an_overflow_is_refused_and_spares_the_other_slots(policy):
    verifier, untouched = (GdnVerifier(LAYER, 3, device=policy) for _ in range(2))
    verifier.write_state(2, STATE + np.float32(3e38), WINDOW)
    with pytest.raises(TensorError, match=r"overflows for slots \[2\]"):
        verifier.verify([0, 2], X, A, B)
    untouched.verify([0, 2], X, A, B)
    for each in (verifier, untouched):
        each.commit([0, 2], [2, 2])
        each.release([2])
    found, expected = (each.verify([0, 2], X, A, B).output for each in (verifier, untouched))
    assert found.tobytes() == expected.tobytes()


def test_the_decay_is_clamped(policy):
    layer = random_layer(np.random.default_rng(2), *SMALL)
    verifier = GdnVerifier(layer, 1, device=policy)
    verifier.write_state(
        0, np.ones((2, 8, 8), np.float32), np.zeros((layer.conv_dim, 4), np.float32)
    )
    gates = np.array([[[-200, 200]] * 2], bfloat16)
    verifier.verify([0], np.zeros((1, 2, layer.conv_dim), bfloat16), gates, gates)
    verifier.commit([0], [1])
    assert verifier.read_state(0).state[:, 0, 0].tolist() == np.float32([1 - 1e-6, 1e-6]).tolist()


def test_the_binding_is_frozen_and_its_table_shared():
    random = np.random.default_rng(3)
    layers = [random_layer(random, 2, 4, 16, 32), random_layer(random, *SMALL)]
    first, second = GdnVerifier(layers, 3, device="cpu").bindings
    assert len(dataclasses.fields(first)) == 8
    assert first.stash.shape == (3, first.seq_floats) == (3, 8 * 4 * (32 + 1 + 16))
    assert first.conv_stash.shape == (3, first.conv_seq_elems) == (3, 8 * layers[0].conv_dim)
    assert first.slot_tab is second.slot_tab
    with pytest.raises(dataclasses.FrozenInstanceError):
        first.pend = second.pend
    with pytest.raises(ValueError, match="read-only"):
        first.pend[0] = 99


def test_one_graph_serves_every_verify_of_gpu_arrays_in_place(cupy):
    random = np.random.default_rng(4)
    layer = random_layer(random, *SMALL)
    verifier, on_host = ObservedVerifier(layer, 3), GdnVerifier(layer, 3, device="cpu")
    verifier.observe()
    for slots, drafts, mode in [([0, 1], 4, "lazy"), ([2], 2, "eager"), ([1, 2, 0], 3, "lazy")]:
        tokens = random_tokens(random, layer, len(slots), drafts)
        bits = [cupy.asarray(tensor.view(np.uint16)) for tensor in tokens]
        found = verifier.verify(slots, *bits, mode=mode).output.get().view(bfloat16)
        expected = on_host.verify(slots, *tokens).output.astype(float)
        np.testing.assert_allclose(found.astype(float), expected, 2**-7, 1e-6)
        for each in (verifier, on_host):
            each.commit(slots, [2] * len(slots))
    ledger, _, _ = verifier.observe()
    assert (ledger.graph_captures, ledger.graph_replays, ledger.bytes_to_host) == (1, 3, 0)
    assert ledger.writes.keys() == {"call", "slot_tab", "accepted"}


def test_bf16_through_dlpack_is_taken_in_place():
    expected = GdnVerifier(LAYER, 2, device="cpu").verify([0, 1], X, A, B).output
    out = np.zeros_like(expected)
    verifier = GdnVerifier(LAYER, 2, device="cpu")
    found = verifier.verify([0, 1], *map(ForeignBf16, (X, A, B)), out=ForeignBf16(out)).output
    assert found.dtype == bfloat16
    assert out.tobytes() == expected.tobytes()


def test_state_bytes_are_counted_where_they_move():
    random = np.random.default_rng(5)
    layer = random_layer(random, *SMALL)
    verifier, copies = ObservedVerifier(layer, 1, device="cpu"), []
    for mode in ("lazy", "lazy", "lazy", "eager", "snapshot", "snapshot"):
        verifier.verify([0], *random_tokens(random, layer, 1, 4), mode=mode)
        verifier.commit([0], [3])
        counts = verifier.observe()[1]
        copies.append((counts.state_bytes_moved / (2 * 8 * 8 * 4), counts.write_backs))
    assert copies == [(1, 0), (1, 0), (2, 1), (2, 1), (2 + 1 + 4 + 2, 1), (1 + 4 + 2, 0)]


LAYER = random_layer(np.random.default_rng(6), *SMALL)
X, A, B = random_tokens(np.random.default_rng(6), LAYER, 2, 3)
STATE, WINDOW = np.zeros((2, 8, 8), np.float32), np.zeros((LAYER.conv_dim, 4), np.float32)


def with_nan(array, *at):
    array = array.copy()
    array[at] = np.nan
    return array


# How many layers of a round are verified, the mistake, and the message.
MISTAKES = [
    (0, lambda v: v.verify([0, 3], X, A, B), r"`slots\[1\]` is 3. .* from 0 to 2"),
    (0, lambda v: v.verify([-1, 0], X, A, B), r"`slots\[0\]` is -1"),
    (0, lambda v: v.verify([1, 1], X, A, B), "slot 1 twice"),
    (0, lambda v: v.verify([0.0, 1.0], X, A, B), r"`slots\[0\]` is 0.0"),
    (0, lambda v: v.verify({1, 0}, X, A, B), "`slots` is a set"),
    (0, lambda v: v.verify([], X[:0], A[:0], B[:0]), "`slots` is empty"),
    (0, lambda v: v.verify([0], X, A, B), r"`x` has shape \[2, 3, 32\]"),
    (0, lambda v: v.verify([0, 1], X[:, :0], A, B), "no drafts"),
    (0, lambda v: v.verify([0, 1], X.astype(np.float32), A, B), "`x` holds float32, not bfloat16"),
    (0, lambda v: v.verify([0, 1], X, A[:, :2], B), "`a` has shape"),
    (0, lambda v: v.verify([1, 0], with_nan(X, 1, 2, 5), A, B), r"`x` .* NaN, at \[1, 2, 5\]"),
    (0, lambda v: v.verify([1, 0], X, A, with_nan(B, 0, 0, 1)), "`b` row 0 holds NaN"),
    (0, lambda v: v.verify([0, 1], X, A, B, layer=2), "`layer` is 2"),
    (0, lambda v: v.verify([0, 1], X, A, B, mode="fast"), "`mode` is 'fast'"),
    (0, lambda v: v.verify([0, 1], X, A, B, out=X), "`out` has shape"),
    (0, lambda v: v.commit([0, 1], [1, 1]), "no verify to commit"),
    (0, lambda v: v.release([0, 7]), r"`slots\[1\]` is 7"),
    (0, lambda v: v.write_state(0, STATE, with_nan(WINDOW, 4, 0)), "`window` row 4 holds NaN"),
    (1, lambda v: v.commit([0, 1], [1, 1]), "Layer 1 has no verify"),
    (1, lambda v: v.verify([0, 1], X, A, B), "Layer 0 has a verify that awaits"),
    (1, lambda v: v.verify([1, 0], X, A, B, layer=1), r"in order: \[0, 1\]"),
    (1, lambda v: v.verify([0, 1], X[:, :2], A[:, :2], B[:, :2], layer=1), "this round takes 3"),
    (2, lambda v: v.commit([1, 0], [1, 1]), r"in order: \[0, 1\]"),
    (2, lambda v: v.commit([0, 1], [1, 0]), r"`accepted\[1\]` is 0. .* from 1 to 3"),
    (2, lambda v: v.commit([0, 1], [4, 1]), r"`accepted\[0\]` is 4"),
    (2, lambda v: v.commit([0, 1], [1]), "`accepted` has 1 verdicts"),
    (2, lambda v: v.commit([0, 1], {1: 3, 2: 3}), "`accepted` is a dict"),
    (2, lambda v: v.read_state(0), "before you read"),
    (2, lambda v: v.flush(), "before you flush"),
    (2, lambda v: v.release([0]), "before you release"),
]


@pytest.mark.parametrize(("verified", "mistake", "message"), MISTAKES)
def test_a_mistake_is_refused_and_changes_no_buffer(verified, mistake, message):
    verifier = GdnVerifier([LAYER, LAYER], 3, device="cpu")
    for layer in (0, 1):
        verifier.verify([0, 1], X, A, B, layer=layer)
    verifier.commit([0, 1], [2, 3])
    for layer in range(verified):
        verifier.verify([0, 1], X, A, B, layer=layer)

    def contents():
        return [b.memory.tobytes() for layer in verifier._layers for b in layer.buffers.values()]

    before = contents()
    with pytest.raises(TensorError, match=message):
        mistake(verifier)
    assert contents() == before
    for layer in range(verified, 2):
        verifier.verify([0, 1], X, A, B, layer=layer)
    verifier.commit([0, 1], [1, 1])
    assert verifier.bindings[1].pend.tolist() == [3, 4, 0]


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, pickle.dumps])
def test_a_verifier_is_never_duplicated_with_its_addresses(duplicate):
    with pytest.raises(TypeError, match="cannot be copied or pickled"):
        duplicate(GdnVerifier(LAYER, 2, device="cpu"))


def test_threads_take_turns(monkeypatch):
    tokens = [(X, A, B), (-X, B, A)]
    expected = [GdnVerifier(LAYER, 2, device="cpu").verify([0, 1], *each) for each in tokens]
    verifier = GdnVerifier([LAYER, LAYER], 2, device="cpu")
    replay, second = verifier._device.replay, []

    def verify(layer):
        return verifier.verify([0, 1], *tokens[layer], layer=layer)

    def replay_after_another_thread_tried(graph):
        monkeypatch.setattr(verifier._device, "replay", replay)
        second.append(pool.submit(verify, 1))
        with pytest.raises(TimeoutError):
            second[0].result(0.05)
        replay(graph)

    monkeypatch.setattr(verifier._device, "replay", replay_after_another_thread_tried)
    with ThreadPoolExecutor(1) as pool:
        found = [verify(0), second[0].result()]
    assert [each.output.tobytes() for each in found] == [each.output.tobytes() for each in expected]
    verifier.commit([0, 1], [1, 1])


@pytest.mark.parametrize(
    "call", [lambda v: v.verify([0, 1], X, A, B, mode="eager"), lambda v: v.read_state(0)]
)
def test_rows_are_not_folded_twice_after_an_interrupt(call, monkeypatch):
    verifier = GdnVerifier(LAYER, 2, device="cpu")
    verifier.verify([0, 1], X, A, B)
    verifier.commit([0, 1], [2, 3])
    replay = verifier._device.replay

    def interrupted(graph):
        monkeypatch.setattr(verifier._device, "replay", replay)
        replay(graph)
        raise KeyboardInterrupt

    monkeypatch.setattr(verifier._device, "replay", interrupted)
    with pytest.raises(KeyboardInterrupt):
        call(verifier)
    with pytest.raises(TensorError, match="cut short"):
        call(verifier)


def test_no_memory_for_snapshots_leaves_the_verifier_usable(monkeypatch):
    def no_memory(_size):
        raise MemoryError

    verifier = GdnVerifier(LAYER, 2, device="cpu")
    monkeypatch.setattr(verifier._device, "_allocate", no_memory)
    with pytest.raises(MemoryError):
        verifier.verify([0, 1], X, A, B, mode="snapshot", out=np.empty((2, 3, 2, 8), bfloat16))
    monkeypatch.delattr(verifier._device, "_allocate")
    verifier.verify([0, 1], X, A, B)
    verifier.commit([0, 1], [2, 3])
    assert verifier.bindings[0].pend.tolist() == [2, 3]


def test_sizes_that_cannot_be_are_refused():
    weights = LAYER.conv_weight.astype(bfloat16), LAYER.A_log, LAYER.dt_bias
    endless = np.broadcast_to(X[:, :1], (2, 2**31, LAYER.conv_dim))
    for build, message in [
        (lambda: GdnLayer(*weights), r"`conv_weight` has shape \[32, 4\].*conv_dim=8192"),
        (lambda: GdnLayer(*weights, key_heads=3), "multiple of `key_heads`"),
        (lambda: GdnLayer(*weights, key_dim=513), "`key_dim` is 513"),
        (lambda: GdnVerifier(LAYER, 2, capacity=3), "`capacity` is 3"),
        (lambda: GdnVerifier(LAYER, 0), "`slots` is 0"),
        (lambda: GdnVerifier(LAYER, 2**30), "`slots` is 1073741824. .* to 1073741823"),
        (lambda: GdnVerifier(LAYER, 2).verify([0, 1], endless, A, B), "drafts in all"),
        (lambda: GdnVerifier([], 1), "`layers`"),
    ]:
        with pytest.raises(TensorError, match=message):
            build()
