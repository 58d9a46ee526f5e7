"""Builds the table `decisive_blanks` for a solve that the row engine has a part in.

Each part gives the rows for its own units: from the chain where that can tell, and otherwise from
the general engine's answer for just those units. The rest of the program adds its own at the end.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ...schemas.settings.solve import DECISIVE_BLANKS
from ..engine.answers.answer import Answer
from ..engine.answers.row_results import terms_of_cells
from ..engine.batches.blocks import Strings
from ..engine.batches.byproducts import Byproduct, DecidedUnits
from ..engine.batches.deciding_blanks import Decisive, Dependence, Positions
from ..engine.batches.draft_columns import draft_column
from ..engine.batches.unit_values import UnitValues
from ..engine.core.alike import groups_of
from ..engine.core.names import Constant, Signature
from ..engine.core.observer import Observer
from ..engine.core.table_facts import Mask
from ..engine.division import Division
from ..engine.language.values import spell
from ..engine.rows.circuit import Cell, Gate
from ..engine.rows.policy import Atom, Policy
from ..engine.solving.views import Deadline
from ..tables.cells import pc
from ..tables.stored import AnyTable, in_memory
from .decisive_blanks import SCHEMA, found_by_search, in_order, places

_PLACE = ["world_view", "table_name", "column_name", "source_row"]


class DecisiveUnits(Byproduct):
    """Finds the decisive blanks of each part, as some pieces of the table."""

    def __init__(self, division: Division, tables: Mapping[str, AnyTable]) -> None:
        """`tables` are read for the rest of the program, and are not sent to another process."""
        self._division, self._tables = division, tables
        self._dependences: dict[int, Dependence] = {}
        self._found: dict[int, list[Decisive]] = {}
        """For each bucket that has been decided and not yet finished."""

    def __reduce__(self) -> tuple[Any, ...]:
        return DecisiveUnits, (self._division, {})

    def _dependence(self, policy: Policy) -> Dependence:
        if id(policy) not in self._dependences:
            self._dependences[id(policy)] = Dependence(policy, self._division.shown)
        return self._dependences[id(policy)]

    def gates(self, policy: Policy) -> Sequence[Gate]:
        return list(self._dependence(policy).braced.values())

    def needs_general(self, bucket: DecidedUnits) -> Mask:
        self._found[id(bucket.prepared)], for_general = self._dependence(bucket.policy).find(bucket)
        return for_general

    def of_units(self, bucket: DecidedUnits, blocks: object) -> list[pa.Table]:
        atoms, pieces = self._dependence(bucket.policy).atoms, []
        held = bucket.prepared.reader.held
        values = UnitValues(bucket.policy, self._division.ranged, bucket.outcomes.of, held)
        for unknown, *columns in self._found.pop(id(bucket.prepared)):
            units, answers, examples = (own[~bucket.for_general[columns[0]]] for own in columns)
            slots = bucket.units.rows[unknown.table]
            rows = units if slots is None else slots[unknown.slot][units]
            column = unknown.column if isinstance(unknown, Cell) else None
            for example, own in groups_of(examples):
                place = places(unknown.table, bucket.units.tables[unknown.table], column, rows[own])
                names = _names(*atoms[example], values, units[own])
                ones = np.ones(len(own), np.int64)
                pieces.append(
                    pa.table([*place, answers[own], names, ones == 1, ones], SCHEMA.names)
                )
        return pieces

    def of_aside(
        self, answer: Answer, tables: Mapping[str, pa.Table], observer: Observer, deadline: Deadline
    ) -> list[pa.Table]:
        return list(found_by_search(answer, tables, observer, deadline))

    def tables(
        self, findings: Sequence[Any], answer: Answer, observer: Observer, deadline: Deadline
    ) -> dict[str, pa.Table]:
        pieces = sorted((own for some in findings for own in some if len(own)), key=self._turn)
        views = range(1, len(answer.world_views) + 1)
        pieces = [_in_view(piece, view) for view in views for piece in pieces]
        if of_rest := [own for own in self._of_rest(answer, observer, deadline) if len(own)]:
            pieces = [_added_up([*pieces, *of_rest])]
        return {DECISIVE_BLANKS: in_order(pieces, observer)}

    def _turn(self, piece: pa.Table) -> tuple[bool, int]:
        """Orders a row's blanks as the general engine does: the row, listed cells, then ranges."""
        own = piece["table_name"][0].as_py(), piece["column_name"][0].as_py()
        feeds = self._division.locality.feeds.values()
        columns = [(feed.table, feed.columns[-1].name) for feed in feeds]
        return own in self._division.ranged, columns.index(own) if own in columns else -1

    def _of_rest(
        self, answer: Answer, observer: Observer, deadline: Deadline
    ) -> Iterator[pa.Table]:
        ground = answer.ground
        names = {blanks.facts.table for blanks in ground.blanks}
        names.update(own.column.table for own in (ground.exact.ranges if ground.exact else ()))
        if tables := {name: in_memory(self._tables[name]) for name in names}:
            yield from found_by_search(answer, tables, observer, deadline)


def _names(signature: Signature, atom: Atom, values: UnitValues, units: Positions) -> pa.Array:
    """Spells one atom in each of some units."""
    arguments: list[Any] = []
    for value in atom.arguments:
        if isinstance(value, Constant):
            arguments.append(pa.repeat(spell(value), len(units)))
        elif isinstance(found := values.of(value, units).values, Strings):
            arguments.append(terms_of_cells(found.array, None, found.is_bare))
        else:
            column = draft_column(found, len(units), None)
            arguments.append(terms_of_cells(column.cells, column.terms, True))
    if not arguments:
        return pa.repeat(signature.name, len(units))
    inside = pc.binary_join_element_wise(*arguments, ",")
    return pc.binary_join_element_wise(f"{signature.name}(", inside, ")", "")


def _in_view(piece: pa.Table, view: int) -> pa.Table:
    return piece.set_column(len(SCHEMA) - 1, "world_view", pa.array(np.full(len(piece), view)))


def _added_up(pieces: Sequence[pa.Table]) -> pa.Table:
    """Makes one row of those for a blank that both engines' answers depend on."""
    ways = {"key": "first", "source": "first", "answers": "sum", "example": "first", "exact": "all"}
    groups = pa.concat_tables(pieces).group_by(_PLACE, use_threads=False)
    found = groups.aggregate(list(ways.items()))  # pyright: ignore[reportArgumentType]
    names = [f"{name}_{ways[name]}" if name in ways else name for name in SCHEMA.names]
    return found.select(names).rename_columns(SCHEMA.names)
