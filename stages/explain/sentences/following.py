"""Follows the rules from an atom down to the tables, and builds the claim that it holds.

Every way of deriving an atom either gives an answer or says why it fails, so a claim that is false
has its reason too. What a choice or a loop through `not` leaves open is not followed further.
"""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from ...engine.core.names import Signature
from ...engine.language.tree import Aggregate, Comparison, Head, Literal, Rule
from ..errors import CannotExplainError
from .batch import Batch
from .beliefs import believed, conceivable
from .claims import (
    TRUE,
    Answer,
    Claim,
    Settled,
    Statement,
    Test,
    all_of,
    any_of,
    negated,
    pins,
)
from .expressions import Opaque, Value, is_firm, varies
from .naming import named
from .outcomes import shared_claim
from .program import Move
from .reading import Given, fact_answers, table_answers
from .recursion import Call, Recursion, merged
from .terms import Binding, Instance, Terms, UndefinedTermError, is_as_given
from .totals import aggregate_instances
from .words import Words

_Steps = tuple[tuple[int, Claim], ...]
"""The claims of some parts of a body, with their positions: a reason keeps the written order."""


class Follower:
    """Follows the rules for one batch."""

    def __init__(self, words: Words, count: Callable[[], None]) -> None:
        """`count` is called for each step, so that long work can be reported and stopped."""
        self.words, self.batch, self.program = words, words.batch, words.program
        self.terms, self._count = Terms(self.batch), count
        self._remembered: dict[Any, Any] = {}
        self._recursions: dict[int, Recursion] = {}

    def of_batch(self, batch: Batch) -> "Follower":
        return Follower(Words(self.program, batch), self._count)

    def holds(self, signature: Signature, given: Given, is_outermost: bool = False) -> Claim:
        """Returns the claim that some atom matches."""
        if self.program.level.get(signature) in self.program.recursive:
            return any_of(claim for _, claim in self.answers(signature, given))

        def find(batch: Batch) -> Claim:
            follower = self if batch is self.batch else self.of_batch(batch)
            return any_of(own.claim for own in follower._of(signature, given))

        if is_outermost or signature not in self.program.rules:
            return self.once((signature, given, bool), lambda: find(self.batch))
        shared = functools.partial(shared_claim, self.batch, signature, given, find)
        return self.once((signature, given, bool), shared)

    def answers(self, signature: Signature, given: Given) -> Iterable[Answer]:
        if self.program.level.get(signature) in self.program.recursive:
            return self._of_recursion(signature, given)
        if signature not in self.program.rules:
            return self._of(signature, given)
        return self.once(
            (signature, given),
            lambda: named(self.words, signature, given, merged(self._of(signature, given))),
        )

    def once(self, key: tuple[Any, ...], find: Callable[[], Any]) -> Any:
        is_shared = not any(map(varies, key[1]))
        remembered = self.program.tables.remembered if is_shared else self._remembered
        if (found := remembered.get(key)) is None:
            found = remembered[key] = find()
        return found

    def _of(self, signature: Signature, given: Given) -> Iterator[Answer]:
        if feed := self.program.tables.feeds.get(signature):
            yield from table_answers(self.words, feed, given)
        if signature in self.program.facts:
            yield from fact_answers(self.words, signature, given)
        for rule, head in self.program.rules.get(signature, ()):
            yield from self._by_rule(rule, head, given)

    def _of_recursion(self, signature: Signature, given: Given) -> Iterator[Answer]:
        """A recursion is followed for constants only, so that its calls can be told apart."""
        firm = {at: own for at, own in enumerate(given) if own is not None and is_firm(own)}
        constants = (self.batch.fixed(firm[n]) if n in firm else None for n in range(len(given)))
        call = signature, tuple(constants)
        level, remembered = self.program.level[signature], self.program.tables.remembered
        if call not in remembered and level not in self._recursions:
            self._recursions[level] = Recursion(self._with_constants)
            remembered |= self._recursions[level].solve(call)
            del self._recursions[level]
        found = remembered[call] if call in remembered else self._recursions[level].read(call)
        rest = tuple(None if at in firm else own for at, own in enumerate(given))
        pinned = pins(firm.values())
        for arguments, claim in found:
            if arguments is not None:
                yield self._as_given(arguments, rest, all_of([Settled(True, pinned), claim]))
            else:
                yield Answer(None, Settled(False, [*pinned, *claim.statements]))

    def _with_constants(self, call: Call) -> Iterator[Answer]:
        for arguments, claim in self._of(*call):
            if arguments is not None:
                claim = all_of([claim, Settled(True, pins(filter(is_firm, arguments)))])
                arguments = tuple(self.batch.fixed(v) if is_firm(v) else v for v in arguments)
            yield Answer(arguments, claim)
            if claim.truth and None not in call[1]:
                return

    def _as_given(self, values: tuple[Value, ...], given: Given, claim: Claim) -> Answer:
        pairs = zip(values, given, strict=True)
        tests = (
            is_as_given(self.batch, v, own) for v, own in pairs if own is not None and v is not own
        )
        claim = all_of([claim, *tests])
        return Answer(None if claim.truth is False else values, claim)

    def _by_rule(self, rule: Rule, head: Head, given: Given) -> Iterator[Answer]:
        terms, binding = head.atom.arguments, dict[str, Value]()
        for term, value in zip(terms, given, strict=True):
            if value is not None and (found := self.terms.narrowed(term, value, binding)):
                yield Answer(None, found)
                return
        level, body = self.program.level[head.atom.signature], (*rule.body, *head.condition)
        moves = self.program.moves(head, body, binding, level, terms)
        for found, claim in self.instances(moves, binding, level):
            if found is None:
                yield Answer(None, claim)
                continue
            try:
                values = tuple(self.terms.value(term, found) for term in terms)
            except UndefinedTermError as error:
                yield Answer(None, error.claim)
                continue
            if not rule.is_definite:
                claim = all_of([claim, self._unfollowed(head.atom.signature, values, "is chosen")])
            yield self._as_given(values, given, claim)

    def _unfollowed(self, signature: Signature, values: Given, verb: str) -> Claim:
        return Test(Statement(Opaque(self.words.atom(signature, values)), verb))

    def instances(
        self, moves: Sequence[Move], binding: Binding, level: int, so_far: _Steps = ()
    ) -> Iterator[Instance]:
        """Yields each way in which a body may hold, and with no binding, each in which it fails."""
        if not moves:
            yield binding, all_of(claim for _, claim in sorted(so_far, key=lambda own: own[0]))
            return
        try:
            for found, claim in self._step(moves[0], binding, level):
                self._count()
                if found is None or claim.truth is False:
                    yield None, claim
                else:
                    more = so_far if claim is TRUE else (*so_far, (moves[0].step.position, claim))
                    yield from self.instances(moves[1:], found, level, more)
        except UndefinedTermError as error:
            yield None, error.claim

    def _step(self, move: Move, binding: Binding, level: int) -> Iterable[Instance]:
        step, part = move.step, move.step.part
        if isinstance(part, Comparison):
            return self.terms.comparison(part, binding, step.binds, move.assigns)
        if isinstance(part, Aggregate):
            return aggregate_instances(self, step, binding, level)
        terms = step.passed if step.binds else part.atom.arguments
        given = tuple(None if term is None else self.terms.value(term, binding) for term in terms)
        if not move.only_asks_whether:
            return self._matches(part, given, binding, step.is_recursive)
        signature = part.atom.signature
        if step.is_recursive and part.modality:
            verb = "is known" if part.modality == "k" else "may hold"
            claim = self._unfollowed(signature, given, verb)
        elif step.is_recursive and part.nots:
            claim = self._unfollowed(signature, given, "holds")
        else:
            claim = self.holds(signature, given)
            claim = believed(self.words, part, given, claim) if part.modality else claim
        return [(binding, negated(claim) if part.nots == 1 else claim)]

    def _matches(
        self, literal: Literal, given: Given, binding: Binding, is_recursive: bool
    ) -> Iterator[Instance]:
        answers = self.answers(literal.atom.signature, given)
        if literal.modality and is_recursive:
            raise CannotExplainError("it rests on a recursion through `&k` or `&m`")
        for arguments, claim in merged(answers) if literal.modality else answers:
            if arguments is None:
                yield None, claim
                continue
            claims = [
                believed(self.words, literal, arguments, claim, False)
                if literal.modality
                else claim
            ]
            found = dict(binding)
            for term, value, own in zip(literal.atom.arguments, arguments, given, strict=True):
                if own is None:
                    held = conceivable(self.words, term, value) if literal.modality else value
                    claims.append(self.terms.matched(term, held, found))
            claims = [own for own in claims if own is not TRUE]
            yield found, all_of(claims) if claims[1:] else claims[0] if claims else TRUE
