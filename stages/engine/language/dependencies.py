"""The dependency graph: which predicates each predicate needs, directly or through others."""

import functools
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Generic, TypeVar

Node = TypeVar("Node", bound=Hashable)


class Dependencies(Generic[Node]):
    """Is made from each rule's heads and what it reads. The heads of one rule need each other."""

    def __init__(self, rules: Iterable[tuple[Sequence[Node], Iterable[Node]]]) -> None:
        self.needs: dict[Node, dict[Node, None]] = defaultdict(dict)
        for heads, reads in rules:
            read = dict.fromkeys(reads)
            for head, other in zip(heads, [*heads[1:], *heads[:1]], strict=True):
                self.needs[head] |= {other: None} | read

    def below(self, starts: Iterable[Node]) -> set[Node]:
        """These, and all that they need."""
        return reach(starts, self.needs)

    def above(self, starts: Iterable[Node]) -> set[Node]:
        """These, and all that need them."""
        return reach(starts, self._users)

    @functools.cached_property
    def _users(self) -> dict[Node, list[Node]]:
        users = defaultdict(list)
        for head, needed in self.needs.items():
            for node in needed:
                users[node].append(head)
        return users

    @functools.cached_property
    def level(self) -> dict[Node, int]:
        """Numbers the recursions from the bottom up. Those that need each other get the same."""
        return {node: level for level, nodes in enumerate(self.components()) for node in nodes}

    def components(self) -> Iterator[list[Node]]:
        """The strongly connected components, what is needed first, by Tarjan's algorithm."""
        needs, lowest, open_nodes = self.needs, dict[Node, float](), list[Node]()
        for root in list(needs):
            path: list[tuple[Node, int, Iterator[Node]]] = []
            step: Node | None = None if root in lowest else root
            while step is not None or path:
                if step is not None:
                    lowest[step] = len(open_nodes)
                    path.append((step, len(open_nodes), iter(needs.get(step, ()))))
                    open_nodes.append(step)
                node, position, onwards = path[-1]
                step = next((other for other in onwards if other not in lowest), None)
                if step is not None:
                    continue
                path.pop()
                lowest[node] = min(lowest[other] for other in (node, *needs.get(node, ())))
                if lowest[node] == position:
                    yield open_nodes[position:]
                    lowest |= dict.fromkeys(open_nodes[position:], float("inf"))
                    del open_nodes[position:]


def reach(starts: Iterable[Node], edges: Mapping[Node, Iterable[Node]]) -> set[Node]:
    """The nodes that any graph's edges lead to from these, with these themselves."""
    found = set(starts)
    fringe = list(found)
    while fringe:
        new = set(edges.get(fringe.pop(), ())) - found
        found |= new
        fringe += new
    return found
