"""Lists an aggregate's elements by group, so that equal tuples count once under every filling."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..core.formulas import AND
from ..core.ground_program import FACT, Atoms
from ..core.program import spans
from ..exact.exact_values import Codes
from ..exact.intervals import Mask
from .bodies import Bodies
from .calculations import test_atoms
from .exact_columns import compare, same
from .fragment import Atom, JoinRule, Total
from .relation import Relation, positions_in, row_keys


class Elements(NamedTuple):
    """Distinct tuples, sorted by their groups."""

    groups: Codes
    weights: Codes
    is_sure: Mask
    origins: Codes
    """Where each stands among `all_atoms`."""
    all_atoms: Callable[[], Atoms]
    """Can be called once the elements' predicate is numbered."""

    def only(self, chosen: Mask) -> "Elements":
        columns: Any = (column[chosen] for column in self[:-1])
        return Elements._make([*columns, self.all_atoms])

    def atoms(self, chosen: Codes) -> Atoms:
        return self.all_atoms()[self.origins[chosen]]


def elements_of(
    rule: JoinRule, step: Total, groups: Relation, bodies: Bodies, is_recursive: bool
) -> Elements:
    reserve, size = bodies.engine.memory.reserving(rule.place), groups.arity
    extent = bodies.extent(Atom(step.elements, ()))
    rows = extent.upper.sorted(reserve)
    reserve(rows.rows * 100)
    is_sure = np.full(rows.rows, extent.lower is extent.upper)
    if extent.lower is not extent.upper:
        is_sure[positions_in(rows, extent.lower)] = True
    group_of = groups_of(groups, rows)
    atoms = functools.partial(extent.atoms, reserve)
    # A repeat changes no least or greatest value.
    compared = rows if step.function == "sum" else Relation.empty(rows.arity)
    later, earlier, tests = _look_alikes(compared, group_of, size, bodies)
    if len(later) and is_recursive:
        raise rule.place.error(
            "two tuples of this aggregate differ only in a blank number, and so may be one, which "
            "a recursion cannot tell.\nAdd the key of their row to the tuple."
        )
    if len(later):
        is_sure[later] = False
        atoms = functools.partial(_unless_repeated, rule, bodies, atoms, later, earlier, tests)
    weights = rows.columns[size].astype(np.int64)
    every = Elements(group_of, weights, is_sure, np.arange(rows.rows), functools.cache(atoms))
    return every.only(group_of >= 0)


def groups_of(groups: Relation, rows: Relation) -> Codes:
    """Returns where the first columns of each row stand among the sorted groups, or -1."""
    if not groups.arity:
        return np.full(rows.rows, 0 if groups.rows else -1)
    return positions_in(groups, Relation(rows.columns[: groups.arity]))


def _look_alikes(
    rows: Relation, group_of: Codes, size: int, bodies: Bodies
) -> tuple[Codes, Codes, Codes]:
    """Returns the pairs of tuples that are equal under some filling, and the test for that."""
    exact, nothing = bodies.engine.values.exact, np.empty(0, np.int64)
    pending = [exact.are_pending(column) for column in rows.columns[size:]]
    loose = [size + at for at, marks in enumerate(pending) if marks.any()]
    if not loose:
        return nothing, nothing, nothing
    keys = row_keys([column for at, column in enumerate(rows.columns) if at not in loose])
    is_pending = np.logical_or.reduce(pending) & (group_of >= 0)
    # A pending weight goes first, and so always counts: the total then rests on its blank.
    order = np.lexsort((is_pending != (size in loose), keys))
    is_pending = is_pending[order]
    starts = np.searchsorted(keys[order], keys[order])
    # Firm tuples are distinct, so such a one is compared only with the pending ones before it.
    before = np.cumsum(is_pending) - is_pending
    lengths = np.where(is_pending, np.arange(len(order)) - starts, before - before[starts])
    bodies.engine.memory.reserve(200 * int(lengths.sum()), "An aggregate")
    later, earlier = np.repeat(order, lengths), order[spans(starts, lengths)]
    tests = same(exact.true, later)
    for column in (rows.columns[at].astype(np.int64, copy=False) for at in loose):
        equal = compare(exact, column[later], "=", column[earlier])
        later, earlier, tests, equal = (
            a[equal != exact.false] for a in (later, earlier, tests, equal)
        )
        both = (tests != exact.true) & (equal != exact.true)
        equal[both] = exact.of_formulas(AND, tests[both], equal[both])
        tests = np.where(equal == exact.true, tests, equal)
    return later, earlier, tests


def _unless_repeated(
    rule: JoinRule,
    bodies: Bodies,
    own_atoms: Callable[[], Atoms],
    later: Codes,
    earlier: Codes,
    tests: Codes,
) -> Atoms:
    """Returns atoms by which a tuple counts only where no earlier one that holds equals it."""
    ground, reserve = bodies.ground, bodies.engine.memory.reserving(rule.place)
    atoms = np.array(own_atoms())
    assert (atoms >= FACT).all()
    distinct, inverse = np.unique(later, return_inverse=True)
    repeated, counted = ground.new_atoms(len(distinct)), ground.new_atoms(len(distinct))
    ground.add(repeated[inverse, None], [atoms[earlier], test_atoms(bodies, tests, rule)], reserve)
    ground.add(counted[:, None], [atoms[distinct], -repeated], reserve)
    atoms[distinct] = counted
    return atoms
