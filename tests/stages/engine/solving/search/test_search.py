"""Search on programs too large for the reference solver: its answers, and how little it tries."""

import pytest

from kenflow.schemas.settings.solve import SEMANTICS
from kenflow.schemas.traces.solver import ModelFilteringRow, PlanRow, SearchRow
from kenflow.stages.engine.solving.costs import Costs
from kenflow.stages.engine.solving.engines import Limits
from support.large_programs import conformant_plan, different_shapes, many_lanes
from support.solving import solve

ALONE = {"engine": "search", "limits": Limits(batched_rules=0, branches=1)}
CHOICES = "a(X) :- X = 1..n, not &k{b(X)}. b(X) :- X = 1..n, not &k{a(X)}. "
WELDED = "p(X) :- X = 1..n, &k{p(X)}. all :- p(X) : X = 1..n. "


@pytest.mark.parametrize("semantics", SEMANTICS)
def test_agrees_with_the_kernels_on_wide_programs(semantics, monkeypatch):
    # So that many a call runs out of conflicts halfway through its belief sets, and starts again.
    monkeypatch.setattr("kenflow.stages.engine.solving.search.clasp._QUICK_CONFLICTS", 1)
    for seed in range(12):
        rules, options = many_lanes(seed), {"semantics": semantics}
        assert solve(rules, **ALONE, **options).views == solve(rules, **options).views, seed


@pytest.mark.parametrize(
    ("setting", "value"), [("FIRST_BUDGET", 2000), ("FIRST_BUDGET", 2), ("MOST_COPIED_WORDS", 0)]
)
@pytest.mark.slow
def test_finds_every_conformant_plan(setting, value, monkeypatch):
    monkeypatch.setattr(f"kenflow.stages.engine.solving.search.generator.{setting}", value)
    counter_models = solvable = 0
    for seed in range(15):
        rules, plans = conformant_plan(seed)
        solution = solve(rules, **ALONE)
        assert [known for known, _ in solution.views] == plans, f"seed {seed}:\n{rules}"
        counter_models += solution.total(SearchRow, "counter_models")
        solvable += bool(plans)
    assert counter_models > 15
    assert 3 < solvable < 15


@pytest.mark.parametrize("semantics", SEMANTICS)
@pytest.mark.parametrize(
    ("rules", "views"),
    [
        (CHOICES + ":- &k{a(X)}, &k{a(X+1)}. :- &k{b(X)}, &k{b(X+1)}.", 2),
        (
            "h(X);f(X) :- X = 1..n. e(X) :- h(X). e(X) :- f(X), X \\ 2 = 0."
            "any :- h(X), not &k{e(X)}.",
            1,
        ),
        ("r(0) :- not &k{z}. z :- not &k{r(0)}. r((X+1) \\ n) :- &k{r(X)}, X = 0..n.", 2),
    ],
    ids=["alternating", "by cases", "a long cycle"],
)
def test_learns_more_than_that_one_candidate_failed(rules, views, semantics):
    solution = solve(rules, constants={"n": 200}, semantics=semantics, **ALONE)
    assert len(solution.views) == views
    assert solution.total(SearchRow, "candidates_tested") < 20


def test_learns_from_an_unfounded_view():
    rules = "{c}. p(X) :- c, X = 1..40. p(X) :- &k{p(X)}."
    solution = solve(rules, semantics="faeel", **ALONE)
    assert solution.known == []
    assert solution.total(SearchRow, "candidates_tested") < 5


@pytest.mark.parametrize("engine", ["auto", "search"])
@pytest.mark.parametrize("semantics", SEMANTICS)
@pytest.mark.parametrize("weld", ["", "all :- a(X) : X = 1..n."])
def test_the_first_of_very_many_world_views(weld, semantics, engine, monkeypatch):
    monkeypatch.setattr("kenflow.stages.engine.general.GLANCE_SECONDS", 600)
    options = {"constants": {"n": 1000}, "world_views": 1, "semantics": semantics}
    solution = solve(CHOICES + weld, engine=engine, **options)
    assert (len(solution.views), solution.answer.more) == (1, True)
    assert solution.total(SearchRow, "candidates_tested") < 10


def test_small_shapes_are_searched_in_batches_with_a_row_each():
    rules = different_shapes(40) + "x;y. x :- y. y :- x. #show p/1. #show s/1."
    searched = solve(rules, engine="search", world_views=1, limits=Limits(batch_shapes=16))
    rows = searched.rows(SearchRow)
    assert len(rows) == searched.total(PlanRow, "search_shapes") == 41
    assert sorted(row.batch_shapes for row in rows) == [9] * 9 + [16] * 32
    assert searched.views == solve(rules, world_views=1).views


def test_the_cost_model_sends_few_candidates_of_many_lanes_to_search():
    solution = solve("{x(1..34)}. all :- x(X) : X = 1..34.")
    assert [row.reason for row in solution.rows(SearchRow)] == ["cheaper"]
    assert solution.rows(ModelFilteringRow) == []


def test_the_kernels_take_over_from_a_search_that_needs_many_conflicts():
    pigeons = "1 { in(P, 1..8) } 1 :- P = 1..9. :- in(P, H), in(Q, H), P < Q."
    solution = solve(pigeons, limits=Limits(costs=Costs(word_operation=1e-9, conflict=1)))
    assert [row.exhausted for row in solution.rows(SearchRow)] == [False]
    assert solution.total(PlanRow, "kernel_components") == 1
    assert solution.views == []


def test_the_kernels_take_over_from_a_search_that_needs_many_candidates():
    limits = Limits(costs=Costs(word_operation=1e-4))
    solution = solve(WELDED, constants={"n": 10}, limits=limits)
    (row,) = solution.rows(SearchRow)
    assert (row.reason, row.exhausted) == ("cheaper", False)
    assert row.candidates_tested < 100
    assert len({tuple(known) for known, _ in solution.views}) == len(solution.views) == 1024
    plan = solution.rows(PlanRow)[-1]
    assert (plan.search_shapes, plan.kernel_shapes, plan.kernel_components) == (1, 1, 1)
