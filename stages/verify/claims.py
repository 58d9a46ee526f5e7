"""Reads what a run claims from its result tables, in a form that clingo's atoms can take too."""

import functools
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from fractions import Fraction
from typing import NamedTuple, Self

import pyarrow as pa
from clingo import Symbol, SymbolType

from ..engine.core.names import HIDDEN, Signature, atom_text
from ..store.stored_files import StoredFile
from ..tables.cells import pc
from .arithmetic import PLACES, moment_written, rounded, written
from .program_text import SpeltOut
from .reduct import KNOWN, POSSIBLE
from .sampling import Sample
from .values import BLANK, NEAR, NUMBER

_ENDING = ["status", "world_view"]

Cell = str | None
"""None is a null, which stands for a value that rests on a blank."""


class PartlyBlank(str):
    """A cell that is a compound term, with `_` for a value that rests on a blank."""


class Digits(str):
    """A cell that is a number, with that number in full."""

    exact: Fraction

    @classmethod
    def of(cls, number: Fraction, is_rounded: bool) -> Self:
        cell = cls(written(rounded(number, PLACES) if is_rounded else number))
        cell.exact = number
        return cell


class Row(NamedTuple):
    """A result row. It shows the string "a" and the constant a alike, so atoms can share it."""

    table: str
    cells: tuple[Cell, ...]

    def __str__(self) -> str:
        return atom_text(self.table, ["_" if cell is None else cell for cell in self.cells])


Statuses = dict[Row, list[str]]


class Claims:
    """A run's result tables, cut down to the sample if there is one. They are read on demand."""

    def __init__(self, results: Mapping[str, StoredFile], sample: Sample | None) -> None:
        self._types = {name: file.schema().types for name, file in results.items()}
        self._arities = {name: len(types) - 2 for name, types in self._types.items()}
        self._keys: dict[str, tuple[int, set[str]]] = {}
        self.left_out: list[str] = []
        if sample:
            self.left_out = sorted(results.keys() & set(map(self._table_of, sample.left_out)))
            for keyed, (at, keys) in sample.positions.items():
                self._keys[self._table_of(keyed)] = at, set(keys.to_pylist())
        self._files = {name: file for name, file in results.items() if name not in self.left_out}

    @functools.cached_property
    def _drawn(self) -> dict[str, pa.Table]:
        """The rows of the sample's keys, in each result that has a key."""
        found = {}
        for name in self._files.keys() & self._keys.keys():
            file, (at, keys) = self._files[name], self._keys[name]
            wanted = pa.array(keys, pa.string())
            drawn = (some.filter(pc.is_in(texts_of(some[at]), wanted)) for some in file.pieces())
            found[name] = pa.concat_tables([file.schema().empty_table(), *drawn])
        return found

    @functools.cached_property
    def _tables(self) -> dict[str, pa.Table]:
        drawn = self._drawn
        return {n: drawn[n] if n in drawn else file.read() for n, file in self._files.items()}

    @property
    def rows(self) -> int:
        drawn = self._drawn
        return sum(
            len(drawn[n]) if n in drawn else file.count_rows() for n, file in self._files.items()
        )

    def _table_of(self, signature: Signature) -> str:
        name = signature.name.replace("-", "neg_") or "term"
        return name if self._arities.get(name) == signature.arity else f"{name}_{signature.arity}"

    def rows_of(self, shown: Mapping[Symbol, int]) -> dict[Row, list[int]]:
        atoms = defaultdict[Row, list[int]](list)
        for symbol, atom in shown.items():
            row = self._row(symbol)
            at, keys = self._keys.get(row.table, (None, ()))
            if row.table not in self.left_out and (at is None or row.cells[at] in keys):
                atoms[row].append(atom)
        return atoms

    def _row(self, symbol: Symbol) -> Row:
        name, arguments = "", [symbol]
        if symbol.type == SymbolType.Function and (symbol.name or symbol.positive):
            name, arguments = "-" * symbol.negative + symbol.name, symbol.arguments
        if name in (NUMBER, NEAR, BLANK):
            name, arguments = "", [symbol]
        table = self._table_of(Signature(name, len(arguments)))
        types = self._types.get(table, ())
        types = types if len(types) == len(arguments) + 2 else [pa.null()] * len(arguments)
        return Row(table, tuple(map(_cell, arguments, types)))

    def spelt_out(self, shown: Iterable[Symbol], rows: Collection[Row]) -> dict[Symbol, SpeltOut]:
        """Finds the stored rows that have a value where clingo's match rests on a blank.

        Such a row can be right: `@min(X, 0)` is 0 if the blank is never negative.
        """
        nulls = defaultdict[str, set[tuple[bool, ...]]](set)
        for row in (row for row in rows if None in row.cells):
            nulls[row.table].add(tuple(cell is None for cell in row.cells))
        found: dict[Row, SpeltOut] = {}
        for name in nulls.keys() & self._tables.keys():
            table = self._tables[name].filter(pc.not_equal(self._tables[name]["status"], "no"))
            columns = (texts_of(column).to_pylist() for column in table.columns[:-2])
            stored = dict.fromkeys(Row(name, cells) for cells in zip(*columns, strict=True))
            for row in stored:
                for mask in nulls[name]:
                    pairs = zip(mask, row.cells, strict=False)
                    null_row = Row(name, tuple(None if is_null else x for is_null, x in pairs))
                    has_null_row = null_row in stored
                    if null_row in rows and not (has_null_row and row in rows):
                        found.setdefault(null_row, SpeltOut([], has_null_row)).rows.append(
                            row.cells
                        )
        return {x: found[row] for x in shown if found and (row := self._row(x)) in found}

    def of_view(self, number: int) -> Statuses:
        statuses = defaultdict[Row, list[str]](list)
        for name, table in self._tables.items():
            own = table.filter(pc.equal(table["world_view"], number))
            columns = [texts_of(column).to_pylist() for column in own.columns[:-2]]
            for status, *cells in zip(own["status"].to_pylist(), *columns, strict=True):
                if status != "no":
                    statuses[Row(name, tuple(cells))].append(status)
        return {row: sorted(found) for row, found in statuses.items()}


