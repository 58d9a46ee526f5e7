"""Each counter rises from its own kind of work and from no other, and plans are certified."""

import itertools
from pathlib import Path

import pytest

from kenflow.flows.cli.solve_pipeline import solve_pipeline
from kenflow.flows.runner.run import Run
from kenflow.schemas.traces.counters import RuntimeCounters
from kenflow.schemas.traces.solver import RuntimeCountersRow
from kenflow.stages.engine.joins import graph_join, trie_join
from kenflow.stages.store.layout import Store
from support import graphs
from support.solving import Listener, solve


def facts(pairs):
    return "".join(f"e({a},{b})." for a, b in pairs)


PAIRS = list(itertools.combinations(range(9), 2))
SORTED, UNSORTED = facts(PAIRS), facts(PAIRS[::-1])
HUB = facts([(0, n) for n in range(1, 99)] + [(n, n + 1) for n in range(1, 99)])
TRIANGLE = graphs.listing(*graphs.clique(3, "e"))
BUILT = {
    "wcoj_layout_fast_path_hit_count",
    "kclique_metadata_build_count",
    "kclique_metadata_build_nanos",
}
GROWING = facts(PAIRS[:3] + PAIRS[4:]) + f"e(A,A+4) :- {graphs.clique(5, 'e')[1]}, A < 5."

CASES = {
    "a filter": (SORTED + "out(X) :- e(X,Y), Y > 3.", set()),
    "a sorted triangle": (
        SORTED + TRIANGLE,
        {"wcoj_triangle_dispatch_count", "wcoj_layout_fast_path_hit_count"},
    ),
    "an unsorted one": (
        UNSORTED + TRIANGLE,
        {"wcoj_triangle_dispatch_count", "wcoj_layout_sort_invocation_count"},
    ),
    "a skewed one": (
        HUB + TRIANGLE,
        {
            "wcoj_triangle_dispatch_count",
            "provider_wcoj_triangle_hg_dispatch_count",
            "wcoj_layout_fast_path_hit_count",
        },
    ),
    "a 4-cycle": (
        SORTED + "out(A,B,C,D) :- e(B,D), e(A,B), e(C,D), e(A,C).",
        {"wcoj_4cycle_dispatch_count", "wcoj_layout_fast_path_hit_count"},
    ),
    **{
        f"a {size}-clique": (
            SORTED + graphs.listing(*graphs.clique(size, "e")),
            {f"wcoj_clique{size}_dispatch_count", *BUILT},
        )
        for size in range(5, 9)
    },
    "a 4-clique": (SORTED + graphs.listing(*graphs.clique(4, "e")), {"free_join_dispatch_count"}),
    "a path": (SORTED + "out(A,D) :- e(A,B), e(B,C), e(C,D).", {"free_join_dispatch_count"}),
    "no edges": (f"#defined e/2. {TRIANGLE}", set()),
    "a chain": (SORTED + "out(X,Z) :- e(X,Y), e(Y,Z).", {"chain_dispatch_count"}),
    "a closure": (SORTED + graphs.CLOSURE, {"factorized_delta_dispatch_count"}),
    "a recursive clique": (
        GROWING,
        {"wcoj_clique5_dispatch_count", "wcoj_layout_sort_invocation_count", *BUILT}
        | {"kclique_histogram_refresh_count", "kclique_histogram_refresh_nanos"},
    ),
}


@pytest.mark.parametrize(("rules", "rising"), CASES.values(), ids=CASES)
def test_which_counters_rise(rules, rising):
    captures = solve(rules).rows(RuntimeCountersRow)
    assert len(captures) == 1
    risen = {
        name for row in captures for name in RuntimeCounters.model_fields if getattr(row, name)
    }
    assert risen == rising
    is_planned = any(name.startswith("wcoj") for name in rising)
    assert all(row.verdict == ("certified" if is_planned else "not_required") for row in captures)


def test_every_counter_has_a_case():
    assert (
        set().union(*(rising for _, rising in CASES.values()))
        == RuntimeCounters.model_fields.keys()
    )


def test_counters_belong_to_one_run():
    first, second = (solve(SORTED + TRIANGLE).rows(RuntimeCountersRow) for _ in range(2))
    assert first == second
    assert first[0].wcoj_triangle_dispatch_count == 1


def test_a_sabotaged_route_is_a_missing_dispatch(kenflow, monkeypatch):
    def generic(query, bench, is_refresh):
        return trie_join.prepare_trie_join(query, bench)

    monkeypatch.setattr(graph_join, "prepare_graph_join", generic)
    Path("rules.lp").write_text(SORTED + TRIANGLE)
    pipeline = solve_pipeline([Path("rules.lp")], [], [], [], "cpu", {})
    run = Run(pipeline, Store.open(None, create=True), Listener())
    with run.recording():
        run.execute(pipeline.stages[0])
    assert kenflow.query("select verdict from runtime_counters") == [
        {"verdict": "missing_dispatch"}
    ]
    assert kenflow.query("select planned_route, route_taken from joins") == [
        {"planned_route": "triangle", "route_taken": "free_join"}
    ]
    assert "FAIL  planned-joins-are-certified" in kenflow("audit", status=3).stdout
