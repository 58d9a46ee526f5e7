"""Puts the joined program together, with only what the stage's own results need of the others."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence

from ...schemas.errors import InputError
from ...schemas.settings.solve import SolveSettings
from ..engine.core.names import Constant, Signature
from ..engine.language.dependencies import Dependencies
from ..engine.language.source import Source
from ..engine.language.tree import Rule
from ..tables.description import ROWS, Description, snake_case
from ..tables.stored import AnyTable
from .dependence import Part, joined_settings, restricting
from .earlier import Upstream, stage_of
from .joining import Joining
from .plan import Plan, cures
from .programs import StageProgram, heads_of, read_by, words_in, written


def assembled(
    sources: Sequence[Source],
    inputs: Mapping[str, AnyTable],
    settings: SolveSettings,
    upstream: Upstream,
) -> tuple[Sequence[Source], Mapping[str, AnyTable], SolveSettings]:
    _require_certain_weights(inputs, settings)
    own = StageProgram("", sources, settings.facts, settings)
    joining = Joining(plan := Plan(own, inputs, upstream))
    given, added = joining.names.tables, joining.added()
    tables = {own.name: own.table for own in given.values()}
    earlier = {program: joining.sources[program] for program in plan.programs[:-1]}
    if not (added or earlier) and tables.keys() == settings.facts.keys():
        return sources, tables, settings
    mine = joining.sources[own]
    others = [source for some in earlier.values() for source in some]
    graph = _graph([*mine, *added, *others])
    limits = restricting(_rules(others))
    needed = graph.below(
        [name for source in mine for name in _read_in(source)]
        + [name for rule in limits for name in _names([*heads_of(rule), *read_by(rule)])]
    )
    earlier = {program: _pruned(some, needed) for program, some in earlier.items()}
    parts = [_part(program, some) for program, some in (*earlier.items(), (own, mine))]
    stages = Dependencies(
        ([use.program.stage], [use.supply.program.stage]) for use in plan.uses if use.supply.program
    )
    needs = {program.stage: stages.below([program.stage]) for program in plan.programs}
    settings = joined_settings(parts, needs, graph)
    others = [source for some in earlier.values() for source in some]
    _require_own_meanings(own, others, tables)

    # An unread table is kept for the hints that it can give, unless it is a result.
    is_own = {u.supply for u in plan.uses if u.program is own and not u.supply.doubts.statuses}
    kept = {
        table.name: table.table
        for supply, table in given.items()
        if supply in is_own or not needed.isdisjoint(_names(table.predicates))
    }
    if not kept and any(source.xlog for source in [*mine, *others]):
        # To xlog, a symbol is text only in a program that has a table.
        kept = {joining.names.fresh("result"): next(iter(inputs.values())).schema.empty_table()}
    # The stage's own rules may now name predicates that their files do not.
    named = {name for rule in _rules(mine) for name in read_by(rule)} - own.read
    defined = written("read", "".join(f"#defined {name}.\n" for name in sorted(named)))
    made = [*_pruned([*added, defined], needed), *others]
    for source in made:
        source.file.stands_for = joining.names.stands_for
    return [*mine, *made, *_shows(own)], kept, settings


def _rules(sources: Sequence[Source]) -> list[Rule]:
    return [rule for source in sources for rule in source.statements if isinstance(rule, Rule)]


def _names(signatures: Iterable[Signature]) -> list[str]:
    return [signature.name.lstrip("-").lower() for signature in signatures]


def _read_in(source: Source) -> list[str]:
    shown = filter(None, source.shown_signatures())
    read = _names([*shown, *(name for rule in _rules([source]) for name in read_by(rule))])
    views = source.sql.definitions if source.sql else ()
    return read + [name for view in views for name in _behind(view.tables)]


def _behind(tables: Sequence[str]) -> list[str]:
    """SQL knows `-p/2` as `neg_p`, or as `neg_p_2` if there is a `-p/1` too."""
    names = [own for name in tables for own in (name, name.removeprefix("neg_"))]
    return names + [name.rstrip("0123456789").removesuffix("_") for name in names]


def _graph(sources: Sequence[Source]) -> Dependencies[str]:
    views = (view for source in sources if source.sql for view in source.sql.definitions)
    return Dependencies(
        [(_names(heads_of(rule)), _names(read_by(rule))) for rule in _rules(sources)]
        + [([view.name.lower()], _behind(view.tables)) for view in views]
    )


def _pruned(sources: Sequence[Source], needed: set[str]) -> list[Source]:
    kept = []
    for source in sources:
        if source.sql:
            from .views import with_views

            views = [view for view in source.sql.definitions if view.name in needed]
            kept += [with_views(source, views)] * bool(views)
            continue
        statements = [
            found
            for found in source.statements
            if not isinstance(found, Rule)
            or not found.heads
            or not needed.isdisjoint(_names(heads_of(found)))
        ]
        source.file.words = set(words_in(statements))  # the file is this solve's own copy
        kept += [dataclasses.replace(source, statements=statements)] * bool(statements)
    return kept


def _part(program: StageProgram, sources: Sequence[Source]) -> Part:
    views = (view for source in sources if source.sql for view in source.sql.definitions)
    return Part(program, _rules(sources), [view.place.text for view in views])


def _shows(own: StageProgram) -> list[Source]:
    """Rules with no `#show` go on showing all that they derive, and nothing of the others'."""
    if any(source.shown_signatures() for source in own.sources):
        return []
    return [written("shown", "#show.\n" + "".join(f"#show {s}.\n" for s in sorted(own.derived)))]


def _require_own_meanings(
    own: StageProgram, others: Sequence[Source], tables: Mapping[str, AnyTable]
) -> None:
    """Refuses what would give a name another meaning than it had in its own stage."""
    defined = {found.name for source in own.sources for found in source.declared("#const")}
    defined |= set(own.settings.constants if own.settings else ())
    for rule in _rules(others) if defined else ():
        for term in (t for t in rule.terms() if isinstance(t, Constant) and t.bare):
            if term.value in defined:
                raise rule.place.error(
                    f"this is solved along with a later stage, whose constant `{term.value}` would "
                    "replace the name here. Rename that constant."
                )
    sources = [source for source in (*own.sources, *others) if not source.sql]
    if len({bool(source.xlog) for source in sources}) > 1:
        for name, table in tables.items():
            if "symbol" in (described := Description.of(table.schema, name)).types.values():
                raise InputError(
                    f"{described.source} has a column of `type: symbol`, which is text to xlog and "
                    "not to `.lp` files, and stages in both are solved together here. Remove the "
                    "`type`, and put the rules' symbols in quotes.",
                    ("facts",),
                )


def _require_certain_weights(inputs: Mapping[str, AnyTable], settings: SolveSettings) -> None:
    """A bound reads a table's cells as they stand, so they must be those of every filling."""
    for name, bound in settings.bounds.items():
        output = settings.outputs.get(bound.table)
        named = {snake_case(column) for column in (*bound.by, bound.column or "")}
        named -= {"", *map(snake_case, output.columns if output else ())}
        for reference, table in inputs.items():
            rests_on = Description.of(table.schema, reference).rests_on
            for column in (own for own in table.column_names if snake_case(own) in named):
                if output and (reason := rests_on.get(column) or rests_on.get(ROWS)):
                    raise InputError(
                        f"The bound `{name}` reads `{column}` from a table, and {reason}. Make "
                        f"`{column}` an argument of `{bound.table}`. "
                        f"Or else: {cures(stage_of(reference))}",
                        ("bounds", name),
                    )
