"""Reads a solve's ground rows: which atom each has, which group it is in, and what it weighs.

Here every value is a fraction: a date is its days, and a text is its rank among all the texts.
"""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import NamedTuple, cast

import numpy as np
import pyarrow as pa

from ...engine.answers.answer import Answer
from ...engine.answers.bounds.clusters import NO_FORMULA, Members, Rows
from ...engine.answers.bounds.extremes import BeliefSets
from ...engine.answers.bounds.firm_weights import FirmWeights, Weigher, settled, weighed_rows
from ...engine.answers.bounds.ratios import Mask, Ratios, narrowed, times
from ...engine.answers.bounds.repeats import RepeatsError, repeats_among
from ...engine.answers.bounds.weighted_atoms import WeightedAtoms
from ...engine.answers.coded_terms import with_coded_terms
from ...engine.answers.result_rows import string_array
from ...engine.core.ground_program import UNMENTIONED, ShownColumns
from ...engine.core.memory import Memory
from ...engine.core.names import Signature
from ...engine.core.numbers import PLACES, places_of
from ...engine.core.program import Indices, Statuses
from ...engine.exact.exact_values import Codes
from ...engine.joins.values import Texts, Values
from ...engine.language.sql.expressions import Type
from ...engine.language.sql.relations import Relation
from ...tables.cells import pc
from ..certain.columns import number_column
from ..certain.wide_numbers import digits_of
from ..keyed_tables import Cells
from .totals import infinities, small_multiple

_MICROSECONDS = 86_400 * 10**6
_MOST_BITS = 4096
_UNNAMED = "\1"
"""It ends a text that stands for many, as in `analysis/open_texts.py`."""


class OpenValueError(Exception):
    """A key, or a text to be ordered, rests on a blank whose values are not listed."""

    def __init__(self, position: int) -> None:
        self.position = position


class _Ground(NamedTuple):
    """The atoms of one relation that can hold, with the codes of their keys and their weight."""

    values: Values
    atoms: Indices
    codes: list[Codes]
    kinds: Sequence[str]
    identity: Sequence[Codes] = ()
    """It is kept only if it rests on a blank."""

    @classmethod
    def of(
        cls, shown: ShownColumns, view: Statuses, key_count: int, kinds: Sequence[str]
    ) -> "_Ground":
        rows = shown.unmerged or shown
        atoms = settled(rows.atoms, view)
        kept = atoms != UNMENTIONED
        has_blank = any(
            shown.values.rest_on_blanks(c).any() for c in rows.arguments[key_count + 1 :]
        )
        read = rows.arguments[: None if has_blank else key_count + 1]
        codes, values = (
            [column[kept].astype(np.int64) for column in read],
            cast(Values, shown.values),
        )
        return cls(values, atoms[kept], codes[: key_count + 1], kinds, codes[key_count + 1 :])

    def may_repeat(self, belief_sets: BeliefSets) -> bool:
        """Whether two atoms are one row in some outcome, as the groups of 2 and of a blank are."""
        if not self.identity:
            return False
        try:
            arguments = [*self.codes[:-1], *self.identity]
            return len(repeats_among(self.values, arguments, self.atoms, belief_sets).rows) > 0
        except RepeatsError:
            return True

    @property
    def text_positions(self) -> list[int]:
        return [at for at in range(len(self.codes)) if self.kinds[at] == "text"]

    def texts(self, at: int) -> tuple[pa.Array, Indices]:
        """Returns the distinct ones, and where each row's is among them."""
        distinct = np.unique(self.codes[at])
        texts = string_array(*self.values.cells(distinct)).cast(pa.large_string())
        marked = pc.binary_join_element_wise(texts, *pa.array([_UNNAMED, ""], texts.type))
        texts = pc.if_else(self.values.is_string(distinct), texts, marked)
        return texts, np.searchsorted(distinct, self.codes[at])

    def column(self, at: int, all_texts: pa.Array) -> Rows:
        """Returns the rows with this argument as their weight, and no groups yet."""
        if self.kinds[at] != "text":
            return weighed_rows(self.values.exact, self.atoms, self.atoms, self.codes[at])
        own, positions = self.texts(at)
        ranks = Ratios.whole(pc.index_in(own, all_texts).to_numpy()[positions])
        return Rows(self.atoms, self.atoms, ranks, np.full(len(ranks), NO_FORMULA))


