"""`kenflow serve`: one real server, with its scheduler, its runner and its UI."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
from pathlib import Path
from types import SimpleNamespace

import httpx
import psutil
import pytest

from kenflow.flows.cli.examples import copy_example
from support.operating import (
    KINDS,
    SERVER_PAUSE,
    api_client,
    eventually,
    is_alive,
    pid_in,
    started,
    tasks_of,
)

HELD = """\
name: held
params: {until: "", failures: 0, two-words: true}
on_failure: [sh, -c, 'echo "$KENFLOW_STATUS $KENFLOW_RUN_ID" >> told']
stages:
  a: {uses: "trial_kinds:always", sign: pids, until: "${until}", failures: "${failures}"}
"""


@contextlib.contextmanager
def serving(folder, password=None):
    environment = {
        k: v for k, v in os.environ.items() if not k.startswith(("PREFECT_", "KENFLOW_"))
    }
    with (
        (folder / "serve.log").open("w") as log,
        started(
            *("serve", "job/pipeline.yaml", "held.yaml", "--port", 0),
            cwd=folder,
            env=environment | {"PREFECT_HOME": str(folder / "home")},
            stdout=log,
            stderr=subprocess.STDOUT,
        ) as process,
    ):

        def announced():
            assert process.poll() is None, Path(log.name).read_text()
            return Path(log.name).read_text().partition("Serving at ")[2].partition(" ")[0]

        address = eventually(announced)
        password = password or (folder / ".kenflow/prefect/password").read_text().strip()
        with api_client(f"{address}/api", auth=tuple(password.split(":"))) as api:
            yield SimpleNamespace(
                process=process, address=address, api=api, folder=folder, password=password
            )


@pytest.fixture(scope="module")
def shared_server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    copy_example("scholarships", folder / "job")
    with (folder / "job/pipeline.yaml").open("a") as file:
        file.write("schedule: {interval: 10s}\n")
    (folder / "held.yaml").write_text(HELD)
    shutil.copy(KINDS, folder)
    # The settings of another Prefect project in the same folder.
    database = f"sqlite+aiosqlite:///{folder}/theirs.db"
    (folder / ".env").write_text(f"PREFECT_API_DATABASE_CONNECTION_URL={database}")
    (folder / "prefect.toml").write_text('[server.api]\nbase_path = "/theirs"')
    with serving(folder) as server:
        yield server


@pytest.fixture
def server(shared_server, monkeypatch):
    monkeypatch.chdir(shared_server.folder)
    Path("held.yaml").write_text(HELD)
    for name in ("pids", "told", "go"):
        Path(name).unlink(missing_ok=True)
    return shared_server


def log_in(page, server):
    page.goto(f"{server.address}/v2/login")
    page.locator("input[type=password]").fill(server.password)
    page.keyboard.press("Enter")
    page.wait_for_url(lambda address: "/login" not in address)


def deployment(server, name):
    return server.api.get(f"/deployments/name/{name}/{name}").json()


def trigger(server, **parameters):
    path = f"/deployments/{deployment(server, 'held')['id']}/create_flow_run"
    return server.api.post(path, json={"parameters": parameters}).raise_for_status().json()["id"]


def ending(server, flow_run_id):
    def state():
        found = server.api.get(f"/flow_runs/{flow_run_id}").json()["state"]
        return found["type"] in ("COMPLETED", "FAILED", "CANCELLED", "CRASHED") and found

    return SimpleNamespace(**eventually(state, SERVER_PAUSE))


def row_of(kenflow, flow_run_id):
    (row,) = kenflow.query(f"from runs where flow_run_id = '{flow_run_id}'")
    return row


def test_a_schedule_fires_and_the_ui_shows_the_run(server, kenflow, page):
    eventually(lambda: list(Path().glob(".kenflow/traces/runs/*")))
    # An edit to the schedule needs no restart.
    text = Path("job/pipeline.yaml").read_text()
    daily = 'cron: "0 6 29 2 *", timezone: Europe/Berlin'
    Path("job/pipeline.yaml").write_text(text.replace("interval: 10s", daily))
    eventually(lambda: "Berlin" in str(deployment(server, "scholarships")["schedules"]))
    assert len(deployment(server, "scholarships")["schedules"]) == 1

    eventually(lambda: "of scholarships completed" in Path("serve.log").read_text())
    (run,) = kenflow.query("from runs order by started_at limit 1")
    assert (run["status"], run["params"]["run_date"]) == ("completed", run["scheduled_for"][:10])
    tasks = tasks_of(server.api, run["flow_run_id"], until="publish")
    steps = ["workspace_reset", "candidate_generation", "model_filtering"]
    steps += ["world_view_validation", "counter_capture"]
    for step in steps:
        assert [edge["id"] for edge in tasks[step]["task_inputs"]["__parents__"]] == [
            tasks["decide"]["id"]
        ]

    log_in(page, server)
    page.goto(f"{server.address}/v2/runs/flow-run/{run['flow_run_id']}")
    page.get_by_text(run["run_id"]).first.wait_for()
    page.locator("canvas").wait_for()
    page.get_by_text("Rows: 300 of applicant; 300 decided by the kernels").wait_for()
    page.get_by_role("tab", name="Task Runs").click()
    for name in ("applicants", "decide", "to_interview", *steps):
        page.get_by_role("link", name=name).first.wait_for()
    page.get_by_role("tab", name="Artifacts").click()
    page.get_by_text("scholarships-progress", exact=True).wait_for()
    for artifact, shown in {
        "answers": "decide.eligible",
        "paths": "cpu (",
        "counters": "model_filtering.stable_models",
        "audits": "few-interviews",
    }.items():
        page.get_by_text(f"scholarships-{artifact}").click()
        page.get_by_role("cell", name=shown).first.wait_for()
        page.go_back()
    assert all(address.startswith((server.address, "blob:", "data:")) for address in page.requests)


def test_the_form_starts_a_run_and_cancel_stops_it(server, kenflow, page):
    log_in(page, server)
    page.goto(f"{server.address}/v2/deployments/deployment/{deployment(server, 'held')['id']}/run")
    # The defaults may arrive after the fields, and would replace what was typed.
    page.wait_for_function(
        "field => field.value == '0'", arg=page.get_by_label("failures").element_handle()
    )

    def submit():
        """Prefect's form can ignore a click while it is still checking its fields."""
        page.get_by_label("until").fill("go")
        page.get_by_role("button", name="Submit").click()
        for _ in range(100):
            if any(url.endswith("/create_flow_run") for url in page.requests):
                return True
            page.wait_for_timeout(200)
        return False

    eventually(submit)
    pid = pid_in("pids")
    (run,) = kenflow.query("from runs where status = 'running' and pipeline = 'held'")
    assert (run["params"]["until"], run["scheduled_for"]) == ("go", None)

    skipped = ending(server, trigger(server))
    assert (skipped.type, skipped.name) == ("CANCELLED", "Skipped")

    page.goto(f"{server.address}/v2/runs/flow-run/{run['flow_run_id']}")
    page.get_by_role("button", name="Open menu").first.click()
    page.get_by_role("menuitem", name="Cancel").click()
    page.get_by_role("button", name="Cancel Flow Run").click()
    assert ending(server, run["flow_run_id"]).type == "CANCELLED"
    eventually(lambda: not is_alive(pid))
    assert row_of(kenflow, run["flow_run_id"])["status"] == "cancelled"
    assert not Path("told").exists()


