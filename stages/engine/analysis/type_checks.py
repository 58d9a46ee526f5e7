"""Refuses arithmetic and comparisons that go against the types of numbers and dates."""

import itertools
import re
from collections.abc import Collection, Iterable, Iterator
from fractions import Fraction

from ....schemas.errors import InputError
from ....schemas.settings.blanks import as_moment
from ...tables import cells
from ..core.names import Constant, quoted
from ..core.numbers import days_of
from ..language.arithmetic import BITWISE, EXACT_POWER, EXACT_QUOTIENT
from ..language.tree import Operation
from ..language.values import spell
from .columns import Column
from .summary import Summary
from .term_types import MOMENTS, Types, sign_of, sort_of
from .value_flow import Computed, Flow, Origin, Scope, columns_among

Origins = Collection[Origin]

_NUMERAL = re.compile(r"[-+]?\d+(\.\d+)?")
_LIKE_A_DATE = r"\d[-/.]\d+[-/.]\d|\d[- ][A-Za-z]{3,}[- ]\d|^[A-Za-z]{3,} \d\d?, \d"
_AS_TEXT = " Or to keep the cells as they are written, give the column `type: text`."


def check_numbers_and_dates(scope: Scope, types: Types) -> Iterator[str]:
    """Yields the warnings."""
    checks = _Checks(scope.summary, types)
    if scope.summary.place.file.is_query:  # Its types were checked as SQL's.
        for _, origins, others, _ in types.doubtful(scope.orders):
            for column, fault in checks.percentages(origins, others):
                yield f"{scope.summary.place_of(column.name, others)}: {fault}"
        return
    for operation in (*scope.summary.results, *scope.summary.intervals):
        checks.operation(operation, list(map(scope.origins, operation.arguments)))
        if operation.sign == EXACT_QUOTIENT:
            yield from checks.exact_quotient(set().union(*map(scope.origins, operation.arguments)))
    for member in scope.members:
        checks.whole(Operation("..", ()), scope.origins(member))
    for _, origins, others, _ in types.doubtful(scope.orders):
        checks.compared(origins, others)
        yield from checks.ordered(origins, others)
    for meeting in types.doubtful(scope.equalities):
        checks.compared(meeting.origins, meeting.others)
        checks.equated(meeting.origins, meeting.others)
    for meeting in types.doubtful(scope.matches):
        checks.matched(meeting.origins, meeting.others)


def respellings(flow: Flow, types: Types) -> dict[str, str]:
    """Finds the strings that are used as moments, and are one in another spelling."""
    as_moments, as_text = set[Origin](), set[Origin]()
    for scope in flow.scopes.values():
        as_moments.update(*map(scope.origins, scope.summary.computed))
        for _, origins, others, _ in (*scope.orders, *scope.equalities):
            if not types.sorts(origins).isdisjoint(["moment", "day"]):
                as_moments |= others
            if any(column.kind == "text" for column in columns_among(origins)):
                as_text |= others
    spelt = {text: as_moment(text) for text in _strings(as_moments - as_text)}
    return {old: new for old, new in spelt.items() if new and new != old}


def _strings(origins: Iterable[Origin]) -> list[str]:
    constants = (origin for origin in origins if isinstance(origin, Constant) and not origin.bare)
    return sorted(constant.value for constant in constants if isinstance(constant.value, str))


def _name(origins: Iterable[Origin]) -> str:
    """Names one of them, and the same one in every run."""
    origins = list(origins)
    for column in columns_among(origins):
        return f"`{column.name}`"
    terms = [origin.term if isinstance(origin, Computed) else origin for origin in origins]
    spelt = [_as_written(term) for term in terms if isinstance(term, Constant | Operation)]
    return f"`{min(spelt)}`".replace("#count()", "#count") if spelt else "a value"


def _as_written(term: Constant | Operation) -> str:
    is_padded = isinstance(term, Constant) and term.is_decimal and isinstance(term.value, int)
    return spell(term) + ".0" * is_padded


