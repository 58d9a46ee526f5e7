"""World views in the user's terms: atoms by name, and a table for each shown predicate."""

import functools
import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...schemas.errors import InputError
from ..planner import native
from ..planner.program import FALSE, KNOWN, POSSIBLE, Indices, Statuses
from .grounder import GroundProgram
from .names import Signature, bridged_atom
from .source import Source

NAMELESS_TABLE = "term"


class Relation(NamedTuple):
    """The rows of one result table, by world view and then by their arguments."""

    arguments: list[pa.Array]
    atoms: Indices
    known: NDArray[np.bool_]
    world_view: Indices


@dataclass(frozen=True)
class Answer:
    ground: GroundProgram
    world_views: list[Statuses]
    more: bool | None
    """Whether there are other world views; None if that was not found out."""

    def names(self, atoms: Indices) -> list[str]:
        """As clingo spells them."""
        text, offsets = self.ground.shown_text.data, self.ground.shown_offsets
        spans = zip(offsets[atoms].tolist(), offsets[atoms + 1].tolist(), strict=True)
        return [str(text[start:end], "utf-8") for start, end in spans]

    def named_views(self) -> list[dict[str, list[str]]]:
        """Each atom is named and sorted once, however many world views have it."""
        if not self.world_views:
            return []
        ever = np.flatnonzero(functools.reduce(np.maximum, self._shown_statuses()) != FALSE)
        names = np.array(self.names(ever), object)
        order = np.array(sorted(range(len(ever)), key=names.tolist().__getitem__), np.int64)
        names = names[order]
        return [
            {"known": names[shown == KNOWN].tolist(), "possible": names[shown == POSSIBLE].tolist()}
            for shown in self._statuses_of(self.ground.shown_atoms[ever[order]])
        ]

    def subjective_views(self) -> Iterator[tuple[list[str], list[str]]]:
        """For each world view, the atoms a for which to report K a, and those for M a.

        They are the shown atoms if the rules choose any, and otherwise those that they ask about.
        """
        if (bridges := self.ground.bridges) is None:
            yield from ((view["known"], view["possible"]) for view in self.named_views())
            return
        spans = itertools.pairwise(bridges.offsets.tolist())
        names = (bridged_atom(str(bridges.text.data[start:end], "utf-8")) for start, end in spans)
        asked = sorted((*name, index) for index, name in enumerate(names) if name)
        atoms = np.array([atom for _, atom, _ in asked], object)
        is_k = np.array([kind == "k" for kind, _, _ in asked], np.bool_)
        for row in self._statuses_of(bridges.atoms[[index for _, _, index in asked]]):
            holding = (is_k & (row == KNOWN), ~is_k & (row != FALSE))
            known, possible = (list(dict.fromkeys(atoms[side].tolist())) for side in holding)
            yield known, possible

    @functools.cached_property
    def relations(self) -> dict[str, Relation]:
        atoms, known, numbers = [np.empty(0, np.int64)], [np.empty(0, np.bool_)], [0]
        for shown in self._shown_statuses():
            atoms.append(np.flatnonzero(shown != FALSE))
            known.append(shown[atoms[-1]] == KNOWN)
            numbers.append(len(atoms[-1]))
        selection, is_known = np.concatenate(atoms), np.concatenate(known)
        world_view = np.repeat(np.arange(len(numbers)), numbers)

        found = {
            signature: (selection[:0], [pa.array([], pa.string())] * signature.arity)
            for signature in self.ground.shown_signatures
        } | dict(_tabulate(self.ground, selection, world_view))
        names = table_names(found)
        return {
            names[signature]: Relation(arguments, selection[rows], is_known[rows], world_view[rows])
            for signature, (rows, arguments) in sorted(found.items(), key=lambda i: names[i[0]])
        }

    @functools.cached_property
    def tables(self) -> dict[str, pa.Table]:
        return {
            name: pa.table(
                {f"arg{number}": column for number, column in enumerate(relation.arguments, 1)}
                | {
                    "status": _statuses(relation.known),
                    "world_view": _integers(relation.world_view),
                }
            )
            for name, relation in self.relations.items()
        }

    def _shown_statuses(self) -> Iterator[Statuses]:
        return self._statuses_of(self.ground.shown_atoms)

    def _statuses_of(self, atoms: NDArray[np.int32]) -> Iterator[Statuses]:
        fact, unmentioned = np.array([KNOWN], np.uint8), np.array([FALSE], np.uint8)
        for view in self.world_views:
            yield np.concatenate([fact, view, unmentioned])[atoms]


def _tabulate(
    ground: GroundProgram, selection: Indices, world_view: Indices
) -> Iterator[tuple[Signature, tuple[Indices, list[pa.Array]]]]:
    names = ground.shown_text, ground.shown_offsets, len(ground.shown_atoms)
    arrays = iter(native.call("tabulate", *names, selection, world_view, len(selection)))
    for name in arrays:
        integers, rows = next(arrays), next(arrays).view(np.int64)
        columns = [
            _integers(next(arrays).view(np.int64))
            if is_integer
            else _strings(next(arrays), next(arrays).view(np.int64))
            for is_integer in integers
        ]
        yield Signature(name.tobytes().decode(), len(columns)), (rows, columns)


# Arrays are made from buffers: `pa.array` would import numpy.ma, a twentieth of a small run.
def _integers(numbers: Indices) -> pa.Array:
    return pa.Array.from_buffers(pa.int64(), len(numbers), [None, pa.py_buffer(numbers)])


def _statuses(known: NDArray[np.bool_]) -> pa.Array:
    padded = np.where(known, b"known", b"possible").view(np.uint8)
    lengths = np.where(known, len("known"), len("possible"))
    return _strings(padded[padded != 0], np.concatenate([[0], np.cumsum(lengths)]))


def _strings(text: NDArray[np.uint8], offsets: Indices) -> pa.Array:
    small = len(text) < 2**31
    buffers = [
        None,
        pa.py_buffer(offsets.astype(np.int32) if small else offsets),
        pa.py_buffer(text),
    ]
    return pa.Array.from_buffers(
        pa.string() if small else pa.large_string(), len(offsets) - 1, buffers
    )


def table_names(signatures: Collection[Signature]) -> dict[Signature, str]:
    arities = Counter(signature.name for signature in signatures)
    owners: dict[str, Signature] = {}
    for signature in signatures:
        name = signature.name.replace("-", "neg_") or NAMELESS_TABLE
        if arities[signature.name] > 1:
            name += f"_{signature.arity}"
        if owners.setdefault(name, signature) != signature:
            raise InputError(
                f"`{owners[name]}` and `{signature}` would both be the result table `{name}`. "
                "Rename one, or leave it out with #show.",
                ("program",),
            )
    return {signature: name for name, signature in owners.items()}


def possible_outputs(sources: Sequence[Source]) -> Collection[str] | None:
    """The result tables' names, where `#show p/1.` statements alone settle them."""
    shows = [signature for source in sources for signature in source.shown_signatures()]
    if not shows or len(shows) < sum(len(re.findall(r"#show\b", s.skeleton)) for s in sources):
        return None
    return table_names({signature for signature in shows if signature}).values()
