"""The settings of the `load`, `sql` and `export` stages."""

import re
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, model_validator

from .blank_settings import BlankSettings, RowSettings
from .settings import (
    FilePath,
    Predicate,
    StageSettings,
    TableName,
    Text,
    as_list,
)

TENSOR_SUFFIXES = (".npy", ".safetensors")


def _power_of_ten(scale: int) -> int:
    if not re.fullmatch("10{0,18}", str(scale)):
        raise ValueError("use a power of ten, such as 100")
    return scale


class ColumnSettings(BlankSettings):
    scale: Annotated[int, AfterValidator(_power_of_ten)] | None = None
    type: Literal["text"] | None = None

    @model_validator(mode="after")
    def _is_text_or_number(self) -> Self:
        if self.type and self.scale:
            raise ValueError("`scale` makes numbers and `type: text` makes text; keep one")
        return self


class TableSettings(RowSettings):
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
