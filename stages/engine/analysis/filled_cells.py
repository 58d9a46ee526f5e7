"""Lets braces ask whether a cell is known, in a column whose blanks must stay ranges.

A range cannot stand inside braces. But unless rules exclude fillings, only a filled cell is known.
So `&k{income(P,I)}` can ask a hidden predicate that has just those.
"""

import dataclasses
import functools
from collections import Counter
from collections.abc import Collection, Iterable, Iterator

from ..core.names import FILLED, Signature
from ..core.table_facts import Mask
from ..language.dependencies import Dependencies
from ..language.source import Source
from ..language.tree import Function, Literal, Part, Rule, Variable, variables_in
from ..language.values import opposite
from .blank_use import FEW, BlankUse, size_of
from .columns import Column, Feed
from .value_flow import Flow


class FilledColumn(Column):
    """A column whose blanks give no fact."""

    @functools.cached_property
    def absent(self) -> Mask | None:
        return self.stored.is_null().to_numpy(zero_copy_only=False)

    @classmethod
    def of(cls, column: Column) -> "FilledColumn":
        return cls(*(getattr(column, field.name) for field in dataclasses.fields(column)))


def filled_feeds(feeds: Iterable[Feed]) -> Iterator[Feed]:
    """Yields the hidden predicate for each column of a table with a key."""
    for feed in feeds:
        *key, last = feed.columns
        if last.description.key and last.name not in last.description.key:
            signature = feed.signature._replace(name=FILLED + feed.signature.name)
            yield Feed(signature, feed.table, [*key, FilledColumn.of(last)])


def known_by_filled_cells(flow: Flow, uses: BlankUse, feeds: Iterable[Feed]) -> set[Signature]:
    """Returns the predicates for which that is both needed and right."""
    heads = {head.signature for summary in flow.scopes for head in summary.heads}
    reads = {
        s: [read.atom.signature for read in s.literals if not read.modality] for s in flow.scopes
    }
    graph = Dependencies(([head.signature], reads[s]) for s in flow.scopes for head in s.heads)
    excluding = [
        signature
        for summary, signatures in reads.items()
        if summary.is_constraint or summary.choice_guards or summary.rule.directive == "#edge"
        for signature in (*signatures, *(head.signature for head in summary.heads))
    ]
    excluding += [
        signature
        for signature, loop in uses.recursive_reads.items()
        if any((read.element or not read.positive) and not read.modality for read in loop)
    ]
    excluding += [s for s in flow.atoms if Signature(opposite(s.name), s.arity) in flow.atoms]
    doubtful = heads | graph.below(excluding)
    return {
        feed.signature
        for feed in feeds
        if feed.unknown is not None
        and feed.signature not in doubtful
        and _must_stay_ranged(feed.columns[-1], uses)
    }


def _must_stay_ranged(column: Column, uses: BlankUse) -> bool:
    use, ranges = uses.of[column], column.blank_ranges
    if ranges is None or not use.no_range or size_of(column) <= FEW:
        return False
    has_point = any(low is not None and low == high for low, high, *_ in ranges.distinct)
    return not has_point and bool(use.no_classes or use.shown or len(ranges.distinct) > 1)


def asking_filled_cells(source: Source, signatures: Collection[Signature]) -> Source:
    """Rewrites the braces that ask whether a cell of these predicates is known."""
    statements = [
        _rewritten(old, signatures) if isinstance(old, Rule) and old.is_subjective else old
        for old in source.statements
    ]
    return dataclasses.replace(source, statements=statements)


def _rewritten(rule: Rule, signatures: Collection[Signature]) -> Rule:
    def asks(part: Part, modality: str) -> bool:
        return (
            isinstance(part, Literal)
            and part.modality == modality
            and part.atom.signatures == [part.atom.signature]
            and part.atom.signature in signatures
        )

    def with_any_value(atom: Function) -> Function:
        return dataclasses.replace(atom, arguments=(*atom.arguments[:-1], Variable("_")))

    held = [part.atom for part in rule.body if isinstance(part, Literal) and not part.nots]
    body = list(rule.body)
    for at, part in enumerate(body):
        if isinstance(part, Literal) and asks(part, "k"):
            is_held = part.atom in held and "_" not in variables_in(part.atom)
            # If a cell can hold this value and is known, then it is known to hold this value.
            atom = with_any_value(part.atom) if part.nots and is_held else part.atom
            body[at] = part._replace(atom=dataclasses.replace(atom, name=FILLED + atom.name))
    uses = Counter(term for term in rule.with_body(body).terms() if isinstance(term, Variable))
    for at, part in enumerate(body):
        if isinstance(part, Literal) and asks(part, "m") and not part.nots:
            is_unused = uses[part.atom.arguments[-1]] == 1  # pyright: ignore[reportArgumentType]
            body[at] = part._replace(atom=with_any_value(part.atom)) if is_unused else part
    return rule.with_body(body)
