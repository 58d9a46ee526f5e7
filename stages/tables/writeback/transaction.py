"""Defines what an export needs of a database, so that all three are written in one way."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from ....schemas.errors import InputError, KenflowError
from ..database import Query, quote_name
from .rows import Rows

LOCK_SECONDS = 60

Types = Mapping[str, str]
"""The SQL type of each column, by name."""


class BusyError(KenflowError):
    """Another program holds a database's file."""


class Table(NamedTuple):
    schema: str
    """As it is written in SQL."""
    name: str

    def __str__(self) -> str:
        return f"{self.schema}.{quote_name(self.name)}"


class Column(NamedTuple):
    name: str
    type: str
    has_default: bool


class Transaction(ABC):
    """A connection with one transaction, which `close` rolls back unless it is committed."""

    errors: tuple[type[Exception], ...]
    """What its driver raises."""
    temporary: str
    """The schema of its temporary tables."""
    inserting = "insert into"

    @abstractmethod
    def begin(self) -> None: ...

    @abstractmethod
    def commit(self) -> None: ...

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def interrupt(self) -> None:
        """Stops the statement that another thread is running."""

    @abstractmethod
    def explain(self, error: Exception) -> tuple[str, bool]:
        """Returns a driver's error with no secret in it, and whether the export is to blame."""

    @abstractmethod
    def run(self, sql: str) -> list[Any]: ...

    @abstractmethod
    def run_bound(self, sql: str, condition: Query) -> list[Any]:
        """Runs a statement that holds the condition's text, with the condition's values."""

    @abstractmethod
    def locate(self, name: str) -> Table:
        """Finds where a table is, or is to be. It makes a schema that is not there."""

    @abstractmethod
    def columns(self, table: Table) -> list[Column] | None:
        """None if there is no such table. A view is refused."""

    @abstractmethod
    def types(self, rows: Rows) -> Types:
        """Returns the types that a new table gets, spelt as `columns` would give them."""

    @abstractmethod
    def insert(self, table: Table, batch: pa.Table, types: Types) -> None:
        """Adds rows, by the names of their columns, to a table that has these types."""

    @abstractmethod
    def misfit(self, staged: Table, name: str, given: str, wanted: str) -> str | None:
        """Returns a cell of the type `given` that the type `wanted` would change or reject."""

    @abstractmethod
    def reshape(self, table: Table, types: Types, dropped: Sequence[str]) -> None:
        """Makes an emptied table take these columns, and lose the dropped ones."""

    def folded(self, name: str) -> str:
        """Returns what the spellings of one name have in common. Only ASCII letters have case."""
        return name.encode().lower().decode()

    def converted(self, name: str, wanted: str) -> str:
        return f"cast({quote_name(name)} as {wanted})"

    def lock(self, table: Table) -> None:  # noqa: B027
        """Keeps other exports from a table until the end. A file is locked whole."""

    def before_deleting(self, table: Table) -> None:  # noqa: B027
        """Refuses if deleting from the table would change another."""

    def check_deferred(self) -> None:  # noqa: B027
        """Checks now what the commit would, so that no other output gets out if that fails."""

    def widened(self, table: Table, column: Column, given: str) -> Column:
        """Makes room for a type in a column whose own type was only the best guess so far."""
        return column

    def create(self, table: Table, types: Types) -> None:
        listed = ", ".join(f"{quote_name(name)} {kind}" for name, kind in types.items())
        temporary = "temporary " * (table.schema == self.temporary)
        self.run(f"create {temporary}table {table} ({listed})")


def not_a_table(table: Table) -> InputError:
    return InputError(f"`{table.name}` is a view, and not a table. Name a table.", ("table",))
