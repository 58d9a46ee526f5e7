"""`run --from --to`, and `keep`."""

import contextlib
import json
import sqlite3
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

import kenflow as api
from kenflow.flows.cli.backfilling import Period, backfill
from kenflow.flows.cli.runner import Runner
from kenflow.flows.pipeline.pipeline import GivenParams
from kenflow.flows.runner.backfill import Turn, turns
from kenflow.schemas.errors import InputError, KenflowError
from kenflow.schemas.settings.pipeline import PipelineFile
from kenflow.stages.store.layout import Store
from kenflow.stages.store.maintenance import prune

PIPELINE = """\
name: daily
stages:
  people: {uses: load, path: "in/${run_date}.csv", key: id}
  limits: {uses: sql, query: select 18 as age}
  adults: {uses: sql, query: "select id from people, limits where people.age >= limits.age"}
  save: {uses: export, input: adults, path: "out/${run_date}.csv"}
"""
RUN = ("run", "daily.yaml", "--local")
DAYS = ("--from", "2021-01-01", "--to", "2021-01-03")


def arrive(day, age=30):
    Path("in").mkdir(exist_ok=True)
    Path(f"in/2021-01-{day:02}.csv").write_text(f"id,age\n{day},{age}\n99,5\n")


def planned(first, last, **schedule):
    file = PipelineFile(name="daily", stages={"a": {}}, schedule=schedule or None)
    return turns(file, first, last)


def utc(*parts):
    return datetime(*parts, tzinfo=UTC)


@pytest.mark.slow
def test_a_failed_day_stops_no_other_and_an_unchanged_one_is_reused(kenflow):
    Path("daily.yaml").write_text(PIPELINE + "schedule: {cron: '0 6 * * *'}\n")
    arrive(1), arrive(3)
    done = kenflow(*RUN, *DAYS, status=2)
    assert [line.split()[:2] for line in done.stdout.splitlines()[:3]] == [
        ["2021-01-01", "completed"],
        ["2021-01-02", "failed"],
        ["2021-01-03", "completed"],
    ]
    assert "2 runs completed, 1 failed." in done.stdout
    assert "2021-01-02 failed: daily.yaml:3: in/2021-01-02.csv does not exist" in done.stderr
    assert Path("out/2021-01-03.csv").read_text().split()[1:] == ["3"]

    arrive(2)
    (made,) = kenflow.json(*RUN, *DAYS, "--missing")["runs"]
    assert (made["run_date"], made["scheduled_for"]) == ("2021-01-02", "2021-01-02T06:00:00+00:00")
    assert list(made["reused"]) == ["limits"]

    arrive(2, age=3)
    again = kenflow.json(*RUN, *DAYS)["runs"]
    assert [len(run["reused"]) for run in again] == [3, 1, 3]
    assert [sum(run["exports"].values()) for run in again] == [1, 0, 1]
    # Nothing was ever served, so a backfill of long ago leaves no time missed.
    assert kenflow.query("from missed_schedules") == []


@pytest.mark.slow
def test_a_dry_run_lists_the_days_and_makes_no_store(kenflow):
    Path("daily.yaml").write_text(PIPELINE)
    listed = json.loads(kenflow(*RUN, *DAYS, "--dry-run", "--format", "json").stdout)["runs"]
    assert [run["run_date"][-1] for run in listed] == ["1", "2", "3"]
    assert not Path(".kenflow").exists()
    assert "Give both ends" in kenflow(*RUN, *DAYS[:2], status=2).stderr


def test_the_times_are_the_schedules_own_in_its_zone():
    assert planned("2031-02-28", "2031-03-01") == [("2031-02-28", None), ("2031-03-01", None)]
    weekdays = planned("2031-01-03", "2031-01-06", cron="0 0 * * 1-5", timezone="Asia/Tokyo")
    assert weekdays == [("2031-01-03", utc(2031, 1, 2, 15)), ("2031-01-06", utc(2031, 1, 5, 15))]
    assert planned("2031-01-01T06:00", "2031-01-01T12:00", interval="6h") == [
        Turn("2031-01-01", utc(2031, 1, 1, hour)) for hour in (6, 12)
    ]
    # Sydney's clocks go back on 6 April, and each day still has one run.
    days = planned("2031-04-04", "2031-04-08", interval="1d", timezone="Australia/Sydney")
    assert [turn.run_date[-1] for turn in days] == list("45678")


@pytest.mark.parametrize(
    ("first", "last", "schedule", "message"),
    [
        ("2031-01-02", "2031-01-01", {}, "Swap them"),
        ("1/2/2031", "2031-01-01", {}, "--from: `1/2/2031` is no date"),
        ("2031-01-01", "9999-12-31", {}, "--to: `9999-12-31` is no date"),
        ("2031-01-01", "2131-01-01", {}, "over 10,000 runs"),
        ("2031-01-01", "2131-01-01", {"cron": "* * * * *"}, "over 10,000 runs"),
        ("2031-01-04", "2031-01-05", {"cron": "0 6 * * 1-5"}, "names no time"),
    ],
)
def test_a_period_that_will_not_do(first, last, schedule, message):
    with pytest.raises(InputError, match=message):
        planned(first, last, **schedule)


