"""The four semantics: the published examples, and random programs against the reference solver."""

import functools
import itertools
import os

import pytest

from kenflow.schemas.errors import InputError
from kenflow.schemas.settings.solve import SEMANTICS
from kenflow.schemas.traces.solver import (
    CandidateGenerationRow,
    PlanRow,
    SearchRow,
    WorldViewValidationRow,
)
from kenflow.stages.engine.solving.engines import Limits
from support import random_programs, reference
from support.costly_rules import is_not_positive
from support.seeds import PROGRAMS, dealt
from support.solving import solve

FIRST = int(os.environ.get("KENFLOW_TEST_FIRST_PROGRAM", "0"))
SEEDS = range(FIRST, FIRST + PROGRAMS // 5)
ONE_CANDIDATE = {"max_candidates": 1, "max_worlds": 1, "max_models_per_reduction": 1}
WAYS = {
    "kernels": {"engine": "kernel"},
    "batches": {"engine": "search"},
    "search": {"engine": "search", "limits": Limits(batched_rules=0, branches=1)},
}
# The ways divide SEEDS among them. Each semantics sees all of SEEDS, since it has its own answers.
SEEDS_OF_WAY = dealt(WAYS, -(-len(SEEDS) // len(WAYS)), FIRST)
SEEDS_OF_ENGINE = dealt(["auto", "search"], len(SEEDS) // 4, FIRST)
RIVALS = "p :- &m{q}, not q. q :- &m{p}, not p. "

# A world view is its known atoms, a bar, and its possible ones.
TABLE = [
    ("p :- &k{p}.", "| p|", "|", "|", "|"),
    ("p :- &m{p}.", "| p|", "p|", "p|", "|"),
    ("p :- not &k{not p}.", "| p|", "p|", "p|", "| p|"),
    ("a;b. a :- &k{b}. b :- &k{a}.", "|ab ab|", "|ab ab|", "|ab", "|ab"),
    ("a :- not &k{b}. b :- not &k{a}.", "a| b|", "a| b|", "a| b|", "a| b|"),
    ("a;b. :- not &k{a}.", "", "a|", "a|", ""),
    (RIVALS, "| |pq", "| |pq", "|pq", "|"),
    (RIVALS + "r :- p. r :- q.", "| r|pq", "| r|pq", "r|pq", "|"),
    (RIVALS + "r :- p. r :- q. x :- &k{r}, never.", "| r|pq", "| r|pq", "| r|pq", "|"),
    ("{c}. a :- c. a :- &m{a}.", "a|c", "a|c", "a|c", "a|c"),
]


def solve_unless_refused(text, **options):
    """None where the kernels are required, and meet a head cycle."""
    try:
        return solve(text, **options)
    except InputError as refusal:
        if options.get("engine") != "kernel" or "has a head cycle" not in str(refusal):
            raise
        return None


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("row", TABLE, ids=[row[0] for row in TABLE])
def test_published_examples(row, way):
    for semantics, views in zip(SEMANTICS, row[1:], strict=True):
        solution = solve_unless_refused(row[0], semantics=semantics, **WAYS[way])
        if solution is None:
            assert (row, semantics) in [(TABLE[3], "k15"), (TABLE[3], "s16")]
            continue
        assert solution.views == sorted(tuple(map(list, v.split("|"))) for v in views.split())


@pytest.mark.parametrize(
    ("rule", "counts"),
    [
        ("x :- &k{r(1)}, never.", True),
        ("x(X) :- d(X), not &k{r(X)}, not d(X).", True),
        ("x(X) :- d(X), never(X), not &k{r(X)}.", True),
        ("x(X) :- &k{r(X)}, never.", True),
        ("x :- d(Y), X = Y, never : d(Z); not &m{not r(X)}.", True),
        ("x :- N = #count{Y : d(Y)}, not &k{r(N)}, never.", True),
        ("x :- &k{r(_)}, never.", True),
        ("x(X) :- never(X), not &k{r(X)}.", False),
        ("x(Y) :- &k{r(1)}, never(Y).", False),
        ("x(X) :- d(X), X > 1, not &k{r(X)}.", False),
        ("#show x : &k{r(1)}.", False),
    ],
)
def test_s16_counts_each_instance_whose_variables_can_be_bound(rule, counts):
    rules = f"{RIVALS} d(1). r(1) :- p. r(1) :- q. {rule}"
    assert len(solve(rules, semantics="s16").views) == 1 + counts


@functools.cache
def expected(seed, semantics):
    return reference.world_views(random_programs.contested_program(seed), semantics)


def in_copies(views, copies):
    if not copies:
        return views
    return sorted(
        tuple(
            sorted(f"{atom}({copy})" for copy, view in enumerate(some, 1) for atom in view[side])
            for side in (0, 1)
        )
        for some in itertools.product(views, repeat=copies)
    )


def agreeing(seeds, semantics, copies=None, **options):
    """The solutions. A program on which one is wrong is shrunk, and fails the test."""

    def solution_of(rules):
        text = random_programs.text(rules, copies)
        return solve_unless_refused(text, semantics=semantics, **options)

    def fails(rules):
        solution, views = solution_of(rules), reference.world_views(rules, semantics)
        return solution is not None and solution.views != in_copies(views, copies)

    solutions = []
    for seed in seeds:
        rules = random_programs.contested_program(seed)
        if (solution := solution_of(rules)) is None:
            continue
        if solution.views != in_copies(expected(seed, semantics), copies):
            small = random_programs.shrunk(rules, fails)
            pytest.fail(
                f"seed {seed}, shrunk:\n{random_programs.text(small, copies)}\n"
                f"{solution_of(small).views}, not {reference.world_views(small, semantics)}"
            )
        solutions.append(solution)
    assert len(solutions) > len(seeds) * 0.6
    return solutions


def rejections(solutions, record):
    return {
        semantics
        for semantics, name in (("faeel", "rejected_unfounded"), ("s16", "rejected_not_maximal"))
        if any(solution.total(record, name) for solution in solutions)
    }


@pytest.mark.slow
def test_the_semantics_often_differ():
    for one, other in itertools.combinations(SEMANTICS, 2):
        assert sum(expected(seed, one) != expected(seed, other) for seed in SEEDS) > len(SEEDS) / 10


def test_a_failure_shrinks():
    def has_two_views(rules):
        return len(reference.world_views(rules)) == 2

    rules = next(filter(has_two_views, map(random_programs.contested_program, range(1, 600, 6))))
    small = random_programs.shrunk(rules, has_two_views)
    assert has_two_views(small)
    assert len(small) <= 2 < len(rules)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("semantics", SEMANTICS)
@pytest.mark.slow
def test_ground_programs(semantics, way):
    # Search seldom comes upon a view that is not maximal, so it needs all the seeds to reject one.
    seeds = SEEDS if (semantics, way) == ("s16", "search") else SEEDS_OF_WAY[way]
    solutions = agreeing(seeds, semantics, **WAYS[way])
    record = WorldViewValidationRow if way == "kernels" else SearchRow
    assert rejections(solutions, record) == {semantics} & {"faeel", "s16"}


def test_a_program_whose_last_atom_clasp_would_number_again():
    rules = """:- b, not &m{not not b}. b :- a, not not b.
               a :- #sum { -1,0: c; 3,1: b; -1,2: b; 1,3: a } <= 1."""
    assert solve(rules, **WAYS["search"]).views == [(["a"], [])]


@pytest.mark.parametrize("engine", SEEDS_OF_ENGINE)
@pytest.mark.parametrize("semantics", SEMANTICS)
@pytest.mark.slow
def test_programs_with_variables(semantics, engine):
    agreeing(SEEDS_OF_ENGINE[engine], semantics, copies=2, engine=engine)


@pytest.mark.parametrize("engine", ["auto", "search"])
@pytest.mark.parametrize("semantics", SEMANTICS)
@pytest.mark.slow
def test_many_programs_side_by_side(semantics, engine):
    single, double = ([s for s in SEEDS if len(expected(s, semantics)) == n] for n in (1, 2))
    seeds = single + double[:3]
    texts = [
        random_programs.text(random_programs.contested_program(s), suffix=f"({s})") for s in seeds
    ]
    views = [
        tuple(
            sorted(
                f"{atom}({s})" for s, view in zip(seeds, some, strict=True) for atom in view[side]
            )
            for side in (0, 1)
        )
        for some in itertools.product(*(expected(seed, semantics) for seed in seeds))
    ]
    assert solve("\n".join(texts), semantics=semantics, engine=engine).views == sorted(views)


@pytest.mark.slow
def test_faeel_with_the_lower_layer_grounded_first(monkeypatch):
    monkeypatch.setattr("kenflow.stages.engine.language.staging.is_costly", is_not_positive)
    solutions = agreeing(SEEDS[5::6], "faeel")
    assert any(sum(row.layer == 0 for row in one.rows(PlanRow)) == 2 for one in solutions)


@pytest.mark.parametrize("semantics", ["s16", "faeel"])
def test_views_are_compared_across_rounds_and_the_candidates_add_up(semantics):
    seeds = SEEDS[: len(SEEDS) // 10]
    solutions = agreeing(seeds, semantics, engine="kernel", workspace=ONE_CANDIDATE)
    assert rejections(solutions, WorldViewValidationRow) == {semantics}
    verdicts = [name for name in WorldViewValidationRow.model_fields if "ed_" in f"{name}_"]
    for solution in solutions:
        judged = sum(solution.total(WorldViewValidationRow, name) for name in verdicts)
        assert judged == solution.total(CandidateGenerationRow, "generated_candidates")


@pytest.mark.parametrize("semantics", ["s16", "faeel"])
def test_cuda_sources_built_for_the_host(stand_in_cupy, semantics):
    small = {"max_candidates": 4096, "max_worlds": 4096, "max_models_per_reduction": 2**16}
    options = {"device": "cuda", "engine": "kernel", "workspace": small}
    solutions = agreeing(SEEDS[: len(SEEDS) // 5], semantics, **options)
    assert rejections(solutions, WorldViewValidationRow) == {semantics}
