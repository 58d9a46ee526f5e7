"""Loading a clean CSV file of a million rows, beside `pyarrow.csv.read_csv`."""

import gzip
import statistics
import time
from pathlib import Path

import pyarrow.csv
from measuring import report

from support.loading import run_load
from support.outside import ADULT

ROWS = 10**6


def adult_repeated(path):
    header, *lines = gzip.decompress(ADULT.read_bytes()).decode().splitlines()
    rests = [line.partition(",")[2] for line in lines]
    rows = (f"{number + 1},{rests[number % len(rests)]}\n" for number in range(ROWS))
    path.write_text(f"{header}\n{''.join(rows)}")


def seconds(work, *arguments):
    start = time.perf_counter()
    assert work(*arguments).num_rows == ROWS
    return time.perf_counter() - start


def read_and_prepare(path):
    return run_load(path=path, key="id")[0]


def loading(options):
    if not ADULT.exists():
        print(f"loading: not measured, {ADULT} is not there")
        return
    plain, quoted = Path("plain.csv"), Path("quoted.csv")
    adult_repeated(plain)
    pyarrow.csv.write_csv(pyarrow.csv.read_csv(plain), quoted)
    for path in (plain, quoted):
        rounds = [
            (seconds(read_and_prepare, path), seconds(pyarrow.csv.read_csv, path))
            for _ in range(2 * options.repeats + 1)
        ]
        ours, peer = map(statistics.median, zip(*rounds, strict=True))
        detail = (
            f"{ours:.2f} s beside {peer:.2f} s; read, typed, key checked and written as Parquet"
        )
        report(f"load {path.stem} CSV, 1M rows / pyarrow", ours / peer, "<=2", detail)
        path.unlink()


BENCHMARKS = [loading]
