"""Finds where a rule fails to give an atom: the body literals at which its instances end."""

from typing import NamedTuple

from ..engine.language.arithmetic import UndefinedError
from ..engine.language.tree import Head, Rule
from ..engine.language.values import Atom, Binding, evaluate
from .demand import Demand
from .ground import GroundLiteral
from .matching import fits
from .ordering import Step

MOST_FOLLOWED = 20_000


class Stop(NamedTuple):
    """One attempt to match a rule's body, at the step where it could go no further."""

    step: Step | None
    """None where the body holds, but gives another atom."""
    binding: Binding
    matched: tuple[Atom, ...]
    """The atoms that gave the variables their values."""
    is_undefined: bool = False


def stops(
    demand: Demand, rule: Rule, head: Head, given: Binding, call: Atom, kept: str = ""
) -> tuple[list[list[Stop]], bool]:
    """Returns those at each literal, the furthest first, and whether all were followed.

    A table's rows that fail a comparison with the sign `kept` may be passed over.
    """
    steps = [
        step._replace(limits=tuple(limit for limit in step.limits if limit[1] == kept))
        for step in demand.steps_for(rule, head, given)
    ]
    found: list[list[Stop]] = [[] for _ in range(len(steps) + 1)]
    pending: list[tuple[int, Binding, tuple[Atom, ...]]] = [(0, given, ())]
    for _ in range(MOST_FOLLOWED):
        if not pending:
            break
        at, binding, matched = pending.pop()
        step = steps[at] if at < len(steps) else None
        try:
            ways = list(demand.extensions(step, binding)) if step else []
            if not ways and (step or not fits(evaluate(head.atom, binding), call)):
                found[at].append(Stop(step, binding, matched))
        except UndefinedError:
            found[at].append(Stop(step, binding, matched, is_undefined=True))
            continue
        for extended, part in reversed(ways):
            atoms = [part.atom] if isinstance(part, GroundLiteral) and extended != binding else []
            pending.append((at + 1, extended, (*matched, *atoms)))
    return [some for some in reversed(found) if some], not pending
