"""Computes with the exact numbers of a circuit, as quotients of polynomials, and compares them."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from fractions import Fraction

from ..core.numbers import Number, simplest
from .circuit import FALSE, ONE, TRUE, Amount, Circuit, Gate, Polynomial, Quantity, Sign

MOST_PRODUCTS = 2000


class TooLargeError(Exception):
    """A polynomial has too many products to be worth evaluating for each row."""


def _polynomial(products: Iterable[tuple[tuple[Quantity, ...], Number]]) -> Polynomial:
    factors: dict[tuple[Quantity, ...], Number] = defaultdict(int)
    for product, factor in products:
        factors[product] += factor
    if len(factors) > MOST_PRODUCTS:
        raise TooLargeError
    return tuple(sorted((product, simplest(n)) for product, n in factors.items() if n))


def _scaled(polynomial: Polynomial, number: Number) -> Polynomial:
    if number == 1:
        return polynomial
    return tuple((product, simplest(factor * number)) for product, factor in polynomial if number)


def _times(first: Polynomial, second: Polynomial) -> Polynomial:
    if ONE in (first, second):
        return second if first == ONE else first
    if len(first) * len(second) > 10 * MOST_PRODUCTS:
        raise TooLargeError
    pairs = itertools.product(first, second)
    return _polynomial((tuple(sorted(a + b)), m * n) for (a, m), (b, n) in pairs)


def constant_of(polynomial: Polynomial) -> Number | None:
    if not polynomial:
        return 0
    product, factor = polynomial[-1]
    return None if product else factor


def number(value: Number) -> Amount:
    return Amount((((), value),) if value else ())


def amount_of(quantity: Quantity, is_moment: bool = False) -> Amount:
    return Amount((((quantity,), 1),), is_moment=is_moment)


def quantity_of(amount: Amount) -> Quantity | None:
    """Returns the quantity that an amount is, if it is just one."""
    match amount:
        case Amount((((quantity,), 1),), bottom) if bottom == ONE:
            return quantity
    return None


def total(amounts: Iterable[Amount]) -> Amount:
    """Adds up amounts whose bottoms are all ONE."""
    return Amount(_polynomial(product for amount in amounts for product in amount.top))


def negative(amount: Amount) -> Amount:
    return Amount(_scaled(amount.top, -1), amount.bottom)


class Amounts:
    """Does the arithmetic for one circuit. No result is a moment: the caller says which are."""

    def __init__(self, circuit: Circuit) -> None:
        self._circuit = circuit
        self._factors: dict[Polynomial, tuple[Polynomial, Polynomial]] = {}
        """Of each bottom that is a product. Their signs are cheaper, and often tested already."""

    def _bottom(self, first: Polynomial, second: Polynomial) -> Polynomial:
        product = _times(first, second)
        if constant_of(first) is None and constant_of(second) is None:
            self._factors[product] = first, second
        return product

    def add(self, first: Amount, second: Amount) -> Amount:
        if first.bottom == second.bottom:
            return Amount(_polynomial(first.top + second.top), first.bottom)
        top = _polynomial(_times(first.top, second.bottom) + _times(second.top, first.bottom))
        return Amount(top, self._bottom(first.bottom, second.bottom))

    def subtract(self, first: Amount, second: Amount) -> Amount:
        return self.add(first, negative(second))

    def multiply(self, first: Amount, second: Amount) -> Amount:
        return Amount(_times(first.top, second.top), self._bottom(first.bottom, second.bottom))

    def divide(self, first: Amount, second: Amount) -> Amount:
        """The divisor is not the constant 0. The caller tests that no row makes it 0."""
        top = _times(first.top, second.bottom)
        if (divisor := constant_of(second.top)) is not None:
            return Amount(_scaled(top, 1 / Fraction(divisor)), first.bottom)
        return Amount(top, self._bottom(first.bottom, second.top))

    def compare(self, first: Amount, relation: str, second: Amount) -> Gate:
        circuit, (top, bottom, _) = self._circuit, self.subtract(first, second)
        if relation in ("=", "!="):
            is_zero = circuit.all_of(
                self._sign(top, False), circuit.negation(self._sign(top, True))
            )
            return is_zero if relation == "=" else circuit.negation(is_zero)
        top, is_strict = _scaled(top, 1 if ">" in relation else -1), "=" not in relation
        if bottom == ONE:
            return self._sign(top, is_strict)
        cases = self._sign(top, is_strict), self._sign(_scaled(top, -1), is_strict)
        return self._choice(self._is_positive(bottom), *cases)

    def _is_positive(self, bottom: Polynomial) -> Gate:
        if bottom not in self._factors:
            return self._sign(bottom, True)
        first, second = map(self._is_positive, self._factors[bottom])
        return self._choice(first, second, self._circuit.negation(second))

    def _choice(self, test: Gate, then: Gate, otherwise: Gate) -> Gate:
        circuit = self._circuit
        if then == otherwise:
            return then
        if test == then == circuit.negation(otherwise):
            return TRUE
        cases = circuit.all_of(test, then), circuit.all_of(circuit.negation(test), otherwise)
        return circuit.some_of(*cases)

    def _sign(self, polynomial: Polynomial, is_strict: bool) -> Gate:
        if (constant := constant_of(polynomial)) is not None:
            return TRUE if constant > 0 or (constant == 0 and not is_strict) else FALSE
        leading = polynomial[-1][1]
        plain = _scaled(polynomial, int(leading) if abs(leading) == 1 else 1 / Fraction(leading))
        if leading > 0:
            return self._circuit.add(Sign(plain, is_strict))
        return self._circuit.negation(self._circuit.add(Sign(plain, not is_strict)))


def greatest_size(polynomial: Polynomial, sizes: Callable[[Quantity], float]) -> float:
    """Bounds a polynomial's absolute value, given those of its quantities."""
    return sum(
        float(min(abs(factor), 10**300)) * math.prod(max(sizes(q), 1.0) for q in product)
        for product, factor in polynomial
    )
