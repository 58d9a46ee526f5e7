"""Encodes the tables and the files' plain facts as relations, with the choices that they leave."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ..core import native
from ..core.ground_program import Atoms, Unknowns
from ..core.memory import Reserve
from ..core.names import MISSING, Constant, Signature
from ..core.table_facts import Facts, Mask
from ..language.printer import statement_text
from ..language.tree import Statement
from .ground_rules import Extent, GroundRules
from .relation import Relation, positions_in, row_keys
from .values import Codes, Texts, Values

INTEGER, CONSTANT, STRING = range(3)


class FactColumns(NamedTuple):
    """All the plain facts of a program."""

    constants: Texts
    strings: Texts
    rows: dict[Signature, tuple[NDArray[np.int64], NDArray[np.uint8]]]
    """Cells and their kinds, a row a fact. A symbol's cell is its place in its kind's list."""


def read_plain_facts(facts: Iterable[Statement]) -> FactColumns:
    """Reads them in native code, since there can be millions."""
    text = "".join(map(statement_text, facts)).encode()
    arrays = native.call("plain_facts", text, len(text))
    constants, strings, names = (
        Texts(arrays[at], arrays[at + 1].view(np.int64)) for at in (0, 2, 4)
    )
    rows = {}
    parts = zip(names.strings(), arrays[6::3], arrays[7::3], arrays[8::3], strict=True)
    for name, sizes, cells, kinds in parts:
        arity, count = sizes.view(np.int64).tolist()
        shape = count, arity
        rows[Signature(name, arity)] = cells.view(np.int64).reshape(shape), kinds.reshape(shape)
    return FactColumns(constants, strings, rows)


class Inputs:
    """Finds a code for every value of the tables, the facts and the rules, and builds relations."""

    def __init__(
        self,
        tables: Sequence[Facts],
        plain: FactColumns,
        in_rules: Collection[Constant],
        defined: Mapping[str, Constant],
    ) -> None:
        """`defined` has what `#const` makes of the constants in plain facts."""
        self._plain, self._defined = plain, defined
        constants: dict[Hashable, Texts] = {CONSTANT: plain.constants}
        strings: dict[Hashable, Texts] = {STRING: plain.strings}
        integers = [cells.ravel() for cells, _ in plain.rows.values()]
        columns = {id(terms.values): terms for facts in tables for terms in facts.arguments}
        self._columns: dict[int, Codes] = {}
        decimals: dict[int, Texts] = {}
        for key, (array, bare, kind) in columns.items():
            self._columns[key], texts = _cells_of(array)
            if texts and kind == "decimal":
                decimals[key] = texts
            elif texts:
                (constants if bare else strings)[key] = texts
            else:
                integers.append(self._columns[key])
        named = {MISSING, *in_rules, *defined.values()}.union(*(facts.domain for facts in tables))
        words = [(word.value, word.bare) for word in named if isinstance(word.value, str)]
        constants["named"] = Texts.of(text.removeprefix("-") for text, bare in words if bare)
        strings["quoted"] = Texts.of(text for text, bare in words if not bare)
        integers.append(np.array([n.value for n in named if isinstance(n.value, int)], np.int64))
        self.values = values = Values(constants, strings, integers)
        for key, (array, *_) in columns.items():
            if key in decimals:
                codes = values.exact.of_decimals(decimals[key].strings())
                self._columns[key] = codes[self._columns[key]]
            elif key in values.codes:
                self._columns[key] = values.codes[key][self._columns[key]]
            if array.null_count:
                is_null = array.is_null().to_numpy(zero_copy_only=False)
                self._columns[key] = np.where(is_null, values.code(MISSING), self._columns[key])
        self.unknowns: list[Unknowns] = []
        self._existence: dict[str, Atoms] = {}

    def plain_facts(self) -> dict[Signature, Extent]:
        constants = written = self.values.codes[CONSTANT]
        for name, value in self._defined.items():
            is_this = written == self.values.code(Constant(name, bare=True))
            constants = np.where(is_this, self.values.code(value), constants)
        found = {}
        for signature, (cells, kinds) in self._plain.rows.items():
            for kind, codes in ((CONSTANT, constants), (STRING, self.values.codes[STRING])):
                if (chosen := kinds == kind).any():
                    cells = np.where(chosen, codes[cells * chosen], cells)
            rows = Relation(list(np.ascontiguousarray(cells.T)), len(cells))
            found[signature] = Extent(rows, rows)
        return found

    def table(self, facts: Facts, rules: GroundRules | None, reserve: Reserve) -> Extent:
        """Returns one predicate's rows. Without `rules`, the optional rows get no atoms."""
        every = Relation([self._columns[id(terms.values)] for terms in facts.arguments])
        if facts.absent is None and facts.unknown is None and facts.optional is None:
            return Extent(every, every)
        absent, unknown, optional = facts.masks()
        cells = self._cells_of_unknowns(facts, unknown)
        if facts.ranges:  # a blank that is a range is a value like any other
            last = every.columns[-1].astype(np.int64)
            last[unknown] = cells[:, 0]
            every, unknown = Relation([*every.columns[:-1], last]), unknown.copy()
            unknown[unknown.copy()] = is_choice = cells[:, 0] != cells[:, 1]
            cells = cells[is_choice]
        filled = ~absent & ~unknown
        if not unknown.any() and facts.optional is None:
            return Extent(every := every.only(filled), every)
        lower, maybe = every.only(filled & ~optional), every.only(filled & optional)
        if rules is None:
            return Extent(lower, Relation.union([lower, maybe], every.arity, reserve))
        exists = self._exists(facts, rules, reserve)
        numbered = [_new_rows(maybe, exists[filled & optional], lower, reserve)]
        if unknown.any():
            rows = np.flatnonzero(unknown)
            reserve(cells.size * 16 * (every.arity + 1))
            atoms = rules.new_atoms(cells.size).reshape(cells.shape)
            # Nothing else derives these atoms, so a minimal model has exactly one of them.
            rules.add(atoms, [exists[rows]], reserve)
            self.unknowns += [] if facts.ranges else [Unknowns(facts, True, rows, atoms)]
            keys = [np.repeat(column[rows], cells.shape[1]) for column in every.columns[:-1]]
            numbered.append(Relation([*keys, cells.flatten(), atoms.ravel()]))
        open_rows = Relation.union(numbered, every.arity + 1, reserve).sorted(reserve)
        parts = [lower, open_rows.project(tuple(range(every.arity)))]
        return Extent(lower, Relation.union(parts, every.arity, reserve), open_rows)

    def _cells_of_unknowns(self, facts: Facts, unknown: Mask) -> Codes:
        """Returns a row for each unknown cell, of the codes that it is a choice among."""
        if facts.ranges:
            from .ranged_cells import ranged_cells  # most programs have no exact values

            return ranged_cells(self.values.exact, facts.ranges, np.flatnonzero(unknown))
        domain = np.array(list(map(self.values.code, facts.domain)), np.int64)
        return np.broadcast_to(domain, (int(np.count_nonzero(unknown)), len(domain)))

    def _exists(self, facts: Facts, rules: GroundRules, reserve: Reserve) -> Atoms:
        """For each row of the table, the atom that says so, or 0 if it surely does."""
        if facts.optional is None:
            return np.broadcast_to(np.int32(0), len(facts.arguments[0].values))
        if facts.table not in self._existence:
            rows = np.flatnonzero(facts.optional)
            atoms = rules.new_atoms(len(rows))[:, None]
            rules.add(atoms, [], reserve, is_choice=True)
            self.unknowns.append(Unknowns(facts, False, rows, atoms))
            self._existence[facts.table] = np.zeros(len(facts.optional), np.int32)
            self._existence[facts.table][rows] = atoms[:, 0]
        return self._existence[facts.table]


