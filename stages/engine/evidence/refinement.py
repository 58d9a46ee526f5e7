"""Looks for a filling under which one ground component has no stable model.

That is a question of "for all, there is". One clasp proposes a filling, and another finds a stable
model of it. The first then gets a copy of the rules that guesses as that model did, and may only
propose fillings for which the copy fails. With no guess, a single proposal settles it.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from ..core.flat_rules import CHOICE, WEIGHTED, FlatRule, rules_of, words_of
from ..core.program import Program
from ..language.dependencies import Dependencies
from ..solving.search.clasp import Clasp, Model, Oversight
from ..solving.views import TrialEndedError

MOST_ROUNDS, _MOST_COPIED_RULES, _LEAST_ROUNDS = 4096, 2**21, 16
MOST_CONFLICTS = 200_000
_MOST_SHORTENED, _SHORTENING_CONFLICTS = 64, 2000


class _Guess(NamedTuple):
    """A way to derive an atom that a stable model may use or not."""

    head: int
    body: Sequence[int]
    denied: Sequence[int]
    """The atoms that must stay false if it is used: in its own loop, or its own disjunction."""
    is_optional: bool


def dependencies(rules: Iterable[FlatRule]) -> Dependencies[int]:
    return Dependencies((rule.head, map(abs, rule.body)) for rule in rules)


def denied_in_loop(rule: FlatRule, graph: Dependencies[int]) -> list[int]:
    """Returns the atoms under `not` in a rule's body that need its head."""
    denied = (-literal for literal in rule.body if literal < 0 and rule.head)
    return [atom for atom in denied if graph.level[atom] == graph.level[rule.head[0]]]


