"""Takes the plain facts out of a file's text in native code, since there can be millions."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core import native
from ..core.names import Signature
from .rewriting import Rewritten

INTEGER, CONSTANT, STRING = range(3)

Strings = tuple[NDArray[np.uint8], NDArray[np.int64]]


class FactRows(NamedTuple):
    cells: NDArray[np.int64]
    """A row for each fact. A symbol's cell is its place among the constants or the strings."""
    kinds: NDArray[np.uint8]


class PlainFacts(NamedTuple):
    rest: NDArray[np.uint8]
    """The text in UTF-8, with spaces for these facts."""
    other_statements: int
    constants: Strings
    strings: Strings
    rows: dict[Signature, FactRows]


def take_plain_facts(file: Rewritten) -> PlainFacts:
    text = file.text.encode()
    rest, others, *arrays = native.call("plain_facts", text, len(text))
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
    return PlainFacts(rest, int(others.view(np.int64)[0]), constants, strings, rows)
