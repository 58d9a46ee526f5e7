"""Writes to a DuckDB file."""

import re
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from ....schemas.errors import InputError, KenflowError
from ..database import Query, confine, connect, quote_name, quote_text
from ..database_files import is_locked
from .files import FileTransaction
from .rows import Rows, sql_type
from .transaction import BusyError, Column, Table, Types, not_a_table

_CATALOG = '"the target"'
_WIDE_DECIMAL = re.compile(r"DECIMAL\(38,(\d+)\)")


class DuckDBFile(FileTransaction):
    errors = (duckdb.Error,)
    temporary = "temp.main"
    needs_a_header = True

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._connection = connect()

    def begin(self) -> None:
        try:
            self.run(f"attach {quote_text(str(self.file))} as {_CATALOG} (type duckdb)")
        except duckdb.ResourceInUseException:
            raise KenflowError(f"This program has {self.path} open. Close it first.") from None
        except duckdb.Error as error:
            if is_locked(error, self.file):
                raise BusyError(f"{self.path} is open in another program") from None
            raise
        self.run(f"use {_CATALOG}")
        confine(self._connection)
        self.run("begin")

    def settle(self) -> None:
        self.run("checkpoint")

    def disconnect(self) -> None:
        self._connection.close()

    def interrupt(self) -> None:
        self._connection.interrupt()

    def explain(self, error: Exception) -> tuple[str, bool]:
        mistakes = duckdb.ProgrammingError, duckdb.DataError, duckdb.IntegrityError
        return str(error), isinstance(error, mistakes)

    def run(self, sql: str) -> list[Any]:
        return self._connection.execute(sql).fetchall()

    def run_bound(self, sql: str, condition: Query) -> list[Any]:
        if len(duckdb.extract_statements(sql)) != 1:
            raise InputError(
                "Give one condition, as it would stand after WHERE.", condition.setting
            )
        return self._connection.execute(sql, dict(condition.values)).fetchall()

    def locate(self, name: str) -> Table:
        schema, name = name.split(".", 1) if "." in name else ("main", name)
        table = Table(f"{_CATALOG}.{quote_name(schema)}", name)
        self.run(f"create schema if not exists {table.schema}")
        return table

    def columns(self, table: Table) -> list[Column] | None:
        if self._listed("views", "view_name", table, "1"):
            raise not_a_table(table)
        found = self._listed(
            "columns", "table_name", table, "column_name, data_type, column_default is not null"
        )
        return list(map(Column._make, found)) or None

    def views(self) -> list[Table]:
        found = self.run("select schema_name, view_name from duckdb_views() where not internal")
        return [Table(f"{_CATALOG}.{quote_name(schema)}", name) for schema, name in found]

    def attachments(self, table: Table) -> list[str]:
        return [sql for (sql,) in self._listed("indexes", "table_name", table, "sql")]

    def _listed(self, listing: str, by: str, table: Table, wanted: str) -> list[Any]:
        """Returns the rows of one of DuckDB's listings that are about the table."""
        found = self.run(
            f"select database_name, schema_name, {by}, {wanted} from duckdb_{listing}() "
            f"where lower({by}) = lower({quote_text(table.name)})"
        )
        own = self.folded(str(table))
        return [r[3:] for r in found if self.folded(".".join(map(quote_name, r[:3]))) == own]

    def types(self, rows: Rows) -> Types:
        return {
            field.name: f"DECIMAL(38,{field.type.scale})"
            if pa.types.is_decimal(field.type)
            else str(self._connection.sqltype(sql_type(field.type)))
            for field in rows.schema
        }

    def insert(self, table: Table, batch: pa.Table, types: Types) -> None:
        self._connection.register("kenflow batch", batch)
        listed = ", ".join(map(quote_name, types))
        self.run(f'insert into {table} ({listed}) select * from "kenflow batch"')
        self._connection.unregister("kenflow batch")

    def misfit(self, staged: Table, name: str, given: str, wanted: str) -> str | None:
        cell = quote_name(name)
        found = self.run(
            f"select {cell}::varchar from {staged} where "
            f"try_cast(try_cast({cell} as {wanted}) as {given}) is distinct from {cell} limit 1"
        )
        return found[0][0] if found else None

    def widened(self, table: Table, column: Column, given: str) -> Column:
        """A decimal column that we made has the places of the rows so far, and may need more."""
        has, needs = _WIDE_DECIMAL.fullmatch(column.type), _WIDE_DECIMAL.fullmatch(given)
        if not has or not needs or int(needs[1]) <= int(has[1]):
            return column
        self.run(f"alter table {table} alter {quote_name(column.name)} type {given}")
        return column._replace(type=given)
