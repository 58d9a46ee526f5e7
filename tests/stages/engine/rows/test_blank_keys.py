"""A blank that is looked up, or compared with a text, is decided as the general engine does."""

import random

import pytest

from kenflow.stages.engine.rows import looking_up
from support.both_engines import by_both
from support.deciding import loaded
from support.seeds import PROGRAMS

KEYS = {
    "integer": [str(n) for n in range(1, 9)],
    "text": list("abcdefgh"),
    "date": [f"2026-01-0{n}" for n in range(1, 9)],
}
BODIES = [
    "zip(P,Z), zone(Z)",
    "zip(P,Z), not zone(Z)",
    "zip(P,Z), rate(Z,R), R >= 1.5",
    "zip(P,Z), rate(Z,R), R < 2, R > 0.5",
    "zip(P,Z), rate(Z,R), pay(P,S), S > 4 * R",
    'zip(P,Z), grade(Z,"x")',
    'zip(P,Z), grade(Z,G), G != "y"',
    "zip(P,Z), grade(Z,G), wish(P,G)",
    "home(P,H), wish(P,H)",
    "home(P,H), zip(P,Z), grade(Z,H)",
    'home(P,"x")',
    "pay(P,S), S > 5",
]


@pytest.fixture(autouse=True)
def _every_lookup_is_joined(monkeypatch):
    for limit in ("_FEW_ROWS", "_MOST_ROWS", "_MOST_TEXTS"):
        monkeypatch.setattr(looking_up, limit, 0)


def tables_for(pick, keys, domain):
    def cell(values):
        return "" if pick.random() < 0.4 else pick.choice(values)

    people = [
        f"{n},{cell(keys)},{cell('2468')},{cell('xyz')},{pick.choice('xy')}" for n in range(9)
    ]
    zones = [
        f"{key},{pick.choice(['0.5', '1', '1.5', '2.25'])},{pick.choice('xy')}" for key in keys
    ]
    lines = ["id,zip,pay,home,wish", f"9,{keys[0]},1,x,x", *people]
    columns = {"zip": {"domain": domain}} if domain else {}
    return {
        "person": loaded("\n".join(lines), key=["id"], columns=columns),
        "zone": loaded("\n".join(["code,rate,grade", *zones[:5]]), "zones", key=["code"]),
    }


@pytest.mark.parametrize("kind", KEYS)
@pytest.mark.parametrize("body", [BODIES[1], BODIES[4], BODIES[6], BODIES[8]])
def test_a_blank_that_one_gate_reads_needs_no_general_engine(kind, body):
    found = by_both(f"ok(P) :- {body}.", tables_for(random.Random(0), KEYS[kind], None))
    assert "possible" in found.tables["ok"]["status"].to_pylist()
    assert not found.totals.units_to_general


def test_random_rules_over_blank_keys():
    for seed in range(PROGRAMS // 200):
        pick = random.Random(seed)
        keys = KEYS[kind := pick.choice(list(KEYS))]
        low, high = sorted(pick.choices(keys, k=2))
        ranges = [{"min": low, "max": high}, {"min": low}] * (kind != "text")
        domain = pick.choice([None, pick.sample(keys, pick.randint(1, 3)), *ranges])
        first, second, third = pick.choices(BODIES, k=3)
        rules = (
            f"p(P) :- {first}. q(P) :- {second}. ok(P) :- {third}, not p(P). ok(P) :- p(P), q(P)."
        )
        by_both(f"{rules} #show p/1. #show ok/1.", tables_for(pick, keys, domain))


@pytest.mark.parametrize("other_key", ["", "rate(7,2)."])
def test_the_units_that_are_set_aside_compute_exactly_with_a_lookups_decimals(
    other_key, monkeypatch, tmp_path
):
    monkeypatch.undo()
    monkeypatch.chdir(tmp_path)
    tables = {
        "person": loaded("id,zip,pay\n1,a,1\n2,,4\n", key=["id"]),
        "zone": loaded("code,share\na,1\nd,0.5\n", "zones", key=["code"]),
    }
    rules = "rate(Z,R) :- share(Z,R). ok(P,Z) :- zip(P,Z), rate(Z,R), pay(P,S), S > 4 * R."
    rules += " seen(P,Z) :- zip(P,Z). #show ok/2. #show seen/2." + other_key
    found = by_both(rules, tables)
    assert found.totals.units_to_general
    assert found.answer.named_views()[0]["possible"][0] == 'ok(2,"d")'
