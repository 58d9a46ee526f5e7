"""Solves a program that has tables: checks it, divides it, and gives each engine its share."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import pyarrow as pa

from ...schemas.settings.solve import SolveOptions
from ..tables.stored import AnyTable, in_memory
from .analysis.analysis import Analysis, feeds_for
from .analysis.facts import check_tables, facts_of
from .analysis.result_units import result_units
from .analysis.surveys import seen_by
from .analysis.typed_rules import typed_sources
from .answers.answer import Answer
from .answers.stage_inputs import StageInputs, sums_negative_cells
from .core.observer import Listener, Observer
from .empty_extremes import warnings_of_empty_groups
from .evidence.suspects import Suspect, find_suspects
from .excerpts import with_every_rule_read
from .general import Interrupted, Problem, TimeLimitError, solve_problem
from .language.source import Source
from .language.xlog.checks import default_semantics
from .solving.engines import Engines, Limits
from .solving.views import Deadline
from .staged_grounding import rules_to_ground

if TYPE_CHECKING:
    from .batches.byproducts import NewByproduct
    from .dividing import Plan


def analyse(
    sources: Sequence[Source], tables: Mapping[str, AnyTable], options: SolveOptions
) -> Analysis:
    semantics = options.semantics or default_semantics(sources)
    seen = seen_by(sources, tables)
    sources = with_every_rule_read(typed_sources(sources, seen, options.constants))
    feeds = feeds_for(sources, seen)
    unknown = {feed.signature.name for feed in feeds if feed.is_uncertain}
    rules = rules_to_ground(sources, options, semantics, unknown, check=True)
    return Analysis(rules, feeds, options)


def place(
    analysis: Analysis,
    tables: Mapping[str, AnyTable],
    options: SolveOptions,
    observer: Observer,
    engines: Engines,
) -> "Plan | None":
    """Divides the program, and traces how. Returns None if the general engine was asked for."""
    if options.engine not in ("auto", "rows") or engines.limits.grounder != "auto":
        return None
    if options.weighed_keys is not None:  # Only the general engine keeps a ground program.
        return None
    from .dividing import divide
    from .placements import refusal

    plan = divide(analysis, tables, options, observer, engines)
    for row in plan.placements:
        observer.trace(row)
    if options.engine == "rows" and plan.obstacles:
        raise refusal(plan.obstacles)
    return plan


def solve_over_tables(
    sources: Sequence[Source],
    tables: Mapping[str, AnyTable],
    options: SolveOptions,
    observer: Observer,
    engines: Engines,
    inputs: StageInputs | None,
    byproducts: Sequence["NewByproduct"],
) -> Answer:
    engines.progress("checking the rules against the tables")
    if options.engine not in ("auto", "rows"):
        tables = {name: in_memory(table) for name, table in tables.items()}
    analysis = analyse(sources, tables, options)
    check_tables(analysis, observer)
    plan = place(analysis, tables, options, observer, engines)
    if plan and plan.division:
        return _solve_divided(
            analysis, plan, tables, options, observer, engines, inputs, byproducts
        )
    if any(feed.columns[0].whole for feed in analysis.offered):
        engines.progress("reading the tables")
        tables = {name: in_memory(table) for name, table in tables.items()}
        analysis = analyse(sources, tables, options)
    facts = [facts_of(feed, analysis.domains.get(feed.columns[-1])) for feed in analysis.feeds]
    problem = Problem(
        analysis.rules,
        analysis.offered,
        facts,
        _suspects(analysis, options),
        {name: table for name, table in tables.items() if isinstance(table, pa.Table)},
        result_units(analysis),
        sums_negative_cells(options, inputs),
        analysis.rules.unused_parts(),
    )
    return solve_problem(problem, options, observer, engines)


def warn_of_empty_groups(
    sources: Sequence[Source],
    tables: Mapping[str, AnyTable],
    options: SolveOptions,
    observer: Observer,
    deadline: Deadline,
) -> None:
    def solve(probe: Sequence[Source]) -> Answer:
        plain = SolveOptions(engine="search", evidence=True, world_views=1)
        shared = ("constants", "semantics", "threads", "time_limit", "memory_limit")
        plain = plain.model_copy(update={name: getattr(options, name) for name in shared})
        quiet = Listener(lambda _warning: None, observer.progress)
        return solve_over_tables(
            probe, tables, plain, quiet, Engines(plain, quiet, Limits(), deadline), None, ()
        )

    for warning in warnings_of_empty_groups(sources, tables, solve):
        observer.warn(warning)


def _suspects(analysis: Analysis, options: SolveOptions) -> list[Suspect]:
    return [] if options.evidence else find_suspects(analysis)


def _solve_divided(
    analysis: Analysis,
    plan: "Plan",
    tables: Mapping[str, AnyTable],
    options: SolveOptions,
    observer: Observer,
    engines: Engines,
    inputs: StageInputs | None,
    byproducts: Sequence["NewByproduct"],
) -> Answer:
    from .batches.driver import decide_rows
    from .lookups import as_facts

    division, rest, rules = plan.division, plan.rest, analysis.rules
    assert division
    for warning in plan.undefined:
        observer.warn(warning)
    rows = decide_rows(division, tables, options, observer, engines.deadline, inputs, byproducts)
    if rest is None:
        for warning in rules.unused_parts():
            observer.warn(warning)
        engines.trace_ground_program(None, rules.semantics)
        return Answer.of_rows(rows)

    for name, asked in plan.handed.items():
        rest = rest.stating(as_facts(name, rows.facts[asked], division.kinds[asked.signature]))
    problem = rest.problem(tables, options)._replace(
        suspects=_suspects(analysis, options), units=division.units, warnings=rules.unused_parts()
    )
    try:
        return dataclasses.replace(solve_problem(problem, options, observer, engines), rows=rows)
    except (TimeLimitError, Interrupted) as stop:
        stop.so_far = stop.so_far and dataclasses.replace(stop.so_far, rows=rows)
        raise
