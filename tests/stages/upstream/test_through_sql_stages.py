"""What a `sql` stage hands to a `solve` is right in every filling, or refused with the cure."""

import pytest

from kenflow.schemas.errors import InputError
from kenflow.stages.tables.description import Description
from support.stage_chains import checked, load, run_stages, solve, sql, statuses

K, P = "known", "possible"
PEOPLE = load(
    "id,hh,income,spouse,level,cap / 1,A,90,,1,95 / 2,A,,5,<3,40 / 3,B,10,,7,20 / 4,C,60,,,70",
    key="id",
    columns={
        "income": {"domain": {"min": 0, "max": "cap"}},
        "spouse": {"absent_if": "id <> 3", "domain": [5, 6]},
        "level": {"ranges": True},
    },
    uncertain_if="id = 4",
)
HOMES = load("hh,town / A,Oslo / B,Rome / C,Oslo", key="hh")
RULES = """modest(P) :- income(P,I), I <= 60.  wed(P) :- spouse(P,S), S >= 5.
low(P) :- level(P,L), L < 3.  here(P) :- p(P)."""
WITHOUT_THE_STAGE = {
    "modest": {2: K, 3: K, 4: P},
    "wed": {2: K, 3: K},
    "low": {1: K, 2: K, 4: P},
    "here": {1: K, 2: K, 3: K, 4: P},
}


def chain(query, program, facts=None, people=PEOPLE, **settings):
    last = solve(program, facts={"p": "chosen"} | (facts or {}))
    return {"people": people, "homes": HOMES, "chosen": sql(query, **settings), "last": last}


def answers(*arguments, **settings):
    tables = run_stages(**chain(*arguments, **settings))
    found = {name[5:]: statuses(own) for name, own in tables.items() if name.startswith("last.")}
    return found, Description.of(tables["chosen"].schema, "")


@pytest.mark.parametrize(
    "query",
    [
        "from people",
        "from people order by cap desc",
        "select people.*, town from homes join people using (hh) where town <> 'Bern'",
        "with a (n) as (from people where cap > 0) select n as id, a.* exclude (n) from a",
        "select p.*, upper(town) as t from (from people) p left join homes h on h.hh = p.hh",
        "from people where income is null or hh in (select hh from homes)",
        "from people union all by name select 9 as id where false",
    ],
)
def test_marks_pass_through(query):
    found, description = answers(query, RULES, key="id")
    assert found == WITHOUT_THE_STAGE
    assert not description.rests_on


def test_a_stage_with_no_key_keeps_that_of_its_table():
    assert answers("from people", RULES)[0] == WITHOUT_THE_STAGE


def test_a_domain_of_the_values_seen_is_that_of_the_whole_table():
    people = load("id,job / 1,chef / 2, / 3,vet", key="id", columns={"job": {"domain": "seen"}})
    rules = 'chef(P) :- job(P,"chef").  works(P) :- job(P,("chef";"vet")).'
    found, _ = answers("from people where id < 3", rules, people=people, key="id")
    assert found == {"chef": {1: K, 2: P}, "works": {1: K, 2: K}}


@pytest.mark.parametrize(
    ("query", "key", "program", "expected"),
    [
        (
            "select hh, sum(income) total from people group by hh",
            "hh",
            "r(H) :- total(H,T), T <= 100.",
            {"A": P, "B": K, "C": P},
        ),
        (
            "select hh, sum(income) total from people group by hh",
            [],
            "create view r as select hh from p where total <= 130",
            {"A": K, "B": K, "C": P},
        ),
        ("from people where income > 30", "id", "r(P) :- p(P).", {1: K, 2: P, 4: P}),
        ("select id from people where income > 50", [], "r(P) :- p(P).", {1: K, 4: P}),
        ("select count(*) from people", [], "r(N) :- p(N).", {3: P, 4: P}),
        (
            "select id, income * 12 as yearly from people",
            "id",
            "r(P) :- yearly(P,Y), Y <= 480.",
            {2: K, 3: K},
        ),
        (
            "select id, income a, income b, cap from people",
            "id",
            "r(P) :- a(P,A), b(P,B), A < B.",
            {},
        ),
        (
            "select town, income, cap from homes, people where id = 2 and homes.hh < 'C'",
            "town",
            'r(1) :- income("Oslo",A), income("Rome",B), A < B.',
            {},
        ),
    ],
)
def test_a_query_that_reads_an_unknown_is_solved_along(query, key, program, expected):
    assert answers(query, program, key=key)[0] == {"r": expected}


def test_a_column_that_no_rule_reads_may_be_made_in_any_way():
    query = "select id, income, cap, md5(income::text) as code from people"
    found, description = answers(query, "r(P) :- income(P,I), I < 50.", key="id")
    assert (found, list(description.rests_on)) == ({"r": {2: K, 3: K}}, ["code"])


def test_two_copies_of_one_blank_are_one_blank():
    rules = "odd(P) :- income(P,I), I < 20, pay(P,J), J >= 20.  gone(P) :- q(P), not p(P)."
    query = "select id, income as pay, cap as most from people"
    assert answers(query, rules, {"q": "people"}, key="id")[0] == {"odd": {}, "gone": {}}


def test_one_table_under_two_names_is_one_table():
    view = "create view odd as select id from a join b using (id) where a.income <> b.income"
    last = solve(view, "gone(P) :- a(P), not b(P).", facts={"a": "people", "b": "people"})
    tables = run_stages(people=PEOPLE, last=last)
    assert statuses(tables["last.odd"]) == statuses(tables["last.gone"]) == {}


def test_a_stage_may_declare_the_blanks_of_what_it_computes():
    people = load("id,pay / 1,5 / 2,")
    columns = {"yearly": {"domain": {"min": 12}}}
    query, rules = "select id, pay * 12 yearly from people", "r(P) :- yearly(P,Y), Y >= 12."
    found, description = answers(query, rules, people=people, key="id", columns=columns)
    assert (found, description.rests_on) == ({"r": {1: K, 2: K}}, {})


def test_to_a_query_the_missing_side_of_an_outer_join_is_null():
    query = "select id, town from people left join (from homes where hh = 'B') using (hh)"
    assert answers(query, "create view r as select id from p where town <> 'x'")[0] == {"r": {3: K}}
    found, _ = answers(query, 'r(P) :- town(P,"Oslo").', key="id")
    assert found == {"r": {1: P, 2: P, 4: P}}


def test_blanks_null_is_plain_sql():
    found, _ = answers("from people where income > 30", "r(P) :- p(P).", key="id", blanks=None)
    assert found == {"r": {1: K, 4: K}}


def test_a_stage_that_feeds_no_solve_is_plain_sql():
    tables = run_stages(people=PEOPLE, total=sql("select median(income) m from people"))
    assert tables["total"].to_pylist() == [{"m": 60}]


@pytest.mark.parametrize(
    ("query", "settings", "message"),
    [
        ("select id from people order by income limit 1", {}, "LIMIT"),
        ("select id, median(income) over () m from people", {}, "window|median"),
        ("from people where income > 30", {"uncertain_if": "id = 1"}, "it has `uncertain_if`"),
        (
            "select id, nullif(cap, 95) as m from people where income > 30",
            {},
            "blanks of its own in `m`",
        ),
    ],
)
def test_what_cannot_be_carried_is_refused_with_both_cures(query, settings, message):
    stages = chain(query, "r(P) :- p(P).  s(P) :- m(P,_).", key="id", **settings)
    for attempt in (run_stages, checked):
        with pytest.raises(InputError, match=f"(?is)({message}).*Move the query.*`blanks: null`"):
            attempt(**stages)
