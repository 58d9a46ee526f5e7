"""Builds the casts, comparisons and conditionals of a plan, with their operands' types matched."""

import re
from collections.abc import Sequence
from datetime import date, datetime, time
from fractions import Fraction

from sqlglot import exp

from ..places import Place
from .expressions import (
    BOOLEAN,
    INTEGER,
    QUOTIENT,
    TEXT,
    Case,
    Compare,
    Compute,
    Connect,
    Expression,
    Foreign,
    IsNull,
    Type,
    Value,
)
from .foreign import (
    applied,
    data_type,
    examine,
    filled,
    foreign,
    rows_of,
    slot,
    sql_of,
    value_spelt,
)
from .scopes import name_of
from .types import (
    DATE,
    INT32,
    INTERVAL,
    MOMENTS,
    NUMBERS,
    TIMESTAMP,
    common_type,
    described,
    digits_of,
    type_of_number,
)

NEGATED = {"=": "!=", "!=": "=", "<": ">=", "<=": ">", ">": "<=", ">=": "<"}
MICROSECONDS_A_DAY = 86_400_000_000

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?")
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d{1,6})?)?)?")


def is_string(value: Expression) -> bool:
    """Whether it is text in quotes, which takes the type of what it meets."""
    return isinstance(value, Value) and isinstance(value.value, str)


def number(spelling: str, place: Place) -> Value:
    kind = type_of_number(spelling)
    return Value(value_spelt(spelling, kind), type=kind, place=place)


def as_it_is_spelt(value: Expression) -> Expression:
    """Returns the number, date or timestamp that a string spells, or else the value itself."""
    text = value.value.strip() if isinstance(value, Value) and isinstance(value.value, str) else ""
    if _NUMBER.fullmatch(text):
        return number(text, value.place)
    if found := _MOMENT.fullmatch(text):
        kind = TIMESTAMP if found[1] else DATE
        try:
            return Value(value_spelt(text, kind), type=kind, place=value.place)
        except ValueError:
            pass
    return value


def cast(value: Expression, kind: Type, place: Place) -> Expression:
    """Returns what CAST gives. It is a `Foreign` only if the rules cannot say it."""
    source = value.type
    if source.kind == "null" or (isinstance(value, Value) and value.value is None):
        return Value(None, type=kind, place=place)
    # A blank decimal may have more places than its type says.
    if source == kind and (kind.kind != "decimal" or not digits_of(kind)):
        return value
    spelt = as_it_is_spelt(value)
    if any({spelt.type.kind, kind.kind} <= {*family} for family in (NUMBERS, MOMENTS)):
        value, source = spelt, spelt.type
    if source.kind == "boolean" and kind.kind in NUMBERS:
        one, zero = (cast(Value(n, type=INT32, place=place), kind, place) for n in (1, 0))
        branches = ((value, one), (negation(value, place), zero))
        return Case(branches, Value(None, type=kind, place=place), type=kind, place=place)
    if source.kind in NUMBERS and kind.kind == "boolean":
        return compare("!=", value, Value(0, type=INT32, place=place), place)
    if source.kind in NUMBERS and kind.kind in NUMBERS:
        had, has = digits_of(source), digits_of(kind)
        is_sure = source.kind == "integer" or isinstance(value, Value)
        if not has or (is_sure and had and had[1] <= has[1]):
            return _widened(value, kind, place)
        if had or kind.kind == "decimal":  # a float's half would go to the even integer
            places = Value(has[1], type=INT32, place=place)
            if not isinstance(value, Value):
                return Compute("round", (value, places), type=kind, place=place)
    elif kind.kind == source.kind != "other" or (source.kind, kind.kind) == MOMENTS:
        if kind.name not in ("TIMESTAMP_S", "TIMESTAMP_MS"):
            return _widened(value, kind, place)
    elif isinstance(value, Value) and isinstance(value.value, datetime) and kind == DATE:
        return Value(value.value.date(), type=kind, place=place)
    kept: list[Expression] = []
    template = exp.Cast(this=slot(value, kept), to=data_type(kind))
    examine(template, [found.type for found in kept], place)
    return foreign(f"CAST to {kind.name}", template, kept, kind, place)


def _widened(value: Expression, kind: Type, place: Place) -> Expression:
    if not isinstance(value, Value):
        return Compute("cast", (value,), type=kind, place=place)
    held = value.value
    if isinstance(held, int | Fraction):
        held = int(held) if kind.kind == "integer" else Fraction(held)
    elif type(held) is date and kind.kind == "timestamp":
        held = datetime.combine(held, time())
    return Value(held, type=kind, place=place)


def converted(value: Expression, kind: Type) -> Expression:
    """Returns the value as one of this type's kind, with a cast only if its own is another."""
    is_alike = value.type.kind == kind.kind != "other"
    return value if is_alike else cast(value, kind, value.place)


