"""Loads a table in this process, through the real stage."""

from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from kenflow.flows.runner.chain import run_chain
from kenflow.schemas.settings.tables import LoadSettings
from kenflow.schemas.traces.load import LoadRow
from kenflow.stages.base.context import MAIN_OUTPUT, StageContext
from kenflow.stages.builtin.load import KIND
from kenflow.stages.tables.stored import in_memory

from .solving import Listener


@dataclass
class Loaded:
    table: pa.Table
    warnings: list[str]
    trace: list[LoadRow]

    @property
    def columns(self):
        return self.table.to_pydict()

    def decided(self, decision, column=None):
        return next(r for r in self.trace if (r.decision, r.column_name) == (decision, column))


def load(*arguments, **settings):
    """Takes what `run_load` does, and gives the table in memory however large it is."""
    table, warnings, trace = run_load(*arguments, **settings)
    return Loaded(in_memory(table), warnings, trace)


def run_load(content=None, path="t.csv", params=None, mentioned=None, **settings):
    """Writes `content` to `path` first, if there is any."""
    if content is not None:
        Path(path).write_bytes(content if isinstance(content, bytes) else content.encode())
    chosen = LoadSettings(uses="load", path=path, **settings)
    if mentioned is not None:
        chosen = chosen.for_rules(frozenset(mentioned))
    listener = Listener()
    context = StageContext("run", "load", "cpu", listener, run_chain, params=params or {})
    KIND.check(chosen)
    table = KIND.run(chosen, {}, context).tables[MAIN_OUTPUT]
    return table, listener.warnings, context.traced(LoadRow)
