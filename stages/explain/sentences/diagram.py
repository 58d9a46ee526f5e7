"""Holds conditions on a few variables as decision diagrams, in which equal conditions are one node.

A variable holds one of its *classes*, numbered from 0. The nodes 0 and 1 are false and true.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence

Cube = Mapping[int, Collection[int]]
"""The classes that some variables are held to."""

NEVER, ALWAYS, EITHER = 1, 2, 3
_MOST_STEPS = 20_000


class TooLargeError(Exception):
    """The condition would take too long to work out."""


class Diagram:
    def __init__(self, sizes: Sequence[int]) -> None:
        """`sizes` has the number of classes of each variable."""
        self._sizes = sizes
        self._nodes: list[tuple[int, tuple[int, ...]]] = [(len(sizes), ())] * 2
        self._numbers: dict[tuple[int, tuple[int, ...]], int] = {}
        self._joined: dict[tuple[bool, int, int], int] = {}

    def _node(self, variable: int, children: tuple[int, ...]) -> int:
        if len(set(children)) == 1:
            return children[0]
        number = self._numbers.setdefault((variable, children), len(self._nodes))
        if number == len(self._nodes):
            self._nodes.append((variable, children))
        return number

    def among(self, variable: int, classes: Collection[int], holds: bool = True) -> int:
        each = range(self._sizes[variable])
        return self._node(variable, tuple(int((own in classes) == holds) for own in each))

    def join(self, needs_all: bool, first: int, second: int) -> int:
        first, second = sorted((first, second))
        if first < 2 or first == second:
            return second if first == needs_all else first
        if (key := (needs_all, first, second)) not in self._joined:
            if len(self._joined) > _MOST_STEPS:
                raise TooLargeError
            top = min(self._nodes[first][0], self._nodes[second][0])
            pairs = zip(self._children(first, top), self._children(second, top), strict=True)
            self._joined[key] = self._node(top, tuple(self.join(needs_all, *own) for own in pairs))
        return self._joined[key]

    def _children(self, node: int, variable: int) -> Sequence[int]:
        own, children = self._nodes[node]
        return children if own == variable else [node] * self._sizes[variable]

    def _reached(self, node: int, cube: Cube) -> set[int]:
        found, waiting = {node}, [node]
        while waiting:
            variable, children = self._nodes[waiting.pop()]
            new = set(map(children.__getitem__, cube[variable]) if variable in cube else children)
            waiting += new - found
            found |= new
        return found

    def outcomes(self, node: int, cube: Cube) -> int:
        """Returns NEVER, ALWAYS or EITHER: whether it holds within the cube."""
        reached = self._reached(node, cube)
        return NEVER * (0 in reached) + ALWAYS * (1 in reached)

    def variables(self, node: int) -> list[int]:
        """Returns those that it depends on."""
        return sorted({self._nodes[own][0] for own in self._reached(node, {}) if own > 1})

    def cover(self, node: int) -> Iterator[dict[int, set[int]]]:
        """Yields cubes within the condition, none of which can grow, until they cover it."""
        left = node
        while left:
            cube = self._widened(self._path(left), node)
            yield cube
            outside = 0
            for variable, classes in cube.items():
                outside = self.join(False, outside, self.among(variable, classes, holds=False))
            left = self.join(True, left, outside)

    def _path(self, node: int) -> dict[int, set[int]]:
        cube = {}
        while node > 1:
            variable, children = self._nodes[node]
            node = 1 if 1 in children else max(children)
            cube[variable] = {own for own, child in enumerate(children) if child == node}
        return cube

    def _widened(self, cube: dict[int, set[int]], node: int) -> dict[int, set[int]]:
        for variable in list(cube):
            rest = {own: classes for own, classes in cube.items() if own != variable}
            cube = rest if self.outcomes(node, rest) == ALWAYS else cube
        for variable in cube:
            each = range(self._sizes[variable])
            cube[variable] = {
                n for n in each if self.outcomes(node, cube | {variable: {n}}) == ALWAYS
            }
        return cube
