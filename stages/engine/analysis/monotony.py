"""Proves that every answer rises or falls with a column's blanks, so that their two ends suffice.

If an atom holds for some value of a blank, it then holds at one end; and if it fails for some, it
fails at the other. That spares a sum over uncertain or recursive elements all the values between.
"""

import functools
import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from ....schemas.settings.solve import SolveOptions
from ..core.names import Constant, Signature
from ..core.table_facts import Ranges
from ..language.dependencies import Dependencies, reach
from ..language.tree import SHOWN, Aggregate, Comparison, Literal, Part, Term
from ..language.values import opposite
from .blank_use import BlankUse
from .columns import Column, Feed
from .term_types import Types, sign_of
from .value_flow import Flow, Origin, Scope, Unknown, origins_in, unknowns_among

Influence = tuple[Signature | Column, int]
"""A predicate or a column's blanks, with 1 if more of it helps something to hold, or else -1."""

_BOTH = (1, -1)


class Monotony:
    """Follows the direction in which each blank and each predicate pushes those that read it."""

    def __init__(self, flow: Flow, types: Types, uses: BlankUse, feeds: Sequence[Feed]) -> None:
        self._flow, self._types, self._uses, self._feeds = flow, types, uses, feeds

    def ends_suffice(self, ranged: Mapping[Column, Ranges], options: SolveOptions) -> set[Column]:
        """Returns the columns for which that is both proved and worth it."""
        found = {
            column
            for column, ranges in ranged.items()
            if not options.decisive_blanks
            and not any(any(limits[2:]) for limits in ranges.distinct)
            and self._is_only_summed_and_ordered(column)
            and self._has_uncertain_sum(column)
            and self._is_monotone(column)
            and not self._weighs_negatively(column, options)
        }
        # A stand-in for an open end must not meet a blank that can go beyond it.
        while mixed := {column for column in found if not self._met_by(column) <= found}:
            found -= mixed
        return found

    def _is_only_summed_and_ordered(self, column: Column) -> bool:
        use = self._uses.of[column]
        are_sums = all(sign_of(result) == "#sum" for result in use.results)
        return bool(use.results) and are_sums and not (use.shown or use.is_equated)

    def _met_by(self, column: Column) -> set[Column]:
        use = self._uses.of[column]
        return use.partners | set(_blank_columns(self._types.ingredients(use.results)))

    def _has_uncertain_sum(self, column: Column) -> bool:
        summaries = self._flow.scopes
        graph = Dependencies(
            ([head.signature], [read.atom.signature for read in s.literals if not read.modality])
            for s in summaries
            for head in s.heads
        )
        optional = [feed.signature for feed in self._feeds if feed.optional is not None]
        guessed = [head.signature for s in summaries if s.guesses for head in s.heads]
        blank = [feed.signature for feed in self._feeds if feed.is_uncertain]
        # What merely carries the blank is certain, since the blank is one value there.
        carriers = {
            signature
            for signature, values in self._flow.atoms.items()
            if Unknown(column) in origins_in(values)
        }
        uncertain = graph.above(optional + guessed) | (graph.above(blank) - carriers)
        return any(
            read.element and (signature in uncertain or self._uses.recursive_reads.get(signature))
            for result in self._uses.of[column].results
            for read in result.summary.literals
            for signature in [read.atom.signature]
        )

    @functools.cached_property
    def _edges(self) -> list[tuple[Influence, Signature | None]]:
        """Each influence on a rule's head. That is None for a constraint, a choice or the like."""
        edges = []
        for summary, scope in self._flow.scopes.items():
            rule = summary.rule
            # What stands in braces is the same in every belief set, so no bridge is pushed.
            if summary.is_bridge:
                continue
            found = list(self._influences(scope, rule.body))
            if rule.is_definite and rule.directive in ("", "#show"):
                edges += [(influence, rule.heads[0].atom.signature) for influence in found]
                continue
            held = [origin for name in scope.variables for origin in scope.origins(name)]
            sources = [*_blank_columns(held), *(read.atom.signature for read in rule.literals())]
            edges += [((source, sign), None) for source in sources for sign in _BOTH]
        return edges

    def _reached(self, column: Column) -> set[tuple[Signature | Column | None, int]]:
        onwards = defaultdict(list)
        for (source, sign), head in self._edges:
            for direction in _BOTH:
                onwards[source, direction].append((head, direction * sign))
        return reach([(column, 1)], onwards)

    def _is_monotone(self, column: Column) -> bool:
        reached = self._reached(column)
        pushed = {head for head, _ in reached if isinstance(head, Signature)}
        if len(reached) > len(pushed) + 1:  # something is pushed both ways, or is no plain head
            return False
        heads = {head.signature for summary in self._flow.scopes for head in summary.heads}
        graph = Dependencies(([head], [source]) for (source, _), head in self._edges if head)
        return not (
            any(Signature(opposite(name), arity) in heads for name, arity in pushed)
            or any(
                read.modality or not read.positive
                for signature in pushed
                for read in self._uses.recursive_reads.get(signature, ())
            )
            or any(
                sign < 0 and head and head in pushed and graph.level[source] == graph.level[head]
                for (source, sign), head in self._edges
            )
        )

    def _influences(self, scope: Scope, parts: Iterable[Part | None]) -> Iterator[Influence]:
        for part in parts:
            if isinstance(part, Literal):
                yield part.atom.signature, -1 if part.nots == 1 else 1
            elif isinstance(part, Comparison):
                pairs = itertools.pairwise(part.terms)
                for (left, right), relation in zip(pairs, part.relations, strict=True):
                    # Any other equation only copies a blank, or `is_equated` says so.
                    if relation not in "!=" or ".." in (_sign(left), _sign(right)):
                        signs = _signs(relation, part.negated)
                        yield from self._of_term(scope, left, signs)
                        yield from self._of_term(scope, right, [-sign for sign in signs])
            elif part:
                yield from self._of_aggregate(scope, part)

    def _of_term(self, scope: Scope, term: Term, signs: Iterable[int]) -> Iterator[Influence]:
        for place, origins in scope.values(term).items():
            for column in _blank_columns(self._types.ingredients(origins)):
                yield from ((column, sign) for sign in (_BOTH if place.path else signs))

    def _of_aggregate(self, scope: Scope, aggregate: Aggregate) -> Iterator[Influence]:
        total = set[int]()
        for relation, term in aggregate.guards:
            total.update(signs := _signs(relation, aggregate.nots == 1))
            yield from self._of_term(scope, term, [-sign for sign in signs])
        is_sum = aggregate.function in ("#sum", "#sum+")
        total = total if is_sum or aggregate.function == "#count" else set(_BOTH)
        for terms, condition, consequence in aggregate.elements:
            weight = {1}
            if terms and aggregate.function != "#count":
                yield from self._of_term(scope, terms[0], total)
                weight = signs_of_values(scope.origins(terms[0]))
            for source, sign in self._influences(scope, (consequence, *condition)):
                yield from ((source, sign * a * b) for a in total for b in weight)

    def _weighs_negatively(self, column: Column, options: SolveOptions) -> bool:
        """Whether a bound on something that the blanks push may have a weight below zero."""
        if options.weighed_keys is not None:
            return True
        pushed = {head for head, _ in self._reached(column) if isinstance(head, Signature)}
        sums = [bound for bound in options.bounds.values() if bound.column]
        for bound, signature in itertools.product(sums, pushed):
            name, arity = signature
            if name == SHOWN:
                return True
            if bound.table in (name, f"{name}_{arity}"):
                named = options.outputs.get(bound.table)
                names = (named and named.columns) or [f"arg{at + 1}" for at in range(arity)]
                if bound.column not in names:
                    return True
                step = (signature, names.index(bound.column))
                values = self._flow.atoms.get(signature, {}).items()
                held = [o for place, found in values if place.path[:1] == (step,) for o in found]
                if -1 in signs_of_values(held):
                    return True
        return False


def _sign(term: Term) -> str:
    return getattr(term, "sign", "")


def _signs(relation: str, negated: bool) -> Sequence[int]:
    """How a rise of its left side pushes a comparison."""
    return _BOTH if relation in "!=" else [1 if (">" in relation) != negated else -1]


def _blank_columns(origins: Iterable[Origin]) -> list[Column]:
    return [unknown.column for unknown in unknowns_among(origins)]


def signs_of_values(origins: Iterable[Origin]) -> set[int]:
    """Has 1 if one of them can be above zero, and -1 if one can be below."""
    signs = set[int]()
    for origin in origins:
        low = high = None
        if isinstance(origin, Constant):
            low = high = 0 if isinstance(origin.value, str) else origin.value
        elif isinstance(origin, Column):
            low, high = origin.ends or (0, 0)
        elif isinstance(origin, Unknown):
            low, high = origin.column.declared_range[:2]
        signs.update([1] * (high is None or high > 0), [-1] * (low is None or low < 0))
    return signs
