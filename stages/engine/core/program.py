"""Reads, simplifies and cuts the flat ground program that native/program.h defines.

The first atoms of a program are *watched*: a world view gives a status to those alone.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import native

UNSOLVED, FALSE, POSSIBLE, KNOWN = range(4)
PLAIN, FOUNDING, COMPARED, HERE, HERE_IN_HEAD_CYCLE = range(5)

Statuses = NDArray[np.uint8]
"""One of the four values above for each watched atom of a program, atom 1 first."""
Indices = NDArray[np.int64]


class Program(NamedTuple):
    """Reads a ground program from one array: four counts, the subjective atoms, the rules."""

    words: NDArray[np.int32]

    @property
    def atom_count(self) -> int:
        return int(self.words[0])

    @property
    def watched_count(self) -> int:
        return int(self.words[1])

    @property
    def subjective_count(self) -> int:
        return int(self.words[2])

    @property
    def rule_count(self) -> int:
        return int(self.words[3])

    @property
    def last_atom(self) -> int:
        return self.atom_count + self.subjective_count

    @property
    def modals(self) -> NDArray[np.int32]:
        """For each subjective atom: +a if it is K a, -a if it is M a."""
        return self.words[4 : 4 + self.subjective_count]

    @property
    def roles(self) -> NDArray[np.int32]:
        return self.words[4 + self.subjective_count : 4 + 2 * self.subjective_count]

    @property
    def rule_words(self) -> NDArray[np.int32]:
        return self.words[4 + 2 * self.subjective_count :]


def claims(modals: NDArray[Any], views: Statuses) -> NDArray[np.bool_]:
    """Whether each K holds and each M fails, in a world view or in each of several rows."""
    return views[..., np.abs(modals) - 1] == np.where(modals > 0, KNOWN, FALSE)


class Shapes(NamedTuple):
    """Picks out some of the programs that lie end to end in one array."""

    words: NDArray[np.int32]
    starts: Indices
    ends: Indices

    def at(self, index: int) -> Program:
        return Program(self.words[self.starts[index] : self.ends[index]])

    def only(self, chosen: Indices | NDArray[np.bool_]) -> "Shapes":
        return Shapes(self.words, self.starts[chosen], self.ends[chosen])

    @property
    def atom_counts(self) -> Indices:
        return self._header(0)

    @property
    def watched_counts(self) -> Indices:
        return self._header(1)

    @property
    def subjective_counts(self) -> Indices:
        return self._header(2)

    @property
    def rule_counts(self) -> Indices:
        return self._header(3)

    def _header(self, word: int) -> Indices:
        return self.words[self.starts + word].astype(np.int64)


def shapes_between(words: NDArray[np.int32], offsets: Indices) -> Shapes:
    return Shapes(words, offsets[:-1], offsets[1:])


class Simplified(NamedTuple):
    """Holds what propagation leaves: the atoms that became facts, and a smaller program."""

    facts: Indices
    program: Program
    origins: Indices
    """Like `facts`, these are positions among the watched atoms of the former program."""


def propagate(
    program: Program, keep: NDArray[np.bool_] | None = None, solved: Statuses | None = None
) -> Simplified | None:
    """Simplifies the kept rules, given the solved atoms. Returns None if they have no world view.

    By default every rule is kept, and no atom is solved.
    """
    keep = np.ones(program.rule_count, np.bool_) if keep is None else keep
    solved = np.full(program.watched_count, UNSOLVED, np.uint8) if solved is None else solved
    assert len(keep) == program.rule_count
    assert len(solved) == program.watched_count
    arrays = native.call("propagate", program.words, keep, solved)
    if not arrays:
        return None
    facts, words, origins = (array.view(np.int32) for array in arrays)
    return Simplified(facts.astype(np.int64) - 1, Program(words), origins.astype(np.int64) - 1)


def with_more_watched(program: Program, last_watched: int, rules: NDArray[np.int32]) -> Program:
    """Adds watched atoms, and rules that mention only watched atoms. All other atoms move up."""
    added = last_watched - program.watched_count
    (words,) = native.call("with_more_watched", program.words, added, rules, len(rules))
    return Program(words.view(np.int32))


class Cut(NamedTuple):
    """Divides a program into components. Those alike but for their atoms share a *shape*.

    A shape is solved once, however many components have it. Rows of a table mostly share a few.
    """

    shape_words: NDArray[np.int32]
    shape_offsets: Indices
    shape_of: NDArray[np.int32]
    has_dependents: NDArray[np.bool_]
    watched: Indices
    watched_offsets: Indices
    component_of_rule: NDArray[np.int32]

    @property
    def shapes(self) -> Shapes:
        return shapes_between(self.shape_words, self.shape_offsets)

    @property
    def shape_count(self) -> int:
        return len(self.shape_offsets) - 1

    def atoms_of(self, component: int) -> Indices:
        return self.watched[self.watched_offsets[component] : self.watched_offsets[component + 1]]

    def rules_in(self, components: NDArray[np.bool_]) -> NDArray[np.bool_]:
        # A rule in no component has the number -1, and finds the appended entry.
        return np.append(components, False)[self.component_of_rule]


def cut_lowest_layer(program: Program) -> Cut:
    return _cut(program, lowest_layer=True)


def cut_independent_parts(program: Program) -> Cut:
    return _cut(program, lowest_layer=False)


def _cut(program: Program, lowest_layer: bool) -> Cut:
    words, offsets, shape_of, dependents, watched, watched_offsets, of_rule = native.call(
        "cut", program.words, lowest_layer
    )
    return Cut(
        words.view(np.int32),
        offsets.view(np.int64),
        shape_of.view(np.int32),
        dependents.view(np.bool_),
        watched.view(np.int32).astype(np.int64) - 1,
        watched_offsets.view(np.int64),
        of_rule.view(np.int32),
    )


def spans(starts: Indices, lengths: Indices) -> Indices:
    """The ranges from each start, end to end."""
    return np.repeat(starts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())
