"""Puts world views in the user's terms: atoms by name, and a table for each shown predicate."""

import functools
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ....schemas.errors import InputError
from ..core import native
from ..core.ground_program import Atoms, GroundProgram, Names, Units
from ..core.memory import Memory
from ..core.names import Signature, bridged_atom
from ..core.numbers import Kind
from ..core.program import FALSE, KNOWN, POSSIBLE, Indices, Program, Statuses
from ..language.source import Source
from .result_rows import Relation, integer_array, selected_rows, statuses_of, string_array
from .shown import TYPED, NamedColumns

if TYPE_CHECKING:
    from ...tables.stored import AnyTable
    from .row_results import RowRelation, RowResults

NAMELESS_TABLE = "term"


@dataclass(frozen=True)
class Answer:
    """Holds the world views that a solve found. Their atoms are named only when asked for."""

    ground: GroundProgram
    world_views: list[Statuses]
    more: bool | None
    """Whether there are other world views; None if that was not found out."""
    rows: "RowResults | None" = None
    """What the row engine found, which is in every world view. `ground` is then the rest."""

    @classmethod
    def of_rows(cls, rows: "RowResults | None") -> "Answer":
        """Returns the answer of a program that leaves nothing to the general engine."""
        nothing = Names(np.zeros(0, np.uint8), np.zeros(1, np.int64), np.zeros(0, np.int32))
        ground = GroundProgram(Program(np.zeros(4, np.int32)), nothing, [], [], None, [])
        return cls(ground, [np.zeros(0, np.uint8)], False, rows)

    @property
    def shown(self) -> list[Names | NamedColumns]:
        """The general engine's shown atoms in parts, each of which can name its own."""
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
        views = [
            {"known": names[shown == KNOWN].tolist(), "possible": names[shown == POSSIBLE].tolist()}
            for shown in self._statuses(np.concatenate(parts)[order])
        ]
        for status in ("known", "possible") if self.rows else ():
            relations = self._row_relations.values()
            shared = sorted(name for own in relations for name in own.names(status == "known"))
            for view in views:
                view[status] = sorted(shared + view[status])
        return views

    def subjective_views(self) -> Iterator[tuple[list[str], list[str]]]:
        """For each world view, the atoms a for which to report K a, and those for M a.

        They are the shown atoms if the rules choose any, and otherwise those that they ask about.
        """
        if (bridges := self.ground.bridges) is None or self.rows:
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
    def _relations(self) -> dict[Signature, Relation]:
        ground, views = self.ground, self.world_views

        def kinds(signature: Signature) -> Sequence[Kind | None]:
            return ground.kinds.get(signature, [None] * signature.arity)

        found = {shown: Relation.empty(kinds(shown)) for shown in ground.shown_signatures}
        found |= _tabulate(ground.named, views)
        for shown in ground.columns:
            found[shown.signature] = NamedColumns(shown).rows_in(views, kinds(shown.signature))
        # Where the rules tell an empty table's types, they do not depend on what was ground.
        for shown in (shown for shown, own in found.items() if not len(own.known)):
            found[shown] = Relation.empty(kinds(shown)) if shown in ground.kinds else found[shown]
        return found

    @property
    def _row_relations(self) -> "Mapping[Signature, RowRelation]":
        return self.rows.relations if self.rows else {}

    @functools.cached_property
    def table_names(self) -> dict[Signature, str]:
        return table_names([*{**self._relations, **self._row_relations}])

    @functools.cached_property
    def results(self) -> "dict[str, Relation | RowRelation]":
        """The rows of each shown predicate, whichever engine found them, by their table's name."""
        found, names = {**self._relations, **self._row_relations}, self.table_names
        return {names[shown]: found[shown] for shown in sorted(found, key=names.__getitem__)}

    @functools.cached_property
    def relations(self) -> dict[str, Relation]:
        """Those of the `results` that the general engine found."""
        return {name: own for name, own in self.results.items() if isinstance(own, Relation)}

    @property
    def units(self) -> Mapping[tuple[Signature, int], Units]:
        return {**self.ground.units, **self.rows.units} if self.rows else self.ground.units

    @functools.cached_property
    def tables(self) -> "dict[str, AnyTable]":
        """The row engine's may be on disk, and then have the names that `outputs` gives already."""
        views = len(self.world_views)
        return {
            name: own.table() if isinstance(own, Relation) else own.table(views)
            for name, own in self.results.items()
        }

    def _statuses(self, atoms: Atoms) -> Iterator[Statuses]:
        return (statuses_of(atoms, view) for view in self.world_views)


def publishable(ground: GroundProgram, memory: Memory) -> GroundProgram:
    """Prepares the shown atoms that hold exact values or dates. It must come before solving."""
    typed = [shown for shown, kinds in ground.kinds.items() if set(kinds).intersection(TYPED)]
    if ground.exact is None and not typed:
        return ground
    from .coded_terms import with_coded_terms  # most programs have no exact value
    from .null_rows import with_null_rows

    return with_null_rows(with_coded_terms(ground, typed, memory))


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
