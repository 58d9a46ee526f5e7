"""A million synthetic decisions into PostgreSQL, beside a bare ADBC ingest."""

import os
import statistics
import sys
import time
from unittest import mock

import numpy as np
import pyarrow as pa
import pytest
from measuring import KENFLOW, report, run_once

from support.databases import Database
from support.postgres import PASSWORD, running_server

ROWS = 10**6
BARE = """
import sys, pyarrow.parquet as pq
from adbc_driver_postgresql import dbapi
with dbapi.connect(sys.argv[1]) as link, link.cursor() as cursor:
    cursor.adbc_ingest("t", pq.read_table("rows.parquet"), mode="replace")
    link.commit()
"""


def decisions():
    random = np.random.default_rng(0)
    cents = pa.array(random.integers(0, 10**6, ROWS)).cast(pa.decimal128(19, 0))
    return pa.table(
        {
            "id": pa.arange(0, ROWS),
            "day": pa.repeat(pa.scalar("2031-01-01").cast(pa.date32()), ROWS),
            "amount": cents.view(pa.decimal128(19, 2)),
            "region": random.choice(["north", "south", "east", "west"], ROWS),
            "status": random.choice(["known", "possible", "no"], ROWS),
        }
    )


def compare(database, options):
    from adbc_driver_postgresql import dbapi

    rows, url = decisions(), database.server.url(PASSWORD)
    command = [KENFLOW, "run", database.pipeline(rows, status="all", mode="replace"), "--local"]

    def ingest():
        with dbapi.connect(url) as link, link.cursor() as cursor:
            cursor.adbc_ingest("t", rows, mode="replace")
            link.commit()

    def export(**settings):
        return lambda: database.export(rows, status="all", **settings)

    def seconds(work, is_full):
        database.run("drop table if exists t")
        if is_full:
            ingest()
        database.run("checkpoint")
        start = time.perf_counter()
        work()
        elapsed = time.perf_counter() - start
        assert database.run("select count(*) from t") == [(ROWS,)]
        return elapsed

    for name, ours, peer, is_full in [
        ("append", export(mode="append"), ingest, False),
        ("replace as many", export(mode="replace"), ingest, True),
        ("replace_where", export(replace_where="day = '2031-01-01'"), ingest, True),
        (
            "whole process",
            lambda: run_once([*command, "--force"]),
            lambda: run_once([sys.executable, "-c", BARE, url]),
            False,
        ),
    ]:
        rounds = [(seconds(ours, is_full), seconds(peer, is_full)) for _ in range(options.repeats)]
        own, bare = map(statistics.median, zip(*rounds, strict=True))
        detail = f"{own:.2f} s beside {bare:.2f} s"
        report(f"1M rows to PostgreSQL, {name} / ADBC", own / bare, "<=2", detail)


def writing_back(options):
    try:
        with running_server() as server, mock.patch.dict(os.environ, DB_PASSWORD=PASSWORD):
            compare(Database("postgres", server), options)
    except pytest.skip.Exception as absent:
        print(f"writing_back: not measured. {absent}")


BENCHMARKS = [writing_back]
