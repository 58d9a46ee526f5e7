"""Finds exactly how far a formula reaches when each of its blanks moves freely within a range.

That is interval arithmetic on fractions. It is exact where no blank with a wide range stands twice,
since the two operands of each operation then move independently. A square counts as standing once.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...core.program import Indices
from ...exact.exact_values import BLANK, NUMBER, SIGNS, Codes, ExactValues
from ...exact.intervals import Mask
from .ratios import Ratios
from .roundings import Roundings
from .variables import in_order

MOST_DEPTH = 12
_TIMES = SIGNS.index(("*", 2))
_POWERS = [SIGNS.index((sign, 2)) for sign in ("**", "**.")]
_SUMS = [SIGNS.index(sign) for sign in (("+", 2), ("-", 2), ("-", 1))]
_OVER = SIGNS.index(("/.", 2))
_SQUARE = -1
_OPERAND_COUNTS = np.array([*(count for _, count in SIGNS), 1])


class Reaches(NamedTuple):
    """For each row, the infimum and the supremum of a value."""

    low: Ratios
    high: Ratios
    is_closed: Mask
    """Whether both are surely reached."""
    is_dense: Mask
    """Whether it surely takes all the numbers in between."""
    is_whole: Mask
    """Whether it surely takes just the whole numbers in between."""
    is_exact: Mask
    """Where this fails, the ends mean nothing."""


class Occurrences(NamedTuple):
    """The places at which blanks stand in some formulas, sorted by formula and by blank."""

    rows: Indices
    blanks: Codes
    is_linear: Mask
    """Where this holds at all of a blank's places, the formula is a straight line in that blank."""


def occurrences(exact: ExactValues, codes: Codes) -> Occurrences:
    """Takes formulas of at most `MOST_DEPTH` levels."""
    # `path` has a bit for each turn to the right, and `products` one for each product on the way.
    rows, found = np.arange(len(codes)), []
    path, products, is_linear = rows * 0, rows * 0, np.ones(len(codes), np.bool_)
    for bit in (1 << level for level in reversed(range(MOST_DEPTH + 1))):
        signs, left, right = _parts(exact, codes)
        found.append([own[signs == BLANK] for own in (rows, codes, path, products, is_linear)])
        is_product = (signs == _TIMES) | (signs == _OVER)
        products, is_linear = products | bit * is_product, is_linear.copy()
        is_linear &= is_product | np.isin(signs, _SUMS)
        sides = (
            (rows, left, path, products, is_linear),
            (rows, right, path | bit, products, is_linear & (signs != _OVER)),
        )
        kept = [_OPERAND_COUNTS[signs] > side for side in (0, 1)]
        rows, codes, path, products, is_linear = (
            np.concatenate([first[kept[0]], second[kept[1]]])
            for first, second in zip(*sides, strict=True)
        )
    columns = list(map(np.concatenate, zip(*found, strict=True)))
    order = np.lexsort(columns[2::-1])
    rows, blanks, path, products, is_linear = (column[order] for column in columns)
    # Two places of one blank part at the highest bit in which their paths differ.
    again = np.flatnonzero((rows[1:] == rows[:-1]) & (blanks[1:] == blanks[:-1]))
    fork = np.frexp(path[again] ^ path[again + 1])[1] - 1
    is_linear[again] &= (products[again] >> fork) & 1 == 0
    return Occurrences(rows, blanks, is_linear)


def reaches_of(
    exact: ExactValues, codes: Codes, rows: Indices, of_blanks: Callable[[Codes, Indices], Reaches]
) -> Reaches:
    """`of_blanks` gives the ranges that some blanks have in some of the rows."""
    signs, left, right = _parts(exact, codes)
    parts = [(np.empty(0, np.int64), _points(Ratios.zeros(0)))]
    for sign in np.flatnonzero(np.bincount(signs + 1)) - 1:
        own = np.flatnonzero(signs == sign)
        if sign == NUMBER:
            found = _points(Ratios.read(exact, codes[own]))
        elif sign == BLANK:
            found = of_blanks(codes[own], rows[own])
        else:
            sides = (left, right)[: _OPERAND_COUNTS[sign]]
            operands = [reaches_of(exact, side[own], rows[own], of_blanks) for side in sides]
            name = "square" if sign == _SQUARE else SIGNS[sign][0]
            if name in ("@round", "/"):
                found = _rounded(operands[0], Roundings.of(exact, codes[own]))
            else:
                found = _applied(name, *operands) if operands else _unknown(len(own))
        parts.append((own, found))
    return parts[1][1] if len(parts) == 2 else Reaches(*in_order(parts))


