"""Turns the atoms that clingo shows into columns of codes, where they hold exact values or dates.

From there on they are treated like those of the join engine. A compound term is coded as if it
were a constant with that name.
"""

import re
from collections import defaultdict
from collections.abc import Collection

import numpy as np

from ..core.ground_program import GroundProgram, Names, ShownColumns
from ..core.memory import Memory
from ..core.names import EXACT_VALUE, Signature
from ..exact.exact_values import ExactValues
from ..exact.intervals import Mask
from ..exact.spelling import UNWRITTEN, terms_of
from ..joins.values import Codes, Texts, Values

_STRING = r'"(?:[^"\\]|\\.)*"'
_STRING_OR_VALUE = re.compile(rf"{_STRING}|{EXACT_VALUE}\((\d+)\)")
_STRING_OR_MARK = re.compile(rf"{_STRING}|[(),]")
_STRING_OR_WORD = re.compile(rf"{_STRING}|[\w']+")
_VALUE, _INTEGER = re.compile(rf"{EXACT_VALUE}\((\d+)\)"), re.compile(r"-?\d+")
_NAME = re.compile(rf"(?!{EXACT_VALUE}\()(-?_*[a-z][\w']*|-?(?=\())")


class _Terms(Values):
    """The codebook of one predicate's terms."""

    partly_written: Codes
    """The codes of the compound terms that have a blank in them."""

    def rest_on_blanks(self, codes: Codes) -> Mask:
        return super().rest_on_blanks(codes) | np.isin(codes, self.partly_written)


def with_coded_terms(
    ground: GroundProgram, typed: Collection[Signature], memory: Memory
) -> GroundProgram:
    """Moves from `named` to `columns` the `typed` predicates, and all that hold exact values."""
    named, bridges = ground.named, ground.bridges
    if bridges is not None and _mentions_values(bridges):
        names = _with_values_spelt(bridges.at(np.arange(len(bridges.atoms))), ground.exact)
        ground = ground._replace(bridges=Names(*Texts.of(names), bridges.atoms))
    if not typed and not _mentions_values(named):
        return ground
    names, moved = named.at(np.arange(len(named.atoms))), set(typed)
    rows, cells = defaultdict[Signature, list[int]](list), defaultdict[Signature, list[str]](list)
    for row, name in enumerate(names):
        signature, arguments = _split(name)
        rows[signature].append(row)
        cells[signature] += arguments
        if ground.exact and EXACT_VALUE in name:
            moved.add(signature)
    columns, is_kept = list(ground.columns), np.ones(len(names), np.bool_)
    for signature in sorted(moved & rows.keys()):
        values, codes = _coded(cells[signature], ground.exact)
        arguments = list(codes.reshape(-1, signature.arity).T)
        order = np.lexsort(arguments[::-1])
        arguments, atoms = [column[order] for column in arguments], named.atoms[rows[signature]]
        shown = ShownColumns(signature, arguments, atoms[order], values, memory)
        if signature == Signature("", 1):
            spelt = _with_values_spelt([names[row] for row in rows[signature]], ground.exact)
            shown = shown._replace(names=np.array(spelt, object)[order])
        columns.append(shown)
        is_kept[rows[signature]] = False
    kept = Texts.of(names[row] for row in np.flatnonzero(is_kept).tolist())
    return ground._replace(named=Names(*kept, named.atoms[is_kept]), columns=columns)


def _mentions_values(names: Names) -> bool:
    return EXACT_VALUE.encode() in names.text.tobytes()


def _with_values_spelt(terms: list[str], exact: ExactValues | None) -> list[str]:
    if exact is None:
        return terms
    entries = list({int(n) for term in terms for n in _STRING_OR_VALUE.findall(term) if n})
    codes = exact.first + np.array(entries, np.int64)
    texts = dict(zip(map(str, entries), terms_of(exact, codes, False, False), strict=True))
    return [_STRING_OR_VALUE.sub(lambda at: texts.get(at[1], at[0]), term) for term in terms]


def _split(atom: str) -> tuple[Signature, list[str]]:
    """A bare number or string is the one argument of a nameless term."""
    if not (name := _NAME.match(atom)):
        return Signature("", 1), [atom]
    arguments, depth, start = [], 0, name.end() + 1
    for mark in _STRING_OR_MARK.finditer(atom, name.end()):
        if depth == 1 and mark[0] in ",)" and mark.start() > start:
            arguments.append(atom[start : mark.start()])
            start = mark.end()
        depth += (mark[0] == "(") - (mark[0] == ")")
    return Signature(name[0], len(arguments)), arguments


def _coded(cells: list[str], exact: ExactValues | None) -> tuple[Values, Codes]:
    integers, entries, strings, others = {}, {}, [], []
    for term in dict.fromkeys(cells):
        if _INTEGER.fullmatch(term):
            integers[term] = int(term)
        elif entry := _VALUE.fullmatch(term):
            entries[term] = int(entry[1])
        else:
            (strings if term[0] == '"' else others).append(term)
    unescaped = (re.sub(r"\\(.)", lambda at: at[1].replace("n", "\n"), s[1:-1]) for s in strings)
    spelt = _with_values_spelt(others, exact)
    values = _Terms({"others": Texts.of(spelt)}, {"strings": Texts.of(unescaped)}, [], exact)
    has_blank = [UNWRITTEN in _STRING_OR_WORD.findall(term) for term in spelt]
    values.partly_written = values.codes["others"][np.array(has_blank, np.bool_)]
    codes = {term: values.exact.code(number) for term, number in integers.items()}
    codes |= {term: values.first_exact + entry for term, entry in entries.items()}
    codes |= zip(others, values.codes["others"].tolist(), strict=True)
    codes |= zip(strings, values.codes["strings"].tolist(), strict=True)
    return values, np.array(list(map(codes.__getitem__, cells)), np.int64)