def test_pause_cancels_a_run_in_the_ui_as_in_the_store(server, kenflow):
    paused = trigger(server, until="go")
    pid = pid_in("pids")
    state = {"type": "PAUSED", "name": "Suspended", "state_details": {"pause_reschedule": True}}
    answer = server.api.post(f"/flow_runs/{paused}/set_state", json={"state": state})
    assert answer.json()["status"] == "ACCEPT"
    eventually(lambda: not is_alive(pid))
    end, row = ending(server, paused), row_of(kenflow, paused)
    assert (end.type, row["status"]) == ("CANCELLED", "cancelled")
    assert f"--resume {row['run_id']}" in end.message
    assert not Path("told").exists()


def test_a_pause_outlasts_an_edit(server):
    def edit(line):
        Path("held.yaml").write_text(f'{HELD}schedule: {{cron: "{line}"}}')
        eventually(lambda: f"held was edited: at {line}" in Path("serve.log").read_text())
        return deployment(server, "held")

    before = edit("0 6 29 2 *")
    path = f"/deployments/{before['id']}"
    server.api.patch(f"{path}/schedules/{before['schedules'][0]['id']}", json={"active": False})
    server.api.post(f"{path}/pause_deployment")
    after = edit("0 7 1,29 2 *")
    server.api.post(f"{path}/resume_deployment")
    assert after["paused"]
    assert [schedule["active"] for schedule in after["schedules"]] == [False, False]
    assert "(UTC), but paused" in Path("serve.log").read_text()


def test_edits_take_effect_and_a_broken_one_fails_only_its_run(server, kenflow):
    Path("held.yaml").write_text(HELD + "audits: {never: from a}")
    failed = ending(server, trigger(server, **{"two-words": False}))
    assert (failed.type, failed.message) == (
        "FAILED",
        "Audit `never` failed, so nothing was exported.",
    )

    Path("held.yaml").write_text(HELD + "  b: [")
    broken = trigger(server)
    assert "held.yaml:6: this is not valid YAML" in ending(server, broken).message
    assert (
        Path("told").read_text().splitlines()[-1] == f"failed {row_of(kenflow, broken)['run_id']}"
    )


