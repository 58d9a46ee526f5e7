"""Lists all that the blanks rule out, as constraints, for a solver that cannot check its models."""

from collections import defaultdict
from collections.abc import Iterator

from ..engine.language.dependencies import Dependencies
from .checked_solver import CheckedSolver, Checks, contradictions, names_in
from .conditions import blanks_of
from .errors import CannotExplainError
from .exact_totals import Guard, hints

MOST_OUTCOMES = 5000


def all_lessons(checks: Checks) -> Iterator[str]:
    """Goes through every outcome of each set of tests that share blanks."""
    for cluster in _clusters(checks):
        names = names_in(cluster)
        lines = [f"{{{';'.join(names)}}}.", *(h for g in cluster.guards for h in hints(g))]
        lines += [f":- {strong}, {weak}." for strong, weak in contradictions(cluster.tests)]
        for guard in cluster.guards:
            pairs = ((guard.supporting[terms], name) for terms, name in guard.counting.items())
            lines += [f":- {supports}, not {counts}." for supports, counts in pairs]
        solver = CheckedSolver(lines, cluster)
        written = {solver.named(name): name for name in names}
        for _ in range(MOST_OUTCOMES):
            if (found := solver.model([], written)) is None:
                break
            solver.forbid(n if n in found else -n for n in written)
        else:
            raise CannotExplainError(
                f"beliefs rest on each other, and on tests of over {MOST_OUTCOMES:,} outcomes"
            )
        for lesson in solver.lessons:
            yield f":- {';'.join('not ' * (n < 0) + written[abs(n)] for n in lesson)}."


def _clusters(checks: Checks) -> list[Checks]:
    ties = [[name, *blanks_of(test)] for name, test in checks.tests.items()]
    ties += [[guard.name, *(blank for blank, _ in guard.blanks())] for guard in checks.guards]
    level = Dependencies[object]((tied, ()) for tied in ties).level
    groups = defaultdict(lambda: ({}, list[Guard]()))
    for name, test in checks.tests.items():
        groups[level[name]][0][name] = test
    for guard in checks.guards:
        groups[level[guard.name]][1].append(guard)
    return [Checks(*group) for group in groups.values()]
