"""Writes exact values out, a column at a time: as digits for a table, and as text for an atom."""

from fractions import Fraction
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ....schemas.errors import KenflowError
from ..core.names import EXACT_VALUE, quoted
from ..core.numbers import PLACES, moment_text, places_of
from ..language.enclosures import UnsettledError, rounded
from ..language.values import spell
from .exact_values import NUMBER, Codes, ExactValues, Integers
from .intervals import Mask

UNWRITTEN = "_"
"""Stands in an atom's name for a value that rests on a blank."""


class Digits(NamedTuple):
    """Holds numbers as they are written. Each is `scaled`, with so many of its digits as places."""

    scaled: Integers
    places: NDArray[np.int64]

    def at(self, places: int) -> Integers:
        """Returns the numbers times 10**places, rounded where they have more places."""
        more = places - self.places
        scaled = self.scaled * powers_of_ten(np.maximum(more, 0))
        return scaled if (more >= 0).all() else _nearest(scaled, powers_of_ten((-more).clip(0)))

    def texts(self) -> list[str]:
        """As `decimal_text` has them."""
        pairs = zip(self.scaled.tolist(), self.places.tolist(), strict=True)
        return [_with_point(scaled, places) for scaled, places in pairs]


def are_unwritten(exact: ExactValues, codes: NDArray[np.integer]) -> Mask:
    """Says which of these codes rest on a blank, or stand in a result for one that does."""
    found = exact.holds(codes)
    own = codes[found].astype(np.int64)
    found[found] = exact.entries.has_blank[own - exact.first] | (own == exact.nothing)
    return found


def digits_of(exact: ExactValues, codes: Codes) -> Digits:
    """Takes the codes of numbers with no blank. One with no last place is rounded to `PLACES`."""
    sign, numerators, denominators = exact.read(codes, "sign", "numerator", "denominator")
    if len(irrational := np.flatnonzero(sign != NUMBER)):
        scaled = _irrationals(exact, codes[irrational])
        common = np.gcd(scaled, 10**PLACES)
        numerators[irrational], denominators[irrational] = scaled // common, 10**PLACES // common
    places = places_of_all(denominators)
    places[places < 0] = PLACES
    return Digits(_nearest(numerators * powers_of_ten(places), denominators), places)


def places_of_all(denominators: Integers) -> NDArray[np.int64]:
    """Returns how many places the fractions with these denominators have, or -1 for no end."""
    places = np.full(len(denominators), -1)
    may_end = (denominators >= 2**64) | (10**64 % denominators == 0)
    listed = denominators[may_end].tolist()
    known = {number: places_of(Fraction(1, number)) for number in set(listed)}
    known = {number: -1 if own is None else own for number, own in known.items()}
    places[may_end] = list(map(known.__getitem__, listed))
    return places


def powers_of_ten(exponents: NDArray[np.int64]) -> Integers:
    return np.array([10**n for n in range(exponents.max(initial=0) + 1)], object)[exponents]


def terms_of(exact: ExactValues, codes: Codes, for_clingo: bool, is_cell: bool) -> list[str]:
    """Spells some codes, all of exact values. Only in a cell does a date have no quotes."""
    sign, is_moment = exact.read(codes, "sign", "is_moment")
    is_moment &= sign == NUMBER
    terms = np.full(len(codes), UNWRITTEN, object)
    days = map(Fraction, *exact.read(codes[is_moment], "numerator", "denominator"))
    terms[is_moment] = [text if is_cell else quoted(text) for text in map(moment_text, days)]
    if for_clingo:
        entries = (codes[~is_moment] - exact.first).tolist()
        terms[~is_moment] = [f"{EXACT_VALUE}({entry})" for entry in entries]
    else:
        is_number = ~is_moment & ~are_unwritten(exact, codes)
        terms[is_number] = digits_of(exact, codes[is_number]).texts()
    return terms.tolist()


def _irrationals(exact: ExactValues, codes: Codes) -> Integers:
    """Returns formulas with no blank times 10**PLACES, rounded. Floats settle the small ones."""
    low, high, _ = exact.intervals(codes)
    with np.errstate(all="ignore"):
        low = np.rint(np.nextafter(low * 10**PLACES, -np.inf))
        is_settled = low == np.rint(np.nextafter(high * 10**PLACES, np.inf))
    scaled = np.where(is_settled, low, 0).astype(np.int64).astype(object)
    for at in np.flatnonzero(~is_settled).tolist():
        formula = exact.value(int(codes[at]))
        try:
            scaled[at] = int(rounded(formula) * 10**PLACES)
        except UnsettledError as error:
            operation = f"{formula.sign}({','.join(map(spell, formula.operands))})"
            raise KenflowError(
                f"A shown number, {operation}, has no exact spelling: {error}.\n"
                "Show what follows from it instead, or leave it out with #show."
            ) from None
    return scaled


def _nearest(numerators: Integers, denominators: Integers) -> Integers:
    """Divides, and rounds a half away from zero."""
    sizes = (2 * np.abs(numerators) + denominators) // (2 * denominators)
    return np.where(numerators < 0, -sizes, sizes)


def _with_point(scaled: int, places: int) -> str:
    digits = str(abs(scaled)).zfill(places + 1)
    return "-" * (scaled < 0) + (f"{digits[:-places]}.{digits[-places:]}" if places else digits)
