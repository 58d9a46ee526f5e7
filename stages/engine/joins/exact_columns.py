"""Does exact arithmetic and comparisons on whole columns of codes.

Each function gives what `language/values.py` would for each row. Fractions are columns of Python's
integers, and what is pending becomes a formula.
"""

import functools
import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np

from ..core.formulas import RELATIONS, Formula
from ..core.numbers import moment_text, simplest
from ..exact import intervals
from ..exact.exact_values import BLANK, NUMBER, TEXT, Codes, ExactValues, Integers
from ..language import values
from ..language.arithmetic import (
    ARITHMETIC,
    IRRATIONAL,
    MOST_PLAIN_EXPONENT,
    HugePowerError,
    UndefinedError,
)
from ..language.enclosures import UnsettledError
from ..language.tree import MIRRORED
from .relation import ends_of, row_keys


def same(code: int, like: Codes) -> Codes:
    return np.full(len(like), code, np.int64)


def compute(exact: ExactValues, sign: str, *operands: Codes) -> Codes:
    """Returns each row's result, or `undefined`. Raises OverflowError and HugePowerError."""
    if sign in "+-*" and all(max(map(abs, ends_of(column))) < 2**31 for column in operands):
        return ARITHMETIC[sign, len(operands)](*operands)
    signs = [exact.read(column, "sign")[0] for column in operands]
    is_defined = (signs[0] != TEXT) & (signs[-1] != TEXT)
    is_firm = (signs[0] == NUMBER) & (signs[-1] == NUMBER)
    results = same(exact.undefined, operands[0])
    for chosen, way in ((is_firm, _of_firm), (is_defined & ~is_firm, _of_pending)):
        if chosen.any():
            results[chosen] = way(exact, sign, *(column[chosen] for column in operands))
    return results