def texts_of(column: pa.ChunkedArray) -> pa.ChunkedArray | pa.Array:
    """Spells each cell of a result as a value is spelt, with no zeros at the end."""
    if pa.types.is_decimal(column.type):
        spell = lambda cell: written(Fraction(cell))  # noqa: E731
    elif pa.types.is_timestamp(column.type):
        spell = moment_written
    else:
        return column.cast(pa.string())
    distinct = pc.unique(column)
    texts = [None if cell is None else spell(cell) for cell in distinct.to_pylist()]
    return pa.array(texts, pa.string()).take(pc.index_in(column, distinct))


def _cell(symbol: Symbol, column: pa.DataType) -> Cell:
    if (kind := symbol.type) == SymbolType.Number:
        return str(symbol.number)
    if kind == SymbolType.String:
        return symbol.string
    if symbol.match(NUMBER, 1):
        # A column whose numbers would need too many digits has them all rounded.
        is_rounded = pa.types.is_decimal(column) and column.scale == PLACES
        return Digits.of(Fraction(symbol.arguments[0].string), is_rounded)
    if symbol.match(NEAR, 1):
        return Digits.of(Fraction(symbol.arguments[0].string), True)
    if BLANK not in str(symbol):
        return _term_text(symbol)
    return None if symbol.match(BLANK, 0) else PartlyBlank(_term_text(symbol))


def _term_text(symbol: Symbol) -> str:
    if HIDDEN not in (text := str(symbol)) or symbol.type != SymbolType.Function:
        return text
    name, arguments = symbol.name, symbol.arguments
    if name in (NUMBER, NEAR, BLANK):
        return Digits.of(Fraction(arguments[0].string), name == NEAR) if arguments else "_"
    inside = ",".join(map(_term_text, arguments)) + "," * (not name and len(arguments) == 1)
    return "-" * symbol.negative + (f"{name}({inside})" if arguments else name)


def faults_of_form(results: Mapping[str, StoredFile], world_views: int) -> Iterator[str]:
    for name, file in results.items():
        schema = file.schema()
        if schema.names[-2:] != _ENDING or not pa.types.is_integer(schema.types[-1]):
            yield f"`{name}` does not end in the columns `status` and `world_view`"
            continue
        statuses, numbers = set[str](), dict[int | None, None]()
        for some in file.pieces(_ENDING):
            statuses.update(pc.unique(some["status"]).to_pylist())
            numbers |= dict.fromkeys(pc.unique(some["world_view"]).to_pylist())
        for status in statuses - {KNOWN, POSSIBLE, "no"}:
            yield f"`{name}` has the status `{status}`"
        if odd := [n for n in numbers if n is None or not 1 <= n <= world_views]:
            yield f"`{name}` has rows of world view {odd[0]}, and the run found {world_views}"
