"""Finds where blanks stand in formulas, and how each formula moves with each of its blanks."""

from typing import Any, NamedTuple

import numpy as np

from ...core.formulas import AND
from ...core.program import Indices
from ...exact.exact_values import BLANK, SIGNS, Codes, ExactValues
from ...exact.intervals import Mask

MOST_DEPTH = 12
SQUARE = -1
"""The sign of a value times itself, which counts as standing once."""
OPERAND_COUNTS = np.array([*(count for _, count in SIGNS), 1])
_NAMES = [*(name if count != 1 or name != "-" else "negated" for name, count in SIGNS), "square"]


class Occurrences(NamedTuple):
    """Each pair of a formula and one of its blanks, in that order."""

    rows: Indices
    blanks: Codes
    is_repeated: Mask
    is_linear: Mask
    """Whether the formula is a straight line in that blank, whatever the others hold."""
    directions: Indices
    """1 if the formula never falls as the blank rises, -1 if it never rises, and else 0."""
    has_jumps: Mask


def _are(signs: Indices, *names: str) -> Mask:
    return np.array([name in names for name in _NAMES])[signs]


def parts_of(exact: ExactValues, codes: Codes) -> tuple[Indices, Codes, Codes]:
    signs, left, right = exact.read(codes, "sign", "left", "right")
    is_square = (_are(signs, "*") & (left == right)) | (_are(signs, "**", "**.") & (right == 2))
    return np.where(is_square, SQUARE, signs), left, right


def occurrences(exact: ExactValues, codes: Codes) -> Occurrences:
    """Takes formulas of at most `MOST_DEPTH` levels."""
    # `path` has a bit for each turn to the right, and `products` one for each product on the way.
    rows, found = np.arange(len(codes)), []
    path, products, is_linear, ways = rows * 0, rows * 0, rows >= 0, rows * 0 + 1
    has_jumps = np.zeros(len(codes), np.bool_)
    for bit in (1 << level for level in reversed(range(MOST_DEPTH + 1))):
        signs, left, right = parts_of(exact, codes)
        every = rows, codes, path, products, is_linear, ways
        found.append([column[signs == BLANK] for column in every])
        has_jumps[rows[_are(signs, "@round", "/")]] = True
        is_product = _are(signs, "*", "/.")
        products = products | bit * is_product
        is_linear = is_linear & (is_product | _are(signs, "+", "-", "negated"))
        kept = [OPERAND_COUNTS[signs] > side for side in (0, 1)]
        if not kept[0].any():
            break
        own = _directions(exact, signs, left * kept[0], right * kept[0])
        sides = (
            (rows, left, path, products, is_linear, ways * own[0]),
            (rows, right, path | bit, products, is_linear & ~_are(signs, "/."), ways * own[1]),
        )
        below: list[Any] = [
            np.concatenate([a[kept[0]], b[kept[1]]]) for a, b in zip(*sides, strict=True)
        ]
        rows, codes, path, products, is_linear, ways = below
    columns = list(map(np.concatenate, zip(*found, strict=True)))
    order = np.lexsort(columns[2::-1])
    rows, blanks, path, products, is_linear, ways = (column[order] for column in columns)

    # Two places of one blank part at the highest bit in which their paths differ.
    is_first = (np.diff(rows, prepend=-1) != 0) | (np.diff(blanks, prepend=0) != 0)
    again, pairs = np.flatnonzero(~is_first), np.cumsum(is_first) - 1
    fork = np.frexp(path[again] ^ path[again - 1])[1] - 1
    is_linear[again] &= (products[again] >> fork) & 1 == 0
    sizes = np.bincount(pairs)
    linear, agreeing = (np.bincount(pairs, own).astype(np.int64) for own in (is_linear, ways))
    directions = np.sign(agreeing) * (np.abs(agreeing) == sizes)
    rows, blanks = rows[is_first], blanks[is_first]
    return Occurrences(rows, blanks, sizes > 1, linear == sizes, directions, has_jumps[rows])


def follow_from_being_defined(exact: ExactValues, tests: Codes, formulas: Codes) -> Mask:
    """Says which tests only ask whether parts of their formula are defined, as `x = x` does."""
    signs, left, right = exact.read(tests, "sign", "left", "right")
    found = np.zeros(len(tests), np.bool_)
    if len(
        both := np.flatnonzero(_are(signs, AND) & (exact.read(tests, "depth")[0] <= MOST_DEPTH))
    ):
        sides = (follow_from_being_defined(exact, s[both], formulas[both]) for s in (left, right))
        found[both] = np.logical_and(*sides)
    is_shallow = exact.read(formulas, "depth")[0] <= MOST_DEPTH
    rows = np.flatnonzero(_are(signs, "=") & (left == right) & is_shallow)
    parts = formulas[rows]
    while len(rows):
        found[rows[parts == left[rows]]] = True
        signs, *sides = parts_of(exact, parts)
        kept = [OPERAND_COUNTS[signs] > side for side in (0, 1)]
        rows = np.concatenate([rows[own] for own in kept])
        parts = np.concatenate([side[own] for side, own in zip(sides, kept, strict=True)])
    return found


def _directions(exact: ExactValues, signs: Indices, left: Codes, right: Codes) -> list[Indices]:
    """Returns how each operation moves with its left operand, and with its right one."""
    (low, high), other = exact.read(left, "low", "high"), exact.read(right, "low", "high")
    first, second = (np.where(a >= 0, 1, -1 * (b <= 0)) for a, b in ((low, high), other))
    is_power = _are(signs, "**.") & (low > 0)
    cases = [
        (_are(signs, "+", "@min", "@max"), 1, 1),
        (_are(signs, "@sqrt", "@ln", "@exp", "@round"), 1, 0),
        (_are(signs, "-"), 1, -1),
        (_are(signs, "negated"), -1, 0),
        (_are(signs, "*"), second, first),
        (_are(signs, "/.", "/"), second, -first),
        (_are(signs, "|", "square"), first, 0),
        (is_power, second, np.where(low >= 1, 1, -1 * (high <= 1))),
    ]
    conditions, *sides = zip(*cases, strict=True)
    return [np.select(conditions, side) for side in sides]
