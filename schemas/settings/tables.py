"""Defines the settings of the `load`, `sql` and `export` stages."""

import contextlib
import re
from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveInt,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic_core import PydanticKnownError

from .addresses import Address, Endpoint, Place, writable
from .blanks import BlankSettings, RowSettings, as_written
from .passwords import NO_PASSWORD_HERE, has_password
from .stage import (
    Predicate,
    Scalar,
    Settings,
    StageSettings,
    TableName,
    Text,
    as_list,
    as_text,
)

POSTGRES_SCHEMES = ("postgresql://", "postgres://")
TENSOR_SUFFIXES = (".npy", ".safetensors")
DATABASE_SUFFIXES = {
    **dict.fromkeys((".duckdb", ".ddb"), "duckdb"),
    **dict.fromkeys((".sqlite", ".sqlite3", ".db"), "sqlite"),
}


def _power_of_ten(scale: int) -> int:
    if not re.fullmatch("10{0,18}", str(scale)):
        raise ValueError("use a power of ten, such as 100")
    return scale


def _as_date_spelling(spelling: str) -> str:
    if spelling in ("day-first", "month-first", "serial"):
        return spelling
    day = datetime(2031, 12, 25)
    with contextlib.suppress(ValueError, re.error):
        is_timed = re.search("%[HIMSfpzZcX]", spelling)
        if not is_timed and datetime.strptime(day.strftime(spelling), spelling) == day:
            return spelling
    raise ValueError('give `day-first`, `month-first`, `serial`, or a pattern such as "%d/%m/%y"')


def _as_encoding(name: str) -> str:
    try:
        b"kenflow!".decode(name, "replace")
    except (LookupError, ValueError):
        raise ValueError(f"`{name}` is not known; give one such as utf-8 or cp1250") from None
    return name


def _as_separator(text: str) -> str:
    mark = {"tab": "\t", "\\t": "\t", "space": " "}.get(text, text)
    if len(mark) != 1 or not mark.isascii() or mark.isalnum() or mark in '"\r\n\0':
        raise ValueError('give one mark, such as ";", or `tab`')
    return mark


def _as_header(value: Any) -> Any:
    if isinstance(value, list) and value and all(isinstance(name, Scalar) for name in value):
        return [as_text(name) for name in value]
    if value is None or (type(value) is int and value > 0):
        return value
    raise ValueError(
        "give the number of the row that names the columns, from 1, "
        "or for a file without one a list of names"
    )


def _as_missing(value: Any) -> Any:
    return ["null" if item is None else as_written(item) for item in as_list(value)]


def _as_url(url: str) -> str:
    """The message must not quote it."""
    if not url.startswith(POSTGRES_SCHEMES):
        raise ValueError("write it as postgresql://user@host:5432/database")
    if has_password(url):
        raise ValueError(NO_PASSWORD_HERE)
    return url


def _as_variable(name: str) -> str:
    """Nor this one: it may be the secret itself."""
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError("give the name of an environment variable, and not its value")
    return name


Variable = Annotated[str, AfterValidator(_as_variable)]


class ServerSettings(Settings):
    """Says how to reach PostgreSQL."""

    url: Annotated[str, AfterValidator(_as_url)] | None = None
    url_env: Variable | None = None
    password_env: Variable | None = None


class SpellingSettings(Settings):
    """How cells are written: for a whole table, or for one column."""

    missing: Annotated[list[Text], BeforeValidator(_as_missing)] = []
    decimal: Literal[".", ","] | None = None
    dates: Annotated[str, AfterValidator(_as_date_spelling)] | None = None
    spellings: Literal["keep", "merge"] | None = None


class ColumnSettings(SpellingSettings, BlankSettings):
    scale: Annotated[int, AfterValidator(_power_of_ten)] | None = None
    type: Literal["text", "symbol", "integer", "decimal", "date", "timestamp", "boolean"] | None = (
        None
    )

    @model_validator(mode="after")
    def _has_one_type(self) -> Self:
        holds_numbers = self.type in (None, "integer", "decimal") and not self.dates
        if self.scale and self.type not in (None, "integer"):
            raise ValueError(f"`scale` makes integers and `type: {self.type}` does not; keep one")
        for name in ("decimal", "ranges"):
            if getattr(self, name) and not holds_numbers:
                raise ValueError(f"`{name}` is for numbers; remove it")
        if self.dates and (self.scale or self.type not in (None, "date", "timestamp")):
            raise ValueError("`dates` is for dates; remove it")
        return self

    @property
    def says_numbers(self) -> bool:
        return bool(self.scale or self.decimal or self.ranges) or self.type in (
            "integer",
            "decimal",
        )


class TableSettings(SpellingSettings, RowSettings):
    """How a table's rows become facts."""

    key: Annotated[list[Text], BeforeValidator(as_list)] = []
    prefix: Predicate | None = None
    columns: dict[str, ColumnSettings] = {}


