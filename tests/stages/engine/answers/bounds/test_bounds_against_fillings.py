"""Bounds over representatives equal those over every filling of the blanks."""

import os
import random
from collections import Counter
from dataclasses import replace

from kenflow.schemas.errors import InputError
from support import fillings
from support.deciding import decide
from support.random_tables import loaded, random_case

CASES = int(os.environ.get("KENFLOW_TEST_BOUNDS", 50))
OUTPUTS = {"cost": {"columns": ["id", "town", "amount"]}}
BOUNDS = {"heads": {"count": "r0"}, "spend": {"sum": "cost.amount", "by": "town"}}


def with_costs(case, rng):
    """Some exclude each other, and a blank town leaves open in which group one falls."""
    conditions = [f"{nots}{shown[:-2]}(P)" for shown in case.shown for nots in ("", "not ")]
    rules = [
        f"cost(P,T,{rng.randint(-9, 20)}) :- town(P,T), {condition}."
        for condition in rng.choices([one for one in conditions if "high" not in one], k=3)
    ]
    person = case.tables["person"]
    person = replace(person, domains=person.domains | {"town": list("abd")})
    layers = [case.layers[0], "\n".join([case.layers[1], *rules])]
    return fillings.Case(layers, case.tables | {"person": person}, ["r0/1", "cost/3"])


def listed_bounds(case):
    heads, spends = [], []
    for atoms in fillings.belief_sets(case):
        heads.append(sum(atom.startswith("r0(") for atom in atoms))
        spends.append(Counter())
        for _, town, amount in (atom[:-1].split(",") for atom in atoms if atom.startswith("cost(")):
            spends[-1][town.strip('"')] += int(amount)
    by_town = {town: [spend[town] for spend in spends] for town in sorted(set().union(*spends))}
    return (
        [(min(heads), max(heads), 1)] if heads else [],
        [(town, min(totals), max(totals), 1) for town, totals in by_town.items()],
    )


def test_bounds_equal_those_from_every_filling():
    seen = Counter()
    for seed in range(CASES):
        case = with_costs(random_case(seed, most_blanks=2), random.Random(seed))
        try:
            decided = decide(
                case.rules, loaded(case), outputs=OUTPUTS, bounds=BOUNDS, evidence=True
            )
        except InputError as error:
            if "takes a finite domain" not in str(error):
                raise
            seen["refused"] += 1
            continue
        heads, spends = listed_bounds(case)
        assert (decided.rows("heads"), decided.rows("spend")) == (heads, spends), (seed, case)
        seen["open"] += any(least < most for _, least, most, _ in spends)
    assert seen["refused"] < CASES / 5 < seen["open"], seen
