"""Writes one export into its table, within a transaction. No cell is changed to make it fit."""

import re
from collections.abc import Callable
from typing import NamedTuple

from ....schemas.errors import InputError, suggest
from ....schemas.settings.tables import ExportSettings
from ...base.publication import Occasion
from ..database import Query, quote_name
from .appends import Appends
from .rows import Rows
from .transaction import Column, Table, Transaction, Types

_TEXT, _NUMBER = r"(?i)text|char", r"(?i)^(big|small|tiny)?int(eger)?$|numeric|decimal|double|real"


class Export(NamedTuple):
    stage: str
    table: str
    settings: ExportSettings
    rows: Rows
    condition: Query | None
    """Its `replace_where`."""


class Writer:
    """Rows go straight into a table that has their types, and else through a temporary one."""

    def __init__(
        self, database: Transaction, export: Export, occasion: Occasion, done: Callable[[int], None]
    ) -> None:
        self._database, self._export, self._occasion, self._done = database, export, occasion, done
        self._require_distinct_names()
        self._types = database.types(export.rows)
        self.table = database.locate(export.table)
        self._staged: Table | None = None
        self.warnings: list[str] = []
        """They are true once the transaction is committed."""

    def write(self) -> int:
        """Returns how many rows this run has added."""
        database, export, mode = self._database, self._export, self._export.settings.mode
        existing = database.columns(self.table)
        if existing is not None and not mode and not export.condition:
            raise InputError(
                f"The table `{export.table}` is there already, and is left as it is. Say how to "
                "write to it: `mode: replace`, `mode: append` or `replace_where`.",
                ("table",),
            )
        if mode == "append" and (run_id := self._appended_by(is_new=existing is None)):
            if run_id == self._occasion.run_id:  # its commit went through, and the reply was lost
                return export.rows.total
            self.warnings.append(
                f"run {run_id} has appended these rows, so they are not added again."
            )
            return 0
        if existing is None:
            database.create(self.table, self._types)
            self._copy(self.table, self._types)
        else:
            self._fill(self._emptied(existing) if mode == "replace" else self._opened(existing))
        self._require_rows_within_condition()
        return export.rows.total

    def _appended_by(self, is_new: bool) -> str | None:
        """Returns the run that has made this append already. If none has, it is noted."""
        rows = self._export.rows
        appends = Appends(self._database, self.table, self._export.stage, self._occasion)
        digest = rows.digest()
        if is_new:
            appends.forget()
        elif run_id := appends.made_by(digest):
            return run_id
        if rows.total and (run_id := appends.note(digest)):
            self.warnings.append(
                f"run {run_id} appended the same rows, and they are now appended again. "
                "With `replace_where`, a second run takes the place of the first."
            )
        return None

    def _emptied(self, existing: list[Column]) -> Types:
        """Empties the table, and makes it take the rows. Returns the types of their columns."""
        database, matched, rows = self._database, self._matched(existing), self._export.rows
        kept = {
            name: column
            for name, column in matched.items()
            if not (_is_of_another_kind(self._types[name], column.type) and rows.has_cells(name))
            and self._misfit(name, column) is None
        }
        dropped = [c.name for c in existing if c not in matched.values() and not c.has_default]
        database.before_deleting(self.table)
        database.run(f"delete from {self.table}")
        types = dict(self._types) | {name: column.type for name, column in kept.items()}
        if dropped or len(kept) < len(types):
            database.reshape(self.table, types, dropped)
        return types

    def _opened(self, existing: list[Column]) -> Types:
        """Checks that the table takes the rows, and deletes those that they replace."""
        database, matched, table = self._database, self._matched(existing), self._export.table
        types = {}
        for name, given in self._types.items():
            if name not in matched:
                raise InputError(
                    f"The table `{table}` has no column `{name}`. "
                    f"{suggest(name, [column.name for column in existing], 'columns')} "
                    "Add it there, or name the other `columns`.",
                    ("table",),
                )
            column = database.widened(self.table, matched[name], given)
            if (cell := self._misfit(name, column)) is not None:
                raise InputError(
                    f"Column `{name}` of the table `{table}` is {column.type}, which cannot hold "
                    f"these rows as they are: {cell[:200]!r}. Make that column {given}, or convert "
                    "the cells in a `sql` stage.",
                    ("table",),
                )
            types[name] = column.type
        if self._export.condition:
            database.before_deleting(self.table)
            self._where_condition_holds("delete")
        return types

    def _matched(self, existing: list[Column]) -> dict[str, Column]:
        folded = self._database.folded
        columns = {folded(column.name): column for column in existing}
        return {name: columns[folded(name)] for name in self._types if folded(name) in columns}

    def _misfit(self, name: str, column: Column) -> str | None:
        if column.type == self._types[name]:
            return None
        if not self._staged:
            self._staged = Table(self._database.temporary, "kenflow rows")
            self._database.create(self._staged, self._types)
            self._copy(self._staged, self._types)
        return self._database.misfit(self._staged, name, self._types[name], column.type)

    def _fill(self, types: Types) -> None:
        database = self._database
        if not self._staged:
            self._copy(self.table, types)
            return
        cells = ", ".join(database.converted(name, kind) for name, kind in types.items())
        listed = ", ".join(map(quote_name, types))
        database.run(
            f"{database.inserting} {self.table} ({listed}) select {cells} from {self._staged}"
        )
        database.run(f"drop table {self._staged}")

    def _copy(self, table: Table, types: Types) -> None:
        done = 0
        for batch in self._export.rows.batches():
            self._database.insert(table, batch, types)
            self._done(done := done + len(batch))

    def _require_rows_within_condition(self) -> None:
        """The next run would not replace a row outside it, and would write that row again."""
        if not self._export.condition:
            return
        total = self._export.rows.total
        ((within,),) = self._where_condition_holds("select count(*)")
        if within < total:
            raise InputError(
                f"`replace_where` does not hold for {total - within:,} of the {total:,} rows, so "
                "another run would write them twice. Leave them out, or widen the condition.",
                ("replace_where",),
            )

    def _where_condition_holds(self, verb: str) -> list[tuple[int]]:
        condition = self._export.condition
        assert condition
        sql = f"{verb} from {self.table} where (\n{condition.text}\n)"
        return self._database.run_bound(sql, condition)

    def _require_distinct_names(self) -> None:
        seen: set[str] = set()
        for name in self._export.rows.schema.names:
            if not name or "\0" in name or self._database.folded(name) in seen:
                raise InputError(
                    f"The database cannot take {name!r} for a column's name, or cannot tell it "
                    "from another. Rename it in a `sql` stage, or name the other `columns`.",
                    ("input",),
                )
            seen.add(self._database.folded(name))


def _is_of_another_kind(given: str, wanted: str) -> bool:
    """Says whether numbers would become text, or text numbers, though nothing were lost."""
    if re.search(_TEXT, given):
        return bool(re.search(_NUMBER, wanted))
    return bool(re.search(_TEXT, wanted))
