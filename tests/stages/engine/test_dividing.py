"""Which engine gets which predicate, and that the answer is the general engine's all the same."""

import pickle

import pytest

from kenflow.schemas.errors import InputError
from kenflow.schemas.traces.rows import RowTotalRow
from kenflow.schemas.traces.solver import PlacementRow, PlanRow
from kenflow.stages.engine.batches import driver
from support.deciding import decide, loaded
from support.placing import agree, on_disk, placed
from support.solving import solve

PEOPLE = """id,age,town,income,boss,grade
1,70,Ayr,10.5,2,3
2,,Ayr,20.25,3,1
3,30,,,3,2
4,66,Oban,40,1,5
5,,,0,4,0
"""
OLD = "old(P) :- age(P,A), A >= 65. "
ROWS, GENERAL = "rows", "general"


def tables(**columns):
    return {
        "person": loaded(PEOPLE, key="id", columns={"income": {"type": "decimal"}} | columns),
        "rate": loaded("town,rate\nAyr,15\nOban,50\nAyr,15\n", "rates"),
    }


CASES = {
    "all local": (OLD + "young(P) :- person(P), not old(P).", {"old": ROWS, "young": ROWS}),
    "a count of what is known and possible": (
        OLD + "n(K,M) :- K = #count{P : sure(P)}, M = #count{P : may(P)}. "
        "sure(P) :- &k{old(P)}. may(P) :- &m{old(P)}. #show n/2.",
        {"old": ROWS, "sure": ROWS, "may": ROWS, "n": GENERAL},
    ),
    "braces across rows": (
        OLD + "pair(P,Q) :- &k{old(P)}, &m{old(Q)}, not &k{old(Q)}. #show pair/2.",
        {"old": ROWS, "pair": GENERAL},
    ),
    "some atom is possible": (OLD + "any :- &m{old(_)}.", {"old": ROWS, "any": GENERAL}),
    "known for some atom, though of none": (
        OLD + "is(P,o) :- old(P), P = 2. is(P,y) :- person(P), not old(P), P = 2. "
        'any :- &k{is(_,_)}. ayr(P) :- town(P,"Ayr"). #show any/0. #show ayr/1.',
        {"old": GENERAL, "is": GENERAL, "any": GENERAL, "ayr": ROWS},
    ),
    "an uncertain atom outside braces": (
        OLD + 'both :- old(2), old(5). ayr(P) :- old(P), town(P,"Ayr"). #show both/0. #show ayr/1.',
        {"old": "both", "both": GENERAL, "ayr": ROWS},
    ),
    "several world views above": (
        OLD + "a :- &k{old(1)}, not &k{b}. b :- &m{old(2)}, not &k{a}.",
        {"old": ROWS, "a": GENERAL, "b": GENERAL},
    ),
    "no world view": (OLD + ":- &m{old(P)}, not &k{old(P)}.", {"old": ROWS}),
    "a lookup in a table with repeats": (
        "rich(P) :- town(P,T), rate(T,R), income(P,I), I > R.",
        {"rich": ROWS},
    ),
    "a derived lookup of fractions": (
        "third(T,R/3.0) :- rate(T,R). rich(P) :- town(P,T), third(T,R), income(P,I), I > R. "
        "#show rich/1.",
        {"third": GENERAL, "rich": ROWS},
    ),
    "a lookup over the whole table, for rows that are set aside": (
        "top(G) :- G = #max{H : grade(_,H)}. at(P,T,G) :- town(P,T), top(G). #show at/3.",
        {"top": GENERAL, "at": ROWS},
    ),
    "a column that is both local and looked up": (
        "up(P,T) :- boss(P,B), grade(B,G), grade(P,H), G > H, town(P,T).",
        {"up": ROWS},
    ),
    "a lookup of compound terms": (
        OLD + 'tag(f("Ayr")). t(P) :- town(P,T), tag(f(T)).',
        {"old": ROWS, "t": GENERAL, "tag": GENERAL},
    ),
    "facts of a local predicate": (
        OLD + 'old(9). ayr(P) :- town(P,"Ayr").',
        {"old": GENERAL, "ayr": ROWS},
    ),
    "facts of a column": (
        OLD + 'town(9,"Ayr"). t(P) :- town(P,"Ayr").',
        {"old": ROWS, "t": GENERAL},
    ),
    "shown facts and an undefined predicate": (
        "k(1). old(P) :- age(P,A), A >= 65, not gone(P). #show k/1. #show old/1. #show none/1.",
        {"old": ROWS},
    ),
    "terms join a shown table": (
        OLD + 'ayr(P) :- town(P,"Ayr"). #show old/1. #show old(9). #show ayr/1.',
        {"old": GENERAL, "ayr": ROWS},
    ),
    "a certain contradiction": (
        OLD + "hi(P) :- grade(P,G), G > 2. -hi(P) :- grade(P,G), G > 4. #show old/1.",
        {"old": ROWS, "hi": GENERAL, "-hi": GENERAL},
    ),
    "a rule that nothing needs drops an instance": (
        OLD + "q(P,6/G) :- grade(P,G). #show old/1.",
        {"old": ROWS, "q": ROWS},
    ),
    "a lookup of numbers among text, for rows that are set aside": (
        'a(2,"none"). a(3,0.5). a(4,5000000000). b(G,V) :- a(G,V). '
        "more(P,T) :- town(P,T), b(3,V), b(4,W), V * W > 3. #show more/2.",
        {"b": GENERAL, "more": ROWS},
    ),
    "a lookup of dates among text": (
        'a(1,2026-01-31). a(2,"none"). b(G,V) :- a(G,V). '
        "next(P,T) :- town(P,T), b(1,V), V + 1 = 2026-02-01. #show next/2.",
        {"b": GENERAL, "next": ROWS},
    ),
    "a zero divisor in a body that is only possible": (
        "q(P) :- age(P,A), A > 65, grade(P,G), 6 / G > 1.",
        {"q": ROWS},
    ),
    "exact values are handed on": (
        "part(P,G/3.0) :- grade(P,G). all(S) :- S = #sum{X,P : part(P,X)}, S*3 = 11. #show all/1.",
        {"part": ROWS, "all": GENERAL},
    ),
}


