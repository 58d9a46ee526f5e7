"""Defines the keys that every stage has, and the types that settings are built from."""

import re
from collections.abc import Iterator
from decimal import Decimal
from os.path import expanduser
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo

from ..errors import Setting
from ..traces.runs import DevicePolicy

Value = TypeVar("Value")

Scalar = str | int | bool

_SECONDS_IN = {
    spelling: seconds
    for unit, seconds, short in [
        ("second", 1, ("", "s", "sec")),
        ("minute", 60, ("m", "min")),
        ("hour", 3600, ("h",)),
        ("day", 86_400, ("d",)),
        ("week", 604_800, ("w",)),
    ]
    for spelling in (unit, f"{unit}s", *short)
}


def matching(pattern: str, expectation: str) -> AfterValidator:
    def check(value: str) -> str:
        if not re.fullmatch(pattern, value):
            raise ValueError(f"`{value}` will not do: {expectation}")
        return value

    return AfterValidator(check)


def as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def as_text(value: Any) -> Any:
    """YAML reads `2024` as a number even where a name is meant."""
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int) else value


def as_sql_value(parameter: Scalar) -> Scalar | Decimal:
    """YAML keeps `0.1` as text, so that it stays exact. To SQL it is a number."""
    if isinstance(parameter, str) and re.fullmatch(r"-?(0|[1-9]\d{0,17})\.\d{1,18}", parameter):
        return Decimal(parameter)
    return parameter


class CommandLineText(str):
    """As a path, this is relative to where it was typed, and not to the pipeline file."""

    directory = Path()

    @classmethod
    def typed_in(cls, directory: Path, text: str) -> "CommandLineText":
        typed = cls(text)
        typed.directory = directory
        return typed


def as_path(value: Any, info: ValidationInfo) -> Path:
    if not isinstance(value, str | Path) or not str(value) or "\0" in str(value):
        raise ValueError("give the path of a file")
    if isinstance(value, CommandLineText):
        return value.directory / expanduser(value)
    return (info.context["directory"] if info.context else Path()) / expanduser(value)


def as_seconds(value: Any) -> float:
    found = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([a-z]*)", str(value).strip())
    if not found or found[2] not in _SECONDS_IN:
        raise ValueError(f"`{value}` is not a length of time; write it as 90s, 15m, 2h or 30d")
    return float(found[1]) * _SECONDS_IN[found[2]]


def as_age(value: Any) -> float:
    """An age needs its unit, since `30` must not prune all but the last half minute."""
    if str(value).strip()[-1:].isdigit():
        raise ValueError(f"`{value}` has no unit; write {value}d for days")
    return min(as_seconds(value), 1e10)


def _as_keep(value: Any) -> float:
    """Whoever writes `6m` here is likely to mean months, and would lose them."""
    if found := re.fullmatch(r"(\d{1,9}) ?([mMy])", str(value).strip()):
        number, unit = int(found[1]), found[2]
        days = f"write {number * (366 if unit == 'y' else 31)}d"
        minutes = f" for months, or {number * 60}s for minutes" * (unit != "y")
        raise ValueError(f"`{value}` is not clear; {days}{minutes}")
    return as_age(value)


def _positive(seconds: float) -> float:
    if not seconds:
        raise ValueError("give more than no time, or leave the key out")
    return seconds


Text = Annotated[str, BeforeValidator(as_text)]
Name = Annotated[
    str,
    matching(r"[A-Za-z_][\w-]*", "use letters, digits, `_` and `-`, and start with a letter"),
]
PREDICATE_FORM = matching(
    r"[a-z][A-Za-z0-9_]*",
    "rules need a name of letters, digits and `_` that starts with a lower-case letter",
)
Predicate = Annotated[str, PREDICATE_FORM]
FilePath = Annotated[Path, BeforeValidator(as_path)]
"""A file, relative to the pipeline's."""
Seconds = Annotated[float, BeforeValidator(as_seconds, json_schema_input_type=str | float)]
PositiveSeconds = Annotated[Seconds, AfterValidator(_positive)]
Age = Annotated[
    float, BeforeValidator(_as_keep, json_schema_input_type=str), AfterValidator(_positive)
]


class _TableName(str):
    pass


TableName = Annotated[str, AfterValidator(_TableName)]
"""Another stage's table, as `stage` or `stage.output`. Naming one puts that stage first."""


class Settings(BaseModel):
    """The base of all settings. They are frozen, and an unknown key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class StageSettings(Settings):
    """The keys that every stage has. A kind's settings add their own."""

    uses: str
    device: DevicePolicy | None = None
    retries: Annotated[int, Field(ge=0, le=1000)] = 0
    retry_delay: Seconds = 0
    timeout: PositiveSeconds | None = None
    reuse: bool = True

    def references(self) -> Iterator[tuple[Setting, str]]:
        """The tables that these settings name, and where."""
        return ((setting, str(name)) for setting, name in values_of_type(self, _TableName))


def values_of_type(
    value: object, wanted: type[Value], at: Setting = ()
) -> Iterator[tuple[Setting, Value]]:
    """Searches settings to any depth."""
    if isinstance(value, wanted):
        yield at, value
    elif isinstance(value, BaseModel | dict):
        for key, item in dict(value).items():
            yield from values_of_type(item, wanted, (*at, key))
    elif isinstance(value, list | tuple | set | frozenset):
        for index, item in enumerate(value):
            yield from values_of_type(item, wanted, (*at, index))
