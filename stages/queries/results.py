"""Turns the atoms that a view's predicate shows into a table with the view's own columns."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

import pyarrow as pa

from ...schemas.errors import InputError
from ..engine.answers.answer import Answer
from ..engine.core.names import Signature
from ..engine.language.places import Place
from ..engine.language.sql.expressions import Field
from ..tables.cells import pc
from ..tables.description import Description
from ..tables.spool import Spool
from ..tables.stored import AnyTable, StoredTable, pieces_of
from .data import Data

_TYPES = {
    "integer": pa.int64(),
    "decimal": pa.decimal128(38, 1),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us"),
    "text": pa.string(),
    "boolean": pa.bool_(),
}


class Spellings(NamedTuple):
    """The texts that rules have for values of another type, and beside each its value."""

    texts: pa.Array
    values: pa.Array


class Slot(NamedTuple):
    """Says which arguments of a shown atom hold one field. They count from 0.

    A boolean is "true" or "false". Where the flag is 1 the field is null, and the value is
    `lowering.rows.filler` of its kind. Otherwise the flag is 0.
    """

    value: int
    flag: int | None = None
    may_be_untold: bool = False
    """Whether a null may also be a value that rests on a range or an open domain."""
    spellings: Spellings | None = None


class PublishedView(NamedTuple):
    """A view's result. Each of its rows is one atom of `signature`, and has that atom's status."""

    name: str
    place: Place
    fields: tuple[Field, ...]
    signature: Signature | None
    slots: tuple[Slot, ...] = ()
    certain: pa.Table | None = None
    """Its distinct rows, if no unknown reaches it and so it has no predicate."""

    @property
    def argument_names(self) -> list[str]:
        """For the engine's table. Without flags, that can then be published as it is."""
        if any(slot.flag is not None for slot in self.slots):
            return []
        return [field.name for field in self.fields]


class Compiled(Protocol):
    """What is needed of a `Program`."""

    @property
    def views(self) -> Sequence[PublishedView]: ...
    @property
    def faults(self) -> Mapping[Signature, str]: ...
    @property
    def data(self) -> Data: ...


def view_tables(program: Compiled, answer: Answer) -> dict[str, AnyTable]:
    """Returns each view's table by name. It ends with the columns `status` and `world_view`."""
    for signature, message in program.faults.items():
        if len(answer.tables[answer.table_names[signature]]):
            raise InputError(message)
    tables: dict[str, AnyTable] = {}
    for view in program.views:
        if view.signature is None:
            tables[view.name] = _known(view, len(answer.world_views))
            continue
        atoms = answer.tables[answer.table_names[view.signature]]
        if not isinstance(atoms, StoredTable):
            tables[view.name] = decoded(view, atoms)
        elif decoded(view, atoms.schema.empty_table()).schema == atoms.schema:
            tables[view.name] = atoms
        else:
            with Spool(program.data.observer.scratch) as spool:
                for piece in pieces_of(atoms, atoms.column_names):
                    spool.add(decoded(view, piece))
                tables[view.name] = spool.finish(None)
    return tables


def _known(view: PublishedView, world_views: int) -> pa.Table:
    assert view.certain is not None
    columns = list(map(typed, view.certain.columns, view.fields))
    rows = pa.table(columns, [field.name for field in view.fields])
    rows = rows.append_column("status", pa.repeat("known", len(rows)))
    numbered = (
        rows.append_column("world_view", pa.repeat(number, len(rows)))
        for number in range(1, max(world_views, 1) + 1)
    )
    untold = [view.fields[slot.value].name for slot in view.slots if slot.may_be_untold]
    return _with_untold(view, pa.concat_tables(numbered).slice(0, len(rows) * world_views), untold)


def decoded(view: PublishedView, atoms: pa.Table) -> pa.Table:
    """`atoms` has a column for each argument. Any after those are kept."""
    assert view.signature
    columns = []
    for field, slot in zip(view.fields, view.slots, strict=True):
        cells = typed(atoms[slot.value], field)
        if slot.flag is not None and len(atoms):
            cells = pc.if_else(pc.equal(atoms[slot.flag], 0), cells, pa.scalar(None, cells.type))
        if slot.spellings:
            found = pc.index_in(cells.cast(pa.string()), slot.spellings.texts, skip_nulls=True)
            # A text from a domain has no such value.
            is_whole = found.null_count == cells.null_count
            cells = slot.spellings.values.take(found) if is_whole else cells
        columns.append(cells)
    arity, names = view.signature.arity, [field.name for field in view.fields]
    table = pa.table([*columns, *atoms.columns[arity:]], [*names, *atoms.column_names[arity:]])
    # The engine itself gives a null for what other rules have derived from a range.
    slots = zip(names, view.slots, strict=True)
    untold = [name for name, slot in slots if slot.may_be_untold or atoms[slot.value].null_count]
    return _with_untold(view, table, untold)


def _with_untold(view: PublishedView, table: pa.Table, untold: list[str]) -> pa.Table:
    return Description(f"the view `{view.name}`", untold=untold).attach(table) if untold else table


def typed(cells: pa.ChunkedArray, field: Field) -> pa.ChunkedArray:
    """The engine's types follow the values, which may all be whole, or all be midnights."""
    kind, wanted = field.type.kind, _TYPES.get(field.type.kind, cells.type)
    is_fractional = pa.types.is_decimal(cells.type) or pa.types.is_floating(cells.type)
    if cells.type == wanted or (kind == "decimal" and is_fractional):
        return cells
    if not len(cells):
        return pa.chunked_array([], wanted)
    try:
        return cells.cast(wanted)
    except pa.ArrowInvalid:  # A number that is too large for its type stays as the engine has it.
        return cells
