"""A policy in SQL, as the library, a pipeline and the command give it to their user."""

import datetime
import json
import random
import re
import warnings
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import kenflow as api
from kenflow.flows.pipeline.pipeline import GivenParams
from kenflow.flows.pipeline.pipeline_file import read_pipeline
from kenflow.flows.report.difference import compare, difference_lines
from kenflow.flows.report.view_text import view_lines
from kenflow.flows.runner.checking import check_tables
from kenflow.flows.runner.trial import read_trials
from kenflow.stages.store.layout import Store
from kenflow.stages.store.solves import read_run
from support.solving import Listener

PEOPLE = """\
id,Full Name,age,income,region,joined
1,Ann,34,100,North,2020-01-05
2,Bo,,0,South,
3,Cy,17,,,2021-03-04
"""
PIPELINE = """\
name: adults
params: {limit: 18, unused: 1}
stages:
  people: {uses: load, path: people.csv, key: id}
  decide:
    uses: solve
    program: policy.sql
    facts: {people: people}
    outputs: {adult: {over: people}}
tests:
  a-blank-leaves-it-open:
    params: {limit: 40}
    expect:
      decide.adult: {possible: [2], no: [1, 3]}
"""
MADE_UP = re.compile(r"sql__|\brules?\b|&[km]\b|#show|\batoms?\b|@round")


@pytest.fixture(autouse=True)
def _files():
    Path("people.csv").write_text(PEOPLE)
    Path("policy.sql").write_text(
        "create view adult as select id from people where age >= ${limit};"
    )
    Path("pipeline.yaml").write_text(PIPELINE)


def solve(sql, **options):
    return api.solve(sql=sql, **{"facts": {"people": "people.csv"}} | options)


def rows(table):
    return sorted((tuple(row.values())[:-1] for row in table.to_pylist()), key=repr)


def test_the_command_prints_a_view_and_what_plain_sql_misses(kenflow):
    command = ("solve", "policy.sql", "--facts", "People=people.csv", "-c", "limit=18")
    assert kenflow(*command, "--out", "out").stdout.splitlines()[:5] == [
        "adult: 1 known, 1 possible",
        "  id  status",
        "  1   known",
        "  2   possible",
        "  Plain SQL would have missed 1 possible row.",
    ]
    assert rows(pq.read_table("out/adult.parquet")) == [(1, "known"), (2, "possible")]
    assert [path.name for path in Path("out").iterdir()] == ["adult.parquet"]
    found = kenflow.json(*command, "--domain", "People.age=20..30")
    assert found["world_views"] == [{"known": ["adult(1)", "adult(2)"], "possible": []}]
    assert found["tables"]["adult"][1] == {"id": 2, "status": "known", "world_view": 1}
    assert found["plain_sql"]["adult"]["missed_known"] == 1


def test_a_bound_is_grouped_by_a_column_that_the_query_does_not_read():
    people = pa.table({"id": [1, 2, 3], "age": [20, None, 30], "band": [7, 7, 8]})
    found = solve(
        "create view adult as select id from people where age >= 18",
        facts={"people": people},
        keys={"people": "id"},
        bounds={"adults": {"count": "adult", "by": "band"}},
    )
    assert rows(found["adults"]) == [(7, 1, 2), (8, 1, 1)]


def test_parameters_are_values_and_headers_may_be_in_snake_case():
    solution = solve(
        """select full_name, "Full Name" as again from people
           where joined >= ${day} and income > ${least} and region != ${region} -- it's ${odd}""",
        params={"day": datetime.date(2020, 1, 1), "least": 0.5, "region": "' or true or '"},
    )
    assert rows(solution["result"]) == [("Ann", "Ann", "known"), ("Cy", "Cy", "possible")]
    plain = solution.plain_sql["result"]
    assert (plain.returned, plain.not_known, plain.missed) == (1, 0, 1)


