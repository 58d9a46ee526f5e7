"""What spans the xlog files of a program: their declarations, their mode and their symbols."""

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from .....schemas.errors import InputError
from ...core.names import OTHER, Signature, quoted
from .declarations import OWN_OTHER, Declaration, Translation, fits

if TYPE_CHECKING:
    from ...analysis.columns import Feed
    from ..source import Source


def _translated(sources: "Sequence[Source]") -> "Iterator[tuple[Source, Translation]]":
    """Each xlog file as the user wrote it, so that the translation's offsets count in it."""
    return ((one.as_written(), one.translation) for one in sources if one.translation)


def default_semantics(sources: "Sequence[Source]") -> str:
    asked = [(file, *found.semantics) for file, found in _translated(sources) if found.semantics]
    for file, semantics, offset in asked:
        if semantics != asked[0][1]:
            raise file.error(offset, f"{asked[0][0].path} sets another mode. Keep one.")
    return asked[0][1] if asked else "faeel" if any(_translated(sources)) else "g94"


def symbol_definitions(sources: "Sequence[Source]", over_tables: bool) -> str:
    """In xlog `a` and `"a"` are one symbol. Where both can meet, each `a` becomes `"a"`."""
    bare = {name for _, found in _translated(sources) for name in found.bare_symbols}
    if not bare:
        return ""
    strings = {text for _, found in _translated(sources) for text in found.quoted_symbols}
    defined = {name for one in sources for name in re.findall(r"#const\s+(\w+)", one.skeleton)}
    if over_tables:
        names = bare - {"missing", OTHER}
    else:
        # clingo sorts every constant before every string, so an order needs them all alike.
        orders = any(re.search(r"[<>]|#m(?:in|ax)", one.skeleton) for one in sources)
        names = bare if strings and orders else bare & strings
    own_other = f"#const {OWN_OTHER}={quoted(OTHER) if over_tables else OTHER}."
    return own_other + "".join(f"#const {name}={quoted(name)}." for name in sorted(names - defined))


def tests_for_blanks(sources: "Sequence[Source]") -> bool:
    return any("missing" in found.bare_symbols for _, found in _translated(sources))


class Declarations:
    def __init__(self, sources: "Sequence[Source]") -> None:
        self._sources = sources
        self._by_name: dict[str, dict[int, tuple[Source, Declaration]]] = {}
        for file, found in _translated(sources):
            for one in found.declarations:
                arities = self._by_name.setdefault(one.name, {})
                if arities.setdefault(len(one.types), (file, one))[1].types != one.types:
                    raise file.error(
                        one.offset, f"{self._quote(one.signature)} differs from this. Keep one."
                    )

    def check_rules(self) -> None:
        for file, found in _translated(self._sources):
            for use in found.uses:
                if fault := self._fault(use.signature, [[one] for one in use.constants]):
                    raise file.error(use.offset, f"{fault[1]}. Mend one of the two.")

    def check_tables(self, feeds: "Sequence[Feed]") -> None:
        for feed in feeds:
            if feed.signature.name not in self._by_name:
                continue
            samples = [column.samples() for column in feed.columns]
            if fault := self._fault(feed.signature, samples):
                column = feed.columns[fault[0]]
                raise InputError(
                    f"Column `{column.name}` of {column.description.source}: {fault[1]}. "
                    "Mend the declaration, or the column's `type` or `scale`.",
                    ("facts", feed.table),
                )

    def _fault(
        self, signature: Signature, values: Sequence[Sequence[int | str | None]]
    ) -> tuple[int, str] | None:
        """An argument's position, and what is wrong with it."""
        if not (arities := self._by_name.get(signature.name)):
            return None
        if signature.arity not in arities:
            declared = self._quote(signature._replace(arity=next(iter(arities))))
            return -1, f"`{signature}` has another number of arguments than {declared}"
        for position, type_name in enumerate(arities[signature.arity][1].types):
            for value in values[position]:
                if value is not None and not fits(value, type_name):
                    shown = quoted(value[:60]) if isinstance(value, str) else value
                    return position, (
                        f"{shown} is no `{type_name}`, as argument {position + 1} of "
                        f"{self._quote(signature)} must be"
                    )
        return None

    def _quote(self, signature: Signature) -> str:
        file, one = self._by_name[signature.name][signature.arity]
        return f"`pred {one.name}({', '.join(one.types)})` at {file.place(one.offset)}"
