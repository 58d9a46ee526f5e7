"""Reads plain facts into columns in native code, since there can be millions."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core import native
from ..core.names import Signature
from ..language.printer import statement_text
from ..language.tree import Statement

INTEGER, CONSTANT, STRING = range(3)

Strings = tuple[NDArray[np.uint8], NDArray[np.int64]]


class FactRows(NamedTuple):
    """One predicate's facts, a row each. A symbol's cell is its place in the list for its kind."""

    cells: NDArray[np.int64]
    kinds: NDArray[np.uint8]


class FactColumns(NamedTuple):
    """All the plain facts of a program."""

    constants: Strings
    strings: Strings
    rows: dict[Signature, FactRows]


def read_plain_facts(facts: Iterable[Statement]) -> FactColumns:
    text = "".join(map(statement_text, facts)).encode()
    arrays = native.call("plain_facts", text, len(text))
    constants, strings, (names, ends) = (
        (arrays[at], arrays[at + 1].view(np.int64)) for at in (0, 2, 4)
    )
    rows = {}
    for number, (sizes, cells, kinds) in enumerate(zip(*[iter(arrays[6:])] * 3, strict=True)):
        arity, count = sizes.view(np.int64).tolist()
        name = names[ends[number] : ends[number + 1]].tobytes().decode()
        shape = count, arity
        rows[Signature(name, arity)] = FactRows(
            cells.view(np.int64).reshape(shape), kinds.reshape(shape)
        )
    return FactColumns(constants, strings, rows)
