import csv
import itertools
import re
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow.parquet as pq
import pytest
from safetensors.numpy import load_file

import kenflow as package
from kenflow.flows.cli.examples import copy_example
from support.outside import ADULT, ROOT
from support.tensor_references import differentiated_jets


def rows(path):
    with Path(path).open(newline="") as file:
        return list(csv.DictReader(file))


def test_scholarships_agree_with_filling_in_the_blanks(kenflow):
    kenflow("init", "job")
    kenflow("run", "job/pipeline.yaml", "--local")

    def outcomes(row):
        fillings = itertools.product(
            [float(row["gpa"])] if row["gpa"] else [2.0, 3.2, 4.0],
            [row["first_generation"]] if row["first_generation"] else ["yes", "no"],
            [row["subject"]] if row["subject"] else ["Nursing", "Astronomy"],
        )
        return {
            gpa >= 3.5 or (gpa >= 3 and (first == "yes" or subject in ("Nursing", "Teaching")))
            for gpa, first, subject in fillings
        }

    applicants = rows("job/applicants.csv")
    awarded = [row["id"] for row in applicants if outcomes(row) == {True}]
    undecided = [row["id"] for row in applicants if outcomes(row) == {True, False}]
    assert (len(awarded), len(undecided)) == (109, 41)
    assert [row["id"] for row in rows("job/out/awards.csv")] == awarded
    assert [row["id"] for row in rows("job/out/interviews.csv")] == undecided
    header, *sheet = openpyxl.load_workbook("job/out/decisions.xlsx").active.values
    assert header == ("id", "subject", "status", "why", "ask")
    assert [str(row[0]) for row in sheet if row[4]] == undecided
    assert len(sheet) == len(applicants)
    assert sheet[0] == (1, "Music", "known", "gpa is at least 3.5", None)


def test_the_conformant_plan_is_guessed_and_its_rivals_rejected(kenflow):
    kenflow("init", "job", "--example", "conformant-plan")
    kenflow("run", "job/pipeline.yaml", "--local")
    assert [row["move"] for row in rows("job/out/plans.csv")] == [*["left"] * 3, "right", "dock"]
    verdicts = (
        "select accepted, rejected_no_belief_set, rejected_constraint from world_view_validation"
    )
    assert [tuple(row.values()) for row in kenflow.query(verdicts)] == [(1, 2**15 - 3**5, 3**5 - 1)]
    too_short = kenflow("run", "job/pipeline.yaml", "--local", "--param", "steps=4", status=3)
    assert "no plan is this short" in too_short.stdout


@pytest.mark.skipif(not ADULT.exists(), reason=f"UCI Adult is not at {ADULT}")
def test_census(kenflow):
    kenflow("init", "job", "--example", "census")
    assert "--param adult=" in kenflow("run", "job/pipeline.yaml", "--local", status=2).stderr
    done = kenflow("run", "job/pipeline.yaml", "--local", "--param", f"adult={ADULT}")
    assert "Exported 22,315 rows" in done.stdout
    assert len(rows("job/out/follow_up.csv")) == 896


def test_the_row_jet_example_fits_its_targets(kenflow):
    kenflow("init", "job", "--example", "row-jet")
    kenflow("run", "job/pipeline.yaml", "--local")
    given, jets = load_file("job/rows.safetensors"), load_file("job/out/jets.safetensors")
    value, _, second = differentiated_jets(np.load("job/out/logits.npy"), given["decoded"], 1.0)
    errors = [float(row["error"]) for row in rows("job/out/errors.csv")]
    assert errors == sorted(errors, reverse=True)
    assert errors[-1] < errors[0] / 1000
    assert errors[-1] == pytest.approx(given["weights"] @ ((value - given["targets"]) ** 2).sum(1))
    assert np.allclose(jets["second"], np.sqrt(given["weights"])[:, None, None, None] * second)
    too_few = kenflow("run", "job/pipeline.yaml", "--local", "--param", "steps=1", status=3)
    assert "the-error-falls-a-hundredfold" in too_few.stderr
    assert not list(Path("job").rglob("*.tmp"))


def test_the_gdn_example_carries_and_declines(kenflow):
    kenflow("init", "job", "--example", "gdn-verify")
    kenflow("run", "job/pipeline.yaml", "--local")
    drafts = sum(int(row["drafts"]) for row in rows("job/rounds.csv"))
    assert pq.read_table("job/out/outputs.parquet").num_rows == drafts
    assert load_file("job/out/states.safetensors")["state_1"].shape == (5, 4, 16, 16)
    declined = "select round from gdn_carry where stage = 'carried' and declined > 0"
    assert kenflow.query(declined) == [{"round": 4}]


@pytest.mark.parametrize("example", ["row-jet", "gdn-verify"])
def test_the_examples_in_the_manual(example, kenflow, capsys):
    page = (ROOT / "docs" / f"{example}.md").read_text()
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL))
    exec(blocks["python"], {})
    assert capsys.readouterr().out == blocks["text"]
    kenflow("init", ".", "--example", example)
    Path("pipeline.yaml").write_text(blocks["yaml"])
    kenflow("run", "pipeline.yaml", "--local")
    assert kenflow.query(blocks["sql"])


