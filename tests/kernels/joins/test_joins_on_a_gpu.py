"""The join kernels have the shape that a GPU needs: busy lanes, a quiet bus, and short launches."""

import random

import numpy as np
import pyarrow as pa
import pytest

from kenflow.kernels.device.device import DeviceError
from kenflow.schemas.traces.joins import JoinRow
from kenflow.stages.engine.general import TimeLimitError
from kenflow.stages.engine.joins import closure, gpu_launches
from support import graphs
from support.random_datalog import SHAPES, only_model, random_datalog, random_pattern, random_ranges
from support.seeds import PROGRAMS
from support.solving import solve
from support.stand_in_arrays import DeviceArray
from support.typical_joins import CLOSURE, COLUMNS, TRIANGLES, TYPICAL, table, uniform


@pytest.fixture
def measured(measuring_cupy, monkeypatch):
    """With one block, a warp gets as long a slice of a small graph as it would of a large one."""
    monkeypatch.setattr(gpu_launches, "_MOST_BLOCKS", 1)
    monkeypatch.setattr(gpu_launches, "_SLICES_PER_WARP", 1)
    monkeypatch.setattr(closure, "_LEAST_KEYS_FOR_A_GPU", 1)
    return measuring_cupy


@pytest.mark.parametrize(("kernel", "rules", "edges", "share"), TYPICAL.values(), ids=TYPICAL)
def test_the_lanes_work_and_the_table_crosses_the_bus_once(measured, kernel, rules, edges, share):
    rules += "#show out/1."
    solution = solve(rules, table(edges), device="cuda", limits=COLUMNS)
    assert solution.known == solve(rules, table(edges)).known
    assert measured.work[kernel].lane_share > share
    assert edges.nbytes <= measured.bytes_up < edges.nbytes + 2**13
    assert measured.bytes_down < 2**12


