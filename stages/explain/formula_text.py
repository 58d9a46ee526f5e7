"""Puts ranges, formulas and conditions on blanks into words."""

import contextlib
import math
from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import Any

from ..engine.core.formulas import AND, Blank, Formula, Quantity
from ..engine.core.numbers import (
    PLACES,
    Kind,
    Number,
    Range,
    decimal_text,
    moment_text,
    places_of,
    simplest,
)
from ..engine.language.arithmetic import FUNCTIONS
from ..engine.language.tree import MIRRORED
from ..engine.language.values import spell
from .aggregates import EXTREMES, Extent
from .conditions import OPPOSITE, Condition, blanks_of, is_rounded, may_be_undefined
from .linear import Linear, difference, linear, span
from .meanings import MOMENTS

Namer = Callable[[Blank], str]

_ALL = Range()
_DIGITS = 5
_MOST_TERMS, _LONGEST_WEIGHT = 8, 14
_WORDS = {"<": "below", "<=": "at most", ">": "above", ">=": "at least", "=": "", "!=": "not"}
_ROUGHLY = {"<=": "up to", ">=": "above"}
_TIMES = {"<": "before %s", "<=": "%s or earlier", ">": "after %s", ">=": "%s or later"}


def number_text(number: Number, kind: Kind = "decimal") -> str:
    """Writes a number in its column's terms. One that has no last place is marked as about."""
    if kind in MOMENTS:
        with contextlib.suppress(OverflowError):  # a day beyond the calendar stays a number
            seconds = Fraction(round(number * 86_400), 86_400)
            is_rough = is_rounded(number) or (number * 86_400_000_000).denominator != 1
            return f"about {moment_text(seconds)}" if is_rough else moment_text(number)
    if places_of(number) is not None and not is_rounded(number):
        return decimal_text(number)
    return _about(number)


def _about(number: Number) -> str:
    return f"about {decimal_text(round(Fraction(number), _places_for(number)))}"


def _places_for(number: Number) -> int:
    size = math.log10(abs(number.numerator) or 1) - math.log10(number.denominator)
    return min(max(2, _DIGITS - 1 - math.floor(size)), PLACES)


def _limit(relation: str, number: Number, kind: Kind) -> str:
    text = number_text(number, kind)
    if kind in MOMENTS and relation in _TIMES:
        return _TIMES[relation] % text
    words = _ROUGHLY.get(relation) if text.startswith("about") else None
    return f"{words or _WORDS[relation]} {text}".strip()


def range_words(numbers: Range, kind: Kind, within: Range = _ALL) -> str:
    """Leaves out an end that is only that of the range `within` which the blank lies."""
    low, high, is_low_strict, is_high_strict = numbers
    is_low_own, is_high_own = (numbers[end::2] == within[end::2] for end in (0, 1))
    if low != high and is_low_own != is_high_own:
        low, high = None if is_low_own else low, None if is_high_own else high
    is_low_strict, is_high_strict = (
        is_low_strict and not is_rounded(low),
        is_high_strict and not is_rounded(high),
    )
    if low is not None and high is not None and not (is_low_strict or is_high_strict):
        return " to ".join(dict.fromkeys(number_text(end, kind) for end in (low, high)))
    sides = (">" if is_low_strict else ">=", low), ("<" if is_high_strict else "<=", high)
    limits = [_limit(relation, end, kind) for relation, end in sides if end is not None]
    return " and ".join(limits) or ("any date" if kind in MOMENTS else "any number")


def column_names(*values: Any, with_rows: bool = False) -> Namer:
    """Names blanks by their columns, and if they are of several rows, by those too."""
    places = {(blank.column.table, blank.row) for blank in blanks_of(values)}
    tables = {table for table, _ in places}

    def name(blank: Blank) -> str:
        column = blank.column
        row = f"row {column.description.row_number(blank.row)}"
        has_several_files = len(tables) > 1 or column.description.file_rows
        place = column.description.place(blank.row) if has_several_files else row
        return f"{column.name}[{place}]" if with_rows or len(places) > 1 else column.name

    return name


def quantity_text(quantity: Quantity, name: Namer, nested: bool = False) -> str:
    """Writes a pending value with its sums gathered, as in `wages + other - 500`."""
    if isinstance(quantity, Blank):
        return name(quantity)
    if not isinstance(quantity, Formula):
        return _bracketed(_exact_text(quantity), nested and places_of(quantity) is None)
    if not blanks_of(quantity):
        return spell(quantity)
    form = linear(quantity)
    if not form.constant and list(form.weights.values()) == [1] and quantity not in form.weights:
        return quantity_text(next(iter(form.weights)), name, nested)
    if quantity not in form.weights:
        return _bracketed(_sum_text(form, name), nested)
    sign, operands = quantity.sign, quantity.operands
    if sign in FUNCTIONS or sign == "|":
        inside = ", ".join(quantity_text(operand, name) for operand in operands)
        return f"|{inside}|" if sign == "|" else f"{sign}({inside})"
    sides = [quantity_text(operand, name, nested=True) for operand in operands]
    return _bracketed(f" {sign.rstrip('.')} ".join(sides) if sides[1:] else sign + sides[0], nested)


