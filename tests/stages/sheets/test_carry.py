"""`carry` brings the `over` table's cells along, and changes nothing else."""

import contextlib
from pathlib import Path

import pytest

import kenflow
from kenflow.schemas.errors import InputError
from kenflow.stages.tables import spool, stored
from support.stage_chains import checked, load, run_stages, solve, sql, statuses
from support.streaming import streamed

PEOPLE = "id,name,status,income / 3,Cy,wed, / 1,Ann,single,5 / 2,,wed,<3 / 4,Di,wed,50"
POLICIES = {
    "rules": "low(P) :- income(P,I), I <= 10. #show low/1.",
    "sql": "create view low as select id from person where income <= 10",
}


def people():
    return load(PEOPLE, key="id", columns={"income": {"ranges": True, "domain": "0..99"}})


def first(policy="sql", **output):
    low = {"columns": ["id"], "over": "people", "carry": ["name", "status", "income"]} | output
    return solve(POLICIES[policy], facts={"person": "people"}, outputs={"low": low})


@pytest.mark.parametrize("policy", POLICIES)
def test_each_row_gets_the_cells_of_its_key(policy):
    sheet = run_stages(
        people=people(), first=first(policy, carry=["id", "Name", "status", "income"])
    )
    assert sheet["first.low"].to_pydict() == {
        "id": [1, 2, 3, 4],
        "name": ["Ann", None, "Cy", "Di"],
        "status_1": ["single", "wed", "wed", "wed"],
        "income": ["5", "<3", None, "50"],
        "status": ["known", "known", "possible", "no"],
        "world_view": [1] * 4,
    }


@pytest.mark.parametrize(("policy", "order"), [("rules", sorted), ("sql", reversed)])
def test_tables_on_disk_give_the_same_sheet(policy, order, monkeypatch):
    lines = (f"{n},name {n},{n % 20 or ''}\n" for n in order(range(40)))
    Path("people.csv").write_text("id,name,income\n" + "".join(lines))
    low = {"columns": ["id"], "over": "person", "carry": ["name"], "why": True}
    sheets = []
    for manner in (contextlib.nullcontext(), streamed()):
        with manner:
            program = {"rules" if policy == "rules" else "sql": POLICIES[policy]}
            given = {"facts": {"person": "people.csv"}, "keys": {"person": "id"}}
            sheets.append(kenflow.solve(**program, **given, outputs={"low": low}, store=False))
        monkeypatch.setattr(spool, "MOST_ROWS_IN_MEMORY", 7)
        monkeypatch.setattr(stored, "ROWS_AT_ONCE", 6)
    small, large = (sheet["low"].to_pydict() for sheet in sheets)
    assert small == large
    assert large["name"] == [f"name {n}" for n in range(40)]


def test_a_row_whose_key_the_table_lacks_carries_nothing():
    stage = first("rules") | {"texts": [POLICIES["rules"] + " low(9)."]}
    sheet = run_stages(people=people(), first=stage)["first.low"]
    assert sheet["name"].to_pylist() == ["Ann", None, "Cy", "Di", None]


def test_mistakes_are_refused_with_their_cure():
    with pytest.raises(InputError, match=r"no column `nmae`.*`name`"):
        run_stages(people=people(), first=first(carry=["nmae"]))
    with pytest.raises(InputError, match="from the `over` table"):
        run_stages(people=people(), first=first(over=None))
    with pytest.raises(InputError, match="same `id` differ in `name`"):
        run_stages(people=load("id,name,income / 1,a,1 / 1,b,2"), first=first(carry=["name"]))


@pytest.mark.parametrize(
    ("policy", "later"),
    [
        ("sql", "visit(P) :- low(P)."),
        ("rules", "visit(P) :- low(P,_,_)."),
        ("rules", "create view visit as select * from low"),
    ],
)
def test_a_later_solve_sees_the_plain_result(policy, later):
    stages = {"people": people(), "first": first(policy, why=True)}
    stages["all"] = sql("select * from first.low")
    for name, source in {"direct": "first.low", "passed": "all"}.items():
        stages[name] = solve(later, facts={"low": source})
    tables = run_stages(**stages)
    for name in ("direct.visit", "passed.visit"):
        assert statuses(tables[name]) == {1: "known", 2: "known", 3: "possible"}


def test_a_later_solve_reads_a_sheet_as_data_only_where_that_is_exact():
    def stages(query):
        later = solve(f"create view v as {query}", facts={"low": "first.low"})
        return {"people": people(), "first": first(why=True), "later": later}

    as_data = stages("select status_1, ask from low where status = 'possible'")
    assert statuses(run_stages(**as_data)["later.v"]) == {("wed", "income"): "known"}
    checked(**as_data)
    with pytest.raises(InputError, match=r"only possible\. Leave out .*Or read its `status`"):
        run_stages(**stages("select id from low where status_1 = 'wed'"))
    with pytest.raises(InputError, match="`name` is carried from `people`, where it has unknown"):
        run_stages(**stages("select id from low where status = 'known' and name = 'Bo'"))
