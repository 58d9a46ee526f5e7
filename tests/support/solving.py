"""Solves a program in this process, through the real engine, keeping its trace rows in memory."""

import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from kenflow.flows.runner.chain import run_chain
from kenflow.schemas.settings.solve import SolveOptions
from kenflow.stages.base.context import StageContext
from kenflow.stages.engine import solve as engine
from kenflow.stages.engine.answers.answer import Answer
from kenflow.stages.engine.language.source import read_sources
from kenflow.stages.engine.solving.engines import Limits

GENERAL = Limits(grounder="columns")
"""Naming a grounder leaves out the row engine, and changes nothing else where there are tables."""


def in_turn(seed):
    """Returns limits that give every other random case to the general engine alone."""
    return GENERAL if seed % 2 else None


@dataclass
class Listener:
    warnings: list[str] = field(default_factory=list)

    def warn(self, message):
        self.warnings.append(message)

    def progress(self, message):
        pass


@dataclass
class Solution:
    answer: Answer
    trace: list
    warnings: list[str]

    @property
    def views(self):
        return sorted((view["known"], view["possible"]) for view in self.answer.named_views())

    @property
    def known(self):
        ((known, _),) = self.views
        return known

    @property
    def possible(self):
        ((_, possible),) = self.views
        return possible

    def rows(self, record):
        return [row for row in self.trace if type(row) is record]

    def total(self, record, name):
        return sum(getattr(row, name) for row in self.rows(record))


def solve(rules, tables=None, *, device="cpu", limits=None, cluster=None, **settings):
    """`rules` is a text, bytes, or a list of paths. Finds all world views by default."""
    with tempfile.TemporaryDirectory() as folder:
        if isinstance(rules, str | bytes):
            path = Path(folder) / "rules.lp"
            path.write_bytes(rules if isinstance(rules, bytes) else rules.encode())
            rules = [path]
        listener = Listener()
        context = StageContext("run", "solve", device, listener, run_chain, cluster=cluster)
        options = SolveOptions(**{"world_views": "all", **settings})
        answer = engine.solve(read_sources(rules), tables or {}, options, context, limits)
    return Solution(answer, [row for _, row in context.rows], listener.warnings)
