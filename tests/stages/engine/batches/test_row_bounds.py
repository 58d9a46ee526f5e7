"""Bounds on the row engine's results: what it settles by itself, and what adds up over parts."""

import pickle
from decimal import Decimal

import pyarrow as pa
import pytest

from kenflow.schemas.errors import InputError
from kenflow.schemas.traces.bounds import BoundRow
from kenflow.stages.engine.batches import driver
from kenflow.stages.engine.batches.part_work import decide_part
from kenflow.stages.tables.parts import part_of
from support.both_engines import by_both, on_disk, solved
from support.deciding import loaded

SPEND = {"total": {"sum": "cost.amount"}}
COST = {"cost": {"columns": ["id", "amount"]}}


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(driver, "MOST_ROWS_OF_A_PART", 4)


def people():
    rows = "".join(f"{n},{'?' if n % 3 == 0 else n},{'ns'[n > 6]}\n" for n in range(1, 9))
    domain = {"age": {"domain": {"min": 0, "max": 9}}}
    return {"person": loaded(f"id,age,region\n{rows}", key="id", columns=domain)}


def totals(found):
    return [tuple(row.values())[:-1] for row in found.tables["total"].to_pylist()]


def effort(found):
    """Returns the direct rows, those of the chain, and how many units were set aside."""
    (row,) = (row for row in found.trace if isinstance(row, BoundRow))
    return row.direct_rows, row.chain_rows, found.totals.units_to_general


def tiers(count):
    return "".join(f"cost(P,{10 * n + 5}) :- age(P,A), A = {n}." for n in range(count))


@pytest.mark.parametrize(
    ("rules", "expected", "how"),
    [
        ("cost(P,-5) :- age(P,A), A > 4.", (-25, -15), (2, 0, 0)),
        ("cost(P,7) :- age(P,A), A > 4. cost(P,-2) :- age(P,A), A <= 4.", (11, 29), (0, 4, 0)),
        (tiers(10), (310, 490), (0, 20, 0)),
        (tiers(9), (300, 470), (0, 18, 0)),
        (tiers(6).replace("A =", "A >"), (590, 950), (0, 12, 0)),
        (tiers(6).replace("A =", "A !="), (1190, 1300), None),
        (tiers(6).replace("A =", "A >") + "cost(P,-99) :- age(P,A), A > 0.", (-192, 158), None),
    ],
    ids=["alone", "either", "one-of", "at-most-one", "together", "all-but-one", "both-signs"],
)
def test_atoms_that_share_a_blank(rules, expected, how):
    found = by_both(rules, people(), outputs=COST, bounds=SPEND)
    assert totals(found) == [expected]
    assert effort(found) == how if how else effort(found)[2] == 2


def test_members_that_share_no_blank_are_direct():
    homes = "id,home,age\n" + "".join(f"{n},{n // 6},?\n" for n in range(12))
    tables = {"person": loaded(homes, key="id", columns={"age": {"domain": [1, 20]}})}
    rules = "big(H) :- home(_,H), #count{P : home(P,H)} > 5. aid(P) :- home(P,H), big(H), age(P,1)."
    found = by_both(rules, tables, stored=True, bounds={"total": {"count": "aid"}})
    assert (totals(found), effort(found)) == ([(0, 12)], (12, 0, 0))


def test_a_weight_that_rests_on_a_blank_is_added_to_the_others():
    table = loaded(
        "id,pay\n1,5\n2,?\n3,1\n4,7\n5,2\n", key="id", columns={"pay": {"domain": {"min": 3}}}
    )
    found = by_both("cost(P, W/3.0) :- pay(P,W).", {"person": table}, outputs=COST, bounds=SPEND)
    assert totals(found) == [(6, None)]
    assert effort(found)[2] == 1


def test_fractions_of_several_parts_are_rounded_once():
    bounds = {"total": {"sum": "cost.amount"}, "each": {"sum": "cost.amount", "by": "region"}}
    rules = "cost(P, 1/8.0 + (P-4.5)/7.0) :- person(P)."
    found = by_both(rules, people(), stored=True, outputs=COST, bounds=bounds)
    assert found.tables["total"]["min"].type == pa.decimal128(38, 1)
    assert totals(found) == [(1, 1)]
    assert found.tables["each"]["max"][1].as_py() == Decimal("1.107142857143")


