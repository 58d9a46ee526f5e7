"""Refuses a world view that has no belief set for some filling, and says which and why."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ....schemas.errors import InputError
from ..analysis.columns import Feed, feeds_of
from ..core.formulas import Blank, Formula, blanks_in
from ..core.ground_program import GroundProgram, Tests, Unknowns
from ..core.names import OTHER, Constant, Signature
from ..core.numbers import Number, decimal_text, moment_text, places_of
from ..core.program import Statuses
from ..language.enclosures import UnsettledError
from ..language.printer import term_text
from ..solving.views import TrialEndedError
from .exclusions import Exclusions
from .suspects import Suspect

_MOST_LISTED = 8
_SETTING = "`evidence: true` in the stage, --evidence, or evidence=True"
_CURES = (
    "So answers would be called known as if that could not be.\n"
    f"If the data surely obeys the rules, narrow a `domain`, or say so: {_SETTING}.\n"
    "If it only should, derive an atom for the breach instead. For a quota, audit a bound."
)


class _Entry(NamedTuple):
    """What a filling says of one cell, or of one row's existence."""

    signature: Signature
    row: int
    is_cell: bool
    text: str


class FillingCheck:
    """Checks the world views of a program that was ground with its blanks watched."""

    def __init__(
        self,
        ground: GroundProgram,
        suspects: Sequence[Suspect],
        tables: Mapping[str, pa.Table],
        progress: Callable[[str], None],
    ) -> None:
        self._ground, self._suspects, self._tables = ground, suspects, tables
        self._exclusions = Exclusions(ground, lambda: progress("checking every filling"))

    def require_every_filling(self, view: Statuses) -> None:
        try:
            literals = self._exclusions.filling_excluded_in(view)
        except TrialEndedError:
            raise _error(
                self._suspects,
                "may leave some filling of the blanks with no belief set",
                "Too many blanks are tied together to find out.\n"
                f"To go on, and count only the fillings that have one, say {_SETTING}.",
            ) from None
        if literals is None:
            return
        entries = [entry for rows in self._ground.blanks for entry in _listed(rows, literals)]
        entries += _ranged(self._ground.tests, literals) if self._ground.tests else ()
        feeds = {feed.signature: feed for feed in feeds_of(self._tables)}
        entries.sort(key=lambda entry: (feeds[entry.signature].table, entry.row, entry.is_cell))
        lines = [f"    {_line(entry, feeds[entry.signature])}" for entry in entries[:_MOST_LISTED]]
        if more := len(entries) - len(lines):
            lines.append(f"    and {more:,} more")
        raise _error(
            _likeliest(self._suspects, entries, feeds),
            "rules out a filling of the blanks",
            "\n".join(["There is no belief set where", *lines, _CURES]),
        )


def _listed(unknowns: Unknowns, literals: Sequence[int]) -> Iterator[_Entry]:
    facts, holding = unknowns.facts, set(literals)
    for at, place in np.argwhere(np.isin(unknowns.atoms, np.abs(literals))).tolist():
        if unknowns.is_cells:
            text = f"is {_value_text(facts.domain[place])}"
        else:
            text = "exists" if unknowns.atoms[at, place] in holding else "does not exist"
        yield _Entry(facts.signature, int(unknowns.rows[at]), unknowns.is_cells, text)


def _value_text(value: Constant) -> str:
    is_other = value.bare and str(value.value).rstrip("'") == OTHER
    return f"some `{value.value}` value" if is_other else term_text(value)


def _ranged(tests: Tests, literals: Sequence[int]) -> list[_Entry]:
    """Finds numbers for which the tests come out as the literals say."""
    from ..exact.solver import find_filling

    def formulas(atoms: Sequence[int]) -> list[Formula]:
        return list(map(tests.exact.value, tests.codes[np.isin(tests.atoms, atoms)].tolist()))

    holding = formulas([literal for literal in literals if literal > 0])
    failing = formulas([-literal for literal in literals if literal < 0])
    try:
        numbers = (find_filling(holding, failing) if holding or failing else None) or {}
    except UnsettledError:
        numbers = {}
    return [
        _Entry(blank.column.signature, blank.row, True, _number_text(blank, numbers.get(blank)))
        for blank in blanks_in(*holding, *failing)
    ]


def _number_text(blank: Blank, number: Number | None) -> str:
    if number is None:
        return "has certain values"
    if blank.is_moment:
        with contextlib.suppress(OverflowError):
            return f"is {moment_text(number)}"
    text = str(number) if places_of(number) is None else decimal_text(number)
    return f"is {text}{' days after 1970-01-01' * blank.is_moment}"


def _line(entry: _Entry, feed: Feed) -> str:
    description = feed.columns[0].description
    naming = feed.columns[: len(description.key) or None]
    key = ", ".join(f"{column.name} {column.stored[entry.row]}" for column in naming)
    row = f"{description.place(entry.row)} ({key})"
    cell = f"`{feed.columns[-1].name}` at " if entry.is_cell else ""
    return f"{cell}{row} {entry.text}"


def _likeliest(
    suspects: Sequence[Suspect], entries: Sequence[_Entry], feeds: Mapping[Signature, Feed]
) -> list[Suspect]:
    """Returns the suspects that rest on something that the filling has."""
    cells = {entry.signature for entry in entries if entry.is_cell}
    tables = {feeds[entry.signature].table for entry in entries if not entry.is_cell}
    return [
        suspect
        for suspect in suspects
        if any(name in cells or feeds[name].table in tables for name in suspect.rests_on)
    ] or list(suspects)


def _error(suspects: Sequence[Suspect], fault: str, rest: str) -> InputError:
    if len(suspects) == 1:
        ((place, what, _),) = suspects
        return InputError(f"{place.message(f'{what} {fault}.')}\n{rest}")
    lines = [f"    {place}: {place.text}" for place, *_ in suspects[:_MOST_LISTED]]
    if more := len(suspects) - len(lines):
        lines.append(f"    and {more:,} more")
    return InputError("\n".join([f"At least one of these statements {fault}.", *lines, rest]))
