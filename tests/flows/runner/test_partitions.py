"""A folder or a glob is read and decided file by file, to the results of a fresh run."""

import contextlib
import os
import pickle
import random
import warnings
from datetime import UTC, datetime
from pathlib import Path
from unittest import mock

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import kenflow as library
from kenflow.flows.runner import file_digests
from kenflow.flows.runner.run import Run
from kenflow.stages.engine.batches import driver
from kenflow.stages.engine.batches.by_file.packing import from_entry
from kenflow.stages.store.layout import Store
from kenflow.stages.store.maintenance import prune
from kenflow.stages.tables.streaming import parquet_source
from support.large_runs import as_large
from support.streaming import streamed

PIPELINE = """\
name: daily
stages:
  people:
    uses: load
    path: {path}
    key: id
    uncertain_if: age is not distinct from 17
    columns: {{age: {{domain: {{min: 0, max: 99}}}}, job: {{domain: seen}}}}
    reuse: {reuse}
  homes: {{uses: load, path: homes.csv, key: home}}
  limits: {{uses: load, path: limits.csv, key: role}}
  decide:
    uses: solve
    program: {program}
    facts: {{person: people, house: homes, limits: limits}}
    reuse: {reuse}
    {more}
"""
COUNTED = "bounds: {how_many: {count: ok}}"
PROGRAMS = {
    "rows.lp": (
        "ok(P) :- age(P,A), A >= 18, job(P,J), cap(J,C), pay(P,X), X < C.\n"
        "share(P) :- age(P,X), home(P,H), 100 / (H \\ 5) > X.\n"
        "ask(P) :- &m{ ok(P) }, not &k{ ok(P) }. asked(N) :- N = #count{ P : ask(P) }.\n"
        "#show ok/1. #show share/1. #show asked/1.",
        "outputs: {ok: {over: people, columns: [id]}}\n"
        "    bounds: {by_home: {count: ok, by: [home]}}",
    ),
    "groups.lp": (
        "ok(H) :- rent(H,R), #sum{ X,P : home(P,H), pay(P,X), age(P,A), A >= 18 } < R. #show ok/1.",
        COUNTED,
    ),
    "blanks.lp": (
        'ok(P) :- age(P,A), A >= 18, not job(P,"vet"). #show ok/1.',
        "decisive_blanks: true",
    ),
    "rows.sql": (
        "create view ok as select id from person where age >= 18 and home % 3 <> 1 and pay < 50",
        COUNTED,
    ),
    "groups.sql": (
        "create view ok as select home from person group by home having sum(age) >= 18",
        COUNTED,
    ),
}
IN_TURN = ("groups.lp", "rows.sql", "blanks.lp", "rows.lp", "groups.sql")
CASES = int(os.environ.get("KENFLOW_TEST_FOLDERS", "3"))


def write_pipeline(program, suffix="parquet"):
    text, more = PROGRAMS[program]
    Path(program).write_text(text)
    Path("limits.csv").write_text("role,cap\nvet,40\ncook,60\n")
    rents = (f"{home},{'' if home % 7 == 0 else home % 90}" for home in range(0, 400, 3))
    Path("homes.csv").write_text("\n".join(["home,rent", *rents]))
    Path("days").mkdir(exist_ok=True)
    path = "days" if suffix == "parquet" else f"days/*.{suffix}"
    for name, reuse in (("pipeline", "true"), ("fresh", "false")):
        pipeline = PIPELINE.format(path=path, program=program, more=more, reuse=reuse)
        Path(f"{name}.yaml").write_text(pipeline)


def write_day(day, suffix="parquet", seed=0, rows=9, **cells):
    """Writes synthetic people. `cells` are those of the last one."""
    rng = random.Random(f"{day} {seed}")
    people = [
        {
            "id": 1000 * (day * 7 % 11) + row,
            "home": 20 * day + rng.randrange(6),
            "age": None if row == 0 else rng.choice([17, 12, 40, 70]),
            "job": [None, "vet", "cook"][row % 3],
            "pay": None if row == 2 else rng.randrange(80),
        }
        for row in range(rows)
    ]
    people[-1] |= cells
    write = pq.write_table if suffix == "parquet" else pyarrow.csv.write_csv
    table = pa.Table.from_pylist(people)
    options = [] if suffix == "parquet" else [pyarrow.csv.WriteOptions(quoting_style="none")]
    write(table, f"days/{day}.{suffix}", *options)


def outcome(pipeline="pipeline.yaml", audited=False, **options):
    """Returns the tables and the warnings, or the refusal. Audits are most of a small run."""
    audits = contextlib.nullcontext() if audited else mock.patch.object(Run, "audit")
    with audits, warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        try:
            results = library.run(pipeline, **options)
        except library.InputError as refusal:
            return str(refusal).replace(pipeline, "")
    tables = {name: (table.schema, table.to_pylist()) for name, table in results.items()}
    return tables, sorted(str(warning.message) for warning in said)


def assert_as_fresh(audited=False):
    fresh = outcome("fresh.yaml", store="fresh", force=True)
    assert outcome(audited=audited) == fresh
    return fresh


def worked_on(stage):
    """Returns the files that the latest run did not reuse, each with the reason."""
    traces = Path(".kenflow/traces")
    runs = pa.concat_tables(map(pq.read_table, traces.glob("runs/*"))).sort_by("started_at")
    files = traces.glob(f"partitions/{runs['run_id'][-1]}.*")
    rows = [row for file in files for row in pq.read_table(file).to_pylist()]
    assert stage in {row["stage"] for row in rows}
    return {r["file"]: r["reason"] for r in rows if r["stage"] == stage and r["action"] != "reused"}


