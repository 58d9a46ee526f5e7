"""Reads plain facts into columns in native code, since there can be millions."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core import native
from ..core.names import Signature
from ..language.printer import statement_text
from ..language.tree import Statement
from .values import Texts

INTEGER, CONSTANT, STRING = range(3)


class FactColumns(NamedTuple):
    """All the plain facts of a program."""

    constants: Texts
    strings: Texts
    rows: dict[Signature, tuple[NDArray[np.int64], NDArray[np.uint8]]]
    """Cells and their kinds, a row a fact. A symbol's cell is its place in its kind's list."""


def read_plain_facts(facts: Iterable[Statement]) -> FactColumns:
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
