"""Retries, timeouts, stages side by side, runs that must not overlap, and `on_failure`."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support.operating import KINDS, eventually, is_alive, pid_in, started

RUN = ("run", "pipeline.yaml", "--local")
ATTEMPTS = "select stage, attempt, status from stages order by stage, attempt"


def pipeline(*stages, top=""):
    shutil.copy(KINDS, ".")
    lines = "".join(f"  {stage}\n" for stage in stages).replace("@", "trial_kinds:")
    Path("pipeline.yaml").write_text(f"name: trial\n{top}\nstages:\n{lines}")


def attempts(kenflow):
    return [tuple(row.values()) for row in kenflow.query(ATTEMPTS)]


@pytest.mark.slow
def test_retries(kenflow):
    pipeline("a: {uses: @hold, failures: 2, retries: 2, retry_delay: 0.1s}")
    assert "attempt 2 of 3 failed" in kenflow(*RUN).stderr
    assert attempts(kenflow) == [("a", 1, "failed"), ("a", 2, "failed"), ("a", 3, "completed")]
    kenflow("audit")
    pipeline("a: {uses: @hold, failures: 3, retries: 2}")
    assert "trial_kinds.py:" in kenflow(*RUN, status=1).stderr.splitlines()[-1]


def test_retries_wait_for_a_file_that_is_late(kenflow):
    pipeline("a: {uses: load, path: late.csv, retries: 900, retry_delay: 0.2}")
    with started(*RUN, stderr=subprocess.PIPE) as process:
        assert any("late.csv does not exist" in line for line in process.stderr)
        Path("draft").write_text("id\n1\n")
        os.rename("draft", "late.csv")
        process.communicate()
    assert attempts(kenflow)[-1][2] == "completed"


def test_a_timeout_stops_native_work(kenflow):
    Path("endless.lp").write_text("never :- X = 1..100000, Y = 1..100000, |X - Y| < 0.")
    pipeline(
        "a: {uses: @hang, sign: pids, timeout: 0.5, retries: 1}",
        "b: {uses: solve, program: endless.lp, timeout: 0.5s}",
    )
    assert "stopped at its timeout of 0.5 s" in kenflow(*RUN, status=4).stderr
    assert attempts(kenflow) == [("a", 1, "failed"), ("a", 2, "failed"), ("b", 1, "failed")]
    assert [is_alive(int(pid)) for pid in Path("pids").read_text().split()] == [False, False]
    kenflow("audit")


def test_a_stage_within_its_timeout_leaves_the_same_record(kenflow):
    Path("rules.lp").write_text("{a}. b :- &m{a}, not typo.")
    for timeout in ("", ", timeout: 1h"):
        pipeline(f"s: {{uses: solve, program: rules.lp{timeout}}}")
        assert kenflow(*RUN, "--force").stderr.count("`typo/0`") == 1
    assert kenflow.query(
        "select count(*) as runs from stages join model_filtering using (run_id) "
        "join warnings using (run_id) group by output_digest, lanes_evaluated, message"
    ) == [{"runs": 2}]
    Path("a.csv").write_text("id\n1\n1\n")
    pipeline("s: {uses: load, path: a.csv, key: id, timeout: 1h}")
    assert "repeated from row 2" in kenflow(*RUN, status=2).stderr
    pipeline("s: {uses: @die, timeout: 1h}")
    assert "ended with signal SIGKILL" in kenflow(*RUN, status=1).stderr


def test_a_killed_run_takes_its_stages_processes_along():
    pipeline("a: {uses: @hang, sign: pid, timeout: 1h}")
    with started(*RUN) as process:
        pid = pid_in("pid")
        process.kill()
        eventually(lambda: not is_alive(pid))


def test_an_orphan_of_a_killed_run_does_not_keep_it_alive(kenflow):
    pipeline("a: {uses: @fork, sign: pid}")
    with started(*RUN) as process:
        orphan = pid_in("pid")
        process.kill()
        process.wait()
        assert [run["status"] for run in kenflow.json("runs")] == ["crashed"]
        pipeline("a: {uses: @hold}")
        kenflow(*RUN)
        assert is_alive(orphan)


def test_independent_stages_run_side_by_side(kenflow):
    # Each can end only once the other has begun.
    stages = ("a: {uses: @hold, sign: a, until: b}", "b: {uses: @hold, sign: b, until: a}")
    pipeline(*stages)
    kenflow(*RUN)
    pipeline(*stages, top="parallel: 1")
    run_id = kenflow.json(*RUN, "--force")["run_id"]
    one_after_another = "select max(started_at) >= min(ended_at) as apart from stages"
    assert kenflow.json("query", one_after_another, "--run", run_id) == [{"apart": True}]


def test_a_failure_lets_the_stages_under_way_finish(kenflow):
    pipeline(
        "a: {uses: @hold, failures: 1}",
        "b: {uses: @hold, until: go}",
        "c: {uses: @hold, after: a}",
    )
    with started(*RUN) as process:
        eventually(lambda: list(Path().glob(".kenflow/traces/stages/*")))
        Path("go").touch()
        assert process.wait() == 1
    assert attempts(kenflow) == [("a", 1, "failed"), ("b", 1, "completed")]


def test_ctrl_c_does_not_wait_for_a_stage_that_ignores_it(kenflow):
    pipeline("a: {uses: @ignore, sign: pid, retries: 3}", top="on_failure: [touch, called]")
    with started(*RUN) as process:
        pid_in("pid")
        process.send_signal(signal.SIGINT)
        assert process.wait() == 4
    assert attempts(kenflow) == [("a", 1, "cancelled")]
    assert not Path("called").exists()


@pytest.mark.parametrize("overlap", [False, True])
def test_runs_of_one_pipeline_overlap_only_if_allowed(kenflow, overlap):
    pipeline("a: {uses: @always, sign: pids, until: go}", top=f"overlap: {json.dumps(overlap)}")
    with started(*RUN) as first:
        pid_in("pids")
        with started(*RUN, stderr=subprocess.PIPE) as second:
            expected = "a: holding" if overlap else "waiting for another run of trial"
            assert second.stderr.readline().startswith(expected)
            Path("go").touch()
            assert (first.wait(), second.wait()) == (0, 0)
    both = "select max(started_at) < min(ended_at) as overlap from runs"
    assert kenflow.query(both) == [{"overlap": overlap}]


def test_on_failure(kenflow):
    script = "import json, os, sys; json.dump([sys.argv[1:], dict(os.environ)], open('told', 'w'))"
    command = json.dumps([sys.executable, "-c", script, "${note}", "--day=${run_date}"])
    top = f"params: {{note: none, failures: 0}}\non_failure: {command}"
    pipeline('a: {uses: @hold, failures: "${failures}"}', top=top)
    kenflow(*RUN)
    assert not Path("told").exists()

    note = "$(touch pasted); two words"
    given = ("failures=1", f"note={note}", "run_date=2031-01-31")
    kenflow(*RUN, *(f"--param={one}" for one in given), status=1)
    arguments, environment = json.loads(Path("told").read_text())
    assert arguments == [note, "--day=2031-01-31"]
    run = kenflow.json("runs")[0]
    names = ("RUN_ID", "PIPELINE", "STATUS", "FAILED_STAGE", "ERROR")
    told = [environment[f"KENFLOW_{name}"] for name in names]
    assert told == [run["run_id"], "trial", "failed", "a", run["error"]]


@pytest.mark.parametrize(
    ("command", "problem"), [("absent", "could not start"), ("false 1", "status 1")]
)
def test_a_failing_on_failure_is_recorded_and_hides_nothing(kenflow, command, problem):
    pipeline("a: {uses: @hold}", top=f"on_failure: {command}\naudits: {{never: from a}}")
    assert problem in kenflow(*RUN, status=3).stderr
    assert problem in kenflow.query("from warnings")[0]["message"]
