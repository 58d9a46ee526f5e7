"""Puts the table `decisive_blanks` in the words of the queries."""

import re
from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from ...engine.language.constants import read_value
from ...queries.keyed_tables import KeyedTable
from ...queries.program import Program
from ...queries.results import PublishedView
from ...queries.spelling import arguments_as_row
from ...tables.cells import pc
from ...tables.stored import in_memory
from ..decisive_blanks import SCHEMA, places

_ARGUMENT = re.compile(r'"(?:[^"\\]|\\.)*"|[^,]+')
_BLANK = ["world_view", "table_name", "source_row", "column_name"]


def in_query_terms(blanks: pa.Table, program: Program) -> pa.Table:
    """`blanks` is what the engine found for the program's rules, compiled with no shortcut."""
    tables = {table.predicate: table for table in program.data.values()}
    pieces = [SCHEMA.empty_table()]
    for name in pc.unique(blanks["table_name"]).to_pylist():
        own = blanks.filter(pc.field("table_name") == name)
        pieces.append(_of_table(own, tables[name]) if name in tables else own)
    order = [("world_view", "ascending"), ("answers", "descending")]
    order += [(name, "ascending") for name in ("table_name", "source_row")]
    found = pa.concat_tables(pieces).sort_by(order)  # pyright: ignore[reportArgumentType]
    # A column under LIKE has a second blank beside it. Only the one with more answers is kept.
    numbered = found.select(_BLANK).append_column("at", pa.arange(0, len(found)))
    firsts = numbered.group_by(_BLANK).aggregate([("at", "min")])["at_min"]
    found = found.take(np.sort(firsts.to_numpy()))
    views = {view.signature.name: view for view in program.views if view.signature}
    atoms = pc.unique(found["example"])
    rows = pa.array([_as_row(atom, views) for atom in atoms.to_pylist()], pa.string())
    return _with(found, "example", rows.take(pc.index_in(found["example"], atoms)))


def _with(table: pa.Table, name: str, cells: pa.Array | pa.ChunkedArray) -> pa.Table:
    return table.set_column(table.column_names.index(name), name, cells)


def _of_table(blanks: pa.Table, table: KeyedTable) -> pa.Table:
    blanks = _with(blanks, "table_name", pa.repeat(table.name, len(blanks)))
    if table.key[0] not in table.column_names:  # its key is the row's position
        rows = blanks["key"].cast(pa.int64()).to_numpy()
        blanks = _with(blanks, "key", places(table.name, in_memory(table.given), None, rows)[1])
    names = pa.array([column.name for column in table.columns])
    origins = pa.array([column.origin or column.name for column in table.columns])
    return _with(blanks, "column_name", origins.take(pc.index_in(blanks["column_name"], names)))


def _as_row(atom: str, views: Mapping[str, PublishedView]) -> str:
    name, _, inside = atom.partition("(")
    if name not in views:
        return atom
    terms = _ARGUMENT.findall(inside[:-1])
    cells = [str(read_value(term)) if term.startswith('"') else term for term in terms]
    return arguments_as_row(views[name], cells)
