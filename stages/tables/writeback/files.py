"""Holds what DuckDB's and SQLite's files have in common."""

import contextlib
import os
from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path

from ....schemas.errors import InputError, KenflowError
from ...base.publication import Draft
from .transaction import Table, Transaction, Types


class FileTransaction(Transaction):
    """A database that is not there yet is made as a draft, so that a failure leaves no file."""

    needs_a_header = False
    """Whether an empty file is no database to it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        is_new = not path.exists() or (self.needs_a_header and not path.stat().st_size)
        self._draft = Draft(path, 0) if is_new else None
        self.file = self._draft.file if self._draft else path.resolve()

    @abstractmethod
    def disconnect(self) -> None: ...

    @abstractmethod
    def views(self) -> list[Table]: ...

    @abstractmethod
    def attachments(self, table: Table) -> list[str]:
        """Returns the statements that made the table's indexes and triggers."""

    def commit(self) -> None:
        self.run("commit")
        if not self._draft:
            return
        self.settle()
        self.disconnect()
        target = self.path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        # The log of a database that was deleted would be played into this one.
        for ending in () if target.exists() else (".wal", "-wal", "-journal"):
            target.with_name(target.name + ending).unlink(missing_ok=True)
        try:
            os.link(self.file, target)  # unlike a rename, it replaces nothing
        except OSError:  # some disks have no links
            if target.exists() and target.stat().st_size:
                raise KenflowError(
                    f"Another program has just made {self.path}. Run again."
                ) from None
            self.file.replace(target)

    def settle(self) -> None:
        """Moves all that is committed into the file itself."""

    def close(self) -> None:
        self.disconnect()
        if self._draft:
            self._draft.discard()

    def reshape(self, table: Table, types: Types, dropped: Sequence[str]) -> None:
        """Makes the table anew, since neither database can alter every column."""
        attachments, working = self.attachments(table), list(filter(self._works, self.views()))
        self.run(f"drop table {table}")
        self.create(table, types)
        for view in working:
            if not self._works(view):
                raise InputError(
                    f"The view `{view.name}` needs a column of `{table.name}` that these rows "
                    "lack, or have with another type. Change the view, or the rows.",
                    ("table",),
                )
        for statement in attachments:
            try:
                self.run(statement)
            except self.errors:
                raise InputError(
                    f"With the new columns of `{table.name}`, this no longer works: {statement}\n"
                    "Drop it, or keep its columns in the rows.",
                    ("table",),
                ) from None

    def _works(self, view: Table) -> bool:
        with contextlib.suppress(*self.errors):
            self.run(f"select * from {view} limit 0")
            return True
        return False
