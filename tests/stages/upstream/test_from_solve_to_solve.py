"""A second `solve` sees the rows of a first as they are in each filling."""

import pytest

from kenflow.schemas.errors import InputError
from support.stage_chains import checked, load, run_stages, solve, sql, statuses

PEOPLE = load(
    "id,income,job / 1,90,chef / 2,,chef / 3,10,",
    key="id",
    columns={"income": {"domain": {"min": 0, "max": 100}}},
)
RULES = """#const limit = 50.
rich(P) :- income(P,I), I > limit.  poor(P) :- income(P,I), I <= limit.
tax(P,I*0.1) :- income(P,I).
band(P,high) :- rich(P).  band(P,low) :- poor(P)."""
VIEWS = """create view rich as select id as arg1 from people where income > 50;
create view poor as select id as arg1 from people where income <= 50;
create view tax as select id as arg1, income * 0.1 as arg2 from people;
create view band as select id as arg1, if(income > 50, 'high', 'low') as arg2 from people;"""
RESULTS = {name: f"first.{name}" for name in ("rich", "poor", "tax", "band")}
K, P = "known", "possible"
IN_BOTH_LANGUAGES = pytest.mark.parametrize("first", [RULES, VIEWS], ids=["rules", "views"])


def stages(first, second, facts=RESULTS, settings=None, **more):
    return {
        "people": PEOPLE,
        "first": solve(first, facts={"people": "people"}, **settings or {}),
        "second": solve(second, facts=facts, **more),
    }


def second_says(*texts, **settings):
    tables = run_stages(**stages(*texts, **settings))
    assert not tables["warnings"]
    return {name[7:]: statuses(own) for name, own in tables.items() if name.startswith("second.")}


@IN_BOTH_LANGUAGES
def test_rules_read_a_result(first):
    rules = """vip(P) :- rich(P,_,_).  both(P) :- rich(P), poor(P).
    either(P) :- rich(P,S,W).  either(P) :- poor(P,_,1).
    agree(P) :- rich(P), income(P,I), I <= 50.
    sure(P) :- rich(P,"known",_).  ask(P) :- rich(P,"possible",_).
    taxed(P) :- tax(P,T), T > 5, not rich(P).  pays(P) :- tax(P,T,_,_), T >= 0.
    low(P) :- band(P,"low",_,_).  limit(limit)."""
    assert second_says(first, rules, facts=RESULTS | {"person": "people"}) == {
        "vip": {1: K, 2: P},
        "both": {},
        "either": {1: K, 2: K, 3: K},
        "agree": {},
        "sure": {1: K},
        "ask": {2: K},
        "taxed": {},
        "pays": {1: K, 2: K, 3: K},
        "low": {2: P, 3: K},
        "limit": {"limit": K},
    }


@IN_BOTH_LANGUAGES
def test_views_read_a_result(first):
    views = """create view vip as select * from rich;
    create view either as select arg1 from rich union select arg1 from poor;
    create view agree as select id from person join rich on id = arg1 where income <= 50;
    create view ask as select arg1 from rich where status = 'possible';
    create view sure as select arg1 from (from rich union all from poor) where status = 'known';
    create view pays as select arg1 from tax where arg2 between 0 and 10;
    create view low as select arg1 from band where arg2 = 'low';
    create view many as select lowest(count(*)), highest(count(*)) from rich;"""
    assert second_says(first, views, facts=RESULTS | {"person": "people"}) == {
        "vip": {1: K, 2: P},
        "either": {1: K, 2: K, 3: K},
        "agree": {},
        "ask": {2: K},
        "sure": {1: K, 3: K},
        "pays": {1: K, 2: K, 3: K},
        "low": {2: P, 3: K},
        "many": {(1, 2): K},
    }


@pytest.mark.parametrize("query", ["select arg1 from first.rich", "from first.rich"])
def test_through_a_sql_stage(query):
    rules = "vip(P) :- r(P)." if "select" in query else "vip(P) :- r(P,_,_)."
    tables = run_stages(**stages(RULES, rules, {"r": "chosen"}), chosen=sql(query))
    assert statuses(tables["second.vip"]) == {1: K, 2: P}


@pytest.mark.parametrize(
    ("query", "rules"),
    [
        ("select arg1 from first.rich where status = 'possible'", "ask(P) :- r(P)."),
        ("from first.rich where status = 'possible'", "ask(P) :- r(P,_,_)."),
        ("from first.rich", 'ask(P) :- r(P,"possible",_).'),
    ],
)
def test_reading_the_status_makes_it_data(query, rules):
    tables = run_stages(**stages(RULES, rules, {"r": "chosen"}), chosen=sql(query))
    assert statuses(tables["second.ask"]) == {2: K}


@pytest.mark.parametrize("second", ["vip(P) :- r(P,_,_).", "create view vip as from r"])
@pytest.mark.parametrize(
    ("first", "expected"),
    [("rich(P) :- income(P,I), I > 50.", {1: K, 2: P}), ('rich(1) :- job(1,"chef").', {1: K})],
)
def test_a_no_row_is_no_fact(first, second, expected):
    over = {"outputs": {"rich": {"columns": ["id"], "over": "people"}}}
    assert second_says(first, second, {"r": "first.rich"}, over) == {"vip": expected}


