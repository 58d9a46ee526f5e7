"""Makes one program of a `solve` stage's own and those that it solves along."""

import dataclasses
import functools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from ...schemas.errors import InputError
from ..engine.analysis.held_values import HeldValues
from ..engine.answers.answer import table_names
from ..engine.core.names import HIDDEN, Signature, atom_text, variables
from ..engine.language.source import Source, read_out
from ..engine.language.tree import Declaration, Function, Pool, Rule, Statement
from ..tables.description import snake_case
from .forms import short_form
from .names import Names
from .passing import Passage, shown_atom, shown_name
from .plan import Plan, Supply, Use
from .programs import (
    StageProgram,
    argument_lists,
    predicates_of,
    with_atoms,
    with_constants,
    written,
)

if TYPE_CHECKING:
    from ..engine.language.sql.script import Definition


class Joining:
    """Rewrites each program so that it reads its tables where the joined program has them."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.names = plan, Names(plan)
        self.sources: dict[StageProgram, list[Source]] = {}
        self._linked: dict[tuple[StageProgram, Signature], str] = {}
        """The predicates that stand for those of a table, in an earlier program."""
        self._links: list[str] = []
        self._passages: dict[Supply, Passage] = {}
        self._held = functools.cache(self._held_values)
        for program in plan.programs:
            uses = [use for use in plan.uses if use.program is program]
            self._link(program, uses)
            self.sources[program] = [self._source(program, own, uses) for own in program.sources]

    def added(self) -> list[Source]:
        """Returns the rules and the views that lead from one program to the next."""
        sources = [written("tables", "\n".join(self._links))] if self._links else []
        for supply, passage in self._passages.items():
            if passage.rules:
                sources.append(written(supply.doubts.name, "\n".join(passage.rules)))
            if passage.views:
                from .views import unpublished

                text = "\n".join(passage.views)
                sources.append(
                    unpublished(written(supply.doubts.name, text, ".sql", supply.advice))
                )
        return sources

    def _passage(self, supply: Supply) -> Passage:
        if supply not in self._passages:
            self._passages[supply] = Passage(supply, self.names, self._name_of, self._held)
        return self._passages[supply]

    def _held_values(self, _program: StageProgram) -> HeldValues:
        """Follows values through all that has been written by the time that a program is."""
        sources = [own for some in self.sources.values() for own in some] + self.added()
        tables = {given.name: given.table for given in self.names.tables.values()}
        return HeldValues([source for source in sources if not source.sql], tables, {})

    def _name_of(self, program: StageProgram, signature: Signature) -> str:
        return self._linked.get((program, signature)) or self.names.of(program, signature.name)

    def _link(self, program: StageProgram, uses: Sequence[Use]) -> None:
        """Gives a program the predicates that it reads alike in all its rules."""
        feeders: dict[Signature, Use] = {}
        for use in uses:
            for signature, columns in _whole_predicates(use).items():
                if (first := feeders.setdefault(signature, use)) is not use:
                    if first.supply is use.supply or first.name == use.name:
                        continue
                    raise InputError(
                        f"`{signature}` would be fed both by `{first.supply.doubts.name}` and by "
                        f"`{use.supply.doubts.name}`. Give one table's stage a `prefix:`, which "
                        "goes before its predicates' names.",
                        ("facts", use.name),
                    )
                source = self._passage(use.supply).predicate(tuple(columns))
                if program is not self.plan.own and signature not in program.derived:
                    self._linked[program, signature] = source
                elif source != (name := self.names.of(program, signature.name)):
                    own = variables(signature.arity)
                    self._links.append(f"{atom_text(name, own)} :- {atom_text(source, own)}.")

    def _source(self, program: StageProgram, source: Source, uses: Sequence[Use]) -> Source:
        if source.sql:
            from .views import with_views

            return with_views(
                source, [self._view(program, v, uses) for v in source.sql.definitions]
            )
        by_row: dict[Rule, list[Use]] = defaultdict(list)
        for use in uses:
            if Signature(use.name, len(_headers(use))) not in program.derived:
                for rule in use.rules or ():
                    by_row[rule].append(use)
        if program is self.plan.own:
            statements = [
                self._rule(program, found, by_row[found])
                if isinstance(found, Rule) and found in by_row
                else found
                for found in source.statements
            ]
            return dataclasses.replace(source, statements=statements)
        defined = (found.name for own in program.sources for found in own.declared("#const"))
        constants = {name: self.names.of(program, f"constant {name}") for name in defined}
        statements = [
            with_constants(found, constants) for found in self._earlier(program, source, by_row)
        ]
        notes = source.xlog and source.xlog._replace(
            semantics=None, declarations=[], uses=[], queried=[], modal_heads={}
        )
        return dataclasses.replace(source, statements=statements, xlog=notes)

    def _earlier(
        self, program: StageProgram, source: Source, by_row: Mapping[Rule, list[Use]]
    ) -> Iterator[Statement]:
        """Yields an earlier stage's statements under their new names. They show nothing."""
        for found in read_out(source.statements, facts=True):
            if isinstance(found, Declaration):
                if found.directive == "#const":
                    yield found
                elif found.signature and found.directive in ("#defined", "#show"):
                    signature = found.signature._replace(
                        name=self._name_of(program, found.signature)
                    )
                    yield Declaration("#defined", found.place, signature)
            elif isinstance(found, Rule) and found.directive not in ("#project", "#heuristic"):
                rule = self._rule(program, found, by_row.get(found, ()))
                if atom := shown_atom(rule):
                    name = self.names.of(program, shown_name(atom.signatures[0]))
                    yield Rule(dataclasses.replace(atom, name=name), rule.body, rule.place)
                elif rule.directive != "#show":
                    yield rule

    def _rule(self, program: StageProgram, rule: Rule, uses: Sequence[Use]) -> Rule:
        def changed(atom: Function) -> Function:
            lists = argument_lists(atom)
            for use in uses:
                headers = _headers(use)
                if atom.name != use.name or any(len(own) != len(headers) for own in lists):
                    continue
                kept = range(len(headers))
                if use.supply.program and use.rules:
                    # A cell that is NULL gives no atom, so one that is not read is left out.
                    kept = [at for at in kept if headers[at] in use.rules[rule]]
                name = self._passage(use.supply).predicate(tuple(headers[at] for at in kept))
                lists = [tuple(own[at] for at in kept) for own in lists]
                return Function(name, (Pool(tuple(lists)),) if lists[1:] else lists[0], atom.offset)
            if atom.name.startswith(HIDDEN):
                return atom
            return Function(self._name_of(program, atom.signatures[0]), atom.arguments, atom.offset)

        return with_atoms(rule, changed)

    def _view(self, program: StageProgram, view: "Definition", uses: Sequence[Use]) -> "Definition":
        from .views import reads_column

        aliases = {}
        if program is not self.plan.own:
            aliases = self._aliases(program, view)
            view_name = self.names.of(program, snake_case(view.name))
        else:
            view_name = view.name
        for use in (use for use in uses if any(own is view for own in use.views)):
            statuses = use.supply.doubts.statuses
            views = [name for name, holds in statuses.items() if holds == "world_view"]
            has_view = reads_column(view, use.name, views)
            aliases[use.name.lower()] = self._passage(use.supply).relation(
                use.is_without_status, has_view
            )
        return view._replace(name=view_name, aliases=aliases, is_published=program is self.plan.own)

    def _aliases(self, program: StageProgram, view: "Definition") -> dict[str, str]:
        """Returns the new names of an earlier program's predicates and other views."""
        renamed = {s: s._replace(name=self.names.of(program, s.name)) for s in program.derived}
        old, new = table_names(sorted(renamed)), table_names(sorted(renamed.values()))
        aliases = {old[signature].lower(): new[own] for signature, own in renamed.items()}
        others = (own.name for own in program.views if own is not view)
        return aliases | {name.lower(): self.names.of(program, snake_case(name)) for name in others}


def _headers(use: Use) -> list[str]:
    return use.supply.doubts.table.column_names


def _whole_predicates(use: Use) -> dict[Signature, list[str]]:
    """Returns the predicates that a use feeds without a change to the rules that read them."""
    program, name, supply, is_without_status, rules, views = use
    doubts = supply.doubts
    fed = predicates_of(name, _headers(use), doubts.description)
    if views:
        return {}
    if rules is None:
        return {signature: own for signature, own in fed.items() if signature in program.read}
    (long,) = fed
    if is_without_status and not rules and (short := short_form(name, doubts)):
        return {short: doubts.data_columns}
    return fed if not rules or long in program.derived else {}
