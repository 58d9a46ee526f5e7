"""Shortcuts publish what every filling does, and what the plain translation does."""

import itertools
import os
import random
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from kenflow.flows.runner.chain import run_chain
from kenflow.schemas.settings.solve import SolveSettings
from kenflow.stages.base.context import StageContext
from kenflow.stages.builtin.solve import KIND
from kenflow.stages.queries.shortcuts import blank_keys, trees
from kenflow.stages.queries.shortcuts.shortening import Shortcuts
from kenflow.stages.tables.description import Description, packed
from kenflow.stages.tables.stored import in_memory
from support.random_shortcuts import FAMILIES, WITHOUT_ORACLE, random_case
from support.solving import Listener
from support.sql_oracle import ABSENT, BLANK, Case, Column, Table, statuses

CASES = int(os.environ.get("KENFLOW_TEST_SHORTCUTS", "2"))
_ = BLANK


@pytest.fixture
def published(monkeypatch):
    """Gives a function that solves a case, and says whether a shortcut took part."""
    monkeypatch.setattr(trees, "FEW_ROWS", 0)
    take = Shortcuts.taken

    def solve(case, shortcuts=True):
        changes = []

        def watched(self, view, **settings):
            new = take(self, view, **settings) if shortcuts else view
            changes.append(new.relation is not view.relation)
            return new

        monkeypatch.setattr(Shortcuts, "taken", watched)
        return case.published(plain_sql=False), any(changes)

    return solve


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_random_queries(family, published):
    taken = 0
    for seed in range(10 * CASES):
        case = random_case(family, seed)
        rows, is_taken = published(case)
        if not is_taken:
            continue
        expected = published(case, False)[0] if family in WITHOUT_ORACLE else case.expected()
        assert rows == expected, f"seed {seed}: {case}"
        if (taken := taken + 1) == CASES:
            return
    pytest.fail(f"only {taken} queries took a shortcut")


def keys(cells, domain, uncertain=()):
    """All rows are in the group 1."""
    columns = {"g": Column("integer", [1], "open"), "k": Column("integer", domain, "range")}
    return Table(columns, [{"g": 1, "k": cell} for cell in cells], uncertain=set(uncertain))


NOT_IN, IN = (f"select g from a where k {word} (select k from b)" for word in ("not in", "in"))
COUNT = "select count(*) from a where k not in (select k from b)"


@pytest.mark.parametrize(
    ("query", "ours", "theirs", "wanted"),
    [
        # Two blanks can hide two keys, and not three.
        (NOT_IN, keys([1, 2, 2], [1, 2]), keys([_, _], [1, 2, 3]), ["possible"]),
        (NOT_IN, keys([1, 2, 3], [1, 2]), keys([_, _], [1, 2, 3]), ["known"]),
        (NOT_IN, keys([1, 2, 3], [1, 2]), keys([_, _, 3], [1, 2, 3], [2]), ["possible"]),
        # Our blank can hide behind the same one as a filled key, if that is in its domain.
        (NOT_IN, keys([2, _], [2, 3]), keys([_], [1, 2, 3]), ["possible"]),
        (NOT_IN, keys([1, _], [2, 3]), keys([_], [1, 2, 3]), ["known"]),
        # A row that may be left out needs no blank.
        (NOT_IN, keys([1, 2], [1, 2], [0]), keys([_], [1, 2, 3]), ["possible"]),
        (NOT_IN, keys([1, 2], [1, 2]), keys([_, ABSENT], [1, 2, 3]), []),
        # A blank must be something.
        (IN, keys([1, 2], [1, 2]), keys([_], [1, 2]), ["known"]),
        (IN, keys([1, 2], [1, 2]), keys([_], [1, 2], [0]), ["possible"]),
        (IN, keys([_], [1, 2]), keys([1, 2], [1, 2]), ["known"]),
        (COUNT, keys([1, 2, 3], [1, 2]), keys([_, _], [1, 2, 3]), ["possible"] * 2),
    ],
)
def test_rows_that_share_blanks(query, ours, theirs, wanted, published):
    case = Case({"a": ours, "b": theirs}, query, query)
    rows, is_taken = published(case)
    assert is_taken
    assert rows == case.expected()
    assert list(rows.values()) == wanted


@pytest.mark.parametrize(
    "query",
    [
        "select count(*) from a where k in (select k from b)",
        "select 1 from b having sum(2 * k) = 3",
        "select g from a where k in (select k from b) and k not in (select k from b)",
        "select g from b group by g having min(k) > 1 and max(k) < 2",
    ],
)
def test_what_a_shortcut_would_get_wrong_is_left_to_the_rules(query, published):
    case = Case({"a": keys([1, 1], [1, 2]), "b": keys([_], [1, 2])}, query, query)
    assert published(case) == (case.expected(), False)


@pytest.fixture(scope="module")
def airline():
    """Flights use all but 322 of 3,322 planes, and six of them do not say which."""
    planes, flights = np.arange(3322), np.arange(6006)
    tails = np.char.add("N", planes.astype(str))
    columns = {
        "planes": {"tail": tails, "maker": planes % 2},
        "flights": {
            "id": flights,
            "tail": pa.array(tails[flights % 3000], mask=flights >= 6000),
            "delay": pa.array(flights % 7, mask=flights % 5 == 0),
        },
    }
    domains = {"planes": {}, "flights": {"delay": {"min": 0, "max": 6}}}
    return {
        name: Description(name, domains=domains[name]).attach(pa.table(own))
        for name, own in columns.items()
    }


