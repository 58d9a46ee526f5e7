"""Solves queries in this process, and keeps them as a run would, for `explain` and `verify`."""

from pathlib import Path

from kenflow.flows.runner.chain import run_chain
from kenflow.schemas.settings.solve import SolveSettings
from kenflow.stages.base.context import StageContext
from kenflow.stages.builtin.solve import KIND
from kenflow.stages.store.layout import file_digest, to_parquet
from kenflow.stages.store.solves import StoredSolve
from kenflow.stages.store.stored_files import StoredFile
from kenflow.stages.tables.stored import in_memory

from .loading import load
from .solving import Listener


def _kept(name, file, content):
    Path(file).write_bytes(content)
    return StoredFile(name, Path(file), file_digest(Path(file)), None)


def stored_queries(sql, tables, *, name="policy.sql", rules=None, **settings):
    """Far quicker than a recorded run. `rules` is the text of an `.lp` file beside the queries."""
    texts = {name: sql} | ({"rules.lp": rules} if rules else {})
    files = [_kept(own, own, text.encode()) for own, text in texts.items()]
    facts = {table: table for table in tables}
    chosen = SolveSettings(uses="solve", program=[*texts], facts=facts, plain_sql=False, **settings)
    solved = KIND.run(chosen, tables, StageContext("run", "solve", "cpu", Listener(), run_chain))
    inputs, results = (
        {n: _kept(n, f"{role}-{n}.parquet", to_parquet(in_memory(own))) for n, own in some.items()}
        for role, some in (("input", tables), ("result", solved.tables))
    )
    found = solved.world_views, solved.more, None
    return StoredSolve("run", "solve", chosen, files, inputs, results, [], *found)


def stored_case(case, **settings):
    """Takes a `Case` of the oracle's. Its last query is the view `answer`."""
    tables = {n: load(t.csv, path=f"{n}.csv", **t.settings).table for n, t in case.tables.items()}
    return stored_queries(case.sql, tables, name="answer.sql", **settings)
