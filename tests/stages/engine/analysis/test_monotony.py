"""When trying only the two ends of each blank is exact."""

import os
import random

import pytest

from support import fillings, random_tables
from support.analysing import analysed
from support.deciding import loaded
from support.solving import solve

CASES = int(os.environ.get("KENFLOW_TEST_TABLES", "120"))
HOLDINGS = "owner,firm,pct,cost\n1,2,60,5\n2,3,,-5\n1,3,,1\n"
BLOCKED = "blocked(1). blocked(C) :- own(_,C), #sum{S,O : pct(O,C,S), blocked(O)} >= 50.\n"


def suffice(rules, domain="0..100000", **options):
    table = loaded(HOLDINGS, key=["owner", "firm"], columns={"pct": {"domain": domain}})
    (found,) = analysed(rules, {"own": table}, **options).domains.values()
    return found.ranges.ends_suffice


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ("", True),
        ("clear(C) :- own(_,C), not blocked(C).", True),
        ("doubt(C) :- &m{blocked(C)}, not &k{blocked(C)}.", True),
        ("big(C) :- pct(_,C,S), S > 25, blocked(C).", True),
        ("few :- #count{C : blocked(C)} < 2.", True),
        (":- own(_,C), #sum{S,O : pct(O,C,S)} > 100.", False),
        ("small(C) :- pct(_,C,S), S < 25, blocked(C).", False),
        ("half(C) :- pct(_,C,50).", False),
        ("mid(C) :- pct(_,C,S), S = 10..20.", False),
        ("twice(C) :- pct(_,C,S), S * 2 > 9.", False),
        ("only(C) :- blocked(C), not blocked(3).", False),
        ("two :- #count{C : blocked(C)} = 2.", False),
        ("dear :- #sum{X,O,C : cost(O,C,X), blocked(C)} > 0.", False),
        ("all :- #sum{S : pct(_,_,S)} > 100.", False),
        ("{sell(C)} :- blocked(C).", False),
        ("-blocked(9).", False),
        ("a :- not b. b :- not a, blocked(3).", False),
        ("blocked(9) :- &k{blocked(3)}.", False),
        ("held(O,C,S) :- pct(O,C,S).", False),
    ],
)
def test_the_ownership_rule_and_what_may_stand_beside_it(more, expected):
    assert suffice(BLOCKED + more) == expected


def test_what_else_rules_the_ends_out():
    assert not suffice(BLOCKED, domain={"min": -1})
    assert not suffice(BLOCKED, decisive_blanks=True)
    assert not suffice("big(C) :- own(_,C), #sum{S,O : pct(O,C,S)} >= 50.")  # it needs no ends
    rules = BLOCKED + "loss(O,C,X) :- cost(O,C,X), blocked(C). size(C,2) :- blocked(C)."
    assert suffice(rules, bounds={"n": {"count": "loss"}, "s": {"sum": "size.arg2"}})
    assert not suffice(rules, bounds={"s": {"sum": "loss.arg3"}})


def test_ends_give_the_answers_of_every_filling():
    def order():
        return f"{rng.choice(['<', '>=', '>=', '>'])} {rng.randrange(1, 8)}"

    def maybe_not():
        return rng.choice(["", "not "])

    proved = 0
    for seed in range(CASES // 4):
        rng = random.Random(seed)
        pairs = rng.sample([(a, b) for a in (1, 2, 3) for b in (2, 3, 4) if a != b], 5)
        shares = rng.sample([None, None, None, 2, 4], 5)
        columns = {"o": [a for a, _ in pairs], "c": [b for _, b in pairs], "pct": shares}
        table = fillings.Table(columns, ["o", "c"], domains={"pct": range(6)})
        more = [
            f"p(C) :- pct(_,C,S), S {order()}, {maybe_not()}b(C).",
            f"p(C) :- own(_,C), {maybe_not()}#count{{O : own(O,C), b(O)}} {order()}.",
            f"p(C) :- own(C,_), #sum{{S,D : pct(C,D,S), {maybe_not()}b(D)}} {order()}.",
            "p(C) :- own(_,C), not b(C).",
        ]
        rules = f"b(1). b(C) :- own(_,C), #sum{{S,O : pct(O,C,S), b(O)}} >= {rng.randrange(2, 7)}."
        case = fillings.Case(
            [rules + " ".join(rng.sample(more, 2))], {"own": table}, ["b/1", "p/1"]
        )
        tables = random_tables.loaded(case)
        (domain,) = analysed(case.rules, tables).domains.values()
        if domain.ranges.ends_suffice:
            proved += 1
            assert solve(case.rules, tables).views == [fillings.answer(case)], (
                f"seed {seed}\n{case}"
            )
    assert proved > CASES // 40
