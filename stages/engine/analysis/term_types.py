"""Gives each value that flows through the rules a type, and finds which `/` and `**` are exact."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, Literal

from ..core.names import Constant
from ..core.numbers import days_of
from ..language.arithmetic import EXACT_POWER, EXACT_QUOTIENT
from ..language.dependencies import reach
from ..language.places import RuleFile
from ..language.tree import Operation
from .columns import Column
from .value_flow import Computed, Flow, Meeting, Missing, Origin, Scope, Unknown

Sign = tuple[RuleFile, int, int]
"""Where an operator stands: its file, the start of its rule, and its own offset."""
Sort = Literal["number", "moment", "day", "spelt", "text"]
"""A `day`, from a column of `type: date`, is a moment that may also be used as a number.

What is `spelt` is text that is a moment's own spelling, and may be used as either.
"""
MOMENTS = frozenset(["moment", "day", "spelt"])

_DATE = r"^\d{4}-\d\d-\d\d$"
_IRRATIONAL = ("@sqrt", "@ln", "@exp")
_KEEP_UNITS = ("+", "-", "|", "@min", "@max", "#sum")


class Types:
    """Answers questions about the types of origins. A result's type follows from its operands'."""

    def __init__(self, flow: Flow) -> None:
        self.operands: dict[Computed, list[frozenset[Origin]]] = {
            Computed(summary, result): list(map(scope.origins, result.arguments))
            for summary, scope in flow.scopes.items()
            for result in summary.results
        }
        # Equal terms are one result, but each has a sign of its own.
        self._signs = [
            (_sign_at(result := Computed(summary, term)), result)
            for summary in flow.scopes
            for term in summary.results
            if term.sign in ("/", "**") and not summary.place.file.is_query
        ]
        self._inputs: dict[Any, frozenset[Origin]] = {
            result: frozenset().union(*operands) for result, operands in self.operands.items()
        }
        for summary, scope in flow.scopes.items():
            if scope.solved_from:
                self._inputs[Computed(summary, None)] = frozenset(scope.solved_from)
        self._users: dict[Origin, list[Computed]] = defaultdict(list)
        for result, inputs in self._inputs.items():
            for origin in inputs:
                self._users[origin].append(result)
        self._of_column = functools.cache(_sorts_of_column)
        self._is_plain_number = functools.cache(_is_plain_number)

    def doubtful(self, meetings: Iterable[Meeting]) -> list[Meeting]:
        """Leaves out the tests among plain numbers, which are most, and which no check refuses."""
        is_plain = self._is_plain_number
        return [met for met in meetings if not all(map(is_plain, met.origins | met.others))]

    def ingredients(self, origins: Iterable[Origin]) -> set[Origin]:
        """These, and all that goes into the results among them."""
        return reach(origins, self._inputs)

    def results_of(self, origins: Iterable[Origin]) -> set[Origin]:
        """These, and all the results that they go into."""
        return reach(origins, self._users)

    def sorts(self, origins: Iterable[Origin]) -> set[Sort]:
        return {sort for origin in origins for sort in self._sorts_of(origin, self._computed)}

    def _sorts_of(self, origin: Origin, computed: dict[Computed, set[Sort]]) -> Iterable[Sort]:
        if isinstance(origin, Computed):
            return computed.get(origin, ["number"])
        if isinstance(origin, Constant):
            if not isinstance(origin.value, str):
                return ["number"]
            if origin.bare:
                return [] if origin.value in ("#inf", "#sup") else ["text"]
            return ["text" if days_of(origin.value) is None else "spelt"]
        if isinstance(origin, Missing):
            return []
        return self._of_column(origin.column if isinstance(origin, Unknown) else origin)

    @functools.cached_property
    def _computed(self) -> dict[Computed, set[Sort]]:
        """Applies the operations until nothing grows, since a recursion may feed one its result."""
        found: dict[Computed, set[Sort]] = {result: set() for result in self.operands}
        pending = dict.fromkeys(self.operands)
        while pending:
            del pending[result := next(iter(pending))]
            sorts: list[set[Sort]] = [
                {sort for origin in operand for sort in self._sorts_of(origin, found)}
                for operand in self.operands[result]
            ]
            each = itertools.product(*sorts)
            results: list[Sort | None] = [sort_of(sign_of(result), *operands) for operands in each]
            new = set[Sort](filter(None, results))
            if not new <= found[result]:
                found[result] |= new
                pending |= dict.fromkeys(r for r in self._users.get(result, ()) if r.term)
        return found

    def _seeds(self, is_seed: Callable[[Origin], bool]) -> list[Origin]:
        return list(filter(is_seed, [*self._users, *self.operands]))

    @functools.cached_property
    def _with_decimals(self) -> set[Origin]:
        """What has a decimal in it on every batch. In a pool, one alternative does for all."""
        found, size = set(self._seeds(_says_decimal)), -1
        while size < (size := len(found := self.results_of(found))):
            signs = {sign for sign, result in self._signs if result in found}
            found.update(result for sign, result in self._signs if sign in signs)
        return found

    @functools.cached_property
    def _fractional(self) -> set[Origin]:
        users = {
            origin: [result for result in results if not _rounds_to_whole(result)]
            for origin, results in self._users.items()
        }
        exact = [r for r in self.operands if r in self._with_decimals and _is_users_quotient(r)]
        return reach([*exact, *self._seeds(_starts_fractions)], users)

    def is_fractional(self, origin: Origin) -> bool:
        """Whether it is a decimal or a timestamp, or is computed from one and not rounded off."""
        return origin in self._fractional or _starts_fractions(origin)

    def has_decimal(self, origins: Iterable[Origin]) -> bool:
        """Whether a decimal goes into one of these on every batch."""
        return any(map(_says_decimal, self.ingredients(origins)))

    def is_exact(self, result: Computed) -> bool:
        """Of a `/` or a `**`."""
        if result.summary.place.file.is_query:  # a query's exact operations have their own signs
            return False
        is_power = sign_of(result) == "**"
        return result in self._with_decimals or (is_power and result in self._fractional)

    def over_days(self, scopes: Iterable[Scope]) -> set[Sign]:
        """The intervals that end at a `day`."""
        return {
            _sign_at(Computed(scope.summary, interval))
            for scope in scopes
            for interval in scope.summary.intervals
            if any("day" in self.sorts(scope.origins(end)) for end in interval.arguments)
        }

    @property
    def exact_signs(self) -> set[Sign]:
        return {sign for sign, result in self._signs if self.is_exact(result)}

    @functools.cached_property
    def _quotients(self) -> dict[Origin, Computed]:
        found: dict[Origin, Computed] = {}
        for result in self.operands:
            if _divides(result) and result not in found and not self.is_exact(result):
                found = dict.fromkeys(self.results_of([result]), result) | found
        return found

    def quotient_in(self, origins: Iterable[Origin]) -> Computed | None:
        """Returns a division or a negative power that truncates, and goes into one of these."""
        found = [self._quotients[origin] for origin in origins if origin in self._quotients]
        return min(found, key=lambda result: _sign_at(result)[1:], default=None)

    def in_same_units(self, origins: Iterable[Origin]) -> set[Origin]:
        """These, and what is only added up to them. A product or a quotient may change units."""
        return reach(origins, self._addends)

    def has_scale(self, origins: Iterable[Origin]) -> bool:
        """Whether a column with a `scale` is among these, or goes into one of them."""
        return any(origin in self._from_scaled or _is_scaled(origin) for origin in origins)

    @functools.cached_property
    def _from_scaled(self) -> set[Origin]:
        return self.results_of(self._seeds(_is_scaled))

    @functools.cached_property
    def _addends(self) -> dict[Origin, frozenset[Origin]]:
        return {r: self._inputs[r] for r in self.operands if sign_of(r) in _KEEP_UNITS}


def _is_scaled(origin: Origin) -> bool:
    column = origin.column if isinstance(origin, Unknown) else origin
    return isinstance(column, Column) and column.scale not in (None, 1)


def sign_of(result: Computed) -> str:
    return result.term.sign if result.term else ""


def _sign_at(result: Computed) -> Sign:
    place = result.summary.place
    return place.file, place.start, result.term.offset if result.term else -1


def sort_of(sign: str, *operands: Sort) -> Sort | None:
    """Returns the sort of a result, or None if the operation is not one for these operands."""
    if "text" in operands:
        return None
    moments = [sort in MOMENTS for sort in operands]
    is_strict = "moment" in operands or "spelt" in operands
    moment: Sort = "moment" if is_strict else "day"
    if sign == "-" and moments == [True, True]:
        return "number"
    if sign in ("@min", "@max") and moments == [True, True]:
        return moment
    if (sign == "+" and sorted(moments) == [False, True]) or (sign, moments) == ("-", [1, 0]):
        return moment
    return None if is_strict else "number"


def _sorts_of_column(column: Column) -> list[Sort]:
    if column.kind in ("integer", "decimal"):
        return ["number"]
    if column.kind != "text":
        return ["day" if column.declared_type == "date" else "moment"]
    if not column.holds_text:
        return []
    # The first cell spares most columns a look at all of them.
    first = next((cell.as_py() for cell in column.values[:100] if cell.is_valid), "")
    is_spelt = days_of(first) is not None and not column.has_unknowns and column.holds_only(_DATE)
    return ["spelt" if is_spelt and column.has_real_days else "text"]


def _is_plain_number(origin: Origin) -> bool:
    """Whether it is a written number, or a column of numbers with no scale or percent sign."""
    if isinstance(origin, Constant):
        return not isinstance(origin.value, str)
    if not isinstance(column := origin.column if isinstance(origin, Unknown) else origin, Column):
        return False
    has_units = column.scale or column.name in column.description.percentages
    return column.kind in ("integer", "decimal") and not has_units


def _says_decimal(origin: Origin) -> bool:
    if isinstance(origin, Computed):
        return sign_of(origin) in (*_IRRATIONAL, EXACT_QUOTIENT)
    if isinstance(origin, Constant):
        return origin.is_decimal
    return (origin if isinstance(origin, Column) else origin.column).is_declared_decimal


def _starts_fractions(origin: Origin) -> bool:
    if isinstance(origin, Computed):
        return _says_decimal(origin) or sign_of(origin) == EXACT_POWER
    if isinstance(origin, Constant):
        days = days_of(origin.value) if isinstance(origin.value, str) else None
        return origin.is_decimal or (days is not None and days.denominator != 1)
    return (origin if isinstance(origin, Column) else origin.column).kind in (
        "decimal",
        "timestamp",
    )


def _is_users_quotient(result: Computed) -> bool:
    return sign_of(result) == "/" and not result.summary.place.file.is_query


def _divides(result: Computed) -> bool:
    if result.summary.place.file.is_query:  # `//` says that it truncates
        return False
    match result.term:
        case Operation("**", (_, Constant(int(exponent)))):
            return exponent < 0
        case Operation("**", (_, Operation("-", (_,)))):
            return True
    return sign_of(result) == "/"


def _rounds_to_whole(result: Computed) -> bool:
    match result.term:
        case Operation("@round", (_, Constant(int(places)))):
            return places <= 0
    return False
