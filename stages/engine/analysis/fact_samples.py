"""Thins out a program's facts to a few of each type, so that masses of them need no analysis."""

import dataclasses
import re
from collections.abc import Collection, Iterable, Iterator, Sequence

from ..core.names import IDENTIFIER, Constant
from ..language.source import Source, read_out
from ..language.tokens import STRING
from ..language.tree import PlainFacts, Rule, Statement, Unread, variables_in
from ..language.values import spell
from .value_flow import leaves
from .written_forms import QUOTED_NUMBER

_QUOTED_DATE = r'"\d{4}-\d\d-\d\d[^"]*+"'
_CELLS = r'(?:[^"()]*+"[^"\\]*+")*?[^"()]*+'
_FACT = re.compile(rf'\S(?>[^".]++|{STRING})*+\.')
_CELL = re.compile(rf"(?<=[(,])\s*+(?:{STRING}|-?[\d.]++|{IDENTIFIER})")
_LONG_STRETCH = 20_000


def sampled(sources: Sequence[Source], given: Iterable[str], keeps_types: bool) -> list[Source]:
    """If `keeps_types`, nothing is dropped that could change where a decimal goes.

    `given` has the names of the constants that are defined outside the files.
    """
    if keeps_types:
        sources = [dataclasses.replace(s, statements=[*read_out(s.statements)]) for s in sources]
    rules = [s for source in sources for s in source.statements if isinstance(s, Rule)]
    rules = [rule for rule in rules if not _is_fact(rule)]
    names = sorted({literal.atom.name for rule in rules for literal in rule.literals()})
    heads = (head.atom for rule in rules for head in rule.heads if variables_in(head.atom))
    # A constant in a head, as `age` in `has(P,age,A)`, tells the values beside it apart.
    labels = {spell(leaf) for at in heads for _, leaf in leaves(at) if isinstance(leaf, Constant)}
    defined = {found.name for source in sources for found in source.declared("#const")} | {*given}
    if keeps_types and labels & defined:
        return list(sources)
    kept, shapes = labels | defined, set[str]()

    def is_new(fact: str) -> bool:
        count = len(shapes)
        shapes.add(_CELL.sub(lambda cell: _shape(cell[0].lstrip(), kept), fact))
        return len(shapes) > count

    def sample(found: Statement) -> Iterator[Statement]:
        file, start, end = found.place[:3]
        is_short = end - start < _LONG_STRETCH
        if isinstance(found, PlainFacts):
            if is_short or (keeps_types and any(file.text.find(k, start, end) >= 0 for k in kept)):
                facts = (fact for fact in _FACT.finditer(file.text, start, end) if is_new(fact[0]))
            else:
                facts = _first_facts(found, names)
            yield from (
                PlainFacts(found.place._replace(start=f.start(), end=f.end())) for f in facts
            )
        elif isinstance(found, Unread):
            yield from [found] * is_short
        elif not (isinstance(found, Rule) and _is_fact(found)) or is_new(file.text[start:end]):
            yield found

    return [
        dataclasses.replace(
            source, statements=[s for old in source.statements for s in sample(old)]
        )
        for source in sources
    ]


def _is_fact(rule: Rule) -> bool:
    is_plain = not rule.body and not rule.directive and rule.is_definite
    return is_plain and all(isinstance(term, Constant) for term in rule.heads[0].atom.arguments)


def _shape(cell: str, kept: Collection[str]) -> str:
    """Returns the same for all cells of one type, unless they are to be kept apart."""
    if cell in kept:
        return cell
    if cell[0] == '"':
        is_number = re.fullmatch(QUOTED_NUMBER, cell)
        return '"-"' if re.fullmatch(_QUOTED_DATE, cell) else '"0"' if is_number else '""'
    return "." if "." in cell else "#" if cell[0] == "-" or cell[0].isdigit() else "_"


def _first_facts(facts: PlainFacts, names: Sequence[str]) -> Iterator[re.Match[str]]:
    """For each predicate its first fact, and the first with a quoted number, or with a date."""
    file, start, end = facts.place[:3]
    wanted = (QUOTED_NUMBER, _QUOTED_DATE)
    held = [cell for cell in wanted if re.compile(cell).search(file.text, start, end)]
    for name in map(re.escape, names):
        for cell in ("", *held):
            pattern = re.compile(rf"{name}(?<![^\s.]{name})\({_CELLS}{cell}{_CELLS}\)\.")
            if fact := pattern.search(file.text, start, end):
                yield fact
