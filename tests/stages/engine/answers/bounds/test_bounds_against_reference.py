"""Bounds, against adding up each belief set."""

import os
import random
from collections import Counter

import clingo
import pytest

from kenflow.schemas.traces.bounds import BoundRow
from kenflow.stages.engine.answers.bounds import stage_tables
from support import random_programs, reference
from support.deciding import decide, loaded
from support.reference import Literal, Rule, Subjective

PROGRAMS = int(os.environ.get("KENFLOW_TEST_BOUNDS", 32))
BOUNDS = {
    "rows": {"count": "cost"},
    "total": {"sum": "cost.amount"},
    "by_team": {"sum": "cost.amount", "by": "team"},
}
METHODS = ("enumerated_shares", "diagram_shares", "searched_shares")
OUTPUTS = {"cost": {"columns": ["id", "team", "amount"]}}


def belief_sets(rules, semantics):
    reduct = reference.k15_reduct if semantics in ("k15", "s16") else reference.g94_reduct
    views = reference.fixpoints(rules, reduct)
    if semantics == "s16":
        return reference.maximal(rules, views)
    return [view for view in views if semantics != "faeel" or reference.is_founded(rules, view)]


def extremes(models):
    """`models` has, for each belief set, the team and the amount of each of its rows."""

    def ends(totals):
        return min(totals), max(totals)

    teams = sorted({team for rows in models for team, _ in rows})
    return (
        [ends([len(rows) for rows in models])],
        [ends([sum(amount for _, amount in rows) for rows in models])],
        [
            (team, *ends([sum(amount for own, amount in rows if own == team) for rows in models]))
            for team in teams
        ],
    )


def found_extremes(decided):
    return sorted(
        tuple([row[:-1] for row in decided.rows(name) if row[-1] == view] for name in BOUNDS)
        for view in range(1, len(decided.answer.world_views) + 1)
    )


def decided_by(method, monkeypatch, *arguments, **settings):
    monkeypatch.setattr(stage_tables, "MOST_LANES", 1 if method == "diagram_shares" else 2**16)
    engine = "search" if method == "searched_shares" else "auto"
    return decide(*arguments, outputs=OUTPUTS, bounds=BOUNDS, engine=engine, **settings)


def efforts(decided):
    rows = [row for row in decided.trace if isinstance(row, BoundRow)]
    ways = ("direct_rows", *METHODS)
    return Counter({way: sum(getattr(row, way) for row in rows) for way in ways})


@pytest.mark.parametrize("semantics", ["g94", "k15", "s16", "faeel"])
def test_random_epistemic_programs(semantics, monkeypatch):
    seen = Counter()
    for seed in range(PROGRAMS):
        rng = random.Random(seed)
        rules = (random_programs.program, random_programs.contested_program)[seed % 5 < 2](seed)
        if seed % 10 == 4:
            rules += [
                Rule((one,), (), (Subjective("k", Literal(other), 1),))
                for one, other in ("uv", "vu")
            ]
        atoms = sorted({atom for rule in rules for atom in rule.head})
        costs = [
            (atom, rng.choice("xy"), rng.choice([-7, -1, 0, 2, 3, 2**31 - 1, -(2**31) + 1]))
            for atom in rng.choices(atoms, k=5 if atoms else 0)
        ]
        text = random_programs.text(rules) + "#show cost/3."
        text += "".join(f"cost({n},{t},{w}) :- {atom}." for n, (atom, t, w) in enumerate(costs))
        expected = sorted(
            extremes([[(t, w) for atom, t, w in costs if atom in model] for model in view])
            for view in belief_sets(rules, semantics)
        )
        decided = decided_by(rng.choice(METHODS), monkeypatch, text, semantics=semantics)
        assert found_extremes(decided) == expected, text
        seen += efforts(decided) + Counter(several_views=len(expected) > 1)
    assert len(seen) == 5, seen


