"""Takes rules and tables to a ground program, by the join engine, by clingo, or by both.

Where `language/staging.py` finds a lower layer that is worth it, that is solved first, and reaches
the rest of the program as facts.
"""

import itertools
from collections.abc import Collection, Sequence

from ...schemas.settings.solve import SolveOptions
from ...schemas.traces.joins import JoinRow
from .answers.answer import Answer, publishable
from .core.ground_program import GroundProgram
from .core.names import EXACT_VALUE, SETTLED, Signature, bridge_name
from .grounding.choice import why_all_to_clingo
from .grounding.job import Job
from .language.rules import Rules
from .language.source import Source
from .language.staging import find_staging
from .solving.engines import Engines
from .solving.layers import world_views


def rules_to_ground(
    sources: Sequence[Source],
    options: SolveOptions,
    semantics: str,
    unknown_cells: Collection[str] | None,
    check: bool,
) -> Rules:
    """`unknown_cells` names the tables' uncertain predicates. It is None if there is no table."""
    is_split = semantics in ("g94", "faeel")
    staging = find_staging(sources, unknown_cells or ()) if is_split else None
    return Rules(sources, options.constants, semantics, staging, unknown_cells is not None, check)


def ground_program(rules: Rules, job: Job, engines: Engines, has_suspects: bool) -> GroundProgram:
    """`has_suspects` says that the fillings will be checked, for which the blanks are watched."""
    options, semantics, staging = job.options, rules.semantics, rules.staging
    over_tables = job.offered is not None
    if staging and (late := rules.bridged.late) and not options.decisive_blanks:
        rules.check()
        lower = Rules(staging.lower, options.constants, semantics, None, over_tables, check=False)
        lower.shown_signatures = sorted({signature for _, signature in late})
        lower.add("".join(f"#show {signature}." for signature in lower.shown_signatures))
        # Its warnings, and its refusals, come again with the whole program.
        ground = _ground(lower, job._replace(warn=lambda _warning: None), is_whole=False)
        if _has_exact_names(ground):
            engines.trace_ground_program(ground.program, semantics)
            views = list(itertools.islice(world_views(ground.program, engines), 2))
            if len(views) < 2:
                rules.add(_settled_bridges(Answer(ground, views, False), late))
    job = job._replace(watches_blanks=options.decisive_blanks or has_suspects)
    return publishable(_ground(rules, job, is_whole=True), job.memory)


def _has_exact_names(ground: GroundProgram) -> bool:
    """Whether each shown atom can be read back from its name. That of a decimal is rounded."""
    if (exact := ground.exact) is None:
        return True
    columns = (column for shown in ground.columns for column in shown.arguments)
    return EXACT_VALUE.encode() not in ground.named.text.tobytes() and not any(
        exact.holds(column).any() for column in columns
    )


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
    from .grounding.grounder import ColumnarPart, Grounder  # the row engine needs no grounder

    grounder = Grounder(rules, rules.statements)
    for source in rules.sources:
        job.observer.trace(JoinRow.of_clingo("(every rule)", str(source.path), reason))
    flat = grounder.ground(job, ColumnarPart, lambda _place: True)
    for warning in grounder.warnings(grounder.defined):
        job.warn(warning)
    if rules.shown_signatures is None:
        return GroundProgram(flat.program, flat.named, [], grounder.signatures, flat.bridges, [])
    return GroundProgram(flat.program, flat.named, [], rules.shown_signatures, None, [])
