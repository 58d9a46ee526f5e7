"""Declares what the parts of the lowering ask of each other, since plans nest in every way."""

from typing import Protocol

from ...engine.core.names import Signature
from ...engine.language.sql.expressions import Expression
from ...engine.language.sql.relations import Relation
from ..data import Data
from .rows import Cell, Rows
from .writer import RuleWriter


class Lowerer(Protocol):
    """`lowering.py` has the one class that does this."""

    data: Data
    writer: RuleWriter
    faults: dict[Signature, str]
    """Predicates that must hold in no outcome, each with the error to give if it does."""
    recurring: dict[str, tuple[Rows, Relation]]
    """The rows so far of each recursion that is being lowered."""

    def rows(self, relation: Relation, around: Rows, as_set: bool = False) -> Rows:
        """Lowers a relation. With `as_set`, it does not matter how often equal rows occur."""
        ...

    def value(self, expression: Expression, rows: Rows) -> Cell: ...