@pytest.mark.parametrize("stored", [False, True])
@pytest.mark.parametrize(("rules", "engines"), CASES.values(), ids=CASES)
def test_each_predicate_goes_where_it_should(rules, engines, stored):
    assert placed(agree(rules, tables(), stored)) == engines


@pytest.mark.parametrize(
    "limit",
    [
        ":- old(2).",
        "1 {pick(P) : old(P), P < 3} 1. :- not pick(2).",
        "odd :- old(2), not odd.",
        "-old(2).",
    ],
)
def test_what_rules_out_fillings_keeps_all_that_rests_on_them(limit):
    rules = OLD + f'mid(P) :- age(P,A), A > 70. ayr(P) :- town(P,"Ayr"). {limit}'
    engines = placed(agree(rules, tables(), evidence=True))
    assert (engines["old"], engines["mid"], engines["ayr"]) == (GENERAL, GENERAL, ROWS)
    assert agree(rules, tables()) is None


@pytest.mark.parametrize(
    ("semantics", "engine"), [("g94", ROWS), ("k15", GENERAL), ("s16", GENERAL)]
)
def test_a_subjective_constraint_acts_back_only_under_some_semantics(semantics, engine):
    found = agree(OLD + ":- not &k{old(2)}.", tables(), semantics=semantics, evidence=True)
    assert placed(found) == {"old": engine}


def test_a_row_that_may_not_exist_ties_its_columns_together():
    people = {"person": loaded(PEOPLE, key="id", uncertain_if="id = 1")}
    found = agree(":- grade(1,3). " + OLD, people, evidence=True)
    assert placed(found) == {"old": GENERAL}


def test_a_small_rest_reads_no_table(monkeypatch):
    stored = on_disk({"person": tables()["person"]})
    monkeypatch.setattr(type(stored["person"]), "read", None)
    found = decide(OLD + "any :- &m{old(_)}.", stored, engine="rows")
    assert found.rows("any") == [("known", 1)]


