"""Each kernel on a GPU, beside its floor and the host. See docs/gpu.md."""

import argparse
import sys
import time
import timeit
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
import pyarrow as pa

sys.path.insert(0, str(Path(__file__).parents[1]))

from measuring import report
from workloads import filtering_component

import kenflow
from kenflow.kernels.chain.workspace_watch import WATCH
from kenflow.kernels.device.cuda import CudaDevice, open_cupy
from kenflow.kernels.device.device import Device, DeviceError
from kenflow.kernels.device.host import HostDevice, available_threads
from kenflow.stages.engine.rows.rounds import Label
from kenflow.stages.engine.solving.engines import Limits
from support import cuda_rows, row_policies
from support.kernel_list import KERNELS
from support.large_programs import welded_chain
from support.solving import solve
from support.tensor_references import jet_inputs, random_layer, random_tokens

BANDWIDTH_TARGET = ">=0.6"


class Work(NamedTuple):
    name: str
    run: Callable
    """Takes a device and a number of threads, and returns what all must agree on."""
    least_bytes: dict[str, int]
    """What some of its kernels cannot avoid reading and writing."""
    bandwidth_targets: tuple[str, ...] = ()
    one_core_target: tuple[str, str] | None = None
    """How the names of some kernels start, and how many times one core they should be together."""
    all_cores_target: str | None = None
    """How many times as fast as all the host's cores the whole work should be, with its copies."""


class Timing(NamedTuple):
    seconds: dict[str, float]
    launches: Counter
    paths: set[str]
    result: object


def on(device, *arrays):
    return [open_cupy().asarray(array) if device == "cuda" else array for array in arrays]


def filtering(small):
    rules = filtering_component(8 if small else 29) + "ask :- not &k{x(0)}. :- ask, x(1), x(2).\n"

    def run(device, threads):
        return solve(rules, device=device, engine="kernel", threads=threads).views

    return Work("filtering", run, {}, one_core_target=("filter_models", ">=100"))


def filtering_a_large_shape(small):
    """Its slots fit no GPU's shared memory."""
    rules = welded_chain(2000, choices=4 if small else 26)

    def run(device, threads):
        options = {"engine": "kernel", "limits": Limits(grounder="clingo")}
        return solve(rules, device=device, threads=threads, **options).views

    return Work("a large shape", run, {})


def rows(name, job):
    """Synthetic rows through the chain. No row of these is set aside on either path."""

    def run(device, threads):
        chain, _ = cuda_rows.chain_on(device, threads=threads)
        return [words.tobytes() for words in chain.decide(job, Label("synthetic"))]

    return Work(name, run, {}, all_cores_target=">=10")


def row_jets(small):
    rows, atoms, width = 4 if small else 2**15, 8, 64
    inputs = jet_inputs(0, rows, atoms, width)

    def run(device, threads):
        given, options = on(device, *inputs), {"device": device, "threads": threads}
        second = kenflow.row_jet(*given, **options).second[-1]
        gram = kenflow.row_jet_gauss_newton(*given, **options).gram[-1]
        return np.concatenate(
            [(a.get() if device == "cuda" else a).ravel() for a in (second, gram)]
        )

    read = 8 * rows * (atoms + atoms * width)
    least = {
        "row_jet_channels": read + 8 * rows * width * (1 + atoms + atoms**2),
        "row_jet_gauss_newton": read + 8 * rows * (width + atoms**2),
    }
    return Work("row_jet", run, least, ("row_jet_channels",))