def range_remark(value: Blank | Formula, name: Namer) -> str:
    """Says in what range a pending value stays, or nothing if that has no end."""
    low, high, *_ = numbers = span(value)
    if low is None and high is None:
        return ""
    if not linear(value).is_pure:
        numbers = Range(_outward(low, math.floor), _outward(high, math.ceil))
    kind = "date" if value.is_moment else "decimal"
    return f"{quantity_text(value, name)} is always {range_words(numbers, kind)}"


def total_remark(found: Extent, is_settled: bool) -> str:
    """Says what an aggregate comes to, and in what range that stays if this settles it."""
    if not found.open and found.is_pending:
        name = column_names(found.base, with_rows=True)
        text, stays = (
            quantity_text(found.base, name),
            range_remark(found.base, name) if is_settled and blanks_of(found.base) else "",
        )
        return f", as it comes to {text}" + (stays and f", which{stays.removeprefix(text)}")
    if found.is_pending:
        low, high = (
            end if isinstance(end, int | Fraction) else None
            for end in (found.least, found.greatest)
        )
        numbers = Range(_outward(low, math.floor), _outward(high, math.ceil))
        return (
            ""
            if numbers == Range() or found.function in EXTREMES
            else f", where it is {range_words(numbers, 'decimal')}"
        )
    least, greatest = spell(found.least), spell(found.greatest)
    if least == greatest:
        return f", as it comes to {least}"
    return f", where it lies between {least} and {greatest}"


def _outward(end: Number | None, rounding: Callable[[Any], int]) -> Number | None:
    unit = Fraction(10) ** -_places_for(end or 0)
    return end and simplest(rounding(end / unit) * unit)


def _exact_text(number: Number) -> str:
    return str(number) if places_of(number) is None else decimal_text(number)


def _bracketed(text: str, nested: bool) -> str:
    return f"({text})" if nested else text


def _sum_text(form: Linear, name: Namer) -> str:
    weights = sorted(form.weights.items(), key=lambda pair: pair[1] < 0)
    terms = [
        (weight < 0, _term_text(part, abs(weight), name)) for part, weight in weights[:_MOST_TERMS]
    ]
    terms += [(False, f"{len(weights) - _MOST_TERMS:,} more")] * (len(weights) > _MOST_TERMS)
    if form.constant or not terms:
        constant = form.constant < 0, _exact_text(abs(form.constant))
        terms.insert(0 if terms and terms[0][0] and form.constant > 0 else len(terms), constant)
    text = "".join(f" {'-' if is_taken else '+'} {term}" for is_taken, term in terms)
    return "-" * terms[0][0] + text[3:]


def _term_text(part: Quantity, weight: Number, name: Namer) -> str:
    is_compound = isinstance(part, Formula) and part.sign not in (*FUNCTIONS, "|", "*", "/.")
    text = quantity_text(part, name, nested=is_compound and weight != 1)
    inverse = 1 / Fraction(weight or 1)
    if (
        places_of(weight) is None
        and (places_of(inverse) or 0) <= _DIGITS
        and places_of(inverse) is not None
    ):
        return f"{text} / {decimal_text(inverse)}"
    size = _exact_text(weight)
    size = _about(weight) if len(size) > _LONGEST_WEIGHT else size
    return text if weight == 1 else f"{size} * {text}"


def condition_words(condition: Condition, name: Namer) -> str:
    """Writes a condition with its blanks on the left, as in `wages + other is below 2000`."""
    test, holds = condition
    if test.sign == AND:
        parts = [condition_words(Condition(part), name) for part in test.operands]  # pyright: ignore
        return " and ".join(parts) if holds else f"it is not so that {' and '.join(parts)}"
    if test.sign == "=" and test.operands[0] == test.operands[1]:
        return f"{quantity_text(test.operands[0], name)} is {'un' * (not holds)}defined"
    form, relation = difference(test), test.sign if holds else OPPOSITE[test.sign]
    factor = _common_factor(form.weights)
    form, relation = form.times(1 / factor), relation if factor > 0 else MIRRORED[relation]
    if not form.constant and list(form.weights.values()) == [1, -1] and form.is_pure:
        left, right = form.weights
        words = _TIMES.get(relation) if left.is_moment else None
        return f"{name(left)} is {(words or f'{_WORDS[relation]} %s'.strip()) % name(right)}"
    moments = [n for part, n in form.weights.items() if part.is_moment]
    kind = "date" if moments == [1] else "decimal"
    text = f"{_sum_text(Linear(0, form.weights), name)} is {_limit(relation, -form.constant, kind)}"
    text += " days" * (len(moments) == 2 and not sum(moments) and bool(form.constant))
    return f"{text}, or undefined" if not holds and may_be_undefined(test) else text


def _common_factor(weights: Mapping[Any, Number]) -> Fraction:
    """Returns what to divide a sum by, so that its weights are simple and mostly positive."""
    sizes, numbers = {abs(weight) for weight in weights.values()}, list(weights.values())
    size = Fraction(sizes.pop() or 1) if len(sizes) == 1 else Fraction(1)
    balance = sum((weight > 0) - (weight < 0) for weight in numbers)
    return -size if balance < 0 or (not balance and numbers and numbers[0] < 0) else size
