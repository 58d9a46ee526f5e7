"""Orders the parts of a rule's body, so that each literal is asked as narrowly as can be."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from ..engine.core.names import Signature
from ..engine.language.tree import (
    MIRRORED,
    Aggregate,
    Comparison,
    Function,
    Literal,
    Operation,
    Part,
    Term,
    Variable,
    literals_in,
    variables_in,
    variables_of,
)
from ..engine.language.values import Atom, Binding, evaluate
from .errors import CannotExplainError
from .lowering import Projection
from .matching import bindable
from .rows import Limit

_TEST, _LOOKUP, _KEYED, _NARROWED, _LISTED, _SCANNED, _LAST_RESORT, _LAST = range(8)


class Step(NamedTuple):
    """One part of a body, and how to match it once the parts before it are matched."""

    position: int
    part: Part
    binds: bool
    """Otherwise it is only tested."""
    is_recursive: bool
    passed: tuple[Term | None, ...] = ()
    """Of an atom that binds: the arguments whose values narrow the call."""
    limits: tuple[tuple[int, str, Term], ...] = ()
    """Later comparisons of its arguments, which a table can apply to a whole column."""

    def call(self, binding: Binding) -> Atom:
        """Returns what to ask for an atom that binds, with None for the open arguments."""
        assert isinstance(self.part, Literal)
        passed = [None if term is None else evaluate(term, binding) for term in self.passed]
        return (self.part.atom.name, *passed)

    def limits_under(self, binding: Binding) -> list[Limit]:
        return [(position, sign, evaluate(term, binding)) for position, sign, term in self.limits]


def order(
    body: Sequence[Part],
    given: Iterable[str],
    is_recursive: Callable[[Signature], bool],
    size: Callable[[Signature], float],
    founding: str,
) -> list[Step]:
    """Returns the steps. Under the modalities in `founding`, a belief cannot support itself."""
    bound, steps, left = set(given), [], dict(enumerate(body))
    # A recursive call is not narrowed by a computed value, which could lead on without end.
    computed: set[str] = set()
    recursive = {
        position: any(is_recursive(literal.atom.signature) for literal in literals_in([part]))
        for position, part in left.items()
    }
    sizes = {n: size(p.atom.signature) if isinstance(p, Literal) else 0 for n, p in left.items()}
    while left:
        options = [
            (
                (*found[0], sizes[position], not _is_equated(part, left.values(), bound)),
                position,
                found[1],
            )
            for position, part in left.items()
            if (found := _urgency(part, bound, computed, recursive[position], founding))
        ]
        if not options:
            implied = _implied_range(list(left.values()), bound)
            steps.append(Step(-1, implied, binds=True, is_recursive=False))
            bound, computed = (names | variables_of(implied) for names in (bound, computed))
            continue
        (urgency, *_), position, now_bound = min(options, key=lambda option: option[:2])
        part, loops = left.pop(position), recursive[position]
        step = Step(position, part, urgency not in (_TEST, _LAST), loops)
        if isinstance(part, Literal) and step.binds:
            passed = _passed(part.atom, bound, computed, loops)
            step = step._replace(passed=passed, limits=_limits(part.atom, left.values(), bound))
        matched = bindable(part.atom, bound, undoing=False) if isinstance(part, Literal) else bound
        computed |= now_bound - matched
        steps.append(step)
        bound = now_bound
    return steps


def single_comparisons(parts: Iterable[Part]) -> Iterator[tuple[Term, str, Term]]:
    for part in parts:
        match part:
            case Comparison((left, right), (relation,), False) if not part.range:
                yield left, relation, right


def _implied_range(parts: Sequence[Part], bound: set[str]) -> Comparison:
    """Where nothing else binds a variable, clingo takes the integers between its limits."""
    links = [
        (left, right) if "<" in relation else (right, left)
        for left, relation, right in single_comparisons(parts)
        if relation not in "!="
    ]

    def end(name: str, side: int, seen: frozenset[str]) -> Term | None:
        for link in links:
            near, far = link[1 - side], link[side]
            if isinstance(near, Variable) and near.name == name:
                if variables_in(far) <= bound:
                    return far
                if not isinstance(far, Variable) or far.name in seen:
                    continue
                if (found := end(far.name, side, seen | {name})) is not None:
                    return found
        return None

    for name in sorted(set().union(*map(variables_of, parts)) - bound):
        low, high = (end(name, side, frozenset()) for side in (0, 1))
        if low is not None and high is not None:
            return Comparison((Variable(name), Operation("..", (low, high))), ("=",))
    raise CannotExplainError(
        "a rule below it binds a variable only by an aggregate over the rule's own head, "
        "or by inequalities with arithmetic"
    )


def _passed(
    atom: Function, bound: set[str], computed: set[str], loops: bool
) -> tuple[Term | None, ...]:
    def is_passed(term: Term) -> bool:
        names = variables_in(term)
        builds = bool(names) and (isinstance(term, Function | Operation) or bool(names & computed))
        return names <= bound and not (loops and builds)

    return tuple(term if is_passed(term) else None for term in atom.arguments)


def _limits(
    atom: Function, later: Iterable[Part], bound: set[str]
) -> tuple[tuple[int, str, Term], ...]:
    places = {term.name: n for n, term in enumerate(atom.arguments) if isinstance(term, Variable)}
    limits = []
    for left, relation, right in single_comparisons(later):
        for term, sign, other in ((left, relation, right), (right, MIRRORED[relation], left)):
            if isinstance(term, Variable) and term.name in places.keys() - bound:
                limits += [(places[term.name], sign, other)] * (variables_in(other) <= bound)
    return tuple(sorted(limits, key=lambda limit: limit[1] != "="))


def _is_equated(part: Part, others: Iterable[Part], bound: set[str]) -> bool:
    """Whether an equation with a blank in it will leave only few of a literal's atoms."""
    limits = _limits(part.atom, others, bound) if isinstance(part, Literal) else ()
    return bool(limits) and limits[0][1] == "="


