"""Holds all the atoms of a certain predicate, exactly, as the engines pass them to each other."""

import functools
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import Any

import numpy as np
import pyarrow as pa

from ..tables.cells import matches, pc
from .answers.answer import Answer
from .answers.result_rows import statuses_of
from .core.formulas import Formula
from .core.names import EXACT_VALUE, MISSING, Constant, Signature
from .core.numbers import Kind, days_of, decimal_text, places_of, simplest
from .core.program import FALSE, KNOWN
from .core.table_facts import Facts, Terms
from .grounding.kinds import DECIMAL, MOMENT, of_constant
from .language.constants import read_value
from .language.places import NOWHERE, RuleFile
from .language.source import Source
from .language.tree import Function, Rule
from .rows.policy import Lookup, NotLocalError

Row = tuple[Constant, ...]


class RowLookup:
    """A `Lookup` that is made from constants."""

    def __init__(self, rows: Iterable[Row], arity: int) -> None:
        # 3.0 and 3 are one value.
        by_value = {tuple((cell.value, cell.bare) for cell in row): row for row in rows}
        self._rows, self._arity = list(by_value.values()), arity

    def __len__(self) -> int:
        return len(self._rows)

    def rows(self) -> Sequence[Row]:
        return self._rows

    @property
    def columns(self) -> Sequence[Terms] | None:
        return self._columns

    @functools.cached_property
    def _columns(self) -> Sequence[Terms] | None:
        found = [terms_of([row[at] for row in self._rows]) for at in range(self._arity)]
        return None if any(terms is None for terms in found) else [t for t in found if t]


class ColumnLookup:
    """A `Lookup` that is made from one column or more. No two of their rows are equal."""

    def __init__(self, columns: Sequence[Terms]) -> None:
        self._columns = columns

    def __len__(self) -> int:
        return len(self._columns[0].values)

    def rows(self) -> Sequence[Row]:
        return self._rows

    @functools.cached_property
    def _rows(self) -> list[Row]:
        return list(zip(*map(_constants_in, self._columns), strict=True))

    @property
    def columns(self) -> Sequence[Terms] | None:
        return None if any(terms.values.null_count for terms in self._columns) else self._columns


def _constants_in(terms: Terms) -> list[Constant]:
    def constant(cell: Any) -> Constant:
        if cell is None:
            return MISSING
        if terms.kind == "decimal":
            return Constant(simplest(Fraction(cell)), is_decimal=True)
        return Constant(cell, terms.bare)

    return list(map(constant, terms.values.to_pylist()))


def terms_of(constants: Sequence[Constant]) -> Terms | None:
    """Returns None if they are of several kinds, or if one is `missing` or has no last digit."""
    texts = [cell.value for cell in constants if isinstance(cell.value, str)]
    numbers = [cell.value for cell in constants if not isinstance(cell.value, str)]
    if not texts:
        if all(isinstance(number, int) and -(2**63) <= number < 2**63 for number in numbers):
            return Terms(pa.array(numbers, pa.int64()), kind="integer")
        if any(places_of(number) is None for number in numbers):
            return None
        return Terms(pa.array(map(decimal_text, numbers), pa.string()), kind="decimal")
    is_bare = constants[0].bare
    if numbers or any(cell.bare != is_bare for cell in constants):
        return None
    if is_bare and any(text == MISSING.value or text[0] in "#-" for text in texts):
        return None
    kind: Kind = "text"
    if not is_bare and all(days_of(text) is not None for text in texts):
        kind = "timestamp" if any(" " in text for text in texts) else "date"
    return Terms(pa.array(texts, pa.string()), is_bare, kind)


def of_table(facts: Facts, has_key: bool) -> Lookup:
    """Takes the facts of a predicate with no unknown cell and no uncertain row."""
    names = [str(at) for at in range(facts.signature.arity)]
    rows = pa.table([terms.values for terms in facts.arguments], names)
    if facts.absent is not None:
        rows = rows.filter(pa.array(~facts.absent))
    if not has_key:
        rows = rows.take(_first_of_equal_rows(rows))
    pairs = zip(facts.arguments, rows.columns, strict=True)
    return ColumnLookup([terms._replace(values=cells.combine_chunks()) for terms, cells in pairs])


def _first_of_equal_rows(rows: pa.Table) -> np.ndarray:
    codes = np.zeros(len(rows), np.int64)
    for column in rows.columns:
        coded = pc.dictionary_encode(column.combine_chunks(), null_encoding="encode")
        combined = codes * len(coded.dictionary) + coded.indices.to_numpy()
        codes = pc.dictionary_encode(combined).indices.to_numpy().astype(np.int64)
    return np.unique(codes, return_index=True)[1]


