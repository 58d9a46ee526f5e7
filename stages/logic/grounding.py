"""Takes rules and tables to a ground program."""

import itertools
from collections.abc import Collection, Mapping, Sequence

import pyarrow as pa

from ...schemas.solve_settings import SolveSettings
from ..context import StageContext
from ..planner.engines import Engines
from ..planner.layers import world_views
from .answer import Answer
from .grounder import Grounder, GroundProgram
from .lower_layer import settled_bridges
from .names import HIDDEN, Signature, atom_text, variables
from .source import Source
from .staging import find_staging


def ground_program(
    settings: SolveSettings,
    sources: Sequence[Source],
    semantics: str,
    tables: Mapping[str, pa.Table],
    engines: Engines,
    context: StageContext,
) -> GroundProgram:
    has_layers = semantics in ("g94", "faeel")
    if tables:
        from . import facts  # Arrow's compute functions are slow to import

        unknown = facts.predicates_with_unknowns(tables)
        staging = find_staging(sources, unknown) if has_layers else None
        grounder = Grounder(sources, settings.constants, semantics, staging, over_tables=True)
        engines.progress("turning rows into facts")
        rows = _add_tables(grounder, tables, context)
    else:
        staging = find_staging(sources, ()) if has_layers else None
        grounder, rows = Grounder(sources, settings.constants, semantics, staging), []

    if staging and grounder.late:
        below = list(staging.lower.values())
        lower = Grounder(below, settings.constants, semantics, over_tables=bool(tables))
        for statements in (*rows, *(f"#show {signature}." for _, signature in grounder.late)):
            lower.add(statements)
        # Its warnings come again with the whole program.
        ground = lower.ground(lambda _warning: None, engines.progress)
        engines.trace_ground_program(ground.program, semantics)
        views = list(itertools.islice(world_views(ground.program, engines), 2))
        if len(views) < 2:
            grounder.add(settled_bridges(Answer(ground, views, False), grounder.late))
    return grounder.ground(context.warn, engines.progress)


def _add_tables(
    grounder: Grounder, tables: Mapping[str, pa.Table], context: StageContext
) -> list[str]:
    from .clauses import read_clauses
    from .fact_text import statements
    from .facts import offered_signatures, table_facts
    from .widths import require_32_bits

    grounder.table_signatures = offered_signatures(tables)
    given = table_facts(grounder, tables, context)
    require_32_bits(grounder, tables, lambda _source, _offset: True)
    derived = dict.fromkeys(a.signature for clause in read_clauses(grounder) for a in clause.heads)
    rows = []
    for facts in given:
        name, terms = facts.signature.name, variables(facts.signature.arity)
        if facts.signature in derived:
            # The rows keep a predicate of their own, or the rules could stand in for a blank.
            name = f"{HIDDEN}row_{name}"
            rows.append(f"{atom_text(facts.signature.name, terms)} :- {atom_text(name, terms)}.")
        rows += statements(facts, name)
    for text in rows:
        grounder.add(text)
    if grounder.shown_signatures is None:
        grounder.shown_signatures = [one for one in derived if not one.name.startswith(HIDDEN)]
        fed = {facts.signature for facts in given}
        grounder.add(_show_all_but_rows(grounder.shown_signatures, fed))
    return rows


def _show_all_but_rows(shown: Sequence[Signature], fed: Collection[Signature]) -> str:
    statements = ["#show."]
    for signature in shown:
        atom = atom_text(signature.name, variables(signature.arity))
        if signature in fed:
            statements.append(f"#show {atom} : {atom}, not {HIDDEN}row_{atom}.")
        else:
            statements.append(f"#show {signature}.")
    return "".join(statements)
