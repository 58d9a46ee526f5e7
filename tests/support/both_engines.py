"""Runs the `solve` stage by the row engine and by the general engine, and compares the two."""

from dataclasses import dataclass
from pathlib import Path

import pyarrow.parquet as pq

from kenflow.flows.report.answer_text import answer_lines
from kenflow.flows.runner.chain import run_chain
from kenflow.schemas.settings.solve import SolveSettings
from kenflow.schemas.traces.rows import RowTotalRow
from kenflow.stages.base.context import StageContext
from kenflow.stages.builtin.solve import KIND
from kenflow.stages.engine.answers.answer import Answer
from kenflow.stages.tables.stored import StoredTable, in_memory

from .solving import Listener


@dataclass
class Solved:
    returned: dict
    """The stage's tables, some of which may be on disk."""
    answer: Answer
    warnings: list[str]
    trace: list

    @property
    def tables(self):
        return {name: in_memory(table) for name, table in self.returned.items()}

    @property
    def totals(self):
        (row,) = (row for row in self.trace if isinstance(row, RowTotalRow))
        return row


def on_disk(table, name, group_rows=4):
    pq.write_table(table, path := Path(f"{name}.stored.parquet").absolute(), group_rows)
    return StoredTable(path)


def solved(rules, tables, listener=None, **settings):
    """Each table is a fact table, under its own name."""
    Path("rules.lp").write_text(rules)
    facts = settings.pop("facts", {name: name for name in tables})
    chosen = SolveSettings(uses="solve", program="rules.lp", facts=facts, **settings)
    listener = listener or Listener()
    context = StageContext("run", "solve", "cpu", listener, run_chain)
    result = KIND.run(chosen, tables, context)
    trace = [row for _, row in context.rows]
    return Solved(dict(result.tables), result.detail, listener.warnings, trace)


def by_both(rules, tables, stored=False, by_rows=True, **settings):
    """Returns what the row engine found, having checked that it is all as the general engine's."""
    expected = solved(rules, tables, engine="kernel", **settings)
    given = {name: on_disk(own, name) for name, own in tables.items()} if stored else tables
    found = solved(rules, given, **settings)
    assert found.answer.rows or not by_rows
    assert list(found.tables) == list(expected.tables)
    for own, other in zip(found.tables.values(), expected.tables.values(), strict=True):
        assert own.schema == other.schema, (own.schema, other.schema)
        assert own.to_pylist() == other.to_pylist(), (own.to_pydict(), other.to_pydict())
        assert (own.schema.metadata or {}) == (other.schema.metadata or {})
    assert found.warnings == expected.warnings, (found.warnings, expected.warnings)
    assert found.answer.named_views() == expected.answer.named_views()
    assert list(answer_lines(found.answer)) == list(answer_lines(expected.answer))
    return found