def test_a_killed_run_is_reported_and_blocks_nothing(server, kenflow):
    killed = trigger(server, until="go")
    os.kill(pid_in("pids"), signal.SIGKILL)
    assert ending(server, killed).type == "CRASHED"
    told = eventually(lambda: Path("told").exists() and Path("told").read_text())
    assert told == f"crashed {row_of(kenflow, killed)['run_id']}\n"
    assert ending(server, trigger(server)).type == "COMPLETED"


def test_other_commands_find_the_server(server, kenflow):
    run_id = kenflow.json("run", "held.yaml")["run_id"]
    (run,) = kenflow.query(f"from runs where run_id = '{run_id}'")
    assert server.api.get(f"/flow_runs/{run['flow_run_id']}").json()["name"] == run_id
    assert "is running on .kenflow already" in kenflow("serve", "--port", 0, status=2).stderr
    port = server.address.rpartition(":")[2]
    assert "--port" in kenflow("serve", "--port", port, "--store", "other", status=2).stderr


def test_other_users_cannot_use_the_server(server):
    assert httpx.post(f"{server.address}/api/flows/filter", trust_env=False).status_code == 401
    for private in ("prefect", "prefect/password", "prefect/served.json"):
        assert Path(".kenflow", private).stat().st_mode & 0o077 == 0
    assert "Log in with the line in .kenflow/prefect/password" in Path("serve.log").read_text()
    assert server.password not in Path("serve.log").read_text()


def test_web_pages_cannot_use_the_server(server):
    listening = [
        one.laddr.ip
        for process in psutil.Process(server.process.pid).children(recursive=True)
        for one in process.net_connections()
        if one.status == "LISTEN"
    ]
    assert set(listening) == {"127.0.0.1"}
    for header in ({"Origin": "http://page.example"}, {"Host": "page.example"}):
        assert server.api.post("/flows/filter", headers=header).status_code == 403


def test_a_teams_server_gets_the_deployment_and_is_left_running(server, tmp_path):
    # Two pipelines, each beside a module of the same name.
    for folder, name in {tmp_path: "other", tmp_path / "team": "team"}.items():
        folder.mkdir(exist_ok=True)
        (folder / "p.yaml").write_text(f"name: {name}\nstages: {{t: {{uses: 'mine:{name}'}}}}")
        (folder / "mine.py").write_text(f"{KINDS.read_text()}\n{name} = hold")
    environment = os.environ | {"PREFECT_API_URL": f"{server.address}/api"}
    environment["PREFECT_API_AUTH_STRING"] = server.password
    with started(
        "serve", "p.yaml", "team/p.yaml", cwd=tmp_path, env=environment, stdout=subprocess.PIPE
    ) as ours:
        assert ours.stdout.readline().startswith(f"Serving at {server.address}")
        made = server.api.post(
            f"/deployments/{deployment(server, 'team')['id']}/create_flow_run", json={}
        )
        assert ending(server, made.raise_for_status().json()["id"]).type == "COMPLETED"
        ours.send_signal(signal.SIGINT)
        assert ours.wait() == 0
    assert deployment(server, "team")["paused"]
    assert not (tmp_path / ".kenflow/prefect").exists()


def test_a_restart_after_kill_9_and_then_a_clean_stop(server, kenflow):
    """Last, since it ends the shared server."""
    killed = trigger(server, until="go")
    pid_in("pids")
    family = psutil.Process(server.process.pid).children(recursive=True)
    os.killpg(server.process.pid, signal.SIGKILL)
    eventually(lambda: not any(is_alive(one.pid) for one in family))

    Path("pids").unlink()
    Path("home").mkdir(exist_ok=True)
    profile = 'active = "mine"\n[profiles.mine]\nPREFECT_SERVER_API_AUTH_STRING = "my:own"'
    Path("home/profiles.toml").write_text(profile)
    with serving(server.folder, "my:own") as again:
        stale = again.api.post("/flows/filter", auth=tuple(server.password.split(":")))
        assert stale.status_code == 401
        assert ending(again, killed).type == "CRASHED"
        assert row_of(kenflow, killed)["status"] == "crashed"
        cancelled = trigger(again, until="go")
        pid_in("pids")
        family = psutil.Process(again.process.pid).children(recursive=True)
        Path("own.yaml").write_text(HELD.replace("held", "own").replace("pids", "own"))
        with started("run", "own.yaml", "--param", "until=go", stderr=subprocess.PIPE) as by_hand:
            pid_in("own")
            again.process.terminate()
            assert again.process.wait() == 0
            assert not any(is_alive(one.pid) for one in family)
            Path("go").touch()
            assert "server has gone" in by_hand.stderr.read()
            assert by_hand.wait() == 0
    assert row_of(kenflow, cancelled)["status"] == "cancelled"
    assert not Path("theirs.db").exists()
    assert "Traceback" not in Path("serve.log").read_text()
    assert json.loads(kenflow("audit", "--format", "json").stdout)["passed"]
