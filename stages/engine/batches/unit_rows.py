"""Lists the atoms of one predicate that may hold in a bucket's units."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..core.table_facts import Mask
from ..rows.circuit import Amount, Text
from ..rows.policy import Atom
from .arithmetic import Fractions
from .blocks import Block, Strings, Values, moments_as_text
from .drafts import Kinds, joined, unsorted
from .readout import Family, Outcomes, Union, family_of
from .unit_values import Chosen, UnitValues


class _Listed(NamedTuple):
    block: Block
    units: Chosen
    are_open: list[Mask | None]
    """For each argument, the rows in which it rests on a blank."""


class UnitRows:
    """Makes blocks of atoms, and marks the units whose atoms only the general engine can list."""

    def __init__(self, outcomes: Outcomes, values: UnitValues, for_general: Mask) -> None:
        """It adds to `for_general`. The blocks may have rows of those units, to be left out."""
        self._outcomes, self._values, self._for_general = outcomes, values, for_general

    def blocks(
        self, families: Sequence[Family], unions: Sequence[Union], kinds: Kinds
    ) -> list[Block]:
        blocks = [self._listed(family, kinds).block for family in families]
        blocks += [block for union in unions for block in self._of_union(union, kinds)]
        blocks = [block for block in blocks if len(block.known)]
        self._set_equal_rows_aside([own for own in blocks if _has_null(own)], kinds)
        return blocks

    def of_atom(self, atom: Atom, units: Chosen, kinds: Kinds) -> Block:
        """Lists one atom as possible in these units. None of its values may rest on a blank."""
        known = np.zeros(len(units), np.bool_)
        return self._in_units(family_of([atom]), kinds, units, None, known).block

    def _listed(self, family: Family, kinds: Kinds) -> _Listed:
        return self._in_units(family, kinds, *self._outcomes.holding(family.gates))

    def _in_units(
        self, family: Family, kinds: Kinds, units: Chosen, members: Any, known: Mask
    ) -> _Listed:
        arguments: list[Values] = []
        are_open = []
        for value, kind in zip(family.arguments, kinds, strict=True):
            if isinstance(value, Fractions | Strings):
                members = np.zeros(len(units), np.int32) if members is None else members
                arguments.append(value.take(members))
                are_open.append(None)
                continue
            values, is_open, is_unfit = self._values.of(value, units)
            if is_unfit is not None:
                self._for_general[units[is_unfit]] = True
            if kind not in ("date", "timestamp") and self._is_read_as_text(value):
                values = moments_as_text(values) if isinstance(values, Fractions) else values
            arguments.append(values)
            are_open.append(is_open if is_open is not None and is_open.any() else None)
        return _Listed(Block(arguments, known, units), units, are_open)

    def _is_read_as_text(self, value: Amount | Text) -> bool:
        """Says whether it is a cell's moment, which is a string unless the rules type it."""
        return isinstance(value, Amount) and value.is_moment and self._values.is_one_cell(value)

    def _of_union(self, union: Union, kinds: Kinds) -> Iterator[Block]:
        atoms = [self._listed(family, kinds) for family in union.families]
        if union.gate is not None:
            atoms = list(self._merged(atoms, union))
        for block, _, are_open in atoms:
            yield from _by_nulls(block, are_open)

    def _merged(self, atoms: list[_Listed], union: Union) -> Iterator[_Listed]:
        """Keeps one atom of each unit in which all that may hold are null at every position."""
        assert union.gate is not None
        is_merged = np.ones(len(self._for_general), np.bool_)
        for _, units, are_open in atoms:
            for is_open in (are_open[at] for at in union.positions):
                is_merged[units if is_open is None else units[~is_open]] = False
        may_fail, is_listed = self._outcomes.of(union.gate)[1], np.zeros_like(is_merged)
        for block, units, are_open in atoms:
            known = np.where(is_merged[units], ~may_fail[units], block.known)
            kept = ~(is_merged[units] & is_listed[units])
            is_listed[units] = True
            masks = [None if mask is None else mask[kept] for mask in are_open]
            yield _Listed(block._replace(known=known).take(kept), units[kept], masks)

    def _set_equal_rows_aside(self, blocks: list[Block], kinds: Kinds) -> None:
        """Rows with nulls may still be equal, and no gate tells the status of the one for them."""
        if len(blocks) < 2:
            return
        every = np.concatenate([block.unit_of_rows for block in blocks])
        has_several = (
            np.bincount(every, minlength=len(self._for_general)) > 1
        ) & ~self._for_general
        blocks = [block.take(has_several[block.unit_of_rows]) for block in blocks]
        if drafts := [unsorted(block, kinds) for block in blocks if len(block.known)]:
            from ..answers.bounds.keys import distinct_rows

            numbers = distinct_rows([own.plain for own in joined(drafts, kinds).columns]).numbers
            every = np.concatenate([block.unit_of_rows for block in blocks])
            self._for_general[every[np.bincount(numbers)[numbers] > 1]] = True


def _has_null(block: Block) -> bool:
    return any(values is None for values in block.arguments)


def _by_nulls(block: Block, are_open: Sequence[Mask | None]) -> Iterator[Block]:
    """Splits a block, so that each argument is null in all of a part or in none."""
    for at, is_open in enumerate(are_open):
        if is_open is not None and is_open.any():
            nulled = [None if own == at else values for own, values in enumerate(block.arguments)]
            for arguments, rows in ((block.arguments, ~is_open), (nulled, is_open)):
                later = [
                    None if mask is None or own <= at else mask[rows]
                    for own, mask in enumerate(are_open)
                ]
                yield from _by_nulls(block._replace(arguments=arguments).take(rows), later)
            return
    yield block
