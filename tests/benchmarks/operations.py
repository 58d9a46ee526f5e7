"""What it costs to leave kenflow running: a large store, a rerun, and Prefect."""

import json
import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import duckdb
from measuring import KENFLOW, report, run_once, side_by_side

from kenflow.flows.scheduling.prefect_environment import QUIET_CLIENT
from kenflow.stages.store.maintenance import MOST_LOOSE_RUNS
from support.operating import api_client, started, tasks_of

ACROSS_RUNS = (
    "select kernel, path, count(*), median(work_per_second) from kernel_throughput group by all"
)
EMPTY_TASKS = """
import sys
from prefect import flow, task
from prefect.cache_policies import NO_CACHE
empty = task(lambda: None, name="empty", cache_policy=NO_CACHE, persist_result=False)
flow(lambda: [empty() for _ in range(int(sys.argv[1]))], name="empty", persist_result=False)()
"""


def example(folder, rows=None):
    """The scholarships example, its synthetic applicants repeated to some number of rows."""
    run_once([KENFLOW, "init", folder])
    if rows:
        header, *lines = Path(folder, "applicants.csv").read_text().splitlines()
        cells = [lines[number % len(lines)].partition(",")[2] for number in range(rows)]
        table = [header, *(f"{number},{rest}" for number, rest in enumerate(cells))]
        Path(folder, "applicants.csv").write_text("\n".join(table))
        pipeline = Path(folder, "pipeline.yaml")
        # Writing a workbook would take most of a large run.
        text = pipeline.read_text().replace(".xlsx", ".parquet")
        pipeline.write_text(text.replace("> 100", f"> {rows}"))
    return [KENFLOW, "run", f"{folder}/pipeline.yaml", "--store", f"{folder}/store"]


def add_copies(store, count):
    """Copies the rows of the store's one run to earlier runs with ids and digests of their own."""
    for table in Path(store, "traces").iterdir():
        with duckdb.connect() as connection:
            connection.execute(f"create view one as from '{table}/*.parquet'")
            columns = connection.sql("from one").columns
            changes = ["strftime(date '2026-01-01' - n::int, '%Y%m%d-060000-00000000') as run_id"]
            changes += [f"{c} - to_days(n::int) as {c}" for c in columns if c.endswith("ed_at")]
            changes += [f"sha256({c} || n) as {c}" for c in columns if c.endswith("digest")]
            connection.execute(
                f"copy (select one.* replace ({', '.join(changes)}) "
                f"from one, range(1, {count + 1}) as copies(n) order by n desc) "
                f"to '{table}/copies.parquet'"
            )


def large_store(options):
    few, many = [*example("few"), "--local", "--force"], [*example("many"), "--local", "--force"]
    for _ in range(10):
        run_once(few)
    # The worst moment: one run short of the next compaction.
    loose = MOST_LOOSE_RUNS - 1
    run_once(many)
    add_copies("many/store", 10_000 - 1 - loose)
    run_once([KENFLOW, "store", "compact", "--store", "many/store"])
    for _ in range(loose):
        run_once(many)
    count = [KENFLOW, "query", "select count(*) as n from runs", "--store", "many/store"]
    assert json.loads(run_once([*count, "--format", "json"]).output) == [{"n": 10_000}]
    for work, command in {"audit": ["audit"], "query across runs": ["query", ACROSS_RUNS]}.items():
        small, large = side_by_side(
            [[KENFLOW, *command, "--store", f"{size}/store"] for size in ("few", "many")],
            options.repeats,
        )
        detail = f"{large.seconds:.2f} s beside {small.seconds:.2f} s"
        report(f"{work}, 10,000 runs / 10", large.seconds / small.seconds, "<=3", detail)


def rerun(options):
    large, tiny = [*example("large", 100_000), "--local"], [*example("tiny", 3), "--local"]
    first, again, floor = side_by_side(
        [[*large, "--force"], large, [*tiny, "--force"]], options.repeats
    )
    detail = f"{again.seconds:.2f} s beside {first.seconds:.2f} s"
    report(
        "100,000 rows, first run / unchanged rerun", first.seconds / again.seconds, ">=5", detail
    )
    detail = f"3 rows: {floor.seconds:.2f} s; either target will do"
    report(
        "100,000 rows, unchanged rerun / start-up floor",
        again.seconds / floor.seconds,
        "<=1.2",
        detail,
    )


def backfill(options):
    """Synthetic: thirty daily files of a thousand applicants."""
    run_once([KENFLOW, "init", "daily"])
    header, *lines = Path("daily/applicants.csv").read_text().splitlines()
    for day in range(1, 31):
        cells = (lines[(day + number) % len(lines)].partition(",")[2] for number in range(1000))
        table = [header, *(f"{number},{rest}" for number, rest in enumerate(cells))]
        Path(f"daily/2031-01-{day:02}.csv").write_text("\n".join(table))
    pipeline = Path("daily/pipeline.yaml")
    text = pipeline.read_text().replace("${applicants}", "${run_date}.csv")
    pipeline.write_text(text.replace("> 100", "> 1000"))
    run = [KENFLOW, "run", str(pipeline), "--store", "daily/store"]
    month = [*run, "--from", "2031-01-01", "--to", "2031-01-30"]
    day = [*run, "--param", "run_date=2031-01-30"]
    run_once([*month, "--local"])
    run_once(day)  # makes Prefect's database
    for work, flags in {"with Prefect": [], "with --local": ["--local"]}.items():
        many, one = side_by_side([month + flags, day + flags], min(2, options.repeats))
        detail = f"{many.seconds:.2f} s beside {one.seconds:.2f} s"
        report(f"30 unchanged days / one, {work}", many.seconds / one.seconds, "<=5", detail)


def prefect_overhead(options):
    command = [*example("served"), "--force"]
    with started("serve", "--port", 0, "--store", "served/store", stdout=subprocess.PIPE) as server:
        api_url = server.stdout.readline().split()[2] + "/api"
        run_once(command)
        runs = run_once([KENFLOW, "runs", "--store", "served/store", "--format", "json"]).output
        password = Path("served/store/prefect/password").read_text().strip()
        with api_client(api_url, auth=tuple(password.split(":"))) as api:
            count = len(tasks_of(api, json.loads(runs)[0]["flow_run_id"], until="publish"))
        login = {"PREFECT_API_URL": api_url, "PREFECT_API_AUTH_STRING": password}
        with mock.patch.dict(os.environ, QUIET_CLIENT | login):
            flow, local, empty = side_by_side(
                [command, [*command, "--local"], [sys.executable, "-c", EMPTY_TASKS, count]],
                2 * options.repeats,
            )
        server.terminate()
        server.wait()
    added = flow.seconds - local.seconds
    detail = f"adds {added:.2f} s to {local.seconds:.2f} s, beside {empty.seconds:.2f} s"
    report(
        f"Prefect's cost / a flow of {count} empty tasks", added / empty.seconds, "<=1.5", detail
    )


BENCHMARKS = [large_store, rerun, backfill, prefect_overhead]
