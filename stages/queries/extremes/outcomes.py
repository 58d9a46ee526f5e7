"""Reads a solve's ground rows: which atom each has, which group it is in, and what it weighs.

Here every value is a fraction: a date is its days, and a text is its rank among all the texts.
"""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import cast

import numpy as np
import pyarrow as pa

from ...engine.answers.answer import Answer
from ...engine.answers.bounds.clusters import NO_FORMULA, Members, Rows
from ...engine.answers.bounds.extremes import BeliefSets
from ...engine.answers.bounds.firm_weights import FirmWeights, Weigher, settled, weighed_rows
from ...engine.answers.bounds.keys import distinct_rows
from ...engine.answers.bounds.ratios import Mask, Ratios, narrowed, times
from ...engine.answers.bounds.weighted_atoms import WeightedAtoms
from ...engine.answers.coded_terms import with_coded_terms
from ...engine.answers.result_rows import string_array
from ...engine.core.ground_program import UNMENTIONED, ShownColumns
from ...engine.core.memory import Memory
from ...engine.core.names import OTHER, Constant, Signature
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
from .totals import small_multiple

_MICROSECONDS = 86_400 * 10**6
_MOST_BITS = 4096


class OpenValueError(Exception):
    """A key, or a text to be ordered, rests on a blank whose values are not listed."""

    def __init__(self, position: int) -> None:
        self.position = position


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
        self.belief_sets = BeliefSets(ground.program, view, most_lanes, watch)
        self.tests, self.is_rounded = self._weigher.tests(view), False
        no_values = Values({"": Texts.of([])}, {"": Texts.of([])}, [], ground.exact)
        self.exact = no_values.exact

        by_name = {own.signature: own for own in ground.columns}
        found: dict[Relation, tuple[Values, Indices, list[Codes]]] = {}
        for relation, signature in shown.items():
            if own := by_name.get(signature):
                found[relation] = _ground_rows(own, relation, key_count, view)
            else:
                atoms, *codes = np.empty((key_count + 2, 0), np.int64)
                found[relation] = no_values, atoms, codes

        texts = {
            (relation, at): _texts(values, column)
            for relation, (values, _, codes) in found.items()
            for at, column in enumerate(codes)
            if relation.fields[at].type.kind == "text"
        }
        every = pc.unique(pa.chunked_array([own for own, _ in texts.values()], pa.large_string()))
        self._texts = every.take(pc.sort_indices(every))

        def cells(relation: Relation, at: int) -> Rows:
            values, atoms, codes = found[relation]
            if (relation, at) not in texts:
                return weighed_rows(values.exact, atoms, atoms, codes[at])
            own, positions = texts[relation, at]
            ranks = pc.index_in(own, self._texts).to_numpy()[positions]
            return Rows(atoms, atoms, Ratios.whole(ranks), np.full(len(atoms), NO_FORMULA))

        keys = [_firm([cells(relation, at) for relation in shown], at) for at in range(key_count)]
        sizes = [len(found[relation][1]) for relation in shown]
        groups, firsts = np.zeros(sum(sizes), np.int64), np.zeros(1, np.int64)
        if keys:
            sides = [side for key in keys for side in (key.top, key.bottom)]
            telling = [_integers(side) for side in sides if (side != side[:1]).any()]
            groups, firsts = distinct_rows(telling or [pa.array(groups)])
            # Two solves of one query list its groups in the same order.
            order = np.lexsort([side[firsts] for side in reversed(sides)])
            groups, firsts = np.argsort(order)[groups], firsts[order]
        self.keys, self.group_count = [key[firsts] for key in keys], len(firsts)
        self.rows = {
            relation: cells(relation, key_count)._replace(groups=own)
            for relation, own in zip(shown, np.split(groups, np.cumsum(sizes)[:-1]), strict=True)
        }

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
        is_null = numbers.is_infinite
        numbers = numbers.where(~is_null, Ratios.zeros(len(numbers))).reduced()
        tops, bottoms = numbers.top, numbers.bottom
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
    bits = np.frompyfunc(int.bit_length, 1, 1)(bottoms.astype(object)).astype(np.int64).sum(axis=0)
    is_long = np.bincount(atoms.groups, bits) > _MOST_BITS
    members = Members.of(atoms.groups, len(is_long))
    for group in np.flatnonzero(is_long).tolist():
        is_long[group] = not small_multiple(bottoms[:, members.at(group)].ravel(), _MOST_BITS)
    return is_long[atoms.groups]


def _ground_rows(
    shown: ShownColumns, relation: Relation, key_count: int, view: Statuses
) -> tuple[Values, Indices, list[Codes]]:
    """Returns the atoms that can hold, with their keys and weights.

    Texts that nothing names are all alike as keys, so the groups of the first stand for the rest.
    """
    rows, values = shown.unmerged or shown, cast(Values, shown.values)
    atoms = settled(rows.atoms, view)
    kept = atoms != UNMENTIONED
    codes = [column.astype(np.int64) for column in rows.arguments[: key_count + 1]]
    texts = [at for at in range(key_count + 1) if relation.fields[at].type.kind == "text"]
    unnamed = {at: own for at in texts if (own := kept & ~values.is_string(codes[at])).any()}
    for at, own in unnamed.items():
        is_later = own & (codes[at] != values.find(Constant(OTHER, bare=True)))
        if at == key_count or (is_later.any() and len(unnamed) > 1):
            raise OpenValueError(at)
        kept &= ~is_later
    return values, atoms[kept], [column[kept] for column in codes]


def _texts(values: Values, codes: Codes) -> tuple[pa.Array, Indices]:
    """Returns the distinct texts, with null for one that nothing names, and where each code is."""
    distinct, positions = np.unique(codes, return_inverse=True)
    texts = string_array(*values.cells(distinct)).cast(pa.large_string())
    return pc.if_else(values.is_string(distinct), texts, pa.scalar(None, texts.type)), positions


def _firm(parts: Sequence[Rows], position: int) -> Ratios:
    if any((part.formulas != NO_FORMULA).any() for part in parts):
        raise OpenValueError(position)
    return Ratios.joined([part.firm for part in parts])


def _integers(numbers: np.ndarray, is_null: np.ndarray | None = None) -> pa.Array:
    """Those that are too wide are given as their digits."""
    numbers = narrowed(numbers)
    if numbers.dtype == object:
        return pa.array(list(map(digits_of, numbers.tolist())), pa.string(), mask=is_null)
    return pa.array(numbers, mask=is_null)
