"""`kenflow serve`: one real server, with its scheduler, its runner and its UI."""

import json
import os
import shutil
import signal
import subprocess
import threading
from pathlib import Path

import httpx
import pytest

from kenflow.flows.cli.examples import copy_example
from kenflow.stages.store.layout import Store
from kenflow.stages.store.pauses import paused_times
from support.browser import browser_tab
from support.odd_awards import EXPORT, ODD, write_awards
from support.operating import KINDS, eventually, is_alive, pid_in, started, tasks_of
from support.serving import artifacts_of, log_of, serving
from support.warm_prefect import descendants

PIPELINES = ("job/pipeline.yaml", "held.yaml")
HELD = """\
name: held
params: {until: "", failures: 0, two-words: true}
on_failure: [sh, -c, 'echo "$KENFLOW_STATUS $KENFLOW_RUN_ID" >> told']
stages:
  a: {uses: "trial_kinds:always", sign: pids, until: "${until}", failures: "${failures}"}
"""


# Without a GPU, drawing a run's graph sixty times a second takes both cores.
FEW_FRAMES = """
requestAnimationFrame = draw => setTimeout(() => draw(performance.now()), 500);
cancelAnimationFrame = clearTimeout;
"""


def make_rare_after_one_run(job):
    """Edits the schedule at its first run, even if the browser is still starting."""
    runs = job.parent / ".kenflow/traces/runs"
    eventually(lambda: any(b"scholarships" in row.read_bytes() for row in runs.glob("*.parquet")))
    text = (job / "pipeline.yaml").read_text()
    rare = 'cron: "0 6 29 2 *", timezone: Europe/Berlin'
    (job / "edited").write_text(text.replace("interval: 20s", rare))
    (job / "edited").replace(job / "pipeline.yaml")


@pytest.fixture(scope="module")
def shared_server(tmp_path_factory, warm_python, pytestconfig):
    folder = tmp_path_factory.mktemp("served")
    copy_example("scholarships", folder / "job")
    with (folder / "job/pipeline.yaml").open("a") as file:
        file.write("schedule: {interval: 20s}\n")
    (folder / "held.yaml").write_text(HELD)
    shutil.copy(KINDS, folder)
    # The settings of another Prefect project in the same folder.
    database = f"sqlite+aiosqlite:///{folder}/theirs.db"
    (folder / ".env").write_text(f"PREFECT_API_DATABASE_CONNECTION_URL={database}")
    (folder / "prefect.toml").write_text('[server.api]\nbase_path = "/theirs"')
    with serving(warm_python, pytestconfig.cache, folder, *PIPELINES) as server:
        threading.Thread(target=make_rare_after_one_run, args=[folder / "job"], daemon=True).start()
        yield server


@pytest.fixture
def server(shared_server, monkeypatch):
    monkeypatch.chdir(shared_server.folder)
    Path("held.yaml").write_text(HELD)
    for name in ("pids", "told", "go"):
        Path(name).unlink(missing_ok=True)
    return shared_server


@pytest.fixture(scope="module")
def shared_tab(shared_server):
    with browser_tab() as tab:
        tab.add_init_script(FEW_FRAMES)
        shared_server.log_in(tab)
        yield tab


@pytest.fixture
def page(shared_tab):
    """A tab that has logged in."""
    shared_tab.set_viewport_size({"width": 1400, "height": 1000})
    yield shared_tab
    shared_tab.goto("about:blank")


def row_of(kenflow, flow_run_id):
    (row,) = kenflow.query(f"from runs where flow_run_id = '{flow_run_id}'")
    return row