def test_init_overwrites_nothing(kenflow):
    Path("job").mkdir()
    Path("job/policy.sql").write_text("mine")
    assert "already exists" in kenflow("init", "job", status=2).stderr
    assert [path.read_text() for path in Path("job").iterdir()] == ["mine"]
    assert "Did you mean `census`?" in kenflow("init", "x", "--example", "cencus", status=2).stderr


@pytest.mark.parametrize("example", ["scholarships", "benefits", "budget", "network"])
def test_an_examples_own_tests_pass(example, kenflow):
    kenflow("init", "job", "--example", example)
    assert "warning" not in kenflow("test", "job/pipeline.yaml").stderr


def test_benefits_agree_with_filling_in_the_blanks(kenflow):
    kenflow("init", "job", "--example", "benefits")
    assert "warning" not in kenflow("run", "job/pipeline.yaml", "--local").stderr
    limits = {row["region"]: int(row["income_limit"]) for row in rows("job/limits.csv")}

    def status(row):
        numbers = [
            [int(row[name])] if row[name] else [0, 10**6]
            for name in ("age", "income", "savings", "rent")
        ]
        numbers[-1] = [0] if row["tenure"] == "own" else numbers[-1]
        outcomes = {
            savings < 16000 and income <= (28000 if age >= 67 or rent >= 1000 else limits[region])
            for region in ([row["region"]] if row["region"] else limits)
            for age, income, savings, rent in itertools.product(*numbers)
        }
        return "possible" if len(outcomes) == 2 else "known" if True in outcomes else "no"

    expected = [{"id": row["id"], "status": status(row)} for row in rows("job/households.csv")]
    assert rows("job/out/decisions.csv") == expected
    assert {row["status"] for row in expected} == {"known", "possible", "no"}


def test_the_budget_is_an_audit_of_a_bound(kenflow):
    kenflow("init", "job", "--example", "budget")
    bonuses = {row["grade"]: int(row["amount"]) for row in rows("job/bonuses.csv")}
    costs = [
        [
            bonuses[grade] if int(rating) >= 4 else 300 * (int(years) >= 10)
            for grade in ([row["grade"]] if row["grade"] else bonuses)
            for rating in ([row["rating"]] if row["rating"] else [1, 5])
            for years in ([row["years"]] if row["years"] else [0, 40])
        ]
        for row in rows("job/staff.csv")
    ]
    least, most = sum(map(min, costs)), sum(map(max, costs))
    run = ("run", "job/pipeline.yaml", "--local", "--param")
    assert f"total: {least:,} to {most:,}" in kenflow(*run, f"budget={most - 1}", status=3).stdout
    assert not Path("job/out").exists()
    done = kenflow(*run, f"budget={most}")
    assert f"total: {least:,} to {most:,}" in done.stdout
    assert "reused" in done.stdout
    assert len(rows("job/out/by_department.csv")) == 3
    assert kenflow.query("select min, max from decide.total") == [{"min": least, "max": most}]
    assert kenflow.query("select count(*) as n from bounds") == [{"n": 3}]


def test_the_network_example(kenflow):
    kenflow("init", "job", "--example", "network")
    done = kenflow("run", "job/pipeline.yaml", "--local")
    assert "supplied over places: 5 known, 4 possible, 3 no" in done.stdout
    assert "people_supplied: 1,415 to 1,590" in done.stdout
    refused = [row["name"] for row in rows("job/out/supplied.csv") if row["status"] == "no"]
    assert refused == ["ferry", "island", "quarry"]


def test_the_manuals_pages_on_bounds_and_tests(kenflow):
    bounds, tests = (
        re.findall(r"```\w+\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
        for page in ("bounds.md", "testing.md")
    )
    Path("pipeline.yaml").write_text(bounds[0] + tests[0])
    Path("policy.lp").write_text(
        "eligible(P) :- hours(P, H), H >= 40. cost(P, 100) :- eligible(P)."
    )
    kenflow("test", "pipeline.yaml")
    Path("policy.lp").write_text("eligible(1). cost(P, 100) :- hours(P, H), H >= 40.")
    assert kenflow("test", "pipeline.yaml", status=3).stdout.split() == tests[-1].split()[4:]


def test_the_warehouse_example_has_each_day_once():
    copy_example("warehouse", Path("job"))
    for day in ("2031-01-02", "2031-01-02"):
        package.run("job/pipeline.yaml", {"run_date": day})
    package.run("job/review.yaml")

    def outcome(row):
        fillings = itertools.product(
            [float(row["amount"])] if row["amount"] else [0, 501],
            [row["receipt"]] if row["receipt"] else ["yes", "no"],
            [row["category"]] if row["category"] else ["meals", "gifts"],
        )
        paid = {a <= 50 or (a <= 500 and r == "yes" and c != "gifts") for a, r, c in fillings}
        return "undecided" if len(paid) == 2 else "approved" if True in paid else "refused"

    days = rows("job/out/days.csv")
    assert [day["day"] for day in days] == ["2031-01-02"]
    for day in days:
        outcomes = list(map(outcome, rows(f"job/claims-{day.pop('day')}.csv")))
        assert day == {name: str(outcomes.count(name)) for name in day}
