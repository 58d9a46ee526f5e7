"""Runs a user's SQL in DuckDB, confined to one SELECT over the tables that it is handed."""

import functools
import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from pathlib import Path
from typing import Any, Self

import duckdb
import pyarrow as pa

from ...schemas.errors import InputError, KenflowError, Setting, suggest
from ...schemas.settings.stage import Scalar
from ..base.waiting import interruptibly
from .description import Description
from .sql_tree import base_tables, unsteady_parts

ONE_SELECT = "Give exactly one SELECT statement; nothing else is run."

_PARAMETER_OR_QUOTED = re.compile(
    r"""'\$\{(?P<quoted>[^}']*)\}'(?!')|\$\{(?P<bare>[^}]*)\}"""
    r"""|(?P<text>'(?:[^']|'')*'|"[^"]*")|--[^\n]*|/\*.*?\*/""",
    re.DOTALL,
)


def quote_name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def quote_text(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def connect() -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "allow_community_extensions": False,
            "python_enable_replacements": False,
            "temp_directory": "",
        }
    )
    connection.execute("set TimeZone = 'UTC'; set enable_progress_bar = false")
    return connection


@functools.cache
def _parser() -> duckdb.DuckDBPyConnection:
    """Opening a database takes far longer than parsing a query."""
    return connect()


def quote_path(path: Path) -> str:
    """DuckDB takes a path for a pattern."""
    return quote_text(re.sub(r"[\[*?]", r"[\g<0>]", str(path.resolve())))


def confine(connection: duckdb.DuckDBPyConnection, folder: Path | None = None) -> None:
    """From here on the connection reaches no file outside `folder`, and cannot be reconfigured."""
    if folder is not None:
        spellings = f"{quote_text(str(folder.resolve()))}, {quote_path(folder)}"
        connection.execute(f"set allowed_directories = [{spellings}]")
    connection.execute("set enable_external_access = false; set lock_configuration = true")


def create_view(
    connection: duckdb.DuckDBPyConnection,
    reference: str,
    source: str,
    schema: pa.Schema | None = None,
) -> None:
    """Makes `stage` a table, and `stage.output` a table in a schema."""
    names = [quote_name(name) for name in reference.split(".", 1)]
    if len(names) == 2:
        connection.execute(f"create schema if not exists {names[0]}")
        names.insert(0, "memory")
    types = Description.of(schema, reference).sql_types if schema else {}
    if schema and types:  # DuckDB renames a column that differs from another only in case
        seen = dict(zip(schema.names, connection.sql(f"from {source}").columns, strict=False))
        types = {seen[name]: kind for name, kind in types.items() if name in seen}
    casts = [f"{quote_name(name)}::{kind} as {quote_name(name)}" for name, kind in types.items()]
    columns = f"* replace ({', '.join(casts)})" if casts else "*"
    connection.execute(
        f"create or replace view {'.'.join(names)} as select {columns} from {source}"
    )


def connect_to_tables(tables: Mapping[str, pa.Table]) -> duckdb.DuckDBPyConnection:
    connection = connect()
    for number, (reference, table) in enumerate(tables.items()):
        connection.register(f"input {number}", table)
        create_view(connection, reference, quote_name(f"input {number}"), table.schema)
    confine(connection)
    return connection


@dataclass(frozen=True)
class Query:
    """A user's SELECT, with its parameters as bound values and the setting to blame for an
    error."""

    text: str
    values: Mapping[str, Scalar | Decimal]
    setting: Setting | None
    params: Mapping[str, Scalar] = field(default_factory=dict)
    """Those that it names."""

    @property
    def strings(self) -> list[str]:
        """Its quoted texts, and the values of its parameters."""
        return [*re.findall(r"'([^']*)'", self.text), *map(str, self.values.values())]

    @classmethod
    def parse(cls, text: str, params: Mapping[str, Scalar], setting: Setting | None) -> Self:
        """Checks that `text` is one SELECT, and turns each `${name}` into a bound value."""
        bound = cls.bind(text, params, setting)
        return replace(cls.checked(bound.text, bound.values, setting), params=bound.params)

    @classmethod
    def bind(
        cls, text: str, params: Mapping[str, Scalar], setting: Setting | None, prefix: str = "p"
    ) -> Self:
        """Without the check, for another database's SQL. Its placeholders are $p1, $p2, ..."""
        values: dict[str, Scalar | Decimal] = {}
        named: dict[str, Scalar] = {}

        def bind(match: re.Match[str]) -> str:
            name = match["quoted"] or match["bare"]
            if name is None:
                if match["text"] and any(f"${{{param}}}" in match["text"] for param in params):
                    raise InputError(
                        f"A parameter reaches SQL as a value, so it cannot be part of "
                        f"{match['text']}. Join the pieces: 'a' || ${{name}}.",
                        setting,
                    )
                return match[0]
            if name not in params:
                hint = suggest(name, params, "parameters")
                raise InputError(f"There is no parameter `{name}`. {hint}", setting)
            placeholder = f"{prefix}{len(values) + 1}"
            named[name] = params[name]
            values[placeholder] = str(params[name]) if match["quoted"] else _bound(params[name])
            return f"${placeholder}"

        return cls(_PARAMETER_OR_QUOTED.sub(bind, text), values, setting, named)

    @classmethod
    def checked(
        cls, text: str, values: Mapping[str, Scalar | Decimal], setting: Setting | None
    ) -> Self:
        """Takes `text` as it stands, if it is one SELECT."""
        query = cls(text, values, setting)
        try:
            statements = duckdb.extract_statements(query.text)
        except duckdb.Error as error:
            raise query._refusal(error) from None
        if [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
            raise InputError(ONE_SELECT, setting)
        return query

    @property
    def tables(self) -> list[str]:
        """The tables that it reads, without those of its own WITH clauses."""
        return list(dict.fromkeys(base_tables(self._tree)))

    @property
    def unsteady_part(self) -> str | None:
        """What in it reads the clock or draws lots, so that it may differ from run to run."""
        return next(unsteady_parts(self._tree), None)

    @functools.cached_property
    def _tree(self) -> Any:
        with _parser().cursor() as connection:
            ((text,),) = connection.execute("select json_serialize_sql(?)", [self.text]).fetchall()
        tree = json.loads(text)
        if tree.get("error"):
            raise InputError(f"The SQL cannot be used: {tree['error_message']}", self.setting)
        return tree

    def run(
        self, connection: duckdb.DuckDBPyConnection, tick: Callable[[float], None] | None = None
    ) -> pa.Table:
        def fetch() -> pa.Table:
            return connection.sql(self.text, params=dict(self.values)).to_arrow_table()

        try:
            return interruptibly(fetch, tick, connection.interrupt)
        except (duckdb.OutOfMemoryException, duckdb.InternalException) as error:
            raise KenflowError(f"DuckDB failed: {error}") from error
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            raise self._refusal(error) from None

    def _refusal(self, error: Exception) -> InputError:
        if isinstance(error, duckdb.PermissionException):
            return InputError(
                "SQL reads only kenflow's own tables. Bring a file in with a `load` stage.",
                self.setting,
            )
        return InputError(f"The SQL failed. {str(error).strip()}", self.setting)


def _bound(value: Scalar) -> Scalar | Decimal:
    is_decimal = isinstance(value, str) and re.fullmatch(r"-?(0|[1-9]\d{0,17})\.\d{1,18}", value)
    return Decimal(value) if is_decimal else value
