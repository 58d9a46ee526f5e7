"""Reads a table of rounds: which sequence drafted how many tokens, and how many were accepted."""

import itertools
from collections import defaultdict
from decimal import Decimal, InvalidOperation
from typing import Any, NamedTuple

import pyarrow as pa

from ...schemas.errors import InputError
from ..tables import cells
from ..tables.description import Description, find_column, snake_case

MOST_SEQUENCES_UNASKED = 64
_SETTING = ("rounds",)


class Turn(NamedTuple):
    """One row of the table."""

    sequence: int
    """Counted in order of first appearance."""
    first_token: int
    drafts: int
    accepted: int


class Schedule(NamedTuple):
    """The rows of a table of rounds, in their own order and grouped into the batches to verify."""

    sequences: pa.Array
    """Their names."""
    turns: list[Turn]
    rounds: list[list[Turn]]

    @property
    def tokens(self) -> int:
        return self.turns[-1].first_token + self.turns[-1].drafts

    def last_rounds(self) -> dict[int, int]:
        return {turn.sequence: at for at, turns in enumerate(self.rounds) for turn in turns}

    def most_alive(self) -> int:
        last, alive, most = self.last_rounds(), set(), 0
        for at, turns in enumerate(self.rounds):
            alive |= {turn.sequence for turn in turns}
            most = max(most, len(alive))
            alive -= {turn.sequence for turn in turns if last[turn.sequence] == at}
        return most


def read_schedule(table: pa.Table, name: str) -> Schedule:
    description = Description.of(table.schema, f"table `{name}`")

    def column(wanted: str) -> pa.Array:
        header = find_column(wanted, table.column_names, description.source, _SETTING)
        values = cells.plain(table[header])
        if cells.has_several_values(values.type):
            raise InputError(f"`{wanted}` holds {values.type}. Give single values.", _SETTING)
        if (row := cells.first_index(values.is_null())) is not None:
            raise InputError(f"{description.place(row)}: `{wanted}` is blank. Fill it in.")
        return values

    def numbers(wanted: str, least: int) -> list[int]:
        found = []
        for row, value in enumerate(column(wanted).to_pylist()):
            if (number := _whole(value)) is None or number < least:
                raise InputError(
                    f"{description.place(row)}: `{wanted}` is {value}. "
                    f"Give a whole number from {least} up."
                )
            found.append(number)
        return found

    names = column("sequence")
    names = _encoded(cells.pc.utf8_trim_whitespace(names) if cells.is_text(names) else names)
    drafts, accepted = numbers("drafts", 1), numbers("accepted", 1)
    starts = itertools.accumulate(drafts, initial=0)
    turns = list(map(Turn, names.indices.to_pylist(), starts, drafts, accepted))
    if not turns:
        raise InputError(f"{description.source} has no rows. Give it a round.", _SETTING)
    for row, turn in enumerate(turns):
        if turn.accepted > turn.drafts:
            raise InputError(
                f"{description.place(row)}: `accepted` is {turn.accepted}. "
                f"Give from 1 to its `drafts`, {turn.drafts}."
            )
    if "round" not in map(snake_case, table.column_names):
        return Schedule(names.dictionary, turns, _batched(turns))
    rounds: dict[int, dict[int, Turn]] = defaultdict(dict)
    for row, (number, turn) in enumerate(zip(numbers("round", 0), turns, strict=True)):
        if rounds[number].setdefault(turn.sequence, turn) is not turn:
            raise InputError(
                f"{description.place(row)}: sequence `{names[row].as_py()}` is twice in round "
                f"{number}. Move one of the rows to another round."
            )
    return Schedule(names.dictionary, turns, [list(rounds[at].values()) for at in sorted(rounds)])


def _encoded(names: pa.Array) -> pa.DictionaryArray:
    if not isinstance(names, pa.ExtensionArray):
        return names.dictionary_encode()
    stored = names.storage.dictionary_encode()  # Arrow cannot group UUIDs as such
    return pa.DictionaryArray.from_arrays(stored.indices, names.type.wrap_array(stored.dictionary))


def _whole(value: Any) -> int | None:
    try:
        number = Decimal(str(value))
    except InvalidOperation:
        return None
    is_whole = number.is_finite() and number.copy_abs() < 2**63 and number == int(number)
    return int(number) if is_whole else None


def _batched(turns: list[Turn]) -> list[list[Turn]]:
    """Neighbouring rows share a round until a sequence comes again."""
    rounds: list[dict[int, Turn]] = [{}]
    for turn in turns:
        if turn.sequence in rounds[-1] or len(rounds[-1]) == MOST_SEQUENCES_UNASKED:
            rounds.append({})
        rounds[-1][turn.sequence] = turn
    return [list(batch.values()) for batch in rounds]