def test_a_schedule_fires_and_the_ui_shows_the_run(server, kenflow, page):
    # An edit to the schedule needs no restart.
    eventually(lambda: "Berlin" in str(server.deployment("scholarships")["schedules"]))
    assert len(server.deployment("scholarships")["schedules"]) == 1

    eventually(lambda: "of scholarships completed" in Path("serve.log").read_text())
    (run,) = kenflow.query("from runs where pipeline = 'scholarships' order by started_at limit 1")
    assert (run["status"], run["params"]["run_date"]) == ("completed", run["scheduled_for"][:10])
    tasks = tasks_of(server.api, run["flow_run_id"], until="publish")
    steps = ["workspace_reset", "candidate_generation", "model_filtering"]
    steps += ["world_view_validation", "counter_capture"]
    for step in steps:
        assert [edge["id"] for edge in tasks[step]["task_inputs"]["__parents__"]] == [
            tasks["decide"]["id"]
        ]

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
        "paths": "CPU: kernels (",
        "counters": "model_filtering.stable_models",
        "audits": "few-interviews",
    }.items():
        page.get_by_text(f"scholarships-{artifact}").click()
        page.get_by_role("cell", name=shown).first.wait_for()
        page.go_back()
    assert all(address.startswith((server.address, "blob:", "data:")) for address in page.requests)


def test_the_form_starts_a_run_and_cancel_stops_it(server, kenflow, page):
    page.goto(f"{server.address}/v2/deployments/deployment/{server.deployment('held')['id']}/run")
    # The defaults may arrive after the fields, and would replace what was typed.
    page.wait_for_function(
        "field => field.value == '0'", arg=page.get_by_label("failures").element_handle()
    )

    page.locator("input[name=name]").fill("spring-round")
    page.get_by_label("until").fill("go")

    def submit():
        """Prefect's form can ignore a click while it is still checking its fields."""
        page.get_by_role("button", name="Submit").click()
        for _ in range(50):
            if any(url.endswith("/create_flow_run") for url in page.requests):
                return True
            page.wait_for_timeout(200)
        return False

    eventually(submit)
    pid = pid_in("pids")
    page.goto("about:blank")
    (run,) = kenflow.query("from runs where status = 'running' and pipeline = 'held'")
    assert (run["params"]["until"], run["scheduled_for"]) == ("go", None)

    skipped = server.ending(server.trigger("held"))
    assert (skipped.type, skipped.name) == ("CANCELLED", "Skipped")

    page.goto(f"{server.address}/v2/runs/flow-run/{run['flow_run_id']}")
    page.get_by_text("spring-round").first.wait_for()
    page.get_by_role("button", name="Open menu").first.click()
    page.get_by_role("menuitem", name="Cancel").click()
    page.get_by_role("button", name="Cancel Flow Run").click()
    assert server.ending(run["flow_run_id"]).type == "CANCELLED"
    eventually(lambda: not is_alive(pid))
    assert row_of(kenflow, run["flow_run_id"])["status"] == "cancelled"
    assert not Path("told").exists()


def test_pause_cancels_a_run_in_the_ui_as_in_the_store(server, kenflow):
    paused = server.trigger("held", until="go")
    pid = pid_in("pids")
    state = {"type": "PAUSED", "name": "Suspended", "state_details": {"pause_reschedule": True}}
    answer = server.api.post(f"/flow_runs/{paused}/set_state", json={"state": state})
    assert answer.json()["status"] == "ACCEPT"
    eventually(lambda: not is_alive(pid))
    end, row = server.ending(paused), row_of(kenflow, paused)
    assert (end.type, row["status"]) == ("CANCELLED", "cancelled")
    assert f"--resume {row['run_id']}" in end.message
    assert not Path("told").exists()


def test_a_pause_outlasts_an_edit(server):
    def edit(line):
        Path("held.yaml").write_text(f'{HELD}schedule: {{cron: "{line}"}}')
        eventually(lambda: f"held was edited: at {line}" in Path("serve.log").read_text())
        return server.deployment("held")

    before = edit("0 6 29 2 *")
    path = f"/deployments/{before['id']}"
    server.api.patch(f"{path}/schedules/{before['schedules'][0]['id']}", json={"active": False})
    server.api.post(f"{path}/pause_deployment")
    after = edit("0 7 1,29 2 *")
    eventually(lambda: "held" in paused_times(Store.at(None)))
    server.api.post(f"{path}/resume_deployment")
    assert after["paused"]
    assert [schedule["active"] for schedule in after["schedules"]] == [False, False]
    assert "(UTC), but paused" in Path("serve.log").read_text()


