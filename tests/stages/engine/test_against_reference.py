"""Every way of solving must agree with the brute-force reference, on seeded random programs."""

import functools
import itertools

import pytest

from kenflow.kernels.device.host import available_instruction_sets
from kenflow.schemas.traces.solver import ModelFilteringRow, PlanRow, SearchRow
from kenflow.stages.engine.solving.engines import Limits
from support import random_programs, reference
from support.costly_rules import is_not_positive
from support.seeds import PROGRAMS, dealt
from support.solving import solve

# The instruction sets come last, so that the others have the same seeds on every machine.
WAYS = ("search", "head cycles", "backtracking", "staged", "staged, with variables", "copies")
WAYS += ("copies, backtracking", "tiny", "cuda", "cuda, small", *available_instruction_sets())
# They share their few wide programs, so that enough of those fill a vector on any machine.
WIDE_WAYS = ("tiny", "small", "cuda", "cuda, small", "host")
COUNT, WIDE_COUNT = PROGRAMS // 16, PROGRAMS // 125
SEEDS, WIDE_SEEDS = dealt(WAYS, COUNT), dealt(WIDE_WAYS, WIDE_COUNT)
TINY_WORKSPACE = {"max_candidates": 1, "max_worlds": 1, "max_models_per_reduction": 1}
SMALL_WORKSPACE = {"max_candidates": 12, "max_worlds": 20, "max_models_per_reduction": 2048}
BACKTRACKING = Limits(layered=0, batched_rules=0)


@functools.cache
def case(draw, seed):
    rules = draw(seed)
    return rules, reference.world_views(rules)


def solutions(draw, seeds, **options):
    for seed in seeds:
        rules, expected = case(draw, seed)
        text = random_programs.text(rules)
        solution = solve(text, **options)
        assert solution.views == expected, f"seed {seed}:\n{text}"
        yield solution


def traced(record, draw, seeds, **options):
    return [solution.rows(record) for solution in solutions(draw, seeds, **options)]


@pytest.mark.parametrize("way", WAYS)
def test_the_programs_are_varied(way):
    counts = [len(case(random_programs.program, seed)[1]) for seed in SEEDS[way]]
    for wanted in (0, 1, 2):
        assert counts.count(wanted) > COUNT / 20
    assert max(counts) >= 4


@pytest.mark.parametrize("instruction_set", available_instruction_sets())
def test_on_each_instruction_set(instruction_set, monkeypatch):
    monkeypatch.setenv("KENFLOW_SIMD", instruction_set)
    launches = traced(ModelFilteringRow, random_programs.program, SEEDS[instruction_set])
    launches += traced(ModelFilteringRow, random_programs.wide_program, WIDE_SEEDS["host"])
    rows = list(itertools.chain(*launches))
    assert {row.instruction_set for row in rows} == {instruction_set}
    assert sum(row.lanes_evaluated > 1024 for row in rows) > WIDE_COUNT / 4


def test_with_a_workspace_of_one_candidate():
    launches = traced(
        ModelFilteringRow, random_programs.program, SEEDS["tiny"], workspace=TINY_WORKSPACE
    )
    assert {row.candidates for rows in launches for row in rows} == {1}
    assert sum(len(rows) > 1 for rows in launches) > COUNT / 4


@pytest.mark.parametrize(
    ("way", "workspace"), [("tiny", TINY_WORKSPACE), ("small", SMALL_WORKSPACE)]
)
def test_wide_programs_over_many_rounds(way, workspace):
    launches = traced(
        ModelFilteringRow, random_programs.wide_program, WIDE_SEEDS[way], workspace=workspace
    )
    assert sum(len(rows) > 1 for rows in launches) > WIDE_COUNT / 2


def test_by_search_alone():
    searches = traced(SearchRow, random_programs.program, SEEDS["search"], engine="search")
    assert sum(map(bool, searches)) > COUNT / 2


@pytest.mark.parametrize("limits", [Limits(), BACKTRACKING])
def test_programs_that_mislead_clasps_preprocessing(limits):
    seeds = [16802, 19403, 22122, 23269, 23839]
    assert all(traced(SearchRow, random_programs.program, seeds, engine="search", limits=limits))


def test_by_backtracking_through_the_layers():
    plans = traced(PlanRow, random_programs.program, SEEDS["backtracking"], limits=BACKTRACKING)
    assert sum(any(row.backtracking_components for row in rows) for rows in plans) > COUNT / 40


@pytest.mark.parametrize(("way", "copies"), [("staged", None), ("staged, with variables", 1)])
def test_with_the_lower_layer_grounded_first(way, copies, monkeypatch):
    # Most rules now count as too costly to ground early.
    monkeypatch.setattr("kenflow.stages.engine.language.staging.is_costly", is_not_positive)
    staged = 0
    for seed in SEEDS[way]:
        rules, views = case(random_programs.program, seed)
        text = random_programs.text(rules, copies)
        solution = solve(text)
        found = [
            tuple([a.removesuffix("(1)") for a in side] for side in view) for view in solution.views
        ]
        assert sorted(found) == views, f"seed {seed}:\n{text}"
        staged += sum(row.layer == 0 for row in solution.rows(PlanRow)) == 2
    assert staged > COUNT / 40


def test_head_cycles_go_to_search():
    searches = traced(SearchRow, random_programs.program, SEEDS["head cycles"])
    assert {row.reason for rows in searches for row in rows} == {"head_cycle"}


@pytest.mark.parametrize(
    ("way", "limits"), [("copies", Limits()), ("copies, backtracking", BACKTRACKING)]
)
def test_rules_with_variables_give_independent_copies(way, limits):
    for seed in SEEDS[way]:
        rules, views = case(random_programs.program, seed)
        expected = [
            tuple(
                sorted(
                    f"{atom}({copy})" for copy, view in enumerate(pair, 1) for atom in view[side]
                )
                for side in (0, 1)
            )
            for pair in itertools.product(views, repeat=2)
        ]
        text = random_programs.text(rules, copies=2)
        assert solve(text, limits=limits).views == sorted(expected), f"seed {seed}:\n{text}"


@pytest.mark.parametrize(("way", "workspace"), [("cuda", {}), ("cuda, small", SMALL_WORKSPACE)])
def test_cuda_sources_built_for_the_host(stand_in_cupy, way, workspace):
    small = {"max_candidates": 4096, "max_worlds": 4096, "max_models_per_reduction": 2**16}
    options = {"device": "cuda", "workspace": small | workspace}
    launches = traced(ModelFilteringRow, random_programs.program, SEEDS[way], **options)
    launches += traced(ModelFilteringRow, random_programs.wide_program, WIDE_SEEDS[way], **options)
    assert {(row.path, row.instruction_set) for rows in launches for row in rows} == {
        ("cpu", "emulated")
    }


@pytest.mark.gpu
@pytest.mark.parametrize("workspace", [{}, SMALL_WORKSPACE])
def test_on_a_gpu(workspace):
    options = {"device": "cuda", "workspace": workspace}
    launches = traced(ModelFilteringRow, random_programs.program, range(800), **options)
    launches += traced(
        ModelFilteringRow, random_programs.wide_program, range(PROGRAMS // 25), **options
    )
    assert {row.path for rows in launches for row in rows} == {"device"}