@contextlib.contextmanager
def in_small_parts():
    with (
        streamed(rows=4),
        as_large(),
        mock.patch.object(parquet_source, "FEWEST_CHECKED_ROWS", 6),
        mock.patch.object(driver, "MOST_ROWS_OF_A_PART", 5),
    ):
        yield


@pytest.mark.parametrize("seed", range(CASES))
def test_any_history_of_a_folder_gives_the_results_of_a_fresh_run(seed):
    rng, program = random.Random(seed), IN_TURN[seed % len(IN_TURN)]
    suffix, days = ("parquet", "csv")[seed % 2], [1, 3, 4]
    write_pipeline(program, suffix)
    is_long = CASES > 3
    for day in days:
        write_day(day, suffix)
    with in_small_parts() if seed % 3 != 1 else contextlib.nullcontext():
        assert not isinstance(outcome(), str)
        write_day(5, suffix)
        assert not isinstance(outcome(audited=is_long), str)
        assert worked_on("people") == {f"5.{suffix}": "new"}
        # The homes in which no one lives are fewer now.
        others = {"": "changed"} if program == "groups.lp" else {}
        assert worked_on("decide") == {f"5.{suffix}": "new"} | others
        oddities = [{}, {}, {"pay": 2.5}, {"job": "pilot"}, {"home": 20}, {"id": 7000}]
        for step in range(6 if is_long else 1):
            if rng.random() < 0.4 and len(files := sorted(Path("days").iterdir())) > 1:
                rng.choice(files).unlink()
            if rng.random() < 0.15:
                Path("limits.csv").write_text(f"role,cap\nvet,{rng.randrange(80)}\n")
            write_day(
                rng.randrange(7), suffix, step + 1, rng.randint(4, 14), **rng.choice(oddities)
            )
            assert_as_fresh(audited=is_long and step == 0)


@pytest.fixture
def _decided_once():
    write_pipeline("rows.lp")
    for day in (1, 2, 3):
        write_day(day)
    outcome()


@pytest.mark.usefixtures("_decided_once")
def test_the_run_says_why_it_decides_everything():
    def reasons(run=assert_as_fresh):
        assert not isinstance(run(), str)
        assert len(worked_on("decide")) == len(list(Path("days").iterdir()))
        return set(worked_on("decide").values())

    write_day(4, pay=2.5)
    assert reasons() == {"the type of `person.pay` changed"}
    assert worked_on("people") == {"4.parquet": "new"}
    write_day(5, job="pilot")
    assert reasons() == {"the domain of `person.job` changed"}
    Path("limits.csv").write_text("role,cap\nvet,10\n")
    assert reasons() == {"the lookup `cap` changed"}
    Path("rows.lp").write_text("ok(P) :- pay(P,X), pay(Q,Y), X > Y + 70, home(Q,20). #show ok/1.")
    (reason,) = reasons(outcome)
    assert reason.startswith("the general engine solves `ok/1`")
    write_pipeline("groups.lp")
    write_day(4, home=20)
    write_day(1, home=20)
    assert reasons(outcome) == {"the group with `home` 20 has rows in 1.parquet and 4.parquet"}


@pytest.mark.usefixtures("_decided_once")
def test_a_key_in_two_files_is_refused_and_a_removed_file_is_named(kenflow):
    write_day(4, id=7000)
    assert "repeated from days/1.parquet row 1" in outcome()
    Path("days/4.parquet").unlink()
    Path("days/1.parquet").unlink()
    write_day(2, seed=1)
    printed = kenflow("run", "pipeline.yaml", "--local").stdout
    assert "  1 of 2 files read: 2.parquet (changed); 1.parquet (removed)\n" in printed
    assert "  1 of 2 files decided: 2.parquet (changed)\n" in printed


@pytest.mark.usefixtures("_decided_once")
def test_what_is_damaged_or_pruned_is_made_again():
    for entry in Path(".kenflow/partitions").glob("2*/*/" + "?" * 64):
        entry.write_bytes(entry.read_bytes()[:-1] + b"?")
    write_day(4)
    assert_as_fresh()
    assert worked_on("people")["1.parquet"] == "its copy is damaged"
    assert worked_on("decide")["1.parquet"] == "what was kept of it is damaged"
    prune(Store.open(None), datetime.now(UTC), False, lambda _: None)
    assert not list(Path(".kenflow/partitions").glob("2*"))
    outcome()
    assert set(worked_on("decide").values()) == {"it has no earlier result"}


@pytest.mark.usefixtures("_decided_once")
def test_an_untouched_file_is_not_opened_and_a_disguised_change_is_seen():
    with mock.patch.object(file_digests, "_FINE_TICK", 0):
        outcome()
    before, opened, real = os.stat("days/2.parquet"), set(), Path.open
    write_day(2, seed=1)
    os.utime("days/2.parquet", ns=(before.st_atime_ns, before.st_mtime_ns))
    with mock.patch.object(Path, "open", lambda p, *a, **k: opened.add(p) or real(p, *a, **k)):
        outcome()
    assert {path.name for path in opened if path.parent.name == "days"} == {"2.parquet"}
    assert worked_on("decide") == {"2.parquet": "changed"}


@pytest.mark.usefixtures("_decided_once")
def test_a_reused_file_keeps_its_warning_when_the_first_to_give_it_is_gone():
    write_day(2, home=40)  # a divisor of zero, as in the file before it
    write_day(1, home=20)
    outcome()
    for day in (1, 3):
        Path(f"days/{day}.parquet").unlink()
    _, warned = assert_as_fresh()
    assert worked_on("decide") == {}
    assert [own for own in warned if "rows.lp:2" in own]


def test_what_is_kept_in_a_store_cannot_name_a_function():
    with pytest.raises(pickle.UnpicklingError, match="not plain data"):
        from_entry(pickle.dumps(os.getcwd))