def _new_rows(rows: Relation, atoms: Atoms, certain: Relation, reserve: Reserve) -> Relation:
    """Of equal optional rows the first stands for all, and none for one that is also certain."""
    if not rows.rows:
        return Relation.empty(rows.arity + 1)
    firsts = np.unique(row_keys(rows.columns), return_index=True)[1]
    kept = firsts[positions_in(certain.sorted(reserve), rows)[firsts] < 0]
    return Relation([column[kept] for column in (*rows.columns, atoms)])


def _cells_of(array: pa.Array) -> tuple[Codes, Texts | None]:
    """Returns a column's integers, or its distinct texts and each cell's place among them."""
    buffers, rows = array.buffers(), slice(array.offset, array.offset + len(array))
    if array.null_count == len(array):
        return np.zeros(len(array), np.int64), None
    if pa.types.is_integer(array.type):
        return np.frombuffer(buffers[1], np.int64, rows.stop)[rows], None
    kind = np.int64 if pa.types.is_large_string(array.type) else np.int32
    offsets = np.frombuffer(buffers[1], kind, rows.stop + 1)[rows.start :].astype(np.int64)
    texts = Texts(np.frombuffer(buffers[2] or b"", np.uint8), offsets)
    distinct, places = texts.dictionary(in_order=False)
    return places, distinct
