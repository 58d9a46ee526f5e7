"""Defines the settings that say what a blank cell may hold, and which rows may not exist."""

import re
from collections.abc import Iterator
from datetime import date
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from ..errors import Setting
from .stage import Scalar, Settings, StageSettings, Text, as_text, values_of_type

_INTEGER = "0|-?[1-9][0-9]*"


def day_number(text: str) -> int | None:
    """Of a date written as 2026-01-31."""
    try:
        is_iso = re.fullmatch(r"\d{4}-\d\d-\d\d", text)
        return (date.fromisoformat(text) - date(1970, 1, 1)).days if is_iso else None
    except ValueError:
        return None


class DomainRange(Settings):
    min: int | str
    max: int | str


class DomainSource(Settings):
    """A column of another stage's table."""

    name: str = Field(alias="from")

    @property
    def table(self) -> str:
        return self.name.rpartition(".")[0]

    @property
    def column(self) -> str:
        return self.name.rpartition(".")[2]


def _as_range(low: Any, high: Any) -> DomainRange:
    low, high = (
        int(end) if isinstance(end, str) and re.fullmatch(_INTEGER, end) else end
        for end in (low, high)
    )
    ends = [day_number(end) if isinstance(end, str) else end for end in (low, high)]
    numbers = [end for end in ends if type(end) is int and -(2**63) <= end < 2**63]
    if len(numbers) < 2 or type(low) is not type(high):
        raise ValueError(
            "`min` and `max` must be 64-bit integers, or dates; for decimals, add `scale`"
        )
    if numbers[0] > numbers[1]:
        raise ValueError(f"no value lies between {low} and {high}; put the least first")
    return DomainRange(min=low, max=high)


def _as_domain(value: Any) -> Any:
    if value is None or value == "seen" or isinstance(value, DomainRange | DomainSource):
        return value
    if isinstance(value, str) and (ends := re.fullmatch(r"(-?\d+)\.\.(-?\d+)", value.strip())):
        return _as_range(int(ends[1]), int(ends[2]))
    if isinstance(value, dict) and value.keys() == {"min", "max"}:
        return _as_range(value["min"], value["max"])
    if isinstance(value, dict) and value.keys() == {"from"}:
        if not re.fullmatch(r"[^.]+(\.[^.]+){1,2}", str(value["from"])):
            raise ValueError("name the column as `{from: stage.column}`")
        return DomainSource.model_validate({"from": str(value["from"])})
    if not isinstance(value, list) or not all(isinstance(item, Scalar) for item in value):
        raise ValueError(
            "give a list of values, a range such as `{min: 17, max: 90}`, "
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

    @model_validator(mode="after")
    def _leaves_a_blank_one_meaning(self) -> Self:
        if self.blank == "absent" and self.absent_if is not None:
            raise ValueError("`blank: absent` covers every row, and `absent_if` some; keep one")
        if self.blank in ("absent", "error") and self.domain is not None:
            raise ValueError(f"with `blank: {self.blank}` no blank is unknown; remove the `domain`")
        return self

    @property
    def expects_numbers(self) -> bool:
        """Whether the column holds numbers even if every cell is blank."""
        if isinstance(self.domain, DomainRange):
            return isinstance(self.domain.min, int)
        return isinstance(self.domain, list) and all(
            re.fullmatch(_INTEGER, value) for value in self.domain
        )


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
