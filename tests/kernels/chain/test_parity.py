"""Every form of the kernels gives the same answers and the same counts, on wide components."""

import ctypes
import functools

import pytest

from kenflow.kernels.device import host
from kenflow.schemas.traces.solver import ModelFilteringRow, WorldViewValidationRow
from kenflow.stages.engine.solving.engines import Limits
from support.compiling import including, shared_library
from support.large_programs import different_shapes, many_lanes, welded_chain
from support.seeds import PROGRAMS
from support.solving import solve

SEEDS = range(3 * PROGRAMS // 250)
FEW_SEEDS = SEEDS[: len(SEEDS) // 2]
BY_CLINGO = Limits(grounder="clingo")
SMALL_WORKSPACE = {"max_candidates": 200, "max_models_per_reduction": 5000}


def outcome(seed, **options):
    solution = solve(many_lanes(seed), engine="kernel", **options)
    verdicts = ("accepted", "rejected_no_belief_set", "rejected_assumption")
    return (
        solution.views,
        solution.total(ModelFilteringRow, "stable_models"),
        [solution.total(WorldViewValidationRow, verdict) for verdict in verdicts],
    )


@functools.cache
def expected(seed):
    found = outcome(seed, threads=1)
    assert found[0] == solve(many_lanes(seed), engine="search").views
    return found


@pytest.fixture(autouse=True, scope="module")
def _expected_before_any_patch():
    assert sum(bool(expected(seed)[0]) for seed in SEEDS) > len(SEEDS) / 2


def assert_parity(seeds=SEEDS, **options):
    for seed in seeds:
        assert outcome(seed, **options) == expected(seed), f"seed {seed}"


@pytest.mark.parametrize("instruction_set", host.available_instruction_sets())
@pytest.mark.parametrize("threads", [1, 3])
def test_instruction_sets_and_threads(instruction_set, threads, monkeypatch):
    monkeypatch.setenv("KENFLOW_SIMD", instruction_set)
    monkeypatch.setattr(host, "WORD_OPERATIONS_PER_THREAD", 1)
    assert_parity(threads=threads)


def test_many_rounds_and_slices():
    assert_parity(FEW_SEEDS, workspace=SMALL_WORKSPACE)


@pytest.mark.parametrize("bits", [128, 512])
def test_vector_widths_that_this_machine_may_lack(bits, monkeypatch):
    source = including("tests/support/other_widths.cpp")
    library = ctypes.CDLL(shared_library(source, ["-std=c++17", "-O1", "-pthread", "-w"]))
    library.filter_models = getattr(library, f"filter_models_{bits}")
    monkeypatch.setattr(host, "_library", lambda: library)
    assert_parity()


@pytest.mark.parametrize("workers", [1, 5, 64])
def test_cuda_sources_on_the_host_at_several_grid_sizes(workers, stand_in_cupy, monkeypatch):
    monkeypatch.setattr("kenflow.kernels.device.cuda.MOST_WORKERS", workers)
    assert_parity(FEW_SEEDS, device="cuda")
    assert set(stand_in_cupy.launches) == {
        "report_architecture",
        "generate_candidates",
        "filter_models",
        "tally_models",
        "validate_world_views",
        "watch_workspace",
    }


@pytest.mark.parametrize("workers", [1, 9, 64])
def test_many_candidates_at_several_grid_sizes(workers, cupy, monkeypatch):
    monkeypatch.setattr("kenflow.kernels.device.cuda.MOST_WORKERS", workers)
    ring = "p(X) :- X = 0..15, not &k{p((X + 1) \\ 16)}."
    solution = solve(ring, device="cuda", engine="kernel")
    assert solution.total(WorldViewValidationRow, "rejected_assumption") == 2**16 - 2
    assert solution.views == [(sorted(f"p({n})" for n in range(at, 16, 2)), []) for at in (0, 1)]


@pytest.mark.parametrize("workspace", [{}, SMALL_WORKSPACE])
def test_shapes_of_every_size_in_one_round(workspace, cupy):
    """Tiles of 1 to 32 threads share warps, and later slices find the bits of earlier ones."""
    rules = different_shapes(40, subjective=False) + "".join(
        f"{{ x({n},1..{n}) }}. y({n}) :- #sum {{ {2**30 // n**2} * X : x({n},X) }} > {2**28}."
        f":- y({n}), x({n},1). :- not y({n}), not x({n},2)."
        for n in range(2, 15)
    )
    ours, theirs = (
        solve(rules, engine="kernel", device=device, workspace=workspace, limits=BY_CLINGO)
        for device in ("cuda", "cpu")
    )
    assert ours.views == theirs.views != []
    for count in ("lanes_evaluated", "stable_models"):
        assert ours.total(ModelFilteringRow, count) == theirs.total(ModelFilteringRow, count)
    assert ours.total(ModelFilteringRow, "shapes_in_global_memory") == 0


@pytest.mark.parametrize("workers", [1, 3])
def test_only_a_shape_that_shared_memory_cannot_hold_is_left_in_global_memory(
    workers, cupy, monkeypatch
):
    """The middle one needs more than the 48 KiB that a block gets without asking."""
    monkeypatch.setattr("kenflow.kernels.device.cuda.MOST_WORKERS", workers)
    rules = "".join(welded_chain(length, choices=12) for length in (5, 400, 2000))
    ours, theirs = (
        solve(rules, engine="kernel", device=device, limits=BY_CLINGO) for device in ("cuda", "cpu")
    )
    assert ours.views == theirs.views
    (row,), (on_host,) = (solution.rows(ModelFilteringRow) for solution in (ours, theirs))
    assert (row.shapes_in_global_memory, on_host.shapes_in_global_memory) == (1, None)
    assert row.stable_models == on_host.stable_models
    assert row.lanes_evaluated == on_host.lanes_evaluated


@pytest.mark.gpu
@pytest.mark.parametrize("workspace", [{}, SMALL_WORKSPACE])
def test_on_a_gpu(workspace):
    assert_parity(device="cuda", workspace=workspace)
