"""Bounds that add up over parts equal the general engine's, on random policies and tables."""

import os
import random
from collections import Counter
from dataclasses import replace

import pyarrow as pa
import pytest

from kenflow.schemas.errors import InputError
from kenflow.schemas.traces.bounds import BoundRow
from kenflow.stages.engine.batches import driver
from kenflow.stages.tables.description import Description
from support.both_engines import on_disk, solved
from support.random_households import loaded, random_case

pytestmark = pytest.mark.usefixtures("sums_of_distinct_values")

CASES = int(os.environ.get("KENFLOW_TEST_BOUNDS", 50)) // 5
AMOUNTS = ["7", "-3", "20", "0", "2.5", "P", "P - 2", "P / 3.0", "1.0 / (P + 1)"]


def cost_rules(case, rng, of_homes):
    """Gives people or homes costs that exclude each other, go together, or rest on a blank."""
    flags = [layer.partition("(")[0] for layer in case.layers[1:] if "(P) :-" in layer[:12]]
    conditions = [f"{nots}{flag}(P)" for flag in flags for nots in ("", "not ")]
    conditions += ["x(P,X), X > 1", "x(P,1)", "not x(P,1)", 'u(P,"a")', "y(P,Y), Y < 2", "w(P,1)"]
    if "household" in case.tables:
        conditions += ["home(P,H), rent(H,R), R > 0", "home(P,H), not rent(H,1)"] * 2
    amounts = rng.sample(AMOUNTS, rng.randint(1, 4))
    rules = []
    for _ in range(rng.choice([1, 2, 3, 6])):
        body = ["person(P)", *rng.sample(conditions, rng.randint(1, 2))]
        kind, amount = rng.choice(["low", "high"]), rng.choice(amounts)
        if rng.random() < 0.2:
            kind = "K"
            body.append(rng.choice(["u(P,K)", "t(P,K)", "K = P / 3.0"]))
        if rng.random() < 0.2:
            amount = rng.choice(["V", "V * 10 - 5", "V / 3.0"])
            body.append(f"{rng.choice('xyw')}(P,V)")
        body += ["home(P,H)"] * of_homes
        rules.append(f"cost({'H' if of_homes else 'P'},{kind},{amount}) :- {', '.join(body)}.")
    return "\n".join(rules)


def fees_of(people, rng):
    ids = [*people["id"].to_pylist(), 10_000]
    columns = {
        "id": ids,
        "fee": [rng.choice([1.5, -2.0, 0.1, 40.0]) for _ in ids],
        "office": [rng.choice(["north", "south", f"room {id_}"]) for id_ in ids],
    }
    return Description("fees.csv", key=["id"]).attach(pa.table(columns))


def outcome(rules, tables, **settings):
    try:
        return solved(rules, tables, **settings)
    except InputError as error:
        return error


def compare(seed, monkeypatch):
    """Returns the row engine's trace of the bound, or None if there is none."""
    rng, case = random.Random(seed), random_case(seed, is_plain=False)
    case = replace(case, layers=case.layers[: rng.choice([1, 1, 1, 2])])
    of_homes = "household" in case.tables and rng.random() < 0.4
    case = replace(case, layers=[*case.layers, cost_rules(case, rng, of_homes)], shown=["cost/3"])
    tables = loaded(case)
    over = rng.choice([None, "household" if of_homes else "person", "fees"])
    columns = ["id", "kind", "amount", *["fee", "office"] * (over == "fees")]
    columns += [] if of_homes else ["home"]
    summed = rng.choice([None, "amount", "amount", *(own for own in columns if own != "kind")])
    bound = {"sum": f"cost.{summed}"} if summed else {"count": "cost"}
    settings = {
        "facts": {name: name for name in tables},
        "outputs": {"cost": {"columns": columns[:3], "over": over}},
        "bounds": {"total": bound | {"by": rng.sample(columns, rng.choice([0, 0, 1, 1, 2]))}},
    }
    tables["fees"] = fees_of(tables["person"], rng)
    expected = outcome(case.rules, tables, engine="kernel", **settings)
    if rng.random() < 0.5:
        tables = {name: on_disk(table, name, 16) for name, table in tables.items()}
    monkeypatch.setattr(driver, "MOST_ROWS_OF_A_PART", rng.choice([40, 1000]))
    found = outcome(case.rules, tables, **settings)
    assert type(found) is type(expected), (seed, found, expected)
    if isinstance(found, InputError):
        assert found.setting == expected.setting, seed
        return None
    own, other = found.tables["total"], expected.tables["total"]
    assert own.schema == other.schema, seed
    assert own.to_pylist() == other.to_pylist(), seed
    assert own.schema.metadata == other.schema.metadata, seed
    assert sorted(found.warnings) == sorted(expected.warnings), seed
    own, other = (next(r for r in s.trace if isinstance(r, BoundRow)) for s in (found, expected))
    for column in ("groups", "known_rows", "possible_rows"):
        assert getattr(own, column) == getattr(other, column), seed
    return own if found.answer.rows else None


def test_bounds_equal_those_of_the_general_engine(monkeypatch):
    seen = Counter()
    for seed in range(CASES):
        if row := compare(seed, monkeypatch):
            seen.update(rows=1, direct=row.direct_rows > 0, tied=row.chain_rows > 0)
    assert seen["rows"] > CASES / 2, seen
    assert min(seen["direct"], seen["tied"]) > 0, seen
