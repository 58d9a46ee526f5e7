"""Gives every value of a program one 64-bit code, as kernels/joins/join_plan.h describes."""

import bisect
import functools
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ....kernels.joins.join_plan import SYMBOL_CODES
from ....schemas.errors import KenflowError
from ..core import native
from ..core.names import Constant

if TYPE_CHECKING:
    from ..exact.exact_values import ExactValues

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

    Symbols are numbered in clingo's order, so that comparing their codes compares them. The upper
    half of that range is for `exact` values, which the kernels can only test for equality.
    """

    def __init__(
        self,
        constants: Mapping[Hashable, Texts],
        strings: Mapping[Hashable, Texts],
        integers: Sequence[Codes],
        exact: "ExactValues | None" = None,
    ) -> None:
        """`exact` is another codebook's, whose codes then mean the same in this one."""
        self.first_symbol = exact.first - SYMBOL_CODES // 2 if exact else _free_window(integers)
        if exact:
            self.exact = exact
        self._constants, constant_codes = _merged(constants)
        self._strings, string_codes = _merged(strings)
        self.constant_count = self._constants.size
        self._first_string = self.first_symbol + 2 * self.constant_count
        if 2 * self.constant_count + self._strings.size > SYMBOL_CODES // 2:
            raise KenflowError("The tables hold over 2 billion distinct texts. Use integer ids.")
        self.codes = {key: codes + self.first_symbol for key, codes in constant_codes}
        """For each list that was given, the code of each of its texts."""
        self.codes |= {key: codes + self._first_string for key, codes in string_codes}
        self.first_exact = self.first_symbol + SYMBOL_CODES // 2
        self.supremum = self.first_symbol + SYMBOL_CODES - 2
        self.infimum = self.supremum + 1
        self._names = Texts.joined([self._constants, self._strings])

    @functools.cached_property
    def exact(self) -> "ExactValues":
        from ..exact.exact_values import ExactValues  # most programs have none

        return ExactValues(self)

    @property
    def has_any_exact(self) -> bool:
        return "exact" in vars(self)

    def has_exact(self, codes: Codes) -> bool:
        """Whether any of these is the code of an exact value."""
        return self.has_any_exact and bool(self.exact.holds(codes).any())

    def rest_on_blanks(self, codes: Codes) -> NDArray[np.bool_]:
        """Says which of these codes are of values that a result cannot write out."""
        if not self.has_exact(codes):
            return np.broadcast_to(False, len(codes))
        from ..exact.spelling import are_unwritten

        return are_unwritten(self.exact, codes)

    def code(self, constant: Constant) -> int:
        code = self.find(constant)
        return self.exact.code(constant.value) if code is None else code

    def find(self, constant: Constant) -> int | None:
        """Returns the code of an integer, or of a symbol that the tables or the rules have."""
        if not isinstance(text := constant.value, str):
            return text if isinstance(text, int) else None
        texts, first = self._strings, self._first_string
        if constant.bare:
            if text in ("#inf", "#sup"):
                return self.infimum if text == "#inf" else self.supremum
            texts, first = self._constants, self.first_symbol
            if text[0] == "-":  # the negated constants follow all the others
                text, first = text[1:], first + self.constant_count
        index = bisect.bisect_left(range(texts.size), text.encode(), key=texts.at)
        return first + index if index < texts.size and texts.at(index) == text.encode() else None

    def constant(self, code: int) -> Constant:
        """The inverse of `find`."""
        if not self.first_symbol <= code <= self.infimum:
            return Constant(code)
        if code >= self.supremum:
            return Constant("#sup" if code == self.supremum else "#inf", bare=True)
        if code >= self._first_string:
            return Constant(self._strings.at(code - self._first_string).decode())
        is_negated, index = divmod(code - self.first_symbol, self.constant_count)
        return Constant("-" * is_negated + self._constants.at(index).decode(), bare=True)

    def are_in_order(self, ends: tuple[int, int] | None) -> bool:
        """Whether all codes in this range compare as their values do."""
        return ends is not None and ends[1] < self.infimum

    def is_symbol(self, codes: Codes) -> NDArray[np.bool_]:
        if codes.itemsize < 8:
            return np.zeros(len(codes), np.bool_)
        return (codes >= self.first_symbol) & (codes <= self.infimum)

    def is_string(self, codes: Codes) -> NDArray[np.bool_]:
        return self.is_symbol(codes) & (codes >= self._first_string) & (codes < self.first_exact)

    def are_one_kind(self, ends: tuple[int, int]) -> bool:
        """Whether a range holds only constants or only strings, and so sorts as its text does."""
        constants_end = self.first_symbol + self.constant_count
        return (self.first_symbol <= ends[0] and ends[1] < constants_end) or (
            self._first_string <= ends[0] and ends[1] < self.first_exact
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
        if self.has_exact(cells.ravel()):
            symbols = self.first_symbol, *self._exact_as_constants(style, cells.ravel())
        data, offsets = native.call(
            "spell", *symbols, style, predicate.encode(), cells, rows, len(columns)
        )
        return Texts(data, offsets.view(np.int64))

    def _exact_as_constants(self, style: int, cells: Codes) -> tuple[int, Codes, Codes]:
        """Recodes the cells as if each exact value were one more constant, named by its text.

        Returns the number of constants, and the names of all symbols, that go with those codes.
        """
        from ..exact.spelling import terms_of

        is_exact, end = self.exact.holds(cells), self.first_symbol + self.constant_count
        distinct, positions = np.unique(cells[is_exact], return_inverse=True)
        terms = terms_of(self.exact, distinct, style == _FACTS_FOR_CLINGO, style == _CELLS)
        for start in (self._first_string, end):
            cells[(cells >= start) & (cells < self.first_exact)] += len(terms)
        cells[is_exact] = end + positions
        names = Texts.joined([self._constants, Texts.of(terms), self._strings])
        return self.constant_count + len(terms), names.data, names.offsets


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
