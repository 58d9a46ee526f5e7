"""Works out in which cases an open claim holds, and which blank to ask for first."""

from collections.abc import Iterator, Sequence
from typing import Any

from .batch import Batch
from .claims import UNLISTED, Claim, Joined, Negated, Test, blanks_below
from .comparing import Narrowed, Span, is_linear, span_of, truth_of, unknowns_in
from .diagram import EITHER, Cube, Diagram, TooLargeError
from .expressions import Blank, Counted, is_text, unnamed, varies
from .variables import Variable, Ways, solved_variable

_Part = tuple[Claim, bool]
"""A claim, and whether it is to hold or to fail."""

_MOST_PARTS, _MOST_VARIABLES, _MOST_TRIED = 3000, 200, 30
_FAR = 10**12
"""It is tried for a blank whose range has no end."""


class Cases:
    """A claim as a diagram over the classes of its unknowns.

    `node` always suffices for the claim. If `is_complete`, the claim holds in no other case.
    """

    def __init__(self, batch: Batch, claim: Claim, as_written: bool = False) -> None:
        """With `as_written`, a test is not solved if its limit would rest on the row's cells."""
        self._batch, self._as_written = batch, as_written
        for self._is_hasty in (False, True):
            self.is_complete = not self._is_hasty
            try:
                self._build(claim)
                return
            except TooLargeError:
                self.variables, self.diagram, self.node = [], Diagram([]), 0

    def _parts(self, claim: Claim, holds: bool) -> Sequence[_Part]:
        if isinstance(claim, Test):
            return [(claim.cases, holds)] if claim.cases and not self._as_written else []
        # In haste, only the first of some alternatives is followed.
        is_cut = self._is_hasty and isinstance(claim, Joined) and claim.needs_all != holds
        parts = claim.parts[:1] if is_cut else claim.parts
        return [(part, holds != isinstance(claim, Negated)) for part in parts]

    def _in_order(self, claim: Claim) -> dict[_Part, Sequence[_Part]]:
        """Returns each part with its own parts, and after them."""
        done: dict[_Part, Sequence[_Part]] = {}
        waiting: list[_Part] = [(claim, True)]
        while waiting:
            parts = self._parts(*waiting[-1])
            if new := [own for own in parts if own not in done]:
                waiting += reversed(new)
            else:
                done[waiting.pop()] = parts
            if len(done) + len(waiting) > _MOST_PARTS:
                raise TooLargeError
        return done

    def _build(self, claim: Claim) -> None:
        order, alike = self._in_order(claim), dict[Any, list[Test]]()
        for (part, _), parts in order.items():
            if isinstance(part, Test) and not parts and part is not UNLISTED:
                statement = part.statement
                key = (
                    part.subject
                    if self._is_solved(part)
                    else frozenset([statement, statement.denied])
                )
                alike.setdefault(key, []).append(part)
        if len(alike) > _MOST_VARIABLES:
            raise TooLargeError
        self.variables = [
            Variable(tests)
            if isinstance(key, frozenset)
            else solved_variable(self._batch, key, tests)
            for key, tests in alike.items()
        ]
        self.diagram = diagram = Diagram([variable.size for variable in self.variables])
        numbers = {test: at for at, own in enumerate(self.variables) for test in own.classes}
        nodes: dict[_Part, int] = {}
        for (part, holds), parts in order.items():
            if isinstance(part, Test) and part in numbers:
                node = diagram.among(at := numbers[part], self.variables[at].classes[part], holds)
            elif not parts:
                node = int(part.truth == holds)
                self.is_complete &= part is not UNLISTED
            else:
                node, needs_all = (
                    nodes[parts[-1]],
                    isinstance(part, Joined) and part.needs_all == holds,
                )
                for own in reversed(parts[:-1]):
                    node = diagram.join(needs_all, nodes[own], node)
            nodes[part, holds] = node
        self.node = nodes[claim, True]

    def _is_solved(self, test: Test) -> bool:
        if test.subject is None or any(isinstance(o, Counted) for o in unknowns_in(test.subject)):
            return False
        sides: Any = test.statement[0], test.statement[2]
        is_plain = unnamed(test.subject) in map(unnamed, sides) and not all(map(varies, sides))
        return is_plain or not self._as_written

    @property
    def is_surely_open(self) -> bool:
        """Whether the claim can both hold and fail. Tests that share a blank may hide that."""
        read = [self.variables[at] for at in self.diagram.variables(self.node)]
        blanks = [blank for variable in read for blank in set(variable.blanks)]
        are_apart = len(blanks) == len(set(blanks))
        tests = (test for variable in read for test in variable.classes)
        return self.is_complete and self.node > 1 and are_apart and all(map(_is_exact, tests))

    def cover(self) -> Iterator[list[Ways] | None]:
        """Yields cases that together make up `node`, and then None if it had to stop early."""
        try:
            for cube in self.diagram.cover(self.node):
                yield [self.variables[at].ways(classes) for at, classes in cube.items()]
        except TooLargeError:
            yield None

    def deciding(self) -> list[Blank]:
        read = (self.variables[at] for at in self.diagram.variables(self.node))
        return list(dict.fromkeys(blank for variable in read for blank in variable.blanks))

    def next_question(self, claim: Claim) -> Blank | None:
        """Returns a blank that can settle the claim, or else one that it depends on.

        If a blank settles it whatever it holds, no other can settle it, so that one is found.
        """
        blanks = self.deciding() or blanks_below(claim)
        if len(blanks) < 2 or self.node < 2:
            return next(iter(blanks), None)
        tried = blanks[:_MOST_TRIED]
        outcomes = {blank: self._settled_by(self._own_cubes(blank)) for blank in tried}
        if outcomes[best := max(tried, key=lambda blank: len(outcomes[blank]))]:
            return best
        return next((own for own in tried if self._settled_by(self._end_cubes(own))), best)

    def _settled_by(self, cubes: Iterator[Cube]) -> set[int]:
        return {self.diagram.outcomes(self.node, cube) for cube in cubes} - {EITHER}

    def _own_cubes(self, blank: Blank) -> Iterator[Cube]:
        """Yields each class of the variables that have only this blank."""
        for at, variable in enumerate(self.variables):
            if set(variable.blanks) == {blank}:
                yield from ({at: [number]} for number in range(variable.size))

    def _end_cubes(self, blank: Blank) -> Iterator[Cube]:
        """Yields what is left of each variable, with the blank at one end of its range."""
        tests = {
            test: at
            for at, variable in enumerate(self.variables)
            for test in variable.classes
            if blank in variable.blanks and test.subject and not is_text(test.subject)
        }
        for narrowed in self._ends(blank, list(tests)):
            cube = {at: set(range(self.variables[at].size)) for at in tests.values()}
            for test, at in tests.items():
                assert test.subject is not None
                assert test.limit is not None
                truth = truth_of(self._batch, test.subject, test.relation, test.limit, narrowed)
                if truth is not None:
                    classes = self.variables[at].classes[test]
                    cube[at] = {own for own in cube[at] if (own in classes) == truth}
            if all(cube.values()):
                yield cube

    def _ends(self, blank: Blank, tests: Sequence[Test]) -> Iterator[Narrowed]:
        if blank.column and not blank.is_text:
            for end, far in zip(span_of(self._batch, blank), (-_FAR, _FAR), strict=False):
                point = far if end is None else end
                yield {blank: Span(point, point)}
        unknowns = (own for test in tests for own in unknowns_in(test.subject or 0))
        counted = [o for o in unknowns if isinstance(o, Counted) and o.blanks == (blank,)]
        if counted:
            yield {own: Span(0, 0) for own in counted}
            yield {own: span_of(self._batch, own.weight) for own in counted}


def _is_exact(test: Test) -> bool:
    """Says whether it is sure that some filling passes the test, and some other fails it."""
    if test.subject is None:
        return (
            isinstance(left := test.statement.left, Blank) and left.row.is_firm and not left.column
        )
    unknowns = list(unknowns_in(test.subject))
    is_followed = all(isinstance(own, Blank) and own.row.is_firm for own in unknowns)
    return (
        is_followed and is_linear(test.subject) and (test.relation not in "!=" or not unknowns[1:])
    )
