"""Stores a solve, forges its results, and verifies it."""

import hashlib
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

import kenflow as api
from kenflow.stages.store.layout import Store
from kenflow.stages.store.solves import read_run
from kenflow.stages.verify.limits import Effort
from kenflow.stages.verify.verification import verify_solve


def stored(rules, facts=None, **options):
    run_id = api.solve(rules, facts, **{"world_views": "all", "evidence": True} | options).run_id
    return read_run(Store.open(None), run_id).solves()[0]


def verified(solve, seed=0, **effort):
    return verify_solve(solve, Effort(**effort), seed, lambda _: None)


def sampled(solve, seed=0, keys=4):
    return verified(solve, seed, facts_without_sampling=0, sampled_keys=keys)


def forged(solve, name, change):
    """With one result changed, and a digest to match."""
    file, path = solve.results[name], Path(f"forged-{name}.parquet")
    pq.write_table(change(file.read()), path)
    digest = hashlib.sha256(path.read_bytes()).hexdigest()
    return solve._replace(results=solve.results | {name: file._replace(path=path, digest=digest)})


def with_first(column, value):
    def change(table):
        values = pa.array([value, *table[column].to_pylist()[1:]], table[column].type)
        return table.set_column(table.column_names.index(column), column, values)

    return change
