"""Holds the tables that the row engine made, and names their atoms without reading them whole."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ...tables import cells, spelling
from ...tables.cells import pc
from ...tables.spool import Spool
from ...tables.stored import AnyTable, StoredTable, pieces_of
from ..core.ground_program import Units
from ..core.names import Signature
from ..core.numbers import Kind
from .result_rows import Relation

TERMS = "terms of "
"""Before an argument's position, it names the column that says how atoms spell its cells."""


NewSpool = Callable[[pa.Schema, Sequence[str]], Spool]
"""Takes a schema, and the columns that will come as dictionaries."""


class Contents(NamedTuple):
    """What was seen of a result's rows as they were written."""

    known: int
    possible: int
    kinds: Sequence[Kind | None]
    """What the rules let each argument hold, which gives an empty table its types."""
    are_bare: Sequence[bool]
    """For each argument, whether its text stands in an atom without quotes."""
    untold: Sequence[int]
    """The positions of the arguments that hold a null."""
    warnings: Sequence[str]


class RowRelation:
    """Holds a shown predicate's rows, which are sorted and the same in every world view."""

    def __init__(
        self,
        signature: Signature,
        table: AnyTable,
        spelt: AnyTable,
        contents: Contents,
        new_spool: NewSpool,
    ) -> None:
        """`table` is the result for one world view. `spelt` has the same rows, and any TERMS."""
        self.signature, self.arity, self.contents = signature, signature.arity, contents
        self.untold, self.warnings = contents.untold, contents.warnings
        if not isinstance(table, StoredTable):
            names = [*(f"arg{at + 1}" for at in range(self.arity)), "status", "world_view"]
            table = pa.table(table.columns, names)
        self._table, self._new_spool = table, new_spool
        # An open file can still be read once the store has moved it, or removed it as a draft.
        self._spelt = pa.OSFile(str(spelt.path)) if isinstance(spelt, StoredTable) else spelt

    def table(self, views: int) -> AnyTable:
        """Returns its rows in each of so many world views."""
        if not views:
            return Relation.empty(self.contents.kinds).table()
        if views == 1:
            return self._table
        with self._new_spool(self._table.schema, ()) as spool:
            for view in range(1, views + 1):
                for piece in pieces_of(self._table):
                    spool.add(in_view(piece, view))
            return spool.finish()

    def first_names(self, _world_view: int, known: bool, most: int) -> tuple[int, list[str]]:
        """Returns how many rows have this status, and the names of the first."""
        total, names = self.contents.known if known else self.contents.possible, []
        pieces = self._with_status(known)
        while len(names) < min(most, total):
            names += self._names(next(pieces)[: most - len(names)])
        return total, names

    def names(self, known: bool) -> list[str]:
        """Returns the names of all rows with this status."""
        return [name for piece in self._with_status(known) for name in self._names(piece)]

    def _with_status(self, known: bool) -> Iterator[pa.Table]:
        status = "known" if known else "possible"
        if not isinstance(self._spelt, pa.OSFile):
            for piece in pieces_of(self._spelt):
                yield piece.filter(pc.equal(piece["status"], status))
            return
        file = pq.ParquetFile(self._spelt, read_dictionary=["status"])
        for group in range(file.num_row_groups):
            statuses = file.read_row_group(group, ["status"], use_threads=False)["status"]
            if pc.any(has_status := pc.equal(statuses, status)).as_py():
                yield file.read_row_group(group, use_threads=False).filter(has_status)

    def _names(self, piece: pa.Table) -> list[str]:
        if not len(piece):
            return []
        arguments = []
        for at, is_bare in enumerate(self.contents.are_bare):
            terms = piece[f"{TERMS}{at}"] if f"{TERMS}{at}" in piece.column_names else None
            arguments.append(terms_of_cells(piece[at], terms, is_bare).fill_null("_"))
        inside = pc.binary_join_element_wise(*arguments, ",")
        return pc.binary_join_element_wise(f"{self.signature.name}(", inside, ")", "").to_pylist()


class RowResults(NamedTuple):
    """What the row engine found. It is the same in every world view of the rest."""

    relations: Mapping[Signature, RowRelation]
    units: Mapping[tuple[Signature, int], Units]
    """As in a `GroundProgram`."""
    new_spool: NewSpool
    facts: Mapping[Any, Any] = {}
    """For each `Asked` that the rest of the program reads, its atoms as a `Lookup`."""
    byproducts: Sequence[tuple[Any, Sequence[Any]]] = ()
    """Each `Byproduct`, with what it found in the parts."""


def in_view(result: pa.Table, view: int) -> pa.Table:
    """Returns the same rows as those of this world view."""
    numbers = pa.array(np.full(len(result), view))
    return result.set_column(result.num_columns - 1, "world_view", numbers)


def terms_of_cells(column: Any, terms: Any, is_bare: bool) -> pa.Array:
    """Spells a result's cells as they stand in atoms, or as in `terms` where that has no null."""
    column = cells.plain(column)
    if spelling.is_moment(column.type):
        column, is_bare = spelling.moment_texts(column), False
    if not cells.is_text(column):
        column = spelling.decimal_texts(column)
    elif not is_bare:
        for sign, escaped in (("\\", "\\\\"), ('"', '\\"'), ("\n", "\\n")):
            column = pc.replace_substring(column, sign, escaped)
        column = pc.binary_join_element_wise('"', column, '"', "")
    return column if terms is None else pc.coalesce(cells.plain(terms), column)
