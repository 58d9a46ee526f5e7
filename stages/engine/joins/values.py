"""Gives every value of a program one 64-bit code, as kernels/joins/join_plan.h describes."""

import bisect
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ....kernels.joins.join_plan import SYMBOL_CODES
from ....schemas.errors import KenflowError
from ..core import native
from ..core.names import Constant

Codes = NDArray[Any]
"""Integers of 2, 4 or 8 bytes."""

# No round number lies near it, so no sum or product of round numbers does.
_USUAL_WINDOW = 0x6A09E667 << 32
_ATOMS, _FACTS_FOR_CLINGO, _CELLS = range(3)


class Texts(NamedTuple):
    """A list of strings that lie end to end, as Arrow keeps them."""

    data: NDArray[np.uint8]
    offsets: NDArray[np.int64]

    @classmethod
    def of(cls, texts: Iterable[str]) -> "Texts":
        encoded = [text.encode() for text in texts]
        offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
        return cls(np.frombuffer(b"".join(encoded), np.uint8), offsets)

    @classmethod
    def joined(cls, parts: "Sequence[Texts]") -> "Texts":
        data = [part.data[part.offsets[0] : part.offsets[-1]] for part in parts]
        lengths = [np.zeros(1, np.int64), *(np.diff(part.offsets) for part in parts)]
        return cls(np.concatenate([np.empty(0, np.uint8), *data]), np.concatenate(lengths).cumsum())

    @property
    def size(self) -> int:
        return len(self.offsets) - 1

    def at(self, index: int) -> bytes:
        return self.data[self.offsets[index] : self.offsets[index + 1]].tobytes()

    def strings(self) -> list[str]:
        text, ends = self.data.data, self.offsets.tolist()
        return [str(text[ends[at] : ends[at + 1]], "utf-8") for at in range(self.size)]

    def dictionary(self, in_order: bool) -> "tuple[Texts, NDArray[np.int64]]":
        """The distinct texts, and where each of these is among them."""
        data, offsets, codes = native.call("dictionary", *self, self.size, in_order)
        return Texts(data, offsets.view(np.int64)), codes.view(np.int64)


class Values:
    """Codes values. Integers stand for themselves, and symbols get a range that no integer uses.

    Symbols are numbered in clingo's order, so that comparing their codes compares them.
    """

    def __init__(
        self,
        constants: Mapping[Hashable, Texts],
        strings: Mapping[Hashable, Texts],
        integers: Sequence[Codes],
    ) -> None:
        self.first_symbol = _free_window(integers)
        self._constants, constant_codes = _merged(constants)
        self._strings, string_codes = _merged(strings)
        self.constant_count = self._constants.size
        self._first_string = self.first_symbol + 2 * self.constant_count
        if 2 * self.constant_count + self._strings.size > SYMBOL_CODES - 2:
            raise KenflowError("The tables hold over 4 billion distinct texts. Use integer ids.")
        self.codes = {key: codes + self.first_symbol for key, codes in constant_codes}
        """For each list that was given, the code of each of its texts."""
        self.codes |= {key: codes + self._first_string for key, codes in string_codes}
        self.supremum = self.first_symbol + SYMBOL_CODES - 2
        self.infimum = self.supremum + 1
        self._names = Texts.joined([self._constants, self._strings])

    def code(self, constant: Constant) -> int:
        if isinstance(text := constant.value, int):
            return text
        texts, first = self._strings, self._first_string
        if constant.bare:
            if text in ("#inf", "#sup"):
                return self.infimum if text == "#inf" else self.supremum
            texts, first = self._constants, self.first_symbol
            if text[0] == "-":  # the negated constants follow all the others
                text, first = text[1:], first + self.constant_count
        index = bisect.bisect_left(range(texts.size), text.encode(), key=texts.at)
        assert texts.at(index) == text.encode()
        return first + index

    def are_in_order(self, ends: tuple[int, int] | None) -> bool:
        """Whether all codes in this range compare as their values do."""
        return ends is not None and ends[1] < self.infimum

    def is_symbol(self, codes: Codes) -> NDArray[np.bool_]:
        if codes.itemsize < 8:
            return np.zeros(len(codes), np.bool_)
        return (codes >= self.first_symbol) & (codes <= self.infimum)

    def are_one_kind(self, ends: tuple[int, int]) -> bool:
        """Whether a range holds only constants or only strings, and so sorts as its text does."""
        constants_end = self.first_symbol + self.constant_count
        return (self.first_symbol <= ends[0] and ends[1] < constants_end) or (
            self._first_string <= ends[0] and ends[1] < self.supremum
        )

    def from_ranks(self, ranks: NDArray[np.uint64]) -> Codes:
        """The inverse of `Bindings::rank`."""
        window, sign = np.uint64(SYMBOL_CODES), np.uint64(2**63)
        integers = ((ranks - np.uint64(1)) ^ sign).view(np.int64)
        integers = np.where(integers >= self.first_symbol, integers + SYMBOL_CODES, integers)
        symbols = (ranks + window - np.uint64(1)).view(np.int64) + self.first_symbol
        return np.where((ranks == 0) | (ranks > ~window + np.uint64(1)), symbols, integers)

    def atoms(self, predicate: str, columns: Sequence[Codes], rows: int) -> list[str]:
        return self._spell(_ATOMS, predicate, columns, rows).strings()

    def facts(self, predicate: str, columns: Sequence[Codes], rows: int) -> str:
        return str(self._spell(_FACTS_FOR_CLINGO, predicate, columns, rows).data.data, "utf-8")

    def cells(self, column: Codes) -> Texts:
        """As a result table holds them."""
        return self._spell(_CELLS, "", [column], len(column))

    def _spell(self, style: int, predicate: str, columns: Sequence[Codes], rows: int) -> Texts:
        cells = np.empty((rows, len(columns)), np.int64)
        for index, column in enumerate(columns):
            cells[:, index] = column
        symbols = self.first_symbol, self.constant_count, *self._names
        data, offsets = native.call(
            "spell", *symbols, style, predicate.encode(), cells, rows, len(columns)
        )
        return Texts(data, offsets.view(np.int64))


def _merged(lists: Mapping[Hashable, Texts]) -> tuple[Texts, Iterable[tuple[Hashable, Codes]]]:
    distinct, codes = Texts.joined([*lists.values()]).dictionary(in_order=True)
    ends = np.cumsum([texts.size for texts in lists.values()])
    return distinct, zip(lists, np.split(codes, ends[:-1]), strict=True)


def _free_window(integers: Sequence[Codes]) -> int:
    high = [column[column >= _USUAL_WINDOW] for column in integers if column.itemsize == 8]
    taken = np.concatenate([np.empty(0, np.int64), *high]) >> 32
    window = _USUAL_WINDOW >> 32
    for used in np.unique(taken).tolist() if len(taken) else ():
        if used > window:
            break
        window += 1
    return window << 32
