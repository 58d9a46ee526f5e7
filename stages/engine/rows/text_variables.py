"""Makes a kernels' variable of a column of text.

Texts that pass the same tests are one *class*, and a cell becomes the number of its class. The
classes that a blank may hold come first, so that they are a range.
"""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ....kernels.rows.program import Bits, Cells, Variable
from ...tables.cells import pc
from .bits import bitmap, constant_bits, fixed_width
from .cells import Held, Read

_Tests = tuple[int, ...]


class TextVariable:
    def __init__(self, tests: Collection[frozenset[str]], domain: Sequence[str] | None) -> None:
        """A blank may hold any text if `domain` is None. If it is empty, no blank is expected."""
        passed: dict[str, _Tests] = defaultdict(tuple)
        for number, texts in enumerate(sorted(map(sorted, tests), key=lambda t: (-len(t), t))):
            for text in texts:
                passed[text] += (number,)
        every = {(), *passed.values()}
        of_blanks = every if domain is None else {passed.get(text, ()) for text in domain}
        in_order = [*sorted(of_blanks), *sorted(every - of_blanks)]
        code_of = {tests: code for code, tests in enumerate(in_order)}
        self._code_of = {text: code_of[tests] for text, tests in passed.items()}
        self._named = pa.array(list(self._code_of), pa.string())
        self._codes = np.array([*self._code_of.values(), code_of[()]], np.int32)
        """For each named text, and then for all others."""
        self._count, self._has_domain = len(in_order), bool(of_blanks)
        points = tuple(map(float, range(len(of_blanks) or 1)))
        self.variable = Variable(0.0, points[-1], points, True)

    def runs(self, texts: Collection[str]) -> Iterator[tuple[int | None, int | None]]:
        """Yields each run of the classes in a test: its first, and the one after. None is open."""
        codes = sorted({self._code_of[text] for text in texts})
        for _, pairs in itertools.groupby(enumerate(codes), lambda pair: pair[1] - pair[0]):
            run = [code for _, code in pairs]
            yield run[0] or None, None if run[-1] + 1 == self._count else run[-1] + 1

    def read(self, held: Held) -> Read:
        values, codes = self._coded(held.values)
        if held.idle is not None and not isinstance(values, Bits):
            values = np.where(held.idle, values.dtype.type(0), values)
        return Read(Cells(values, held.filled, codes), None if self._has_domain else held.blank)

    def _coded(self, array: pa.Array) -> tuple[NDArray[Any] | Bits, NDArray[np.int32] | None]:
        other = int(self._codes[-1])
        if array.null_count == len(array):
            return constant_bits(False, len(array)), None
        if pa.types.is_boolean(array.type):
            false, true = (self._code_of.get(text, other) for text in ("false", "true"))
            return self._of_flags(array, false, true)
        if pa.types.is_dictionary(array.type):
            indices = array.indices.cast(pa.int32()) if array.type.bit_width > 32 else array.indices
            sign = "i" if pa.types.is_signed_integer(indices.type) else "u"
            values = fixed_width(indices, f"{sign}{indices.type.byte_width}")
            return values, self._codes[self._positions(array.dictionary)]
        texts = array.cast(pa.string())
        if self._count == 2:
            is_one = len(self._named) == 1
            flags = pc.equal(texts, self._named[0]) if is_one else pc.is_in(texts, self._named)
            return self._of_flags(flags, other, 1 - other)
        return self._positions(texts), self._codes

    def _positions(self, texts: pa.Array) -> NDArray[np.int32]:
        return pc.index_in(texts, self._named).fill_null(len(self._named)).to_numpy()

    def _of_flags(
        self, flags: pa.Array, false: int, true: int
    ) -> tuple[NDArray[Any] | Bits, NDArray[np.int32] | None]:
        bits = bitmap(flags, 1)
        if {false, true} == {0, 1}:
            return Bits(~bits.data) if false else bits, None
        values = np.unpackbits(bits.data, count=len(flags), bitorder="little")
        return values, np.array([false, true], np.int32)
