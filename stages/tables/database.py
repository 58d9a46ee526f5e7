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
from ...schemas.settings.stage import Scalar, as_sql_value
from ..base.waiting import interruptibly
from .description import Description
from .sql_tree import base_tables, unsteady_parts
from .stored import AnyTable, StoredTable

ONE_SELECT = "Give exactly one SELECT statement; nothing else is run."

_OPEN_PIVOT = (
    "The columns of this `pivot` would depend on the data. "
    "List their values: `pivot sales on year in (2030, 2031) using sum(amount)`."
)
# The types that reach Arrow as DuckDB's own bytes, without their zone, or with a false sign.
_MISREAD = re.compile(
    r"(^|[ (])(UHUGEINT|BIGNUM|BIT|VARIANT|TIME WITH TIME ZONE|GEOMETRY(\(.*\))?)($|[\[,)])"
)
_SPILLING_LIMIT = "256MB"
_PARAMETER_OR_QUOTED = re.compile(
    r"""'\$\{(?P<quoted>[^}']*)\}'(?!')|\$\{(?P<bare>[^}]*)\}"""
    r"""|(?P<text>'(?:[^']|'')*'|"[^"]*")|--[^\n]*|/\*.*?\*/""",
    re.DOTALL,
)
# What DuckDB says where a query takes numbers or dates for text.
_AS_IF_TEXT = re.compile(
    r"argument types '(~~\*?|substr\w*|replace|left|right|l?r?trim|strptime|length|regexp_\w+"
    r"|starts_with|split_part)\((DATE|TIMESTAMP|DECIMAL|DOUBLE|BIGINT)"
    r"|invalid (date|timestamp) field format|convert string .*[%$£€].* to (DECIMAL|INT64)"
)


def quote_name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def quote_text(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def without_its_end(text: str, dialect: str) -> str:
    """Takes the last semicolons and comments off another database's query."""
    from sqlglot import TokenType, tokenize
    from sqlglot.errors import TokenError

    try:
        tokens = tokenize(text, dialect)
    except TokenError:
        return text  # the database says what is wrong
    ends = [token.end + 1 for token in tokens if token.token_type != TokenType.SEMICOLON]
    return text[: max(ends, default=0)]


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


def connect_spilling(folder: Path) -> duckdb.DuckDBPyConnection:
    """Returns a database of bounded memory, which keeps in `folder` whatever does not fit."""
    connection = connect()
    connection.execute("set temp_directory = ?", [str(folder)])
    connection.execute(f"set memory_limit = '{_SPILLING_LIMIT}'; set threads = 2")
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


def connect_to_tables(
    tables: Mapping[str, AnyTable], spill: Path | None = None, memory: str | None = None
) -> duckdb.DuckDBPyConnection:
    """Tables on disk are scanned there. What DuckDB cannot hold in `memory` may go to `spill`."""
    connection, files = connect(), []
    for number, (reference, table) in enumerate(tables.items()):
        source = quote_name(name := f"input {number}")
        if not isinstance(table, StoredTable):
            connection.register(name, table)
        elif all(map(_is_alike_in_parquet, table.schema.types)):
            source = f"read_parquet({quote_path(table.path)}, hive_partitioning = false)"
            files += [quote_text(str(table.path.resolve())), quote_path(table.path)]
        else:
            from pyarrow import dataset

            connection.register(name, dataset.dataset(table.path, table.schema, "parquet"))
        create_view(connection, reference, source, table.schema)
    if files:
        connection.execute(f"set allowed_paths = [{', '.join(files)}]")
        # It would otherwise keep each file's bytes, up to most of the machine's memory.
        connection.execute("set enable_external_file_cache = false")
    if spill:
        connection.execute(f"set temp_directory = {quote_text(str(spill))}")
    if memory:
        connection.execute(f"set memory_limit = {quote_text(memory)}")
    confine(connection)
    return connection


def _is_alike_in_parquet(kind: pa.DataType) -> bool:
    """Whether DuckDB gives such a column the same type from a file as from an Arrow table."""
    if pa.types.is_timestamp(kind):
        return kind.unit == "us"
    plain = (pa.bool_(), pa.string(), pa.float32(), pa.float64(), pa.date32())
    return pa.types.is_integer(kind) or pa.types.is_decimal128(kind) or kind in plain


def exact_table(relation: duckdb.DuckDBPyRelation) -> pa.Table:
    """Returns its rows. A column whose values Arrow cannot hold comes as their text."""
    names, kinds = relation.columns, list(map(str, relation.types))
    casts = ["::varchar" if _MISREAD.search(kind) else "" for kind in kinds]
    if any(casts):
        listed = ", ".join(f"#{n}{cast} as c{n}" for n, cast in enumerate(casts, 1))
        table = relation.project(listed).to_arrow_table().rename_columns(names)
    else:
        table = relation.to_arrow_table()
    for position, kind in enumerate(kinds):
        if kind in ("HUGEINT", "UHUGEINT", "BIGNUM"):
            column = _wide_integers(table[position])
            table = table.set_column(position, table.column_names[position], column)
    return table


def _wide_integers(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Returns decimals, or text if one has more than their 38 digits."""
    # That module makes arrays as it loads, and pyarrow would then import pandas for every run.
    from .cells import all_match, is_text, pc

    ends = pa.array(pc.min_max(column).values()) if not is_text(column) else column
    if all_match(ends.cast(pa.string()), r"^-?\d{1,38}$"):
        return column.cast(pa.decimal128(38, 0))
    return column.cast(pa.string())


@dataclass(frozen=True)
class Query:
    """A user's SELECT, with its parameters as bound values and the setting to blame for an
    error."""

    text: str
    values: Mapping[str, Scalar | Decimal]
    setting: Setting | None
    params: Mapping[str, Scalar] = field(default_factory=dict)
    """Those that it names."""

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
            values[placeholder] = (
                str(params[name]) if match["quoted"] else as_sql_value(params[name])
            )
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
            # DuckDB makes two statements of such a pivot, and the first lists the values.
            is_pivot = len(statements) == 1 and statements[0].type == duckdb.StatementType.MULTI
            is_pivot = is_pivot and "pivot" in text.lower()
            raise InputError(_OPEN_PIVOT if is_pivot else ONE_SELECT, setting)
        return query

    @property
    def tables(self) -> list[str]:
        """The tables that it reads, without those of its own WITH clauses."""
        return list(dict.fromkeys(base_tables(self.tree)))

    @property
    def unsteady_part(self) -> str | None:
        """What in it reads the clock or draws lots, so that it may differ from run to run."""
        return next(unsteady_parts(self.tree), None)

    @functools.cached_property
    def tree(self) -> Any:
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
            return exact_table(connection.sql(self.text, params=dict(self.values)))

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
        text = str(error).strip()
        if _AS_IF_TEXT.search(text):
            text += (
                "\nA column of numbers or dates is no text, however its file spelt it. To keep its "
                "cells as they are written, give it `type: text` where it is loaded."
            )
        return InputError(f"The SQL failed. {text}", self.setting)
