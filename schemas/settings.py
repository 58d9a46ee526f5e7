"""What the settings of every kind of stage are made of."""

import re
from collections.abc import Iterator
from os.path import expanduser
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationInfo

from .errors import Setting
from .run_traces import DevicePolicy

Value = TypeVar("Value")

Scalar = str | int | bool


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


class CommandLineText(str):
    """As a path, this is relative to the working directory and not to the pipeline file."""


def _as_path(value: Any, info: ValidationInfo) -> Path:
    if not isinstance(value, str | Path) or not str(value) or "\0" in str(value):
        raise ValueError("give the path of a file")
    if info.context is None or isinstance(value, CommandLineText):
        return Path(expanduser(value))
    return info.context["directory"] / expanduser(value)


Text = Annotated[str, BeforeValidator(as_text)]
Name = Annotated[
    str,
    matching(r"[A-Za-z_][\w-]*", "use letters, digits, `_` and `-`, and start with a letter"),
]
Predicate = Annotated[
    str,
    matching(
        r"[a-z][A-Za-z0-9_]*",
        "rules need a name of letters, digits and `_` that starts with a lower-case letter",
    ),
]
FilePath = Annotated[Path, BeforeValidator(_as_path)]


class _TableName(str):
    pass


TableName = Annotated[str, AfterValidator(_TableName)]
"""Another stage's table, as `stage` or `stage.output`. Naming one puts that stage first."""


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class StageSettings(Settings):
    uses: str
    device: DevicePolicy | None = None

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
    elif isinstance(value, list | tuple):
        for index, item in enumerate(value):
            yield from values_of_type(item, wanted, (*at, index))
