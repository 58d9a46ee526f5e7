"""The pipeline file, and the settings of each kind of stage."""

import re
from collections.abc import Iterator
from os.path import expanduser
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    model_validator,
)

from .errors import Setting
from .traces import DevicePolicy
from .workspace import WorkspaceCapacities

MOST_DOMAIN_VALUES = 10_000

Scalar = str | int | bool


def _matching(pattern: str, expectation: str) -> AfterValidator:
    def check(value: str) -> str:
        if not re.fullmatch(pattern, value):
            raise ValueError(f"`{value}` will not do: {expectation}")
        return value

    return AfterValidator(check)


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _as_text(value: Any) -> Any:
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


Text = Annotated[str, BeforeValidator(_as_text)]
Name = Annotated[
    str,
    _matching(r"[A-Za-z_][\w-]*", "use letters, digits, `_` and `-`, and start with a letter"),
]
Predicate = Annotated[
    str,
    _matching(
        r"[a-z][A-Za-z0-9_]*",
        "rules need a name of letters, digits and `_` that starts with a lower-case letter",
    ),
]
FilePath = Annotated[Path, BeforeValidator(_as_path)]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


def _as_domain(value: Any) -> Any:
    """Every spelling of a domain, as `seen` or as a list of texts."""
    if isinstance(value, str) and (ends := re.fullmatch(r"(-?\d+)\.\.(-?\d+)", value.strip())):
        value = {"min": int(ends[1]), "max": int(ends[2])}
    if isinstance(value, dict) and value.keys() == {"min", "max"}:
        if not all(type(end) is int for end in value.values()):
            raise ValueError("`min` and `max` must be integers; for decimals, add `scale`")
        value = range(value["min"], value["max"] + 1)[: MOST_DOMAIN_VALUES + 1]
    if value is None or value == "seen":
        return value
    if not isinstance(value, list | range) or not all(isinstance(item, Scalar) for item in value):
        raise ValueError("give a list of values, a range such as `{min: 17, max: 90}`, or `seen`")
    if not 0 < len(value) <= MOST_DOMAIN_VALUES:
        raise ValueError(
            f"a domain needs from 1 to {MOST_DOMAIN_VALUES:,} values; "
            "list one value on each side of every threshold that the rules use"
        )
    return list(dict.fromkeys(_as_text(item) for item in value))


def _power_of_ten(scale: int) -> int:
    if not re.fullmatch("10{0,18}", str(scale)):
        raise ValueError("use a power of ten, such as 100")
    return scale


class ColumnSettings(Settings):
    domain: Annotated[list[str] | Literal["seen"] | None, BeforeValidator(_as_domain)] = None
    scale: Annotated[int, AfterValidator(_power_of_ten)] | None = None
    type: Literal["text"] | None = None

    @model_validator(mode="after")
    def _is_text_or_number(self) -> Self:
        if self.type and self.scale:
            raise ValueError("`scale` makes numbers and `type: text` makes text; keep one")
        return self


class StageSettings(Settings):
    uses: str
    device: DevicePolicy | None = None

    def references(self) -> Iterator[tuple[Setting, str]]:
        """The tables that these settings name, as `stage` or `stage.output`, and where."""
        return iter(())


class TableSettings(StageSettings):
    """How a table's rows become facts."""

    key: Annotated[list[Text], BeforeValidator(_as_list)] = []
    prefix: Predicate | None = None
    columns: dict[str, ColumnSettings] = {}


class LoadSettings(TableSettings):
    path: FilePath


class SqlSettings(TableSettings):
    query: str


def _world_view_limit(value: Any) -> Any:
    if isinstance(value, str) and value.isdecimal():
        value = int(value)
    if value not in ("unique", "all") and not (type(value) is int and value > 0):
        raise ValueError("use `unique`, `all` or a positive number")
    return value


def check_semantics(name: Any) -> str:
    if name in ("k15", "s16", "faeel"):
        raise ValueError(f"semantics `{name}` is not available in this version; use g94")
    if name not in ("g94", "g91"):
        raise ValueError(
            f"`{name}` is none of the semantics g94, k15, s16 and faeel; this version solves g94"
        )
    return "g94"


class SolveSettings(StageSettings):
    program: Annotated[list[FilePath], BeforeValidator(_as_list), Field(min_length=1)]
    facts: dict[Predicate, str] = {}
    constants: dict[Predicate, Text] = {}
    semantics: Annotated[str, BeforeValidator(check_semantics)] = "g94"
    world_views: Annotated[int | Literal["unique", "all"], BeforeValidator(_world_view_limit)] = (
        "unique"
    )
    engine: Literal["auto", "kernel", "search"] = "auto"
    threads: Annotated[int, Field(gt=0, le=4096)] | None = None
    workspace: WorkspaceCapacities = Field(default_factory=WorkspaceCapacities)

    def references(self) -> Iterator[tuple[Setting, str]]:
        return ((("facts", name), table) for name, table in self.facts.items())


def _exportable(path: Path) -> Path:
    if not path.name.lower().endswith((".csv", ".csv.gz", ".parquet")):
        raise ValueError(f"end `{path.name}` in .csv, .csv.gz or .parquet, to say what to write")
    return path


class ExportSettings(StageSettings):
    input: str
    path: Annotated[FilePath, AfterValidator(_exportable)]
    status: Literal["known", "possible", "all"] | None = None

    def references(self) -> Iterator[tuple[Setting, str]]:
        yield ("input",), self.input


def _single_value(value: Any) -> Any:
    if not isinstance(value, Scalar | None):
        raise ValueError("give one value, or nothing if it must come from --param")
    return value


class Schedule(Settings):
    cron: str
    timezone: str | None = None


class PipelineFile(Settings):
    """Each stage's settings are checked against its kind afterwards."""

    name: Annotated[Text, _matching(r"[^/%&><]+", "Prefect allows none of / % & > < in a name")]
    params: dict[Name, Annotated[Scalar | None, BeforeValidator(_single_value)]] = {}
    device: DevicePolicy = "auto"
    schedule: Schedule | None = None
    stages: Annotated[dict[Name, dict[str, Any]], Field(min_length=1)]
    audits: dict[str, str] = {}
