"""Records a solve in this process, and verifies it, as it is or with other answers."""

import hashlib
from pathlib import Path

import pyarrow.parquet as pq

from kenflow.flows.solve_pipeline import solve_pipeline
from kenflow.flows.solve_run import run_solve
from kenflow.stages.store.layout import Store
from kenflow.stages.store.solves import read_run
from kenflow.stages.verifying.limits import Effort
from kenflow.stages.verifying.verification import verify_solve
from support.solving import Listener


def stored(rules, keys=(), domains=(), suffix=".lp", options=None, **tables):
    """Each table is the text of a CSV file."""
    Path(f"rules{suffix}").write_text(rules)
    for name, text in tables.items():
        Path(f"{name}.csv").write_text(text)
    facts = [f"{name}={name}.csv" for name in tables]
    chosen = {"world_views": "all", **(options or {})}
    pipeline = solve_pipeline([Path(f"rules{suffix}")], facts, keys, domains, "cpu", chosen)
    run_id = run_solve(pipeline, None, None, Listener()).run_id
    return read_run(Store.open(None), run_id).solves()[0]


def verified(solve, seed=0, **effort):
    return verify_solve(solve, Effort(**effort), seed, lambda _: None)


def forged(solve, name, change):
    """With one result changed, and a digest to match."""
    file, path = solve.results[name], Path(f"forged-{name}.parquet")
    pq.write_table(change(file.read()), path)
    digest = hashlib.sha256(path.read_bytes()).hexdigest()
    return solve._replace(results=solve.results | {name: file._replace(path=path, digest=digest)})
