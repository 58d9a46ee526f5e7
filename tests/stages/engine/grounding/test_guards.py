"""No arithmetic wraps or crashes in the rules that clingo grounds."""

from pathlib import Path

import pyarrow as pa
import pytest

from kenflow.schemas.errors import InputError
from kenflow.stages.engine.grounding import grounder
from kenflow.stages.engine.grounding.guards.callbacks import Callbacks
from kenflow.stages.engine.grounding.guards.program import guarded
from kenflow.stages.engine.grounding.guards.spans import Span
from kenflow.stages.engine.grounding.guards.symbols import Symbols
from kenflow.stages.engine.language.parser import MANY_RULES
from kenflow.stages.engine.language.rules import Rules
from kenflow.stages.engine.language.source import Source
from kenflow.stages.engine.solving.engines import Limits
from support.loading import load
from support.random_arithmetic import LARGE, SMALL, program
from support.seeds import PROGRAMS
from support.solving import solve

BY_CLINGO = Limits(grounder="clingo")


def shown(rules, tables=None):
    return solve(f"{rules} #show p/1.", tables, limits=BY_CLINGO).known


@pytest.mark.parametrize(
    ("rules", "values"),
    [
        ("p(f(-2147483648 / -1)).", ["f(2147483648)"]),
        ("p(-2147483648 \\ -1).", ["0"]),
        ("p((-2147483648;4) / -1).", ["-4", "2147483648"]),
        ("#const m = -2147483648. #const n = -1. p((m/n, |m|)).", ["(2147483648,2147483648)"]),
        ("q(-2147483648). p(X) :- q(-X).", ["2147483648"]),
        ("q(0). p(X) :- q(65536*(65536*X)).", ["0"]),
        ("q(6000000001;4). p(X) :- q(2*X+1).", ["3000000000"]),
        ("p(2147483647..2147483648).", ["2147483647", "2147483648"]),
        ("q(7). p(X) :- q(X), X = 1..5000000000.", ["7"]),
        ("p(X*2000000000) :- 0 < X < 3.", ["2000000000", "4000000000"]),
        (
            "q(-5000000000;900000000000;5000000000;a). p(X) :- q(X), 0 < X < 6000000000.",
            ["5000000000"],
        ),
        ("q(1..3). p(N*2000000000) :- N = #count{ X : q(X) }.", ["6000000000"]),
        ("q(1..3). p(1) :- #count{ X : q(X) } > -5000000000.", ["1"]),
        ("q(1..3). p(S) :- S = #sum{ 700000000,X : q(X) }.", ["2100000000"]),
        ("p(M) :- M = #min{ 2147483647; a }.", ["2147483647"]),
        # 21! does not fit, and clingo may compute it before it finds that there is no such step.
        (
            "s(0..19). f(0,1). f(N+1,F*(N+1)) :- f(N,F), s(N). p(F) :- f(20,F).",
            ["2432902008176640000"],
        ),
        ("q(f(2.5)). p(X) :- q(f(X+1)).", ["1.5"]),
        ("q(f(1.5)). p(X*3) :- q(f(X)), X < 2.", ["4.5"]),
        ("#const r = 0.1. q(r). p(f(X+0.2)) :- q(X).", ["f(0.3)"]),
        ("q(a;b). p(1) :- #count{ X : q(X) } > 1.5. p(2) :- #count{ X : q(X) } > 2.5.", ["1"]),
        ("q(f(2026-01-31)). p(D+1) :- q(f(D)).", ['"2026-02-01"']),
    ],
)
def test_it_is_exact(rules, values):
    assert shown(rules) == [f"p({value})" for value in values]


def test_a_balance_grows_past_32_bits_on_the_way():
    rules = "b(acct(P),0,C) :- cents(P,C). b(A,Y+1,C*105/100) :- b(A,Y,C), Y < 3. p(C) :- b(_,2,C)."
    assert shown(rules, {"cents": pa.table({"id": [1], "c": [20_000_000]})}) == ["p(22050000)"]


def test_a_bare_number_can_be_shown():
    assert solve("q(f(5000000000;1.5)). #show. #show X : q(f(X)).").known == ["1.5", "5000000000"]


