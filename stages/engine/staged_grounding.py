"""Takes rules and tables to a ground program, by the join engine, by clingo, or by both.

Where `language/staging.py` finds a lower layer that is worth it, that is solved first, and reaches
the rest of the program as facts.
"""

import itertools
from collections.abc import Collection, Mapping, Sequence

import pyarrow as pa

from ...schemas.settings.solve import SolveOptions
from ...schemas.traces.joins import JoinRow
from .answers.answer import Answer
from .core.ground_program import GroundProgram
from .core.memory import Memory
from .core.names import SETTLED, Signature, bridge_name
from .core.observer import Observer
from .grounding.choice import why_all_to_clingo
from .grounding.grounder import ColumnarPart, Grounder
from .grounding.job import Job
from .language.rules import Rules
from .language.source import Source
from .language.staging import find_staging
from .solving.engines import Engines
from .solving.layers import world_views


def ground_program(
    options: SolveOptions,
    sources: Sequence[Source],
    semantics: str,
    tables: Mapping[str, pa.Table],
    engines: Engines,
    observer: Observer,
) -> GroundProgram:
    memory, grounder = Memory(options.memory_limit), engines.limits.grounder
    job = Job(options, None, [], grounder, observer, memory, engines.progress, observer.warn)
    feeds, over_tables = [], bool(tables)
    if tables:
        from .analysis.analysis import feeds_for  # Arrow's compute functions are slow to import

        feeds = feeds_for(sources, tables)
    unknown = {feed.signature.name for feed in feeds if feed.is_uncertain}
    staging = find_staging(sources, unknown) if semantics in ("g94", "faeel") else None
    rules = Rules(sources, options.constants, semantics, staging, over_tables, check=over_tables)
    if tables:
        from .analysis.analysis import Analysis
        from .analysis.facts import table_facts

        engines.progress("checking the rules against the tables")
        analysis = Analysis(rules, feeds)
        job = job._replace(analysis=analysis, facts=table_facts(analysis, observer))

    if staging and (late := rules.bridged.late) and not options.decisive_blanks:
        rules.check()
        lower = Rules(staging.lower, options.constants, semantics, None, over_tables, check=False)
        lower.shown_signatures = sorted({signature for _, signature in late})
        lower.add("".join(f"#show {signature}." for signature in lower.shown_signatures))
        # Its warnings, and its refusals, come again with the whole program.
        ground = _ground(lower, job._replace(warn=lambda _warning: None), is_whole=False)
        engines.trace_ground_program(ground.program, semantics)
        views = list(itertools.islice(world_views(ground.program, engines), 2))
        if len(views) < 2:
            rules.add(_settled_bridges(Answer(ground, views, False), late))
    ground = _ground(rules, job, is_whole=True)
    for warning in rules.unused_parts():
        observer.warn(warning)
    return ground


def _settled_bridges(lower: Answer, late: Collection[tuple[str, Signature]]) -> str:
    """States a solved layer as facts. If it has no world view, the whole program has none."""
    statements = [f"{SETTLED}."]
    for view in lower.named_views():
        for modality, atoms in (("k", view["known"]), ("m", view["known"] + view["possible"])):
            names = {signature.name for asked, signature in late if asked == modality}
            wanted = (atom for atom in atoms if atom.partition("(")[0] in names)
            statements += [f"{bridge_name(modality, atom, late=True)}." for atom in wanted]
    return "\n".join(statements)


def _ground(rules: Rules, job: Job, is_whole: bool) -> GroundProgram:
    if (reason := why_all_to_clingo(rules, job)) is None:
        from .grounding.columnar import ground_in_columns  # a small program need not load the joins

        return ground_in_columns(rules, job, is_whole)
    grounder = Grounder(rules, rules.statements)
    for source in rules.sources:
        job.observer.trace(JoinRow.of_clingo("(every rule)", str(source.path), reason))
    flat = grounder.ground(job, ColumnarPart(), lambda _place: True)
    for warning in grounder.diagnostics.warnings(grounder.defined):
        job.warn(warning)
    if rules.shown_signatures is None:
        return GroundProgram(flat.program, flat.named, [], grounder.signatures, flat.bridges, [])
    return GroundProgram(flat.program, flat.named, [], rules.shown_signatures, None, [])