class _Checks:
    """Each method looks at one use of some values in one rule."""

    def __init__(self, summary: Summary, types: Types) -> None:
        self._summary, self._types = summary, types

    def _error(self, text: str, operation: Operation | None = None) -> InputError:
        place = self._summary.place
        is_here = operation and place.start <= operation.offset < place.end
        return (place.at(operation.offset) if operation and is_here else place).error(text)

    def _of(self, origins: Origins, *sorts: str) -> list[Origin]:
        return [origin for origin in origins if not self._types.sorts([origin]).isdisjoint(sorts)]

    def _decimals(self, origins: Origins) -> list[Origin]:
        return self._of(list(filter(self._types.is_fractional, origins)), "number")

    def operation(self, operation: Operation, operands: list[frozenset[Origin]]) -> None:
        types, sign, every = self._types, operation.sign, frozenset().union(*operands)
        for sorts in itertools.product(*(sorted(types.sorts(each)) for each in operands)):
            if "text" not in sorts and sort_of(sign, *sorts) is None:
                raise self._error(
                    f"{_name(self._of(every, 'moment', 'spelt'))} is a date, so this `"
                    f"{sign.rstrip('.') or sign}` has no meaning.\nAdd days to a date, or take "
                    "days or another date from it: `D - 1970-01-01` is its day number.",
                    operation,
                )
        for text in filter(re.compile(_LIKE_A_DATE).search, _strings(every)):
            if days_of(text) is None:
                raise self._no_date(text, "is computed with")
        if sign in ("**", EXACT_POWER) and types.is_fractional(Computed(self._summary, operation)):
            self._has_plain_base(operation)
        if sign in (*BITWISE, ".."):
            self.whole(operation, every)
        if sign == "/" and not types.is_exact(Computed(self._summary, operation)):
            self._divides_integers(operation, every)
        if sign in ("@sqrt", "@ln", "@exp", "@round"):
            divisions = [o for o in operands[0] if isinstance(o, Computed) and sign_of(o) == "/"]
            self._no_quotient(divisions if sign == "@round" else operands[0], f"goes into `{sign}`")
        for left, right in (
            [operands * 2] if sign == "#sum" else itertools.permutations(operands, 2)
        ):
            if sign != "@round" and (decimals := self._decimals(right)):
                self._no_quotient(left, f"meets the decimal {_name(decimals)}")
            if sign in ("+", "-", "@min", "@max", "#sum"):
                self._same_scale(left, right)

    def _has_plain_base(self, power: Operation) -> None:
        """clingo reads `-X ** 2` as `(-X) ** 2`, and mathematics the other way."""
        base, place = power.arguments[0], self._summary.place
        if not isinstance(base, Operation) or (base.sign, len(base.arguments)) != ("-", 1):
            return
        written = place.file.text[max(base.offset, place.start) : power.offset]
        if written.startswith("-") and written.count("(") == written.count(")"):
            raise self._error(
                "this `-` could apply before the power or after it.\nWrite `-(X ** 2)` or "
                "`(-X) ** 2`.",
                power,
            )

    def whole(self, operation: Operation, origins: Origins) -> None:
        if fractions := list(filter(self._types.is_fractional, origins)):
            raise self._error(
                f"`{operation.sign}` takes integers, and {_name(fractions)} need not be one.\n"
                + ("Compare with `<=` instead, or round" if operation.sign == ".." else "Round")
                + " it with `@round`. If a column's numbers are whole, give it `type: integer`.",
                operation,
            )

    def _divides_integers(self, operation: Operation, origins: Origins) -> None:
        is_fractional = self._types.is_fractional
        if not (fractions := list(filter(is_fractional, origins))):
            return
        causes = list(filter(is_fractional, self._types.ingredients(fractions)))
        for column in (column for column in columns_among(causes) if column.kind == "decimal"):
            raise self._error(
                f"nothing declares {column} a decimal, so this `/` could be exact on one batch "
                "and truncate on another.\nGive the column `type: decimal`, or put a decimal in "
                "the division, as in `1.0 * A / B`. To truncate, give the column `type: integer`.",
                operation,
            )
        raise self._error(
            f"{_name(causes)} need not be whole, and this `/` would truncate.\nPut a decimal in "
            "the division, as in `1.0 * A / B`; or to truncate, round each side with `@round`.",
            operation,
        )

    def exact_quotient(self, origins: Origins) -> Iterator[str]:
        """Warns where only a source's DECIMAL of whole numbers keeps a `/` from truncating."""
        causes = [o for o in self._types.ingredients(origins) if not isinstance(o, Computed)]
        decimals = [origin for origin in causes if self._types.has_decimal([origin])]
        columns = columns_among(decimals)
        is_written = any(isinstance(origin, Constant) for origin in decimals)
        if columns and not is_written and all(column.passes_for_integers for column in columns):
            yield self._summary.warning(
                f"{columns[0]} has only whole numbers, but is a DECIMAL, so this `/` is exact. To "
                "say which is meant, give it `type: decimal`, or `type: integer` to truncate."
            )

    def _no_quotient(self, origins: Iterable[Origin], use: str) -> None:
        if quotient := self._types.quotient_in(origins):
            is_here = quotient.summary.place[:2] == self._summary.place[:2]
            use += "" if is_here else f" at {self._summary.place}"
            text = (
                f"this `/` between integers truncates, and its result {use}.\nFor the exact "
                "quotient, write `1.0 * A / B` or give a column `type: decimal`. For the truncated "
                "one, write `1.0 * (A - A \\ B) / B`."
            )
            if sign_of(quotient) == "**":
                text = (
                    f"a negative power of an integer is 0, and this one {use}.\nFor the exact "
                    "power, put a decimal in it, as in `A ** -2.0`."
                )
            raise _Checks(quotient.summary, self._types)._error(text, quotient.term)

    def _same_scale(self, origins: Origins, others: Origins) -> None:
        if not self._types.has_scale(origins):
            return
        own, met = map(self._types.in_same_units, (origins, others))
        scaled = [column for column in columns_among(own) if column.scale not in (None, 1)]
        for column in scaled[:1]:
            for other in columns_among(met):
                if other.scale is None and other.kind in ("integer", "decimal"):
                    raise self._error(
                        f"{column} has `scale: {column.scale}`, and meets {other}, which has "
                        "none.\nRemove the `scale`, since decimals need none. If they are in the "
                        f"same units as they stand, give `{other.name}` `scale: 1`."
                    )
            for number in (o for o in met if isinstance(o, Constant) and o.is_decimal):
                raise self._error(
                    f"{column} has `scale: {column.scale}`, so rules see integers, and here it "
                    f"meets the decimal {spell(number)}.\nRemove the `scale`."
                )

    def compared(self, origins: Origins, others: Origins) -> None:
        self._same_scale(origins, others)
        if self._types.quotient_in(origins) and (decimals := self._decimals(others)):
            self._no_quotient(origins, f"is compared with the decimal {_name(decimals)}")

    def _date_against_number(self, dates: Origins, numbers: Origins) -> InputError:
        cure = "Compare it with a date, as in `D < 2026-01-31`, or take another date from it first."
        if columns_among(dates):
            cure += " To compare it with day numbers, give the column `type: date`."
        return self._error(f"{_name(dates)} is a date, and {_name(numbers)} a number.\n{cure}")

    def _no_date(self, text: str, use: str, other_cure: str = "") -> InputError:
        meant = quoted(as_moment(text) or "2026-01-31")
        return self._error(
            f"{quoted(text)} {use}, and is not spelt as a date.\nWrite it as {meant}.{other_cure}"
        )

    def _date_against_text(self, dates: Origins, texts: Origins) -> InputError:
        name = _name(dates)
        for column in columns_among(texts):
            return self._error(
                f"{name} is a date, and {column} holds text that is none "
                f"({column.first_text()}).\nMend that column, or give both `type: text`."
            )
        for text in _strings(texts):
            cure = _AS_TEXT if columns_among(dates) else ""
            return self._no_date(text, f"meets the date {name}", cure)
        return self._error(
            f"{name} is a date, and {_name(texts)} is none.\nDefine it, as in "
            f"`#const {_name(texts).strip('`')} = 2026-01-31.`, or use `#inf` or `#sup`."
        )

    def ordered(self, origins: Origins, others: Origins) -> Iterator[str]:
        sorts, met = self._types.sorts(origins), self._types.sorts(others)
        if "number" in met and (dates := self._of(origins, "moment", "spelt")):
            raise self._date_against_number(dates, self._of(others, "number"))
        if "text" in met and (dates := self._of(origins, "moment", "day")):
            raise self._date_against_text(dates, self._of(others, "text"))
        if "text" in sorts and "spelt" in met:
            for column in columns_among(self._of(origins, "text")):
                self._orders_as_dates(column, self._of(others, "spelt"))
        for text in list(filter(_NUMERAL.fullmatch, _strings(origins)))[: "number" in met]:
            yield self._summary.warning(
                f"{quoted(text)} is a string, and so is greater than any number that this rule "
                "compares it with. If it is a number, remove the quotes."
            )

        # A number with a point is plainly no count of percent.
        whole = [
            other for other in others if not (isinstance(other, Constant) and other.is_decimal)
        ]
        for _, fault in self.percentages(origins, whole):
            raise self._error(f"{fault} If that many times the whole is meant, add `.0` to it.")

    def percentages(self, origins: Origins, others: Origins) -> Iterator[tuple[Column, str]]:
        columns = columns_among(self._types.in_same_units(origins))
        for column in (c for c in columns if c.name in c.description.percentages):
            numbers = (other.value for other in others if isinstance(other, Constant))
            most = max(column.ends[1] if column.ends else 0, 2)
            for number in sorted(n for n in numbers if not isinstance(n, str) and n > most)[:1]:
                fault = (
                    f"{column} holds percentages, so 45% is 0.45, and this rule compares it with "
                    f"{spell(number)}. For {spell(number)}%, write {spell(Fraction(number, 100))}."
                )
                yield column, fault

    def _orders_as_dates(self, column: Column, dates: Origins) -> None:
        if column.declared_type:
            return
        # Months, and times with nanoseconds, sort as text. 0000-00-00 and most zones do not.
        sorts = column.holds_only(r"^\d{4}-\d\d(-\d\d([ T][\d:.]+Z?)?)?$")
        if not (sorts and column.has_real_days):
            raise self._error(
                f"{column} holds text that is no date, and this rule orders it against "
                f"{_name(dates)}.\nMend its cells; `type: date` names the first that is none. To "
                "order it as text, give it `type: text`."
            )

    def equated(self, origins: Origins, others: Origins) -> None:
        sorts, met = self._types.sorts(origins), self._types.sorts(others)
        if sorts == {"moment"} and met == {"number"}:
            raise self._date_against_number(origins, others)
        if "text" in met and (dates := self._of(origins, "moment", "day")):
            texts = self._of(others, "text")
            like = [Constant(text) for text in _strings(texts) if re.search(_LIKE_A_DATE, text)]
            like += [column for column in columns_among(texts) if _misspells_dates(column)]
            if like or (sorts <= MOMENTS and met == {"text"} and _strings(texts)):
                raise self._date_against_text(dates, like or texts)

    def matched(self, origins: Origins, others: Origins) -> None:
        is_solved = Computed(self._summary, None) in self._types.ingredients(others)
        if is_solved and (dates := self._of(origins, "moment")):
            raise self._error(
                f"{_name(dates)} is a date, so {_name(others)} cannot be solved for its "
                "variable.\nMatch it with a variable, and compute from that."
            )


def _misspells_dates(column: Column) -> bool:
    like = (some.filter(cells.matches(some, _LIKE_A_DATE)) for some in column.text_stretches())
    return any(days_of(text) is None for some in like for text in some.to_pylist())
