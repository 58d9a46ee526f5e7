"""DuckDB's types: the kind of each, and the type that arithmetic or a mixture of values has."""

import re
from collections.abc import Sequence
from decimal import Decimal

from .expressions import NULL, QUOTIENT, Kind, Type

DATE, TIMESTAMP = Type("date", "DATE"), Type("timestamp", "TIMESTAMP")
HUGEINT, INTERVAL = Type("integer", "HUGEINT"), Type("other", "INTERVAL")
INT32 = Type("integer", "INTEGER")
NUMBERS, MOMENTS = ("integer", "decimal"), ("date", "timestamp")

_DIGITS = {
    **{"TINYINT": 3, "UTINYINT": 3, "SMALLINT": 5, "USMALLINT": 5, "INTEGER": 10},
    **{"UINTEGER": 10, "BIGINT": 19, "UBIGINT": 20, "HUGEINT": 38, "UHUGEINT": 38},
}
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(_DIGITS, "integer"),
    **dict.fromkeys(("FLOAT", "DOUBLE"), "decimal"),
    **dict.fromkeys(("TIMESTAMP", "TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP_NS"), "timestamp"),
    **{"TIMESTAMP WITH TIME ZONE": "timestamp", "DATE": "date"},
    **{"VARCHAR": "text", "BOOLEAN": "boolean"},
}
_DECIMAL = re.compile(r"DECIMAL\((\d+), ?(\d+)\)")
_WORDS: dict[Kind, str] = {
    **{"integer": "a number", "decimal": "a number", "date": "a date"},
    **{"timestamp": "a timestamp", "text": "text", "boolean": "true or false", "null": "null"},
}


def type_named(name: str) -> Type:
    """Returns the type that DuckDB calls so."""
    if name.strip('"') == "NULL":
        return NULL
    return Type("decimal" if _DECIMAL.fullmatch(name) else _KINDS.get(name, "other"), name)


def described(kind: Type) -> str:
    return _WORDS.get(kind.kind, f"of type {kind.name}")


def type_of_number(spelling: str) -> Type:
    """Returns the type of a literal, such as `7`, `7.50` or `7e3`."""
    whole, point, places = spelling.lstrip("+-").partition(".")
    if "e" in spelling.lower() or len(whole + places) > 38:
        return QUOTIENT
    if point:
        return _decimal(len(whole), len(places))
    size = abs(Decimal(spelling))
    return INT32 if size < 2**31 else Type("integer", "BIGINT") if size < 2**63 else HUGEINT


def digits_of(number: Type) -> tuple[int, int] | None:
    """Returns how many digits it has before the point and after it. A float has None."""
    if found := _DECIMAL.fullmatch(number.name):
        return int(found[1]) - int(found[2]), int(found[2])
    return (_DIGITS[number.name], 0) if number.name in _DIGITS else None


def _decimal(whole: int, places: int) -> Type:
    if places > 38:
        return QUOTIENT
    return Type("decimal", f"DECIMAL({max(min(whole + places, 38), 1)},{places})")


def common_type(types: Sequence[Type]) -> Type | None:
    """Returns the plain type that holds values of all these, if there is one."""
    types = list(dict.fromkeys(found for found in types if found.kind != "null"))
    kinds = {found.kind for found in types}
    if len(types) <= 1:
        return types[0] if types else NULL
    if kinds == {"integer"}:
        widest = max(types, key=lambda found: _DIGITS.get(found.name, 38))
        return HUGEINT if any(found.name.startswith("U") for found in types) else widest
    if kinds <= {*NUMBERS}:
        sizes = [size for size in map(digits_of, types) if size]
        if len(sizes) < len(types):
            return QUOTIENT
        return _decimal(max(whole for whole, _ in sizes), max(places for _, places in sizes))
    if kinds <= {*MOMENTS}:
        return next((found for found in types if "ZONE" in found.name), TIMESTAMP)
    if "boolean" in kinds and kinds <= {"boolean", *NUMBERS}:
        return common_type([found for found in types if found.kind != "boolean"])
    return types[0] if len(kinds) == 1 and "other" not in kinds else None


def arithmetic_type(sign: str, left: Type, right: Type) -> Type:
    """Returns the type of an operation between two numbers."""
    first, second = digits_of(left), digits_of(right)
    if sign in ("/", "**") or not first or not second:
        return QUOTIENT
    if sign == "%" or left.kind == right.kind == "integer":
        return common_type([left, right]) or QUOTIENT
    if sign == "*":
        return _decimal(first[0] + second[0], first[1] + second[1])
    return _decimal(max(first[0], second[0]) + 1, max(first[1], second[1]))


def rounded_type(number: Type, places: int) -> Type:
    size = digits_of(number)
    if number.kind == "integer" or not size:
        return number
    return _decimal(size[0] + 1, max(min(places, size[1]), 0))


def total_type(function: str, argument: Type) -> Type:
    """Returns the type of `sum`, `avg`, `min` or `max`."""
    if function in ("min", "max"):
        return argument
    size = digits_of(argument)
    if function == "avg" or not size:
        return QUOTIENT
    return HUGEINT if argument.kind == "integer" else _decimal(38, size[1])
