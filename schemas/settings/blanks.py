"""Defines the settings that say what a blank cell may hold, and which rows may not exist."""

import numbers
import re
from collections.abc import Iterator
from datetime import UTC, date, datetime
from decimal import Context
from fractions import Fraction
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from ..errors import Setting
from .stage import Scalar, Settings, StageSettings, Text, as_text, values_of_type

_INTEGER = "0|-?[1-9][0-9]*"
_DECIMAL = r"-?([0-9]+\.[0-9]+|\.[0-9]+|[0-9]+(\.[0-9]+)?[eE][-+]?[0-9]{1,3})"
_MOMENT = r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,6}0*)?)?(Z|[-+]\d\d(:?\d\d)?)?)?"


def day_number(text: str) -> int | None:
    """Of a date written as 2026-01-31."""
    try:
        is_iso = re.fullmatch(r"\d{4}-\d\d-\d\d", text)
        return (date.fromisoformat(text) - date(1970, 1, 1)).days if is_iso else None
    except ValueError:
        return None


def is_numeral(text: str) -> bool:
    return bool(re.fullmatch(rf"{_INTEGER}|{_DECIMAL}", text))


def as_moment(text: str) -> str | None:
    """Returns an ISO date or timestamp as rules spell it, in UTC. None if it is neither."""
    if not re.fullmatch(_MOMENT, text):
        return None
    try:
        moment = datetime.fromisoformat(text)
        moment = moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    except (ValueError, OverflowError):
        return None
    spelt = moment.isoformat(" ")
    return spelt.rstrip("0") if moment.microsecond else spelt.removesuffix(" 00:00:00")


def as_written(value: Any) -> Any:
    """Spells a number or a moment from Python as a pipeline would. The float 0.1 is "0.1"."""
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, Fraction):
        exact = Context(prec=1000).divide(value.numerator, value.denominator)
        value = exact if exact == value else value
    if isinstance(value, bool) or not isinstance(value, numbers.Number):
        return value
    return int(value) if isinstance(value, numbers.Integral) else str(value)


class DomainRange(Settings):
    """Each end is a number, a moment, or the name of a column. None leaves it open."""

    min: int | str | None = None
    max: int | str | None = None

    @property
    def columns(self) -> dict[str, str]:
        """The ends that name a column."""
        named = {side: end for side, end in self if isinstance(end, str)}
        return {side: end for side, end in named.items() if not (is_numeral(end) or as_moment(end))}


class DomainSource(Settings):
    """A column of another stage's table."""

    name: str = Field(alias="from")

    @property
    def table(self) -> str:
        return self.name.rpartition(".")[0]

    @property
    def column(self) -> str:
        return self.name.rpartition(".")[2]


def _as_end(end: Any) -> int | str | None:
    end = as_written(end)
    if isinstance(end, str) and re.fullmatch(_INTEGER, end) and len(end) < 99:
        end = int(end)
    if end is None or (type(end) is int and -(2**63) <= end < 2**63):
        return end
    # What has no letter is meant as a number or a date, and so is an infinity.
    if isinstance(end, str) and (
        is_numeral(end)
        or as_moment(end)
        or not re.fullmatch(r"[\W\d_TZ]*\d[\W\d_TZ]*|-?(?i:inf|nan|infinity)|", end)
    ):
        return end
    raise ValueError(
        f"`{end}` will not do: `min` and `max` must be 64-bit integers, decimals such as 2.5, "
        "dates such as 2026-01-31, or names of columns. Leave one out for an open end"
    )


def _as_range(low: Any, high: Any) -> DomainRange:
    found = DomainRange(min=_as_end(low), max=_as_end(high))
    if found.min is None and found.max is None:
        raise ValueError("give `min`, `max` or both; with no `domain`, a blank may hold anything")
    ends = [str(end) for side, end in found if end is not None and side not in found.columns]
    if len(ends) == 2:
        least, greatest = (as_moment(end) or Fraction(end) for end in ends)
        if type(least) is not type(greatest):
            raise ValueError("`min` and `max` must be both numbers, or both dates")
        if least > greatest:  # pyright: ignore[reportOperatorIssue]
            raise ValueError(f"no value lies between {low} and {high}; put the least first")
    return found


