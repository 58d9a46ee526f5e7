"""Finds which LIKE patterns one text can match together, with a text that shows each way.

The patterns are run side by side as automata, over their own characters and one that none names.
"""

import itertools
from collections import Counter, deque
from collections.abc import Collection, Iterator, Sequence
from enum import Enum
from typing import NamedTuple

MOST_STATES = 50_000


class Wildcard(Enum):
    ANY_ONE, ANY_RUN = "_", "%"


class Pattern(NamedTuple):
    text: str
    escape: str | None
    ignores_case: bool

    @property
    def steps(self) -> list[str | Wildcard]:
        steps, characters = list[str | Wildcard](), iter(self.text)
        for character in characters:
            if character == self.escape:
                steps.append(next(characters, character))
            else:
                steps.append(Wildcard(character) if character in "_%" else character)
        return steps


Test = tuple[Pattern, ...]
"""It holds of a text that matches any of them."""
Outcome = tuple[bool, ...]
"""Whether each of some tests holds."""
_Positions = frozenset[tuple[int, int]] | None
"""How far each of a test's patterns may have got. None once it holds whatever follows."""


class _Automaton:
    def __init__(self, test: Test) -> None:
        self._test, self._steps = test, [pattern.steps for pattern in test]
        self.start = self._closed([(number, 0) for number in range(len(test))])
        self._moves: dict[tuple[_Positions, str], _Positions] = {}

    def _closed(self, positions: list[tuple[int, int]]) -> _Positions:
        """A run may be empty."""
        for number, at in positions:
            if self._steps[number][at : at + 1] == [Wildcard.ANY_RUN]:
                if at + 1 == len(self._steps[number]):
                    return None
                positions.append((number, at + 1))
        return frozenset(positions)

    def after(self, positions: _Positions, character: str) -> _Positions:
        if positions is None:
            return None
        if (positions, character) not in self._moves:
            moved = []
            for number, at in positions:
                for step in self._steps[number][at : at + 1]:
                    folds = self._test[number].ignores_case and isinstance(step, str)
                    if step in (character, *Wildcard) or (
                        folds and str(step).lower() == character.lower()
                    ):
                        moved.append((number, at + (step != Wildcard.ANY_RUN)))
            self._moves[positions, character] = self._closed(moved)
        return self._moves[positions, character]

    def holds(self, positions: _Positions) -> bool:
        return positions is None or any(at == len(self._steps[own]) for own, at in positions)


def _characters(tests: Sequence[Test]) -> Iterator[str]:
    for pattern in itertools.chain(*tests):
        for step in pattern.steps:
            if isinstance(step, str):
                cases = (step, step.lower(), step.upper()) if pattern.ignores_case else (step,)
                yield from (case for case in cases if len(case) == 1)


def witnesses(
    tests: Sequence[Test], taken: Collection[str], are_new: bool = False
) -> dict[Outcome, str] | None:
    """Returns each outcome that a text outside `taken` can have, and a short text that has it.

    A text with the unnamed character stands for endlessly many, so `taken` cannot use them up. Any
    other outcome needs a pattern with no wildcard to match, and then the spellings are counted.
    With `are_new`, no text that is returned is itself among `taken`.
    Returns None if there are more than `MOST_STATES` states to go through.
    """
    automata, named = list(map(_Automaton, tests)), sorted(set(_characters(tests)))
    lowered = {
        character.lower() for character in itertools.chain(named, *(taken if are_new else ()))
    }
    unnamed = next(
        c for c in map(chr, itertools.count(ord("x"))) if c.isalpha() and c.lower() not in lowered
    )
    whole = [p.steps for p in itertools.chain(*tests) if not set(p.steps) & set(Wildcard)]
    spelt = {"".join(map(str, steps)).lower() for steps in whole}
    spellings = 1 + (sum(text.lower() in spelt for text in taken) if spelt else 0)
    waiting = deque([("", tuple(automaton.start for automaton in automata))])
    found, visits = dict[Outcome, str](), Counter[object]()
    while waiting:
        text, state = waiting.popleft()
        if unnamed in text or text not in taken:
            found.setdefault(tuple(map(_Automaton.holds, automata, state)), text)
        for character in (unnamed, *named):
            longer = text + character
            after = tuple(own.after(at, character) for own, at in zip(automata, state, strict=True))
            is_free = unnamed in longer
            if visits[after, is_free] < (1 if is_free else spellings):
                visits[after, is_free] += 1
                waiting.append((longer, after))
        if len(visits) > MOST_STATES:
            return None
    return found
