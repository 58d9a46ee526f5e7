"""`catch_up` and `keep`, on a real server."""

import contextlib
import re
import sqlite3
from datetime import UTC, datetime, timedelta
from pathlib import Path

import kenflow as package
from kenflow.flows.scheduling.catching_up import may_be_behind, note_served
from kenflow.flows.scheduling.deployment import Served
from kenflow.stages.store.layout import Store
from kenflow.stages.store.pauses import note_pause
from support.operating import SERVER_PAUSE, eventually
from support.serving import serving

NOW = datetime.now(UTC)
DUE = (NOW - timedelta(hours=12)).replace(minute=0, second=0, microsecond=0)
PIPELINE = f"""\
name: nightly
schedule: {{cron: "0 {DUE.hour} * * *", catch_up: true}}
keep: 0.001s
stages:
  day: {{uses: sql, query: "select ${{run_date}} as day"}}
  save: {{uses: export, input: day, path: latest.csv}}
"""


def test_missed_days_are_made_up_in_order_and_old_runs_leave_prefect(warm_python, pytestconfig):
    Path("nightly.yaml").write_text(PIPELINE)
    store = Store.open(None, create=True)
    note_served(store, "nightly", NOW - timedelta(days=3))
    with serving(warm_python, pytestconfig.cache, Path.cwd(), "nightly.yaml") as server:
        log = Path("serve.log")
        eventually(lambda: "nightly: at 0" in log.read_text())
        days = [str((DUE - timedelta(days=back)).date()) for back in (2, 1, 0)]
        assert re.findall(r"(?m)^([\d-]+)  completed", log.read_text()) == days
        assert Path("latest.csv").read_text().split()[1] == f'"{days[-1]}"'
        assert not server.deployment("nightly")["paused"]

        (kept,) = package.open_store().query("from runs").to_pylist()
        assert (kept["scheduled_for"], kept["backfilled"]) == (DUE, True)
        with contextlib.closing(sqlite3.connect(store.root / "prefect/prefect.db")) as database:

            def flow_runs_in(rows):
                return {found for (found,) in database.execute(f"select {rows}")}

            own = {kept["flow_run_id"]}
            assert flow_runs_in("id from flow_run where state_type <> 'SCHEDULED'") == own
            assert flow_runs_in("flow_run_id from artifact") == own
            for table in ("log", "task_run"):
                eventually(
                    lambda t=table: flow_runs_in(f"flow_run_id from {t}") == own, SERVER_PAUSE
                )
        server.process.terminate()
        assert server.process.wait() == 0
    assert not may_be_behind(Served.read(Path("nightly.yaml"), whole=False), store)


def test_nothing_is_made_up_at_first_or_for_a_pause():
    Path("nightly.yaml").write_text(PIPELINE)
    store, served = Store.open(None, create=True), Served.read(Path("nightly.yaml"), whole=False)
    assert not may_be_behind(served, store)
    note_served(store, "nightly", NOW - timedelta(days=3))
    assert may_be_behind(served, store)
    note_pause(store, "nightly", True)
    assert not may_be_behind(served, store)
