"""Holds the answer of a program that has queries, as the tables that it publishes."""

from collections.abc import Mapping
from typing import NamedTuple

import pyarrow as pa

from ..engine.answers.answer import Answer
from ..engine.answers.row_results import terms_of_cells
from ..engine.core.names import atom_text
from ..engine.core.program import Statuses
from ..tables.cells import pc
from ..tables.stored import AnyTable, pieces_of
from .keyed_tables import PRIVATE


class QueryAnswer(NamedTuple):
    """Stands in for the engine's `Answer`, whose atoms have made-up names and arguments."""

    tables: Mapping[str, AnyTable]
    """Those of the views, and then of what any rules show."""
    solved: Answer
    """The engine's own."""
    views: list[str]

    @property
    def world_views(self) -> list[Statuses]:
        return self.solved.world_views

    @property
    def more(self) -> bool | None:
        return self.solved.more

    def named_views(self) -> list[dict[str, list[str]]]:
        """Spells each row of a view as an atom, with `_` for a null."""
        named: list[dict[str, list[str]]] = [
            {"known": [], "possible": []} for _ in self.world_views
        ]
        if len(self.tables) > len(self.views):
            named = [
                {
                    status: [a for a in own if not a.startswith(PRIVATE)]
                    for status, own in view.items()
                }
                for view in self.solved.named_views()
            ]
        for view in self.views:
            for piece in pieces_of(self.tables[view]):
                findings = piece["status"].to_pylist(), piece["world_view"].to_pylist()
                columns = [_spelt(column) for column in piece.columns[:-2]]
                for status, number, *cells in zip(*findings, *columns, strict=True):
                    if status != "no":
                        named[number - 1][status].append(atom_text(view, cells))
        return [{status: sorted(atoms) for status, atoms in view.items()} for view in named]


def _spelt(column: pa.ChunkedArray) -> list[str]:
    kind = column.type
    if pa.types.is_boolean(kind) or pa.types.is_floating(kind):
        texts = column.cast(pa.string())
    elif pa.types.is_integer(kind) or pa.types.is_decimal(kind) or pa.types.is_string(kind):
        texts = terms_of_cells(column, None, False)
    else:
        plain = [None if cell is None else str(cell) for cell in column.to_pylist()]
        texts = terms_of_cells(pa.array(plain, pa.string()), None, False)
    return pc.fill_null(texts, "_").to_pylist()