def test_a_chain_of_three_with_their_own_constants_and_parameters():
    tables = run_stages(
        params={"least": 80},
        people=PEOPLE,
        first=solve(RULES, facts={"p": "people"}, constants={"limit": 20}),
        second=solve(
            "create view middle as select id from staff, r where id = arg1 and income < ${least}",
            facts={"staff": "people", "r": "first.rich"},
        ),
        third=solve(
            "#const limit = 80.  m(P) :- middle(P).  out(P) :- middle(P), income(P,I), I >= limit."
            "all(P) :- middle(P).  all(P) :- income(P,I), I <= 20.  all(P) :- income(P,I), I > 79.",
            facts={"middle": "second.middle", "anyone": "people"},
        ),
    )
    found = {name: statuses(tables[f"third.{name}"]) for name in ("m", "out", "all")}
    assert found == {"m": {2: P}, "out": {}, "all": {1: K, 2: K, 3: K}}


def test_the_names_of_one_stage_mean_nothing_in_another():
    rules = "income(7,1).  first_rich(8).  poor(P) :- r(P).  earns(P) :- income(P,_)."
    for facts in ({}, {"person": "people"}):
        found = second_says(RULES, rules, {"r": "first.rich"} | facts)
        assert (found["poor"], found["first_rich"]) == ({1: K, 2: P}, {8: K})
        assert found["earns"] == dict.fromkeys([1, 2, 3, 7] if facts else [7], K)


def test_choices_and_shown_terms_keep_their_dependence():
    first = "a(1) ; b(1).  n(X) :- b(X), not &k{ a(X) }.  #show a/1.  #show c(X) : n(X)."
    second = "both :- a(X), c(X).  one :- a(_).  one :- c(_)."
    found = second_says(first, second, {"a": "first.a", "c": "first.c"})
    assert found == {"both": {}, "one": {(): K}}


def test_evidence_comes_along():
    first = ":- income(_,I), I > 50, I < 90.  rich(P) :- income(P,I), I > 50."
    second = "top(P) :- r(P), income(P,I), I < 90."
    facts = {"r": "first.rich", "p": "people"}
    assert second_says(first, second, facts, {"evidence": True}) == {"top": {}}


@pytest.mark.parametrize(
    ("first", "settings", "second", "more", "message"),
    [
        (RULES, {}, ":- r(2).", {}, "rules out a filling"),
        ("{ rich(1) }.", {}, ":- r(1).", {}, "may rule out some of what stage `first` found"),
        (
            "rich(P) :- income(P,I), I > 50, not &k{ income(P,I) }.",
            {},
            ":- r(2).",
            {"evidence": True},
            "would change what stage `first` knows",
        ),
        (
            "{ q }.  rich(1) :- q, not &k{ q }.",
            {"semantics": "k15"},
            "s(P) :- &m{ r(P) }.",
            {},
            "the same `semantics`",
        ),
        ("{ rich(f(1)) }.", {}, "s(P) :- r(P).", {}, "holds compound terms"),
        ("{ rich(top) }.", {}, "#const top = 1.  s(P,top) :- r(P).", {}, "Rename that constant"),
    ],
)
def test_what_cannot_be_carried_is_refused(first, settings, second, more, message):
    chain = stages(first, second, {"r": "first.rich"}, settings, **more)
    # Only solving finds a filling that is ruled out.
    for attempt in (run_stages, checked)[: 1 if "filling" in message else 2]:
        with pytest.raises(InputError, match=message):
            attempt(**chain)


def test_several_world_views_are_refused():
    first = "p :- not &k{ q }.  q :- not &k{ p }.  { rich(1) }."
    with pytest.raises(InputError, match="stage `first` has several world views"):
        second_says(first, "s(P) :- r(P).", {"r": "first.rich"}, {"world_views": "all"})


@IN_BOTH_LANGUAGES
def test_check_goes_on_past_a_solve(first):
    assert not checked(**stages(first, "vip(P) :- rich(P).")).unchecked
    assert checked(**stages(first, 'vip(P) :- rich(P,"known",_).')).unchecked == {"second": "first"}
    with pytest.raises(InputError, match="holds integers"):
        checked(**stages(first, 'vip :- rich("2").'))


@pytest.mark.parametrize(
    "first",
    ["t(I) :- income(_,I), I > 5.", "create view t as select income from p where income > 5"],
)
def test_a_row_with_a_null_may_be_another_row(first):
    people = PEOPLE | {"columns": {"income": {"domain": {"min": 6}}}}
    tables = run_stages(
        people=people,
        first=solve(first, facts={"p": "people"}),
        counted=sql("select count(*) from first.t"),
        direct=solve("create view n as select count(*) from t", facts={"t": "first.t"}),
        through=solve("n(N) :- c(N).", facts={"c": "counted"}),
    )
    assert statuses(tables["direct.n"]) == statuses(tables["through.n"]) == {2: P, 3: P}


def test_a_count_of_atoms_tells_the_rows_apart():
    tables = run_stages(**stages(RULES, "two :- { rich(P,S,W) } = 2."))
    assert statuses(tables["second.two"]) == {(): P}
