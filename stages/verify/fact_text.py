"""Writes a table's facts in clingo's language, for the independent checker."""

from collections.abc import Iterator, Sequence
from fractions import Fraction

import numpy as np
import pyarrow as pa

from ..engine.core.names import HIDDEN, MISSING, atom_text, variables
from ..engine.core.table_facts import Facts, Mask, Terms
from ..tables.cells import pc
from .formulas import Unknown
from .rewritten_program import term_text
from .values import FORMULA, NUMBER, Symbols, number_text


def statements(facts: Facts, symbols: Symbols) -> Iterator[str]:
    """Yields the facts, and a choice for each listed blank and each optional row."""
    name = facts.signature.name
    terms = [spelled(column) for column in facts.arguments]
    absent, unknown, optional = facts.masks()
    numbers = pa.array(np.arange(len(absent))).cast(pa.string())
    exists = _joined(f"{HIDDEN}exists_{facts.table}(", numbers, ")")

    def rows(predicate: str, columns: Sequence[pa.Array], among: Mask) -> Iterator[str]:
        atoms = _joined(f"{predicate}(", pc.binary_join_element_wise(*columns, ","), ")")
        yield _lines(atoms.filter(among & ~optional))
        if (among & optional).any():
            yield _lines(_joined(atoms, " :- ", exists).filter(among & optional))

    yield f"#defined {name}/{len(terms)}."
    yield _lines(_joined("{", exists.filter(optional), "}"))
    yield from rows(name, terms, ~absent & ~unknown)
    if ranges := facts.ranges:
        kind, entries = ranges.column.kind, np.zeros(len(unknown), np.int64)
        form = kind in ("integer", "date"), kind in ("date", "timestamp")
        blanks = (Unknown(ranges.distinct[at], *form) for at in ranges.of_rows.tolist())
        entries[unknown] = list(map(symbols.number_of, blanks))
        last = _joined(f"{FORMULA}(", pa.array(entries).cast(pa.string()), ")")
        yield from rows(name, [*terms[:-1], last], unknown)
    elif unknown.any():
        blank, key = f"{HIDDEN}blank_{name}", variables(len(terms) - 1)
        yield from rows(blank, terms[:-1], unknown)
        # Nothing else derives these atoms, so a minimal model has exactly one of them.
        choices = ";".join(atom_text(name, [*key, term_text(value)]) for value in facts.domain)
        yield f"{choices} :- {atom_text(blank, key)}."


def spelled(terms: Terms) -> pa.Array:
    """As `term_text`, for a whole column."""
    values = terms.values
    if pa.types.is_integer(values.type):
        digits = values.cast(pa.string())
        narrow = pc.and_(pc.less(values, 2**31), pc.greater_equal(values, -(2**31)))
        values = pc.if_else(narrow, digits, _joined(f'{NUMBER}("', digits, '")'))
    elif terms.kind == "decimal":
        coded = values.dictionary_encode()
        numbers = (Fraction(text) for text in coded.dictionary.to_pylist())
        texts = (number_text(n if n.denominator > 1 else n.numerator) for n in numbers)
        values = pa.array(texts, pa.string()).take(coded.indices)
    elif not terms.bare:
        for character, escape in (("\\", "\\\\"), ('"', '\\"'), ("\n", "\\n")):
            values = pc.replace_substring(values, character, escape)
        values = _joined('"', values, '"')
    return values.fill_null(MISSING.value)


def _joined(*parts: pa.Array | str) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "")


def _lines(texts: pa.Array) -> str:
    lines = _joined(texts, ".\n")
    return pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "")[0].as_py()
