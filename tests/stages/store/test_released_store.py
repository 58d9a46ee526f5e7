"""A store that the last release wrote is still read rightly, and can still be written to.

Commit 650faef made it with `kenflow run pipeline.yaml --local`, then again with `--param good=5`.
Its `sources` folder has the pipeline and the rules, and the five employees are synthetic. It is
never made again: if a test here fails, mend the code or add a migration.
"""

import shutil
from pathlib import Path

import pytest

STORE = Path(__file__).parent / "stores/release-650faef/store"
FIRST, SECOND = "20261230-050815-e01ab02a", "20261230-050818-ed0a748a"


@pytest.fixture(autouse=True)
def _released_store(_own_environment):
    shutil.copytree(STORE, ".kenflow")


def rows(kenflow, sql, *options):
    return [tuple(row.values()) for row in kenflow.json("query", sql, *options)]


def test_its_runs_and_answers_can_be_queried(kenflow):
    runs = [(run["run_id"], run["status"]) for run in kenflow.json("runs")]
    assert runs == [(SECOND, "completed"), (FIRST, "completed")]
    reuses = "select run_id, stage, reused_from from stages where reused_from > '' order by stage"
    assert rows(kenflow, reuses) == [(SECOND, "leave", FIRST), (SECOND, "staff", FIRST)]
    blanks = "select id from staff where rating is null or department is null order by id"
    assert rows(kenflow, blanks) == [(2,), (4,)]
    paid = "select arg1, status from decide.paid order by arg1"
    assert rows(kenflow, paid) == [(1, "known"), (2, "known")]
    assert rows(kenflow, paid, "--run", FIRST)[2:] == [(4, "known"), (5, "possible")]
    spend = "select department, min, max from decide.spend order by department"
    assert rows(kenflow, spend, "--run", FIRST) == [("design", 0, 1000), ("sales", 800, 1500)]
    assert rows(kenflow, "select arg1, status from leave.granted") == [(1, "known")]


def test_it_passes_its_audits_until_a_result_is_changed(kenflow):
    audits = kenflow.json("audit", "--all")["audits"]
    assert all(audit["passed"] for audit in audits)
    assert {"within-budget", "reuse-is-backed-by-work"} <= {audit["name"] for audit in audits}
    results = Path(".kenflow/results")
    shutil.copy(results / SECOND / "decide/paid.parquet", results / FIRST / "decide")
    audits = kenflow.json("audit", "--all", status=3)["audits"]
    assert [audit["name"] for audit in audits if not audit["passed"]] == ["files-match-digests"]


@pytest.mark.parametrize(
    ("run", "stage", "atom", "status", "reason"),
    [
        (FIRST, "decide", "paid(4)", "known", "rating.lp:2: rated_well(P) :- rating(P, R), R >="),
        (SECOND, "decide", "paid(4)", "false", "rating.lp:2 is stopped by 4 >= 5"),
        (FIRST, "decide", "paid(5)", "possible", "whether staff.csv row 6 exists"),
        (FIRST, "decide", "review(2)", "known", "row 3: it holds for 4 to 5; it fails for 1 to 3"),
        (SECOND, "leave", "granted(2)", "false", "leave.xlog:3 is stopped by not &m{blocked(2)}"),
    ],
)
def test_its_answers_are_explained(kenflow, run, stage, atom, status, reason):
    text = kenflow("explain", atom, "--run", run, "--stage", stage).stdout
    assert text.startswith(f"{atom} is {status}.")
    assert reason in text


@pytest.mark.parametrize("run", [FIRST, SECOND])
def test_its_runs_are_verified(kenflow, run):
    stages = {stage["stage"]: stage for stage in kenflow.json("verify", run)["stages"]}
    assert {
        name: (s["verdict"], s["semantics"], s["not_proved"]) for name, s in stages.items()
    } == {
        "decide": ("verified", "g94", []),
        "leave": ("verified", "faeel", []),
    }
    assert "the bounds `spend`" in stages["decide"]["proved"]


def test_its_runs_are_compared(kenflow):
    difference = kenflow.json("diff", FIRST, SECOND)
    assert [(row["name"], row["before"], row["after"]) for row in difference["inputs"]] == [
        ("params.good", "4", "5"),
        ("constants.good", "4", "5"),
    ]
    changes = {
        table["table"]: [(*row["arguments"], row["before"], row["after"]) for row in table["rows"]]
        for table in difference["answers"]
    }
    assert changes["paid"] == [(4, "known", "false"), (5, "possible", "false")]
    assert changes["spend"] == [
        ("design", "0 to 1000", "none"),
        ("sales", "800 to 1500", "800 to 1000"),
    ]


def test_a_new_run_joins_the_old_ones(kenflow):
    for name, file in rows(kenflow, "select name, file from files where file like 'sources/%'"):
        shutil.copy(Path(".kenflow", file), Path(name).name)
    Path("staff.csv").write_text(
        "id,department,rating,years,confirmed\n"
        "1,sales,5,2,yes\n2,sales,,12,yes\n3,design,2,3,yes\n4,,4,1,yes\n5,design,4,6,no\n"
    )
    kenflow("run", "pipeline.yaml", "--local")
    latest = kenflow.json("runs")[0]["run_id"]
    for _ in ("as it was written", "compacted"):
        difference = kenflow.json("diff", FIRST, latest)
        assert (difference["answers"], difference["not_compared"]) == ([], [])
        assert not any(difference["changed"][kind] for kind in ("rules", "data", "settings"))
        assert kenflow.json("audit", "--all")["passed"]
        kenflow("store", "compact")
    assert kenflow.json("verify", SECOND)["verdict"] == "verified"
