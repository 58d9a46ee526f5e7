"""Takes rules and tables to a ground program, by the columnar engine, by clingo, or by both."""

import itertools
import re
from collections.abc import Mapping, Sequence

import pyarrow as pa

from ...schemas.settings.solve import SolveOptions
from ...schemas.traces.joins import JoinRow
from .answers.answer import Answer
from .core.ground_program import GroundProgram
from .core.memory import Memory
from .core.observer import Observer
from .grounding.grounder import ColumnarPart, Grounder
from .grounding.job import Job
from .language.plain_facts import PlainFacts, take_plain_facts
from .language.rules import Rules
from .language.source import Source
from .language.staging import find_staging, has_certain_rule
from .lower_layer import settled_bridges
from .solving.engines import Engines
from .solving.layers import world_views

# Reading a statement for the columnar engine takes as long as clingo takes to ground fifty.
_MOST_STATEMENTS = 2000
_LARGE_TEXT = 2**17
# Three atoms of several arguments: a join that may be worth the engine's start-up.
_LONG_BODY = re.compile(r":-(?:[^.():&]*\([^.(),]*,[^.()]*\)){3}[^.&{]*\.")
# A rule that only adds to its own atom. Should it never end, the engine can prove that.
_COUNTS_ON = re.compile(r"(?<![\w'])([\w']+)\([^().+-]*[-+][^().]*\)\s*:-\s*\1\([^().]*\)\s*\.")


def ground_program(
    options: SolveOptions,
    sources: Sequence[Source],
    semantics: str,
    tables: Mapping[str, pa.Table],
    engines: Engines,
    observer: Observer,
) -> GroundProgram:
    memory, grounder = Memory(options.memory_limit), engines.limits.grounder
    job = Job(options, tables, [], [], grounder, observer, memory, engines.progress, observer.warn)
    unknown: set[str] = set()
    if tables:
        from .analysis import facts  # Arrow's compute functions are slow to import

        unknown = facts.predicates_with_unknowns(tables)
    staging = find_staging(sources, unknown) if semantics in ("g94", "faeel") else None
    rules = Rules(sources, options.constants, semantics, staging, bool(tables), bool(tables))
    if tables:
        engines.progress("checking the rules against the tables")
        offered = facts.offered_signatures(tables)  # pyright: ignore[reportPossiblyUnboundVariable]
        job = job._replace(facts=facts.table_facts(rules, tables, observer), offered=offered)  # pyright: ignore[reportPossiblyUnboundVariable]

    if staging and rules.late and not options.decisive_blanks:
        if not tables:
            rules.load()
        below = list(staging.lower.values())
        lower = Rules(below, options.constants, semantics, None, bool(tables), check=False)
        lower.shown_signatures = list(dict.fromkeys(signature for _, signature in rules.late))
        lower.add("".join(f"#show {signature}." for signature in lower.shown_signatures))
        # Its warnings, and its refusals, come again with the whole program.
        ground = _ground(lower, job._replace(warn=lambda _warning: None), is_whole=False)
        engines.trace_ground_program(ground.program, semantics)
        views = list(itertools.islice(world_views(ground.program, engines), 2))
        if len(views) < 2:
            rules.add(settled_bridges(Answer(ground, views, False), rules.late))
    ground = _ground(rules, job, is_whole=True)
    for warning in rules.unused_parts():
        observer.warn(warning)
    return ground


def _ground(rules: Rules, job: Job, is_whole: bool) -> GroundProgram:
    plain = [take_plain_facts(file) for file in rules.rewritten]
    if (reason := _why_all_to_clingo(rules, plain, job)) is None:
        from .grounding.columnar import ground_in_columns

        return ground_in_columns(rules, plain, job, is_whole)
    grounder = Grounder(rules)
    for source in rules.sources:
        job.observer.trace(JoinRow.of_clingo("(every rule)", str(source.path), reason))

    def blame() -> "tuple[Source, int] | str":
        from .grounding.growth import likeliest_to_grow

        return likeliest_to_grow(rules.sources)

    flat = grounder.ground(ColumnarPart(), job.tick(blame))
    defined = [signature for signature, has_atoms in grounder.signatures.items() if has_atoms]
    for warning in grounder.diagnostics.warnings(defined):
        job.warn(warning)
    if rules.shown_signatures is None:
        return GroundProgram(flat.program, flat.named, [], [*grounder.signatures], flat.bridges, [])
    return GroundProgram(flat.program, flat.named, [], rules.shown_signatures, None, [])


def _why_all_to_clingo(rules: Rules, plain: Sequence[PlainFacts], job: Job) -> str | None:
    choice = job.grounder
    if job.tables or rules.has_wide_integers or choice == "columns":
        return None
    if choice == "clingo":
        return "clingo's grounder was asked for"
    if sum(facts.other_statements for facts in plain) > _MOST_STATEMENTS:
        return f"no table, and over {_MOST_STATEMENTS:,} statements that are not plain facts"
    if (
        sum(len(source.skeleton) for source in rules.sources) > _LARGE_TEXT
        or any(_LONG_BODY.search(source.skeleton) for source in rules.sources)
        or any(_COUNTS_ON.search(source.skeleton) for source in rules.sources)
        or any(rules.might_pass_32_bits(source.skeleton) for source in rules.sources)
        or has_certain_rule(rules.sources)
    ):
        return None
    return "no table, and every rule with variables is short and rests on a guess"
