"""The `.lp` and `.sql` files of one program see each other's results, and the same blanks."""

import pytest

from kenflow.schemas.errors import InputError
from support.stage_chains import load, run_stages, solve, statuses

K, P = "known", "possible"
PEOPLE = load(
    "id,income,born / 1,90,1990-05-01 / 2,,2010-01-01 / 3,10,2001-02-03",
    key="id",
    columns={"income": {"domain": {"min": 0, "max": 100}}},
)


def solved(*texts, **settings):
    tables = run_stages(people=PEOPLE, both=solve(*texts, facts={"people": "people"}, **settings))
    assert not tables["warnings"]
    return {name[5:]: statuses(own) for name, own in tables.items() if name.startswith("both.")}


def test_a_view_reads_what_rules_derive():
    rules = """band(P,high) :- income(P,I), I > 50.  band(P,"low") :- income(P,I), I <= 50.
    half(P,I/2.0) :- income(P,I).  since(P,D) :- born(P,D).  #show band/2."""
    views = """create view odd as
      select id from people join band using (id) where band = 'high' and income <= 50;
    create view high as select id from band where band like 'h%';
    create view small as select arg1 from half where arg2 < 5.5;
    create view adult as select arg1 from since where arg2 < date '2008-01-01';"""
    assert solved(rules, views, outputs={"band": {"columns": ["id", "band"]}}) == {
        "band": {(1, "high"): K, (2, "high"): P, (2, "low"): P, (3, "low"): K},
        "odd": {},
        "high": {1: K, 2: P},
        "small": {2: P, 3: K},
        "adult": {1: K, 3: K},
    }


def test_rules_stand_between_two_views():
    views = """create view share as select id, income / 4 as part from people;
    create view large as select arg1 from twice where arg2 > 44.9;"""
    found = solved(views, "twice(P,2*S) :- share(P,S).  ask(P) :- &m{ large(P) }.")
    assert (found["large"], found["ask"]) == ({1: K, 2: P}, {1: K, 2: K})


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ("p(f(1)).", "holds compound terms"),
        ("p(X) :- v(X).", "Write the recursion in one language"),
    ],
)
def test_what_a_view_cannot_read_is_refused(rules, message):
    with pytest.raises(InputError, match=message):
        solved(rules, "create view v as from p")
