"""Answers exact questions about formulas. Each raises UnsettledError at its limit.

A test is false wherever an operand is undefined. Each function takes a `progress` callback, which
it calls while it waits, and which may raise to stop it.
"""

from collections.abc import Sequence

from ..core.formulas import Blank, Formula, Quantity
from ..core.numbers import Number, Range
from .extremes import Region
from .fillings import Filling, Pattern, made_round, pattern_at
from .linear import Thresholds
from .problem import Problem
from .z3_session import Progress, Z3Session


def find_filling(
    holding: Sequence[Formula], failing: Sequence[Formula] = (), progress: Progress | None = None
) -> Filling | None:
    """Returns values for the tests' blanks under which these hold and those do not, if any do.

    Where only irrational values do, as for `X*X = 2`, the filling is close to them.
    """
    tests, pattern = [*holding, *failing], (True,) * len(holding) + (False,) * len(failing)
    filling = Problem(Z3Session(progress)).filling_for(tests, pattern)
    return None if filling is None else _rounded(filling, tests, pattern)


def patterns_of(
    tests: Sequence[Formula], progress: Progress | None = None
) -> dict[Pattern, Filling]:
    """Returns all the outcomes that some tests can have together, and a filling for each."""
    session = Z3Session(progress)
    if (thresholds := Thresholds.of(tests)) and thresholds.is_exact:
        found = {
            own: Problem(session).filling_for(tests, own) or {} for own in thresholds.patterns()
        }
    else:
        found = Problem(session).more_patterns(tests)
    return {pattern: _rounded(found[pattern], tests, pattern) for pattern in sorted(found)}


def extreme(
    quantity: Quantity,
    holding: Sequence[Formula],
    failing: Sequence[Formula],
    greatest: bool,
    progress: Progress | None = None,
) -> Number | None:
    """Returns a quantity's supremum or infimum, over the fillings that fit and that define it.

    None says that it has no bound, or none below 10**40. A bound that is no simple fraction is
    `Rounded` outward to 12 places. Raises ValueError if no filling fits.
    """
    return Region(holding, failing, Z3Session(progress)).extreme(quantity, greatest)


def ranges_where(
    blank: Blank,
    holding: Sequence[Formula],
    failing: Sequence[Formula],
    progress: Progress | None = None,
) -> list[Range]:
    """Returns, in order, the values of one blank for which some filling of the others fits.

    An end that is no simple fraction is `Rounded` to 12 places. Whole blanks have no strict ends.
    """
    return Region(holding, failing, Z3Session(progress)).ranges_of(blank)


def _rounded(filling: Filling, tests: Sequence[Formula], pattern: Pattern) -> Filling:
    return made_round(filling, lambda trial: pattern_at(tests, trial) == pattern)
