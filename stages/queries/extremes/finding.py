"""Finds the ends of one query's values, for each of its rows or groups."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from ....schemas.errors import InputError
from ...engine.answers.bounds.ratios import Ratios
from ...engine.answers.bounds.solved_weights import UnsettledClusterError
from ...engine.core.numbers import PLACES
from ...engine.exact.intervals import Mask
from ...engine.language.sql import relations as r
from ...engine.language.sql.expressions import Expression, read
from ...engine.language.sql.relations import Measure, Relation
from ..keyed_tables import Cells
from ..reach import Reach
from .aggregates import UnsuitedError, always_has
from .identities import Identities
from .members import Members
from .outcomes import OpenValueError, Outcomes
from .questions import Finder, GroupQuestions, of_value

Solve = Callable[[Sequence[Relation], int, Measure], Outcomes]
"""Solves some relations that open with so many keys. Its errors point at the measure."""


class Found(NamedTuple):
    columns: list[Cells]
    """The keys of each row that some outcome has, and then each measure."""
    is_known: Mask | None
    """For each group, whether every outcome has it. None for other rows."""


def find_ends(
    given: Relation, measures: Sequence[Measure], identities: Identities, reach: Reach, solve: Solve
) -> Found:
    """Aggregates are first tried through their members. The rules work out any that are left."""

    def of_rows(chosen: Sequence[Measure]) -> _Part:
        rows = identities.of(given)
        members = Members(rows, [read(field, given.place) for field in rows.identity], reach)
        by_value = {own.argument: of_value(members, own.argument) for own in chosen}
        finders = {measure: by_value[measure.argument] for measure in chosen}
        every = members.counting()
        return _part(solve, [*members.relations.values()], members.keys, every, finders)

    found = _Part([], {}, None)
    if isinstance(given, r.Group):
        questions = GroupQuestions(given, identities, reach)
        finders = {measure: questions.checked(measure) for measure in measures}
        every = questions.members.counting() if given.keys else None
        if relations := questions.relations:
            found = _part(solve, relations, questions.members.keys, every, finders)
    if left := [measure for measure in measures if measure not in found.ends]:
        more = of_rows(left)
        if found.ends and more.keys != found.keys:  # The two may name different open texts.
            more = of_rows(measures)
        found = more._replace(ends=found.ends | more.ends)
    is_known = found.is_known if isinstance(given, r.Group) else None
    return Found([*found.keys, *(found.ends[measure] for measure in measures)], is_known)


class _Part(NamedTuple):
    keys: list[Cells]
    ends: dict[Measure, Cells]
    """It lacks those whose method does not suit the rows."""
    is_known: Mask | None


def _part(
    solve: Solve,
    relations: Sequence[Relation],
    keys: Sequence[Expression],
    every: Relation | None,
    finders: Mapping[Measure, Finder],
) -> _Part:
    """`every` has a row in each group that exists. Without it, there is always one group."""
    first = next(iter(finders))
    try:
        outcomes = solve(relations, len(keys), first)
    except OpenValueError as error:
        if error.position < len(keys):
            raise _unlisted_key(first, keys[error.position]) from None
        measure = next(own for own in finders if own.argument.type.kind == "text")
        raise measure.place.error(
            f"`{measure.function}` of text needs to know all the texts that a blank can hold.\n"
            "List them in the column's `domain`."
        ) from None
    ends, firsts = {}, outcomes.firsts
    for measure, find in finders.items():
        with contextlib.suppress(UnsuitedError), _refusing(measure):
            found = find(outcomes, measure.function == "highest")
            found = _rounded(found) if outcomes.is_rounded else found
            if len(firsts) < len(found):
                _require_alike(found, found[firsts[outcomes.alike]], measure, keys, outcomes)
            ends[measure] = outcomes.column(found[firsts], measure.argument.type)
    pairs = zip(outcomes.keys, keys, strict=True)
    is_known = always_has(outcomes, outcomes.rows[every]) if every else np.ones(1, np.bool_)
    return _Part([outcomes.column(n[firsts], key.type) for n, key in pairs], ends, is_known[firsts])


def _require_alike(
    ends: Ratios, others: Ratios, measure: Measure, keys: Sequence[Expression], outcomes: Outcomes
) -> None:
    """One row of the table stands for all texts that nothing names, so their groups must agree."""
    if (ends.lies_below(others) | others.lies_below(ends)).any():
        pairs = zip(keys, outcomes.keys, strict=True)
        raise _unlisted_key(measure, next(key for key, own in pairs if own.is_infinite.any()))


def _unlisted_key(measure: Measure, key: Expression) -> InputError:
    return measure.place.error(
        f"`{measure.function}` is found for each group, and the key `{key.place.text}` rests on a "
        "blank that can hold too many values to list.\n"
        "Give that column a `domain` of a few values, or group by a band, with CASE."
    )


def _rounded(numbers: Ratios) -> Ratios:
    """Rounds those that may only be close to the true ones, as irrational results are."""
    unit, half, numbers = Ratios.of([10**PLACES]), Ratios.of([Fraction(1, 2)]), numbers.reduced()
    nearest = (numbers * unit + half).floor() * unit.inverse()
    return nearest.where(numbers.bottom > 10**PLACES, numbers)


@contextlib.contextmanager
def _refusing(measure: Measure) -> Iterator[None]:
    try:
        yield
    except UnsettledClusterError as error:
        raise measure.place.error(
            f"`{measure.function}` cannot be settled exactly here: it rests on {error.blank}, and "
            f"{error.reason}.\nFill in that cell, or list its `domain`."
        ) from None