def _parts(exact: ExactValues, codes: Codes) -> tuple[Indices, Codes, Codes]:
    signs, left, right = exact.read(codes, "sign", "left", "right")
    is_square = ((signs == _TIMES) & (left == right)) | (np.isin(signs, _POWERS) & (right == 2))
    return np.where(is_square, _SQUARE, signs), left, right


def _points(numbers: Ratios) -> Reaches:
    yes = np.ones(len(numbers), np.bool_)
    return Reaches(numbers, numbers, yes, yes, numbers.top % numbers.bottom == 0, yes)


def _unknown(count: int) -> Reaches:
    return _points(Ratios.zeros(count))._replace(is_exact=np.zeros(count, np.bool_))


def _applied(sign: str, *operands: Reaches) -> Reaches:
    left, right = operands[0], operands[-1]
    no = np.zeros(len(left.low), np.bool_)
    flags = Reaches(left.low, left.high, *map(np.logical_and, left[2:], right[2:]))
    match sign, len(operands):
        case "-", 1:
            return left._replace(low=-left.high, high=-left.low)
        case "-", 2:
            return _applied("+", left, _applied("-", right))
        case "+", 2:
            return flags._replace(low=left.low + right.low, high=left.high + right.high)
        case "*", 2:
            low, high = _product(left, right)
            return flags._replace(low=low, high=high, is_whole=no)
        case "/.", 2:
            return _applied("*", left, _inverse(right))
        case "@min", 2:
            return flags._replace(low=left.low.lesser(right.low), high=left.high.lesser(right.high))
        case "@max", 2:
            return _applied("-", _applied("@min", _applied("-", left), _applied("-", right)))
        case "|", 1:
            low = left.low.greater(-left.high).greater(Ratios.zeros(len(no)))
            is_exact = left.is_exact & (~_crosses_zero(left) | left.is_dense | left.is_whole)
            return left._replace(low=low, high=left.high.greater(-left.low), is_exact=is_exact)
        case "square", 1:
            size = _applied("|", left)
            return size._replace(low=size.low * size.low, high=size.high * size.high, is_whole=no)
    return _unknown(len(no))


def _crosses_zero(value: Reaches) -> Mask:
    return (value.low.top < 0) & (value.high.top > 0)


def _product(left: Reaches, right: Reaches) -> tuple[Ratios, Ratios]:
    def times(first: Ratios, second: Ratios) -> Ratios:
        product = first * second  # zero times infinity is zero here
        return Ratios(product.top, np.where(product.top == 0, 1, product.bottom))

    low, high = times(left.low, right.low), times(left.high, right.high)
    if (left.low.top >= 0).all() and (right.low.top >= 0).all():
        return low, high
    mixed = times(left.low, right.high), times(left.high, right.low)
    least = low.lesser(high).lesser(mixed[0]).lesser(mixed[1])
    return least, low.greater(high).greater(mixed[0]).greater(mixed[1])


def _inverse(value: Reaches) -> Reaches:
    """It is exact only where the value keeps away from zero."""
    is_apart = (value.low.top > 0) | (value.high.top < 0)
    low, high = value.high.inverse(), value.low.inverse()
    no = np.zeros(len(low), np.bool_)
    return value._replace(low=low, high=high, is_whole=no, is_exact=value.is_exact & is_apart)


def _rounded(value: Reaches, roundings: Roundings) -> Reaches:
    """Rounding keeps the order of numbers, but jumps, so each end must be one of the values."""
    is_exact = value.is_exact & value.is_closed & roundings.is_rounded
    zero, no = Ratios.zeros(len(is_exact)), np.zeros(len(is_exact), np.bool_)
    low, high = (roundings.apply(end.where(is_exact, zero), zero.signs) for end in value[:2])
    return Reaches(low, high, is_exact, no, no, is_exact)
