"""Finds the spans of the atoms that a program states outright, of which there can be millions."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ...core.names import Constant, Signature
from ...language.source import read_out
from ...language.tree import Function, PlainFacts, Rule, Statement, Term
from .spans import TEXT, Span, between, hull, span_of

_FEW_FACTS = 4000
"""So many characters of facts take less time to parse than the native reader takes to import."""


def stated_spans(
    statements: Sequence[Statement], constants: Mapping[str, Term]
) -> Iterator[tuple[Signature, list[Span]]]:
    """Takes plain facts, and rules whose heads have no variable or arithmetic."""
    defined = {name: span_of(value, {}) for name, value in constants.items()}
    rules = [found for found in statements if isinstance(found, Rule)]
    facts = [found for found in statements if isinstance(found, PlainFacts)]
    if sum(place.end - place.start for (place,) in facts) > _FEW_FACTS:
        yield from _of_many_facts(facts, defined)
    else:
        rules += (fact for fact in read_out(facts, facts=True) if isinstance(fact, Rule))
    rows = defaultdict(list)
    for rule in rules:
        for atom, _ in rule.heads:
            rows[atom.signature].append(atom.arguments)
    for signature, arguments in rows.items():
        yield signature, [_of_terms(column, defined) for column in zip(*arguments, strict=True)]


def _of_terms(level: Sequence[Term], defined: Mapping[str, Span]) -> Span:
    """Goes down all the terms at once. Only those at the top can be names that are defined."""
    spans, depth = [], 0
    while level:
        leaves = {(term.value, term.bare) for term in level if isinstance(term, Constant)}
        if integers := [value for value, _ in leaves if isinstance(value, int)]:
            spans.append(between(min(integers), max(integers)))
        texts = ((value, bare) for value, bare in leaves if isinstance(value, str))
        spans += {defined.get(value, TEXT) if bare else TEXT for value, bare in texts}
        if compounds := [term for term in level if isinstance(term, Function)]:
            spans.append(TEXT._replace(depth=(depth := depth + 1)))
        level = [argument for term in compounds for argument in term.arguments]
    return hull(spans)


def _of_many_facts(
    facts: Sequence[PlainFacts], defined: Mapping[str, Span]
) -> Iterator[tuple[Signature, list[Span]]]:
    from ...joins.inputs import CONSTANT, INTEGER, STRING, read_plain_facts  # slow to import

    read = read_plain_facts(facts)
    names, numbers = read.constants.dictionary(in_order=False)
    defined_at = {at: defined[name] for at, name in enumerate(names.strings()) if name in defined}
    for signature, (cells, kinds) in read.rows.items():
        spans = []
        for column, own in zip(cells.T, kinds.T, strict=True):
            named = numbers[column[own == CONSTANT]]
            found = [span for at, span in defined_at.items() if at in named]
            if STRING in own or not np.isin(named, list(defined_at)).all():
                found.append(TEXT)
            if len(integers := column[own == INTEGER]):
                found.append(between(int(integers.min()), int(integers.max())))
            spans.append(hull(found))
        yield signature, spans
