"""The examples with decimals, dates and ranges, against their policies written in plain Python."""

import csv
import itertools
import math
import re
from datetime import date
from fractions import Fraction
from pathlib import Path

import pytest


def rows(path):
    with Path(path).open(newline="") as file:
        return list(csv.DictReader(file))


def status(outcomes):
    return "possible" if len(outcomes) == 2 else "known" if True in outcomes else "no"


@pytest.mark.parametrize("example", ["clinical-screen", "means-test"])
def test_an_examples_own_tests_pass(example, kenflow):
    kenflow("init", "job", "--example", example)
    assert "warning" not in kenflow("test", "job/pipeline.yaml").stderr


def is_at_risk(sex, age, height, weight, creatinine, systolic):
    k, exponent, factor = (0.7, -0.241, 1.012) if sex == "F" else (0.9, -0.302, 1)
    ratio = creatinine / k
    egfr = 142 * min(ratio, 1) ** exponent * max(ratio, 1) ** -1.2 * 0.9938**age * factor
    return (
        3 * (egfr < 60) + 2 * (weight / height**2 >= 30) + 2 * (systolic >= 140) + (age >= 65) >= 4
    )


def test_the_clinical_screen_agrees_with_the_ends_of_each_blank(kenflow):
    kenflow("init", "job", "--example", "clinical-screen")
    done = kenflow("run", "job/pipeline.yaml", "--local", "--param", "run_date=2026-07-01")
    assert "warning" not in done.stderr
    ends = {
        "age": {"": [18, 110], "90+": [90, 110]},
        "height": {"": [1.4, 2.1]},
        "weight": {"": [35, 250]},
        "creatinine": {"": [0.1, 1000], "<0.5": [0.1, 0.4999]},
        "systolic": {"": [0, 1000]},
    }

    def recalled(row):
        numbers = [ends[name].get(row[name]) or [float(row[name])] for name in ends]
        seen = row["last_seen"]
        days = [(date(2026, 7, 1) - date.fromisoformat(seen)).days] if seen else [0, 1000]
        fillings = itertools.product(days, row["sex"] or "FM", *numbers)
        return status({since > 90 and is_at_risk(*filling) for since, *filling in fillings})

    expected = [{"id": row["id"], "status": recalled(row)} for row in rows("job/patients.csv")]
    assert rows("job/out/recalls.csv") == expected
    assert {row["status"] for row in expected} == {"known", "possible", "no"}


def test_the_means_test_agrees_with_the_ends_of_each_blank(kenflow):
    kenflow("init", "job", "--example", "means-test")
    done = kenflow("run", "job/pipeline.yaml", "--local")
    assert "warning" not in done.stderr
    members = rows("job/members.csv")

    def ends(cell, greatest):
        amounts = [Fraction(text) for text in re.findall(r"[\d.]+", cell.replace(",", ""))]
        return (amounts[0], amounts[-1]) if amounts else (0, greatest)

    def eligible(household):
        incomes = [ends(m["income"], math.inf) for m in members if m["home"] == household["id"]]
        totals = map(sum, zip(*incomes, strict=True))
        fillings = itertools.product(totals, ends(household["rent"], 12_000))
        limit = 14_000 + 5_600 * (len(incomes) - 1)
        return status({total - Fraction(rent, 2) <= limit for total, rent in fillings})

    expected = [{"id": row["id"], "status": eligible(row)} for row in rows("job/households.csv")]
    assert rows("job/out/decisions.csv") == expected
    counts = [
        [row["status"] for row in expected].count(word) for word in ("known", "possible", "no")
    ]
    assert all(counts)
    assert f"how_many: {counts[0]} to {counts[0] + counts[1]}" in done.stdout
