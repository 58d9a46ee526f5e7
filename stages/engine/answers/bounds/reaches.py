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
from .clusters import in_order
from .occurrences import OPERAND_COUNTS, SQUARE, parts_of
from .ratios import Ratios
from .roundings import Roundings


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
    has_ones: Mask
    """Whether it surely takes only whole numbers, and 1 and -1 if they lie in between."""
    is_defined: Mask
    """It fails where a divisor is always zero."""

    @classmethod
    def of_blanks(cls, low: Ratios, high: Ratios, is_closed: Mask, is_whole: Mask) -> "Reaches":
        yes = np.ones(len(low), np.bool_)
        return cls(low, high, is_closed, ~is_whole, is_whole, yes, is_whole, yes)


def reaches_of(
    exact: ExactValues, codes: Codes, rows: Indices, of_blanks: Callable[[Codes, Indices], Reaches]
) -> Reaches:
    """`of_blanks` gives the ranges that some blanks have in some of the rows."""
    signs, left, right = parts_of(exact, codes)
    parts = [(np.empty(0, np.int64), _points(Ratios.zeros(0)))]
    for sign in np.flatnonzero(np.bincount(signs + 1)) - 1:
        own = np.flatnonzero(signs == sign)
        if sign == NUMBER:
            found = _points(Ratios.read(exact, codes[own]))
        elif sign == BLANK:
            found = of_blanks(codes[own], rows[own])
        else:
            sides = (left, right)[: OPERAND_COUNTS[sign]]
            operands = [reaches_of(exact, side[own], rows[own], of_blanks) for side in sides]
            name = "square" if sign == SQUARE else SIGNS[sign][0]
            if name in ("@round", "/"):
                found = _rounded(operands[0], Roundings.of(exact, codes[own]))
            else:
                found = _applied(name, *operands) if operands else _unknown(len(own))
        parts.append((own, found))
    return parts[1][1] if len(parts) == 2 else Reaches(*in_order(parts))


def _points(numbers: Ratios) -> Reaches:
    yes = np.ones(len(numbers), np.bool_)
    found = Reaches.of_blanks(numbers, numbers, yes, numbers.top % numbers.bottom == 0)
    return found._replace(is_dense=yes)


def _unknown(count: int) -> Reaches:
    return _points(Ratios.zeros(count))._replace(is_exact=np.zeros(count, np.bool_))


def _applied(sign: str, *operands: Reaches) -> Reaches:
    left, right = operands[0], operands[-1]
    no = np.zeros(len(left.low), np.bool_)
    flags = Reaches(left.low, left.high, *map(np.logical_and, left[2:], right[2:]))
    flags = flags._replace(has_ones=flags.is_whole)
    match sign, len(operands):
        case "-", 1:
            return left._replace(low=-left.high, high=-left.low)
        case "-", 2:
            return _applied("+", left, _applied("-", right))
        case "+", 2:
            return flags._replace(low=left.low + right.low, high=left.high + right.high)
        case "*", 2:
            low, high = _product(left, right)
            return flags._replace(low=low, high=high, is_whole=no, has_ones=no)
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
    """Takes its values other than zero. Next to zero lie 1 and -1, or else ever smaller ones."""
    low, high, no = value.low, value.high, np.zeros(len(value.low), np.bool_)
    is_apart, is_zero = (low.top > 0) | (high.top < 0), (low.top == 0) & (high.top == 0)
    far = Ratios(np.ones(len(no), np.int64), value.has_ones.astype(np.int64))
    return value._replace(
        low=high.inverse().where(is_apart | (low.top == 0), -far),
        high=low.inverse().where(is_apart | (high.top == 0), far),
        is_closed=value.is_closed & is_apart,
        is_dense=value.is_dense & ~_crosses_zero(value),
        is_whole=no,
        is_exact=value.is_exact & (is_apart | is_zero | value.is_dense | value.has_ones),
        has_ones=no,
        is_defined=value.is_defined & ~(is_zero & value.is_exact),
    )


def _rounded(value: Reaches, roundings: Roundings) -> Reaches:
    """Rounding keeps the order of numbers, but jumps, so each end must be one of the values."""
    is_exact = value.is_exact & value.is_closed & roundings.is_rounded
    zero, no = Ratios.zeros(len(is_exact)), np.zeros(len(is_exact), np.bool_)
    low, high = (roundings.apply(end.where(is_exact, zero), zero.signs) for end in value[:2])
    return Reaches(low, high, is_exact, no, no, is_exact, no, value.is_defined)