def range_ends(text: str) -> list[str | None] | None:
    """Splits a range that is written as `0..9`, `0..` or `..2.5`. None if it is no such range."""
    low, dots, high = map(str.strip, text.partition(".."))
    ends = [end for end in (low, high) if end]
    is_range = (
        dots and ends and all(re.fullmatch(rf"-?\d+|{_DECIMAL}|{_MOMENT}", end) for end in ends)
    )
    whole = [str(int(end)) if re.fullmatch(r"-?\d{1,99}", end) else end for end in (low, high)]
    return [end or None for end in whole] if is_range else None


def _as_domain(value: Any) -> Any:
    if value is None or value == "seen" or isinstance(value, DomainRange | DomainSource):
        return value
    if isinstance(value, str) and (ends := range_ends(value)):
        return _as_range(*ends)
    if isinstance(value, dict) and value.keys() <= {"min", "max"}:
        return _as_range(value.get("min"), value.get("max"))
    if isinstance(value, dict) and value.keys() == {"from"}:
        if not re.fullmatch(r"[^.]+(\.[^.]+){1,2}", str(value["from"])):
            raise ValueError("name the column as `{from: stage.column}`")
        return DomainSource.model_validate({"from": str(value["from"])})
    value = list(map(as_written, value)) if isinstance(value, list) else None
    if value is None or not all(isinstance(item, Scalar) for item in value):
        raise ValueError(
            "give a list of values, a range such as `{min: 17, max: 90}` or `{min: 0}`, "
            "`{from: stage.column}`, or `seen`"
        )
    if not value:
        raise ValueError("an empty domain leaves a blank nothing to hold; list a value")
    return list(dict.fromkeys(as_text(item) for item in value))


Domain = list[str] | Literal["seen"] | DomainRange | DomainSource


class BlankSettings(Settings):
    """Says what a blank in one column means, and which values it may stand for."""

    blank: Literal["unknown", "absent", "error"] | None = None
    """By default unknown in a table with a key, and the constant `missing` in one without."""
    absent_if: Text | None = None
    domain: Annotated[Domain | None, BeforeValidator(_as_domain)] = None
    ranges: bool = False
    """Whether a cell such as `<0.5` or `20-29` is a blank that lies in that range."""

    @model_validator(mode="after")
    def _leaves_a_blank_one_meaning(self) -> Self:
        if self.blank == "absent" and self.absent_if is not None:
            raise ValueError("`blank: absent` covers every row, and `absent_if` some; keep one")
        if self.blank in ("absent", "error") and self.domain is not None and not self.ranges:
            raise ValueError(f"with `blank: {self.blank}` no blank is unknown; remove the `domain`")
        if self.ranges and self.domain is not None and not self.has_range:
            raise ValueError("with `ranges`, give the `domain` as a range, such as `{min: 0}`")
        return self

    @property
    def has_range(self) -> bool:
        return isinstance(self.domain, DomainRange)

    @property
    def end_columns(self) -> dict[str, str]:
        """The columns at which each row's domain ends, under `min` and `max`."""
        return self.domain.columns if isinstance(self.domain, DomainRange) else {}

    @property
    def expects_numbers(self) -> bool:
        """Whether the column holds numbers even if every cell is blank."""
        if isinstance(self.domain, DomainRange):
            return any(is_numeral(str(end)) for _, end in self.domain)
        return isinstance(self.domain, list) and all(map(is_numeral, self.domain))


class RowSettings(StageSettings):
    """Says which rows of a table may or may not exist."""

    uncertain_if: Text | None = None

    def references(self) -> Iterator[tuple[Setting, str]]:
        yield from super().references()
        yield from ((at, source.table) for at, source in values_of_type(self, DomainSource))

    def conditions(self) -> Iterator[tuple[Setting, str]]:
        """The SQL in these settings, and where."""
        if self.uncertain_if is not None:
            yield ("uncertain_if",), self.uncertain_if
        for at, column in values_of_type(self, BlankSettings):
            if column.absent_if is not None:
                yield (*at, "absent_if"), column.absent_if