def gdn(small, mode, value_dim=128):
    sequences, drafts, rounds = (1, 4, 2) if small else (64, 4, 4)
    random = np.random.default_rng(0)
    layer = random_layer(random, *((1, 1, 8) if small else (16, 32, 128)), value_dim)
    tokens = [one.view(np.uint16) for one in random_tokens(random, layer, sequences, drafts)]

    def run(device, threads):
        given, slots = on(device, *tokens), range(sequences)
        verifier = kenflow.GdnVerifier(
            layer, sequences, capacity=16, device=device, threads=threads
        )
        for _ in range(rounds):
            output = verifier.verify(slots, *given, mode=mode).output
            verifier.commit(slots, [2] * sequences)
        return kenflow.kernels.tensors.arrays.to_float(output)

    state = 4 * rounds * sequences * layer.value_heads * layer.key_dim * value_dim
    least = dict.fromkeys(["gdn_snapshot", "gdn_snapshot_any_shape"], state * (1 + drafts))
    least |= {"gdn_carry": state, "gdn_restore_states": 2 * state}
    return Work(f"gdn_verify, {mode}, value_dim {value_dim}", run, least, ("gdn_carry",))


def joins(name, rules, sources, targets, target=None):
    edges = pa.table({"source": sources, "target": targets})

    def run(device, threads):
        return solve(f"{rules} #show n/1.", {"e": edges}, device=device, threads=threads).known

    return Work(name, run, {}, all_cores_target=target)


def join_works(small):
    """Synthetic graphs. The first two are meant to take 16 host cores more than a second."""
    random = np.random.default_rng(0)
    nodes, edges = (40, 500) if small else (200_000, 60_000_000)
    triangles = "n(N) :- N = #count { X, Y, Z : e(X, Y), e(Y, Z), e(X, Z) }."
    yield joins("triangles", triangles, *random.integers(nodes, size=(2, edges)), ">=10")
    closure = "r(X, Y) :- e(X, Y). r(X, Z) :- r(X, Y), e(Y, Z). "
    closure += "n(N) :- N = #count { X, Y : r(X, Y) }."
    nodes, edges = (300, 280) if small else (20_000, 1_000_000)
    yield joins("closure", closure, *random.integers(nodes, size=(2, edges)), ">=10")
    # A few nodes have most of the edges.
    nodes, edges = (40, 200) if small else (100_000, 2_000_000)
    ends = (nodes * random.random((2, edges)) ** 3).astype(np.int64)
    sums = "s(X, S) :- e(X, _), S = #sum { Z, Y : e(X, Y), e(Y, Z), Z > X }. "
    distinct = np.unique(ends, axis=1)
    yield joins("sums through hubs", sums + "n(N) :- N = #max { S : s(_, S) }.", *distinct)
    # Far apart, so that the rows go in a hash table, which must grow.
    ends = random.integers(50 if small else 1_000, size=(2, 150 if small else 5_000)) * 10_007
    walks = "r(X, Y, 1) :- e(X, Y). r(X, Z, 1 - P) :- r(X, Y, P), e(Y, Z). "
    yield joins("odd walks", walks + "n(N) :- N = #count { X, Y : r(X, Y, 1) }.", *ends)
    links = np.arange(50 if small else 100_000)
    chain = "r(0). r(Y) :- r(X), e(X, Y). n(N) :- N = #count { X : r(X) }."
    yield joins("a chain", chain, links[:-1], links[1:])


def works(small):
    yield filtering(small)
    yield filtering_a_large_shape(small)
    yield rows("a questionnaire", row_policies.questionnaire(16 if small else 10**7))
    yield from join_works(small)
    yield row_jets(small)
    yield gdn(small, "lazy")
    yield gdn(small, "snapshot")
    yield gdn(small, "snapshot", 127)


def timed(work, device, threads, repeats):
    """Each kernel's median time, by its launches' own clock. A graph is taken apart for it."""
    kind, method = (CudaDevice, "_enqueue") if device == "cuda" else (HostDevice, "_launch")
    launch, seen, totals = getattr(kind, method), [], defaultdict(list)

    def noting(self, kernel, arguments, workers):
        made = launch(self, kernel, arguments, workers)
        seen.append((kernel.name, made() if device == "cuda" else made))
        return made

    with (
        mock.patch.object(kind, method, noting),
        mock.patch.object(kind, "replay", Device.replay),
    ):
        for _ in range(repeats):
            seen.clear()
            result = work.run(device, threads)
            for name in dict(seen):
                totals[name].append(sum(one.nanoseconds for of, one in seen if of == name) / 1e9)
    seconds = {name: float(np.median(each)) for name, each in totals.items()}
    launches = Counter(name for name, _ in seen)
    return Timing(seconds, launches, {one.path for _, one in seen}, result)