def test_a_broken_edit_fails_only_its_run_and_retry_takes_the_mended_file(server, kenflow):
    Path("held.yaml").write_text(HELD + "  b: [")
    retried = server.trigger("held", **{"two-words": False})
    assert "held.yaml:6: this is not valid YAML" in server.ending(retried).message
    first = row_of(kenflow, retried)["run_id"]
    assert Path("told").read_text().splitlines()[-1] == f"failed {first}"

    Path("held.yaml").write_text(HELD + "audits: {never: from a}")
    retry = {"state": {"type": "SCHEDULED", "name": "AwaitingRetry"}, "force": True}
    server.api.post(f"/flow_runs/{retried}/set_state", json=retry).raise_for_status()
    failed = server.ending(retried, attempt=2)
    message = "Audit `never` failed, so nothing was exported."
    assert (failed.type, failed.message) == ("FAILED", message)

    second = server.api.get(f"/flow_runs/{retried}").json()["name"]
    assert Path("told").read_text().splitlines() == [f"failed {first}", f"failed {second}"]
    artifacts = artifacts_of(server.api, retried)
    assert {"held-report", "held-offending-rows-never-attempt-2"} <= artifacts.keys()
    for key, artifact in artifacts.items():
        label = f"2, run {second}" if key.endswith("-attempt-2") else f"1, run {first}"
        assert artifact["description"].endswith(f"Attempt {label}")
    eventually(lambda: "".join(log_of(server.api, retried)).count("in state Failed") == 3)
    assert message in (log := log_of(server.api, retried))[-1]
    assert "Traceback" not in "".join(log)


def test_a_killed_run_is_reported_and_blocks_nothing(server, kenflow):
    killed = server.trigger("held", until="go")
    os.kill(pid_in("pids"), signal.SIGKILL)
    assert server.ending(killed).type == "CRASHED"
    told = eventually(lambda: Path("told").exists() and Path("told").read_text())
    assert told == f"crashed {row_of(kenflow, killed)['run_id']}\n"
    assert server.ending(server.trigger("held")).type == "COMPLETED"


def test_a_signature_from_the_form_is_masked_in_prefect(server):
    with_url = HELD.replace("params: {", "params: {url: null, ")
    Path("held.yaml").write_text(with_url + "  b: {uses: load, path: '${url}'}")
    url = f"{server.address}/api/absent.csv?sig="
    flow_run = server.trigger("held", url=url + "s3cret-s3cret-s3cret")
    assert "absent.csv could not be read" in server.ending(flow_run).message
    kept = server.api.get(f"/flow_runs/{flow_run}")
    assert kept.json()["parameters"] == {"url": url + "***"}
    assert "s3cret" not in kept.text + "".join(log_of(server.api, flow_run))


def test_other_commands_find_the_server(server, kenflow):
    run_id = kenflow.json("run", "held.yaml")["run_id"]
    (run,) = kenflow.query(f"from runs where run_id = '{run_id}'")
    assert server.api.get(f"/flow_runs/{run['flow_run_id']}").json()["name"] == run_id
    assert "is running on .kenflow already" in kenflow("serve", "--port", 0, status=2).stderr
    port = server.address.rpartition(":")[2]
    assert "--port" in kenflow("serve", "--port", port, "--store", "other", status=2).stderr


def test_artifacts_lead_to_rows_the_report_and_exports_at_both_widths(server, kenflow, page):
    for winner in ("Bo", ODD):
        write_awards(winner)
        run_id = kenflow.json("run", "awards.yaml", "--param", f"remark={winner}")["run_id"]
    (run,) = kenflow.query(f"from runs where run_id = '{run_id}'")
    start = artifacts_of(server.api, run["flow_run_id"])["awards-report"]["id"]
    page.goto(f"{server.address}/v2/artifacts/artifact/{start}")

    def see_at_both_widths(*elements):
        for width in (1400, 390):
            page.set_viewport_size({"width": width, "height": 900})
            for element in elements:
                element.first.wait_for()

    names = ("Changes of decide.award", "Open the whole report", EXPORT)
    links = [page.get_by_role("link", name=name) for name in names]
    see_at_both_widths(page.locator("code", has_text=f"Bo -> {ODD}"), *links)
    # To go back for each link would load the whole UI again.
    changes, report = (link.evaluate("link => link.href") for link in links[:2])
    with page.expect_download() as download:
        links[2].click()
    assert download.value.suggested_filename == Path(EXPORT).name
    assert Path(download.value.path()).read_bytes() == Path(EXPORT).read_bytes()
    page.goto(changes)
    see_at_both_widths(page.get_by_role("row", name=f"{ODD} no known"))
    page.goto(report, wait_until="commit")
    see_at_both_widths(page.get_by_role("cell", name=ODD))
    assert page.evaluate("origin") == "null"
    assert not [address for address in page.requests if "page.example" in address]
    assert server.api.get(f"{server.address}/ui-settings").json()["available_uis"] == ["v2"]