def test_groups_are_listed_from_parts_in_which_no_row_holds():
    bounds = {"total": {"count": "cost", "by": "region"}}
    found = by_both("cost(P,1) :- person(P), P = 1.", people(), True, outputs=COST, bounds=bounds)
    assert totals(found) == [("n", 1, 1), ("s", 0, 0)]


def test_groups_take_the_type_of_the_whole_result_and_stay_apart_if_written_alike():
    rules = """
        cost(P,1) :- person(P), P < 5.  cost(P,1/3.0) :- person(P), P = 5.
        cost(P,0.333333333333) :- person(P), P = 6."""
    bounds = {"total": {"count": "cost", "by": "amount"}}
    found = by_both(rules, people(), outputs=COST, bounds=bounds)
    assert [row[1] for row in totals(found)] == [1, 1, 4]


def test_one_stray_key_stops_the_listing_of_every_key():
    tables = people() | {"some": loaded("id\n1\n2\n77\n", "some", key="id")}
    settings = {"facts": {"person": "person"}, "outputs": {"a": {"columns": "id", "over": "some"}}}
    bounds = {"total": {"count": "a", "by": "id"}}
    for last, ids in ((1, [1, 2, 77]), (8, [1, 8])):
        found = by_both(f"a(P) :- person(P), P = (1;{last}).", tables, bounds=bounds, **settings)
        assert [row[0] for row in totals(found)] == ids


def test_each_world_view_of_the_rest_has_the_totals():
    rules = "a(P) :- age(P,A), A > 4. p :- not &m{q}. q :- not &m{p}."
    bounds = {"total": {"count": "a"}, "rest": {"count": "p"}}
    found = by_both(rules, people(), bounds=bounds, world_views="all")
    assert totals(found) == [(3, 5), (3, 5)]


def test_a_blank_weight_is_refused_by_its_row_in_the_source():
    tables = {"person": on_disk(people()["person"], "person")}
    with pytest.raises(InputError, match=r"people\.csv row 7: `age` is blank"):
        solved(
            "a(P) :- person(P), P > 4.",
            tables,
            outputs={"a": {"columns": "id"}},
            bounds={"total": {"sum": "a.age"}},
        )


def test_a_table_with_no_rows_has_totals_of_zero():
    tables = {"person": part_of(people()["person"], slice(0, 0))}
    bounds = {"total": {"count": "cost"}, "each": {"sum": "cost.amount", "by": ["region"]}}
    found = by_both("cost(P,1) :- person(P).", tables, outputs=COST, bounds=bounds)
    assert totals(found) == [(0, 0)]


def test_a_home_too_large_for_any_policy_is_added_to_the_others():
    homes = "id,home,age\n" + "".join(
        f"{n},{max(n - 68, 0) // 2},{1 if n % 70 else '?'}\n" for n in range(90)
    )
    tables = {"person": loaded(homes, key="id", columns={"age": {"domain": [1, 20]}})}
    rules = "old(H) :- home(P,H), age(P,20). aid(P) :- home(P,H), not old(H). #show aid/1."
    bounds = {"total": {"count": "aid", "by": "home"}}
    found = by_both(rules, tables, outputs={"aid": {"columns": "id"}}, bounds=bounds)
    assert totals(found)[:3] == [(0, 0, 70), (1, 0, 2), (2, 2, 2)]
    assert effort(found)[1:] == (2, 1)


def test_counting_values_that_nothing_names_is_refused():
    homes = "id,home,job\n" + "".join(f"p{n},{n // 2},{'?' if n else 'cook'}\n" for n in range(8))
    tables = {"person": loaded(homes, key="id")}
    rules = "trade(H,J) :- home(P,H), job(P,J)."
    for engine in ("rows", "kernel"):
        with pytest.raises(InputError, match="counts as one"):
            solved(rules, tables, engine=engine, bounds={"total": {"count": "trade"}})


def test_a_part_can_be_worked_on_in_another_process(monkeypatch):
    def through_pickles(task, cut, observer, _deadline):
        for part in cut:
            found = decide_part(*pickle.loads(pickle.dumps((task, part))), observer)
            yield pickle.loads(pickle.dumps(found))

    monkeypatch.setattr(driver, "_results", through_pickles)
    bounds = {"total": {"sum": "cost.amount", "by": "region"}}
    found = by_both(tiers(3), people(), stored=True, outputs=COST, bounds=bounds)
    assert totals(found) == [("n", 40, 90), ("s", 0, 0)]
