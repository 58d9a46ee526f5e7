"""Asks clingo what holds in the stable models of one part, and how much they can weigh."""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence

import clingo
from clingo import HeuristicType

from .fillings import HOPE, Nogood
from .limits import CannotCheckError
from .reduct import FALSE, KNOWN, POSSIBLE, Part, Shape

MOST_REFUTED_MODELS = 5000
"""How many of clingo's models in a row z3 may rule out."""
_CONFLICTS_FOR_A_BOUND = 50_000
_FEW_CHOICES = 3
_RULES_OF_A_COMMON_SHAPE = 300

Tick = Callable[[], None]


def statuses(part: Part, values: tuple[bool, ...], tick: Tick) -> list[str]:
    """Returns the watched atoms' statuses, for values under which the part has a stable model."""
    if values not in part.statuses:
        seen = (_seen_under_fillings if part.blanks else _seen)(part, values, tick)
        part.statuses[values] = [
            FALSE if atom not in seen else POSSIBLE if -atom in seen else KNOWN
            for atom in part.shape.watched
        ]
    return part.statuses[values]


def _seen(part: Part, values: tuple[bool, ...], tick: Tick) -> set[int]:
    """Returns each literal of a watched atom that holds in some stable model."""
    watched, ends = part.shape.watched, _at_the_ends(part.shape, values, tick)
    seen = {atom if atom in holding else -atom for atom in watched for holding in ends}
    # Those seen both ways are settled, and clingo would take a model for each.
    asked = [atom for atom in watched if not {atom, -atom} <= seen]
    control = _loaded(part.shape, values)
    with control.backend() as backend:
        backend.add_project(asked)
    for mode in ("cautious", "brave") if asked else ():
        control.configuration.solve.enum_mode = mode  # pyright: ignore[reportAttributeAccessIssue, reportOptionalMemberAccess]
        with _last_model(control, tick) as model:
            seen.update(atom if model.is_consequence(atom) else -atom for atom in asked)
    return seen


def _seen_under_fillings(part: Part, values: tuple[bool, ...], tick: Tick) -> set[int]:
    """Likewise, of the models that some filling gives. Each is asked to show something new."""
    search, seen = _Search(part, values, tick), set[int]()
    watched = part.shape.watched
    while wanted := tuple(n for atom in watched for n in (atom, -atom) if n not in seen):
        if (holding := search.with_any(wanted)) is None:
            break
        seen.update(atom if atom in holding else -atom for atom in watched)
    return seen


