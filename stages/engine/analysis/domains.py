"""Decides for each column whether its blanks are listed or ranged, and lists the values to try.

Listing a few values from each equivalence class is cheapest, and is exact while a blank is only
compared with firm values. Past that, a number or a moment stays a range. Every value is listed only
where a range cannot go, or where a few values reach the answer.
"""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from ....schemas.errors import InputError
from ...tables.description import snake_case
from ..core.formulas import BlankColumn
from ..core.memory import Memory
from ..core.names import OTHER, Constant
from ..core.numbers import Kind, Number, Range, moment_text
from ..core.table_facts import Ranges
from ..language.printer import term_text
from .blank_use import FEW, BlankUse, Reason, Use, finite_values, size_of
from .classes import Cut, classes_of_list, classes_of_range, range_text
from .columns import Column, Feed
from .open_texts import matched_texts, texts_for_queries
from .term_types import MOMENTS, Types, sign_of
from .thresholds import Thresholds
from .value_flow import Computed, Flow, Origin, Unknown, unknowns_among

MOST_SHOWN = 20_000
"""A shown value that can be more than this many is published as null."""
MOST_SHOWN_IN_ALL = 10_000_000
"""The same, for those values times the column's blanks."""

# Up to here a range is listed for an aggregate that clingo's grounder may get, and for a recursion.
_MOST_FOR_CLINGO, _MOST_FOR_RECURSION = 20_000, 1000
# The most thresholds that all rows share: for order, for equality, and times the blanks.
_MOST_STEPS, _MOST_LOOKED_UP, _MOST_FILLINGS = 1000, 20_000, 2_000_000
# Where a range will not do, thresholds are worked out up to here.
_MOST_THRESHOLDS = 1_000_000
# The least memory that a listed value takes, and that each blank takes for it.
_VALUE_BYTES, _FILLING_BYTES = 300, 150


class Domain(NamedTuple):
    """The values to try for one column's blanks, or their ranges."""

    values: tuple[Constant, ...]
    stands_for: list[str]
    """As in the `domains` trace."""
    kind: Kind
    """The column's own, unless it is all blank and takes its type from the rules."""
    ranges: Ranges | None = None
    too_large: InputError | None = None
    """The refusal for whoever would try each of the values for all the blanks at once."""


