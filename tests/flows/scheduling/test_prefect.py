"""`kenflow run` against real Prefect servers."""

import contextlib
import json
import logging
import os
import signal
import socket
import sqlite3
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest

from kenflow.flows.pipeline.pipeline import GivenParams
from kenflow.flows.pipeline.pipeline_file import read_pipeline
from kenflow.flows.runner.run import Run
from kenflow.flows.scheduling.own_server import embedded_server, kept_password
from kenflow.flows.scheduling.prefect_environment import NO_USAGE_REPORTS, prepare_for_import
from kenflow.stages.base.context import StageContext
from kenflow.stages.store.layout import Store
from support.odd_awards import ODD, write_awards
from support.operating import api_client, started, tasks_of
from support.quick import too_slow_for_a_quick_run
from support.serving import artifacts_of, log_of, migrated_database
from support.solving import Listener

STEPS = [
    "workspace_reset",
    "candidate_generation",
    "model_filtering",
    "world_view_validation",
    "counter_capture",
]
PIPELINE = """\
name: rounds
stages:
  plan:
    uses: solve
    program: rules.lp
    world_views: all
    engine: kernel
    workspace: {max_candidates: 1}
  save: {uses: export, input: plan.p, path: p.csv}
"""
POOL = {
    "job_configuration": {"env": "{{ env }}"},
    "variables": {"properties": {"env": {"type": "object"}}},
}
RULES = "p(X) :- X = 1..3, &k{p(X)}. all :- p(1), p(2), p(3)."


@pytest.fixture(autouse=True)
def _job():
    Path("pipeline.yaml").write_text(PIPELINE)
    Path("rules.lp").write_text(RULES)


@pytest.fixture(scope="module")
def team_server(tmp_path_factory, pytestconfig):
    too_slow_for_a_quick_run()
    store = Store(tmp_path_factory.mktemp("team"))
    with contextlib.ExitStack() as running:
        with migrated_database(pytestconfig.cache, store.root):
            server = running.enter_context(embedded_server(store))
        yield server


@pytest.fixture
def api(team_server, monkeypatch):
    """Makes the team's server the configured one, and asks it questions."""
    monkeypatch.setenv("PREFECT_API_URL", team_server.api_url)
    monkeypatch.setenv("PREFECT_API_AUTH_STRING", team_server.credentials)
    credentials = tuple(team_server.credentials.split(":"))
    with api_client(team_server.api_url, auth=credentials) as client:
        yield client


def flow_run(kenflow, api, last_task):
    (run,) = kenflow.json("runs")
    state = api.get(f"/flow_runs/{run['flow_run_id']}").json()["state_type"]
    return run["status"], state, tasks_of(api, run["flow_run_id"], until=last_task)


@pytest.mark.usefixtures("team_server")  # which leaves a migrated database
def test_the_embedded_server_loses_no_task_run(kenflow, cache):
    """Starts cold, as a user's command does."""
    with (
        migrated_database(cache, ".kenflow"),
        started("run", "pipeline.yaml", stderr=subprocess.PIPE) as process,
    ):
        said = process.stderr.read()
        assert process.wait() == 0, said
    assert (said.count("embedded Prefect server"), said.count("Traceback")) == (1, 0)
    (run,) = kenflow.json("runs")
    with contextlib.closing(sqlite3.connect(".kenflow/prefect/prefect.db")) as database:
        tasks = database.execute("select name, state_type from task_run").fetchall()
        flows = database.execute("select id, name, state_type from flow_run").fetchall()
    assert {state for _, state in tasks} == {"COMPLETED"}
    assert Counter(name for name, _ in tasks) == Counter(
        ["plan", *STEPS * 3, "later_rounds", "save", "audits", "publish"]
    )
    assert flows == [(run["flow_run_id"], run["run_id"], "COMPLETED")]
    assert not Path("prefect-home/prefect.db").exists()

    kenflow("run", "pipeline.yaml", "--local", "--force")
    same_traces = kenflow.query(
        "select count(*) as runs from (select list((round, accepted) order by round) as rounds "
        "from world_view_validation group by run_id) where len(rounds) = 8 group by rounds"
    )
    assert same_traces == [{"runs": 2}]


def test_a_configured_server_gets_the_graph(kenflow, api):
    kenflow("run", "pipeline.yaml")
    status, state, tasks = flow_run(kenflow, api, "publish")
    assert (status, state) == ("completed", "COMPLETED")
    assert [edge["id"] for edge in tasks["save"]["task_inputs"]["after"]] == [tasks["plan"]["id"]]
    assert not Path(".kenflow/prefect").exists()


def test_a_failed_audit_fails_the_flow_run(kenflow, api):
    Path("pipeline.yaml").write_text(PIPELINE + "audits: {never: from plan.p}")
    kenflow("run", "pipeline.yaml", status=3)
    status, state, tasks = flow_run(kenflow, api, "audits")
    assert (status, state, tasks["audits"]["state_type"]) == ("failed", "FAILED", "FAILED")
    assert not Path("p.csv").exists()