def test_with_no_rest_nothing_is_ground():
    (plan,) = [row for row in decide(OLD, tables()).trace if isinstance(row, PlanRow)]
    assert (plan.atoms, plan.rules, plan.semantics) == (0, 0, "g94")


@pytest.mark.parametrize(
    ("rules", "reason"),
    [
        (OLD + "both :- old(2), old(5).", r"`old/1`: the rule at rules.lp:1:\d+ reads it outside"),
        ("{old(P)} :- age(P,A), A > 65.", "`old/1`: rules.lp:1:1: it is a choice"),
        (OLD + ":- old(2).", "`old/1`: the constraint at rules.lp:1:30 may rule out fillings"),
        ("dear(T) :- rate(T,R), R > 20.", "`dear/1`: the rules read no table that has a key"),
    ],
)
def test_engine_rows_refuses_with_the_reason(rules, reason):
    with pytest.raises(InputError, match=f"(?s)Engine `rows` was required.*{reason}"):
        decide(rules, tables(), engine="rows")


def test_the_general_engine_places_nothing():
    trace = decide(OLD, tables(), engine="kernel").trace
    assert not [row for row in trace if isinstance(row, PlacementRow)]


def test_a_division_can_be_sent_to_another_process(monkeypatch):
    decide_rows = driver.decide_rows

    def with_a_copy(division, *others):
        return decide_rows(pickle.loads(pickle.dumps(division)), *others)

    monkeypatch.setattr(driver, "decide_rows", with_a_copy)
    rules = CASES["a lookup over the whole table, for rows that are set aside"][0]
    assert placed(agree(rules, tables(), stored=True))["at"] == ROWS


def test_a_domain_too_large_for_all_blanks_at_once_is_no_obstacle_to_rows():
    text = "id,town\n" + "".join(f"{n},\n" for n in range(20_000))
    towns = {"town": {"domain": [f"t{n}" for n in range(3000)]}}
    people = {"person": loaded(text, key="id", columns=towns)}
    rules = 'first(P) :- town(P,"t0").'
    with pytest.raises(InputError, match="3,000 values would have to be tried"):
        decide(rules, people, engine="kernel", memory_limit="4GB")
    assert len(decide(rules, people, memory_limit="4GB").tables["first"]) == 20_000


@pytest.mark.parametrize("test", ["A > 3", "A * 2 > 3.5", "A > 2024-01-01"])
@pytest.mark.parametrize(
    ("text", "blank"), [("1,\n2,\n", "unknown"), ("1,\n", "absent"), ("", "unknown")]
)
def test_a_column_with_no_filled_cell_is_not_taken_for_text(text, blank, test):
    people = {"person": loaded("id,age\n" + text, key="id", columns={"age": {"blank": blank}})}
    rules = f"some(P,A) :- age(P,A), {test}. none(P) :- person(P), not some(P,_)."
    assert placed(agree(rules, people)) == {"some": ROWS, "none": ROWS}


def test_a_query_with_a_constant_shows_only_its_matches(tmp_path):
    (path := tmp_path / "rules.xlog").write_text(
        "old(P) :- age(P,A), A >= 65. top(P) :- grade(P,G), G >= 3. ?- old(1). ?- top(P)."
    )
    found = solve([path], tables())
    assert found.answer.rows
    assert found.views == [(["old(1)", "top(1)", "top(4)"], [])]


def test_a_wide_group_of_a_small_table_is_not_worth_compiling_for():
    homes = [1] * 40 + [2, 2, 3, 4]
    text = "id,home,age\n" + "".join(f"{n},{home},{n % 7}\n" for n, home in enumerate(homes))
    rules = "steps(H) :- home(P,H), home(Q,H), home(R,H), age(P,A), age(Q,B), age(R,C), A < B < C."
    found = agree(rules, {"person": loaded(text, key="id")})
    (totals,) = (row for row in found.trace if isinstance(row, RowTotalRow))
    assert (totals.units, totals.units_to_general) == (4, 1)