def mixed_type(values: Sequence[Expression], place: Place) -> Type:
    """Returns the type that values take where they meet, as in a CASE or a comparison."""
    typed = [value for value in values if not is_string(value) and value.type.kind != "null"]
    if not typed and any(map(is_string, values)):
        return TEXT
    if found := common_type([value.type for value in typed]):
        return found
    if any(value.type.kind == "other" for value in typed):
        slots = ", ".join(f"${at}" for at in range(1, len(typed) + 1))
        return applied("", f"coalesce({slots})", typed, place).type
    first = typed[0]
    other = next(value for value in typed if not common_type([first.type, value.type]))
    cure = "Cast one of them"
    if "text" in (first.type.kind, other.type.kind):
        cure += ", or give the column of text its `type` where it is loaded"
    raise place.error(
        f"`{name_of(first)}` is {described(first.type)}, but `{name_of(other)}` is "
        f"{described(other.type)}. {cure}."
    )


def unified(values: Sequence[Expression], place: Place) -> tuple[list[Expression], Type]:
    kind = mixed_type(values, place)
    return [converted(value, kind) for value in values], kind


def comparable(values: Sequence[Expression], place: Place) -> list[Expression]:
    """As `unified`, but two numbers or two moments need no cast to be compared."""
    kind = mixed_type(values, place)
    family = next((found for found in (NUMBERS, MOMENTS) if kind.kind in found), ())
    if kind.kind == "decimal":  # DuckDB would round a string to the places of today's cells
        spelt = zip(map(as_it_is_spelt, values), values, strict=True)
        values = [new if new.type.kind in NUMBERS else old for new, old in spelt]
    return [value if value.type.kind in family else converted(value, kind) for value in values]


def condition(value: Expression) -> Expression:
    if value.type.kind in MOMENTS:
        raise value.place.error(f"this is {described(value.type)}, where a condition is needed.")
    return converted(value, BOOLEAN)


def in_days(value: Expression) -> Expression | None:
    """Returns an interval as a number of days, if it has no months and the rules can say it."""
    if value.type != INTERVAL or not isinstance(value, Foreign):
        return None
    template, arguments, place = value.template, value.arguments, value.place
    if not arguments:
        return _constant_days(template, place)
    if isinstance(template, exp.Sub) and all(own.type.kind in MOMENTS for own in arguments):
        sides = [
            converted(arguments[int(side.name) - 1], TIMESTAMP)
            if isinstance(side, exp.Placeholder)
            else foreign("", exp.cast(side, "timestamp"), (), TIMESTAMP, place)
            for side in (template.left, template.right)
        ]
        return Compute("-", tuple(sides), type=QUOTIENT, place=place)
    is_multiple = isinstance(template, exp.Interval | exp.Mul) and len(arguments) == 1
    if not is_multiple or arguments[0].type.kind != "integer":
        return None
    unit = _constant_days(filled(template, [exp.Literal.number(1)]), place)
    if unit is None or unit.value == 1:
        return unit and arguments[0]
    return Compute("*", (arguments[0], unit), type=unit.type, place=place)


def _constant_days(interval: exp.Expr, place: Place) -> Value | None:
    query = f"select year(i), month(i), epoch_us(i) from (select {sql_of(interval)} as i)"
    ((years, months, microseconds),) = rows_of(query, place)
    if years != 0 or months != 0:
        return None
    days = Fraction(microseconds, MICROSECONDS_A_DAY)
    if days.denominator == 1:
        return Value(int(days), type=INTEGER, place=place)
    return Value(days, type=QUOTIENT, place=place)


def compare(relation: str, left: Expression, right: Expression, place: Place) -> Expression:
    sides = [left, right]
    if INTERVAL in (left.type, right.type):
        days = [side if side.type.kind in NUMBERS else in_days(side) for side in sides]
        if days[0] and days[1]:
            sides = [days[0], days[1]]
    sides = comparable(sides, place)
    if sides[0].type.kind == "other" or any(map(_is_collated, sides)):
        return applied(relation, f"$1 {relation} $2", sides, place)
    if any(side.type.kind == "null" for side in sides):
        return Value(None, place=place)
    return Compare(relation, *sides, place=place)


def _is_collated(value: Expression) -> bool:
    return isinstance(value, Foreign) and isinstance(value.template, exp.Collate)


def connected(word: str, conditions: Sequence[Expression], place: Place) -> Expression:
    """Returns their AND or their OR. One condition stands for itself."""
    assert word in ("and", "or")
    return conditions[0] if len(conditions) == 1 else Connect(word, tuple(conditions), place=place)


def negation(value: Expression, place: Place) -> Expression:
    return Connect("not", (value,), place=place)


def is_true(value: Expression, place: Place) -> Expression:
    """Returns a condition that is false where this one is NULL."""
    return Case(((value, Value(True, place=place)),), Value(False, place=place), place=place)


def not_distinct(left: Expression, right: Expression, place: Place) -> Expression:
    """Returns an equality in which NULL equals NULL. A blank is no NULL here."""
    both = connected("and", [IsNull(side, place=place) for side in (left, right)], place)
    return connected("or", [is_true(compare("=", left, right, place), place), both], place)


def case(tests: Sequence[Expression], results: Sequence[Expression], place: Place) -> Expression:
    """`results` has one more than `tests`: the value if none of them is true."""
    values, kind = unified(results, place)
    if not tests:
        return values[0]
    return Case(tuple(zip(tests, values, strict=False)), values[-1], type=kind, place=place)


def coalesce(values: Sequence[Expression], place: Place, as_written: bool) -> Expression:
    tests = [negation(IsNull(value, as_written, place=place), place) for value in values[:-1]]
    return case(tests, values, place)