def test_artifacts_have_rows_bounds_and_offenders_also_of_a_reused_solve(kenflow, api):
    def artifacts(*arguments, status=0):
        kenflow("run", "awards.yaml", *arguments, status=status)
        flow_run_id = kenflow.json("runs")[0]["flow_run_id"]
        found = {key: own["data"] for key, own in artifacts_of(api, flow_run_id).items()}
        return found, "".join(log_of(api, flow_run_id))

    write_awards(ODD)
    Path("awards.yaml").write_text(Path("awards.yaml").read_text() + "ui_rows: 0")
    found, log = artifacts()
    assert "awards-answers" in found
    assert "onerror" not in str(found) + log
    assert "kenflow report " in found["awards-report"]

    write_awards(ODD)
    found, _ = artifacts("--param", "most=0", status=3)
    assert "reused from" in found["awards-paths"]
    assert "](http" not in found["awards-rows-decide-award"]
    rows, bounds, offenders = (
        json.loads(found[f"awards-{key}"].replace("\\u2060", ""))
        for key in ("rows-decide-award", "bounds-decide-headcount", "offending-rows-few")
    )
    statuses = {row["name"]: row["status"] for row in rows}
    assert statuses == {ODD: "known", "Bo": "no", "Cy": "possible"}
    assert [(row["min"], row["max"]) for row in bounds] == [("1", "2")]
    assert offenders == [{"name": ODD, "7 ": "1"}]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_flow_run(kenflow, api, stop):
    Path("rules.lp").write_text("p(X) :- X = 1..20, &k{p(X)}. all :- p(X) : X = 1..20.")
    kenflow.interrupt(["run", "pipeline.yaml"], "plan: filtering", stop)
    assert flow_run(kenflow, api, "plan")[:2] == ("cancelled", "CANCELLED")


def test_the_next_command_tells_prefect_of_a_crash(kenflow, api, warm_python):
    Path("rules.lp").write_text("p(X) :- X = 1..20, &k{p(X)}. all :- p(X) : X = 1..20.")
    with started("run", "pipeline.yaml", python=warm_python, stderr=subprocess.PIPE) as process:
        assert any(line.startswith("plan: filtering") for line in process.stderr)
    (run,) = kenflow.json("runs", PREFECT_API_URL="")
    flow_run = f"/flow_runs/{run['flow_run_id']}"
    assert (run["status"], api.get(flow_run).json()["state_type"]) == ("crashed", "RUNNING")
    kenflow("runs")
    assert api.get(flow_run).json()["state_type"] == "CRASHED"
    assert not list(Path(".kenflow/crashed").iterdir())


def test_cancel_reaches_a_run_that_no_runner_started(kenflow, api, warm_python):
    Path("rules.lp").write_text("p(X) :- X = 1..20, &k{p(X)}. all :- p(X) : X = 1..20.")
    with started("run", "pipeline.yaml", python=warm_python, stderr=subprocess.PIPE) as process:
        assert any(line.startswith("plan: filtering") for line in process.stderr)
        flow_run_id = kenflow.json("runs")[0]["flow_run_id"]
        api.post(f"/flow_runs/{flow_run_id}/set_state", json={"state": {"type": "CANCELLING"}})
        process.communicate()
        assert process.returncode == 4
    assert flow_run(kenflow, api, "plan")[:2] == ("cancelled", "CANCELLED")


def test_a_work_pool(kenflow, api):
    api.post("/work_pools/", json={"name": "nightly", "type": "process", "base_job_template": POOL})
    assert (
        "work-pool create"
        in kenflow("serve", "pipeline.yaml", "--work-pool", "no", status=2).stderr
    )
    kenflow("serve", "pipeline.yaml", "--work-pool", "nightly")
    deployment = api.get("/deployments/name/rounds/rounds").json()
    assert deployment["global_concurrency_limit"]["limit"] == 1
    made = api.post(f"/deployments/{deployment['id']}/create_flow_run", json={}).json()
    worker = ("worker", "start", "--pool", "nightly", "--run-once")
    with started(*worker, module="prefect", cwd="/", env=os.environ | NO_USAGE_REPORTS) as process:
        assert process.wait() == 0
    assert api.get(f"/flow_runs/{made['id']}").json()["state_type"] == "COMPLETED"
    assert kenflow.json("runs")[0]["flow_run_id"] == made["id"]
    assert Path("p.csv").exists()


@pytest.fixture
def client(team_server):
    """Prefect's own client, in this process, for the functions of `serve`."""
    prepare_for_import()
    from prefect import get_client

    from kenflow.flows.scheduling.prefect_connection import using

    with using(team_server), get_client(sync_client=True) as opened:
        yield opened


def register(client, name, more="", work_pool=None):
    from kenflow.flows.scheduling.deployment import Served

    Path("pipeline.yaml").write_text(PIPELINE.replace("rounds", name) + more)
    served = Served.read(Path("pipeline.yaml"), whole=False)
    return served, client.read_deployment(served.deployment(Store(Path()), work_pool).apply())


