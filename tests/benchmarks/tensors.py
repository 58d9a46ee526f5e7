"""The tensor stages beside their peers. See docs/row-jet.md and docs/gdn-verify.md."""

import ctypes
import functools
import importlib.util
import inspect
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from measuring import report

import kenflow
from kenflow.kernels.device.host import available_threads
from support.tensor_references import closed_form_jets, jet_inputs, random_layer, random_tokens

ROWS, WIDTH = 8192, 64
SEQUENCES, DRAFTS, ROUNDS = 16, 4, 12
THREADS = available_threads()


def in_turn(works, repeats):
    """Each work's median seconds. They take turns, after one round to warm up."""

    def seconds(work):
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return np.median([[seconds(work) for work in works] for _ in range(repeats + 1)][1:], axis=0)


def beside(ours, peer):
    return f"{ours * 1e3:.1f} ms beside {peer * 1e3:.1f} ms"


def on_all_threads(work, pieces=THREADS):
    """Calls `work` with slices of the rows. NumPy and ctypes release the GIL."""
    edges = np.linspace(0, ROWS, pieces + 1).astype(int)
    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(work, map(slice, edges, edges[1:])))


def require_close(name, ours, theirs, tolerance):
    error = np.abs(ours - theirs).max() / np.abs(theirs).max()
    if not error < tolerance:
        sys.exit(f"{name} and kenflow differ by {error:.1e} of the largest value.")


def load_torch(work, *more):
    if not all(map(importlib.util.find_spec, ("torch", *more))):
        print(f"{work}: not measured, no peer. Install {' and '.join(('torch', *more))}")
        return None
    import torch

    torch.set_num_threads(THREADS)
    return torch


