"""Each join kernel, in each of its forms, gives what clingo gives."""

import random

import pytest

from kenflow.kernels.device.host import available_instruction_sets
from kenflow.schemas.traces.joins import JoinRow
from support import graphs
from support.kernel_forms import policy_for
from support.random_datalog import only_model
from support.solving import solve

FORMS = [*available_instruction_sets(), "stand-in", pytest.param("gpu", marks=pytest.mark.gpu)]
TRIANGLE = graphs.clique(3)[1]
RULES = {
    "triangle": graphs.listing(*graphs.clique(3))
    + f"some(A) :- {TRIANGLE}, not e(C,A), A + B > C.",
    "4cycle": graphs.counting("A,B,C,D", f"{graphs.FOUR_CYCLE}, A != C"),
    "clique5": f"out(B,N) :- e(B,_), N = #sum {{ E,A,C,D : {graphs.clique(5)[1]} }}.",
    "chain": "out(X,N) :- u(X,_), N = #min { Z * Y : up(X,Y), up(Y,Z) }.",
    "free_join": graphs.listing(*graphs.clique(4)),
    "factorized_delta": graphs.CLOSURE + "r(X,Z) :- up(X,Y), r(Y,Z). r(X,X) :- e(X,_)."
    "n(X,0) :- e(X,_). n(Y,N+1) :- n(X,N), up(X,Y), N < 9."
    "f(0,0). f(1,1). f(N+1,(A+B)\\7) :- f(N,A), f(N-1,B), N < 400.",
}


def graph(nodes, spread):
    """A dense corner, and a sparse rest. Ids that lie far apart get no bitmaps by value."""
    rng = random.Random(nodes)
    pairs = [(a, b) for a in range(9) for b in range(9) if rng.random() < 0.6]
    pairs += [(rng.randrange(nodes), rng.randrange(nodes)) for _ in range(nodes)]
    return "".join(f"e({a * spread},{b * spread})." for a, b in pairs)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("nodes", "spread"), [(12, 1), (330, 97)])
def test_each_route(form, nodes, spread, request):
    policy = policy_for(form, request)
    for route, rules in RULES.items():
        text = graph(nodes, spread) + graphs.UNDIRECTED + rules
        solution = solve(text, device=policy)
        assert solution.known == only_model(text), route
        launched = [row for row in solution.rows(JoinRow) if row.kernel_launches]
        assert route in {row.route_taken for row in launched}
        assert {row.path for row in launched} == {"device" if form == "gpu" else "cpu"}


@pytest.mark.parametrize("threads", [2, 7])
def test_threads_change_no_result(threads, monkeypatch):
    monkeypatch.setattr("kenflow.kernels.device.host.WORD_OPERATIONS_PER_THREAD", 1)
    monkeypatch.setattr("kenflow.stages.engine.joins.recursion._MOST_FOLLOWED_ROWS", 8)
    text = graph(330, 1) + graphs.UNDIRECTED + graphs.SAME_GENERATION.replace("out", "sg")
    text += "".join(rules.replace("out", f"out{n}") for n, rules in enumerate(RULES.values()))
    solution = solve(text, threads=threads)
    assert solution.known == only_model(text)
    assert max(row.threads or 0 for row in solution.rows(JoinRow)) == threads