def test_overlap_clears_the_limit_of_a_work_pool(api, client):
    api.post("/work_pools/", json={"name": "wide", "type": "process", "base_job_template": POOL})
    assert register(client, "wide", "", "wide")[1].global_concurrency_limit.limit == 1
    assert register(client, "wide", "overlap: true", "wide")[1].global_concurrency_limit is None


def test_serving_again_lifts_only_the_pause_that_stopping_made(client):
    from kenflow.flows.scheduling.deployment import withdraw

    withdraw(client, first := register(client, "restarted")[1])
    assert client.read_deployment(first.id).paused
    assert not register(client, "restarted")[1].paused
    client.pause_deployment(first.id)
    withdraw(client, client.read_deployment(first.id))
    assert register(client, "restarted")[1].paused


def test_every_page_of_overdue_runs_is_missed(api, client, team_server, monkeypatch):
    from kenflow.flows.scheduling.serving import _clear_leftovers

    served, deployment = register(client, "overdue")
    state = {"type": "SCHEDULED", "state_details": {"scheduled_time": "2020-01-01T00:00:00Z"}}
    run = {"flow_id": str(deployment.flow_id), "deployment_id": str(deployment.id), "state": state}
    made = [api.post("/flow_runs/", json=run).raise_for_status().json()["id"] for _ in range(5)]
    read = type(client).read_flow_runs

    def short_page_as_scheduled(*arguments, **filters):
        page = read(*arguments, **filters | {"limit": 2})
        return [found.model_copy(update={"auto_scheduled": True}) for found in page]

    monkeypatch.setattr(type(client), "read_flow_runs", short_page_as_scheduled)
    _clear_leftovers([served], (), Store.open(None, create=True), team_server, is_ours=False)
    assert {api.get(f"/flow_runs/{own}").json()["state_name"] for own in made} == {"Missed"}


def test_a_request_that_finds_the_database_locked_succeeds(team_server, client):
    address = f"{team_server.api_url}/deployments/{register(client, 'busy')[1].id}/create_flow_run"
    login = tuple(team_server.credentials.split(":"))
    with httpx.Client(auth=login, trust_env=False, timeout=60) as form, ThreadPoolExecutor(4) as at:
        answers = list(at.map(lambda n: form.post(address, json={"name": f"n{n}"}), range(12)))
    assert [answer.status_code for answer in answers] == [201] * 12
    assert [answer.json()["name"] for answer in answers] == [f"n{n}" for n in range(12)]


def test_the_stores_password_is_kept_unless_others_could_read_it():
    store = Store.open(None, create=True)
    first = kept_password(store)
    assert kept_password(store) == first
    Path(".kenflow/prefect/password").chmod(0o644)
    assert kept_password(store) != first


def test_the_doctor_asks_a_configured_server(kenflow, api):
    assert "the configured server answers" in kenflow("doctor").stdout
    assert "401" in kenflow("doctor", status=1, PREFECT_API_AUTH_STRING="not:this").stdout


def test_the_embedded_server_wants_its_password(team_server):
    assert httpx.post(f"{team_server.api_url}/flows/filter", trust_env=False).status_code == 401


def test_a_configured_server_that_is_down(kenflow):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{unused.getsockname()[1]}/api"
        done = kenflow("run", "pipeline.yaml", status=1, PREFECT_API_URL=address)
    assert f"The Prefect server at {address} does not answer" in done.stderr


def test_prefect_reads_its_usage_reports_as_off():
    script = """
from kenflow.flows.scheduling.prefect_environment import prepare_for_import
prepare_for_import()
import json, prefect.settings as settings
print(json.dumps(settings.get_current_settings().to_environment_variables()))
"""
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, check=True, env=os.environ
    )
    effective = json.loads(done.stdout)
    names = [name for name in NO_USAGE_REPORTS if name.startswith("PREFECT_")]
    assert [effective[name] for name in names] == ["False"] * 4


def test_a_bar_shows_the_rows_done(monkeypatch):
    from kenflow.flows.scheduling import prefect_view

    bars = {}

    def draw(key, percent, text):
        bars[key] = round(percent), text.splitlines()[0]
        return key

    monkeypatch.setattr(prefect_view, "update_progress_artifact", draw)
    monkeypatch.setattr(prefect_view, "create_progress_artifact", lambda p, k, t: draw(k, p, t))
    monkeypatch.setattr(prefect_view, "get_run_logger", lambda: logging.getLogger(__name__))
    run = Run(read_pipeline(Path("pipeline.yaml"), GivenParams()), Store(Path()), Listener())
    run.reporters.append(log := prefect_view._Log())
    view = prefect_view._Bars(prefect_view.Attempt(run, SimpleNamespace(run_count=1)), log)
    StageContext("run", "plan", "cpu", run, None).rows_done(800, 1000)
    view.draw()
    assert bars == {
        "rounds-progress": (20, "Progress"),
        "rounds-progress-of-plan": (80, "plan: 800 of 1,000 rows decided (80%)"),
    }
    run.finished["plan"] = None
    view.draw()
    assert [percent for percent, _ in bars.values()] == [100, 25]
