"""How programs are cut up, as the traces show it."""

import pytest

from kenflow.schemas.errors import InputError
from kenflow.schemas.traces.solver import (
    CandidateGenerationRow,
    ModelFilteringRow,
    PlanRow,
    SearchRow,
    WorkspaceResetRow,
    WorldViewValidationRow,
)
from kenflow.stages.engine.solving.engines import Limits
from support.solving import solve

CHOICES = "a(X) :- X = 1..n, not &k{b(X)}. b(X) :- X = 1..n, not &k{a(X)}. "
HEAD_CYCLE = "a;b. a :- b. b :- a."


def test_propagation_needs_no_kernel():
    solution = solve("p(0). p(X+1) :- &k{p(X)}, X < 500. q :- not &m{r}.")
    assert len(solution.known) == 502
    assert solution.rows(WorkspaceResetRow) == []


def test_equal_components_are_solved_once():
    solution = solve("a(X); b(X) :- X = 1..1000. {c(X)} :- X = 1..10.")
    layer = solution.rows(PlanRow)[1]
    assert (layer.components, layer.shapes, layer.kernel_components) == (1010, 2, 1010)
    assert len(solution.possible) == 2010


def test_different_components_share_a_launch():
    solution = solve("1 { v(N, 1..N) } 1 :- N = 2..40.")
    (launch,) = solution.rows(CandidateGenerationRow)
    assert (launch.component_count, launch.generated_candidates) == (39, 39)


def test_upper_layers_are_not_guessed():
    solution = solve("a;b. c;d :- &m{a}. e;f :- not &k{c}. g :- &m{e}.")
    assert [row.literal_count for row in solution.rows(CandidateGenerationRow)] == [0]
    assert [row.components for row in solution.rows(PlanRow)] == [0, 1, 1, 1]
    assert solution.known == ["g"]


@pytest.mark.parametrize("choice", ["v(X) : X = 1..64.", "1 { v(1..64) } 1.", "{ v(1..63) } 1."])
def test_one_of_many_values_is_one_guess(choice):
    (row,) = solve(choice, engine="kernel").rows(ModelFilteringRow)
    assert (row.lanes_evaluated, row.stable_models) == (64, 64)


def test_each_reason_for_rejection_is_counted():
    solution = solve("p :- &k{p}. q :- &k{q}. r :- &k{r}, p. :- p, q. :- not &k{p}.")
    (row,) = solution.rows(WorldViewValidationRow)
    assert (row.accepted, row.rejected_no_belief_set) == (2, 2)
    assert (row.rejected_assumption, row.rejected_constraint) == (2, 2)


def test_a_small_workspace_means_rounds_and_slices_and_is_allocated_once():
    rules = "{x(1..12)}. p(N) :- N = 1..4, &m{p(N)}. all :- x(X) : X = 1..12; p(N) : N = 1..4."
    solution = solve(rules, workspace={"max_candidates": 4, "max_models_per_reduction": 4096})
    assert len(solution.views) == 16
    assert [(row.candidates, row.slices) for row in solution.rows(ModelFilteringRow)] == [
        (4, 4)
    ] * 4
    assert [row.allocations for row in solution.rows(WorkspaceResetRow)] == [6, 0, 0, 0]
    assert solution.total(ModelFilteringRow, "stable_models") == 16 * 4096


def test_counting_what_is_known_waits_for_the_layer_below():
    rules = """d(1..400). a(X); b(X) :- d(X). ok(X) :- a(X). ok(X) :- b(X), X > 100.
               sure(X) :- d(X), &k{ok(X)}. unsure(X) :- &m{ok(X)}, not &k{ok(X)}.
               counts(N, M) :- N = #count{X : sure(X)}, M = #count{X : unsure(X)}.
               #show counts/2."""
    solution = solve(rules)
    assert solution.known == ["counts(300,100)"]
    lower, whole = (row.rules for row in solution.rows(PlanRow) if row.layer == 0)
    assert whole < 2 * lower
    assert len(solution.rows(WorkspaceResetRow)) <= 2


def test_counting_above_a_layer_with_several_world_views():
    rules = CHOICES + "p(X) :- &k{a(X)}. c(N) :- N = #count{X : p(X)}. #show c/1."
    counts = [known for known, _ in solve(rules, constants={"n": 2}).views]
    assert counts == [["c(0)"], ["c(1)"], ["c(1)"], ["c(2)"]]


def test_threads_are_observed():
    rules = "{x(1..22)}. all :- x(X) : X = 1..22."
    solutions = [solve(rules, threads=n, engine="kernel") for n in (1, 2)]
    assert [solution.rows(ModelFilteringRow)[0].threads for solution in solutions] == [1, 2]


def test_world_views_stay_factored():
    solution = solve(CHOICES, constants={"n": 1000}, world_views=3)
    assert len({tuple(known) for known, _ in solution.views}) == 3
    assert solution.answer.more is True


@pytest.mark.parametrize(("wanted", "more"), [(3, True), (4, False), (5, False), ("all", False)])
def test_more(wanted, more):
    assert solve(CHOICES, constants={"n": 2}, world_views=wanted).answer.more is more


def test_more_is_left_open_when_finding_out_takes_too_long(monkeypatch):
    monkeypatch.setattr("kenflow.stages.engine.general.GLANCE_SECONDS", -1)
    options = {"world_views": 1, "engine": "search", "limits": Limits(batched_rules=0)}
    assert solve(CHOICES, constants={"n": 1}, **options).answer.more is None


@pytest.mark.parametrize("limits", [Limits(), Limits(layered=0)])
def test_backtracking_in_one_part_never_retries_the_others(limits):
    upper = "c(X); d(X) :- &k{a(X)}. :- c(X). :- d(X). #show b/1."
    assert len(solve(CHOICES + upper, constants={"n": 2000}, limits=limits).known) == 2000
    impossible = CHOICES + upper + "e :- &k{b(7)}. :- e."
    assert solve(impossible, constants={"n": 2000}, limits=limits).views == []


def test_a_long_chain_of_choices():
    chain = CHOICES + ":- &k{a(X)}, &k{a(X+1)}. :- &k{b(X)}, &k{b(X+1)}."
    assert len(solve(chain, constants={"n": 1500}).views) == 2


@pytest.mark.parametrize(
    ("rules", "reason", "refusal"),
    [
        (HEAD_CYCLE, "head_cycle", "has a head cycle"),
        ("{x(1..60)}. :- x(X), x(X+1).", "too_large", "too large"),
    ],
)
def test_what_the_kernels_cannot_take(rules, reason, refusal):
    solution = solve(rules)
    (row,) = solution.rows(SearchRow)
    assert (row.path, row.reason, row.world_views, row.exhausted) == ("cpu", reason, 1, True)
    with pytest.raises(InputError, match=refusal):
        solve(rules, engine="kernel")