def tangle(rng, size):
    """Choices, disjunctions, loops and quotas that make one component."""
    atoms = [f"a({number})" for number in range(size)]

    def literals(count):
        return ", ".join(rng.choice(["", "", "not "]) + atom for atom in rng.sample(atoms, count))

    lines = [f"{{ {'; '.join(atoms[: size // 2])} }} {rng.randint(2, size // 2)}."]
    for _ in range(size):
        heads = rng.sample(atoms[size // 2 :], rng.choice([1, 1, 1, 2]))
        lines.append(f"{'; '.join(heads)} :- {literals(rng.randint(1, 2))}.")
    weighed = "; ".join(f"{rng.randint(-3, 5)},{n}: {atom}" for n, atom in enumerate(atoms[:-1]))
    lines += [
        f"{atoms[-1]} :- #sum {{ {weighed} }} > 3.",
        f":- {literals(3)}.",
        f":- {literals(6)}.",
    ]
    return "\n".join(lines), atoms


@pytest.mark.parametrize("method", METHODS)
def test_weights_of_64_bits_in_a_tangled_component(method, monkeypatch):
    seen = Counter()
    for seed in range(PROGRAMS // 4):
        rng = random.Random(seed)
        text, atoms = tangle(rng, rng.randint(8, 18))
        limit = rng.choice([10, 2**31 - 2, 2**40, 2**63 - 1])
        costs = {atom: (rng.choice("xy"), rng.randint(-limit, limit)) for atom in atoms}
        control = clingo.Control(["0", "--eq=0", "--warn=none"])
        control.add(text)
        control.ground([("base", [])])
        with control.solve(yield_=True) as models:
            rows = [[costs[str(atom)] for atom in model.symbols(atoms=True)] for model in models]
        prices = "".join(
            f"{n},{team},{amount}\n" for n, (team, amount) in enumerate(costs.values())
        )
        decided = decided_by(
            method,
            monkeypatch,
            text + "cost(N, T, W) :- a(N), price(N, T, W). #show cost/3.",
            {"price": loaded("id,team,amount\n" + prices)},
        )
        assert found_extremes(decided) == ([extremes(rows)] if rows else []), (text, costs)
        seen += efforts(decided)
    assert seen[method] > PROGRAMS // 4


def rows_tied_loosely(rng, count):
    """Too many guesses to list, with shared blanks, quotas and neighbours between the rows."""
    ties = [
        "p(X) :- v(X,V), shared(S), V > S.",
        "q(X) :- shared(1), X = 1..n, X \\ 2 = 0. q(X) :- v(X,2), not p(X).",
        ":- p(X), p(X+1), not q(X).",
        "p(X) :- q(X-1), v(X,3).",
        f":- #count {{ X : p(X) }} > {count - 3}.",
        "many :- #sum { 2,X,p : p(X); -1,X,q : q(X) } >= 3. cost(0,x,-40) :- many.",
        "all :- p(X) : X = 1..6. cost(-1,y,9) :- all.",
        "p(X) :- q(X), v(X,1). q(X) :- p(X), v(X,V), V < 3.",
        "q(X) :- not r(X), v(X,1). r(X) :- not q(X), v(X,1).",
        "1 { p(X); q(X) } 1 :- v(X,2), shared(2).",
    ]
    lines = [f"#const n = {count}. shared(1); shared(2). v(X,1); v(X,2); v(X,3) :- X = 1..n."]
    lines += [ties[0], *rng.sample(ties[1:], rng.randint(1, 4)), "#show cost/3."]
    for row in range(1, count + 1):
        for atom in (f"p({row})", f"q({row})", f"v({row},1)"):
            lines.append(f"cost({atom},{rng.choice('xy')},{rng.randint(-9, 9)}) :- {atom}.")
    return "\n".join(lines)


def test_diagrams_agree_with_search(monkeypatch):
    for seed in range(PROGRAMS // 8):
        text = rows_tied_loosely(random.Random(seed), 11)
        drawn, searched = (decided_by(method, monkeypatch, text) for method in METHODS[1:])
        assert found_extremes(drawn) == found_extremes(searched), text
        assert (efforts(drawn)["diagram_shares"], efforts(drawn)["searched_shares"]) == (4, 0), text
