"""Tells which aggregates can only be helped by more atoms holding.

A recursion through such an aggregate has one least model, as one through plain atoms has.
"""

from collections.abc import Callable, Mapping, Sequence

from ..engine.core.names import Constant, Signature
from ..engine.language.tree import Aggregate, Head, Literal, Operation, Part, Rule, Term, Variable
from .ordering import single_comparisons

_KEEPING_SIGN = ("+", "*", "/", "/.", "@min", "@max", "..")


class Monotony:
    """`is_fed_negative` says whether a table may give a predicate a negative number there."""

    def __init__(
        self,
        definitions: Mapping[Signature, Sequence[tuple[Rule, Head]]],
        is_fed_negative: Callable[[Signature, int], bool],
    ) -> None:
        self._definitions, self._is_fed_negative = definitions, is_fed_negative

    def only_rises(self, aggregate: Aggregate, rule: Rule) -> bool:
        wanted = "<" if aggregate.function == "#min" else ">"
        if (
            not aggregate.function
            or aggregate.nots
            or any(wanted not in sign for sign, _ in aggregate.guards)
        ):
            return False
        return aggregate.function != "#sum" or all(
            self._is_never_negative(term, [*condition, *rule.body], set())
            for terms, condition, _ in aggregate.elements
            for term in terms[:1]
        )

    def _is_never_negative(self, term: Term, body: Sequence[Part], met: set[object]) -> bool:
        """`met` has the arguments that the question is already being asked of."""
        if isinstance(term, Constant):
            return isinstance(term.value, str) or term.value >= 0
        if isinstance(term, Operation):
            operands = (self._is_never_negative(inner, body, met) for inner in term.arguments)
            return term.sign == "|" or (term.sign in _KEEPING_SIGN and all(operands))
        if not isinstance(term, Variable):
            return True
        for left, relation, right in single_comparisons(body):
            below = (
                right
                if left == term and relation in ">="
                else left
                if right == term and relation in "<="
                else None
            )
            others = [part for part in body if isinstance(part, Literal)]
            if below is not None and self._is_never_negative(below, others, met):
                return True
        return any(
            self._never_gives_negative(part.atom.signature, position, met)
            for part in body
            if isinstance(part, Literal) and not part.nots
            for position, argument in enumerate(part.atom.arguments)
            if argument == term
        )

    def _never_gives_negative(self, signature: Signature, position: int, met: set[object]) -> bool:
        if (signature, position) in met:
            return True
        met = met | {(signature, position)}
        return not self._is_fed_negative(signature, position) and all(
            self._is_never_negative(
                head.atom.arguments[position], [*rule.body, *head.condition], met
            )
            for rule, head in self._definitions.get(signature, ())
        )
