"""Writes a table's facts in clingo's language, for the independent checker."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from ..engine.core.names import HIDDEN, MISSING, WIDE_INTEGER, atom_text, variables
from ..engine.core.table_facts import Facts, Mask, Terms
from ..engine.language.printer import term_text
from ..tables.cells import pc


def statements(facts: Facts, name: str) -> Iterator[str]:
    """Facts for the predicate `name`, and a choice for each unknown cell and optional row."""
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
    if unknown.any():
        blank, key = f"{HIDDEN}blank_{name}", variables(len(terms) - 1)
        yield from rows(blank, terms[:-1], unknown)
        # Nothing else derives these atoms, so a minimal model has exactly one of them.
        if facts.tried is None:
            choices = ";".join(atom_text(name, [*key, term_text(value)]) for value in facts.domain)
            yield f"{choices} :- {atom_text(blank, key)}."
        else:
            keys = pc.binary_join_element_wise(*terms[:-1], ",").filter(unknown)
            values = pa.array(map(term_text, facts.domain), pa.string())
            atoms = [_joined(f"{name}(", keys, ",", values.take(at), ")") for at in facts.tried.T]
            yield _lines(
                _joined(pc.binary_join_element_wise(*atoms, ";"), f" :- {blank}(", keys, ")")
            )


def spelled(terms: Terms) -> pa.Array:
    """As `term_text`, for a whole column."""
    values = terms.values
    if pa.types.is_integer(values.type):
        digits = values.cast(pa.string())
        narrow = pc.and_(pc.less(values, 2**31), pc.greater_equal(values, -(2**31)))
        values = pc.if_else(narrow, digits, _joined(f'{WIDE_INTEGER}("', digits, '")'))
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
