import csv
import itertools
import re
from pathlib import Path

import pytest

from support.outside import ADULT, ROOT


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
    assert [row["arg1"] for row in rows("job/out/awards.csv")] == awarded
    assert [row["id"] for row in rows("job/out/interviews.csv")] == undecided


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


def test_init_overwrites_nothing(kenflow):
    Path("job").mkdir()
    Path("job/policy.lp").write_text("mine")
    assert "already exists" in kenflow("init", "job", status=2).stderr
    assert [path.read_text() for path in Path("job").iterdir()] == ["mine"]
    assert "Did you mean `census`?" in kenflow("init", "x", "--example", "cencus", status=2).stderr


def test_the_example_in_the_readme(kenflow):
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL))
    Path("people.csv").write_text(blocks["csv"])
    Path("rules.lp").write_text(blocks["prolog"])
    command, _, printed = blocks["console"].partition("\n")
    done = kenflow(*command.split()[2:])
    assert done.stdout.startswith(printed)
    assert "warning" not in done.stderr
