"""Gives a view the predicate that is shown, and the one that other rules read."""

import pyarrow as pa

from ...engine.core.names import Signature
from ...engine.language.places import Place
from ...engine.language.sql import relations as r
from ...engine.language.sql.expressions import Kind, Read
from ...engine.language.sql.walking import walk
from ...engine.language.tree import Function, Literal, Term
from ...tables.cells import is_text, plain
from ..glossary import INTERNAL, Argument, Gloss
from ..reach import Reach
from ..results import PublishedView, Slot
from .lowering import Lowering
from .rows import Cell, Rows, meanings_of
from .sets import cells_of
from .writer import Case

# Each value that may be null doubles the atoms that a row may have. Past this many, the flags of a
# table's columns are worked out beforehand, though that means holding those columns.
_MOST_FLAGGED = 4


def _branches(lowering: Lowering, relation: r.Relation) -> list[Rows]:
    """Returns relations that together have its rows, so that a union needs no predicate."""
    match relation:
        case r.UnionAll():
            found = [(rows, own) for own in relation.inputs for rows in _branches(lowering, own)]
            return [rows.with_cells(relation.fields, cells_of(rows, own)) for rows, own in found]
        case r.Project() | r.Group(keys=(_, *_), totals=()):
            return [
                lowering.projected(relation, rows) for rows in _branches(lowering, relation.input)
            ]
    return [lowering.rows(relation, Rows(), as_set=True)]


def _is_plain_data(lowering: Lowering, relation: r.Relation) -> bool:
    """Whether it only selects certain columns, which then need not pass through the engine."""
    for node in walk(relation):
        if not isinstance(node, r.Project | r.Use | r.Scan | Read):
            return False
    return Reach(lowering.data).relation(relation).is_certain


def _distinct(lowering: Lowering, view: r.View) -> pa.Table:
    from ..certain.running import run, run_sql  # DuckDB is slow to import.

    rows = run(view.relation, lowering.data)
    rows = rows.rename_columns([f"c{at}" for at in range(rows.num_columns)])
    return run_sql("select distinct * from found order by all", {"found": rows}, lowering.data)


def _stored_flags(lowering: Lowering, cell: Cell, kind: Kind, is_wide: bool) -> Case | None:
    """For a column with nulls and no unknown, returns its flag and value as derived columns.

    Uncertain rows get them too. Each might otherwise seem to have a null, and so to merge with all.
    """
    match cell.parts:
        case (Literal(Function(name, (*key, value))),) if value == cell.term:
            table, column = lowering.columns.get(name, (None, None))
        case _:
            return None
    if not table or not column or column.has_unknowns or not cell.may_be_null:
        return None
    if lowering.writer.is_plain or not (is_wide or table.has_uncertain_rows):
        return None
    cells = plain(column.cells)
    if kind == "other" or pa.types.is_null(cells.type) or (kind == "text") != is_text(cells):
        return None
    # In every type, the filler's bytes are all zero.
    zeros = [pa.py_buffer(bytes(32))] * (cells.type.num_buffers - 1)
    fill = pa.Array.from_buffers(cells.type, 1, [None, *zeros])[0]
    both = lowering.writer.variable("null"), lowering.writer.variable(column.name)
    stored = cells.is_null().cast(pa.int8()), cells.fill_null(fill)
    added = (
        table.add_column(column.name, own, origin=column.origin or column.name) for own in stored
    )
    atoms = zip(added, both, strict=True)
    return both, tuple(Literal(Function(own.predicate, (*key, term))) for own, term in atoms)


def _as_published(lowering: Lowering, rows: Rows, cell: Cell, place: Place) -> Cell:
    """A value that is untold in one outcome that has its row is null in all, and so is one row."""
    writer, told = lowering.writer, cell.told
    if told is None:
        return cell
    is_direct = all(isinstance(p, Literal) and p.atom.name in lowering.columns for p in told.parts)
    if is_direct or writer.is_certain(told.parts) or not all(key.is_told for key in rows.keys):
        return told
    is_untold = rows.body + cell.exists + writer.neither(rows, [told.exists], place)
    match writer.about(rows, Gloss("step", place, "", ()), [((), is_untold)], keys=rows.keys):
        case (Literal(atom),):
            may_be = Literal.subjective(0, "m", [], atom)
            ever = writer.define(
                Gloss("step", place, "", meanings_of(rows.keys)),
                atom.arguments,
                [(atom.arguments, (may_be,))],
            )
            return told.given(writer.neither(rows, [ever], place))
    return told


def publish(lowering: Lowering, view: r.View) -> PublishedView:
    """Equal rows are one atom, which has their status."""
    writer, fields, place = lowering.writer, view.relation.fields, view.relation.place
    if not writer.is_plain and _is_plain_data(lowering, view.relation):
        return PublishedView(view.name, view.place, fields, None, (), _distinct(lowering, view))
    branches = _branches(lowering, view.relation)
    slots, meanings = list[Slot](), list[Argument]()
    for field in fields:
        cells = [rows.cells[field] for rows in branches]
        has_flag = any(cell.published.may_be_null for cell in cells)
        flag = len(meanings) if has_flag else None
        meanings += [INTERNAL] * has_flag + [Argument("value", field.name)]
        spellings = lowering.other_types.spellings(field.type.name)
        slots.append(Slot(len(meanings) - 1, flag, any(cell.told for cell in cells), spellings))
    is_wide = sum(slot.flag is not None for slot in slots) > _MOST_FLAGGED
    name = writer.declare(Gloss("result", view.place, view.name, tuple(meanings)))
    for rows in branches:
        head, body = list[Term](), rows.body
        for field, slot in zip(fields, slots, strict=True):
            cell, kind = _as_published(lowering, rows, rows.cells[field], place), field.type.kind
            stored = _stored_flags(lowering, cell, kind, is_wide)
            both, parts = stored or writer.flagged(rows, cell, kind, place)
            head, body = [*head, *both[slot.flag is None :]], body + parts
        writer.add(name, (tuple(head), body), place)
    return PublishedView(view.name, view.place, fields, Signature(name, len(meanings)), (*slots,))


def export(lowering: Lowering, relation: r.Relation, place: Place, name: str = "") -> Signature:
    """Defines a predicate with an argument for each field, which has the value itself.

    A row with a NULL gives no atom, as in a table that rules read by row.
    """
    writer, fields = lowering.writer, relation.fields
    gloss = Gloss("row", place, name, tuple(Argument("value", field.name) for field in fields))
    name = writer.declare(gloss, name)
    for rows in _branches(lowering, relation):
        cells = cells_of(rows, relation)
        body = rows.body + tuple(part for cell in cells for part in cell.parts)
        writer.add(name, (tuple(cell.term for cell in cells), body), relation.place)
    return Signature(name, len(fields))
