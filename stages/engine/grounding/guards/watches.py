"""Writes the rules that serve a guarded rule: they declare its open tests, and watch its sums.

Each is an `#external` whose body is as much of the rule's as can be had first. So clingo grounds
it for just those instances that the rule may have, and it adds nothing to what they mean.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import TypeGuard

from ...core.names import HIDDEN, LINK, Constant
from ...language.places import Place
from ...language.tree import (
    Aggregate,
    Comparison,
    Element,
    Function,
    Literal,
    Operation,
    Part,
    Rule,
    Term,
    Variable,
    variables_of,
)
from .bindings import first_bound
from .callbacks import PLAIN_RULES, TRUE, Callbacks, Task
from .spans import NARROW, Span
from .symbols import FAULT

_HOLDS, _ASKED = f"{HIDDEN}holds", f"{HIDDEN}asked"
_WEIGHT, _OUTCOME, _ATOM = Variable("__Weight"), Variable("__Outcome"), Variable("__Atom")
_MOST = Constant(NARROW)
_ABOVE_INTEGERS = Function("")
"""In clingo's order, the empty tuple comes next after them."""


def equation(left: Term, right: Term) -> Comparison:
    return Comparison((left, right), ("=",))


class Watches:
    """Collects what one rule needs while it is rewritten."""

    def __init__(self, place: Place, callbacks: Callbacks) -> None:
        self._place, self._callbacks = place, callbacks
        self._conditions: list[tuple[Sequence[Part], int | None]] = []
        self._faults: list[tuple[Term, Sequence[Part], int | None]] = []

    def test(self, call: Operation) -> Literal:
        """Returns a literal that holds where the test does whose outcome a call returns.

        Without `not not`, clingo could list the outcomes first, and make the call for each.
        """
        return Literal(Function(f"{_HOLDS}{len(self._callbacks.tasks)}", (call,)), nots=2)

    def inside(self, condition: Sequence[Part], at: int | None) -> None:
        """Notes a condition, which may have tests. `at` is its aggregate's place in the body."""
        self._conditions.append((condition, at))

    def aggregate(self, aggregate: Aggregate, at: int | None, total: Span, weights: Span) -> None:
        """Has a rewritten aggregate refused if it meets values or totals that clingo misjudges."""
        function, elements = aggregate.function, [e for e in aggregate.elements if e.terms]
        for terms, condition, _ in elements:
            if aggregate.is_exact:  # two blanks may be one value, and so one tuple
                self._refuse_if("@is_pending", Function("", terms), aggregate, condition, at)
            if function != "#count" and (aggregate.is_exact or not weights.fits):
                self.require_plain(terms[0], aggregate, condition, at)
        if function in ("#sum", "#sum+") and total.high - total.low > NARROW:
            fault = (
                f"the weights of this {function} can add up to over {NARROW:,}, and clingo's "
                f"grounder, which has this rule, sums in 32 bits. Use larger units.\n{PLAIN_RULES}"
            )
            number = self._callbacks.number(Task(self._place.at(aggregate.offset), fault=fault))
            sizes = tuple(new for old in elements for new in _sizes(old, function == "#sum"))
            self._faults.append((number, [Aggregate("#sum", sizes, ((">", _MOST),))], at))

    def require_plain(
        self, term: Term, aggregate: Aggregate, condition: Sequence[Part], at: int | None
    ) -> None:
        """Has the rule refused if clingo would misjudge a weight or a bound of an aggregate."""
        only_orders = aggregate.function in ("#min", "#max") and not aggregate.is_exact
        kind = "@is_foreign" if only_orders else "@is_inexact"
        self._refuse_if(kind, term, aggregate, condition, at)

    def _refuse_if(
        self, kind: str, term: Term, aggregate: Aggregate, condition: Sequence[Part], at: int | None
    ) -> None:
        fault = (
            f"this {aggregate.function} meets a decimal, a date, a blank or an integer past 32 "
            f"bits, and clingo's grounder, which has this rule, cannot do it exactly.\n"
            + PLAIN_RULES
        )
        call = self._callbacks.call(kind, Task(self._place.at(aggregate.offset), fault=fault), term)
        self._faults.append((call.arguments[0], [*condition, equation(call, Constant(TRUE))], at))

    def rules(self, body: Sequence[Part]) -> Iterator[Rule]:
        for number, parts, at in self._faults:
            yield self._external(Function(FAULT, (number,)), [*_before(body, at), *parts])
        for at, part in enumerate(body):
            if _is_test(part):
                yield from self._linking(part, _before(body, at))
        for condition, outer in self._conditions:
            for at, part in enumerate(condition):
                if _is_test(part):
                    others = [p for n, p in enumerate(condition) if n < at or not _is_test(p)]
                    around = itertools.filterfalse(_is_test, _before(body, outer))
                    yield from self._linking(part, [*around, *others])

    def _linking(self, test: Literal, body: Sequence[Part]) -> Iterator[Rule]:
        """An open test gets an atom, which clingo knows as the external `LINK(atom, _)`."""
        name, task = test.atom.name, Task(self._place)
        asked = name.replace(_HOLDS, _ASKED)
        atom = self._callbacks.call("@atom", task, _OUTCOME)
        yield self._external(Function(asked, test.atom.arguments), body)
        number = atom.arguments[0]
        is_asked = Literal(Function(asked, (_OUTCOME,)))
        yield self._external(Function(LINK, (atom, number)), [is_asked])
        holds = Function(name, (self._callbacks.call("@asked", task, _ATOM),))
        yield Rule(holds, [Literal(Function(LINK, (_ATOM, number)))], self._place)
        yield Rule(Function(name, (Constant(TRUE),)), [], self._place)

    def _external(self, atom: Function, body: Sequence[Part]) -> Rule:
        return Rule(atom, body, self._place, "#external")


def _is_test(part: Part) -> TypeGuard[Literal]:
    return isinstance(part, Literal) and part.atom.name.startswith(_HOLDS)


def _before(body: Sequence[Part], at: int | None) -> list[Part]:
    """Returns the parts that can be ground without the one at that place, or for None, all."""
    if at is None:
        return list(body)
    others = [
        part
        for number, part in enumerate(body)
        if number != at and not (number > at and _is_test(part) and _is_test(body[at]))
    ]
    binds = first_bound(others, ())
    bound = set().union(*binds)
    return [
        part
        for part, names in zip(others, binds, strict=True)
        if (names or not isinstance(part, Aggregate))
        and all(name in bound or name.startswith("_#") for name in variables_of(part))
    ]


def _sizes(element: Element, has_negatives: bool) -> Iterator[Element]:
    """Yields elements whose weights are the sizes of this one's."""
    weight, *rest = element.terms
    condition, zero = (*element.condition, equation(_WEIGHT, weight)), Constant(0)
    positive = Comparison((zero, _WEIGHT, _ABOVE_INTEGERS), ("<", "<"))
    yield Element((_WEIGHT, zero, *rest), (*condition, positive))
    if has_negatives:
        negative = Comparison((_WEIGHT, zero), ("<",))
        yield Element((Operation("-", (_WEIGHT,)), Constant(1), *rest), (*condition, negative))
