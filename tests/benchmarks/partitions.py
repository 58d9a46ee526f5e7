"""What one new file costs a pipeline whose folder has 99 others."""

import shutil
import statistics
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from measuring import KENFLOW, report, run_once

FILES = 100
PIPELINE = """\
name: daily
stages:
  people: {{uses: load, path: "{folder}/*.{suffix}", key: id}}
  decide: {{uses: solve, program: {program}, facts: {{person: people}}}}
"""
PROGRAMS = {
    "policy.lp": """
        ok(P) :- age(P,A), A >= 60, hours(P,H), H < 20, not job(P,"clerk").
        ok(P) :- income(P,I), I < 3000, job(P,"carer").
        #show ok/1.""",
    "policy.sql": """
        create view ok as select id from person
        where age >= 60 and hours < 20 and job <> 'clerk' or income < 3000 and job = 'carer'""",
}
JOBS = np.array(["clerk", "carer", "driver", "nurse", "farmer", "teacher"])


def write_day(folder, day, suffix, rows):
    """Writes synthetic people, with a twentieth of the cells of three columns blank."""
    rng = np.random.default_rng(day)

    def with_blanks(cells):
        return pa.array(cells, mask=rng.random(rows) < 0.05)

    table = pa.table(
        {
            "id": np.arange(rows) + day * rows,
            "age": with_blanks(rng.integers(16, 90, rows)),
            "hours": rng.integers(0, 60, rows),
            "income": with_blanks(rng.integers(0, 90_000, rows)),
            "job": with_blanks(rng.choice(JOBS, rows)),
        }
    )
    write = pq.write_table if suffix == "parquet" else pyarrow.csv.write_csv
    write(table, f"{folder}/{day:03}.{suffix}")


def new_file(options):
    for suffix, rows in (("parquet", 10_000), ("parquet", 100_000), ("csv", 10_000)):
        for folder, days in (("many", FILES - 1), ("one", 0)):
            shutil.rmtree(folder, ignore_errors=True)
            Path(folder).mkdir()
            for day in range(days):
                write_day(folder, day, suffix, rows)
        for program in PROGRAMS:
            many, one, first = _seconds(program, suffix, rows, options.repeats)
            work = f"a new file among {FILES} / alone, {rows:,} rows of {suffix}, {program}"
            detail = f"{many:.2f} s beside {one:.2f} s; the first run took {first:.2f} s"
            report(work, many / one, "<=2", detail)


def _seconds(program, suffix, rows, repeats):
    """Times a run after a file has come, a run on only that file, and the folder's first run."""
    Path(program).write_text(PROGRAMS[program])
    for folder in ("many", "one"):
        pipeline = PIPELINE.format(folder=folder, suffix=suffix, program=program)
        Path(f"{folder}.yaml").write_text(pipeline)
        shutil.rmtree(f"{folder}-store", ignore_errors=True)

    def run(folder):
        return run_once([KENFLOW, "run", f"{folder}.yaml", "--local", "--store", f"{folder}-store"])

    time.sleep(0.1)  # the digest of a file that has only just changed is not remembered
    first, pairs = run("many").seconds, []
    for day in range(FILES, FILES + repeats):
        for folder in ("many", "one"):
            write_day(folder, day, suffix, rows)
        pairs.append((many := run("many"), run("one")))
        assert f"1 of {FILES} files decided" in many.output, many.output
        shutil.rmtree("one-store")
        for folder in ("many", "one"):
            Path(f"{folder}/{day:03}.{suffix}").unlink()
    return *(
        statistics.median(run.seconds for run in side) for side in zip(*pairs, strict=True)
    ), first


BENCHMARKS = [new_file]
