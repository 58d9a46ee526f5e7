"""`--dask`, on a real scheduler with two worker processes that cannot see the job's folder."""

import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
from pathlib import Path
from types import SimpleNamespace

import distributed
import numpy as np
import psutil
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from support.operating import KINDS, eventually, is_alive, pid_in, started

# Chains of different lengths are different shapes. The first two leave a choice each.
RULES = """\
#include "size.lp".
{x(G, 1..G)} :- G = 1..size.
:- x(G, N), x(G, N + 1).
some(G) :- x(G, _).
maybe(G) :- &m{some(G)}, not &k{some(G)}.
a(G) :- G = 1..2, not &k{b(G)}, &m{some(G)}.
b(G) :- G = 1..2, not &k{a(G)}, &m{some(G)}.
big(N) :- t(N), N > 1.
"""
PIPELINE = """\
name: spread
params: {views: all}
stages:
  t: {uses: sql, query: from range(3)}
  u: {uses: sql, query: from range(5)}
  one: {uses: solve, program: rules.lp, facts: {t: t}, world_views: "${views}"}
  two: {uses: solve, program: rules.lp, facts: {t: u}, world_views: all, timeout: 1h}
"""
RUN = ("run", "pipeline.yaml", "--local", "--force")


@pytest.fixture(scope="module")
def shared_cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("elsewhere")
    local = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
    local += ("--scheduler-file", folder / "scheduler.json")
    with contextlib.ExitStack() as running:

        def start(*arguments):
            options = {"module": "dask", "cwd": folder, "stderr": subprocess.DEVNULL}
            return running.enter_context(started(*arguments, *local, **options))

        start("scheduler", "--port", 0)
        client = distributed.Client(scheduler_file=folder / "scheduler.json", set_as_default=False)
        running.callback(client.close)

        def two_workers():
            for _ in range(2 - len(client.nthreads())):
                start("worker", "--nthreads", 1, "--no-nanny")
            client.wait_for_workers(2, timeout=180)
            return client.run(os.getpid)

        yield SimpleNamespace(
            address=client.scheduler.address, two_workers=two_workers, client=client
        )


@pytest.fixture
def cluster(shared_cluster):
    Path("pipeline.yaml").write_text(PIPELINE)
    Path("rules.lp").write_text(RULES)
    Path("size.lp").write_text("#const size = 9.")
    shutil.copy(KINDS, ".")
    shared_cluster.pids = shared_cluster.two_workers()
    return shared_cluster


def answers(run_id):
    """Each stage's world views, whatever their numbers."""
    views = {}
    for file in Path(".kenflow/results", run_id).glob("*/*.parquet"):
        for row in pq.read_table(file).to_pylist():
            views.setdefault((file.parent.name, row.pop("world_view")), []).append([file.stem, row])
    return sorted((stage, sorted(map(json.dumps, rows))) for (stage, _), rows in views.items())


def test_the_same_answers_as_one_process(kenflow, cluster):
    alone = kenflow.json(*RUN)["run_id"]
    spread = kenflow.json(*RUN, "--dask", cluster.address)["run_id"]
    assert len(answers(alone)) == 8
    assert answers(spread) == answers(alone)
    for table in ("stages", "model_filtering"):
        found = kenflow.json("query", f"select distinct worker from {table}", "--run", spread)
        assert {row["worker"] for row in found} == set(cluster.pids)
    assert kenflow.json("query", "select distinct worker from stages", "--run", alone) == [
        {"worker": None}
    ]
    kenflow("audit")


def test_limits_and_mistakes_on_a_worker(kenflow, cluster):
    dask = (*RUN, "--dask", cluster.address)
    assert "several world views" in kenflow(*dask, "--param", "views=unique", status=1).stderr
    three = kenflow.json(*dask, "--param", "views=3")["run_id"]
    assert [stage for stage, _ in answers(three)].count("one") == 3
    Path("size.lp").write_text("#const size = 3. :- &k{some(1)}. :- &m{some(3)}.")
    assert answers(kenflow.json(*dask)["run_id"]) == []
    Path("pipeline.yaml").write_text(PIPELINE.replace("from range(3)", "select nothing"))
    assert "pipeline.yaml:4: The SQL failed" in kenflow(*dask, status=2).stderr


def held_stage(kind="hold", more=""):
    settings = f"sign: {Path('pids').absolute()}, until: {Path('go').absolute()}{more}"
    Path("pipeline.yaml").write_text(
        f"name: t\nstages:\n  a: {{uses: 'trial_kinds:{kind}', {settings}}}"
    )


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL, "timeout"])
def test_work_on_a_worker_ends_with_its_run(cluster, stop):
    held_stage("hang", ", timeout: 1" if stop == "timeout" else "")
    with started(*RUN, "--dask", cluster.address) as process:
        pid = pid_in("pids")
        if stop != "timeout":
            process.send_signal(stop)
        assert process.wait() == (-9 if stop == signal.SIGKILL else 4)
    eventually(lambda: not is_alive(pid))


def test_a_worker_that_is_killed_during_a_stage(kenflow, cluster):
    held_stage()
    with started(*RUN, "--dask", cluster.address) as process:
        first = pid_in("pids")
        victim = psutil.Process(first).ppid()
        os.kill(victim, signal.SIGKILL)
        eventually(lambda: pid_in("pids") != first and not is_alive(first))
        Path("go").touch()
        assert process.wait() == 0
    (survivor,) = (address for address, pid in cluster.pids.items() if pid != victim)
    assert kenflow.query("select worker from stages") == [{"worker": survivor}]


