"""Collects the rules that clingo's grounder puts out."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import clingo
from clingo import Symbol, TruthValue

from ..engine.core.names import HIDDEN
from .limits import TooLargeError

_LITERALS_BETWEEN_REPORTS = 20_000


class GroundRule(NamedTuple):
    """A rule over clingo's numbered atoms, where a negative number stands for `not`."""

    head: tuple[int, ...]
    body: tuple[int, ...]
    choice: bool = False
    weights: tuple[int, ...] | None = None
    bound: int = 0
    edge: tuple[int, int] | None = None
    """For an `#edge`, whose condition is the body."""

    def add_to(self, backend: clingo.Backend) -> None:
        if self.edge:
            backend.add_acyc_edge(*self.edge, self.body)
        elif self.weights is None:
            backend.add_rule(self.head, self.body, self.choice)
        else:
            weighted = list(zip(self.body, self.weights, strict=True))
            backend.add_weight_rule(self.head, self.bound, weighted, self.choice)


class Observer:
    """Collects what clingo's grounder puts out, and stops it where that grows too large."""

    def __init__(self, most_literals: float, progress: Callable[[str], None]) -> None:
        self.rules: list[GroundRule] = []
        self.facts: set[int] = set()
        self.externals: dict[int, TruthValue] = {}
        self.projected: set[int] = set()
        self.shown = defaultdict[Symbol, list[tuple[int, ...]]](list)
        self._most, self._progress = most_literals, progress
        self._literals, self._due = 0, min(most_literals, _LITERALS_BETWEEN_REPORTS)

    def count(self, literals: int) -> None:
        self._literals += literals
        if self._literals >= self._due:
            self._due = self._literals + _LITERALS_BETWEEN_REPORTS
            self._progress(f"grounding, {self._literals:,} literals")
            if self._literals > self._most:
                raise TooLargeError(
                    f"clingo's ground program has over {self._most:,} literals; --all goes on"
                )

    def rule(self, choice: bool, head: Sequence[int], body: Sequence[int]) -> None:
        self.count(len(head) + len(body))
        if len(head) == 1 and not body and not choice:
            self.facts.add(head[0])
        else:
            self.rules.append(GroundRule(tuple(head), tuple(body), choice))

    def weight_rule(
        self, choice: bool, head: Sequence[int], bound: int, body: Sequence[tuple[int, int]]
    ) -> None:
        self.count(len(head) + len(body))
        literals, weights = zip(*body, strict=True) if body else ((), ())
        self.rules.append(GroundRule(tuple(head), literals, choice, weights, bound))

    def acyc_edge(self, start: int, to: int, condition: Sequence[int]) -> None:
        self.rules.append(GroundRule((), tuple(condition), edge=(start, to)))

    def external(self, atom: int, value: TruthValue) -> None:
        self.externals[atom] = value

    def project(self, atoms: Sequence[int]) -> None:
        self.projected.update(atoms)

    def output_atom(self, symbol: Symbol, atom: int) -> None:
        if not symbol.name.startswith(HIDDEN):
            self.output_term(symbol, [atom] if atom else [])

    def output_term(self, symbol: Symbol, condition: Sequence[int]) -> None:
        self.count(1)
        self.shown[symbol].append(tuple(condition))
