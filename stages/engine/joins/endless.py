"""Proves that a recursion which counts or adds up along a cycle never ends.

Take a column whose value only ever has something added to it, and decides nothing. A row that
first appears in round n has a derivation through n rows. If the other columns have fewer distinct
values than that, two of those rows differ in this column alone, and the rules that led from one to
the other apply again and again.
"""

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence

from ....kernels.joins.join_plan import Operation
from ..core.memory import Memory, MemoryLimitError
from .fragment import Comparison, Computation, variables_in
from .query import Query, variables_of
from .row_set import RowSet

_MOST_CHOICES = 4096


class EndlessWatch:
    """Watches a recursion's rounds, and refuses it once that argument applies."""

    def __init__(self, rules: Sequence[tuple[RowSet, Query]]) -> None:
        self._rules = rules
        self._next_look = 2
        sets = list(dict.fromkeys(target for target, _ in rules))
        computed = [[at for at, ends in enumerate(rows.ends) if not ends] for rows in sets]
        choices = itertools.islice(itertools.product(*computed), _MOST_CHOICES)
        options = (dict(zip(sets, choice, strict=True)) for choice in choices)
        adding = (option for option in options if all(_only_adds(*rule, option) for rule in rules))
        self._counters = next(adding, {})

    def check(self, rounds: int, memory: Memory) -> None:
        if not self._counters or rounds < self._next_look:
            return
        self._next_look = 2 * rounds
        queries = [query for _, query in self._rules]
        place = next((query for query in queries if query.conditions), queries[0]).place
        distinct = 0
        for rows, counter in self._counters.items():
            others = rows.relation().project(tuple(at for at in range(rows.arity) if at != counter))
            distinct += others.sorted(memory.reserving(place)).rows
        if rounds > distinct + 1:
            raise MemoryLimitError(
                place.message(
                    "this recursion never ends: it adds to a number around a cycle, and would pass "
                    "any memory limit.\nBound that number in the rule, as in `N < 100`.",
                )
            )


def _only_adds(target: RowSet, query: Query, counters: Mapping[RowSet, int]) -> bool:
    growing = query.growing
    source = growing[0].relation if len(growing) == 1 else None
    if not isinstance(source, RowSet) or source not in counters:
        return False
    before, after = growing[0].arguments[counters[source]], query.outputs[counters[target]]
    uses = Counter(name for match in query.matches for name in match.arguments)
    uses.update(query.outputs)
    if not isinstance(before, str) or not isinstance(after, str):
        return False
    touching = [test for test in query.conditions if {before, after} & variables_of([test])]
    if before == after:
        return uses[before] == 2 and not touching
    if uses[before] != 1 or uses[after] != 1 or len(touching) != 1:
        return False
    (equation,) = touching
    if not isinstance(equation, Comparison) or equation.operation != Operation.EQUAL:
        return False
    if after not in equation[1:]:
        return False
    term = equation.right if equation.left == after else equation.left
    while isinstance(term, Computation) and term.operation in (Operation.ADD, Operation.SUBTRACT):
        is_swapped = term.operation == Operation.ADD and before in variables_in(term.operands[1:])
        term, step = term.operands[::-1] if is_swapped else term.operands
        if {before, after} & variables_in([step]):
            return False
    return term == before
