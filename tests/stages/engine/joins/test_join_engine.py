"""The join engine agrees with clingo, with its own generic join, and with the known counts."""

import random

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest

from kenflow.schemas.errors import InputError
from kenflow.schemas.traces.joins import JoinRow
from kenflow.stages.engine.solving.engines import Limits
from support import graphs, random_programs, reference
from support.loading import load
from support.random_datalog import (
    SHAPES,
    only_model,
    random_datalog,
    random_guessing,
    random_pattern,
    random_ranges,
)
from support.seeds import PROGRAMS
from support.solving import solve

SEEDS = range(PROGRAMS // 10)
COLUMNS, CLINGO = Limits(grounder="columns"), Limits(grounder="clingo")


def routes(solution):
    return {row.route_taken for row in solution.rows(JoinRow)}


@pytest.mark.slow
def test_datalog_agrees_with_clingo():
    taken = set()
    for seed in SEEDS:
        text = random_datalog(random.Random(seed))
        solution = solve(text, limits=COLUMNS)
        assert solution.known == only_model(text), f"seed {seed}:\n{text}"
        taken |= routes(solution)
    assert taken >= {"copy", "scan", "chain", "free_join", "factorized_delta", "triangle"}


@pytest.mark.slow
def test_joins_by_ranges_agree_with_clingo():
    for seed in SEEDS[: len(SEEDS) // 2]:
        text = random_ranges(random.Random(seed))
        assert solve(text, limits=COLUMNS).known == only_model(text), f"seed {seed}:\n{text}"


@pytest.mark.parametrize("body", ["e(A,B), f(B,C), f(C,A)", "e(A,B), e(B,C), f(C,D), f(D,A)"])
def test_an_aggregate_over_a_shape_whose_edges_have_keys(body):
    for seed in SEEDS[: len(SEEDS) // 10]:
        rng = random.Random(seed)
        facts = [f"e({n},{rng.randrange(5)})." for n in range(5)]
        facts += [f"f({rng.randrange(5)},{rng.randrange(5)})." for _ in range(rng.choice([3, 14]))]
        totals = [
            f"n({n},N) :- N = #{rng.choice(['count', 'sum'])} {{ {terms} : {body} }}."
            for n, terms in enumerate(["A", "B", "A,C", "C,A", "A,C,B"])
        ]
        text = "\n".join(facts + totals)
        assert solve(text).known == only_model(text), f"seed {seed}:\n{text}"


ROWS = 400_000


@pytest.mark.parametrize(
    ("rule", "count"),
    [
        ("out(A,B) :- t(A,S,E), t(B,T,_), S < T, T < E.", ROWS - 1),
        ("out(A,B) :- t(A,S,_), t(B,T,_), T > S, D = T-S, D <= 20.", 2 * ROWS - 3),
        ("out(A,B) :- t(A,S,_), t(B,T,_), A < B, |T-S| < 20.", ROWS - 1),
        ("out(A,B) :- t(A,S,E), t(B,T,F), A != B, S < F, T < E.", 2 * ROWS - 2),
        ("out(A,T) :- t(A,S,_), T = #min { U : t(_,U,_), U > S }, T = S+10.", ROWS - 1),
        ("out(A,T) :- t(A,S,_), T = #max { U : t(_,U,_), U < S }, T = S-10.", ROWS - 1),
        ("out(A,N) :- t(A,S,_), N = #count { B : t(B,T,_), T < S }, S = 10*N.", ROWS),
    ],
)
@pytest.mark.slow
def test_a_range_is_searched_where_trying_every_pair_would_never_end(rule, count):
    starts = 10 * np.random.default_rng(0).permutation(ROWS)
    table = pa.table({"id": np.arange(ROWS), "start": starts, "end": starts + 15})
    rules = f"{rule} n(N) :- N = #count {{ A,B : out(A,B) }}. #show n/1."
    assert solve(rules, {"t": table}).known == [f"n({count})"]


def test_a_limit_that_is_only_implied_never_overflows():
    rules = "p(9223372036854775807;1). q(1..3). ok(1). r(S,T) :- p(S), ok(S), q(T), T-S < 2."
    assert solve(f"{rules} #show r/2.").known == ["r(1,1)", "r(1,2)"]


@pytest.mark.parametrize("shape", SHAPES)
def test_each_route_agrees_with_the_generic_one_and_with_clingo(shape, monkeypatch):
    texts = [random_pattern(random.Random(seed), shape) for seed in SEEDS[: len(SEEDS) // 10]]
    expected = list(map(only_model, texts))
    solutions = [solve(text) for text in texts]
    assert [solution.known for solution in solutions] == expected
    assert all(shape in routes(solution) for solution in solutions)
    monkeypatch.setattr("kenflow.stages.engine.joins.results.shape_of", lambda _query: None)
    solutions = [solve(text) for text in texts]
    assert [solution.known for solution in solutions] == expected
    assert all("free_join" in routes(solution) for solution in solutions)


@pytest.mark.parametrize("semantics", ["g94", "k15", "s16", "faeel"])
@pytest.mark.slow
def test_which_grounder_ran_changes_no_answer(semantics):
    purposes = set()
    for seed in SEEDS[: len(SEEDS) // 3]:
        text = random_guessing(random.Random(f"{semantics}{seed}"))
        ours, theirs = (solve(text, semantics=semantics, limits=one) for one in (COLUMNS, CLINGO))
        assert ours.views == theirs.views, f"seed {seed}:\n{text}"
        if len(ours.views) == 1:
            tables = [
                {name: table for name, table in one.answer.tables.items() if len(table)}
                for one in (ours, theirs)
            ]
            assert tables[0] == tables[1], f"seed {seed}:\n{text}"
        purposes |= {(row.purpose, row.route_taken == "clingo") for row in ours.rows(JoinRow)}
    assert purposes >= {("upper", False), ("instances", False), ("instances", True)}


@pytest.mark.slow
def test_ground_rules_agree_with_the_reference_solver():
    for seed in SEEDS:
        rules = random_programs.program(seed)
        expected, text = reference.world_views(rules), random_programs.text(rules)
        atoms = {atom for view in expected for side in view for atom in side}
        if "#show" not in text and not any("(" in atom for atom in atoms):
            text += "#show." + "".join(f"#show {atom}/0." for atom in atoms)
        assert solve(text, limits=COLUMNS).views == expected, f"seed {seed}:\n{text}"


KNOWN_COUNTS = {
    "ego-facebook": (88_234, 1_612_010, 144_023_053, 517_965_151, 2_508_102, 15_018_986),
    "ca-grqc": (14_484, 48_260, 1_054_723, 2_215_500, 17_293_270),
    "oldenburg-road": (7_029, 41, 124, 0, 146_120, 285_431),
}


@pytest.mark.skipif(not graphs.GRAPHS.exists(), reason=f"the graphs are not at {graphs.GRAPHS}")
@pytest.mark.parametrize("name", KNOWN_COUNTS)
@pytest.mark.slow
def test_the_counts_of_real_graphs(name):
    bodies = [
        ("X,Y", "up(X,Y)"),
        graphs.clique(3),
        ("A,B,C,D", graphs.FOUR_CYCLE),
        graphs.clique(5),
    ]
    rules = [graphs.counting(*body) for body in bodies]
    for recursion in (graphs.CLOSURE, graphs.SAME_GENERATION):
        rules.append(recursion.replace("out", "pair") + graphs.counting("X,Y", "pair(X,Y)"))
    table = {"e": pyarrow.csv.read_csv(graphs.graph_file(name))}
    for text, count in zip(rules, KNOWN_COUNTS[name], strict=False):
        assert solve(f"{graphs.UNDIRECTED} {text} #show out/1.", table).known == [f"out({count})"]


@pytest.mark.parametrize(
    ("rules", "known"),
    [
        ("p(100000*100000).", "p(10000000000)"),
        ("n(9223372036854775806). p(X+1) :- n(X).", "p(9223372036854775807)"),
        ("n(-9223372036854775808;7). p(X) :- n(X), X < -5000000000.", "p(-9223372036854775808)"),
        ("n(-2147483648). p(X / -1) :- n(X).", "p(2147483648)"),
        ("n(2000000000;2000000001). p(S) :- S = #sum { X : n(X) }.", "p(4000000001)"),
        (
            "n(9000000000000000000,1..2;-9000000000000000000,1).p(S) :- S = #sum { X,I : n(X,I) }.",
            "p(9000000000000000000)",
        ),
        ("n(9000000000000000000;a;1). p(X) :- n(X), X > 1, X < a.", "p(9000000000000000000)"),
        ("n(9000000000000000000;1). p(M) :- M = #max { X : n(X) }.", "p(9000000000000000000)"),
        ("n(7640891576939301132;a). p(X) :- n(X), X < a.", "p(7640891576939301132)"),
        ("a;b. p(2000000000+2000000000) :- a. :- b.", "p(4000000000)"),
        ("#const big = 5000000000. p(big - 1).", "p(4999999999)"),
        ("#const a = 100000. #const b = a*a. p(b).", "p(10000000000)"),
        ("n(100000). big(X*X) :- n(X). p(f(X)) :- big(X), X > 0.", "p(f(10000000000))"),
        ("d(2000000000). p(f(X+X)) :- d(X).", "p(f(4000000000))"),
        ("2{n(2000000000;2000000001)}. p(S) :- S = #sum { X : n(X) }.", "p(4000000001)"),
        ("#const n = 1000. #const m = -(n * n) / 2. p(m).", "p(-500000)"),
        ("blocked(4294967303). acct(7). p(A) :- acct(A), &k{blocked(A)}. p(0).", "p(0)"),
        (
            "f(0,0,1). f(N+1,B,A+B) :- f(N,A,B), N < 90. p(A) :- f(90,A,_).",
            "p(2880067194370816120)",
        ),
    ],
)
def test_integers_have_64_bits(rules, known):
    assert solve(f"{rules} #show p/1.").known == [known]


@pytest.mark.parametrize(
    ("rules", "fault"),
    [
        ("n(9223372036854775807).\np(X+1) :- n(X).", "overflows"),
        ("n(-9223372036854775808).\np(|X|) :- n(X).", "overflows"),
        ("n(4000000000).\np(X*X) :- n(X).", "overflows"),
        ("n(2).\nn(X**2) :- n(X).", "overflows"),
        ("n(9000000000000000000,1..2).\np(S) :- S = #sum { X,I : n(X,I) }.", "overflows"),
        ("n(4000000000).\np(f(X*X)) :- n(X).", "overflows"),
        ("#const a = 4000000000.\n#const b = a*a. p(b).", "64 bits"),
    ],
)
def test_what_does_not_fit_is_an_error_at_its_rule(rules, fault):
    with pytest.raises(InputError, match=rf"rules.lp:2:.*{fault}"):
        solve(rules)


@pytest.mark.parametrize(
    "choice",
    [
        "{ a(X) : p(X); b(X) : q(X) } :- n(X), #count { Y : e(X,Y) } > 0.",
        "1 { a(X) : p(X) } 1 :- n(X), #count { Y : e(X,Y) } > 0.",
        "1 { a(X) : p(X) } :- n(X), #count { Y : e(X,Y) } = 0.",
    ],
)
def test_each_element_of_a_choice_gets_its_own_groups(choice):
    text = f"n(1..2). p(1). q(2). e(1,1). e(2,1). {choice}"
    assert solve(text, limits=COLUMNS).views == solve(text, limits=CLINGO).views


@pytest.mark.parametrize("limits", [COLUMNS, CLINGO])
def test_a_choice_and_an_aggregate_keep_their_own_variables(limits):
    text = "e(4,1;4,2). f(4,2;4,4). d(4). {s(Y,A) : e(Y,A)} :- d(Y), #count{A : f(Y,A)} = 2."
    assert solve(text, limits=limits).possible == ["s(4,1)", "s(4,2)"]


def test_arithmetic_waits_for_its_guard():
    big = solve("p(1;70). lim(10;11;12). big(X) :- p(X), lim(L), X < L, 2**X > 1. #show big/1.")
    assert big.known == ["big(1)"]
    assert solve("p(0;2). q(1..5). s(X) :- p(X), q(Y), X > Y, 6/X > 1.").warnings == []


def test_a_long_recursion_takes_few_launches():
    solution = solve("even(0). odd(X+1) :- even(X). even(X+1) :- odd(X), X < 200000. #show.")
    steps = [row for row in solution.rows(JoinRow) if row.rounds]
    assert sum(row.rows_out for row in steps) == 200_001
    assert all(row.rounds > 10_000 and row.kernel_launches < 50 for row in steps)


@pytest.mark.parametrize(
    "rules",
    [
        "f(0,0). f(1,1). f(N+1,(A+B)\\1000) :- f(N,A), f(N-1,B), N < 3000.",
        "g(X,X+1,X+2) :- X = 0..3000. r(0;1). r(Z) :- r(X), r(Y), g(X,Y,Z).",
        "g(X,X+1,X+2) :- X = 0..3000. v(0..1,1). v(Z,(A+B)\\9) :- g(X,Y,Z), v(X,A), v(Y,B).",
    ],
)
def test_so_does_one_with_two_recursive_atoms(rules):
    solution = solve(rules)
    assert solution.known == only_model(rules)
    assert all(row.kernel_launches < 50 for row in solution.rows(JoinRow))


def test_an_xlog_aggregate_lists_no_matches(tmp_path):
    nodes = range(30)
    facts = "".join(f"e({a},{b})." for a in nodes for b in nodes if a < b)
    (path := tmp_path / "count.xlog").write_text(
        f"{facts} n(A, count(C)) :- e(A,B), e(B,C), e(A,C). ?- n(0, N)."
    )
    solution = solve([path])
    assert solution.known == ["n(0,406)"]
    assert max(row.rows_out for row in solution.rows(JoinRow)) < len(nodes)
    assert "triangle" in routes(solution)


@pytest.mark.parametrize(
    ("literal", "known"),
    [
        ("know f(_)", "n(1,3)"),
        ("know f(B)", "n(1,1)"),
        ("possible f(B)", "n(1,1)"),
        ("not know f(B)", "n(1,2)"),
    ],
)
def test_an_xlog_aggregate_can_count_what_is_believed(tmp_path, literal, known):
    (path := tmp_path / "count.xlog").write_text(
        f"e(1,2). e(1,3). e(1,4). f(2). n(A, count(B)) :- e(A,B), {literal}. ?- n(A, N)."
    )
    assert solve([path]).known == solve([path], limits=COLUMNS).known == [known]


def test_two_xlog_aggregates_can_count_what_is_believed(tmp_path):
    (path := tmp_path / "count.xlog").write_text(
        "e(1,2). e(1,3). e(2,3). f(2). g(3)."
        "n(A, count(B)) :- e(A,B), know f(_). m(A, count(B)) :- e(A,B), know g(B)."
        "?- n(A, N). ?- m(A, N)."
    )
    known = ["m(1,1)", "m(2,1)", "n(1,2)", "n(2,1)"]
    assert solve([path]).known == solve([path], limits=COLUMNS).known == known


def test_an_undefined_shown_predicate_is_reported_once_beside_shown_terms():
    (warning,) = solve("p(1..2). #show X : p(X).\n#show q/1.").warnings
    assert "rules.lp:2:1: `q/1` is never defined" in warning


def test_a_rule_whose_head_is_true_needs_no_grounder():
    solution = solve("p(1..3). #true :- p(X). not #false :- p(X).")
    assert solution.known == ["p(1)", "p(2)", "p(3)"]
    assert "clingo" not in routes(solution)


def test_clingo_gets_only_what_lies_outside_and_what_that_reads(monkeypatch):
    from kenflow.stages.engine.grounding.grounder import Grounder

    given, add = [], Grounder.add
    monkeypatch.setattr(Grounder, "add", lambda self, text: (given.append(text), add(self, text)))
    people = load("id,city,age\n1,Oslo,70\n2,?,71\n3,Rome,20\n", key="id").table
    rules = """old(P) :- age(P,A), A > 65.
    local(P) :- old(P), city(P,"Oslo").
    tag(f(P)) :- local(P).
    tagged :- tag(f(2)).
    #show tag/1. #show tagged/0. #show old/1."""
    solution = solve(rules, {"person": people})
    assert solution.views == [(["old(1)", "old(2)", "tag(f(1))"], ["tag(f(2))", "tagged"])]
    left = {row.rule: row.reason for row in solution.rows(JoinRow) if row.route_taken == "clingo"}
    assert list(left) == ["tag(f(P)) :- local(P).", "tagged :- tag(f(2))."]
    assert set(left.values()) == {"it has a compound term"}
    assert "local(1)." in (text := "".join(given))
    assert not any(name in text for name in ("old", "age", "city"))


def test_monotone_rules_over_optional_rows_need_no_ground_rule():
    roads = load("a,b,sure\n1,2,1\n2,3,0\n3,4,1\n", key=["a", "b"], uncertain_if="sure = 0").table
    rules = graphs.CLOSURE + "sure(Y) :- &k{out(1,Y)}. doubt(Y) :- &m{out(1,Y)}, not sure(Y)."
    solution = solve(rules, {"e": roads})
    assert solution.known == ["doubt(3)", "doubt(4)", "out(1,2)", "out(3,4)", "sure(2)"]
    assert solution.possible == ["out(1,3)", "out(1,4)", "out(2,3)", "out(2,4)"]
    assert solution.answer.ground.program.rule_count == 0
    assert solve(f"{rules} :- not out(1,4).", {"e": roads}, evidence=True).possible == []