def _of_firm(exact: ExactValues, sign: str, *operands: Codes) -> Codes:
    _, firsts, inverse = np.unique(row_keys(operands), return_index=True, return_inverse=True)
    operands = tuple(column[firsts] for column in operands)
    sides = [exact.read(column, "numerator", "denominator", "is_moment") for column in operands]
    (top, bottom, _), (other_top, other_bottom, _) = sides[0], sides[-1]
    is_small = sign in ("**.", "@round") and bool(
        ((other_bottom == 1) & (abs(other_top) <= MOST_PLAIN_EXPONENT)).all()
    )
    match sign, len(operands):
        case (("-" | "|"), 1):
            top = ARITHMETIC[sign, 1](top)
        case (("+" | "-"), 2):
            top = ARITHMETIC[sign, 2](top * other_bottom, other_top * bottom)
            bottom = bottom * other_bottom
        case "*", 2:
            top, bottom = top * other_top, bottom * other_bottom
        case "/.", 2:
            top, bottom = top * other_bottom, bottom * other_top
        case (("@min" | "@max"), 2):
            is_first = (top * other_bottom <= other_top * bottom) == (sign == "@min")
            top, bottom = (
                np.where(is_first, top, other_top),
                np.where(is_first, bottom, other_bottom),
            )
        case "/", 2 if (other_top != 0).all():
            top, bottom = ARITHMETIC["/", 2](top * other_bottom, bottom * other_top), bottom**0
        case "@round", 2 if is_small and (other_top >= 0).all():
            unit = 10**other_top  # a half goes away from zero
            top, bottom = np.sign(top) * ((2 * abs(top) * unit + bottom) // (2 * bottom)), unit
        case "**.", 2 if is_small:
            pair = top ** abs(other_top), bottom ** abs(other_top)
            top, bottom = np.where(other_top < 0, pair[::-1], pair)
        case _ if sign in IRRATIONAL:
            return _of_irrational(exact, sign, operands, top, bottom)[inverse]
        case _:
            return _one_by_one(exact, functools.partial(values.compute, sign), operands)[inverse]
    is_defined = bottom != 0
    divisor = np.where(is_defined, np.gcd(top, bottom) * np.sign(bottom), 1)
    tops: Any = top // divisor
    bottoms: Any = np.where(is_defined, bottom // divisor, 1)
    is_moment = values.gives_moment(sign, *(side[2] for side in sides)) & is_defined
    results = same(exact.undefined, firsts)
    is_number = is_defined & ~is_moment
    results[is_number] = exact.of_fractions(tops[is_number], bottoms[is_number])
    days = list(map(Fraction, tops[is_moment], bottoms[is_moment]))
    results[is_moment] = exact.of_moments([moment_text(simplest(day)) for day in days])
    return results[inverse]


def _of_irrational(
    exact: ExactValues, sign: str, operands: tuple[Codes, ...], top: Integers, bottom: Integers
) -> Codes:
    """Most results are formulas. Floats find the few that could be fractions, like `@sqrt(4)`."""
    could_be = (top == 0) | (top == bottom)
    if sign in ("@sqrt", "**."):
        degree = 2 if sign == "@sqrt" else exact.read(operands[1], "denominator")[0]
        logarithms = [np.array([math.log(max(n, 1)) for n in side]) for side in (top, bottom)]
        roots = np.exp(
            np.minimum(np.array(logarithms) / np.minimum(degree, 2**60).astype(float), 25)
        )
        could_be |= ((np.abs(roots - np.rint(roots)) < 1e-3) | (roots > 1e10)).all(axis=0)
    results = same(exact.undefined, operands[0])
    results[~could_be] = _of_pending(exact, sign, *(column[~could_be] for column in operands))

    likely = tuple(column[could_be] for column in operands)
    results[could_be] = _one_by_one(exact, functools.partial(values.compute, sign), likely)
    return results


def _of_pending(exact: ExactValues, sign: str, *operands: Codes) -> Codes:
    first, last = operands[0], operands[-1]
    results = same(exact.undefined, first)
    # Where the result is just one of the operands, no formula is needed.
    if sign in ("+", "*"):
        is_first, is_last = last == int(sign == "*"), first == int(sign == "*")
    elif sign in ("@min", "@max"):
        sides = exact.intervals(first), exact.intervals(last)
        is_below, is_above = (intervals.apply("<=", *way).low == 1 for way in (sides, sides[::-1]))
        is_first, is_last = (is_below, is_above) if sign == "@min" else (is_above, is_below)
        is_mixed = np.not_equal(*(exact.read(column, "is_moment")[0] for column in operands))
        is_first, is_last = is_first & ~is_mixed, is_last & ~is_mixed
    else:
        is_first = is_last = np.zeros(len(first), bool)
    results[is_first], results[is_last] = first[is_first], last[is_last]
    rest = ~is_first & ~is_last
    formulas = exact.of_formulas(sign, *(column[rest] for column in operands))
    low, has_blank = exact.read(formulas, "low", "has_blank")
    if sign in ("@round", "/") and not has_blank.all():
        alone = tuple(column[rest][~has_blank] for column in operands)
        formulas[~has_blank] = _whole_parts(exact, sign, alone, formulas[~has_blank])
    results[rest] = np.where(np.isnan(low), exact.undefined, formulas)
    return results


def _whole_parts(
    exact: ExactValues, sign: str, operands: tuple[Codes, ...], formulas: Codes
) -> Codes:
    """Rounding an irrational number gives a fraction, which intervals nearly always find."""
    scale = same(1, formulas)
    if sign == "@round":
        scale = compute(exact, "**.", same(10, formulas), operands[1])
        operands = compute(exact, "*", operands[0], scale), same(0, formulas)
    low, high, may_fail = intervals.apply(sign, *map(exact.intervals, operands))
    is_found = (low == high) & ~may_fail & (np.abs(low) < intervals.EXACT_FLOATS)
    formulas[is_found] = compute(exact, "/.", low[is_found].astype(np.int64), scale[is_found])
    return formulas


def compare(exact: ExactValues, left: Codes, relation: str, right: Codes) -> Codes:
    """Returns `true`, `false`, or the code of a test on blanks. Raises UnsettledError."""
    if relation not in RELATIONS:
        left, relation, right = right, MIRRORED[relation], left
    surely, maybe, _ = intervals.apply(relation, exact.intervals(left), exact.intervals(right))
    results = np.where(surely == 1, exact.true, exact.false)
    (left_sign,), (right_sign,) = exact.read(left, "sign"), exact.read(right, "sign")
    is_open = (surely == 0) & (maybe == 1)
    if (is_pending := is_open & ((left_sign >= BLANK) | (right_sign >= BLANK))).any():
        results[is_pending] = _of_open(exact, left[is_pending], relation, right[is_pending])
    if (is_firm := is_open & ~is_pending).any():
        sides = (
            exact.read(column[is_firm], "numerator", "denominator") for column in (left, right)
        )
        (top, bottom), (other_top, other_bottom) = sides
        holds = values.COMPARISONS[relation](top * other_bottom, other_top * bottom)
        results[is_firm] = np.where(holds, exact.true, exact.false)
    has_text = (left_sign == TEXT) | (right_sign == TEXT)
    has_text &= (left != exact.undefined) & (right != exact.undefined)
    if relation in ("=", "!="):
        holds = values.COMPARISONS[relation](left[has_text], right[has_text])
        results[has_text] = np.where(holds, exact.true, exact.false)
    elif has_text.any():
        pairs = left[has_text], right[has_text]
        results[has_text] = _one_by_one(exact, lambda a, b: values.test(a, relation, b), pairs)
    return results


def _of_open(exact: ExactValues, left: Codes, relation: str, right: Codes) -> Codes:
    tests = exact.of_formulas(relation, left, right)
    is_same = (left == right) & ((relation in ("<", "!=")) | ~exact.read(left, "may_fail")[0])
    tests[is_same] = exact.true if relation in ("=", "<=") else exact.false
    # Digits settle a test on irrational numbers, unless they are equal. Then it stays a test.
    is_alone = ~is_same & ~exact.read(tests, "has_blank")[0]
    tests[is_alone] = _one_by_one(exact, _settled, (tests[is_alone],))
    return tests


def _settled(test: Formula) -> bool:
    try:
        return values.filled(test, {})
    except UnsettledError:
        from ..exact.solver import find_filling  # z3 is slow to import

        return find_filling([test]) is not None


def _one_by_one(
    exact: ExactValues, function: Callable[..., Any], operands: tuple[Codes, ...]
) -> Codes:
    """Applies a function of values once for each distinct row."""

    def result(row: tuple[int, ...]) -> Any:
        try:
            return function(*map(exact.value, row))
        except HugePowerError:
            raise
        except UndefinedError:
            return None

    rows = list(zip(*(column.tolist() for column in operands), strict=True))
    results = {row: result(row) for row in dict.fromkeys(rows)}
    # New fractions are far quicker to add all at once.
    pairs = [r.as_integer_ratio() for r in results.values() if isinstance(r, Fraction)]
    exact.of_fractions(*np.array(pairs, object).reshape(-1, 2).T)
    codes = {row: exact.code(found) for row, found in results.items()}
    return np.array([codes[row] for row in rows], np.int64)


def fold(
    exact: ExactValues, sign: str, codes: Codes, groups: Codes, count: int, empty: int
) -> Codes:
    """Combines the codes of each of `count` groups. `groups` says whose each is, and is sorted."""
    if sign == "+":
        codes, groups = _with_fractions_added(exact, codes, groups)
    # Neighbours are combined in pairs, which halves each group, until each has one value.
    while (has_next := groups[:-1] == groups[1:]).any():
        starts = np.flatnonzero(np.concatenate([[True], ~has_next]))
        positions = np.arange(len(groups)) - np.repeat(starts, np.diff(starts, append=len(groups)))
        is_kept = positions % 2 == 0
        pairs = np.flatnonzero(is_kept[:-1] & has_next)
        codes = codes.copy()
        codes[pairs] = combine(exact, sign, codes[pairs], codes[pairs + 1])
        codes, groups = codes[is_kept], groups[is_kept]
    totals = np.full(count, empty, np.int64)
    totals[groups] = codes
    return totals


def combine(exact: ExactValues, sign: str, left: Codes, right: Codes) -> Codes:
    """As `compute`, but `@min` and `@max` also order text, `#sup` and `#inf`, as aggregates do."""
    results = compute(exact, sign, left, right)
    if sign != "+" and (failed := results == exact.undefined).any():
        is_below = compare(exact, left[failed], "<", right[failed]) == exact.true
        results[failed] = np.where(is_below == (sign == "@min"), left[failed], right[failed])
    return results


def _with_fractions_added(exact: ExactValues, codes: Codes, groups: Codes) -> tuple[Codes, Codes]:
    """Adds up each group's firm numbers at once, where they have a small common denominator."""
    is_firm = ~exact.are_pending(codes)
    if not is_firm.any():
        return codes, groups
    distinct, inverse = np.unique(codes[is_firm], return_inverse=True)
    tops, bottoms = exact.read(distinct, "numerator", "denominator")
    common = 1
    for bottom in set(bottoms.tolist()):
        if (common := math.lcm(common, bottom)) > 10**40:
            return codes, groups
    tops = tops * (common // bottoms)
    tops = tops.astype(np.int64) if abs(tops).max() * len(inverse) < 2**63 else tops
    own = groups[is_firm]
    starts = np.flatnonzero(np.concatenate([[True], own[1:] != own[:-1]]))
    sums = np.add.reduceat(tops[inverse], starts)
    if common > 1 or sums.dtype == object or exact.symbols.is_symbol(sums).any():
        sums, back = np.unique(sums, return_inverse=True)
        divisor = np.gcd(sums := sums.astype(object), common)
        sums = exact.of_fractions(sums // divisor, common // divisor)[back]
    groups = np.concatenate([groups[~is_firm], own[starts]])
    order = np.argsort(groups, kind="stable")
    return np.concatenate([codes[~is_firm], sums])[order], groups[order]
