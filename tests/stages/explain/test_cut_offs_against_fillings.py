"""What explanations say of blank numbers is true: on seeded random policies, in every filling."""

import itertools
import os
import random
import re
from collections import Counter

import clingo
import pytest

from support.explaining import nodes, unsolved, why
from support.loading import load

pytestmark = pytest.mark.usefixtures("sums_of_distinct_values")

COUNT = int(os.environ.get("KENFLOW_TEST_EXPLANATIONS", "16")) // 3
FIRST = int(os.environ.get("KENFLOW_TEST_FIRST_SEED", "1"))

ROWS, COLUMNS, LOW, HIGH = (1, 2, 3), ("x", "y"), 0, 4
TERMS = ["X", "Y", "X+Y", "X-Y", "2*X-Y", "X+Y", "X*Y", "|X-Y|", "3-X"]
RULES = [
    "a(P) :- x(P,X), y(P,Y), {test}.",
    "a(P) :- x(P,X), y(P,Y), {test}, {test}.",
    "a(P) :- x(P,X), y(P,Y), not {n} < {term} < {n}+3.",
    "a(P) :- x(P,X), y(P,X).",
    "a(P) :- x(P,X), y(P,Y), band({term}).",
    "a(P) :- t(P), not x(P,{n}).",
    "a(P) :- x(P,X), y(Q,Y), P < Q, {test}.",
    "v(P,{term}) :- x(P,X), y(P,Y). b(P) :- v(P,V), V {sign} {n}.",
    "v(P,{term}) :- x(P,X), y(P,Y), a(P). b(P) :- y(P,Y), not v(P,Y).",
    "b(P) :- x(P,X), y(P,Y), not a(P), {test}.",
    "b(P) :- t(P), #sum{{X,Q : x(Q,X), Q >= P}} {sign} {n}+2.",
    "b(P) :- y(P,Y), #sum{{X-1,Q : x(Q,X), a(Q)}} {sign} Y.",
    "b(P) :- t(P), S = #sum{{X,Q : x(Q,X), a(Q)}}, S - P {sign} {n}.",
    "b(P) :- t(P), #count{{X : x(Q,X)}} {sign} P.",
    "b(P) :- t(P), #sum{{X : x(P,X); Y : y(P,Y)}} {sign} {n}.",
    "b(P) :- y(P,Y), #max{{X : x(Q,X), a(Q)}} {sign} Y.",
    "b(P) :- t(P), M = #min{{X : x(_,X)}}, M {sign} P.",
    "b(P) :- t(P), X {sign} {n} : x(Q,X), Q != P.",
    "b(P) :- x(P,X), X = 1..2, a(P).",
    "c(P) :- a(P), b(P). c(P) :- not a(P), not b(P), t(P).",
    "c(P) :- a(P). c(P) :- t(P), #sum{{X,Q : x(Q,X), c(Q), Q != P}} >= {n}+1.",
    "c(P) :- a(P), P = 1. c(P) :- y(P,Y), #sum{{X,Q : x(Q,X), c(Q)}} > Y.",
    ":- x(P,X), y(P,Y), {test}, {test}, P = {n}.",
    ":- v(P,V), V > 5.",
    ":- a(P), b(P), P = {n}.",
]
WORDS = {"below": "<", "at most": "<=", "above": ">", "at least": ">=", "not": "!=", "": "=="}


def random_policy(rng):
    def filled(text):
        pieces = {
            "test": lambda: "{term} {sign} {n}",
            "term": lambda: rng.choice(TERMS),
            "sign": lambda: rng.choice(["<", "<=", ">", ">=", "<", ">", "=", "!="]),
            "n": lambda: str(rng.randrange(5)),
        }
        for name, piece in pieces.items():
            text = re.sub(rf"\{{{name}\}}", lambda _, piece=piece: piece(), text)
        return text.format()

    chosen = [rng.choice(RULES[:7]), *rng.sample(RULES, 3)]
    return "\n".join(["band(1;4).", *map(filled, chosen), "#show a/1. #show b/1. #show c/1."])


def belief_sets(rules, cells):
    """Returns each filling that the constraints allow, with the atoms that hold in it."""
    facts = [f"t({row})." for row in ROWS] + [
        f"{{{name}({row},{LOW}..{HIGH})}} = 1." if value is None else f"{name}({row},{value})."
        for (name, row), value in cells.items()
    ]
    control = clingo.Control(["0", "--warn=none", "--eq=0"])
    control.add("\n".join([rules, *facts]))
    control.ground([("base", [])])
    found = []
    with control.solve(yield_=True) as models:
        for atoms in (model.symbols(atoms=True) for model in models):
            held = (atom for atom in atoms if atom.name in COLUMNS)
            filling = {(a.name, a.arguments[0].number): a.arguments[1].number for a in held}
            found.append((filling, set(map(str, atoms))))
    return found