class DomainChoice:
    """Chooses a `Domain` for each of some feeds' last columns."""

    def __init__(
        self, flow: Flow, types: Types, uses: BlankUse, memory: Memory, to_list: set[Origin] | None
    ) -> None:
        """If `to_list` is given, nothing else is listed for being shown."""
        self._to_list = to_list
        self._flow, self._types, self._uses, self._memory = flow, types, uses.of, memory
        self._listed: dict[Column, Sequence[Number]] = {}
        """The numbers of the columns that were listed whole."""
        self._too_large: dict[Column, InputError] = {}

    def domains(self, feeds: Collection[Feed]) -> dict[Column, Domain]:
        # A blank can be cut at all the values of one that has fewer, so that one goes first.
        in_order = sorted(feeds, key=lambda feed: size_of(feed.columns[-1]))
        found = {feed.columns[-1]: self._domain(feed) for feed in in_order}
        return {at: own._replace(too_large=self._too_large.get(at)) for at, own in found.items()}

    def _domain(self, feed: Feed) -> Domain:
        column = feed.columns[-1]
        use, declared = self._uses[column], column.declared
        if declared is not None and not declared:
            raise _refusal(column, Reason(None, "so is the rest of its column"))
        if column.is_text and declared is not None:
            return self._whole(column, Reason(None, "each value of a text's domain is tried"))
        if not column.is_text:
            return self._of_numbers(feed, column.kind)
        # With no cell to say what it holds, it holds whatever the rules expect of it.
        if column.is_untyped and (kind := expected_kind(use, self._types)):
            numbers = self._of_numbers(feed, kind)
            if kind in ("date", "timestamp") or not any(matched_texts(column, use)):
                return numbers
            if numbers.ranges:
                raise _refusal(column, Reason(None, "the rules use it as a number and as text"))
            texts = self._open_text(column, use)
            return Domain(
                numbers.values + texts.values, numbers.stands_for + texts.stands_for, kind
            )
        if compared := texts_for_queries(column, self._uses):
            return self._compared_text(column, *compared)
        for test in (test for test in use.tests if test.orders):
            raise _refusal(column, Reason(test.summary, "this rule orders it as text"))
        return self._open_text(column, use)

    def _of_numbers(self, feed: Feed, kind: Kind) -> Domain:
        column = feed.columns[-1]
        use, size = self._uses[column], size_of(column)
        is_list = isinstance(column.declared, list)
        reason = use.no_classes or use.shown
        if is_list and (reason or size <= FEW):
            return self._whole(column, reason or Reason(None, "each value of a list is tried"))
        must_list = bool(use.no_range) or is_list
        if not reason and (classes := self._classes(column, kind, must_list)):
            return classes
        if must_list:
            return self._whole(column, _combined(use))
        most = max(
            _MOST_FOR_CLINGO * use.counted_by_clingo,
            _MOST_FOR_RECURSION * use.strains_a_recursion,
            FEW * use.across_rows,
        )
        if size <= most or (use.shown and self._is_listed_to_show(column)):
            return self._whole(column, reason or Reason(None, "its range is small"))
        distinct, of_rows = column.blank_ranges or ([Range()], np.zeros(column.blank_count, int))
        blanks = BlankColumn(feed.signature, feed.table, column.name, kind, column.description)
        hull = distinct[0] if len(distinct) == 1 else column.declared_range
        return Domain((), [range_text(hull, kind)], kind, Ranges(blanks, distinct, of_rows))

    def _is_listed_to_show(self, column: Column) -> bool:
        """Whether something shown has few values, and listing them overburdens no arithmetic."""
        use, sizes = self._uses[column], dict[Origin, float]()

        def size(origin: Origin) -> float:
            if not isinstance(origin, Computed):
                return size_of(origin.column) if isinstance(origin, Unknown) else 1
            if origin not in sizes:
                sizes[origin] = math.inf if unknowns_among(self._types.ingredients([origin])) else 1
                operands = self._types.operands.get(origin, [])
                product = math.prod(max(map(size, each), default=1) for each in operands)
                sizes[origin] = min(product, 1e99) ** (1 + (sign_of(origin) == "#sum"))
            return sizes[origin]

        shown = use.shown_in if self._to_list is None else use.shown_in & self._to_list
        least = min(map(size, shown), default=math.inf)
        is_few = least <= FEW or least * column.blank_count <= MOST_SHOWN_IN_ALL
        partners = (size_of(column) * size_of(other) for other in use.partners)
        heaviest = max([*map(size, use.results), *partners], default=0)
        return least <= MOST_SHOWN and is_few and heaviest <= MOST_SHOWN_IN_ALL

    def _classes(self, column: Column, kind: Kind, must_list: bool) -> Domain | None:
        """Returns None if the rows' ranges differ, or the thresholds are too many or untold."""
        use, declared = self._uses[column], column.declared
        ranges = column.blank_ranges.distinct if column.blank_ranges else [Range()]
        most, cuts = _MOST_THRESHOLDS if must_list else _most_thresholds(column, use), set[Cut]()
        thresholds = Thresholds(self._flow, self._listed, most)
        for test in use.tests if len(ranges) == 1 else ():
            found = thresholds.among(test.apart), thresholds.among(test.beside, column)
            if found[0] is None or found[1] is None:
                return None
            cuts.update(Cut(at, side) for at in found[0] | found[1] for side in test.sides)
        if len(ranges) > 1 or len({cut.threshold for cut in cuts}) > most:
            return None
        classes = list(
            classes_of_list(declared, cuts, use.witnesses)  # pyright: ignore[reportArgumentType]
            if isinstance(declared, list)
            else classes_of_range(ranges[0], kind, cuts, use.witnesses)
        )
        values = tuple(_term(number, kind) for found in classes for number in found.representatives)
        self._reserve(column, len(values), use.no_range or Reason(None, "the rules compare it"))
        texts = [[range_text(members, kind)] * len(chosen) for members, chosen in classes]
        return Domain(values, [text for some in texts for text in some], kind)

    def _whole(self, column: Column, reason: Reason) -> Domain:
        if (listed := finite_values(column)) is None:
            raise _refusal(column, reason)
        self._reserve(column, int(size_of(column)), reason)
        if column.is_text:
            values = tuple(Constant(value, column.bare) for value in listed)
            return Domain(values, list(map(term_text, values)), "text")
        numbers = self._listed[column] = [n for n in listed if not isinstance(n, str)]
        values = tuple(_term(number, column.kind) for number in numbers)
        return Domain(values, [range_text(Range(n, n), column.kind) for n in numbers], column.kind)

    def _compared_text(self, column: Column, named: set[str], unnamed: set[str]) -> Domain:
        where = next((test.summary for test in self._uses[column].tests), None)
        reason = Reason(where, "this query compares it with many texts")
        self._reserve(column, len(named | unnamed), reason)
        values = tuple(map(Constant, sorted(named | unnamed)))
        return Domain(values, [term_text(own) * (own.value in named) for own in values], "text")

    def _open_text(self, column: Column, use: Use) -> Domain:
        if use.no_classes:
            raise _refusal(column, use.no_classes)
        matched = {text for texts in matched_texts(column, use) for text in texts}
        matched -= {OTHER} if column.bare else set()
        # To the rules, a value that they never match is the same as `other`.
        own = column.distinct_up_to(math.inf if use.shown else FEW)
        named = sorted(matched.union(() if own is None else own.to_pylist()))
        reason = use.shown if len(named) > 2 * len(matched) else None
        reason = reason or Reason(None, "the rules match it against many")
        self._reserve(column, len(named) + 1, reason)
        wanted = max(use.witnesses, 2 if use.shown and not named else 1)
        is_asked_for = any(Constant(OTHER, bare=True) in test.apart for test in use.tests)
        spare = 1 if is_asked_for else max(1, wanted - (len(named) - len(matched)))
        values = [Constant(text, column.bare) for text in named]
        others = [Constant(OTHER + "'" * primes, bare=True) for primes in range(spare)]
        return Domain((*values, *others), [*map(term_text, values), *[""] * spare], "text")

    def _reserve(self, column: Column, count: int, reason: Reason) -> None:
        size = count * (_VALUE_BYTES + _FILLING_BYTES * column.blank_count)
        if count > FEW and size > self._memory.left():
            blanks = (
                f"each of its {column.blank_count:,} blanks" if column.blank_count > 1 else "it"
            )
            self._too_large[column] = _error(
                column,
                reason,
                f". So {count:,} values would have to be tried for {blanks}, which needs more than "
                f"the memory limit.\nDeclare a smaller domain, or allow more with --memory-limit."
                f"{reason.other_cure}",
            )
            # The row engine lists a domain only for the few rows that it sets aside.
            if count > MOST_SHOWN:
                raise self._too_large[column]


