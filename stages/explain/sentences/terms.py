"""Gives the terms of a rule their values, and matches them against values."""

from collections.abc import Iterator, Mapping
from typing import Any

from ...engine.core.names import Constant
from ...engine.language import tree
from ...engine.language.arithmetic import EXACT_POWER, EXACT_QUOTIENT, UndefinedError
from ...engine.language.tree import Comparison, Function, Term, Variable, variables_in
from ..errors import CannotExplainError
from ..matching import match
from .batch import Batch
from .claims import FALSE, TRUE, Claim, Settled, all_of, given, negated, pins
from .comparing import compare
from .expressions import (
    ASKED,
    Cell,
    Compound,
    Expression,
    Operation,
    Value,
    is_asked,
    is_firm,
    is_text,
    operation,
    unnamed,
)
from .program import constant_of

Binding = Mapping[str, Value]
Instance = tuple[Binding | None, Claim]
"""A way in which some of a body may hold. With no binding, the claim says why one fails."""

# How the last operand must compare with 0.
_DEFINED = {"/": "!=", "\\": "!=", EXACT_QUOTIENT: "!=", "@sqrt": ">=", "@ln": ">"}


class UndefinedTermError(Exception):
    """A term has no value. The claim is false, and says why."""

    def __init__(self, claim: Claim) -> None:
        self.claim = claim


def is_as_given(batch: Batch, value: Value, given: Value) -> Claim:
    """Compares an argument with the one that was called for. What a row shows needs no saying."""
    if isinstance(given, Cell) and given.row is ASKED and not isinstance(value, Expression):
        return TRUE if batch.holds(value, "=", given) else FALSE
    return compare(batch, value, "=", given)


class Terms:
    def __init__(self, batch: Batch) -> None:
        self._batch = batch

    def value(self, term: Term, binding: Binding) -> Value:
        if isinstance(term, Variable):
            return binding[term.name]
        if isinstance(term, Constant):
            return constant_of(term)
        assert isinstance(term, Function | tree.Operation)
        operands = [self.value(argument, binding) for argument in term.arguments]
        if isinstance(term, Function):
            return Compound(term.name, *operands)
        try:
            self._require_defined(term.sign, operands)
            return operation(term.sign, *operands)
        except UndefinedError:
            raise UndefinedTermError(Settled(False, pins(filter(is_firm, operands)))) from None

    def _require_defined(self, sign: str, operands: list[Value]) -> None:
        """Where that rests on a blank, a test on the value says that it is defined too."""
        batch, first, last = self._batch, operands[0], operands[-1]
        if any(map(is_text, operands)):
            raise UndefinedError
        if sign in _DEFINED and is_firm(last):
            if not (claim := compare(batch, last, _DEFINED[sign], 0)).truth:
                raise UndefinedTermError(claim)
        elif sign in ("**", EXACT_POWER) and is_firm(first) and is_firm(last):
            is_plain = isinstance(last, int) and last >= 0
            if not is_plain and not batch.holds(first, ">", 0):
                operation(sign, *map(batch.fixed, operands))

    def defined(self, value: Value) -> Claim:
        """Returns the claim that no blank leaves a value undefined."""
        if is_firm(value) or not isinstance(value := unnamed(value), Operation):
            return TRUE
        claims, last = list(map(self.defined, value.operands)), value.operands[-1]
        if value.sign in _DEFINED and not is_firm(last):
            claims.append(compare(self._batch, last, _DEFINED[value.sign], 0))
        return all_of(claims)

    def narrowed(self, term: Term, value: Value, binding: dict[str, Value]) -> Claim | None:
        """Binds what it can of a head's term. Returns a false claim if that cannot be the value."""
        if isinstance(term, Variable):
            binding.setdefault(term.name, value)
        elif isinstance(term, Constant):
            claim = is_as_given(self._batch, constant_of(term), value)
            return claim if claim.truth is False else None
        elif isinstance(term, Function) and isinstance(value, Compound):
            for pair in zip(term.arguments, value.operands, strict=False):
                self.narrowed(*pair, binding)
        return None

    def matched(self, term: Term, value: Value, binding: dict[str, Value]) -> Claim:
        """Binds the term's new variables, and returns the claim that it then has this value."""
        if isinstance(term, Variable) and term.name not in binding:
            binding[term.name] = value
            return TRUE
        if (names := variables_in(term)) <= binding.keys():
            try:
                return compare(self._batch, value, "=", self.value(term, binding))
            except UndefinedTermError as error:
                return error.claim
        if isinstance(term, Function):
            inner = unnamed(value)
            if (
                not isinstance(inner, Compound)
                or (inner.name, len(inner.operands)) != term.signature
            ):
                return FALSE
            return all_of(
                self.matched(t, inner.operands[n - 1], binding) for n, t in term.plain_first
            )
        read = {name: binding[name] for name in names & binding.keys()}
        constants = dict(zip(read, self._constants(*read.values()), strict=True))
        is_matched = match(term, self._constants(value)[0], constants)
        binding |= {name: own for name, own in constants.items() if name not in read}
        return Settled(is_matched, pins([value, *read.values()]))

    def _constants(self, *values: Value) -> list[Any]:
        if not all(map(is_firm, values)):
            raise CannotExplainError("a rule below it solves for a blank, or counts up to one")
        return list(map(self._batch.fixed, values))

    def comparison(
        self, part: Comparison, binding: Binding, binds: bool, assigns: bool
    ) -> Iterator[Instance]:
        if part.range:
            member, start, stop = part.range
            yield from self._interval(member, start, stop, binding, binds)
        elif binds:
            known, unknown = sorted(part.terms, key=lambda t: not variables_in(t) <= binding.keys())
            found = dict(binding)
            yield found, self.matched(unknown, self.value(known, binding), found)
        elif assigns and part.relations == ("=",) and not part.negated:
            sides = (self.value(term, binding) for term in part.terms)
            yield binding, is_as_given(self._batch, *sorted(sides, key=is_asked))
        else:
            values = [self.value(term, binding) for term in part.terms]
            links = zip(values, part.relations, values[1:], strict=False)
            tests = (compare(self._batch, *link) for link in links)
            claim = next(tests) if len(values) == 2 else all_of(tests)
            yield binding, negated(claim) if part.negated else claim

    def _interval(
        self, member: Term, start: Term, stop: Term, binding: Binding, binds: bool
    ) -> Iterator[Instance]:
        low, high = self.value(start, binding), self.value(stop, binding)
        if not binds:
            value = self.value(member, binding)
            ends = compare(self._batch, value, ">=", low), compare(self._batch, value, "<=", high)
            yield binding, all_of(ends)
            return
        first, last = self._constants(low, high)
        for number in (
            range(first, last + 1) if isinstance(first, int) and isinstance(last, int) else ()
        ):
            found = dict(binding)
            yield found, given(pins([low, high]), self.matched(member, number, found))
        yield None, Settled(False, pins([low, high]))