class JetWork:
    def __init__(self, atoms):
        self.inputs = jet_inputs(atoms, ROWS, atoms, WIDTH)
        self.residuals = np.random.default_rng(0).normal(size=(ROWS, WIDTH))
        self.out = [np.empty((ROWS, *[atoms] * order, WIDTH)) for order in range(3)]
        self.fused_out = None
        self.contracted = [np.empty((ROWS, atoms, atoms)), np.empty((ROWS, atoms, 1))]
        self.contracted.append(np.empty((ROWS, atoms * atoms, 1)))

    def channels(self):
        kenflow.row_jet(*self.inputs, device="cpu", out=self.out)

    def fill(self):
        on_all_threads(lambda rows: [array[rows].fill(1.5) for array in self.out])

    def memset(self):
        on_all_threads(
            lambda rows: [ctypes.memset(a[rows].ctypes.data, 1, a[rows].nbytes) for a in self.out]
        )

    def closed_form(self, pieces=THREADS):
        def piece(rows):
            closed_form_jets(*(a[rows] for a in self.inputs), 1.0, [a[rows] for a in self.out])

        on_all_threads(piece, pieces)

    def blocked_closed_form(self):
        """In pieces whose temporaries stay in the cache."""
        self.closed_form(ROWS // 32)

    def fused(self, out=None):
        self.fused_out = kenflow.row_jet_gauss_newton(
            *self.inputs, device="cpu", residuals=self.residuals, out=out
        )

    def build_and_contract(self):
        def contract(rows):
            _, first, second = (array[rows] for array in self.out)
            gram, gradient, curvature = (array[rows] for array in self.contracted)
            residuals = self.residuals[rows, :, None]
            np.matmul(first, first.swapaxes(1, 2), out=gram)
            np.matmul(first, residuals, out=gradient)
            np.matmul(second.reshape(len(second), -1, WIDTH), residuals, out=curvature)

        self.channels()
        on_all_threads(contract)


def row_jet(options):
    for atoms in (8, 16):
        work, name = JetWork(atoms), f"row_jet, K = {atoms}"
        works = [work.channels, work.fill, work.memset, work.closed_form, work.blocked_closed_form]
        ours, fill, memset, numpy, blocked = in_turn(works, 2 * options.repeats)
        expected = work.out[2][::97].copy()
        work.memset()
        work.channels()
        require_close("NumPy", work.out[2][::97], expected, 1e-12)
        rate = sum(array.nbytes for array in work.out) / ours / 1e9
        floor = min(fill, memset)
        report(
            f"{name} / filling", floor / ours, ">=0.7", f"{beside(ours, floor)}; {rate:.1f} GB/s"
        )
        report(f"{name} / NumPy's closed form", numpy / ours, ">=5", beside(ours, numpy))
        report(f"{name} / the same, cache-blocked", blocked / ours, ">=5", beside(ours, blocked))
        work.fused()
        into_out = functools.partial(work.fused, work.fused_out)
        # Each follows the peer, so that neither finds its inputs in the cache.
        works = [work.fused, work.build_and_contract, into_out, work.build_and_contract]
        fused, built, fused_into_out, _ = in_turn(works, 2 * options.repeats)
        for found, expected in zip(work.fused_out[1:4], work.contracted, strict=True):
            require_close("The contraction", found.ravel(), expected.ravel(), 1e-12)
        report(f"{name}, fused / built and contracted", built / fused, ">=6", beside(fused, built))
        detail = beside(fused_into_out, built)
        report(f"{name}, the same, into `out`", built / fused_into_out, ">=6", detail)


def row_jet_torch(_options):
    torch = load_torch("row_jet beside torch.func")
    if torch is None:
        return

    def reconstruct(logits, decoded):
        return torch.softmax(logits, 0) @ decoded

    first = torch.func.jacfwd(reconstruct)
    channels = [
        torch.func.vmap(f, chunk_size=256) for f in (reconstruct, first, torch.func.jacfwd(first))
    ]
    for atoms in (8, 16):
        work, found = JetWork(atoms), []

        def differentiate(work=work, found=found):
            found[:] = [channel(*map(torch.from_numpy, work.inputs)) for channel in channels]

        ours, peer = in_turn([work.channels, differentiate], 1)
        second = found[2][::97].permute(0, 2, 3, 1).numpy()
        require_close("torch.func", work.out[2][::97], second, 1e-12)
        report(f"row_jet, K = {atoms} / torch.func", peer / ours, ">=1", beside(ours, peer))


class GdnWork:
    """One layer of the usual sizes. Every round accepts 1, 2, 3 and 4 rows equally often."""

    def __init__(self, rounds):
        random = np.random.default_rng(0)
        self.layer = random_layer(random, 16, 32, 128, 128)
        verdicts = np.resize(np.arange(1, DRAFTS + 1), SEQUENCES)
        self.rounds = [
            (random_tokens(random, self.layer, SEQUENCES, DRAFTS), random.permutation(verdicts))
            for _ in range(rounds)
        ]

    def replay(self, verifier, mode):
        for tokens, accepted in self.rounds:
            output = verifier.verify(range(SEQUENCES), *tokens, mode=mode).output
            verifier.commit(range(SEQUENCES), accepted)
        return output

    def verifier(self, capacity=8):
        return kenflow.GdnVerifier(self.layer, SEQUENCES, capacity=capacity, device="cpu")


def gdn_verify(options):
    work = GdnWork(ROUNDS)
    forms = [("snapshot", 8), ("lazy", 8), ("lazy", 4), ("eager", 8)]
    verifiers = [work.verifier(capacity) for _, capacity in forms]
    works = [
        functools.partial(work.replay, verifier, mode)
        for verifier, (mode, _) in zip(verifiers, forms, strict=True)
    ]
    snapshots, *carried = in_turn(works, 2 * options.repeats) / ROUNDS
    if len({verifier.read_state(3).state.tobytes() for verifier in verifiers}) != 1:
        sys.exit("The carry and snapshot kernels end in different states.")
    for (mode, capacity), ours in zip(forms[1:], carried, strict=True):
        name = f"gdn_verify, {mode}, capacity {capacity} / snapshots"
        report(name, snapshots / ours, ">=1.5", f"a round: {beside(ours, snapshots)}")


class TransformersRecurrence:
    """Only the calls of the recurrence are timed: one for a round's four drafts. The convolution,
    the gates and the return to the accepted row are given to it for free."""

    def __init__(self, torch, layer):
        from transformers.models.qwen3_next import modeling_qwen3_next

        self.rule = inspect.unwrap(modeling_qwen3_next.torch_recurrent_gated_delta_rule)
        self.torch, self.layer = torch, layer
        self.state = torch.zeros(SEQUENCES, layer.value_heads, layer.key_dim, layer.value_dim)
        self.window = torch.zeros(SEQUENCES, layer.conv_dim, 4)

    def stage(self, tokens):
        torch, layer, functions = self.torch, self.layer, self.torch.nn.functional
        x, a, b = (torch.from_numpy(tensor.astype(np.float32)) for tensor in tokens)
        self.inputs = torch.cat([self.window, x.transpose(1, 2)], 2)
        weight = torch.tensor(layer.conv_weight)[:, None]
        y = functions.silu(functions.conv1d(self.inputs[..., 1:], weight, groups=layer.conv_dim))
        keys, group = layer.key_heads * layer.key_dim, layer.value_heads // layer.key_heads
        q, k, v = y.transpose(1, 2).split([keys, keys, layer.conv_dim - 2 * keys], 2)
        q, k = (t.unflatten(2, (layer.key_heads, -1)).repeat_interleave(group, 2) for t in (q, k))
        rate = functions.softplus(a + torch.tensor(layer.dt_bias))
        log_g = -torch.tensor(layer.A_log).exp() * rate
        self.staged = q, k, v.unflatten(2, (layer.value_heads, -1)), log_g, b.sigmoid()

    def run(self, sequences=slice(None), drafts=DRAFTS):
        return self.rule(
            *(tensor[sequences, :drafts] for tensor in self.staged),
            initial_state=self.state[sequences],
            output_final_state=True,
            use_qk_l2norm_in_kernel=True,
        )

    def commit(self, accepted):
        for at, rows in enumerate(accepted):
            self.state[at] = self.run(slice(at, at + 1), rows)[1][0]
            self.window[at] = self.inputs[at, :, rows : rows + 4]


def gdn_verify_transformers(options):
    torch = load_torch("gdn_verify beside transformers", "transformers")
    if torch is None:
        return
    work = GdnWork(ROUNDS)
    verifier, peer = work.verifier(), TransformersRecurrence(torch, work.layer)
    output = work.replay(verifier, "lazy")
    for tokens, accepted in work.rounds:
        peer.stage(tokens)
        expected = peer.run()[0].numpy()
        peer.commit(accepted)
    require_close("transformers", output.astype(np.float32), expected, 2**-8)
    states = np.stack([verifier.read_state(slot).state for slot in range(SEQUENCES)])
    require_close("transformers' state", states, peer.state.numpy(), 1e-4)
    ours, theirs = in_turn([lambda: work.replay(verifier, "lazy"), peer.run], 2 * options.repeats)
    ours /= ROUNDS
    report("gdn_verify / transformers", theirs / ours, ">=10", f"a round: {beside(ours, theirs)}")


BENCHMARKS = [row_jet, row_jet_torch, gdn_verify, gdn_verify_transformers]