@pytest.mark.slow
def test_keep_prunes_only_the_old_runs_of_its_own_pipeline(monkeypatch):
    text = "name: %s\nkeep: 2d\nparams: {n: 0}\nstages: {a: {uses: sql, query: 'select 1 // ${n}'}}"
    text += "\naudits: {positive: 'select 1 where ${n} < 0'}"
    for name in ("own", "other"):
        Path(f"{name}.yaml").write_text(text % name)
    other = api.run("other.yaml", {"n": 1}).run_id
    old, reused, latest = (api.run("own.yaml", {"n": n}).run_id for n in (1, 2, 2))

    def left():
        return set(api.open_store().runs()["run_id"].to_pylist())

    class Later(datetime):
        @classmethod
        def now(cls, zone):
            return datetime.now(zone) + timedelta(days=3)

    assert left() == {other, old, reused, latest}
    monkeypatch.setattr("kenflow.flows.runner.housekeeping.datetime", Later)
    with pytest.raises(api.AuditError):
        api.run("own.yaml", {"n": -1})
    # The latest that completed stays, and so does the run whose result it reused.
    assert left() == {other, reused, latest}
    assert Store.open(None).pruned_before("own")
    assert not Store.open(None).pruned_before("other")


@pytest.mark.parametrize(("age", "cure"), [("90", "90d for days"), ("6m", "186d for months")])
def test_keep_needs_a_clear_unit(age, cure):
    stages = "stages: {a: {uses: sql, query: select 1}}"
    Path("own.yaml").write_text(f"name: own\nkeep: {age}\n{stages}")
    with pytest.raises(InputError, match=rf"own\.yaml:2.*write {cure}"):
        api.run("own.yaml")


def backfilled(first, last, only_missing=False, params={}):  # noqa: B006
    with contextlib.ExitStack() as servers:
        runner = Runner(Path("daily.yaml"), None, True, False, None, servers)
        backfill(runner, GivenParams(params), Period(first, last, only_missing), False, False)


def test_the_way_to_go_on_leaves_out_no_day_that_was_completed_before(monkeypatch, capsys):
    Path("daily.yaml").write_text(PIPELINE)
    arrive(1), arrive(2)
    backfilled("2021-01-01", "2021-01-02")
    Path("in/2021-01-02.csv").unlink()
    with pytest.raises(KenflowError, match="--missing"):
        backfilled("2021-01-02", "2021-01-02")
    arrive(2)
    capsys.readouterr()
    backfilled("2021-01-01", "2021-01-02", only_missing=True)
    assert capsys.readouterr().out.startswith("2021-01-02  completed")

    def interrupted_on_the_second(_runner, current, **_known):
        if current.row.params["run_date"] == "2021-01-02":
            raise KeyboardInterrupt

    monkeypatch.setattr(Runner, "carry_out", interrupted_on_the_second)
    with pytest.raises(KeyboardInterrupt) as stopped:
        backfilled("2021-01-01", "2021-01-03")
    assert stopped.value.__notes__[0].endswith("--from 2021-01-02 --to 2021-01-03 --local")


def test_the_way_to_go_on_shows_no_signature(monkeypatch):
    stage = "{uses: load, path: '${url}'}"
    Path("daily.yaml").write_text(f"name: daily\nparams: {{url: null}}\nstages: {{a: {stage}}}")
    monkeypatch.setattr(Runner, "carry_out", lambda *_, **__: 1 / 0)
    with pytest.raises(KenflowError, match=r"url=http://127.0.0.1:0/a.csv\?sig=\*\*\*'"):
        backfilled(*["2021-01-01"] * 2, params={"url": "http://127.0.0.1:0/a.csv?sig=s3cret"})


@pytest.mark.parametrize("schedule", ["", "schedule: {cron: '0 6 * * *'}\n"])
def test_a_day_whose_run_was_pruned_is_not_appended_again(schedule):
    to_table = "path: out.sqlite, table: t, mode: append"
    Path("daily.yaml").write_text(
        PIPELINE.replace('path: "out/${run_date}.csv"', to_table) + schedule
    )
    arrive(1), arrive(2)
    api.run("daily.yaml", {"run_date": "2021-01-01"})
    backfilled("2021-01-02", "2021-01-02")
    prune(Store.open(None), datetime.now(UTC), False, lambda _: None)
    backfilled("2021-01-01", "2021-01-02")
    published = api.open_store().query("select map_values(published) as rows from runs")
    assert published["rows"].to_pylist() == [[0], [0]]
    with contextlib.closing(sqlite3.connect("out.sqlite")) as database:
        assert database.execute("select id from t").fetchall() == [(1,), (2,)]
