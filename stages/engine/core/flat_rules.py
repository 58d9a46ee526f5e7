"""Reads and writes the rules of a flat program one at a time, for work on a single component."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .program import Program

CHOICE, WEIGHTED = 1, 2


class FlatRule(NamedTuple):
    """A ground rule over numbered atoms, as native/program.h lays it out."""

    head: Sequence[int]
    body: Sequence[int] = ()
    flags: int = 0
    bound: int | None = None
    weights: Sequence[int] = ()

    def words(self, shift: int = 0) -> list[int]:
        bound = len(self.body) if self.bound is None else self.bound
        literals = [n + shift if n > 0 else n - shift for n in (*self.head, *self.body)]
        return [self.flags, len(self.head), len(self.body), bound, *literals, *self.weights]


def rules_of(program: Program) -> Iterator[FlatRule]:
    words, at = program.rule_words.tolist(), 0
    while at < len(words):
        flags, heads, length, bound = words[at : at + 4]
        body = at + 4 + heads
        head, at = words[at + 4 : body], body + length * (2 if flags & WEIGHTED else 1)
        yield FlatRule(head, words[body : body + length], flags, bound, words[body + length : at])


def words_of(rules: Iterable[FlatRule]) -> NDArray[np.int32]:
    return np.array([word for rule in rules for word in rule.words()], np.int32)
