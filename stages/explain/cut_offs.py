"""Finds the values of one blank number that settle a question, whatever the other blanks hold."""

from collections.abc import Sequence

from ..engine.core.formulas import Blank
from ..engine.core.numbers import Range
from ..engine.language.enclosures import UnsettledError
from .checked_solver import CheckedSolver
from .conditions import is_exact, limits_of, linked_to, values_where
from .errors import GaveUpError
from .range_sets import united, without

_MOST_TURNS = 60


def sure_values(
    solver: CheckedSolver, blank: Blank, given: Sequence[int], literal: int
) -> tuple[list[Range], list[Range]]:
    """Returns the values for which the literal must hold, and those for which it cannot.

    Raises GaveUpError.
    """
    holding, failing = (_values(solver, blank, [*given, way * literal]) for way in (1, -1))
    return without(holding, failing, blank.is_whole), without(failing, holding, blank.is_whole)


def _values(solver: CheckedSolver, blank: Blank, assumptions: Sequence[int]) -> list[Range]:
    """Returns all that it holds in some model. Each model that is found adds its own range."""
    found: list[Range] = []
    elsewhere: list[int] = []
    for _ in range(_MOST_TURNS):
        if not solver.can(*assumptions, *elsewhere):
            return found
        conditions = linked_to(blank, solver.conditions_under(assumptions))
        try:
            ranges = values_where(blank, tuple(conditions))
        except UnsettledError:
            break
        found = united([*found, *ranges], blank.is_whole)
        if not without([blank.range], found, blank.is_whole):
            return found
        # A rounded end cannot be excluded exactly, but the outcomes that led to it can.
        excluded = [[solver.test(test) for test in limits_of(blank, numbers)] for numbers in ranges]
        if not all(map(is_exact, ranges)):
            excluded = [list(map(solver.condition, conditions))]
        elsewhere += [solver.any_of(-literal for literal in some) for some in excluded]
    raise GaveUpError
