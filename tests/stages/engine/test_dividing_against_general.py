"""Random programs that are partly local, against the general engine alone."""

import os
import random

import pytest

from kenflow.stages.engine.batches import driver
from support.deciding import loaded
from support.placing import agree

CASES = int(os.environ.get("KENFLOW_TEST_TABLES", "120")) // 8

# `@` stands for a predicate of one row that is already defined, and `$` for a small number.
TESTS = [
    "n(P,N), N > $",
    "n(P,$)",
    "m(P,M), M <= $",
    "n(P,N), m(P,M), N > M",
    "x(P,X), m(P,M), X + M > $",
    "m(P,M), n(P,N), 6 / M > N",
    'town(P,"a")',
    "town(P,T), rate(T,R), n(P,N), N < R",
    "town(P,T), not dear(T)",
    "boss(P,B), home(B,H), home(P,H)",
    "boss(P,B), B = top",
    "m(P,M), most(K), M < K",
    "day(P,D), D > 2026-01-0$",
    "day(P,D), due(E), D + $ > E",
    "home(P,H), #count{Q : home(Q,H), @(Q)} > 1",
    "@(P), @(P)",
    "person(P), not @(P)",
    "&k{@(P)}",
    "&m{@(P)}, not &k{@(P)}",
    "person(P), not &m{@(P)}",
    "&k{n(P,N)}, N > $",
    "&k{x(P,X)}, X * 2 > $",
    "person(P), not lost(P)",
]
VALUES = [
    "v(P,T) :- @(P), town(P,T).",
    "v(P,N) :- @(P), n(P,N).",
    "v(P,X * 2) :- @(P), x(P,X).",
    "v(P,H / 3.0) :- @(P), home(P,H).",
    "v(P,D) :- @(P), day(P,D).",
    'v(P,yes) :- @(P). v(P,"yes") :- @(P).',
    "v(P,f(H)) :- @(P), home(P,H).",
    "v(P,K) :- @(P), most(K).",
    "v(P,E) :- @(P), due(E).",
]
RESTS = [
    "r(C) :- C = #count{P : @(P)}.",
    "r(P) :- &k{@(P)}, &m{@(Q)}, P > Q.",
    "r(V) :- &k{v(P,V)}.",
    "r(V) :- &m{v(_,V)}, not &k{v(1,V)}.",
    "r(P) :- person(P), not &k{v(P+1,_)}.",
    "r(0) :- not &m{v(_,_)}.",
    "r(V) :- v(P,V).",
    "r(P) :- &k{@(P;P+1)}, person(P).",
    "r(P) :- &k{not @(P)}, P = 1..3.",
    "{r(P)} :- &m{@(P)}, P < 3.",
    "r(1) :- &m{@(1)}, not &k{r(2)}. r(2) :- not &k{r(1)}.",
    "r(1) :- &k{r(1)}, &m{@(2)}.",
    "r(T) :- dear(T).",
    ":- @(1), @(2).",
    ":- &k{@(1)}.",
    ":- not &k{@(2)}.",
    "-@(1).",
    "@(9).",
    "#show s(P) : @(P).",
    "#show @(7).",
    "#external @(8).",
]
LOOKUPS = """#const top = 2. dear(T) :- rate(T,R), R > 2. most(K) :- K = #max{H : home(_,H)}.
due(2026-01-03 + R) :- rate("a",R)."""


def random_program(chance):
    defined, rules = [], [LOOKUPS]

    def filled(text):
        while "@(" in text:
            text = text.replace("@(", f"{chance.choice(defined)}(", 1)
        return text.replace("$", str(chance.randint(1, 3)))

    for number in range(chance.randint(1, 4)):
        tests = [test for test in TESTS if defined or "@" not in test]
        rules += [
            filled(f"p{number}(P) :- {t}.") for t in chance.sample(tests, chance.randint(1, 2))
        ]
        defined.append(f"p{number}")
    rules += map(filled, chance.sample(VALUES, chance.randint(0, 1)))
    rules += map(filled, chance.sample(RESTS, chance.randint(0, 2)))
    shown = [*(f"{name}/1" for name in defined), "v/2", "r/1", "most/1", "town/2"]
    return "\n".join([*rules, *(f"#show {s}." for s in chance.sample(shown, chance.randint(0, 3)))])


def random_tables(chance):
    values = {"n": "0123", "m": "0123", "x": ["0.5", "2", "1.25"], "town": "abc"}
    values["day"] = ["2026-01-01", "2026-01-05"]
    blank = {name: chance.choice([0, 0.3]) for name in values}
    lines = [f"id,home,boss,{','.join(values)}"]
    for key in range(1, chance.randint(3, 6)):
        cells = ["" if chance.random() < blank[n] else chance.choice(v) for n, v in values.items()]
        lines.append(",".join([str(key), str(key // 2), str(chance.randint(1, 3)), *cells]))
    columns = {
        "n": chance.choice([{"domain": "0..3"}, {"blank": "absent"}, {"domain": [1, 2]}]),
        "m": chance.choice([{"domain": "0..3"}, {"domain": {"min": 0}}]),
        "x": {"type": "decimal"},
        "town": chance.choice([{"type": "text"}, {"domain": ["a", "b"]}]),
    }
    uncertain = chance.choice([{}, {}, {}, {"uncertain_if": "id = 2"}])
    return {
        "person": loaded("\n".join(lines) + "\n", key="id", columns=columns, **uncertain),
        "rate": loaded("town,rate\na,1\nb,3\n", "rates"),
    }


@pytest.mark.parametrize("seed", range(CASES))
def test_a_divided_program_answers_as_a_whole_one(seed, monkeypatch):
    chance = random.Random(seed)
    monkeypatch.setattr(driver, "MOST_ROWS_OF_A_PART", chance.choice([2, 100]))
    semantics = chance.choice(["g94", "g94", "k15", "s16", "faeel"])
    rules, tables = random_program(chance), random_tables(chance)
    agree(rules, tables, chance.random() < 0.5, semantics=semantics, evidence=chance.random() < 0.7)