def answer(query, tables):
    Path("answer.sql").write_text(query)
    facts = {name: name for name in tables}
    settings = SolveSettings(uses="solve", program=["answer.sql"], facts=facts, time_limit=60)
    context = StageContext("run", "solve", "cpu", Listener(), run_chain)
    return in_memory(KIND.run(settings, tables, context).tables["answer"])


IDLE = "from planes where tail not in (select tail from flights)"


@pytest.mark.parametrize(
    ("query", "known", "possible"),
    [
        (f"select tail {IDLE}", 0, 322),
        (f"select maker {IDLE}", 2, 0),
        (f"select count(*) {IDLE}", 0, 7),
        ("select tail from planes except select tail from flights", 0, 322),
        ("select p.* from planes p left join flights f using (tail) where id is null", 0, 322),
        ("select id, maker from flights join planes using (tail)", 6000, 12),
        ("select id, maker from flights left join planes using (tail)", 6000, 18),
        ("select id % 2 from flights group by 1 having sum(delay) > 9000", 0, 2),
        ("select delay from flights group by 1 having count(*) > 600", 7, 0),
        ("select id from flights where delay >= (select avg(delay) from flights)", 2059, 1888),
        ("select id from flights where delay = (select max(delay) from flights)", 686, 1202),
        (
            "select f.id from flights f join flights g on g.id = f.id + 1 and g.delay > f.delay",
            3088,
            2060,
        ),
    ],
)
def test_many_blanks_or_values_are_not_listed(query, known, possible, airline):
    found = Counter(answer(query, airline)["status"].to_pylist())
    assert found == Counter(known=known, possible=possible)


def test_the_ends_of_a_count_over_shared_blanks(airline):
    (row,) = answer(f"select lowest(count(*)) a, highest(count(*)) b {IDLE}", airline).to_pylist()
    assert (row["a"], row["b"]) == (316, 322)


def test_the_ends_of_groups_with_many_blank_keys_of_open_text():
    table = pa.table({"k": ["a", "a", "b", *[None] * 70], "x": [1, 0, *[1] * 71]})
    query = "select k, lowest(count(*)), highest(count(*)) from t where x = 1 group by k"
    rows = answer(query, {"t": Description("t").attach(table)}).to_pylist()
    assert [tuple(row.values())[:4] for row in rows] == [
        ("a", 1, 71, "known"),
        ("b", 1, 71, "known"),
        (None, 1, 70, "possible"),
    ]


def test_a_null_that_stands_for_a_blank_is_marked(airline):
    table = answer(
        "select id, tail from flights where tail not in (from planes select tail)", airline
    )
    assert table["tail"].to_pylist() == [None] * 6
    assert Description.of(table.schema, "").untold == ["tail"]


def _ways(rows, domain):
    """A row is its key, of which None is blank, and whether it may be left out."""
    choices = (([key] if key else domain) + [None] * is_uncertain for key, is_uncertain in rows)
    return [[key for key in way if key] for way in itertools.product(*choices)]


def _table(problems, domain):
    numbers, rows = zip(*((n, row) for n, own in enumerate(problems) for row in own), strict=True)
    cells, marks = zip(*rows, strict=True)
    own = Description("t", domains={"k": list(map(str, domain))}, uncertain=packed(np.array(marks)))
    return own.attach(pa.table({"problem": numbers, "k": pa.array(cells, pa.int64())}))


@pytest.mark.parametrize(
    ("word", "our_keys", "our_domain"),
    [
        ("not", [1, 2, 3, 4, None], [3, 4]),
        ("not", [1, 2, None], [1, 2]),
        ("", [1, 2, 3, 4], [1, 2]),
    ],
)
def test_many_small_problems_of_shared_blanks(word, our_keys, our_domain, monkeypatch):
    """Each has one published row, and blanks of its own, so that one solve tries them all."""
    rng, their_domain = random.Random(1), [1, 2, 3]
    ours, theirs = (
        [
            [(rng.choice(cells), rng.random() < 0.15) for _ in range(rng.randint(1, most))]
            for _ in range(100 * CASES)
        ]
        for cells, most in ((our_keys, 5), ([1, 2, 3, 4, None, None, None], 3))
    )
    expected = {}
    for number, (own, other) in enumerate(zip(ours, theirs, strict=True)):
        fillings = itertools.product(_ways(own, our_domain), _ways(other, their_domain))
        expected |= statuses([{number for k in a if (k in b) != bool(word)} for a, b in fillings])
    tables = {"a": _table(ours, our_domain), "b": _table(theirs, their_domain)}
    added = []
    monkeypatch.setattr(blank_keys, "known_anyway", _noting(blank_keys.known_anyway, added))
    test = f"{word} exists (from b where b.problem = a.problem and b.k = a.k)"
    rows = answer(f"select problem from a where {test}", tables).to_pylist()
    assert {row["problem"]: row["status"] for row in rows} == expected
    assert len(added[0])


def _noting(function, results):
    return lambda *arguments: results.append(function(*arguments)) or results[-1]