@pytest.mark.parametrize("length", [1, 3, 40, 6000])
def test_a_warp_takes_32_values_at_a_time_however_long_the_lists(measured, length):
    """All lanes do a warp's bookkeeping, which flatters their share. It cannot flatter this."""
    values, keys = np.arange(60_000), pa.table({"x": np.arange(6000 // length)})
    tables = table([values // length, values]) | {"f": keys}
    rules = graphs.counting("X,Y", "f(X), e(X,Y), Y \\ 2 = 0") + "#show out/1."
    assert solve(rules, tables, device="cuda", limits=COLUMNS).known == ["out(3000)"]
    # A lane takes 70 to 180 steps over a value, and a warp should take 32 at once.
    assert measured.work["join_tries"].warp_steps < 7 * 6000


@pytest.mark.parametrize("seed", range(PROGRAMS // 200))
def test_pauses_and_shuffled_warps_change_no_answer(cupy, seed, monkeypatch):
    rng = random.Random(seed)
    monkeypatch.setattr(gpu_launches, "_TURNS", rng.choice([1, 3, 40]))
    monkeypatch.setattr(gpu_launches, "_WORK_PER_WARP", rng.choice([2, 1000]))
    monkeypatch.setattr(gpu_launches, "_MOST_BLOCKS", rng.choice([1, 3]))
    monkeypatch.setattr(closure, "_LEAST_KEYS_FOR_A_GPU", rng.choice([1, 1000]))
    shape = list(SHAPES)[seed % len(SHAPES)]
    for text in (random_datalog(rng), random_ranges(rng), random_pattern(rng, shape)):
        assert solve(text, device="cuda", limits=COLUMNS).known == only_model(text), text


WIDE = ",".join(f"V{at}" for at in range(14))
# Each fills the queues between its levels many times over.
LARGE = {
    "listed in order": "p(X,Y,Z) :- e(X,Y), e(Y,Z). out(X,Z) :- p(X,Y,Z), p(Z,Y,X).",
    "one match is enough": "p(X,Y) :- e(X,Y), e(Y,Z), e(Z,W), X + Y = Z + W. out(X) :- p(X,_).",
    "one clique is enough": f"out(A,B) :- {graphs.clique(5, 'e')[1]}, A < C, D != E.",
    "runs of one value": "t(X,Y,1..40) :- e(X,Y), X > 30. out(X,Y,Z) :- e(X,1), t(X,Y,Z), e(Z,Y).",
    "bitmaps that meet": graphs.counting(
        "A,B,C,D", "e(A,B), e(B,C), e(C,D), e(D,A), A != C, B < D"
    ),
    "a bit table that fills": "out(X,Y) :- e(X,Y), X < 2. out(Y,Z) :- out(X,Y), e(X,Z), Y != Z.",
    "a closure": graphs.CLOSURE,
    "two sets": "out(X,Y) :- e(X,Y), X < 9, Y < 9. out(X,Z) :- out(Y,X), out(Y,Z), X != Z.",
    "too wide for shared memory": f"w({WIDE}) :- e(V0,V1), "
    + ", ".join(f"V{at} = V{at - 1} + V0" for at in range(2, 14))
    + f". out(V1,V13) :- w({WIDE}), e(V1,X), {WIDE.replace(',', ' + ')} > 99 * X.",
}


@pytest.mark.parametrize("rules", LARGE.values(), ids=LARGE)
def test_long_lists_give_what_the_host_gives(cupy, rules, monkeypatch):
    monkeypatch.setattr(closure, "_LEAST_KEYS_FOR_A_GPU", 1)
    monkeypatch.setattr(gpu_launches, "_TURNS", 40)
    edges = table(uniform(45, 400))
    ours, theirs = (solve(rules, edges, device=at, limits=COLUMNS).known for at in ("cuda", "cpu"))
    assert ours == theirs
    assert any(atom.startswith("out(") for atom in ours)


ENDLESS = "n(1). out(N) :- N = #count { X : n(A), X = A..10**15, X \\ 3 = 0 }."


def test_a_time_limit_ends_a_join_of_one_row_between_its_launches(cupy, monkeypatch):
    monkeypatch.setattr(gpu_launches, "_TURNS", 64)
    solve("n(1). out(X) :- n(X), X > 0.", device="cuda", limits=COLUMNS)  # compiles the kernels
    with pytest.raises(TimeLimitError):
        solve(ENDLESS, device="cuda", limits=COLUMNS, time_limit=0.1)


def test_so_does_ctrl_c(stand_in_cupy, monkeypatch):
    def progress(_listener, message):
        if message.startswith("solve: joining for") and len(stand_in_cupy.launches) == 3:
            raise KeyboardInterrupt

    monkeypatch.setattr(gpu_launches, "_TURNS", 64)
    monkeypatch.setattr("support.solving.Listener.progress", progress)
    with pytest.raises(KeyboardInterrupt):
        solve(ENDLESS, device="cuda", limits=COLUMNS)
    assert stand_in_cupy.launches[-2:] == ["join_tries"] * 2


def test_auto_keeps_a_relation_on_the_gpu_and_traces_its_one_way_back(stand_in_cupy, monkeypatch):
    monkeypatch.setattr("kenflow.kernels.device.selection.GPU_PAYS_FROM_WORD_OPERATIONS", 64 * 5000)
    edges = uniform(300, 3000)
    rules = f"""{graphs.listing(*graphs.clique(3, "e"))} few(A,B) :- out(A,B,C), C < 99.
    fewer(A) :- few(A,B), not few(B,A), A > 9. other(X + 1) :- X = 1..9. #show out/3."""
    solution = solve(rules, table(edges), device="auto", limits=COLUMNS)
    assert solution.known == solve(rules, table(edges)).known
    *joins, download = solution.rows(JoinRow)
    ran = {row.rule.partition("(")[0]: row.instruction_set == "emulated" for row in joins}
    assert ran == {"out": True, "few": True, "fewer": True, "other": False}
    assert (download.purpose, download.bytes_to_host) == ("download", 6 * len(solution.known))
    assert stand_in_cupy.bytes_down < download.bytes_to_host + 2**10
    assert solution.total(JoinRow, "bytes_to_device") == stand_in_cupy.bytes_up


def test_uncertain_relations_stay_on_the_gpu_too(stand_in_cupy):
    """Only the one atom's ground rules must reach the host, and not the 10,000 certain rows."""
    rules = "{ shut(1) }. p(X,Y) :- e(X,Y), not shut(Y - X + 1). q(X) :- p(X,Y), X < 2. #show q/1."
    edges = np.stack([np.arange(10_000), 2 * np.arange(10_000)])
    solution = solve(rules, table(edges), device="cuda", limits=COLUMNS)
    assert (solution.known, solution.possible) == (["q(1)"], ["q(0)"])
    assert stand_in_cupy.bytes_up < edges.nbytes + 2**14
    assert stand_in_cupy.bytes_down < 2**12


@pytest.mark.parametrize("blocks", [1, 3])
def test_many_keys_get_a_warp_each_and_few_get_rounds(stand_in_cupy, blocks, monkeypatch):
    monkeypatch.setattr("kenflow.kernels.device.cuda.MOST_WORKERS", blocks)
    for nodes, kernel in ((20, "follow_delta"), (400, "close_keys")):
        edges, rules = table(uniform(nodes, nodes)), CLOSURE + "#show r/2."
        assert solve(rules, edges, device="cuda").known == solve(rules, edges).known
        assert {"follow_delta", "close_keys"} & set(stand_in_cupy.launches) == {kernel}
        stand_in_cupy.launches.clear()


def test_the_host_waits_for_no_kernel_that_only_prepares_an_input(stand_in_cupy):
    solve(TRIANGLES, table(uniform(300, 900)), device="cuda")
    calls = stand_in_cupy.calls
    assert "host waits for kernel" not in calls[: calls.index("join_graph")]
    assert {"sort", "searchsorted", "fill_bitmaps"} <= set(calls[: calls.index("join_graph")])


def test_a_gpu_that_fills_up_in_a_sort_is_named_with_the_rule(stand_in_cupy, monkeypatch):
    def sort(_array):
        raise type("OutOfMemoryError", (MemoryError,), {"__module__": "cupy.cuda.memory"})("8 GB")

    monkeypatch.setattr(DeviceArray, "sort", sort)
    with pytest.raises(DeviceError, match=r"GPU failed to join for .*rules.lp:1.*Memory.*8 GB"):
        solve(TRIANGLES, table(uniform(30, 90)), device="cuda")