def cell_of(entry):
    return entry["column"], entry["key"]["id"]


def numbers_in(meanings):
    ends = (re.fullmatch(r"(\d+)(?:\.\.(\d+))?", meaning) for meaning in meanings)
    return {n for found in ends for n in range(int(found[1]), int(found[2] or found[1]) + 1)}


def fits(entries, filling):
    return all(
        filling[cell_of(entry)] in numbers_in(entry["values"])
        if "values" in entry
        else is_so(entry["condition"], entry["blanks"], filling)
        for entry in entries
    )


def is_so(condition, blanks, filling):
    """Reads a condition as a person would."""
    text = condition.removeprefix("it is not so that ")
    for blank in blanks:
        name = rf"\b{blank['column']}(\[row {blank['row']}\]|\b(?!\[))"
        text = re.sub(name, str(filling[cell_of(blank)]), text)
    text = re.sub(rf" is ({'|'.join(WORDS)})", lambda found: f" {WORDS[found[1]]} ", text)
    text = re.sub(r"\|([^|]*)\|", r"abs(\1)", text).replace("@", "")
    return eval(text) != condition.startswith("it is not so")


def check_possible(explanation, atom, sets, is_constrained):
    outcomes = {cell: {} for cell in sets[0][0]}
    for (filling, atoms), cell in itertools.product(sets, outcomes):
        outcomes[cell].setdefault(filling[cell], set()).add(atom in atoms)
    deciders, holds, fails = explanation["reasons"]
    for blank in deciders["reasons"]:
        for key, outcome in (("holds_if", True), ("fails_if", False)):
            sure = {n for n, seen in outcomes[cell_of(blank)].items() if seen == {outcome}}
            assert numbers_in(blank[key]) == sure, (blank, key)
    named = [cell_of(blank) for blank in deciders["reasons"]]
    settled = {(tuple(map(filling.get, named)), atom in atoms) for filling, atoms in sets}
    assert len(settled) == len({values for values, _ in settled}), "the deciders settle it"
    for node, outcome in ((holds, True), (fails, False)):
        within = [atom in atoms for filling, atoms in sets if fits(node["filling"], filling)]
        assert set(within) == {outcome}, node["text"]
        example = [*node["filling"], *node.get("example", [])]
        assert any(fits(example, filling) for filling, _ in sets), node["text"]
    if len(fails["filling"]) == 1 and "values" in (entry := fails["filling"][0]):
        values, own = numbers_in(entry["values"]), outcomes[cell_of(entry)]
        beside = {n + step for n in values for step in (-1, 1)} - values
        assert is_constrained or all(own.get(n) != {False} for n in beside), "it is tight"


def test_cut_offs_and_conditions_hold_in_every_filling():
    seen = Counter()
    for seed in range(FIRST, FIRST + COUNT):
        rng = random.Random(seed)
        rules = random_policy(rng)
        cells = {(name, row): rng.randint(LOW, HIGH) for name in COLUMNS for row in ROWS}
        cells |= dict.fromkeys(rng.sample(sorted(cells), 3))
        lines = (",".join(str(n) for n in (row, *(cells[c, row] for c in COLUMNS))) for row in ROWS)
        ranges = {name: {"domain": f"{LOW}..{HIGH}", "type": "integer"} for name in COLUMNS}
        table = load("\n".join(["id,x,y", *lines]).replace("None", ""), key="id", columns=ranges)
        sets = belief_sets(rules, cells)
        solved = unsolved(rules, {"t": table.table}, world_views=int(bool(sets)))
        if not sets:
            assert why(solved)["status"] == "unsat", rules
            continue
        derived = [name for name in "abc" if f"{name}(P) :-" in rules]
        for atom in rng.sample([f"{name}({row})" for name in derived for row in ROWS], 3):
            try:
                explanation = why(solved, atom)
                count = sum(atom in atoms for _, atoms in sets)
                status = "known" if count == len(sets) else "possible" if count else "false"
                assert explanation["status"] == status
                seen[status] += 1
                if status == "possible":
                    check_possible(explanation, atom, sets, "\n:-" in rules)
                for node in explanation["reasons"]:
                    if node["kind"] == "cases" and node["reasons"][-1]["kind"] == "case":
                        cases = [case["filling"] for case in node["reasons"]]
                        assert all(any(fits(case, held) for case in cases) for held, _ in sets)
                fillings = (
                    entry for node in nodes(explanation) for entry in node.get("filling", ())
                )
                seen["conditions"] += any("condition" in entry for entry in fillings)
            except Exception as fault:
                fault.add_note(f"seed {seed}, {atom}\n{rules}\n{cells}")
                raise
    assert min(seen[what] for what in ("known", "possible", "false", "conditions")) > 0