class LayoutSettings(Settings):
    """Where in a file or a database the table lies."""

    encoding: Annotated[Text, AfterValidator(_as_encoding)] | None = None
    separator: Annotated[str, AfterValidator(_as_separator)] | None = None
    sheet: Text | None = None
    header: Annotated[int | list[str] | None, BeforeValidator(_as_header)] = None
    skip_rows: Annotated[list[PositiveInt], BeforeValidator(as_list)] = []
    footer: NonNegativeInt | None = None
    short_rows: Literal["blank"] | None = None
    multiline: bool = False
    merged_cells: Literal["repeat"] | None = None
    table: Text | None = None
    query: str | None = None
    version: NonNegativeInt | Literal["latest"] = "latest"
    """Of a Delta Lake table."""


class LoadSettings(ServerSettings, LayoutSettings, TableSettings):
    """Says where a `load` stage finds its table, and how to read it."""

    endpoint: Endpoint | None = None
    path: Place | None = Field(default=None, validate_default=True)
    _mentioned: frozenset[str] | None = None

    @field_validator("path")
    @classmethod
    def _is_the_one_source(cls, path: Place | None, info: ValidationInfo) -> Place | None:
        others = [name for name in ("url", "url_env") if info.data.get(name)]
        if not path and not others:
            raise PydanticKnownError("missing")
        if len(others) + bool(path) > 1:
            raise ValueError("give only one of `path`, `url` and `url_env`")
        return path

    @model_validator(mode="after")
    def _says_what_to_read(self) -> Self:
        if self.table is not None and self.query is not None:
            raise ValueError("`table` and `query` each say what to read; keep one")
        if self.path and self.password_env:
            raise ValueError("a file takes no `password_env`; remove it")
        if not self.path and self.table is None and self.query is None:
            raise ValueError("say what to read from the database, with `table` or `query`")
        return self

    @property
    def mentioned(self) -> frozenset[str] | None:
        """Where only some rules get the table, the names in them. Other columns are not read."""
        return self._mentioned

    def for_rules(self, names: frozenset[str]) -> Self:
        narrowed = self.model_copy()
        narrowed._mentioned = names
        return narrowed


def _as_blanks(value: Any) -> Any:
    """YAML reads `null` as no value."""
    return "null" if value is None else value


class SqlSettings(TableSettings):
    query: str
    blanks: Annotated[
        Literal["unknown", "null"],
        BeforeValidator(_as_blanks, json_schema_input_type=Literal["unknown", "null"] | None),
    ] = "unknown"
    """What a blank is to the query, on the way to a `solve`. `null` is plain SQL."""


def _exportable(path: Place | None, info: ValidationInfo) -> Place | None:
    servers = [name for name in ("url", "url_env") if info.data.get(name)]
    if not path and not servers:
        raise PydanticKnownError("missing")
    if len(servers) + bool(path) > 1:
        raise ValueError("give only one of `path`, `url` and `url_env`")
    if isinstance(path, Address):
        if str(writable(path)).count("/") < 3 or path.key.endswith("/"):
            raise ValueError(f"add a file's name to {path}")
        if info.data.get("table") is not None or path.suffix.lower() in DATABASE_SUFFIXES:
            raise ValueError("a database file that is written must be on this machine")
    if not path or info.data.get("table") is not None:
        return path
    if path.suffix.lower() in DATABASE_SUFFIXES:
        raise ValueError("say which `table` of the database to write")
    if not path.name.lower().endswith((".csv", ".csv.gz", ".xlsx", ".parquet", *TENSOR_SUFFIXES)):
        raise ValueError(
            f"end `{path.name}` in .csv, .csv.gz, .xlsx, .parquet, .npy or .safetensors, "
            "to say what to write"
        )
    return path


def _as_table(name: str) -> str:
    if not all(name.split(".", 1)) or "\0" in name:
        raise ValueError("give a table's name, or `schema.table`")
    return name


def _no(value: Any) -> Any:
    """Some programs that write YAML take `no` for a boolean."""
    return "no" if value is False else value


class ExportSettings(ServerSettings, StageSettings):
    input: TableName
    table: Annotated[Text, AfterValidator(_as_table)] | None = None
    mode: Literal["replace", "append"] | None = None
    replace_where: Text | None = None
    endpoint: Endpoint | None = None
    path: Annotated[Place | None, AfterValidator(_exportable)] = Field(
        default=None, validate_default=True
    )
    status: Annotated[Literal["known", "possible", "no", "all"] | None, BeforeValidator(_no)] = None
    escape_formulas: bool = True
    columns: Annotated[list[Text], BeforeValidator(as_list)] = []

    @model_validator(mode="after")
    def _says_how_to_write(self) -> Self:
        if self.mode and self.replace_where is not None:
            raise ValueError("`mode` and `replace_where` each say how to write; keep one")
        if self.replace_where is not None and not self.replace_where.strip():
            raise ValueError("give `replace_where` a condition, such as day = ${run_date}")
        if self.path and self.password_env:
            raise ValueError("a file takes no `password_env`; remove it")
        if self.table is None and not self.path:
            raise ValueError("say which `table` of the database to write")
        if self.table is None and (self.mode or self.replace_where):
            raise ValueError("`mode` and `replace_where` are for a database's `table`; remove it")
        return self
