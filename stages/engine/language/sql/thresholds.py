"""Turns a test on a monotone function of a date, such as `year(d) = 2026`, into tests on the date.

The rules have no calendar, but they can compare a blank date with a constant.
"""

from collections.abc import Callable
from datetime import date, datetime, timedelta

from sqlglot import exp

from .expressions import Compare, Expression, Foreign, Value
from .foreign import constant_sql, data_type, filled, rows_of, sql_of
from .operators import NEGATED, connected
from .types import DATE, TIMESTAMP
from .walking import Node

_MIRRORED = {"=": "=", "!=": "!=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
_YEARS = ("year", "years", "y", "yr", "yrs")
_PROBES = 256


def _falls(function: Foreign) -> bool:
    """Whether it counts the time from a date or timestamp to a constant."""
    node = function.template
    return _is_difference(function) and isinstance(node.expressions[1], exp.Placeholder)


def _is_difference(function: Foreign) -> bool:
    node = function.template
    is_named = isinstance(node, exp.Anonymous) and node.name.lower() in ("date_diff", "datediff")
    return is_named and len([*node.find_all(exp.Placeholder)]) == 1


def _is_monotone(function: Foreign) -> bool:
    """Whether it is a function of one date or timestamp that never falls, or never rises."""
    node = function.template
    if len(function.arguments) != 1 or function.arguments[0].type not in (DATE, TIMESTAMP):
        return False
    if isinstance(node, exp.Extract):
        return node.name.lower() in _YEARS and isinstance(node.expression, exp.Placeholder)
    if isinstance(node, exp.Add | exp.Sub):
        # Between timestamps it can fall: a month on, 30 January 23:00 is after 31 January 01:00.
        is_date = function.arguments[0].type == DATE and function.type == TIMESTAMP
        return is_date and isinstance(node.left, exp.Placeholder)
    if _is_difference(function):
        return True
    if type(node) is exp.Cast:
        return function.type == DATE
    if not isinstance(node, exp.Anonymous) or not isinstance(node.expressions[-1], exp.Placeholder):
        return False
    name, part = node.name.lower(), node.expressions[0].name.lower()
    is_year = name == "year" or (name in ("date_part", "datepart") and part in _YEARS)
    return is_year or name in ("date_trunc", "datetrunc", "last_day")


def _first(passes: Callable[[int, int], int], end: int) -> int:
    """Returns the first number up to `end` that passes, where all after it pass too."""
    low, step = 0, end
    while step > 1:
        step = -(-step // _PROBES)
        failing = passes(low, step)
        if failing == 0:
            return low
        low += (failing - 1) * step + 1
    return low


def _threshold(function: Foreign, relation: str, constant: Value) -> date | None:
    """Returns the earliest moment from which on the comparison holds, if a calendar has it."""
    kind, bound = function.arguments[0].type, constant_sql(constant)
    assert bound is not None
    unit = timedelta(days=1) if kind == DATE else timedelta(microseconds=1)
    end = (datetime.max - datetime.min) // unit
    moment = f"timestamp '0001-01-01' + to_{'days(n::int' if kind == DATE else 'microseconds(n'})"
    value = sql_of(
        filled(function.template, [exp.Cast(this=exp.Var(this=moment), to=data_type(kind))])
    )

    def failing(low: int, step: int) -> int:
        numbers = f"range({low}, {min(low + step * _PROBES, end + 1)}, {step}) numbers(n)"
        query = f"select count(*) from {numbers} where not ({value}) {relation} {sql_of(bound)}"
        return rows_of(query, function.place)[0][0]

    if not 0 < (first := _first(failing, end + 1)) <= end:
        return None
    found = datetime.min + first * unit
    return found.date() if kind == DATE else found


def as_thresholds(node: Node) -> Node:
    if not isinstance(node, Compare):
        return node
    function, relation, constant = node.left, node.relation, node.right
    if isinstance(function, Value):
        function, relation, constant = constant, _MIRRORED[relation], function
    if (
        not isinstance(function, Foreign)
        or not isinstance(constant, Value)
        or not _is_monotone(function)
    ):
        return node
    if constant.value is None:
        return node
    (moment,), tests = function.arguments, list[Expression]()
    parts = {"=": (">=", "<="), "!=": ("<", ">")}.get(relation, (relation,))
    for part in parts:
        holds_late = (">" in part) != _falls(function)
        threshold = _threshold(function, part if holds_late else NEGATED[part], constant)
        if threshold is None:
            return node
        value = Value(threshold, type=moment.type, place=constant.place)
        tests.append(Compare(">=" if holds_late else "<", moment, value, place=node.place))
    return connected("or" if relation == "!=" else "and", tests, node.place)