class _Search:
    """Finds models of a part with blanks, and forbids those that z3 rules out."""

    def __init__(self, part: Part, values: tuple[bool, ...], tick: Tick) -> None:
        assert part.blanks
        self._shape, self._blanks, self._values, self._tick = part.shape, part.blanks, values, tick
        self._nogoods: list[Nogood] = []
        self._control: clingo.Control | None = None
        self._given = 0
        """How many of the nogoods clingo has."""
        self._hope = part.shape.atoms + 1
        self._switches: dict[tuple[int, ...], int] = {}

    def refutes(self, is_true: Callable[[int], bool], may_hope: bool) -> list[Nogood]:
        """Returns the nogoods that a model breaks, in the numbers of the shape."""
        fillings, groups, numbers, _ = self._blanks
        found = fillings.conflicts(groups, lambda atom: is_true(numbers[atom]), may_hope)

        def own(literal: int) -> int:
            return (
                self._hope if literal == HOPE else numbers[abs(literal)] * (literal // abs(literal))
            )

        return [tuple(map(own, nogood)) for nogood in found]

    def with_any(self, wanted: tuple[int, ...], may_hope: bool = True) -> frozenset[int] | None:
        """Returns the true atoms of a model with one of these literals, if there is one."""
        is_common = len(self._shape.rules) < _RULES_OF_A_COMMON_SHAPE
        for _ in range(MOST_REFUTED_MODELS):
            models = self._blanks.models if is_common else {}
            if (key := (self._values, wanted, may_hope, *self._nogoods)) not in models:
                models[key] = self._solve(wanted, may_hope)
            if (holding := models[key]) is None:
                has_hoped = may_hope and any(self._hope in nogood for nogood in self._nogoods)
                return self.with_any(wanted, may_hope=False) if has_hoped else None
            if not (new := self.refutes(holding.__contains__, may_hope)):
                return holding
            self._nogoods += new
        raise CannotCheckError("clingo's search was too long")

    def _solve(self, wanted: tuple[int, ...], may_hope: bool) -> frozenset[int] | None:
        shape = self._shape
        control = self._control or _loaded(shape, self._values, "--heuristic=Domain")
        with control.backend() as backend:
            if not self._control:
                backend.add_rule([self._hope], choice=True)
            for nogood in self._nogoods[self._given :]:
                backend.add_rule([], nogood)
            if wanted not in self._switches:
                self._switches[wanted] = switch = self._hope + 1 + len(self._switches)
                backend.add_rule([switch], choice=True)
                backend.add_rule([], [switch, *(-literal for literal in wanted)])
                for literal in wanted:
                    sign = HeuristicType.True_ if literal > 0 else HeuristicType.False_
                    backend.add_heuristic(abs(literal), sign, 1, 1 + (literal > 0), [switch])
        self._control, self._given = control, len(self._nogoods)
        assumed = [n if own == wanted else -n for own, n in self._switches.items()]
        assumed.append(self._hope if may_hope else -self._hope)
        with control.solve(assumed, yield_=True, async_=True) as handle:
            model = next_model(handle, self._tick)
            atoms = itertools.chain(shape.watched, shape.tested)
            return frozenset(filter(model.is_true, atoms)) if model else None


def _at_the_ends(shape: Shape, values: tuple[bool, ...], tick: Tick) -> list[set[int]]:
    """The watched atoms of a model that takes every choice, and of one that takes none, if any."""
    found = []
    choices = [atom for rule in shape.rules if rule.choice for atom in rule.head]
    if len(choices) > _FEW_CHOICES and not shape.tested:
        control = _loaded(shape, values)
        for sign in (1, -1):
            assumed = [sign * atom for atom in choices]
            with control.solve(assumed, yield_=True, async_=True) as handle:
                if model := next_model(handle, tick):
                    found.append(set(filter(model.is_true, shape.watched)))
    return found


def next_model(handle: clingo.SolveHandle, tick: Tick) -> clingo.Model | None:
    handle.resume()
    while not handle.wait(0.2):
        tick()
    return handle.model()


def extremes(
    part: Part, values: tuple[bool, ...], weights: Sequence[int], tick: Tick
) -> tuple[int, int]:
    """The least and the greatest sum of the watched atoms' weights in a stable model."""
    if sum(map(abs, weights)) >= 2**31:
        raise CannotCheckError("its weights are past clingo's 32 bits")
    shape, search = part.shape, _Search(part, values, tick) if part.blanks else None
    weighed = [pair for pair in zip(shape.watched, weights, strict=True) if pair[1]]

    ends = _at_the_ends(shape, values, tick) if weighed else [set[int]()]
    reached = {sum(weight for atom, weight in weighed if atom in holding) for holding in ends}

    def best(sign: int) -> int:
        if (utmost := sum(weight for _, weight in weighed if sign * weight < 0)) in reached:
            return utmost
        control = _loaded(shape, values, f"--solve-limit={_CONFLICTS_FOR_A_BOUND}")
        with control.backend() as backend:
            backend.add_minimize(0, [(atom, sign * weight) for atom, weight in weighed])
        for _ in range(MOST_REFUTED_MODELS):
            with _last_model(control, tick) as model:
                if not (nogoods := search and search.refutes(model.is_true, may_hope=False)):
                    return sum(weight for atom, weight in weighed if model.is_true(atom))
            with control.backend() as backend:
                for nogood in nogoods:
                    backend.add_rule([], nogood)
        raise CannotCheckError("clingo's search was too long")

    return best(1), best(-1)


def new_solver(*options: str) -> clingo.Control:
    # With its equivalence preprocessing on, clasp loses a stable model of a rare program.
    return clingo.Control(["--eq=0", *options], lambda _code, _message: None)


def _loaded(shape: Shape, values: tuple[bool, ...], *options: str) -> clingo.Control:
    control = new_solver("--models=0", *options)
    with control.backend() as backend:
        for rule in shape.rules:
            rule.add_to(backend)
        for atom, value in zip(shape.inputs, values, strict=True):
            backend.add_rule([atom], [] if value else [atom])
    return control


@contextlib.contextmanager
def _last_model(control: clingo.Control, tick: Tick) -> Iterator[clingo.Model]:
    with control.solve(async_=True) as handle:
        while not handle.wait(0.2):
            tick()
        if not handle.get().exhausted or not (model := handle.last()):
            raise CannotCheckError("clingo's search was too long")
        yield model
