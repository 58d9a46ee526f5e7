"""Numbers uncertain atoms, and writes columns of them as the flat rules of native/program.h."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ....schemas.errors import StoppedError
from ..core.ground_program import FACT, UNCONSTRAINED, Atoms
from ..core.memory import Reserve
from ..core.names import MARKERS
from ..core.program import Indices, spans
from .relation import Relation, positions_in, without

MARKER_ATOMS = {modality: number for number, modality in enumerate(MARKERS, 1)}

_WEIGHTED = 2
_MOST_ATOMS = 2**28
# The planner holds about this many copies of a program, with their indexes.
_PLANNER_BYTES_PER_WORD = 32


class Extent(NamedTuple):
    """What is known of a predicate once it is grounded."""

    lower: Relation
    """The atoms that hold in every belief set."""
    upper: Relation
    """Those that may hold in some."""
    open: Relation | None = None
    """The difference, with each atom's number in a last column, where rules need them."""

    def atoms(self, reserve: Reserve) -> Atoms:
        """For each row of the sorted upper relation."""
        upper = self.upper.sorted(reserve)
        if self.upper is self.lower:
            return np.broadcast_to(np.int32(FACT), upper.rows)
        reserve(40 * upper.rows)
        if self.open is None:
            atoms = np.full(upper.rows, UNCONSTRAINED, np.int32)
            atoms[positions_in(upper, self.lower.sorted(reserve))] = FACT
        else:
            atoms = np.full(upper.rows, FACT, np.int32)
            rows = self.open.project(tuple(range(upper.arity)))
            atoms[positions_in(upper, rows)] = self.open.columns[-1]
        return atoms


class GroundRules:
    """Collects the join engine's ground rules, and hands out the numbers of their atoms."""

    def __init__(self, last_atom: int = len(MARKER_ATOMS)) -> None:
        self.last_atom = last_atom
        self._parts: list[Atoms] = [np.empty(0, np.int32)]
        self._words = 0

    def new_atoms(self, count: int) -> Atoms:
        if self.last_atom + count > _MOST_ATOMS:
            raise StoppedError(
                f"The program has over {_MOST_ATOMS:,} uncertain atoms. Solve the rows in batches."
            )
        self.last_atom += count
        return np.arange(self.last_atom - count + 1, self.last_atom + 1, dtype=np.int32)

    def numbered(self, lower: Relation, upper: Relation, reserve: Reserve) -> Extent:
        lower, upper = lower.sorted(reserve), upper.sorted(reserve)
        if lower.rows == upper.rows:
            return Extent(lower, lower)
        reserve(40 * upper.rows)
        rows = without(upper, lower)
        columns = [*rows.cells, self.new_atoms(rows.rows)]
        return Extent(lower, upper, Relation(columns, is_sorted=True, device=rows.gpu))

    def add(
        self, heads: NDArray[Any], body: Sequence[Any], reserve: Reserve, is_choice: bool = False
    ) -> None:
        """`heads` has a row for each rule. `body` has columns of literals, in which 0 is none."""
        count, width = heads.shape
        size = count * (4 + width + len(body))
        reserve(_PLANNER_BYTES_PER_WORD * (size + (self._words if size > 2**16 else 0)))
        self._words += size
        words = np.empty((count, 4 + width + len(body)), np.int32)
        words[:, 0], words[:, 1], words[:, 4 : 4 + width] = is_choice, width, heads
        for index, column in enumerate(body, 4 + width):
            words[:, index] = column
        kept = words != 0
        kept[:, :4] = True
        words[:, 2] = words[:, 3] = kept[:, 4 + width :].sum(axis=1)
        self._parts.append(words[kept])

    def at_least(
        self, bounds: Indices, lengths: Indices, atoms: NDArray[Any], reserve: Reserve
    ) -> Atoms:
        """For each of some lists, which lie end to end, an atom that says so many of it hold."""
        heads = self.new_atoms(len(bounds))
        self.add_weighted(heads, bounds, lengths, atoms, 1, reserve)
        return heads

    def add_weighted(
        self,
        heads: Atoms,
        bounds: NDArray[Any],
        lengths: Indices,
        literals: NDArray[Any],
        weights: NDArray[Any] | int,
        reserve: Reserve,
    ) -> None:
        """Each head holds if the weights of its literals reach its bound. They lie end to end."""
        sizes = 5 + 2 * lengths
        reserve(_PLANNER_BYTES_PER_WORD * int(sizes.sum()))
        starts, words = np.cumsum(sizes) - sizes, np.ones(sizes.sum(), np.int32)
        for offset, column in ((0, _WEIGHTED), (2, lengths), (3, bounds), (4, heads)):
            words[starts + offset] = column
        words[spans(starts + 5, lengths)] = literals
        words[spans(starts + 5 + lengths, lengths)] = weights
        self._parts.append(words)
        self._words += len(words)

    def denied_twice(self, atoms: NDArray[Any], reserve: Reserve) -> Atoms:
        """Literals for `not not` of a column's atoms, through an atom for `not` of each."""
        distinct, positions = np.unique(atoms, return_inverse=True)
        real = distinct[distinct != 0]
        absent = self.new_atoms(len(real))
        self.add(absent[:, None], [-real], reserve)
        return np.concatenate([np.zeros(len(distinct) - len(real), np.int32), -absent])[positions]

    @property
    def word_count(self) -> int:
        return sum(map(len, self._parts))

    def heads_and_bodies(self, start: int) -> Iterator[tuple[list[int], list[int]]]:
        """Yields the atoms of each rule, from the one at that word on."""
        words, at = self.words()[start:].tolist(), 0
        while at < len(words):
            flags, head_size, body_size = words[at : at + 3]
            body = at + 4 + head_size
            yield words[at + 4 : body], list(map(abs, words[body : body + body_size]))
            at = body + body_size * (2 if flags & _WEIGHTED else 1)

    def words(self) -> Atoms:
        return np.concatenate(self._parts)
