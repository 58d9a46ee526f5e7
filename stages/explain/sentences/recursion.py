"""Finds the answers to calls that need each other.

First each call is answered again whenever one that it reads has gained, which settles what holds
and what may. Then the calls are answered once more, those that are needed first, so that each open
claim has all its ways of holding. A loop takes a round for each of its open atoms.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence

from ...engine.core.names import Signature
from ...engine.language.dependencies import Dependencies
from ..errors import CannotExplainError
from .claims import UNLISTED, Answer, Claim, any_of
from .expressions import Value, is_firm

Call = tuple[Signature, tuple[Value | None, ...]]
_Claims = dict[tuple[Value, ...] | None, Claim]

_MOST_TURNS, _MOST_FORMULAS = 1000, 200


def merged(answers: Iterable[Answer]) -> list[Answer]:
    """Makes one answer of those with the same arguments, and one of all the failures."""
    claims = defaultdict(list)
    for arguments, claim in answers:
        claims[arguments].append(claim)
    return [Answer(arguments, any_of(own)) for arguments, own in claims.items()]


class Recursion:
    def __init__(self, answer: Callable[[Call], Iterable[Answer]]) -> None:
        """`answer` goes through the rules once, and has its recursive calls `read`."""
        self._answer = answer
        self._claims: dict[Call, _Claims] = {}
        self._readers: dict[Call, dict[Call, None]] = defaultdict(dict)
        self._waiting: deque[Call] = deque()
        self._is_waiting: set[Call] = set()
        self._current: Call | None = None

    def read(self, call: Call) -> list[Answer]:
        if call not in self._claims:
            self._claims[call] = {}
            self._add([call])
        if self._current:
            self._readers[call][self._current] = None
        return [Answer(*pair) for pair in self._claims[call].items()]

    def _add(self, calls: Iterable[Call]) -> None:
        new = [call for call in calls if call not in self._is_waiting]
        self._waiting += new
        self._is_waiting.update(new)

    def _found(self, call: Call) -> _Claims:
        self._current = call
        found = dict(merged(self._answer(call)))
        if sum(not all(map(is_firm, own or ())) for own in found) > _MOST_FORMULAS:
            raise CannotExplainError("a recursion below it computes with a blank")
        return found

    def solve(self, first: Call) -> dict[Call, list[Answer]]:
        """Returns the answers to this call, and to all that it needed."""
        self.read(first)
        while self._waiting:
            self._is_waiting.remove(call := self._waiting.popleft())
            old = self._claims[call]
            for arguments, claim in self._found(call).items():
                is_gain = arguments not in old or (claim.truth and not old[arguments].truth)
                if is_gain and arguments is not None:
                    old[arguments] = claim
                    self._add(self._readers[call])
        reads = [([own], [call]) for call, readers in self._readers.items() for own in readers]
        for calls in Dependencies([([first], []), *reads]).components():
            self._complete(calls)
        self._current = None
        return {call: self.read(call) for call in self._claims}

    def _complete(self, calls: Sequence[Call]) -> None:
        is_loop = len(calls) > 1 or calls[0] in self._readers[calls[0]]
        calls = [
            c for c in calls if None in c[1] or not any(o.truth for o in self._claims[c].values())
        ]
        count = sum(own.truth is None for call in calls for own in self._claims[call].values())
        is_too_long = is_loop and count * count > _MOST_TURNS
        failures = []
        for turn in range(max(count, 1) if is_loop and not is_too_long else 1):
            for call in calls:
                old = self._claims[call]
                for arguments, claim in self._found(call).items():
                    if arguments is None:
                        failures += [claim] * (not turn)
                    elif not old[arguments].truth and not is_too_long:
                        old[arguments] = claim
        failure = any_of(failures)
        for claims in map(self._claims.__getitem__, calls):
            if is_too_long:
                claims |= {own: any_of([claim, UNLISTED]) for own, claim in claims.items()}
            claims[None] = failure
