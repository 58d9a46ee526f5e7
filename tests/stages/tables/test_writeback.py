"""`export` to DuckDB, SQLite and PostgreSQL, each of them the real thing."""

import signal
import subprocess
import sys
import threading
import warnings
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import kenflow
from kenflow.flows.pipeline.pipeline import GivenParams
from kenflow.flows.pipeline.pipeline_file import read_pipeline
from kenflow.flows.runner.repeats import repeated_runs
from kenflow.schemas.errors import AuditError, InputError, KenflowError
from kenflow.schemas.traces.runs import RunRow
from kenflow.stages.base.publication import Occasion, Repeats
from kenflow.stages.store.layout import Store
from kenflow.stages.store.reader import readable_rows
from kenflow.stages.store.recorder import Recorder
from kenflow.stages.tables.writeback import delivery
from kenflow.stages.tables.writeback.postgres_server import PostgresServer
from support.databases import Database
from support.loading import load
from support.postgres import PASSWORD, running_server

ALL = "select * from t order by 1"
ODD = """x'); drop table "t"; -- $1 ${who} \\ %s ?"""


@pytest.fixture(scope="module")
def server():
    with running_server() as running:
        yield running


@pytest.fixture
def postgres(server, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", PASSWORD)
    server.execute("drop schema public cascade", "create schema public")
    return Database("postgres", server)


@pytest.fixture(params=["duckdb", "sqlite", "postgres"])
def database(request):
    is_served = request.param == "postgres"
    return request.getfixturevalue("postgres") if is_served else Database(request.param)


def test_a_table_is_made_and_then_touched_only_as_told(database):
    database.export({"n": [1]})
    with pytest.raises(InputError, match="`t` is there already"):
        database.export({"n": [2]})
    database.export({"n": [3]}, mode="append")
    assert database.run(ALL) == [(1,), (3,)]
    database.run("create view v as select n from t")
    database.export({"n": [4]}, mode="replace")
    assert database.run("select * from v") == [(4,)]
    with pytest.raises(InputError, match="`v` is a view"):
        database.export({"n": [5]}, "v", mode="replace")
    database.export({"n": pa.array([], pa.int64())}, mode="replace")
    assert database.run(ALL) == []


def test_cells_come_back_as_they_were(database):
    rows = {
        "n": [2**63 - 1, None],
        "text": ["007", None],
        "price": [Decimal("-0.10"), Decimal("1234567890123.45")],
        "long": [Decimal("12345678901234567890.123456789"), Decimal(0)],
        "ratio": [0.1 + 0.2, None],
        "day": [date(1900, 2, 28), None],
        "moment": [datetime(2031, 1, 2, 3, 4, 5, 6), datetime(2031, 1, 2, 3, 4, 5)],
        "status": pa.array(["known", "no"]).dictionary_encode(),
    }
    database.export(rows)
    pq.write_table(pa.table(rows), "plain.parquet")
    found = load(**{"path": None} | database.place, table="t").columns
    if database.kind == "sqlite":  # whose numbers have too few digits, so it has their text
        found["long"] = list(map(Decimal, found["long"]))
    assert found == load(path="plain.parquet").columns


def test_the_other_types(database):
    zoned = pa.array([datetime(2031, 1, 2, 3, tzinfo=UTC)], pa.timestamp("ns", "Asia/Tokyo"))
    big = pa.array([2**64 - 1], pa.uint64())
    rows = {"a": [True], "b": [b"\0"], "c": [time(1, 2)], "d": zoned, "e": big, "f": [None]}
    rows["g"] = [timedelta(seconds=62)]
    database.export(rows)
    moment = "2031-01-02 03:00:00Z"
    where = (
        f"a and c = '01:02:00' and d = '{moment}' and f is null and cast(g as text) like '%0:01:02'"
    )
    assert database.run(f"select b, cast(e as text) from t where {where}") == [
        (b"\0", str(2**64 - 1))
    ]
    for cells in ([[1]], pa.array([1], pa.timestamp("ns"))):
        with pytest.raises(InputError, match="::varchar"):
            database.export({"a": cells}, "u")


def test_names_cells_and_parameters_stay_text(database):
    name = '"' + ODD.replace('"', '""') + '"'
    for n in (1, 2):
        rows = {ODD: [ODD], "n": [n]}
        database.export(rows, ODD, mode="append")
        database.export(rows | {"who": [ODD]}, replace_where="who = ${w}", params={"w": ODD})
    assert database.run(f"select {name}, n from {name}") == [(ODD, 1), (ODD, 2)]
    assert database.run(ALL) == [(ODD, 2, ODD)]
    with pytest.raises(InputError):
        database.export({"n": [1]}, replace_where="true); drop table t; select (1")
    assert len(database.run(ALL)) == 1


def test_replace_where_replaces_one_day_and_refuses_rows_of_another(database):
    def export(run_date, day, *numbers):
        rows = {"n": numbers, "day": [date.fromisoformat(day)] * len(numbers)}
        database.export(rows, replace_where='"day" = ${d} -- one day', params={"d": run_date})

    export("2031-01-01", "2031-01-01", 1, 2)
    export("2031-01-02", "2031-01-02", 3)
    export("2031-01-01", "2031-01-01", 4)
    with pytest.raises(InputError, match="does not hold for 2 of the 2 rows"):
        export("2031-01-01", "2031-01-02", 5, 6)
    with pytest.raises(InputError, match="dya"):
        database.export({"n": [7]}, replace_where=""" "dya" >= '2031-01-02' """)
    assert database.run("select n from t order by n") == [(3,), (4,)]


def test_a_table_of_the_users_own_takes_only_what_it_holds_exactly(database):
    database.run(
        "create table t (n integer primary key, price decimal(6,1), by_ text default 'me')"
    )
    database.export({"price": [Decimal("2.50")], "n": [1]}, mode="append")
    refused = [
        ({"n": ["007"]}, "cannot hold"),
        ({"nn": [2]}, "no column"),
        ({"n": [2, 1]}, "write"),
    ]
    if database.kind != "sqlite":  # which keeps any number in any column
        refused += [({"n": [2**40]}, "cannot hold"), ({"n": [2], "price": [0.25]}, "cannot hold")]
    for rows, why in refused:
        with pytest.raises(InputError, match=why):
            database.export(rows, mode="append")
    database.export({"n": [1], "price": [3]}, mode="replace")
    assert database.run("select n, cast(price as real), by_ from t") == [(1, 3, "me")]


def test_a_later_day_may_have_more_places(database):
    for price in ("2.5", "0.125"):
        database.export({"price": [Decimal(price)]}, mode="append")
    assert database.run("select cast(price as real) from t order by 1") == [(0.125,), (2.5,)]


def test_replace_follows_new_columns_and_keeps_views_working(database):
    database.export({"n": [1], "code": [7], "old": [1]})
    database.run("create view v as select n from t", "create unique index i on t (n)")
    database.export({"n": [2], "code": ["007"], "new": [True]}, mode="replace")
    assert database.run(ALL) == [(2, "007", True)]
    for rows in ({"code": ["8"]}, {"n": [3, 3]}):
        with pytest.raises(InputError, match=r"(?i)view|unique|duplicate"):
            database.export(rows, mode="replace")
    assert database.run("select * from v") == [(2,)]
    database.export({"n": [None]}, mode="replace")  # which is no reason to make `n` text
    database.run("insert into t values (5)")
    assert database.run("select * from v where n > 0") == [(5,)]


def test_postgres_keeps_grants_and_other_tables(postgres):
    postgres.export({"n": [1]}, "new schema.t")
    postgres.run('grant select on "new schema".t to public')
    postgres.export({"m": ["a"]}, "new schema.t", mode="replace")
    allowed = """select has_table_privilege('public', '"new schema".t', 'select')"""
    assert postgres.run(allowed) == [(True,)]
    postgres.run(
        "create table t (n bigint unique)",
        "create table u (n bigint references t (n) on delete cascade)",
    )
    with pytest.raises(InputError, match="would change `u` too"):
        postgres.export({"n": [1]}, mode="replace")
    with pytest.raises(InputError, match="cut the name"):
        postgres.export({"é" * 32: [1]}, "long")
    with pytest.raises(InputError, match="infinite date"):
        postgres.export({"until": pa.array([2**63 - 1], pa.timestamp("us"))}, "endless")


def test_the_log_of_a_deleted_database_is_not_played_into_a_new_one():
    database = Database("sqlite")
    database.run("pragma journal_mode = wal", "create table old (n)")
    with database.cursor() as cursor:
        cursor.execute("create table older (n)")
        log = Path("it's.sqlite-wal").read_bytes()
    Path("it's.sqlite").unlink()
    Path("it's.sqlite-wal").write_bytes(log)
    database.export({"n": [1]})
    assert database.run("select name from sqlite_master") == [("t",)]


def test_an_append_is_made_once_for_a_run_and_its_repeats(database):
    def append(run_id, *numbers, **repeats):
        said = []
        known = Repeats(**{key: frozenset(ids) for key, ids in repeats.items()})
        occasion = Occasion(run_id, "p", warn=said.append, repeats=lambda: known)
        database.export({"n": numbers}, mode="append", occasion=occasion)
        return len(database.run(ALL)), "".join(said)

    assert append("a", 1, 2) == (2, "")
    assert append("b", 2, 1, same="a")[0] == append("c", 1, 2, alike="a")[0] == 2
    with pytest.raises(InputError, match="repeats run a"):
        append("d", 3, same="a")
    assert append("e", 3, alike="a") == (3, "")
    count, said = append("f", 1, 2)
    assert count == 5
    assert "run a appended the same rows" in said
    database.run("drop table t")
    assert append("g", 1, 2, same="a") == (2, "")
    if not database.server:
        assert load(**database.place).columns == {"n": [1, 2]}


def test_which_runs_a_run_repeats():
    store, ids = Store.open(Path("store"), create=True), {}

    def run(name, status="failed", day="2031-01-01", resumes=None, **known):
        recorder = Recorder(store)
        row = RunRow(
            **{"pipeline": "p", "versions": {}, "machine": "", "device_policy": "cpu"},
            **{"status": status, "started_at": datetime.now(UTC), "params": {"run_date": day}},
            **{"resumed_from": ids.get(resumes), **known},
        )
        recorder.begin(row)
        recorder.release()
        ids[name] = recorder.run_id
        found = repeated_runs(store, recorder.run_id, row)
        return ["".join(n for n, own in ids.items() if own in runs and n != name) for runs in found]

    run("a")
    assert run("b", resumes="a") == ["a", "a"]
    assert run("c", day="2031-01-02") == ["", ""]
    assert run("d", "completed") == ["", "ab"]
    assert run("e", "completed") == ["", ""]
    assert run("f", "completed", resumes="b") == ["ab", "abde"]
    ten, eleven = (datetime(2031, 1, 1, hour, tzinfo=UTC) for hour in (10, 11))
    run("g", scheduled_for=ten)
    assert run("h", "completed", scheduled_for=eleven, flow_run_id="x") == ["", ""]
    assert run("i", scheduled_for=ten)[0] == "g"
    assert run("j", flow_run_id="x")[0] == "h"
    run("k", "completed", "2031-01-03")
    assert run("l", "completed", "2031-01-03", backfilled=True) == ["k", "k"]
    assert run("m", day="2031-01-03", backfilled=True, scheduled_for=ten) == ["", "kl"]


def test_exports_go_together_and_only_after_the_audits():
    database = Database("sqlite")
    file = {"table": None, "path": "out.csv"}
    with pytest.raises(AuditError):
        kenflow.run(database.pipeline({"n": [1]}, audits={"none": "from given"}))
    late = {"table": "u", "replace_where": "n = ${who}"}
    with pytest.raises(InputError, match=r"p.yaml:\d+.* does not hold"):
        kenflow.run(database.pipeline({"n": [1]}, more={"file": file, "late": late}))
    with pytest.raises(InputError, match="one would undo the other"):
        kenflow.run(
            database.pipeline({"n": [1]}, more={"again": {"table": "T", "mode": "replace"}})
        )
    assert not [*Path().glob("it's*"), *Path().glob("out.csv"), *Path().glob(".kenflow-*")]
    kenflow.run(database.pipeline({"n": [1]}, more={"file": file, "late": {"table": "u"}}))
    assert database.run("select * from t, u") == [(1, 1)]
    assert Path("out.csv").exists()


KILLED = """
import os, sys, kenflow
from kenflow.flows.runner.run import Run
from kenflow.stages.tables.writeback.delivery import DatabaseDelivery
if sys.argv[1] == "before":
    DatabaseDelivery.commit = lambda self: os.kill(os.getpid(), 9)
else:
    Run._end = lambda *_: os.kill(os.getpid(), 9)
kenflow.run("p.yaml")
"""


def test_a_kill_leaves_the_old_rows_or_the_new_and_nothing_is_appended_twice(postgres):
    databases, count = [postgres, Database("duckdb"), Database("sqlite")], 2_000
    more = {}
    for own in databases:
        old = "select cast(-1 as bigint) as n, cast('old' as text) as text"
        own.run(f"create table t as {old}", f"create table u as {old}")
        place = {"url": None, "password_env": None} | own.place
        more[f"{own.kind}-t"] = place | {"mode": "append"}
        more[f"{own.kind}-u"] = place | {"mode": "replace", "table": "u"}
    rows = {"n": pa.arange(0, count), "text": ["more than SQLite's cache holds" * 50] * count}
    postgres.pipeline(rows, more=more, table="first", mode="replace")

    def counts_after_kill(moment):
        assert subprocess.run([sys.executable, "-c", KILLED, moment]).returncode == -signal.SIGKILL
        assert load(**databases[2].place, query="select count(*) > 0 as n from t").columns["n"]
        return counts()

    def counts():
        sql = "select (select count(*) from t), (select count(*) from u)"
        return {own.run(sql)[0] for own in databases}

    assert counts_after_kill("before") == {(1, 1)}
    assert counts_after_kill("after") == {(count + 1, count)}
    store = Store.open(None)
    (last,) = readable_rows(store, ("runs",), "select arg_max(run_id, started_at) as id from runs")
    with warnings.catch_warnings(record=True, action="always") as said:
        kenflow.run("p.yaml", resume=last["id"])
    assert sum("not added again" in str(warning.message) for warning in said) == 3
    assert counts() == {(count + 1, count)}


def test_a_commit_whose_reply_is_lost_is_tried_again_and_adds_nothing(postgres, monkeypatch):
    commit, calls = PostgresServer.commit, []

    def cut_off(self):
        commit(self)
        calls.append(self)
        if len(calls) == 1:
            self.run("select pg_terminate_backend(pg_backend_pid())")

    monkeypatch.setattr(PostgresServer, "commit", cut_off)
    postgres.export({"n": [1]}, mode="append", retries=1)
    assert (len(calls), postgres.run(ALL)) == (2, [(1,)])


def test_a_locked_file_is_waited_for(monkeypatch):
    database = Database("sqlite")
    database.export({"n": [1]})
    with database.cursor() as reader:
        reader.execute("begin").execute(ALL).fetchall()
        with monkeypatch.context() as patch:
            patch.setattr(delivery, "LOCK_SECONDS", 0)
            with pytest.raises(KenflowError, match="locked by another program"):
                database.export({"n": [2]}, mode="replace")

        def progress(message):
            if message.startswith("waiting"):
                reader.connection.rollback()

        database.export({"n": [3]}, mode="replace", occasion=Occasion(progress=progress))
    assert database.run(ALL) == [(3,)]


def test_two_runs_of_one_day_take_turns(postgres):
    settings = {"rows": {"n": pa.arange(0, 20_000)}, "replace_where": "n >= 0"}
    threads = [threading.Thread(target=postgres.export, kwargs=settings) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert postgres.run("select count(*) from t") == [(20_000,)]


def test_a_wrong_password_is_not_told(postgres, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "ann")  # which the server's message holds, as the user's name
    with pytest.raises(KenflowError, match=r'failed for user "\*\*\*"') as refusal:
        postgres.export({"n": [1]})
    assert refusal.value.__context__ is None


@pytest.mark.parametrize(
    ("settings", "why"),
    [
        ({"table": None}, "which `table`"),
        ({"mode": "append", "replace_where": "n = 1"}, "keep one"),
        ({"table": None, "path": "a.csv", "mode": "append"}, "for a database"),
        ({"url": "postgresql://ann@/db"}, "only one of"),
        ({"path": None, "url": "postgresql://ann:secret@/db"}, "password"),
        ({"replace_where": "n = ${whom}"}, "Did you mean `who`"),
        ({"path": "a.csv"}, "to say what to make"),
        ({"path": "rows.parquet"}, "no DuckDB or SQLite file"),
    ],
)
def test_settings_are_refused_before_anything_runs(settings, why):
    path = Path(Database("duckdb").pipeline({"n": [1]}, **settings))
    with pytest.raises(InputError, match=rf"p.yaml:\d+.*{why}") as refusal:
        read_pipeline(path, GivenParams()).check_inputs()
    assert "secret" not in str(refusal.value)
