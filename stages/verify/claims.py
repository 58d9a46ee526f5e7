"""Reads what a run claims from its result tables, in a form that clingo's atoms can take too."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import pyarrow as pa
from clingo import Symbol, SymbolType

from ..engine.core.names import WIDE_INTEGER, Signature, atom_text
from ..tables.cells import pc
from .reduct import KNOWN, POSSIBLE
from .sampling import Sample

_WIDE = re.compile(rf'{WIDE_INTEGER}\("(-?\d+)"\)')


class Row(NamedTuple):
    """A result row. It shows the string "a" and the constant a alike, so atoms can share it."""

    table: str
    cells: tuple[str, ...]

    def __str__(self) -> str:
        return atom_text(self.table, list(self.cells))


Statuses = dict[Row, list[str]]


class Claims:
    """A run's result tables, cut down to the sample if there is one."""

    def __init__(self, results: Mapping[str, pa.Table], sample: Sample | None) -> None:
        self._arities = {name: table.num_columns - 2 for name, table in results.items()}
        self._tables, self._positions, self._keys = dict(results), {}, set()
        self.left_out: list[str] = []
        if sample:
            self.left_out = sorted(results.keys() & set(map(self._table_of, sample.left_out)))
            self._positions = {self._table_of(keyed): at for keyed, at in sample.positions.items()}
            self._keys = set(sample.keys.to_pylist())
            self._tables = {name: results[name] for name in results if name not in self.left_out}
            for name in self._tables.keys() & self._positions.keys():
                keys = results[name][self._positions[name]].cast(pa.string())
                self._tables[name] = results[name].filter(pc.is_in(keys, sample.keys))

    @property
    def rows(self) -> int:
        return sum(map(len, self._tables.values()))

    def _table_of(self, signature: Signature) -> str:
        name = signature.name.replace("-", "neg_") or "term"
        return name if self._arities.get(name) == signature.arity else f"{name}_{signature.arity}"

    def rows_of(self, shown: Mapping[Symbol, int]) -> dict[Row, list[int]]:
        atoms = defaultdict[Row, list[int]](list)
        for symbol, atom in shown.items():
            name, arguments = "", [symbol]
            if symbol.type == SymbolType.Function and (symbol.name or symbol.positive):
                name, arguments = "-" * symbol.negative + symbol.name, symbol.arguments
            if name == WIDE_INTEGER:
                name, arguments = "", [symbol]
            row = Row(self._table_of(Signature(name, len(arguments))), tuple(map(_cell, arguments)))
            at = self._positions.get(row.table)
            if row.table not in self.left_out and (at is None or row.cells[at] in self._keys):
                atoms[row].append(atom)
        return atoms

    def of_view(self, number: int) -> Statuses:
        statuses = defaultdict[Row, list[str]](list)
        for name, table in self._tables.items():
            own = table.filter(pc.equal(table["world_view"], number))
            columns = [c.cast(pa.string()).fill_null("null").to_pylist() for c in own.columns[:-2]]
            for status, *cells in zip(own["status"].to_pylist(), *columns, strict=True):
                if status != "no":
                    statuses[Row(name, tuple(cells))].append(status)
        return {row: sorted(found) for row, found in statuses.items()}


def _cell(symbol: Symbol) -> str:
    return symbol.string if symbol.type == SymbolType.String else _WIDE.sub(r"\1", str(symbol))


def faults_of_form(results: Mapping[str, pa.Table], world_views: int) -> Iterator[str]:
    for name, table in results.items():
        has_ending = table.column_names[-2:] == ["status", "world_view"]
        if not has_ending or not pa.types.is_integer(table["world_view"].type):
            yield f"`{name}` does not end in the columns `status` and `world_view`"
            continue
        for status in set(pc.unique(table["status"]).to_pylist()) - {KNOWN, POSSIBLE, "no"}:
            yield f"`{name}` has the status `{status}`"
        numbers = pc.unique(table["world_view"]).to_pylist()
        if odd := [n for n in numbers if n is None or not 1 <= n <= world_views]:
            yield f"`{name}` has rows of world view {odd[0]}, and the run found {world_views}"
