"""What spans the xlog files of a program: their declarations, their mode and their symbols."""

from collections.abc import Sequence

from ...core.names import OTHER, OWN_OTHER, Constant, Signature, quoted
from ...core.numbers import Number, decimal_text
from ..places import NOWHERE
from ..source import Source, rules_in
from ..tree import Aggregate, Comparison, Declaration, Rule
from .declarations import TypeDeclaration, XlogNotes, fits


def _notes(sources: Sequence[Source]) -> list[XlogNotes]:
    return [source.xlog for source in sources if source.xlog]


def default_semantics(sources: Sequence[Source]) -> str:
    asked = [notes.semantics for notes in _notes(sources) if notes.semantics]
    for semantics, place in asked:
        if semantics != asked[0][0]:
            raise place.error(f"{asked[0][1].file.path} sets another mode. Keep one.")
    return asked[0][0] if asked else "faeel" if _notes(sources) else "g94"


def symbol_definitions(sources: Sequence[Source], over_tables: bool) -> list[Declaration]:
    """In xlog `a` and `"a"` are one symbol. Where both can meet, each `a` becomes `"a"`."""
    bare = {name for notes in _notes(sources) for name in notes.bare_symbols}
    if not bare:
        return []
    strings = {text for notes in _notes(sources) for text in notes.quoted_symbols}
    defined = {found.name for source in sources for found in source.declared("#const")}
    if over_tables:
        names = bare - {"missing", OTHER}
    else:
        # clingo sorts every constant before every string, so an order needs them all alike.
        names = bare if strings and any(map(_orders, rules_in(sources))) else bare & strings
    values = {name: Constant(name) for name in sorted(names - defined)}
    values[OWN_OTHER] = Constant(OTHER, bare=not over_tables)
    return [Declaration("#const", NOWHERE, None, *pair) for pair in values.items()]


def _orders(rule: Rule) -> bool:
    aggregates = [part for part in (rule.head, *rule.body) if isinstance(part, Aggregate)]
    elements = [*rule.members, *(element for part in aggregates for element in part.elements)]
    parts = [*rule.body, *(part for element in elements for part in element.condition)]
    signs = {sign for part in parts if isinstance(part, Comparison) for sign in part.relations}
    signs |= {sign for part in aggregates for sign in (part.function, *dict(part.guards))}
    return not signs.isdisjoint(["<", "<=", ">", ">=", "#min", "#max"])


def tests_for_blanks(sources: Sequence[Source]) -> bool:
    return any("missing" in notes.bare_symbols for notes in _notes(sources))


class Declarations:
    """The `pred` statements of all the files. Making it refuses any atom that breaks one."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self.by_name: dict[str, dict[int, TypeDeclaration]] = {}
        for found in (found for notes in _notes(sources) for found in notes.declarations):
            arities = self.by_name.setdefault(found.name, {})
            if arities.setdefault(len(found.types), found).types != found.types:
                raise found.place.error(
                    f"{self._quote(found.signature)} differs from this. Keep one."
                )
        for use in (use for notes in _notes(sources) for use in notes.uses):
            if fault := self.fault(use.signature, [[value] for value in use.constants]):
                raise use.place.error(f"{fault[1]}. Mend one of the two.")

    def fault(
        self, signature: Signature, values: Sequence[Sequence[Number | str | None]]
    ) -> tuple[int, str] | None:
        """An argument's position, and what is wrong with it."""
        if not (arities := self.by_name.get(signature.name)):
            return None
        if signature.arity not in arities:
            declared = self._quote(signature._replace(arity=next(iter(arities))))
            return -1, f"`{signature}` has another number of arguments than {declared}"
        for position, type_name in enumerate(arities[signature.arity].types):
            for value in values[position]:
                if value is not None and not fits(value, type_name):
                    shown = quoted(value[:60]) if isinstance(value, str) else decimal_text(value)
                    return position, (
                        f"{shown} is no `{type_name}`, as argument {position + 1} of "
                        f"{self._quote(signature)} must be"
                    )
        return None

    def _quote(self, signature: Signature) -> str:
        found = self.by_name[signature.name][signature.arity]
        return f"`pred {found.name}({', '.join(found.types)})` at {found.place}"
