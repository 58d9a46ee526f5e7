"""Sheets from end to end: the words of SQL's reasons, `--why`, and the commands that read them."""

import json
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import kenflow as package
from kenflow.flows.report.changes import changes
from kenflow.schemas.errors import InputError
from kenflow.stages.store.changed_answers import changed_answers
from kenflow.stages.store.layout import Store
from kenflow.stages.store.solves import read_run

TABLES = {
    "home": "id,name,savings\n1,Ann,100\n2,Bo,\n3,,900\n",
    "member": "pid,home,income\n11,1,5\n12,1,6\n21,2,\n31,3,50\n",
}
LOW = "create view low as select id from home where savings < 500"


@pytest.fixture(autouse=True)
def _tables(_own_environment):
    for name, text in TABLES.items():
        Path(f"{name}.csv").write_text(text)


def solved(**arguments):
    facts = {name: f"{name}.csv" for name in TABLES}
    return package.solve(facts=facts, **{"why": True, "store": False} | arguments)


def lines(table):
    rows = (list(row.values())[:-1] for row in table.to_pylist())
    return [" | ".join(str(cell) for cell in row if cell is not None) for row in rows]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        (
            "select name as why, id from home where savings < 500",
            [
                "Ann | 1 | known | savings is below 500",
                "Bo | 2 | possible | holds if savings is below 500 | savings",
                "3 | no | savings is at least 500",
            ],
        ),
        (
            "select home from member group by home having sum(income) <= 20",
            [
                "1 | known | total income is at most 20",
                "2 | possible | holds if income of member 21 is at most 20 | income of member 21",
                "3 | no | total income is above 20",
            ],
        ),
        (
            "select id from home where name like 'A%'",
            [
                "1 | known | name is like 'A%'",
                "2 | no | name is not like 'A%'",
                "3 | possible | holds if name is like 'A%' | name",
            ],
        ),
        (
            "select id from home where name not like 'A%'",
            [
                "1 | no | name is like 'A%'",
                "2 | known | name is not like 'A%'",
                "3 | possible | holds if name is not like 'A%' | name",
            ],
        ),
        (
            "select id from home where id > (select min(pid) from member) - 9",
            ["1 | no | id is at most 2", "2 | no | id is at most 2", "3 | known | id is above 2"],
        ),
        (
            "select id, case when savings < 500 then 'low' else 'high' end from home",
            [
                "1 | low | known | savings is below 500",
                "2 | high | possible | holds if savings is at least 500 | savings",
                "2 | low | possible | holds if savings is below 500 | savings",
                "3 | high | known | savings is at least 500",
            ],
        ),
    ],
)
def test_a_view_is_explained_in_its_own_conditions(query, expected):
    sheet = solved(sql=query, plain_sql=False)["result"]
    assert sheet.column_names[-4:] == ["status", "why", "ask", "world_view"]
    assert ("why_1" in sheet.column_names) == (" as why" in query)
    assert lines(sheet) == expected


def test_a_like_on_more_than_a_column_stays_as_it_is_written():
    sheet = solved(sql="select pid from member where pid::text like '2%'")["result"]
    assert sheet["why"][0].as_py() == "pid::text like '2%' is not true"


def test_rules_and_views_of_one_program_both_get_sheets():
    rules = "visit(P) :- home(P,H), low(H). #show visit/1."
    found = solved(sql=LOW, rules=rules, keys={"home": "id", "member": "pid"})
    assert found["low"]["ask"].to_pylist() == [None, "savings", None]
    assert found["visit"]["status"].to_pylist() == ["known", "known", "possible", "no"]
    assert found["visit"]["ask"][2].as_py() == "savings of home 2"


def test_a_column_cannot_be_given_the_name_of_a_reason():
    with pytest.raises(InputError, match="has a column `ask` of its own"):
        solved(sql=LOW, outputs={"low": {"columns": ["ask"], "why": True}})


def test_the_command_finds_the_table_that_rules_are_about(kenflow):
    Path("low.lp").write_text("poor(H) :- savings(H,S), S < 500. low(H) :- poor(H). #show low/1.")
    given = "low.lp", "--facts", "home=home.csv", "--key", "home=id", "--why", "--out", "out"
    rows = json.loads(kenflow("solve", *given, "--format", "json").stdout)["tables"]["low"]
    assert rows == pq.read_table("out/low.parquet").to_pylist()
    assert [(row["arg1"], row["status"], row["ask"]) for row in rows] == [
        (1, "known", None),
        (2, "possible", "savings"),
        (3, "no", None),
    ]


@pytest.mark.parametrize(
    "program", [{"sql": LOW}, {"rules": "low(H) :- savings(H,S), S < 500. #show low/1."}]
)
def test_verify_explain_and_diff_see_only_the_answer(program, kenflow):
    given = {"keys": {"home": "id"}, "store": ".kenflow", "why": False} | program
    before = solved(**given)
    Path("home.csv").write_text(TABLES["home"].replace("Ann", "Anna").replace("900", "9"))
    outputs = {"low": {"over": "home", "carry": ["name"], "why": True}}
    after = solved(**given, outputs=outputs, verify=True)
    assert kenflow("explain", "low(2)").stdout.startswith("low(2) is possible.")
    runs = (read_run(Store.open(Path(".kenflow")), own.run_id) for own in (before, after))
    (changed,) = changed_answers("solve", [run.tables_of("solve") for run in runs], [1, 1])
    assert changed.rows.to_pylist() == [{"arg1": 3, "before": "false", "after": "known"}]


def test_a_row_that_has_gone_with_its_columns_is_not_given_a_new_rows_reason():
    solved(sql=LOW, store=".kenflow")
    after = solved(sql=LOW.replace("select id", "select id, name"), store=".kenflow")
    found = changes(read_run(Store.open(Path(".kenflow")), after.run_id), 10)
    assert {table.headers[-1] for table in found.tables} == {"after", "why"}


def test_a_sql_stage_passes_on_the_sign_of_a_column_that_it_only_copies():
    Path("pay.csv").write_text("id,pay\n1,£5\n")
    Path("p.sql").write_text("create view ok as select id from t where wage < 9 and cents > 1")
    Path("p.yaml").write_text("""
        name: p
        stages:
          pay: {uses: load, path: pay.csv}
          t: {uses: sql, query: "select id, pay as wage, pay * 100 as cents from pay"}
          s: {uses: solve, program: p.sql, facts: {t: t}, outputs: {ok: {why: true}}}
    """)
    why = package.run("p.yaml")["s.ok"]["why"]
    assert why.to_pylist() == ["wage is below £9 and cents is above 1"]
