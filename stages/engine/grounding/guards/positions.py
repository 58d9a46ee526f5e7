"""Finds a span for each argument of each predicate, which covers all that the rules can derive."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence

from ...core.names import Signature
from ...language.dependencies import Dependencies
from ...language.tree import Function, Literal, Rule, Variable
from .bindings import Scope
from .spans import EMPTY, ENDLESS, NARROW, Span, span_of

DEEPEST = 10_000
"""How deeply a derived term may be nested. clingo follows a term by recursion."""
STORABLE = Span(-(2**63), 2**63 - 1, has_text=True, depth=DEEPEST, is_exact=True)
"""What an atom may hold. A rule that derives anything else is refused."""

_STEPS_BEFORE_JUMPS = 2
_JUMPS = (0, 2**5, 2**10, 2**15, 2**20, 2**25, 2**30, NARROW, ENDLESS)


class Positions:
    """Works from the bottom up. In a recursion a bound that keeps moving jumps ahead, and so stops.

    `given` has the spans of the facts, and `unread` one for the arguments of any other atom.
    """

    def __init__(
        self, rules: Iterable[Rule], given: Iterable[tuple[Signature, Sequence[Span]]], unread: Span
    ) -> None:
        self._unread = unread
        self._spans: dict[Signature, list[Span]] = {}
        for signature, spans in given:
            self._add(signature, spans)
        reads: dict[Rule, set[Signature]] = {}
        for rule in rules:
            if not any(isinstance(term, Variable) for term in rule.terms()):
                for atom, _ in rule.heads:
                    self._add(atom.signature, [span_of(term, {}) for term in atom.arguments])
            elif rule.heads and rule.directive in ("", "#external"):
                reads[rule] = {literal.atom.signature for literal in rule.literals()}
        heads = {rule: [atom.signature for atom, _ in rule.heads] for rule in reads}
        level = Dependencies((heads[rule], reads[rule]) for rule in reads).level
        recursions = defaultdict(list)
        for rule in reads:
            recursions[level[heads[rule][0]]].append(rule)
        for _, members in sorted(recursions.items()):
            self._saturate(members, reads)

    def __call__(self, signature: Signature) -> list[Span]:
        return self._spans.get(signature) or [self._unread] * signature.arity

    def _saturate(self, rules: Sequence[Rule], reads: Mapping[Rule, set[Signature]]) -> None:
        readers = defaultdict(list)
        for rule in rules:
            for signature in reads[rule]:
                readers[signature].append(rule)
        queue, waiting, visits = deque(rules), set(rules), Counter[Rule]()
        while queue:
            waiting.remove(rule := queue.popleft())
            visits[rule] += 1
            for atom, spans in self._derived(rule):
                if self._add(atom.signature, spans, jumps=visits[rule] > _STEPS_BEFORE_JUMPS):
                    woken = [reader for reader in readers[atom.signature] if reader not in waiting]
                    queue += woken
                    waiting.update(woken)

    def _derived(self, rule: Rule) -> Iterator[tuple[Function, list[Span]]]:
        scope = Scope(rule.body, self, {}, is_tight=True)
        for member in () if EMPTY in scope.spans.values() else rule.members:
            if isinstance(literal := member.consequence, Literal) and not literal.nots:
                spans = scope.inside(member, None).spans if member.condition else scope.spans
                yield literal.atom, [span_of(term, spans) for term in literal.atom.arguments]

    def _add(self, signature: Signature, spans: Sequence[Span], jumps: bool = False) -> bool:
        """Returns whether any span grew."""
        old = self(signature)
        new = [before.joined(span.met(STORABLE)) for before, span in zip(old, spans, strict=True)]
        self._spans[signature] = list(map(_jumped, old, new)) if jumps else new
        return new != old


def _jumped(old: Span, new: Span) -> Span:
    def further(before: int, now: int) -> int:
        return now if now == before else next(jump for jump in _JUMPS if jump >= now)

    if old[:2] != EMPTY[:2]:
        new = new._replace(low=-further(-old.low, -new.low), high=further(old.high, new.high))
    return new._replace(depth=further(old.depth, new.depth)).met(STORABLE)