@pytest.mark.parametrize(
    ("rules", "fault"),
    [
        ("p(1).\np(X*1000) :- p(X).", "overflows"),
        ("p(f(1)).\np(f(X*1.5)) :- p(f(X)).", "overflows"),
        ("q(4000000000).\n#show X*X : q(X).", "overflows"),
        ("q(2).\np(X**X**X**X**X) :- q(X).", "overflows"),
        ("\np(0..5000000000).", "too long"),
        ("n(z,0).\nn(s(s(s(s(X)))),I+1) :- n(X,I), I < 50000.", "nested over 10,000"),
        ("q(1..3).\np(S) :- S = #sum{ 1000000000,X : q(X) }, S > 0.", "32 bits"),
        ("{q(1..3)}.\n:- #sum{ -1000000000,X : q(X) } < -5.", "32 bits"),
        ("q(5000000000).\np(S) :- S = #sum{ X : q(X) }.", "cannot do it exactly"),
        ("q(f(1.5;2)).\np(M) :- M = #min{ X : q(f(X)) }.", "cannot do it exactly"),
    ],
)
def test_what_cannot_be_exact_is_an_error_at_its_rule(rules, fault):
    with pytest.raises(InputError, match=rf"rules.lp:2:.*{fault}"):
        shown(rules)


def test_a_dropped_instance_is_warned_of():
    (warning,) = solve("q(f(0)). p(5000000000/X) :- q(f(X)).").warnings
    assert "1:22: operation undefined in `(5000000000/X)`" in warning


def test_the_unread_rules_of_a_long_file_are_guarded_too():
    filler = "".join(f"a{n} :- not b.\n" for n in range(MANY_RULES + 5))
    rules = "q(90000) :- not b. r(X) :- q(X). s(X*X) :- r(X). p(X) :- s(X), 7 < X, X < 999999999."
    assert solve(f"{filler}{rules} #show p/1. #show s/1.").known == ["s(8100000000)"]


@pytest.mark.parametrize(
    "rules",
    [
        "#const n = 99. step(0..n). h(a,0). h(F,T+1) :- h(F,T), step(T), not h(neg(F),T+1).",
        "h(on(a),0). h(on(X),T) :- h(on(X),T-1), limit(N), T <= N. limit(1000).",
        "n(2..999). c(X) :- n(X), n(D), D*D <= X, X \\ D = 0.",
        "{ q(1..9) }. :- #sum{ X*100 : q(X) } > 7. p(N+1) :- N = #count{ X : q(X) }.",
    ],
)
def test_arithmetic_that_surely_fits_is_left_to_clingo(rules):
    read = Rules([Source.parse(Path("rules.lp"), rules.encode())], {}, "g94")
    assert guarded(read.statements, read, {}, Callbacks({}, Symbols())) == read.statements


def test_tests_on_one_blank_stay_linked():
    table = load("id,x\n1,2.5\n2,\n", key="id").table
    rules = """
        high(f(P)) :- x(P,X), X*X + X > 6.  low(f(P)) :- x(P,X), X*X < 10.
        either(P) :- high(f(P)).  either(P) :- low(f(P)).  both(P) :- high(f(P)), low(f(P)).
        quotient(f(P),6.0/X) :- x(P,X).  defined(P) :- quotient(f(P),_).
        #show either/1. #show both/1. #show defined/1."""
    found = solve(rules, {"t": table})
    assert found.known == ["both(1)", "defined(1)", "either(1)", "either(2)"]
    assert found.possible == ["both(2)", "defined(2)"]


def outcome(text, limits=BY_CLINGO):
    try:
        return solve(text, limits=limits).views
    except InputError as error:
        if "overflows" in str(error) or "32 bits" in str(error):
            return None
        raise


def test_calls_mean_what_clingos_own_arithmetic_does(monkeypatch):
    for seed in range(PROGRAMS // 80):
        text = program(seed, SMALL, is_flat=False)
        with monkeypatch.context() as patch:
            patch.setattr(grounder, "guarded", lambda statements, *_: statements)
            unguarded = outcome(text)
        with monkeypatch.context() as patch:
            patch.setattr(Span, "fits", False)
            assert outcome(text) == unguarded, text


def test_what_is_proved_to_fit_does(monkeypatch):
    for seed in range(PROGRAMS // 80):
        text = program(seed, LARGE, is_flat=False)
        found = outcome(text)
        with monkeypatch.context() as patch:
            patch.setattr(Span, "fits", False)
            assert outcome(text) == found, text


def test_both_grounders_agree_on_large_numbers():
    for seed in range(PROGRAMS // 80):
        text = program(seed, LARGE, is_flat=True)
        theirs, ours = outcome(text), outcome(text, Limits(grounder="columns"))
        assert None in (theirs, ours) or theirs == ours, text
