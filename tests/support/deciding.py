"""Runs a `solve` stage, with its outputs and bounds, in this process."""

from pathlib import Path
from typing import NamedTuple

from kenflow.flows.runner.chain import run_chain
from kenflow.schemas.settings.solve import SolveSettings
from kenflow.schemas.settings.tables import LoadSettings
from kenflow.stages.base.context import MAIN_OUTPUT, StageContext
from kenflow.stages.builtin import load, solve

from .solving import Listener


class Decided(NamedTuple):
    tables: dict
    answer: object
    trace: list
    warnings: list

    def rows(self, name):
        return [tuple(row.values()) for row in self.tables[name].to_pylist()]


def _context():
    return StageContext("run", "decide", "cpu", Listener(), run_chain)


def loaded(text, name="people", **settings):
    path = Path(f"{name}.csv")
    path.write_text(text)
    chosen = LoadSettings(uses="load", path=path, **settings)
    return load.run(chosen, {}, _context()).tables[MAIN_OUTPUT]


def decide(rules, tables=None, **settings):
    """Each of `tables` feeds the predicate of its name, unless `facts` says otherwise."""
    Path("rules.lp").write_text(rules)
    defaults = {"facts": {name: name for name in tables or {}}, "world_views": "all"}
    chosen = SolveSettings(uses="solve", program=[Path("rules.lp")], **defaults | settings)
    context = _context()
    solve.check(chosen)
    result = solve.run(chosen, tables or {}, context)
    trace = [row for _, row in context.rows]
    return Decided(result.tables, result.detail, trace, context.reporter.warnings)
