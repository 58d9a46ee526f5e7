"""Writes to a SQLite file, whose cells are integers, floats, text or bytes."""

import re
import sqlite3
from pathlib import Path
from typing import Any

import pyarrow as pa

from ....schemas.errors import InputError
from ..cells import pc
from ..database import Query, quote_name, quote_text
from ..database_files import sqlite_values
from ..spelling import decimal_texts
from ..written_cells import odd_texts, with_short_floats
from .files import FileTransaction
from .rows import Rows, sql_type
from .transaction import BusyError, Column, Table, Types, not_a_table

_FLOAT_DIGITS, _INTEGER_DIGITS = 15, 18
_TYPES = {"bigint": "INTEGER", "double": "REAL", "bytea": "BLOB", "interval": "TEXT"}
_QUOTED = re.compile(
    r"""'[^']*'|"(?P<name>(?:[^"]|"")*)"|`[^`]*`|\[[^]]*]|--[^\n]*|/\*.*?\*/""", re.DOTALL
)


class SQLiteFile(FileTransaction):
    errors = (sqlite3.Error,)
    temporary = "temp"
    inserting = "insert or abort into"  # a table's own ON CONFLICT could drop a row

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._connection = sqlite3.connect(
            self.file, timeout=0.2, isolation_level=None, check_same_thread=False
        )

    def begin(self) -> None:
        try:
            self.run("begin exclusive")  # so that no reader can make the commit fail
        except sqlite3.Error as error:
            if error.sqlite_errorname.startswith("SQLITE_BUSY"):
                raise BusyError(f"{self.path} is locked by another program") from None
            raise

    def disconnect(self) -> None:
        self._connection.close()

    def interrupt(self) -> None:
        self._connection.interrupt()

    def explain(self, error: Exception) -> tuple[str, bool]:
        code = getattr(error, "sqlite_errorname", "SQLITE_ERROR")
        return str(error), code.startswith(("SQLITE_ERROR", "SQLITE_CONSTRAINT", "SQLITE_MISMATCH"))

    def run(self, sql: str) -> list[Any]:
        return self._connection.execute(sql).fetchall()

    def run_bound(self, sql: str, condition: Query) -> list[Any]:
        return self._connection.execute(
            _with_strict_names(sql), sqlite_values(condition)
        ).fetchall()

    def locate(self, name: str) -> Table:
        return Table("main", name.removeprefix("main."))

    def columns(self, table: Table) -> list[Column] | None:
        if self.folded(table.name) in (self.folded(view.name) for view in self.views()):
            raise not_a_table(table)
        found = self.run(
            "select name, upper(type), dflt_value is not null or (pk and type like 'integer') "
            f"from pragma_table_info({quote_text(table.name)}, 'main')"
        )
        return list(map(Column._make, found)) or None

    def views(self) -> list[Table]:
        found = self.run("select name from sqlite_master where type = 'view'")
        return [Table("main", name) for (name,) in found]

    def attachments(self, table: Table) -> list[str]:
        found = self.run(
            "select sql from sqlite_master where type in ('index', 'trigger') and sql is not null "
            f"and tbl_name = {quote_text(table.name)} collate nocase"
        )
        return [sql for (sql,) in found]

    def types(self, rows: Rows) -> Types:
        """A column of decimals is text if one has more digits than SQLite's numbers keep."""
        scales = {f.name: f.type.scale for f in rows.schema if pa.types.is_decimal(f.type)}
        too_long = {
            name
            for batch in (rows.batches() if scales else ())
            for name, scale in scales.items()
            if _most_digits(batch[name]) > (_FLOAT_DIGITS if scale else _INTEGER_DIGITS)
        }
        names = {field.name: sql_type(field.type).split()[0] for field in rows.schema}
        return (
            {name: _TYPES.get(kind, kind.upper()) for name, kind in names.items()}
            | {name: f"DECIMAL(38,{n})" if n else "INTEGER" for name, n in scales.items()}
            | dict.fromkeys(too_long, "TEXT")
        )

    def insert(self, table: Table, batch: pa.Table, types: Types) -> None:
        listed, marks = ", ".join(map(quote_name, types)), ", ".join("?" * len(types))
        columns = [
            _cells(batch[n].combine_chunks(), n, kind).to_pylist() for n, kind in types.items()
        ]
        self._connection.executemany(
            f"{self.inserting} {table} ({listed}) values ({marks})", zip(*columns, strict=True)
        )

    def misfit(self, staged: Table, name: str, given: str, wanted: str) -> str | None:
        """No cast does just what storing a cell does, so the cells are stored."""
        probe, cell = Table(self.temporary, "kenflow probe"), quote_name(name)
        self.create(probe, {"given": "", "stored": wanted})
        self.run(f"insert into {probe} select {cell}, {cell} from {staged}")
        back = " ".join(f"when '{k}' then cast(stored as {k})" for k in ("text", "real", "integer"))
        found = self.run(
            f"select given from {probe} where +given != case typeof(given) {back} end limit 1"
        )
        self.run(f"drop table {probe}")
        return str(found[0][0]) if found else None

    def converted(self, name: str, wanted: str) -> str:
        return quote_name(name)


def _with_strict_names(sql: str) -> str:
    """SQLite takes a misspelt "name" for text, so `"dya" > '2031'` would delete every row."""

    def in_backticks(found: re.Match[str]) -> str:
        if (name := found["name"]) is None:
            return found[0]
        return "`" + name.replace('""', '"').replace("`", "``") + "`"

    return _QUOTED.sub(in_backticks, sql)


def _most_digits(decimals: pa.ChunkedArray) -> int:
    digits = pc.replace_substring(decimal_texts(decimals.combine_chunks()), ".", "")
    return pc.max(pc.binary_length(pc.ascii_ltrim(digits, "-0"))).as_py() or 0


def _cells(cells: pa.Array, name: str, kind: str) -> pa.Array:
    if pa.types.is_decimal(cells.type):
        stored = {"TEXT": pa.string(), "INTEGER": pa.int64()}.get(kind, pa.float64())
        return decimal_texts(cells).cast(stored)
    if pa.types.is_floating(cells.type) and pc.any(pc.is_nan(cells)).as_py():
        raise InputError(
            f"Column `{name}` has NaN, which SQLite would store as a blank. "
            f"Select `nullif({quote_name(name)}, 'nan')` in a `sql` stage.",
            ("input",),
        )
    if not pa.types.is_temporal(cells.type):
        return with_short_floats(cells)
    texts = odd_texts(cells, name) or cells
    # As SQLite's own functions spell them, so that they compare equal.
    return pc.replace_substring(texts.cast(pa.string()), ".000000", "")