def test_other_users_cannot_use_the_server(server):
    assert httpx.post(f"{server.address}/api/flows/filter", trust_env=False).status_code == 401
    for private in ("prefect", "prefect/password", "prefect/served.json"):
        assert Path(".kenflow", private).stat().st_mode & 0o077 == 0
    assert "Log in with the line in .kenflow/prefect/password" in Path("serve.log").read_text()
    assert server.password not in Path("serve.log").read_text()


def test_web_pages_cannot_use_the_server(server, warm_python):
    listening = [
        one.laddr.ip
        for process in descendants(warm_python, server.process.pid)
        for one in process.net_connections()
        if one.status == "LISTEN"
    ]
    assert set(listening) == {"127.0.0.1"}
    for header in ({"Origin": "http://page.example"}, {"Host": "page.example"}):
        assert server.api.post("/flows/filter", headers=header).status_code == 403


def test_a_teams_server_gets_the_deployment_and_is_left_running(server, tmp_path, warm_python):
    # Two pipelines, each beside a module of the same name.
    for folder, name in {tmp_path: "other", tmp_path / "team": "team"}.items():
        folder.mkdir(exist_ok=True)
        (folder / "p.yaml").write_text(f"name: {name}\nstages: {{t: {{uses: 'mine:{name}'}}}}")
        (folder / "mine.py").write_text(f"{KINDS.read_text()}\n{name} = hold")
    environment = os.environ | {"PREFECT_API_URL": f"{server.address}/api"}
    environment["PREFECT_API_AUTH_STRING"] = server.password
    with started(
        "serve",
        "p.yaml",
        "team/p.yaml",
        python=warm_python,
        cwd=tmp_path,
        env=environment,
        stdout=subprocess.PIPE,
    ) as ours:
        assert ours.stdout.readline().startswith(f"Serving at {server.address}")
        assert server.ending(server.trigger("team")).type == "COMPLETED"
        ours.send_signal(signal.SIGINT)
        assert ours.wait() == 0
    assert server.deployment("team")["paused"]
    assert not (tmp_path / ".kenflow/prefect").exists()


def test_a_restart_after_kill_9_and_then_a_clean_stop(server, kenflow, warm_python, cache):
    """Last, since it ends the shared server."""
    killed = server.trigger("held", until="go")
    pid_in("pids")
    family = descendants(warm_python, server.process.pid)
    os.killpg(server.process.pid, signal.SIGKILL)
    eventually(lambda: not any(is_alive(one.pid) for one in family))

    Path("pids").unlink()
    Path("home").mkdir(exist_ok=True)
    profile = 'active = "mine"\n[profiles.mine]\nPREFECT_SERVER_API_AUTH_STRING = "my:own"'
    Path("home/profiles.toml").write_text(profile)
    with serving(warm_python, cache, server.folder, *PIPELINES, password="my:own") as again:
        stale = again.api.post("/flows/filter", auth=tuple(server.password.split(":")))
        assert stale.status_code == 401
        assert again.ending(killed).type == "CRASHED"
        assert row_of(kenflow, killed)["status"] == "crashed"
        cancelled = again.trigger("held", until="go")
        pid_in("pids")
        family = descendants(warm_python, again.process.pid)
        Path("own.yaml").write_text(HELD.replace("held", "own").replace("pids", "own"))
        command = ("run", "own.yaml", "--param", "until=go")
        with started(*command, python=warm_python, stderr=subprocess.PIPE) as by_hand:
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
