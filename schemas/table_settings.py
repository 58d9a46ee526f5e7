"""The settings of the `load`, `sql` and `export` stages."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, model_validator

from .settings import (
    FilePath,
    Predicate,
    Scalar,
    Settings,
    StageSettings,
    TableName,
    Text,
    as_list,
    as_text,
)

MOST_DOMAIN_VALUES = 10_000
TENSOR_SUFFIXES = (".npy", ".safetensors")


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
    return list(dict.fromkeys(as_text(item) for item in value))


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


class TableSettings(StageSettings):
    """How a table's rows become facts."""

    key: Annotated[list[Text], BeforeValidator(as_list)] = []
    prefix: Predicate | None = None
    columns: dict[str, ColumnSettings] = {}


class LoadSettings(TableSettings):
    path: FilePath


class SqlSettings(TableSettings):
    query: str


def _exportable(path: Path) -> Path:
    if not path.name.lower().endswith((".csv", ".csv.gz", ".parquet", *TENSOR_SUFFIXES)):
        raise ValueError(
            f"end `{path.name}` in .csv, .csv.gz, .parquet, .npy or .safetensors, "
            "to say what to write"
        )
    return path


class ExportSettings(StageSettings):
    input: TableName
    path: Annotated[FilePath, AfterValidator(_exportable)]
    status: Literal["known", "possible", "all"] | None = None
    columns: Annotated[list[Text], BeforeValidator(as_list)] = []