@pytest.mark.parametrize(
    "query",
    [
        "select id from t where a > 2 or a <= 2 and b > 1",
        "select id from t where case when a > 2 then false else true end",
        "select id / 7 as share, a from t where b > 1",
        "select g from t group by g having sum(a) < 8",
    ],
)
def test_the_counts_are_those_of_duckdb_on_the_table_as_it_is(query):
    draw, size = random.Random(1), 2400
    columns = {name: [draw.choice([None, 0, 1, 2, 3, 4]) for _ in range(size)] for name in "ab"}
    table = pa.table({"id": range(size), "g": [n // 4 for n in range(size)], **columns})
    domains = {"t.a": [0, 1, 2, 3, 4], "t.b": "0..4"}
    solution = api.solve(sql=query, facts={"t": table}, domains=domains)

    def rounded(row):
        return tuple(cell and round(float(cell), 6) for cell in row)

    plain = set(map(rounded, duckdb.from_arrow(table).query("t", query).fetchall()))
    known, possible = (
        {rounded(row[:-1]) for row in rows(solution["result"]) if row[-1] == status}
        for status in ("known", "possible")
    )
    found = solution.plain_sql["result"]
    assert found.missed or found.not_known
    assert (found.returned, found.not_known) == (len(plain), len(plain - known))
    assert (found.missed_known, found.missed_possible) == (
        len(known - plain),
        len(possible - plain),
    )


def test_only_views_that_plain_sql_can_say_and_get_wrong_are_compared():
    sql = """create view later as select id from early;
             create view early as select id from people where age > 20;
             create view certain as select id from people;
             create view asked as select id, known(age > 20) as sure from people"""
    assert set(solve(sql).plain_sql) == {"early", "later"}
    assert not solve(sql, plain_sql=False).plain_sql
    named_alike = 'CREATE OR REPLACE VIEW "People"(who) as select id from people where age > 20'
    assert solve(named_alike).plain_sql["People"].missed_possible == 1


def test_a_column_of_true_and_false_is_a_boolean():
    where = "flag and flag = true and flag = 'true'"
    Path("t.csv").write_text("id,flag\n1,TRUE\n2,\n3,false\n")
    solution = solve(f"select id, flag from t where {where} or not flag", facts={"t": "t.csv"})
    assert rows(solution["result"]) == [
        (1, True, "known"),
        (2, False, "possible"),
        (2, True, "possible"),
        (3, False, "known"),
    ]
    assert solution.plain_sql["result"].missed == 2


def test_messages_and_traces_speak_of_the_query():
    sql = """create view ratio as select id from people
             where age / income > 1
               and region = 'north';
             create view heads as select count(*) as n from people where age > 20"""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        solve(sql)
    said = [str(warning.message) for warning in caught]
    assert any(re.match(r"result.sql:3:\d+: `region` holds 'North'", text) for text in said)
    assert not any(map(MADE_UP.search, said))
    store = api.open_store()
    assert set(store.query("from placements")["predicate"].to_pylist()) == {"ratio", "heads"}
    for trace in ("placements", "domains", "joins", "row_batches", "row_totals", "files"):
        assert "sql__" not in json.dumps(store.query(f"from {trace}").to_pylist(), default=str)
    assert store.audit().num_rows


def test_a_pipeline_goes_by_the_parameters_that_its_queries_name():
    first = api.run("pipeline.yaml")
    assert rows(first["decide.adult"]) == [(1, "known"), (2, "possible"), (3, "no")]
    same = api.run("pipeline.yaml", {"unused": 2, "run_date": "2001-01-01"})
    changed = api.run("pipeline.yaml", {"limit": 12})
    reused = api.open_store().query("from stages where stage = 'decide' order by started_at")
    assert reused["reused_from"].to_pylist() == [None, first.run_id, None]
    assert same.plain_sql == first.plain_sql
    assert first.plain_sql["decide.adult"].missed == 1

    before, after = (read_run(Store.open(None), run.run_id) for run in (first, changed))
    assert after.solves()[0].settings.parameter_values == {"limit": 12}
    lines = list(difference_lines(compare(before, after)))
    assert [line for line in lines if "limit" in line] == ["  params.limit, 18 -> 12"]
    assert lines[-1] == "    false -> known: 1  adult(3)"


def test_check_and_test_take_queries():
    findings = check_tables(read_pipeline(Path("pipeline.yaml"), GivenParams()), Listener())
    assert [(row["predicate"], row["engine"]) for row in findings.placements] == [("adult", "rows")]
    assert [trial.run().passed for trial in read_trials(Path("pipeline.yaml"), Listener())] == [
        True
    ]
    unset = PIPELINE.replace("limit: 18", "limit: null").replace("{limit: 40}", "{}")
    Path("pipeline.yaml").write_text(unset)
    with pytest.raises(api.InputError, match="the parameter `limit` has no value"):
        read_trials(Path("pipeline.yaml"), Listener())
    Path("pipeline.yaml").write_text(PIPELINE.replace("{over: people}", "{columns: [a, b]}"))
    with pytest.raises(api.InputError, match=r"pipeline.yaml:9: The view `adult` has 1 column"):
        check_tables(read_pipeline(Path("pipeline.yaml"), GivenParams()), Listener())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: api.solve("select id from people"), "Give it as `sql=`"),
        (lambda: api.solve(sql="policy.sql"), "Give a file as the first argument"),
        (
            lambda: solve("from people where region > 5"),
            'text because of "North", people.csv row 2',
        ),
        (lambda: api.solve(), "nothing to solve"),
        (lambda: solve("from people", facts={}), "--facts people=FILE"),
        (lambda: solve("from t", facts={"t": "people.csv", "T": "people.csv"}), "cannot tell"),
        (lambda: solve('create view "../up" as select 1'), "not fit for one"),
        (lambda: solve("create view a as select 1", rules="a."), "another table `a`"),
        (lambda: solve("select interval 1 day as wait"), "the column `wait`"),
        (lambda: solve("select 1", outputs={"results": {}}), "Did you mean `result`"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(api.InputError, match=message):
        call()


def test_the_time_limit_is_reported_as_it_was_given():
    with pytest.raises(api.StoppedError, match=r"time limit of 1e-06 s\. Allow more time\.$"):
        solve("select id from people where age > 20", time_limit=1e-6)


def test_a_long_and_wide_table_fits_a_screen_and_shows_each_status():
    cells = {f"column_{n}": ["x" * 50] * 1000 for n in range(9)}
    table = pa.table(cells | {"status": ["known"] * 999 + ["possible"], "world_view": [1] * 1000})
    lines = list(view_lines({"wide": table}, 1, {}))
    assert len(lines) < 30
    assert max(map(len, lines)) <= 100
    assert lines[-3].endswith("...  possible")
