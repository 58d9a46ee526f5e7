"""Works out formulas at one value of each blank, and encloses the results that are irrational."""

import math
from collections.abc import Callable
from fractions import Fraction

import numpy as np

from ...core.formulas import Formula
from ...core.numbers import PLACES
from ...core.program import Indices
from ...exact.exact_values import BLANK, NUMBER, SIGNS, Codes, ExactValues
from ...joins.exact_columns import compute
from ...language.enclosures import Enclosure, narrowing
from .ratios import Ratios


def filled(
    exact: ExactValues, codes: Codes, rows: Indices, of_blanks: Callable[[Codes, Indices], Ratios]
) -> Codes:
    """`of_blanks` gives the values that some blanks have in some rows. Moments are days."""
    signs, left, right, has_blank = exact.read(codes, "sign", "left", "right", "has_blank")
    found = codes.copy()
    for sign in np.unique(signs[has_blank | (signs == NUMBER)]).tolist():
        own = np.flatnonzero((has_blank | (sign == NUMBER)) & (signs == sign))
        if sign > BLANK:
            name, count = SIGNS[sign]
            sides = (
                filled(exact, side[own], rows[own], of_blanks) for side in (left, right)[:count]
            )
            found[own] = compute(exact, name, *sides)
            continue
        numbers = (
            of_blanks(codes[own], rows[own]) if sign == BLANK else Ratios.read(exact, codes[own])
        )
        numbers = numbers.reduced()
        found[own] = exact.of_fractions(numbers.top.astype(object), numbers.bottom.astype(object))
    return found


def enclosed(exact: ExactValues, codes: Codes) -> tuple[Ratios, Ratios]:
    """Returns each fraction twice, and close fractions below and above each irrational number."""
    is_firm = ~exact.are_pending(codes)
    firm = Ratios.read(exact, codes * is_firm)
    if is_firm.all():
        return firm, firm
    distinct, positions = np.unique(codes * ~is_firm, return_inverse=True)
    ends = [_on_a_fine_grid(exact.value(code)) if code else (0, 0) for code in distinct.tolist()]
    least, greatest = (Ratios.of([pair[side] for pair in ends])[positions] for side in (0, 1))
    return firm + least, firm + greatest


def _on_a_fine_grid(number: Formula) -> Enclosure:
    """The result table has this number too, so it can be enclosed that closely."""
    unit = 10 ** (2 * PLACES)
    low, high = next(ends for ends in narrowing(number) if (ends[1] - ends[0]) * unit < 1)
    return Fraction(math.floor(low * unit), unit), Fraction(math.ceil(high * unit), unit)
