"""Compiles and solves a query in this process, with the shortcuts and without them."""

from pathlib import Path

from kenflow.flows.runner.chain import run_chain
from kenflow.schemas.settings.solve import SolveOptions
from kenflow.stages.base.context import StageContext
from kenflow.stages.engine.language.source import Source
from kenflow.stages.engine.solve import solve
from kenflow.stages.queries.program import compile_program
from kenflow.stages.queries.results import view_tables
from kenflow.stages.tables.stored import in_memory

from .solving import Listener


def answer(sql, tables, shortcuts=True, rules=None):
    """Returns the status of each row of the last view."""
    sources = [Source.parse(Path("answer.sql"), sql.encode())]
    sources += [Source.parse(Path("rules.lp"), rules.encode())] if rules else []
    context = StageContext("run", "solve", "cpu", Listener(), run_chain)
    program = compile_program(sources, tables, SolveOptions(), context, shortcuts=shortcuts)
    solved = solve(program.sources, program.tables, program.options, context)
    table = in_memory(view_tables(program, solved)[program.views[-1].name])
    rows = zip(*(column.to_pylist() for column in table.columns), strict=True)
    return {row[:-2]: row[-2] for row in rows}


def answer_both_ways(sql, tables):
    found = answer(sql, tables)
    assert found == answer(sql, tables, shortcuts=False)
    return found
