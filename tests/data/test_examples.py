import csv
import itertools
import re
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from safetensors.numpy import load_file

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
