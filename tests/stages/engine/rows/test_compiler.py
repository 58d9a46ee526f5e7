"""Which rules are proved local and compiled, and that each gives the general engine's answer."""

import pytest

from kenflow.schemas.errors import InputError
from support.both_engines import by_both, solved
from support.deciding import loaded

pytestmark = pytest.mark.usefixtures("sums_of_distinct_values")

PEOPLE = """id,home,boss,age,pay,job
1,1,2,34,1000,cook
2,1,3,,1000,clerk
3,2,3,70,,
4,2,1,12,0,cook
5,3,1,41,2500,
"""
HOMES = "id,rent\n1,400\n2,\n4,900\n"


@pytest.fixture
def tables():
    columns = {"age": {"domain": {"min": 0, "max": 110}}, "pay": {"domain": {"min": 0}}}
    return {
        "person": loaded(PEOPLE, key="id", columns=columns),
        "household": loaded(HOMES, "homes", key="id", columns={"rent": {"domain": [0, 500]}}),
    }


LOCAL = {
    "a test and its opposite": "p(P) :- age(P,A), A < 50. p(P) :- age(P,A), A >= 50.",
    "a chain of comparisons": "p(P) :- age(P,A), not 18 <= A < 65.",
    "a quotient of either sign": "p(P) :- age(P,A), pay(P,W), 1.0 * W / (A - 40) > 100.",
    "a power and a root": "p(P) :- age(P,A), pay(P,W), A > 0, A ** 1.5 > @sqrt(W).",
    "a rounding at its half": "p(P) :- pay(P,W), @round(W / -1000.0) = -3.",
    "an interval": "p(P) :- age(P,A), A = 30..41.",
    "another name for the key": "p(Q) :- age(P,A), A > 40, Q = P.",
    "a certain cell of another row": "p(P) :- boss(P,B), home(B,1), age(P,A), A > 30.",
    "a recursion in one row": 'p(P) :- q(P). q(P) :- p(P), pay(P,0). q(P) :- job(P,"cook").',
    "equal pay counted once": "p(H) :- home(_,H), #sum{ W : home(P,H), pay(P,W) } <= 1000.",
    "quotients": "p(H) :- home(_,H), #sum{ 1.0*W/A,P : home(P,H), pay(P,W), age(P,A) } > 50.",
    "a home with nobody": "p(H) :- household(H), not home(_,H).",
    "the least of nobody": "p(H) :- household(H), #min{ A : home(P,H), age(P,A) } > 20.",
    "the eldest": "p(P) :- home(P,H), age(P,A), A = #max{ B : home(Q,H), age(Q,B) }.",
    "every member": 'p(H) :- household(H), job(P,"cook") : home(P,H).',
    "a count of atoms": 'p(H) :- household(H), 2 { job(P,"cook") : home(P,H); rent(H,400) }.',
    "a member by the rent": "p(P) :- home(P,H), rent(H,R), pay(P,W), 3 * R > W.",
    "beliefs about members": "q(P) :- age(P,A), A > 60. p(H) :- home(P,H), &m{q(P)}, not &k{q(P)}.",
}


@pytest.mark.parametrize("rules", LOCAL.values(), ids=LOCAL)
def test_local_rules_answer_as_the_general_engine_does(rules, tables):
    found = by_both(f"{rules} #show p/1.", tables)
    assert found.totals.units_from_chain
    assert len(found.tables["p"])


@pytest.mark.parametrize(
    ("rules", "reason"),
    [
        ("p(P) :- boss(P,B), age(B,A), A > 60, age(P,0).", "may be about another row"),
        ("p(J) :- job(P,J), age(P,A), A > 60.", "its head names no row or small group"),
        ("p(N) :- N = #count{ P : age(P,A), A > 60 }.", "names a row"),
        ("{ p(P) } :- age(P,34).", "it is a choice"),
        ("p(P) :- age(P,34), not q(P). q(P) :- person(P), not p(P).", "on its own head"),
        ("p(f(P)) :- age(P,34).", "its head names no row or small group"),
        ("p(P) :- job(P,other).", "it tests for `other`"),
        ("p(P) :- age(P,A), A & 1 = 0.", "it uses `&`"),
        ("p(P) :- age(P,A), &k{ age(P,A) }.", "can rest on a blank"),
    ],
)
def test_other_rules_are_refused_at_their_place(rules, reason, tables):
    with pytest.raises(InputError, match=rf"rules\.lp:1:\d+: .*{reason}"):
        solved(f"{rules} #show p/1.", tables, engine="rows")


def test_an_integer_past_64_bits_is_an_error_and_no_answer():
    table = loaded(f"id,a\n1,5\n2,{2**62}\n", key="id")
    with pytest.raises(InputError, match="64 bits"):
        solved("p(P) :- a(P,A), A * 4 > 0. #show p/1.", {"person": table})