def test_a_worker_that_is_killed_during_a_share(kenflow, cluster):
    Path("rules.lp").write_text(
        "{x(G, 1..31 + G \\ 2)} :- G = 1..4. :- x(G, 1), x(G, G + 1). some(G) :- x(G, _)."
        "maybe(G) :- &m{some(G)}. #show maybe/1. #show some/1."
    )
    Path("pipeline.yaml").write_text(
        "name: t\nstages:\n  s: {uses: solve, program: rules.lp, engine: kernel}"
    )
    alone = kenflow.json(*RUN)["run_id"]

    def busy_with_a_share():
        tasks = cluster.client.processing()
        stage = [
            worker for worker, keys in tasks.items() if any(key.startswith("s-") for key in keys)
        ]
        return [worker for worker, keys in tasks.items() if keys and stage and worker not in stage]

    with started(
        *RUN, "--dask", cluster.address, "--format", "json", stdout=subprocess.PIPE
    ) as process:
        os.kill(cluster.pids[eventually(busy_with_a_share)[0]], signal.SIGKILL)
        spread = json.loads(process.stdout.read())
    assert spread["status"] == "completed"
    assert answers(spread["run_id"]) == answers(alone) != []
    once, again = kenflow.query("select sum(stable_models) from model_filtering group by run_id")
    assert once == again, "the lost share must be in the traces once"


ROWS = 2**20
LARGE = f"""\
name: large
params: {{cluster: "", most: 3600}}
dask: ${{cluster}}
stages:
  t:
    uses: sql
    query: select range as id, nullif(range % 7, 0) as x from range({ROWS})
    key: id
  s: {{uses: solve, program: rules.lp, facts: {{t: t}}, engine: rows, time_limit: "${{most}}"}}
"""


@pytest.fixture
def large(cluster):
    """The arguments that run a policy over four parts' worth of rows, on the pipeline's cluster."""
    Path("pipeline.yaml").write_text(LARGE)
    Path("rules.lp").write_text("high(P) :- x(P, X), X > 5. #show high/1.")
    return "run", "pipeline.yaml", "--local", "--param", f"cluster={cluster.address}"


def workers_of_the_right_answer(run_id):
    """Checks the answer, and that each row is in the traces once. Returns who decided them."""
    found = pq.read_table(f".kenflow/results/{run_id}/s/high.parquet")
    ids = np.flatnonzero(np.isin(np.arange(ROWS) % 7, [0, 6]))
    assert np.array_equal(found["arg1"], ids)
    assert np.array_equal(pc.equal(found["status"], "known"), ids % 7 == 6)
    (file,) = Path(".kenflow/traces/row_batches").glob(f"{run_id}.*")
    batches = pq.read_table(file).to_pydict()
    assert sum(batches["rows_in"]) == ROWS
    return set(batches["worker"])


def test_workers_read_and_decide_their_own_parts(kenflow, cluster, large):
    done = kenflow(*large, "--format", "json")
    run_id = json.loads(done.stdout)["run_id"]
    assert workers_of_the_right_answer(run_id) == set(cluster.pids)
    assert "warning" not in done.stderr
    Path("rules.lp").write_text(Path("rules.lp").read_text() + " ")
    alone = kenflow.json(*large, "--dask", "")["run_id"]
    assert workers_of_the_right_answer(alone) == {None}
    results = (Path(f".kenflow/results/{run}/s/high.parquet") for run in (run_id, alone))
    assert len({file.read_bytes() for file in results}) == 1


def test_the_general_engine_still_grounds_a_large_table_on_a_worker(kenflow, cluster, large):
    Path("rules.lp").write_text("first(P) :- x(P, 1), P < 2, t(P), P > 0. #show first/1.")
    pipeline = LARGE.replace("engine: rows", "engine: kernel").replace("range % 7, 0", "1, 0")
    Path("pipeline.yaml").write_text(pipeline)
    assert kenflow.json(*large)["tables"]["s.first"] == 1
    assert {row["worker"] for row in kenflow.query("from stages")} <= set(cluster.pids)


def test_a_worker_that_cannot_see_the_store_is_sent_its_rows(kenflow, cluster, large):
    """With a timeout too, under which the stage's own process sends them."""

    def see_the_store(can):
        from kenflow.flows.runner import dask_parts

        dask_parts.can_see = os.path.exists if can else lambda _sign: False

    Path("pipeline.yaml").write_text(LARGE.replace("engine: rows", "engine: rows, timeout: 1h"))
    cluster.client.run(see_the_store, False)
    try:
        done = kenflow(*large, "--format", "json")
    finally:
        cluster.client.run(see_the_store, True)
    assert done.stderr.count("cannot see the store") == 1
    assert workers_of_the_right_answer(json.loads(done.stdout)["run_id"]) <= set(cluster.pids)


def test_a_worker_that_is_killed_amid_the_parts(kenflow, cluster, large):
    kenflow(*large, "--param", "most=0.001", status=4)  # and its table is kept for the next run
    (victim, pid), (survivor, _) = cluster.pids.items()

    def only_its_parts_are_left():
        tasks = cluster.client.processing()
        return tasks[victim] and not tasks[survivor]

    os.kill(pid, signal.SIGSTOP)
    try:
        with started(*large, "--format", "json", stdout=subprocess.PIPE) as process:
            eventually(only_its_parts_are_left)
            os.kill(pid, signal.SIGKILL)
            run = json.loads(process.stdout.read())
    finally:
        os.kill(pid, signal.SIGKILL)
    assert run["status"] == "completed"
    assert workers_of_the_right_answer(run["run_id"]) == {survivor}
    assert not list(Path(".kenflow/drafts").iterdir())


def test_a_scheduler_that_is_down(kenflow):
    Path("pipeline.yaml").write_text("name: t\nstages: {t: {uses: sql, query: select 1}}")
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        assert f"{address} does not answer" in kenflow(*RUN, "--dask", address, status=1).stderr
