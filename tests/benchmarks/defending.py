"""What it costs to keep, compare and verify a large answer."""

import json
import statistics
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from measuring import KENFLOW, report, run_once, side_by_side

from kenflow.stages.store.layout import Store
from kenflow.stages.store.recorder import Recorder

JOIN = """
import sys, duckdb
print(duckdb.sql(f"select count(*) from '{sys.argv[1]}' a full join '{sys.argv[2]}' b using (arg1) "
                 "where a.status is distinct from b.status"))
"""


def storing(options):
    """A synthetic result, sorted as results are."""
    rows, rng = 15 * 2**20, np.random.default_rng(1)
    table = pa.table(
        {
            "arg1": np.arange(rows) // 16,
            "arg2": rng.integers(0, 10**6, rows),
            "status": pa.chunked_array([pa.repeat("known", 2**20)] * 15),
            "world_view": pa.chunked_array([pa.repeat(1, 2**20)] * 15),
        }
    )
    recorder = Recorder(Store.open(Path("storing"), create=True))

    def seconds(work):
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    works = [
        lambda: recorder.encode("p", table, lambda _: None).content.unlink(),
        lambda: pq.write_table(table, "plain.parquet"),
    ]
    rounds = [list(map(seconds, works)) for _ in range(options.repeats)]
    ours, plain = map(statistics.median, zip(*rounds, strict=True))
    detail = f"{ours:.2f} s beside {plain:.2f} s"
    report("storing 15.7 M rows / pyarrow's write_table", ours / plain, "<=1", detail)


def comparing_and_verifying(options):
    """Synthetic people, one in fifty with no age."""
    rows, rng = 10**6, np.random.default_rng(1)
    ages = pa.array(rng.integers(0, 90, rows), mask=rng.random(rows) < 0.02)
    pq.write_table(pa.table({"id": np.arange(rows), "age": ages}), "people.parquet")
    Path("adults.lp").write_text("adult(P) :- age(P, A), A >= limit.")
    store = ["--store", "compared"]
    solve = [KENFLOW, "solve", "adults.lp", "--facts", "person=people.parquet", *store]
    solve += ["--key", "person=id", "-c"]
    solved = [run_once([*solve, f"limit={limit}"]) for limit in (1, 3)]
    listed = json.loads(run_once([KENFLOW, "runs", "--format", "json", *store]).output)
    runs = [run["run_id"] for run in listed]
    files = [f"compared/results/{run}/solve/adult.parquet" for run in runs]
    diff, join, verify = side_by_side(
        [
            [KENFLOW, "diff", *runs, *store],
            [sys.executable, "-c", JOIN, *files],
            [KENFLOW, "verify", *store],
        ],
        options.repeats,
    )
    assert "verified" in verify.output
    detail = f"{diff.seconds:.2f} s beside {join.seconds:.2f} s"
    report("diff of a million rows / a DuckDB join", diff.seconds / join.seconds, "<=3", detail)
    detail = f"{verify.seconds:.2f} s beside {solved[1].seconds:.2f} s"
    ratio = verify.seconds / solved[1].seconds
    report("verify a sample of a million rows / solve", ratio, "<=2", detail)


BENCHMARKS = [storing, comparing_and_verifying]
