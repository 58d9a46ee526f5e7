"""Encodes the tables and the files' plain facts as relations, with the choices that they leave."""

from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from ..core.ground_program import Atoms, Unknowns
from ..core.names import Signature
from .fragment import Symbol
from .ground_rules import Extent, GroundRules
from .plain_facts import CONSTANT, STRING, FactColumns
from .relation import Relation, Reserve, positions_in, row_keys
from .values import Codes, Texts, Values

if TYPE_CHECKING:
    from ..core.table_facts import Facts, Terms

_MISSING = Symbol("constant", "missing")


class Inputs:
    """`defined` has what `#const` makes of the constants in plain facts."""

    def __init__(
        self,
        facts: "Sequence[Facts]",
        plain: FactColumns,
        symbols: Collection[int | Symbol],
        defined: Mapping[str, int | Symbol],
    ) -> None:
        self._plain, self._defined = plain, defined
        self._columns = {id(terms.values): terms for one in facts for terms in one.arguments}
        self._lists = [Texts(*plain.constants)], [Texts(*plain.strings)]
        self._encoded = {key: self._without_codes(terms) for key, terms in self._columns.items()}
        values = [
            *symbols,
            _MISSING,
            *defined.values(),
            *(Symbol.of(c) for f in facts for c in f.domain),
        ]
        named = [value for value in values if isinstance(value, Symbol)]
        for is_string, lists in enumerate(self._lists):
            lists.append(Texts.of(one.text for one in named if (one.kind == "string") == is_string))
        integers = [column for column, listed in self._encoded.values() if listed is None]
        integers += [rows.cells.ravel() for rows in plain.rows.values()]
        integers.append(np.array([value for value in values if isinstance(value, int)], np.int64))
        self.values = Values(*self._lists, integers)
        self.unknowns: list[Unknowns] = []
        self._codes: dict[int, Codes] = {}
        self._existence: dict[str, Atoms] = {}

    def _without_codes(self, terms: "Terms") -> tuple[Codes, int | None]:
        """A column's integers, or its cells' places in a list of texts, and that list's number."""
        array = terms.values
        buffers, rows = array.buffers(), slice(array.offset, array.offset + len(array))
        if not len(array) or array.null_count == len(array):
            return np.zeros(len(array), np.int64), None
        if pa.types.is_integer(array.type):
            return np.frombuffer(buffers[1], np.int64, rows.stop)[rows], None
        kind = np.int64 if pa.types.is_large_string(array.type) else np.int32
        offsets = np.frombuffer(buffers[1], kind, rows.stop + 1)[rows.start :].astype(np.int64)
        texts = Texts(np.frombuffer(buffers[2] or b"", np.uint8), offsets)
        distinct, places = texts.dictionary(in_order=False)
        self._lists[not terms.bare].append(distinct)
        return places, len(self._lists[not terms.bare]) - 1

    def _column(self, terms: "Terms") -> Codes:
        if (key := id(terms.values)) not in self._codes:
            column, listed = self._encoded.pop(key)
            if listed is not None:
                lists = self.values.constant_codes if terms.bare else self.values.string_codes
                column = lists[listed][column]
            if terms.values.null_count:
                is_null = terms.values.is_null().to_numpy(zero_copy_only=False)
                column = np.where(is_null, self.values.code(_MISSING), column)
            self._codes[key] = column
        return self._codes[key]

    def plain_facts(self) -> dict[Signature, Relation]:
        constants = written = self.values.constant_codes[0]
        for name, value in self._defined.items():
            is_this = written == self.values.code(Symbol("constant", name))
            constants = np.where(is_this, self.values.code(value), constants)
        found = {}
        for signature, (cells, kinds) in self._plain.rows.items():
            for kind, codes in ((CONSTANT, constants), (STRING, self.values.string_codes[0])):
                if (chosen := kinds == kind).any():
                    cells = np.where(chosen, codes[cells * chosen], cells)
            found[signature] = Relation(list(np.ascontiguousarray(cells.T)), len(cells))
        return found

    def table(self, facts: "Facts", rules: GroundRules | None, reserve: Reserve) -> Extent:
        """Without `rules`, the optional rows get no atoms."""
        every = Relation([self._column(terms) for terms in facts.arguments])
        if facts.absent is None and facts.unknown is None and facts.optional is None:
            return Extent(every, every)
        nothing = np.zeros(every.rows, np.bool_)
        absent, unknown, optional = (
            nothing if mask is None else mask
            for mask in (facts.absent, facts.unknown, facts.optional)
        )
        filled = ~absent & ~unknown
        lower, maybe = every.only(filled & ~optional), every.only(filled & optional)
        if rules is None:
            return Extent(lower, Relation.union([lower, maybe], every.arity, reserve))
        exists = self._exists(facts, rules, reserve)
        numbered = [_new_rows(maybe, exists[filled & optional], lower, reserve)]
        if unknown.any():
            rows = np.flatnonzero(unknown)
            domain = np.array([self.values.code(Symbol.of(c)) for c in facts.domain], np.int64)
            cells = np.broadcast_to(domain, (len(rows), len(domain)))
            cells = cells if facts.tried is None else domain[facts.tried]
            reserve(cells.size * 16 * (every.arity + 1))
            atoms = rules.new_atoms(cells.size).reshape(cells.shape)
            # Nothing else derives these atoms, so a minimal model has exactly one of them.
            rules.add(len(rows), atoms, [exists[rows]], reserve)
            self.unknowns.append(Unknowns(facts, True, rows, atoms))
            keys = [np.repeat(column[rows], cells.shape[1]) for column in every.columns[:-1]]
            numbered.append(Relation([*keys, cells.flatten(), atoms.ravel()]))
        open_rows = Relation.union(numbered, every.arity + 1, reserve).sorted(reserve)
        parts = [lower, open_rows.project(tuple(range(every.arity)))]
        return Extent(lower, Relation.union(parts, every.arity, reserve), open_rows)

    def _exists(self, facts: "Facts", rules: GroundRules, reserve: Reserve) -> Atoms:
        """For each row of the table, the atom that says so, or 0 if it surely does."""
        if facts.optional is None:
            return np.broadcast_to(np.int32(0), len(facts.arguments[0].values))
        if facts.table not in self._existence:
            rows = np.flatnonzero(facts.optional)
            atoms = rules.new_atoms(len(rows))[:, None]
            rules.add(len(rows), atoms, [], reserve, is_choice=True)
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
