"""Finds the atoms that a question means, where it has `_`, a rounded number or a blank's value."""

import itertools
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

from ..engine.core.formulas import Blank, Formula
from ..engine.core.names import HIDDEN, Signature
from ..engine.language.places import NOWHERE
from ..engine.language.tree import Function, Rule
from ..engine.language.values import UNTOLD, Atom, Value, all_of, spell
from .conditions import blanks_of, compared
from .demand import Demand
from .ground import GroundLiteral, GroundPart, Instance, outcome_of

_NUMBERS = itertools.count()


class Question(str):
    """The name of an atom that holds if any of those that a question means does."""

    asked: Atom


def as_call(value: Any) -> Any:
    """Returns a value with None for each `_` in it."""
    if value == UNTOLD:
        return None
    return (value[0], *map(as_call, value[1:])) if isinstance(value, tuple) else value


def meant_by(asked: Atom, demand: Demand) -> Atom | None:
    """Returns a derivable atom that holds just where the asked one does, or None."""
    if as_call(asked) == asked:
        demand.ask_last(asked)
        if asked in demand.certain or (
            demand.index.places.opened(asked) == asked and demand.is_derivable(asked)
        ):
            return asked
    loose = (None if _is_loose(value) else value for value in asked[1:])
    answers = list(demand.answers(demand.index.places.opened((asked[0], *loose))))
    # `_` is a value that rests on a blank, or where there is none, any value.
    for takes_any in (False, True):
        tests = {atom: all_of(*_equalities(atom, asked, takes_any)) for atom in answers}
        if meant := {atom: test for atom, test in tests.items() if test is not False}:
            return (
                next(iter(meant))
                if list(meant.values()) == [True]
                else _either(asked, meant, demand)
            )
    return None


def _is_loose(value: Value) -> bool:
    if isinstance(value, tuple):
        return value == UNTOLD or any(map(_is_loose, value[1:]))
    return isinstance(value, Fraction)


def _equalities(value: Value, asked: Value, takes_any: bool) -> Iterator[bool | Formula]:
    if asked == UNTOLD:
        yield takes_any or bool(blanks_of(value))
    elif isinstance(value, tuple) and isinstance(asked, tuple):
        yield (value[0], len(value)) == (asked[0], len(asked))
        for inner, wanted in zip(value[1:], asked[1:], strict=False):
            yield from _equalities(inner, wanted, takes_any)
    elif isinstance(value, Fraction | Formula) and not blanks_of(value):
        yield isinstance(asked, int | Fraction) and Fraction(spell(value)) == asked
    else:
        yield compared(value, "=", asked) if isinstance(value, Blank | Formula) else value == asked


def _either(asked: Atom, meant: dict[Atom, bool | Formula], demand: Demand) -> Atom:
    name = Question(f"{HIDDEN}asked{next(_NUMBERS)}")
    name.asked = asked
    rule, goal, instances = Rule(Function(name), (), NOWHERE), (name,), []
    for atom, test in meant.items():
        parts: list[GroundPart] = [GroundLiteral(atom)]
        parts += [outcome_of(test)] if isinstance(test, Formula) else []
        instances.append(Instance(rule, {}, dict(enumerate(parts)), [(goal, ())]))
    demand.index.level[Signature(name, 0)] = len(demand.index.level)
    demand.add(goal, instances)
    return goal
