"""Writes the rules and the views that hand an earlier stage's rows to a later one."""

import functools
from collections.abc import Callable, Sequence

import pyarrow as pa

from ...schemas.errors import InputError
from ..engine.analysis.held_values import Held, HeldValues, rules_as_text
from ..engine.answers.answer import table_names
from ..engine.core.names import Constant, Signature, atom_text, variables
from ..engine.language.tree import Function, Rule
from ..tables.description import snake_case
from .names import Names
from .plan import Supply
from .programs import StageProgram

_OR_READ_STATUS = "Or read its `status`, which takes its rows as certain data."


def shown_atom(rule: Rule) -> Function | None:
    """Returns the `p(X)` of `#show p(X) : q(X).`"""
    term = rule.heads[0].atom.arguments[0] if rule.directive == "#show" else None
    if isinstance(term, Constant) and term.bare:
        return Function(str(term.value))
    return term if isinstance(term, Function) and term.name.strip("-") else None


def shown_name(signature: Signature) -> str:
    """Names the predicate that has what `#show` statements with bodies show of another."""
    return f"shown {signature.name}"


class Passage:
    """Makes the predicates and the views through which the programs read one table."""

    def __init__(
        self,
        supply: Supply,
        names: Names,
        renamed: Callable[[StageProgram, Signature], str],
        held: Callable[[StageProgram], HeldValues],
    ) -> None:
        self._supply, self._names, self._renamed, self._held = supply, names, renamed, held
        self._doubts, self._given = supply.doubts, names.tables.get(supply)
        self._output = supply.doubts.name.partition(".")[2]
        self.rules: list[str] = []
        self.views: list[str] = []
        self.predicate = functools.cache(self._predicate)
        self.relation = functools.cache(self._relation)

    def _fresh(self, *words: str) -> str:
        is_whole_row = list(words) == self._doubts.data_columns
        name = self._doubts.name
        return self._names.fresh("_".join([name, *(["row"] if is_whole_row else words)]), name)

    def _predicate(self, columns: tuple[str, ...]) -> str:
        """Returns the name of a predicate that has these columns."""
        statuses, headers = self._doubts.statuses, self._doubts.table.column_names
        if given := self._given:
            if own := [s.name for s, fed in given.predicates.items() if fed == list(columns)]:
                return own[0]
            return self._rule(given.name, headers, columns)
        data = tuple(name for name in columns if name not in statuses)
        if any(statuses.get(name) == "status" for name in columns):
            raise InputError(
                f"`{self._doubts.name}` is solved along, and rules derive its predicate too. "
                "Give the table another name.",
                ("facts",),
            )
        if data != columns:
            return self._rule(self.predicate(data), data, columns)
        if not self._view_of_stage:
            return self._as_text(columns)
        name = self._fresh(*columns)
        selected = ", ".join(map(_quoted, columns)) or "1"
        self.views.append(f"create view {name} as select {selected} from {self._rows};")
        return name if columns else self._rule(name, ["one"], ())

    def _rule(self, source: str, has: Sequence[str], columns: Sequence[str]) -> str:
        """Defines a predicate by another. A column that the other lacks is the world view."""
        name, own = self._fresh(*columns), dict(zip(has, variables(len(has)), strict=True))
        body = atom_text(source, [own[column] if column in columns else "_" for column in has])
        self.rules.append(f"{atom_text(name, [own.get(c, '1') for c in columns])} :- {body}.")
        return name

    def _relation(self, is_without_status: bool, has_world_view: bool) -> str:
        """Returns the name of a table or a view that SQL can read."""
        doubts, program = self._doubts, self._supply.program
        if self._given and not is_without_status:
            return self._given.name
        if program and not program.settings and not doubts.statuses:
            return self._rows
        views = [name for name, holds in doubts.statuses.items() if holds == "world_view"]
        selected = [*map(_quoted, doubts.data_columns)]
        selected += [f"{'1 as ' * bool(program)}{_quoted(n)}" for n in views if has_world_view]
        # In a published result, equal rows are one.
        distinct = "distinct " * bool(program and program.settings and self._view_of_stage)
        name, source = self._fresh("result"), self._given.name if self._given else self._rows
        self.views.append(
            f"create view {name} as select {distinct}{', '.join(selected)} from {source};"
        )
        return name

    @functools.cached_property
    def _view_of_stage(self) -> str | None:
        """The view that made the table, if rules did not."""
        program = self._supply.program
        assert program
        views = (v for v in program.views if not program.settings or v.name == self._output)
        return next((self._names.of(program, snake_case(view.name)) for view in views), None)

    @functools.cached_property
    def _rows(self) -> str:
        """A view of the rows, whose columns are named as the table's are."""
        program, columns = self._supply.program, self._doubts.data_columns
        assert program
        if self._view_of_stage and not program.settings and self._doubts.statuses:
            return self._view_of_stage  # `*` has passed on a status, which is not there now
        source = self._view_of_stage or self._rule(self.predicate(tuple(columns)), columns, columns)
        name, listed = self._fresh("rows"), ", ".join(map(_quoted, columns))
        self.views.append(f"create view {name} ({listed}) as from {source};")
        return name

    def _as_text(self, columns: tuple[str, ...]) -> str:
        """In a result table the constant `low` is the text "low", and it is passed on as that."""
        doubts, program = self._doubts, self._supply.program
        assert program
        data, source = doubts.data_columns, self._shown
        kinds = [doubts.table.schema.field(name).type for name in data]
        is_text = [
            name in columns and pa.types.is_string(k) for name, k in zip(data, kinds, strict=True)
        ]
        held = [Held(None)] * len(data)
        if any(is_text):
            held = self._held(program).of(Signature(source, len(data)))
            held = [
                own._replace(has_others=own.has_others or self._names.has_views) for own in held
            ]
        for name, own in zip(data, held, strict=True):
            if own.obstacle and name in columns:
                raise InputError(
                    f"`{doubts.name}` is solved along, and its `{name}` holds {own.obstacle}, "
                    "which a table has as text. Show plain numbers or strings there. "
                    + _OR_READ_STATUS,
                    ("facts",),
                )
        kept = [data.index(name) for name in columns]
        if list(columns) == data and not any(own.spelt for own in held):
            return source
        self.rules.append(rules_as_text(source, name := self._fresh(*columns), held, kept))
        return name

    @functools.cached_property
    def _shown(self) -> str:
        """The name of the predicate that has the atoms of the result."""
        program, arity = self._supply.program, len(self._doubts.data_columns)
        assert program
        whole, by_terms = shown_by(program)
        found = [
            own
            for own in whole | by_terms
            if own.arity == arity
            and self._output in (plain := table_names([own])[own], f"{plain}_{arity}")
        ]
        if len(found) != 1 or _shows_variables(program):
            raise InputError(
                f"`{self._doubts.name}` is solved along, which takes a predicate that is shown by "
                f"name, as with `#show p/1.` {_OR_READ_STATUS}",
                ("facts",),
            )
        (signature,) = found
        if signature not in by_terms:
            return self._renamed(program, signature)
        name = self._names.of(program, shown_name(signature))
        if signature in whole:
            own = variables(arity)
            body = atom_text(self._renamed(program, signature), own)
            self.rules.append(f"{atom_text(name, own)} :- {body}.")
        return name


def shown_by(program: StageProgram) -> tuple[set[Signature], set[Signature]]:
    """Returns the predicates that are shown whole, and those of which `#show` shows some atoms."""
    atoms = filter(None, map(shown_atom, program.rules))
    by_terms = {signature for atom in atoms for signature in atom.signatures}
    if not any(source.shown_signatures() for source in program.sources):
        return program.derived, by_terms
    declared = {show.signature for source in program.sources for show in source.declared("#show")}
    return {own for own in program.shown if own in declared or own not in by_terms}, by_terms


def _shows_variables(program: StageProgram) -> bool:
    terms = (rule.heads[0].atom.arguments[0] for rule in program.rules if rule.directive == "#show")
    return any(not isinstance(term, Constant | Function) for term in terms)


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
