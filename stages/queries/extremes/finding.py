"""Finds the ends of one query's values, for each of its rows or groups."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from ...engine.answers.bounds.ratios import Ratios
from ...engine.answers.bounds.solved_weights import UnsettledClusterError
from ...engine.core.numbers import PLACES
from ...engine.exact.intervals import Mask
from ...engine.language.sql import relations as r
from ...engine.language.sql.expressions import read
from ...engine.language.sql.relations import Measure, Relation
from ..keyed_tables import Cells
from ..reach import Reach
from .aggregates import UnsuitedError, always_has
from .identities import Identities
from .outcomes import OpenValueError, Outcomes
from .questions import Finder, GroupQuestions, Members, of_value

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
    ends: dict[int, Cells] = {}
    keys, is_known = [], None
    if isinstance(given, r.Group):
        questions, finders = GroupQuestions(given, identities, reach), {}
        for at, measure in enumerate(measures):
            with contextlib.suppress(UnsuitedError):
                finders[at] = questions.of(measure.argument)
        if finders:
            every = questions.members.counting() if given.keys else None
            outcomes = _solved(solve, questions.relations, questions.members, measures, finders)
            keys, ends = _columns(outcomes, questions.members, measures, finders)
            is_known = always_has(outcomes, outcomes.rows[every]) if every else np.ones(1, np.bool_)
    if len(ends) < len(measures):
        rows = identities.of(given)
        members = Members(rows, [read(field, given.place) for field in rows.identity], reach)
        left = [at for at in range(len(measures)) if at not in ends]
        finders = {at: of_value(members, measures[at].argument) for at in left}
        every = members.counting()
        outcomes = _solved(solve, [*members.relations.values()], members, measures, finders)
        own_keys, more = _columns(outcomes, members, measures, finders)
        assert not ends or own_keys == keys, "both solves must find the same groups"
        keys, ends = own_keys, ends | more
        if isinstance(given, r.Group) and is_known is None:
            is_known = always_has(outcomes, outcomes.rows[every])
    return Found([*keys, *(ends[at] for at in range(len(measures)))], is_known)


def _solved(
    solve: Solve,
    relations: Sequence[Relation],
    members: Members,
    measures: Sequence[Measure],
    finders: Mapping[int, Finder],
) -> Outcomes:
    own = [measures[at] for at in finders]
    try:
        return solve(relations, len(members.keys), own[0])
    except OpenValueError as error:
        if error.position < len(members.keys):
            key = members.keys[error.position].place.text
            raise own[0].place.error(
                f"`{own[0].function}` is found for each group, and the key `{key}` rests on a "
                "blank that can hold too many values to list.\nGive that column a `domain` of a "
                "few values, or group by a band, with CASE."
            ) from None
        measure = next(m for m in own if m.argument.type.kind == "text")
        raise measure.place.error(
            f"`{measure.function}` of text needs to know all the texts that a blank can hold.\n"
            "List them in the column's `domain`."
        ) from None


def _columns(
    outcomes: Outcomes, members: Members, measures: Sequence[Measure], finders: Mapping[int, Finder]
) -> tuple[list[Cells], dict[int, Cells]]:
    """Returns the keys, and each measure whose method suits the rows."""
    pairs = zip(outcomes.keys, members.keys, strict=True)
    keys, ends = [outcomes.column(numbers, key.type) for numbers, key in pairs], {}
    for at, find in finders.items():
        function, value, _ = measure = measures[at]
        with contextlib.suppress(UnsuitedError), _refusing(measure):
            found = find(outcomes, function == "highest")
            found = _rounded(found) if outcomes.is_rounded else found
            ends[at] = outcomes.column(found, value.type)
    return keys, ends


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
