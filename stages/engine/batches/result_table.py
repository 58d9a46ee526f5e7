"""Collects a result's rows part by part, and gives the table that they make together.

Most results keep the types of their first rows and come in order, and are written only once. Any
other is spooled in *stretches* that are each of one type, and is converted and sorted at the end.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from ...tables.spool import Spool
from ...tables.stored import AnyTable, StoredTable, pieces_of
from ..answers.descriptions import description_of
from ..answers.result_rows import integer_array
from ..answers.row_results import TERMS, Contents, NewSpool, RowRelation
from ..answers.shown import loss_warning
from ..core.ground_program import Units
from ..core.names import Signature
from .column_types import Census, Layout
from .draft_columns import DraftColumn, converted
from .drafts import Draft, Kinds, sort_key
from .sorting import sorted_pieces

_STATUSES = pa.array(["possible", "known"])


class Heading(NamedTuple):
    """Says what a result is called. A large table could not be relabelled without a copy."""

    signature: Signature
    kinds: Kinds
    name: str
    columns: Sequence[str]
    units: Mapping[int, Units]
    """By position."""


class _Form(NamedTuple):
    layouts: tuple[Layout, ...]
    spelt: tuple[int, ...] = ()
    """The arguments that have a column of TERMS."""


class ResultTable:
    """As a context manager, it removes the file that it was writing unless it was finished."""

    def __init__(self, heading: Heading, new_spool: NewSpool, scratch: Callable[[], Path]) -> None:
        self._heading, self._new_spool, self._scratch = heading, new_spool, scratch
        self._censuses = [Census()] * heading.signature.arity
        self._form = _Form(self._layouts())
        self._stretches: list[tuple[_Form, AnyTable]] = []
        self._spool: Spool | None = None
        self._spools: list[Spool] = []
        self._coded: list[str] = []
        self._counts = [0, 0]
        self._last_row: list[Any] | None = None
        self._is_in_order = True
        self._ones = np.ones(0, np.int64)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_failure: object) -> None:
        for spool in self._spools:
            spool.discard()

    def _open(self, form: _Form) -> Spool:
        self._spools.append(self._new_spool(self._schema(form), self._coded))
        return self._spools[-1]

    def add(self, draft: Draft) -> None:
        pairs = zip(self._censuses, draft.columns, strict=True)
        self._censuses = [census.joined(column.census) for census, column in pairs]
        layouts = self._layouts()
        columns = list(map(converted, draft.columns, layouts))
        spelt = {*self._form.spelt, *(at for at, own in enumerate(columns) if own.terms)}
        form = _Form(layouts, tuple(sorted(spelt)))
        self._check_order(draft, columns, form)
        if self._spool and form != self._form:
            self._stretches.append((self._form, self._spool.finish()))
            self._spool = None
        if not self._spool:
            named = zip(self._heading.columns, columns, strict=True)
            self._coded = [name for name, own in named if pa.types.is_dictionary(own.cells.type)]
            self._spool, self._form = self._open(form), form
        codes = pa.Array.from_buffers(
            pa.int8(), len(draft.known), [None, pa.py_buffer(draft.known)]
        )
        statuses = pa.DictionaryArray.from_arrays(codes, _STATUSES, safe=False)
        self._spool.add(self._table(columns, statuses, form))
        known = int(np.count_nonzero(draft.known))
        self._counts = [self._counts[0] + len(draft.known) - known, self._counts[1] + known]

    def _layouts(self) -> tuple[Layout, ...]:
        return tuple(map(Census.layout, self._censuses, self._heading.kinds))

    def _check_order(self, draft: Draft, columns: list[DraftColumn], form: _Form) -> None:
        """Each draft is in order, unless its numbers have since been rounded or turned to text."""
        earlier = [[column.layout for column in draft.columns]]
        earlier += [list(self._form.layouts)] if self._spool else []
        pairs = (pair for own in earlier for pair in zip(own, form.layouts, strict=True))
        if any(_changes_order(old, new) for old, new in pairs):
            self._is_in_order = False
        if self._is_in_order:
            first, last = ([sort_key(own.cells[row]) for own in columns] for row in (0, -1))
            self._is_in_order = self._last_row is None or self._last_row <= first
            self._last_row = last

    def _schema(self, form: _Form) -> pa.Schema:
        fields = [*zip(self._heading.columns, (own.type for own in form.layouts), strict=True)]
        fields += [("status", pa.string()), ("world_view", pa.int64())]
        return pa.schema([*fields, *((f"{TERMS}{at}", pa.string()) for at in form.spelt)])

    def _table(self, columns: Sequence[DraftColumn], statuses: Any, form: _Form) -> pa.Table:
        if len(self._ones) < (count := len(statuses)):
            self._ones = np.ones(count, np.int64)
        arrays = [*(own.cells for own in columns), statuses, integer_array(self._ones[:count])]
        arrays += [columns[at].terms or pa.nulls(count, pa.string()) for at in form.spelt]
        return pa.Table.from_arrays(arrays, self._schema(form).names)

    def finish(self, progress: Callable[[int, int, str], None]) -> RowRelation:
        """`progress` is told of the rows that a second pass has written, of all, and how."""
        heading, form = self._heading, self._form
        untold = [at for at, census in enumerate(self._censuses) if "null" in census.sorts]
        schema = self._schema(_Form(form.layouts))
        description = description_of(heading.name, schema, heading.units, untold)
        metadata = description.attach(schema.empty_table()).schema.metadata if description else None
        if not self._spool:
            table = spelt = schema.with_metadata(metadata or {}).empty_table()
        elif self._is_in_order and not self._stretches and not form.spelt:
            table = spelt = self._spool.finish(metadata)
        else:
            self._stretches.append((form, self._spool.finish()))
            table, spelt = self._rewritten(metadata, progress)
        are_bare = [layout.is_bare for layout in form.layouts]
        losses = [(at, own.loss) for at, own in enumerate(form.layouts, 1) if own.loss]
        warnings = [loss_warning(heading.signature, *loss) for loss in losses]
        possible, known = self._counts
        contents = Contents(known, possible, heading.kinds, are_bare, untold, warnings)
        return RowRelation(heading.signature, table, spelt, contents, self._new_spool)

    def _rewritten(
        self, metadata: Any, progress: Callable[[int, int, str], None]
    ) -> tuple[AnyTable, AnyTable]:
        """Returns the table in its last types and in order, and then the same with its TERMS."""
        layouts, arity = self._form.layouts, self._heading.signature.arity
        changed = (
            at
            for form, _ in self._stretches
            for at, (old, new) in enumerate(zip(form.layouts, layouts, strict=True))
            if old != new and (new.loss or (new.type == pa.string() and not new.is_bare))
        )
        form = _Form(layouts, tuple(sorted({*self._form.spelt, *changed})))
        pieces: Iterable[pa.Table] = self._pieces(form)
        stored = [table for _, table in self._stretches if isinstance(table, StoredTable)]
        if not self._is_in_order:
            folder = self._scratch() if stored else None
            keys = [*range(arity), *range(arity + 2, arity + 2 + len(form.spelt))]
            pieces = sorted_pieces(pieces, self._schema(form), keys, folder)
        public = self._open(_Form(layouts))
        spelt = self._open(form) if form.spelt else None
        for piece in pieces:
            progress(public.num_rows, sum(self._counts), "put in order")
            public.add(piece.select(range(arity + 2)))
            if spelt:
                spelt.add(piece)
        for table in stored:
            table.path.unlink()
        table = public.finish(metadata)
        return table, spelt.finish() if spelt else table

    def _pieces(self, form: _Form) -> Iterator[pa.Table]:
        for own, table in self._stretches:
            for piece in pieces_of(table):
                arrays = [column.combine_chunks() for column in piece.columns]
                arity = len(own.layouts)
                terms = dict(zip(own.spelt, arrays[arity + 2 :], strict=True))
                columns = [
                    converted(DraftColumn(arrays[at], Census(), old, terms.get(at)), new)
                    for at, (old, new) in enumerate(zip(own.layouts, form.layouts, strict=True))
                ]
                yield self._table(columns, arrays[arity], form)


def _changes_order(old: Layout, new: Layout) -> bool:
    if old.type == pa.string() or old == new:
        return False
    return new.type == pa.string() or bool(new.loss)
