"""Tells from a program's text, quickly and with no heavy import, whether it needs typing."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

import pyarrow as pa

from ..language.source import Source
from ..language.tree import Literal, Operation, Rule, Unread

if TYPE_CHECKING:
    from .surveys import SeenTable

QUOTED_NUMBER = r'"[-+]?\d[-\d.: T]*+"'
"""A string that is a number or a date."""
_DECIMAL = re.compile(r"\d(\.\d|[eE][-+]?\d)|@[a-z]")
_TIME = re.compile(r'"\d{4}-\d\d-\d\d[T ]\d')


def needs_typing(
    sources: Sequence[Source], tables: Mapping[str, "SeenTable"], given: Collection[str]
) -> bool:
    """`given` has the values of the constants that are defined outside the files."""
    if not tables:
        has_types = has_decimals(sources, given) or _quotes_numbers(sources, given)
        return has_types and _calculates(sources)
    has_dates = any(
        pa.types.is_date(cell.type) for table in tables.values() for cell in table.schema
    )
    spans_dates = has_dates and any(_writes(source, r"\.\.", [".."]) for source in sources)
    return divides(sources) or spans_dates or has_times(sources) or _asks_cells(sources)


def has_decimals(sources: Sequence[Source], given: Iterable[str]) -> bool:
    return any(source.file.has_decimals for source in sources) or any(map(_DECIMAL.search, given))


def has_times(sources: Sequence[Source]) -> bool:
    return any(_TIME.search(source.file.text) for source in sources)


def divides(sources: Sequence[Source]) -> bool:
    """Whether a rule has a `/` or a `**`."""
    written = (source for source in sources if not source.file.is_query)
    return any(_writes(source, r"/|\*\*", ("/", "**")) for source in written)


def _writes(source: Source, pattern: str, signs: Collection[str]) -> bool:
    """Whether a rule has one of these signs. `pattern` finds them in text."""
    search, text = re.compile(pattern).search, source.file.text
    return any(
        search(text, found.place.start, found.place.end)
        and (
            isinstance(found, Unread)
            or any(isinstance(term, Operation) and term.sign in signs for term in found.terms())
        )
        for found in source.statements
        if isinstance(found, Rule | Unread)
    )


def _asks_cells(sources: Sequence[Source]) -> bool:
    """Whether braces ask about an atom with a key and a value, that no rule derives."""
    rules = [rule for source in sources for rule in source.statements if isinstance(rule, Rule)]
    asked = {
        part.atom.name
        for rule in rules
        for part in rule.body
        if isinstance(part, Literal) and part.modality and part.atom.arguments[1:]
    }
    return bool(asked and asked - {head.atom.name for rule in rules for head in rule.heads})


def _quotes_numbers(sources: Sequence[Source], given: Iterable[str]) -> bool:
    """Whether a date, or a string that looks like a number, stands anywhere."""
    quoted, bare = re.compile(QUOTED_NUMBER).search, re.compile(r"-(?<=\d{4}-)\d\d-\d\d").search
    texts = [source.file.text for source in sources]
    return any(quoted(text) or bare(text) for text in (*texts, *given))


def computes(sources: Sequence[Source]) -> bool:
    return any(source.file.has_arithmetic for source in sources)


def _calculates(sources: Sequence[Source]) -> bool:
    """Whether anything may be ordered or computed with."""
    search = re.compile(r"[<>]|#sum|#min|#max").search
    return computes(sources) or any(
        search(source.file.text, found.place.start, found.place.end)
        for source in sources
        for found in source.statements
        if isinstance(found, Rule | Unread)
    )