class Outcomes:
    """Holds the rows of some relations. Each has a group's keys, a weight, and then an identity."""

    def __init__(
        self,
        answer: Answer,
        shown: dict[Relation, Signature],
        key_count: int,
        most_lanes: int,
        memory: Memory,
        watch: Callable[..., None],
    ) -> None:
        ground = with_coded_terms(answer.ground, [*shown.values()], memory)
        (view,) = answer.world_views
        self._weigher, self.reserve = Weigher(ground, watch), memory.reserving("A bound")
        self.belief_sets = BeliefSets(ground.program, view, most_lanes, watch, only_least=True)
        self.tests, self.is_rounded = self._weigher.tests(view), False
        no_values = Values({"": Texts.of([])}, {"": Texts.of([])}, [], ground.exact)
        self.exact = no_values.exact

        by_name, empty = {own.signature: own for own in ground.columns}, np.empty(0, np.int64)
        found: list[_Ground] = []
        for relation, signature in shown.items():
            own, kinds = by_name.get(signature), [f.type.kind for f in relation.fields]
            rows = _Ground(no_values, empty, [empty] * (key_count + 1), kinds)
            found.append(_Ground.of(own, view, key_count, kinds) if own else rows)
        texts = [rows.texts(at)[0] for rows in found for at in rows.text_positions]
        every = pc.unique(pa.chunked_array(texts, pa.large_string()))
        self._texts = every.take(pc.sort_indices(every))
        is_unnamed = pc.ends_with(self._texts, _UNNAMED).to_numpy(zero_copy_only=False)

        *keys, weights = (
            [rows.column(at, self._texts) for rows in found] for at in range(key_count + 1)
        )
        for rows, own in zip(found, weights, strict=True):
            if key_count in rows.text_positions and is_unnamed[own.firm.top].any():
                raise OpenValueError(key_count)
        for at, parts in enumerate(keys):
            if any((part.formulas != NO_FORMULA).any() for part in parts):
                raise OpenValueError(at)
        keys = [Ratios.joined([part.firm for part in parts]) for parts in keys]
        sizes = [len(rows.atoms) for rows in found]
        groups, firsts = _distinct(keys, sum(sizes))
        self.group_count = len(firsts)
        self.rows = {
            relation: rows._replace(groups=own)
            for relation, rows, own in zip(
                shown, weights, np.split(groups, np.cumsum(sizes)[:-1]), strict=True
            )
        }
        pairs = zip(shown, found, strict=True)
        self.repeating = {relation for relation, own in pairs if own.may_repeat(self.belief_sets)}
        """The relations whose atoms must not be added up."""
        self.keys = [key[firsts] for key in keys]
        """Of each group, with infinity for a text that nothing names."""
        for at in found[0].text_positions:
            if at < key_count:
                own = self.keys[at]
                self.keys[at] = own.where(~is_unnamed[own.top], infinities(len(own)))
        self.alike, self.firsts = _distinct(self.keys, self.group_count)
        """Numbers the groups by those keys, in order, and gives one group for each number."""

    @property
    def has_formulas(self) -> bool:
        return any((rows.formulas != NO_FORMULA).any() for rows in self.rows.values())

    def firm(self, rows: Rows, together: Indices | None = None) -> FirmWeights:
        found = self._weigher.firm(
            self.exact, rows, self.belief_sets, self.reserve, together=together
        )
        atoms = found.atoms
        if (is_long := _has_long_totals(atoms)).any():
            unit = Ratios.of([10 ** (2 * PLACES)])
            least, greatest = (
                ((end * unit).floor() * unit.inverse()).where(is_long, end)
                for end in (atoms.least, -atoms.greatest)
            )
            found = found._replace(atoms=atoms._replace(least=least, greatest=-greatest))
        self.is_rounded |= found.is_rounded or bool(is_long.any())
        return found

    def column(self, numbers: Ratios, type_: Type) -> Cells:
        """Returns values of this type, with a null for infinity."""
        tops, bottoms, is_null = _finite(numbers)
        match type_.kind:
            case "text":
                return self._texts.take(_integers(tops, is_null)).cast(pa.string())
            case "boolean":
                return pa.array(tops != 0, mask=is_null)
            case "date":
                return _integers(tops, is_null).cast(pa.int32()).cast(pa.date32())
            case "timestamp":
                whole = narrowed(times(tops, np.array([_MICROSECONDS])) // bottoms)
                return _integers(whole, is_null).cast(pa.timestamp("us"))
        return number_cells(numbers, type_)


def _finite(numbers: Ratios) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the tops and bottoms, with zero for infinity, and where that is."""
    is_null = numbers.is_infinite
    numbers = numbers.where(~is_null, Ratios.zeros(len(numbers))).reduced()
    return numbers.top, numbers.bottom, is_null


def number_cells(numbers: Ratios, type_: Type) -> Cells:
    """Returns integers or decimals, with a null for infinity."""
    tops, bottoms, is_null = _finite(numbers)
    distinct = set(bottoms.tolist())
    if any(places_of(Fraction(1, bottom)) is None for bottom in distinct):
        return number_column(_integers(tops, is_null), _integers(bottoms), False)
    unit = math.lcm(*distinct)
    scaled = times(tops, narrowed(np.array([unit], object)) // bottoms)
    return number_column(_integers(scaled, is_null), unit, type_.kind == "integer")


def _has_long_totals(atoms: WeightedAtoms) -> Mask:
    """Marks the atoms of groups whose totals would be longer fractions than the rules can hold."""
    bottoms = np.stack([atoms.least.bottom, atoms.greatest.bottom])
    if small_multiple(bottoms.ravel(), 62):
        return np.zeros(len(atoms.groups), np.bool_)
    bits = np.vectorize(int.bit_length, [np.int64])(bottoms.astype(object)).sum(axis=0)
    is_long = np.bincount(atoms.groups, bits) > _MOST_BITS
    members = Members.of(atoms.groups, len(is_long))
    for group in np.flatnonzero(is_long).tolist():
        is_long[group] = not small_multiple(bottoms[:, members.at(group)].ravel(), _MOST_BITS)
    return is_long[atoms.groups]


def _distinct(keys: Sequence[Ratios], count: int) -> tuple[Indices, Indices]:
    """Numbers the rows by their keys, in an order that is the same in any solve."""
    if not keys:
        return np.zeros(count, np.int64), np.zeros(1, np.int64)
    sides = [side for key in keys for side in (key.top, key.bottom)]
    order = np.lexsort(sides[::-1])
    is_first = np.arange(count) == 0
    for side in sides:
        is_first[1:] |= side[order[1:]] != side[order[:-1]]
    numbers = np.empty(count, np.int64)
    numbers[order] = np.cumsum(is_first) - 1
    return numbers, order[is_first]


def _integers(numbers: np.ndarray, is_null: np.ndarray | None = None) -> pa.Array:
    """Those that are too wide are given as their digits."""
    numbers = narrowed(numbers)
    if numbers.dtype == object:
        return pa.array(list(map(digits_of, numbers.tolist())), pa.string(), mask=is_null)
    return pa.array(numbers, mask=is_null)
