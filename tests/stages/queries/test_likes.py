"""LIKE over a blank is exact, whether its domain is listed or open."""

import itertools
import os
import random
import re

import pytest

from kenflow.schemas.errors import InputError
from kenflow.stages.queries.patterns import Pattern, witnesses
from support.compiled_queries import answer
from support.loading import load

MANY = [f"{start}{number}" for start in "ab" for number in range(20)]


@pytest.fixture
def tables():
    columns = {"few": {"domain": ["ab", "cb"]}, "many": {"domain": MANY}}
    return {
        "t": load("id,s,few,many\n1,zb,zz,a77\n2,,,\n", columns=columns).table,
        "u": load("m\nab\nzb\n").table,
    }


@pytest.mark.parametrize(
    ("condition", "first", "second"),
    [
        ("s like 'z%'", "known", "possible"),
        ("s like 'a%' and s like 'b%'", None, None),
        ("s not like 'ab%' or s like 'a%'", "known", "known"),
        ("s like 'a%' and s not ilike 'A%'", None, None),
        ("s = 'ab' and s not like 'a_'", None, None),
        ("s != 'ab' and s like 'ab'", None, None),
        ("s != 'ab' and s ilike 'ab'", None, "possible"),
        ("s in (from u) and s not like '%b'", None, None),
        (" or ".join(f"s like '%{word}%'" for word in MANY), None, "possible"),
        ("few like '_b'", None, "known"),
        ("few like 'a%' or few = 'cb'", None, "known"),
        ("many like 'a%' or many like 'b%'", "known", "known"),
        ("many like 'a%' and many = 'b1'", None, None),
        ("(case when many = 'a1' then few else 'xb' end) like '%b'", "known", "known"),
    ],
)
def test_patterns_and_equalities_on_one_blank_go_together(tables, condition, first, second):
    wanted = {(row,): status for row, status in ((1, first), (2, second)) if status}
    assert answer(f"select id from t where {condition}", tables) == wanted


def test_a_pattern_reaches_a_blank_through_views(tables):
    views = "create view v as select id, s from t union all select 3, m from u;"
    found = answer(f"{views} select id from v where s like 'a%'", tables)
    assert found == {(2,): "possible", (3,): "known"}


def test_open_text_may_also_be_grouped():
    tables = {"t": load("id,s\n1,ab\n2,\n3,\n").table}
    found = answer("select count(distinct s) from t where s like 'a%'", tables)
    assert found == dict.fromkeys([(1,), (2,), (3,)], "possible")
    found = answer("select count(distinct s) from t where s like 'ab' or s like 'c'", tables)
    assert found == dict.fromkeys([(1,), (2,)], "possible")


def test_equal_blanks_match_alike():
    tables = {"t": load("id,s,z\n1,a,b\n2,,\n").table}
    query = "select id from t where s {} z and s like 'a%' and z not like 'a%'"
    assert answer(query.format("="), tables) == {}
    assert answer(query.format("!="), tables) == {(1,): "known", (2,): "possible"}


def test_open_text_that_is_also_ordered_is_refused(tables):
    with pytest.raises(InputError, match=r"LIKE reads `s`.* also ordered.* --domain t\.s="):
        answer("select id from t where s like 'a%' and s > 'b'", tables)


@pytest.mark.parametrize("seed", range(int(os.environ.get("KENFLOW_CASES", "30"))))
def test_witnesses_show_every_outcome_of_short_texts(seed):
    chance = random.Random(seed)
    spelt = ["".join(chance.choices("ab%_", k=chance.randint(1, 3))) for _ in range(3)]
    tests = [(Pattern(text, None, False),) for text in spelt]
    taken = set(chance.sample(["a", "b", "ab", "ba", "aa", "bb"], 3))

    def outcome(text):
        return tuple(
            bool(re.fullmatch(p.replace("%", ".*").replace("_", "."), text)) for p in spelt
        )

    texts = {"".join(own) for size in range(6) for own in itertools.product("abq", repeat=size)}
    found = witnesses(tests, taken)
    assert set(map(outcome, texts - taken)) <= found.keys()
    assert all(outcome(text) == way and text not in taken for way, text in found.items())