def whole_seconds(work, device, repeats):
    """The median time of all of it: uploads, sorting, kernels and the way back."""
    return float(np.median(timeit.repeat(lambda: work.run(device, None), number=1, repeat=repeats)))


def copy_seconds(size, repeats):
    """A copy within the GPU, which reads and writes `size` bytes. An empty one is a bare launch."""
    cupy = open_cupy()
    source, target, times = cupy.empty(size, np.uint8), cupy.empty(size, np.uint8), []
    for _ in range(repeats + 1):
        start, end = cupy.cuda.Event(), cupy.cuda.Event()
        start.record()
        target.data.copy_from_device_async(source.data, size)
        end.record()
        end.synchronize()
        times.append(cupy.cuda.get_elapsed_time(start, end) / 1e3)
    return min(times)


def require_agreement(work, ours, theirs):
    if isinstance(ours, np.ndarray):
        agree = np.allclose(ours, theirs, 2**-6, 1e-4 * np.abs(theirs).max())
    else:
        agree = ours == theirs
    if not agree:
        sys.exit(f"{work.name}: the GPU and the host disagree.")


def measure(small, repeats):
    """The lines of the report, the kernels that they cover, and where the launches say they ran."""
    size = 2**12 if small else 2**30
    bandwidth, bare = 2 * size / copy_seconds(size, repeats), copy_seconds(1, repeats)
    lines, covered, paths = [], set(), set()
    for work in works(small):
        print(f"{time.strftime('%X')} {work.name}", file=sys.stderr, flush=True)
        gpu, host = timed(work, "cuda", None, repeats + 1), timed(work, "cpu", None, repeats)
        require_agreement(work, gpu.result, host.result)
        covered, paths = covered | gpu.seconds.keys(), paths | gpu.paths
        for name, seconds in gpu.seconds.items():
            floor = max(work.least_bytes.get(name, 0) / bandwidth, gpu.launches[name] * bare)
            target = BANDWIDTH_TARGET if name in work.bandwidth_targets else ">=0"
            detail = f"{work.name}: {seconds * 1e3:.3f} ms; copies at {bandwidth / 1e9:.0f} GB/s"
            lines.append((f"{name}, its floor / GPU", floor / seconds, target, detail))
            if name in host.seconds and name != WATCH.name:
                peer = f"{name}, {available_threads()} host cores / GPU"
                lines.append((peer, host.seconds[name] / seconds, ">=1", work.name))
        if work.all_cores_target:
            cores, ours = (whole_seconds(work, device, repeats) for device in ("cpu", "cuda"))
            name = f"{work.name} with copies, {available_threads()} host cores / GPU"
            lines.append((name, cores / ours, work.all_cores_target, f"{cores:.2f} s"))
        if work.one_core_target:
            prefix, target = work.one_core_target
            core, ours = (
                sum(seconds for name, seconds in one.seconds.items() if name.startswith(prefix))
                for one in (timed(work, "cpu", 1, repeats), gpu)
            )
            lines.append(
                (f"{work.name}, one host core / GPU", core / ours, target, f"{core:.2f} s")
            )
    return lines, covered, paths


def main(arguments):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--small", action="store_true", help="tiny inputs, to try the benchmark")
    options = parser.parse_args(arguments)
    try:
        lines, covered, paths = measure(options.small, options.repeats)
    except DeviceError as error:
        sys.exit(f"This needs a working GPU: {error}.")
    if missing := {kernel.name for kernel in KERNELS} - covered:
        sys.exit(f"No work here launches {', '.join(sorted(missing))}. Add some.")
    if paths != {"device"}:
        sys.exit("Every kernel ran, but not on a GPU, so there is no figure to report.")
    for line in lines:
        report(*line)


if __name__ == "__main__":
    main(sys.argv[1:])
