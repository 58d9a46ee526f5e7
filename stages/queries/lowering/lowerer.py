"""Declares what the parts of the lowering ask of each other, since plans nest in every way."""

from typing import Protocol

from ...engine.language.places import Place
from ...engine.language.sql.expressions import Expression
from ...engine.language.sql.relations import Relation
from ..data import Data
from ..keyed_tables import KeyedTable
from ..table_columns import TableColumn
from .rows import Cell, Parts, Rows
from .writer import RuleWriter


class Lowerer(Protocol):
    """`lowering.py` has the one class that does this."""

    data: Data
    writer: RuleWriter
    columns: dict[str, tuple[KeyedTable, TableColumn]]
    """The columns that were read, by predicate."""
    recurring: dict[str, tuple[Rows, Relation]]
    """The rows so far of each recursion that is being lowered."""

    def rows(self, relation: Relation, around: Rows, as_set: bool = False) -> Rows:
        """Lowers a relation. With `as_set`, it does not matter how often equal rows occur."""
        ...

    def value(self, expression: Expression, rows: Rows) -> Cell: ...

    def forbid(self, body: Parts, place: Place, fault: str) -> None:
        """Has the query refused, after the solve, if the body holds in any outcome."""
        ...
