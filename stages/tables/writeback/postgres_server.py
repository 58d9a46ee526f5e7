"""Writes to PostgreSQL, by COPY. A table is never dropped, so its grants and views stay."""

import contextlib
import re
import zlib
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import pyarrow as pa

from ....schemas.errors import InputError
from ....schemas.settings.tables import ServerSettings
from ..database import Query, quote_name, quote_text
from ..postgres import address, driver, explain_error
from ..spelling import is_moment
from ..written_cells import without_infinities
from .rows import Rows, sql_type
from .transaction import LOCK_SECONDS, Column, Table, Transaction, Types, not_a_table

_NAME_BYTES = 63
_OUR_STATEMENT = re.compile(r"\A.*?ERROR:  |\nLINE \d+: [^\n]*\n *\^|\n*\. SQLSTATE.*", re.DOTALL)
"""What the driver puts around the server's message."""
_SETTINGS = f"""
select set_config('standard_conforming_strings', 'on', true), set_config('TimeZone', 'UTC', true),
       set_config('DateStyle', 'ISO, YMD', true), set_config('extra_float_digits', '3', true),
       case current_setting('lock_timeout')
           when '0' then set_config('lock_timeout', '{LOCK_SECONDS}s', true) end
"""


class PostgresServer(Transaction):
    temporary = "pg_temp"

    def __init__(self, settings: ServerSettings) -> None:
        self._url, self._secrets = address(settings)
        self.errors = (driver().Error,)
        self._open = contextlib.ExitStack()
        self._schemas: dict[str, str] = {}
        """The name of each, by its spelling in SQL."""

    def begin(self) -> None:
        self._connection = self._open.enter_context(driver().connect(self._url, autocommit=True))
        self._cursor = self._open.enter_context(self._connection.cursor())
        # The driver would fetch rows by COPY, which cannot hold an EXECUTE.
        self._cursor.adbc_statement.set_options(**{"adbc.postgresql.use_copy": "false"})
        # At a stricter level, it would not see what the export that it waited for has written.
        self.run("begin isolation level read committed")
        self.run(_SETTINGS)

    def check_deferred(self) -> None:
        self.run("set constraints all immediate")

    def commit(self) -> None:
        self.run("commit")

    def close(self) -> None:
        with contextlib.suppress(*self.errors):
            self._open.close()

    def interrupt(self) -> None:
        with contextlib.suppress(*self.errors):
            self._cursor.adbc_cancel()

    def explain(self, error: Exception) -> tuple[str, bool]:
        reason, is_mistake = explain_error(error, self._secrets)
        return _OUR_STATEMENT.sub("", reason), is_mistake

    def run(self, sql: str) -> list[Any]:
        self._cursor.execute(sql)
        return self._cursor.fetchall() if self._cursor.description else []

    def run_bound(self, sql: str, condition: Query) -> list[Any]:
        """The driver would bind text as `text`, which PostgreSQL will not compare with a date."""
        values = condition.values.values()
        types = ", ".join("numeric" if isinstance(v, Decimal) else "unknown" for v in values)
        given = ", ".join(quote_text(str(value)) for value in values)
        self.run(f"prepare kenflow {types and f'({types})'} as {sql}")
        found = self.run(f"execute kenflow {given and f'({given})'}")
        self.run("deallocate kenflow")
        return found

    def locate(self, name: str) -> Table:
        _require_short(parts := name.split(".", 1), "table")
        if len(parts) == 1:
            ((schema,),) = self.run(
                "select coalesce((select nspname from pg_class join pg_namespace n on n.oid = "
                f"relnamespace where pg_class.oid = to_regclass({quote_text(quote_name(name))})), "
                "current_schema())::text"
            )
            if schema is None:
                raise InputError(f"No schema is chosen. Write `SCHEMA.{name}`.", ("table",))
            parts.insert(0, schema)
        table = Table(quote_name(parts[0]), parts[1])
        self._schemas[table.schema] = parts[0]
        self.lock(table)
        # Even `if not exists` needs the right to make one.
        if not self.run(f"select 1 from pg_namespace where nspname = {quote_text(parts[0])}"):
            self.lock(table._replace(name=""))
            self.run(f"create schema if not exists {table.schema}")
        return table

    def lock(self, table: Table) -> None:
        key = zlib.crc32(b"kenflow") << 31 ^ zlib.crc32(str(table).encode())
        self.run(f"select pg_advisory_xact_lock({key})::text")

    def columns(self, table: Table) -> list[Column] | None:
        found = self.run(
            "select relkind::text, attname::text, format_type(atttypid, atttypmod), "
            "atthasdef or attidentity != '' from pg_class c "
            "join pg_namespace n on n.oid = relnamespace "
            "left join pg_attribute on attrelid = c.oid and attnum > 0 and not attisdropped "
            f"where nspname = {quote_text(self._schemas[table.schema])} "
            f"and relname = {quote_text(table.name)} order by attnum"
        )
        if found and found[0][0] in "vm":
            raise not_a_table(table)
        return [Column(*row[1:]) for row in found if row[1]] if found else None

    def types(self, rows: Rows) -> Types:
        _require_short(rows.schema.names, "input")
        return {field.name: sql_type(field.type) for field in rows.schema}

    def insert(self, table: Table, batch: pa.Table, types: Types) -> None:
        for name, cells in zip(batch.column_names, batch.columns, strict=True):
            if is_moment(cells.type) and without_infinities(cells).null_count > cells.null_count:
                raise InputError(
                    f"Column `{name}` has an infinite date, which the driver would make finite. "
                    f"Select `{quote_name(name)}::varchar` in a `sql` stage: a table's column of "
                    "dates takes that text.",
                    ("input",),
                )
        schema = self._schemas.get(table.schema)
        self._cursor.adbc_ingest(
            table.name,
            batch,
            mode="append",
            db_schema_name=schema,
            temporary=schema is None,
        )

    def misfit(self, staged: Table, name: str, given: str, wanted: str) -> str | None:
        cell = quote_name(name)
        self.run("savepoint probing")
        try:
            found = self.run(
                f"select {cell}::text from {staged} "
                f"where {cell}::{wanted}::{given} != {cell} limit 1"
            )
        except self.errors as error:
            reason, is_mistake = self.explain(error)
            if not is_mistake:
                raise
            self.run("rollback to probing")
            return reason.splitlines()[0]
        return found[0][0] if found else None

    def before_deleting(self, table: Table) -> None:
        for (other,) in self.run(
            "select conrelid::regclass::text from pg_constraint "
            f"where confrelid = {quote_text(str(table))}::regclass "
            "and confdeltype in ('c', 'n', 'd')"
        ):
            raise InputError(
                f"Deleting rows of `{table.name}` would change `{other}` too, through the "
                "ON DELETE of its foreign key. Remove that, or export to another table.",
                ("table",),
            )

    def reshape(self, table: Table, types: Types, dropped: Sequence[str]) -> None:
        has = {column.name: column.type for column in self.columns(table) or ()}
        changes = [f"drop {quote_name(name)}" for name in dropped]
        for name, kind in types.items():
            if name not in has:
                changes.append(f"add {quote_name(name)} {kind}")
            elif has[name] != kind:
                changes.append(f"alter {quote_name(name)} type {kind} using null")
        self.run(f"alter table {table} {', '.join(changes)}")

    def folded(self, name: str) -> str:
        return name


def _require_short(names: Sequence[str], setting: str) -> None:
    for name in names:
        if len(name.encode()) > _NAME_BYTES:
            raise InputError(
                f"PostgreSQL would cut the name `{name}` to {_NAME_BYTES} bytes. Shorten it.",
                (setting,),
            )
