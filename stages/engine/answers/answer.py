"""Puts world views in the user's terms: atoms by name, and a table for each shown predicate."""

import functools
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ....schemas.errors import InputError
from ..core import native
from ..core.ground_program import Atoms, GroundProgram, Names
from ..core.names import Signature, bridged_atom
from ..core.program import FALSE, KNOWN, POSSIBLE, Indices, Statuses
from ..language.source import Source
from .result_rows import Relation, integer_array, selected_rows, statuses_of, string_array
from .shown import NamedColumns

NAMELESS_TABLE = "term"


@dataclass(frozen=True)
class Answer:
    """Holds the world views that a solve found. Their atoms are named only when asked for."""

    ground: GroundProgram
    world_views: list[Statuses]
    more: bool | None
    """Whether there are other world views; None if that was not found out."""

    @property
    def shown(self) -> list[Names | NamedColumns]:
        """The shown atoms in parts, each of which can name its own."""
        return [self.ground.named, *map(NamedColumns, self.ground.columns)]

    def named_views(self) -> list[dict[str, list[str]]]:
        """As clingo spells them. Each is named and sorted once, for all the world views."""
        if not self.world_views:
            return []
        listed, parts = [], []
        for shown in self.shown:
            ever = np.flatnonzero(
                functools.reduce(np.maximum, self._statuses(shown.atoms)) != FALSE
            )
            listed += shown.at(ever)
            parts.append(shown.atoms[ever])
        order = np.array(sorted(range(len(listed)), key=listed.__getitem__), np.int64)
        names = np.array(listed, object)[order]
        return [
            {"known": names[shown == KNOWN].tolist(), "possible": names[shown == POSSIBLE].tolist()}
            for shown in self._statuses(np.concatenate(parts)[order])
        ]

    def subjective_views(self) -> Iterator[tuple[list[str], list[str]]]:
        """For each world view, the atoms a for which to report K a, and those for M a.

        They are the shown atoms if the rules choose any, and otherwise those that they ask about.
        """
        if (bridges := self.ground.bridges) is None:
            yield from ((view["known"], view["possible"]) for view in self.named_views())
            return
        names = map(bridged_atom, bridges.at(np.arange(len(bridges.atoms))))
        asked = sorted((*name, index) for index, name in enumerate(names) if name)
        atoms = np.array([atom for _, atom, _ in asked], object)
        is_k = np.array([kind == "k" for kind, _, _ in asked], np.bool_)
        for row in self._statuses(bridges.atoms[[index for _, _, index in asked]]):
            holding = (is_k & (row == KNOWN), ~is_k & (row != FALSE))
            known, possible = (list(dict.fromkeys(atoms[side].tolist())) for side in holding)
            yield known, possible

    @functools.cached_property
    def relations(self) -> dict[str, Relation]:
        found = {shown: Relation.empty(shown.arity) for shown in self.ground.shown_signatures}
        found |= _tabulate(self.ground.named, self.world_views)
        found |= {
            shown.signature: NamedColumns(shown).rows_in(self.world_views)
            for shown in self.ground.columns
        }
        names = table_names(found)
        return {names[shown]: found[shown] for shown in sorted(found, key=names.__getitem__)}

    @functools.cached_property
    def tables(self) -> dict[str, pa.Table]:
        return {name: relation.table() for name, relation in self.relations.items()}

    def _statuses(self, atoms: Atoms) -> Iterator[Statuses]:
        return (statuses_of(atoms, view) for view in self.world_views)


def _tabulate(named: Names, views: Sequence[Statuses]) -> Iterator[tuple[Signature, Relation]]:
    selection, known, world_view = selected_rows(named.atoms, views)
    names = named.text, named.offsets, len(named.atoms)
    arrays = iter(native.call("tabulate", *names, selection, world_view, len(selection)))
    for name in arrays:
        integers, rows = next(arrays), next(arrays).view(np.int64)
        columns = [
            integer_array(next(arrays).view(np.int64))
            if is_integer
            else string_array(next(arrays), next(arrays).view(np.int64))
            for is_integer in integers
        ]
        chosen: Indices = selection[rows]
        relation = Relation(
            columns,
            named.atoms[chosen],
            known[rows],
            world_view[rows],
            lambda rows, chosen=chosen: named.at(chosen[rows]),
        )
        yield Signature(name.tobytes().decode(), len(columns)), relation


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
    if not shows or any(source.shows_terms and not source.xlog for source in sources):
        return None
    return table_names({signature for signature in shows if signature}).values()