class Refinement:
    """Searches one component. `switches` and `values` are the atoms of which a filling consists.

    A switch is a row's existence or a test. Of a cell's values, a filling names the one that holds.
    """

    def __init__(
        self,
        program: Program,
        switches: Collection[int],
        values: Collection[int],
        watch: Callable[[], None],
    ) -> None:
        self._switches, self._values = switches, values
        self._oversight = Oversight(watch, MOST_CONFLICTS)
        self._last = program.atom_count
        self._rules = [simple for rule in rules_of(program) for simple in self._simple(rule)]
        graph = dependencies(self._rules)
        filling = graph.below([*switches, *values])
        self._guesses: list[_Guess] = []
        others = []
        for rule in self._rules:
            guesses = [] if rule.head and rule.head[0] in filling else _guesses(rule, graph)
            self._guesses += guesses
            others += [] if guesses else [rule]
        self._open = graph.above(guess.head for guess in self._guesses)
        self._copied = [rule for rule in others if self._is_open(rule.head or rule.body)]
        self._shared = [rule for rule in others if not self._is_open(rule.head or rule.body)]
        self._guard_choices()
        self._is_used = [False] * len(self._guesses)

    def _fresh(self) -> int:
        self._last += 1
        return self._last

    def _is_open(self, literals: Iterable[int]) -> bool:
        return not self._open.isdisjoint(map(abs, literals))

    def _simple(self, rule: FlatRule) -> Iterator[FlatRule]:
        """Leaves a choice one atom, and a weighted rule one head and no `not`."""
        body = list(rule.body)
        if rule.flags & WEIGHTED:
            for at, literal in enumerate(body):
                if literal < 0:
                    body[at] = self._fresh()
                    yield FlatRule([body[at]], [literal])
            yield FlatRule([self._fresh()], body, WEIGHTED, rule.bound, rule.weights)
            body = [self._last]
        for head in [[atom] for atom in rule.head] if rule.flags & CHOICE else [rule.head]:
            yield FlatRule(head, body, rule.flags & CHOICE)

    def _guard_choices(self) -> None:
        """Has no copy choose an atom where the filling alone forbids it. That saves many rounds."""
        chosen = {guess.head for guess in self._guesses if guess.is_optional}
        forbidden: dict[int, int] = defaultdict(self._fresh)
        for rule in (rule for rule in self._copied if not rule.head):
            atom, *more = (literal for literal in rule.body if abs(literal) in self._open)
            if atom in chosen and not more:
                guard = FlatRule([forbidden[atom]], [n for n in rule.body if n != atom])
                self._shared.append(guard)
                self._rules.append(guard)
        self._guesses = [
            guess._replace(body=[*guess.body, -forbidden[guess.head]])
            if guess.is_optional and guess.head in forbidden
            else guess
            for guess in self._guesses
        ]

    def excluded_filling(self) -> list[int] | None:
        """Returns literals that no stable model has together, or None if every filling has one.

        Raises TrialEndedError after too many rounds, or too many conflicts in one.
        """
        tripped, last = self._fresh(), self._fresh()
        shared = (rule._replace(head=rule.head or [tripped]) for rule in self._shared)
        proposer, tester = Clasp(["--heuristic=Domain"], self._oversight), None
        proposer.add(words_of([*shared, FlatRule([last])]))
        size = len(self._copied) + len(self._guesses)
        for _ in range(max(_LEAST_ROUNDS, min(MOST_ROUNDS, _MOST_COPIED_RULES // (size + 1)))):
            self._add_copy(proposer, tripped)
            if (proposal := proposer.model([], last)) is None:
                return None
            filling = [atom if proposal[atom] else -atom for atom in self._switches]
            filling += [atom for atom in self._values if proposal[atom]]
            if tester is None:
                tester = Clasp([], self._oversight)
                tester.add(words_of([*self._rules, FlatRule([last])]))
            if (model := tester.model(filling, last)) is None:
                return _shortened(filling, tester)
            self._learn(model)
            # A model with a head cycle has no copy, so this is what ensures an end.
            proposer.add(words_of([FlatRule([], filling)]))
        raise TrialEndedError

    def _learn(self, model: Model) -> None:
        """A guess that this model did not face stays as an earlier one made it."""
        holds = model.tolist()
        for index, (head, body, denied, _) in enumerate(self._guesses):
            if all(holds[abs(literal)] == (literal > 0) for literal in body):
                self._is_used[index] = holds[head] and not any(holds[atom] for atom in denied)

    def _add_copy(self, proposer: Clasp, tripped: int) -> None:
        """The copy has no guess and no loop through negation, and so has exactly one model.

        If that has none of the faults, it is a stable model of the component.
        """
        rules = [rule for rule in self._copied if rule.head]
        faults = [rule.body for rule in self._copied if not rule.head]
        for guess, is_used in zip(self._guesses, self._is_used, strict=True):
            if is_used:
                rules.append(FlatRule([guess.head], guess.body))
                faults += [[*guess.body, atom] for atom in guess.denied]
            elif not guess.is_optional:
                faults.append([*guess.body, *(-atom for atom in (guess.head, *guess.denied))])
        first = max(proposer.last_atom, self._last) + 1
        own = {atom: number for number, atom in enumerate(self._open, first)}
        own |= {-atom: -number for atom, number in own.items()}
        signs = range(first + len(self._open), first + len(self._open) + len(faults))

        def copied(literals: Iterable[int]) -> list[int]:
            return [own.get(literal, literal) for literal in literals]

        rules = [rule._replace(head=copied(rule.head), body=copied(rule.body)) for rule in rules]
        rules += [FlatRule([sign], copied(body)) for sign, body in zip(signs, faults, strict=True)]
        rules += [FlatRule([], [-tripped, *(-sign for sign in signs)]), FlatRule([signs.stop])]
        proposer.add(words_of(rules))
        # The more faults a proposal brings about, the more is learnt from its stable model.
        proposer.prefer(list(signs), [1] * len(signs))


def _guesses(rule: FlatRule, graph: Dependencies[int]) -> list[_Guess]:
    looping, is_choice = denied_in_loop(rule, graph), bool(rule.flags & CHOICE)
    if not looping and not is_choice and len(rule.head) < 2:
        return []
    body = [literal for literal in rule.body if -literal not in looping]
    return [
        _Guess(head, body, [*looping, *(atom for atom in rule.head if atom != head)], is_choice)
        for head in rule.head
    ]


def _shortened(filling: list[int], tester: Clasp) -> list[int]:
    """Drops what is not needed to leave no stable model. The tester has just found none."""

    def has_no_model(literals: list[int]) -> bool:
        return tester.model(literals, 0, _SHORTENING_CONFLICTS) is None and not tester.gave_up

    blamed = set(tester.core)
    if has_no_model(core := [literal for literal in filling if literal in blamed]):
        filling = core
    for literal in filling[:_MOST_SHORTENED]:
        if has_no_model(rest := [other for other in filling if other != literal]):
            filling = rest
    return filling