def _urgency(
    part: Part, bound: set[str], computed: set[str], loops: bool, founding: str
) -> tuple[tuple[int, ...], set[str]] | None:
    """How soon the part should come, and what is bound after it. None if it cannot come yet."""
    names = variables_of(part)
    is_ground = names <= bound
    if isinstance(part, Literal):
        may_support_itself = loops and part.modality not in ("", *founding)
        if part.nots or (may_support_itself and is_ground):
            return ((_LAST if loops else _TEST,), bound) if is_ground else None
        needed = part.atom.name.given if isinstance(part.atom.name, Projection) else None
        if not names <= bindable(part.atom, bound) or not bound.issuperset(needed or ()):
            return None
        passed = [term for term in _passed(part.atom, bound, computed, loops) if term is not None]
        if may_support_itself:
            kind = _LAST_RESORT
        elif len(passed) == len(part.atom.arguments):
            kind = _LOOKUP
        else:
            kind = _KEYED if variables_in(*passed) else _NARROWED if passed else _SCANNED
        return (kind, loops), bound | names
    if is_ground:
        return (_LAST if loops else _TEST,), bound
    if part.is_exact:  # it has a pending value, which only one part of the body may bind
        return None
    if isinstance(part, Comparison) and part.range:
        return ((_LISTED,), bound | names) if variables_in(*part.range[1:]) <= bound else None
    if isinstance(part, Aggregate):
        assigned = [term for relation, term in part.guards if relation == "="]
        if loops or part.nots or not set(part.shared) <= bound:
            return None
        can_bind = any(names <= bindable(term, bound) for term in assigned)
        return ((_LISTED,), bound | names) if can_bind else None
    if part.negated or part.relations != ("=",):
        return None
    for known, unknown in (part.terms, part.terms[::-1]):
        if variables_in(known) <= bound and names <= bindable(unknown, bound):
            return (_LOOKUP, -1), bound | names
    return None