def expected_kind(use: Use, types: Types) -> Kind | None:
    """What the rules take a column to hold, where it has no cell to say so."""
    met = {origin for test in use.tests for origin in test.apart | test.beside}
    ordered = {o for test in use.tests if test.orders for o in test.apart | test.beside}
    first = [result for result in use.results if sign_of(result) == "-"]
    minuends = {origin for result in first for origin in types.operands[result][0]}
    is_moment = types.sorts(ordered | minuends) & MOMENTS or types.sorts(met) & {
        "moment",
        "day",
    }
    beside = types.ingredients([*met, *use.results])
    is_real = any(map(types.is_fractional, beside))
    if is_moment:
        return "timestamp" if is_real else "date"
    if use.results or "number" in types.sorts(met):
        return "decimal" if is_real else "integer"
    return None


def _most_thresholds(column: Column, use: Use) -> int:
    """A range would be tested against each row of a lookup table, which costs more than classes."""
    if any(test.beside for test in use.tests):
        return FEW
    most = _MOST_STEPS if any(test.orders for test in use.tests) else _MOST_LOOKED_UP
    return max(FEW, min(most, _MOST_FILLINGS // column.blank_count))


def _term(number: Number, kind: Kind) -> Constant:
    if kind in ("date", "timestamp"):
        return Constant(moment_text(number))
    return Constant(number, is_decimal=not isinstance(number, int))


def _combined(use: Use) -> Reason:
    """Says why a range will not do, and why classes will not either."""
    first, second = use.no_range or Reason(None, "it has a list"), use.no_classes or use.shown
    if second is None:
        return first._replace(text=f"{first.text}, and no value can stand for another")
    if first.text == second.text:
        return first
    if second.summary in (None, first.summary):
        return first._replace(text=f"{first.text}, and {second.text.removeprefix('this rule ')}")
    assert second.summary
    other = second.text.replace("this rule", f"the rule at {second.summary.place}")
    return first._replace(text=f"{first.text}, while {other}")


def _refusal(column: Column, reason: Reason) -> InputError:
    listed, typed = {
        "integer": ("{min: 0, max: 99}", "0..99"),
        "decimal": ("[0.5, 1.0, 1.5]", "0.5,1.0,1.5"),
        "date": ("{min: 2026-01-01, max: 2026-12-31}", "2026-01-01..2026-12-31"),
        "timestamp": ("[2026-01-01 08:00:00]", '"2026-01-01 08:00:00"'),
        "text": ("[a, b, c]", "a,b,c"),
    }["integer" if column.is_untyped and column.is_text else column.kind]
    name, ranges = snake_case(column.name), column.blank_ranges
    shared = " that all its rows share" if ranges and len(ranges.distinct) > 1 else ""
    return _error(
        column,
        reason,
        f", which takes a finite domain{shared}.\nSay what a blank can hold: "
        f"`columns: {{{name}: {{domain: {listed}}}}}` in its stage, or "
        f"--domain {column.table}.{name}={typed}.{reason.other_cure}",
    )


def _error(column: Column, reason: Reason, rest: str) -> InputError:
    text = f"`{column.name}` is blank at {column.first_blank()}, and {reason.text}{rest}"
    summary = reason.summary
    return summary.place_of(column.name).error(text) if summary else InputError(text)
