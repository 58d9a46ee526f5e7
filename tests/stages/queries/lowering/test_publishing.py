"""What a view publishes, what is refused, and which engine gets its rules."""

from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest

from kenflow.flows.runner.chain import run_chain
from kenflow.schemas.errors import InputError
from kenflow.schemas.settings.solve import SolveOptions
from kenflow.stages.base.context import StageContext
from kenflow.stages.engine.language.source import Source
from kenflow.stages.engine.solve import solve
from kenflow.stages.queries.program import compile_program
from kenflow.stages.queries.results import view_tables
from kenflow.stages.tables.description import Description
from support.compiled_queries import answer, answer_both_ways
from support.solving import Listener

KNOWN, POSSIBLE = "known", "possible"
NOON = datetime(2026, 1, 1, 12)
CELLS = {
    "id": [1, 2, 3],
    "home": [1, 1, 2],
    "n": [1, None, None],
    "s": ["1.5", None, None],
    "day": [date(2026, 1, 1), None, date(2026, 1, 3)],
    "moment": [NOON, NOON, None],
    "price": [Decimal("0.50"), None, Decimal("2.00")],
    "ok": [True, False, None],
}
TABLES = {"t": Description("t", key=["id"]).attach(pa.table(CELLS))}


@pytest.mark.parametrize(
    ("query", "known", "possible"),
    [
        ("select id, n + 1 from t", [(1, 2), (2, None), (3, None)], []),
        ("select n from t where id > 1", [(None,)], []),
        ("select case when n > 0 then n else 0 end from t where id = 2", [(None,)], []),
        ("select case when n > 0 then 1 else 0 end from t where id = 2", [], [(0,), (1,)]),
        ("select case when id = 2 then 7 else n end from t where id = 2", [(7,)], []),
        ("select sum(n) from t where n > 0", [(None,)], []),
        ("select sum(id) from t where n > 0 and id < 3", [], [(1,), (3,)]),
        ("select n from t group by n having count(*) > 1", [], [(1,), (None,)]),
        ("select count(distinct n) from t", [], [(1,), (2,), (3,)]),
        ("select count(distinct s) from t", [], [(1,), (2,), (3,)]),
        ("select ok, not ok from t where id = 3", [], [(True, False), (False, True)]),
        ("select id, 1 / (home - 1) from t where id < 3 and n > 0", [(1, None)], [(2, None)]),
    ],
)
def test_a_value_is_listed_unless_it_rests_on_an_open_domain(query, known, possible):
    wanted = dict.fromkeys(known, KNOWN) | dict.fromkeys(possible, POSSIBLE)
    assert answer_both_ways(query, TABLES) == wanted


def test_many_columns_with_nulls_keep_their_types():
    assert answer_both_ways("select * exclude (home) from t where n > 0", TABLES) == {
        (1, 1, "1.5", date(2026, 1, 1), NOON, Decimal("0.5"), True): KNOWN,
        (2, None, None, None, NOON, None, False): POSSIBLE,
        (3, None, None, date(2026, 1, 3), None, 2, False): POSSIBLE,
        (3, None, None, date(2026, 1, 3), None, 2, True): POSSIBLE,
    }


def test_a_type_that_rules_lack_passes_through_them():
    spans = [timedelta(days=1), None, timedelta(days=1)]
    table = pa.table({"n": [1, 2, None], "span": spans, "bytes": [b"\xff", b"", b"\xff"]})
    found = answer_both_ways("select span, bytes from t where n > 0", {"t": table})
    assert found == {(timedelta(days=1), b"\xff"): KNOWN, (None, b""): KNOWN}


@pytest.mark.parametrize(
    ("condition", "found"),
    [
        ("s < '1.7'", {(1,): KNOWN, (2,): POSSIBLE}),
        ("s > 'a' and s < 'ab' and s != 'aa'", {(2,): POSSIBLE}),
        ("s < ''", {}),
        ("s < 'b' or s > 'a'", {(1,): KNOWN, (2,): KNOWN}),
    ],
)
def test_open_text_is_ordered_as_text(condition, found):
    assert answer_both_ways(f"select id from t where id < 3 and ({condition})", TABLES) == found


def test_too_many_open_texts_to_compare_are_refused():
    table = pa.table({"id": range(70), "s": ["a", *[None] * 69]})
    with pytest.raises(InputError, match=r"`s` is blank.* finite domain"):
        answer("select max(n) from (select count(*) as n from t group by s)", {"t": table})
    counts = answer("select count(distinct s) from t", {"t": table})
    assert counts == {(count,): "possible" for count in range(1, 71)}


def test_a_subquery_for_a_value_is_refused_only_if_it_can_give_two_rows():
    query = "select (select id from t where n {} and id < 3)"
    assert answer(query.format("> 1"), TABLES) == {(2,): POSSIBLE, (None,): POSSIBLE}
    with pytest.raises(InputError, match=r"answer.sql:1:8: this subquery can give several rows"):
        answer(query.format("> 0"), TABLES)


def test_copies_in_a_recursion_are_refused_only_where_they_count():
    rows = "with recursive r(x) as (select 0 union all select 1 from r, t where x = 0 and n > 0) "
    assert answer(f"{rows} select max(x) from r", TABLES) == {(1,): KNOWN}
    with pytest.raises(InputError, match="UNION ALL can give a row twice"):
        answer(f"{rows} select count(*) from r", TABLES)


@pytest.mark.parametrize(
    ("query", "rows"),
    [
        ("select id, n * price, s from t where n > 0 or day < '2026-01-02'", 3),
        ("select id, known(n > 0), case when n > 0 then n else 0 end from t", 3),
        ("select t.id, u.y from t left join u on t.home = u.x where n > 0", 3),
        ("select id from t where n > 0 union select id from t where price > 1", 3),
    ],
)
def test_a_policy_that_goes_row_by_row_needs_only_the_row_engine(query, rows):
    tables = {**TABLES, "u": pa.table({"x": [1], "y": ["a"]})}
    context = StageContext("run", "solve", "cpu", Listener(), run_chain)
    sources = [Source.parse(Path("answer.sql"), query.encode())]
    program = compile_program(sources, tables, SolveOptions(engine="rows"), context)
    solved = solve(program.sources, program.tables, program.options, context)
    assert solved.rows
    assert len(view_tables(program, solved)["answer"]) == rows