def of_answer(answer: Answer, signature: Signature, modality: str = "k") -> Lookup:
    """Returns the atoms of a shown predicate that are known, or with `m` known or possible.

    Raises NotLocalError if one holds a compound term, or a number that is no fraction.
    """
    ground, (view,) = answer.ground, answer.world_views

    def holding(atoms: np.ndarray) -> np.ndarray:
        statuses = statuses_of(atoms, view)
        return np.flatnonzero(statuses == KNOWN if modality == "k" else statuses != FALSE)

    for shown in ground.columns:
        if shown.signature == signature:
            rows = holding(shown.atoms)
            if not signature.arity:
                return RowLookup([()] * len(rows), 0)
            return _of_codes(signature, [column[rows] for column in shown.arguments], shown.values)
    names = ground.named.at(holding(ground.named.atoms))
    own = [name for name in names if name.partition("(")[0] == signature.name]
    if any(EXACT_VALUE in name for name in own):
        raise NotLocalError(signature, "clingo grounds it, and it holds decimals")
    atoms = [atom if isinstance(atom := read_value(name), tuple) else () for name in own]
    rows = [tuple(_constant(signature, value) for value in atom[1:]) for atom in atoms]
    return RowLookup([row for row in rows if len(row) == signature.arity], signature.arity)


def _of_codes(signature: Signature, columns: Sequence[np.ndarray], values: Any) -> Lookup:
    def decoded(codes: np.ndarray) -> tuple[list[Constant], np.ndarray]:
        distinct, positions = np.unique(codes, return_inverse=True)
        if not values.has_exact(distinct):
            return list(map(values.constant, distinct.tolist())), positions
        return [_constant(signature, values.exact.value(c)) for c in distinct.tolist()], positions

    def as_terms(codes: np.ndarray) -> Terms | None:
        if not values.is_symbol(codes).any():
            return Terms(pa.array(codes.astype(np.int64)), kind="integer")
        constants, positions = decoded(codes)
        terms = terms_of(constants)
        return terms and terms._replace(values=terms.values.take(positions))

    found = [terms for terms in map(as_terms, columns) if terms]
    if len(found) == len(columns):
        return ColumnLookup(found)
    cells = ([own[at] for at in positions.tolist()] for own, positions in map(decoded, columns))
    return RowLookup(zip(*cells, strict=True), signature.arity)


def _constant(signature: Signature, value: Any) -> Constant:
    if isinstance(value, tuple) and len(value) == 1 and value[0]:
        return Constant(value[0], bare=True)
    if isinstance(value, int | Fraction | str):
        return Constant(value, is_decimal=isinstance(value, Fraction))
    fault = "an irrational number" if isinstance(value, Formula) else "a compound term"
    raise NotLocalError(signature, f"it holds {fault}")


def as_facts(signature: Signature, lookup: Lookup, kinds: Sequence[Kind | None]) -> Facts | Source:
    """States a lookup for the general engine: as columns where it has those, or else as a file.

    `kinds` has what the rules let each argument hold, which the types of results follow from.
    """
    columns = lookup.columns if signature.arity else None
    pairs = list(zip(columns, kinds, strict=True)) if columns else []
    if pairs and all(kind or _is_plain_text(terms) for terms, kind in pairs):
        return Facts(signature, str(signature), [_as_kind(terms, kind) for terms, kind in pairs])

    def constant(cell: Constant, kind: Kind | None) -> Constant:
        return Constant(cell.value, is_decimal=True) if kind == "decimal" else cell

    rows = [tuple(map(constant, row, kinds)) for row in lookup.rows()]
    # The grounders go by what a file says of itself, to know whether values need care.
    file, held = RuleFile(NOWHERE.file.path, ""), {cell for row in rows for cell in row}
    file.words = {cell.value for cell in held if isinstance(cell.value, int)}
    file.has_decimals = any(of_constant(cell) & (DECIMAL | MOMENT) for cell in held)
    return Source(file, [Rule(Function(signature.name, row), (), file.at(0)) for row in rows])


def _is_plain_text(terms: Terms) -> bool:
    """Whether it is text, of which no cell could be computed with as a date."""
    return terms.kind == "text" and not pc.any(matches(terms.values, r"^\d{4}-\d\d-")).as_py()


def _as_kind(terms: Terms, kind: Kind | None) -> Terms:
    """Whole numbers may be decimals to the rules, and an empty column may be anything."""
    if kind is None or (kind == "text" and len(terms.values)):
        return terms
    cells = terms.values.cast(pa.int64() if kind == "integer" else pa.string())
    return Terms(cells, terms.bare, kind)
