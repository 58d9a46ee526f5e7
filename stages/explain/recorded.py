"""Looks atoms up in a run's result tables, to check explanations and tell world views apart."""

import functools
from fractions import Fraction
from typing import Any

import pyarrow as pa

from ..engine.answers.answer import table_names
from ..engine.core.formulas import Formula
from ..engine.core.names import HIDDEN, Constant, Signature
from ..engine.core.numbers import PLACES, places_of, simplest
from ..engine.language.constants import read_value
from ..engine.language.tree import SHOWN, Function, Operation, Variable
from ..engine.language.values import UNTOLD, Atom, Value, signature_of, spell
from ..store.solves import StoredSolve
from ..tables.spelling import decimal_texts, is_moment, moment_texts
from .conditions import blanks_of
from .demand import Demand
from .lookup import Cells
from .pieces import Layout, Pieces


class Recorded:
    """The stored results of one solve. Each piece of a column is read when it is asked for."""

    def __init__(self, solve: StoredSolve, demand: Demand) -> None:
        self._solve = solve
        self._demand = demand
        self._headers = functools.cache(lambda name: solve.results[name].headers())
        self._layout = functools.cache(self._layout_of)
        self._form = functools.cache(self._form_of)
        self._column = functools.cache(self._pieces)
        sources = solve.sources()
        self._has_strings = bool(solve.inputs) or any('"' in source.file.text for source in sources)
        shows = [signature for source in sources for signature in source.shown_signatures()]
        definitions = demand.index.definitions
        # With no `#show`, a table's rows are left out, even of a predicate that rules also derive.
        self._listed = set(shows) if shows else definitions.keys() - demand.tables.keys()
        self._all_shown = set(shows) if shows else definitions.keys()
        self._terms = [
            head.atom.arguments[0] for _, head in definitions.get(Signature(SHOWN, 1), ())
        ]

    def status(self, atom: Atom, world_view: int) -> str | None:
        """Returns None where the results do not tell: the atom is hidden, or may be confused."""
        shown = atom[1] if atom[0] == SHOWN else atom
        if not isinstance(shown, tuple) or not shown[0] or shown[0].startswith(HIDDEN):
            return None
        signature = signature_of(shown)
        if atom[0] == SHOWN:
            is_alone = signature not in self._all_shown
        else:
            is_alone = signature in self._listed and not self._may_be_a_term(signature)
        name = self._table_of(signature) if is_alone else None
        if name is None:
            return None
        if blanks_of(shown) or (statuses := self._statuses(name, shown, world_view)) is None:
            return None
        found = [status for status in statuses if status != "no"] or ["false"]
        columns = (self._form(name, position) for position in range(signature.arity))
        has_text = any(cells.is_text and not cells.are_decimals for cells in columns)
        may_be_another = found != ["false"] and has_text and self._has_strings
        if may_be_another and any(map(self._demand.is_derivable, look_alikes(shown))):
            return None
        return found[0] if len(found) == 1 else None

    def _statuses(self, name: str, shown: Atom, world_view: int) -> list[str] | None:
        """Returns those of its rows, or None if a null or rounding may hide one."""
        asked = [*enumerate(shown[1:]), (len(shown), world_view)]
        wanted = [
            (self._column(name, at), _held(value, self._form(name, at))) for at, value in asked
        ]
        if any(isinstance(held, tuple) for _, held in wanted):
            return []
        (first, sought), statuses = wanted[0], []
        for piece in sorted({*first.holding(sought), *first.holding(None)}):
            cells = first[piece]
            rows = [*cells.rows_with(sought), *(() if sought is None else cells.rows_with(None))]
            for column, held in wanted[1:]:
                found = zip(rows, column[piece].at(rows), strict=True)
                rows = [row for row, got in found if got in (held, None)]
            if any(held is not None and None in own[piece].at(rows) for own, held in wanted):
                return None
            statuses += self._column(name, len(shown) - 1)[piece].at(rows)
        may_be_cut = any(isinstance(held, Fraction) and _is_long(held) for _, held in wanted)
        return None if may_be_cut and not statuses else statuses

    def is_shown(self, signature: Signature) -> bool:
        return signature in self._all_shown or self._may_be_a_term(signature)

    def _may_be_a_term(self, signature: Signature) -> bool:
        return any(
            isinstance(term, Variable | Operation)
            or (isinstance(term, Function) and term.signature == signature)
            or (isinstance(term, Constant) and term.bare and signature == (term.value, 0))
            for term in self._terms
        )

    def _table_of(self, signature: Signature) -> str | None:
        plain = table_names([signature])[signature]
        for name in (f"{plain}_{signature.arity}", plain):
            is_taken = name != plain and any(s and s.name == name for s in self._all_shown)
            headers = self._headers(name) if name in self._solve.results and not is_taken else []
            if headers[signature.arity :][:2] == ["status", "world_view"]:
                return name
        return None

    def _layout_of(self, name: str) -> Layout:
        return Layout(file := self._solve.results[name], file.is_large())

    def _pieces(self, name: str, position: int) -> Pieces[Cells]:
        layout, headers = self._layout(name), [self._headers(name)[position]]
        return Pieces(layout, lambda number: _cells_of(layout.read(number, headers)[0]))

    def _form_of(self, name: str, position: int) -> Cells:
        """Returns a column with no rows, which tells how it holds its values."""
        return _cells_of(self._solve.results[name].schema().empty_table()[position])


def _cells_of(column: pa.ChunkedArray) -> Cells:
    if pa.types.is_decimal(column.type):
        return Cells(decimal_texts(column.combine_chunks()), are_decimals=True)
    return Cells(moment_texts(column.combine_chunks()) if is_moment(column.type) else column)


def _held(value: Value | None, cells: Cells) -> Any:
    """Returns a value as a result's column has it."""
    if value is None or value == UNTOLD:
        return None
    if cells.are_decimals and isinstance(value, Fraction | Formula):
        return simplest(Fraction(spell(value)))
    is_spelt = cells.is_text and not cells.are_decimals and not isinstance(value, str)
    return spell(value) if is_spelt else value


def _is_long(number: Fraction) -> bool:
    """Whether a column of at most 38 digits may have had to round it."""
    return (places_of(number) or 0) >= PLACES


def look_alikes(atom: Atom) -> list[Atom]:
    """Returns the atoms that differ only in quotes, which a result table or a shell drops."""
    atoms: list[Atom] = [atom[:1]]
    for value in atom[1:]:
        atoms = [(*start, last) for start in atoms[:32] for last in (value, *_requoted(value))]
    return atoms[1:]


def _requoted(value: Value) -> list[Value]:
    if not isinstance(value, str):
        return [] if value in (None, UNTOLD) else [spell(value)]
    bare = read_value(value)
    return [bare] if bare is not None and spell(bare) == value and not isinstance(bare, str) else []
