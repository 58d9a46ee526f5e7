"""Chooses the relation that drives a trie join, and the order of the other variables."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from .fragment import Interval, variables_in
from .limits import Limit, limits_of
from .query import Match, Query, follows
from .relation import Relation

# Below this many rows in all, any connected order is quicker than comparing several.
_FEW_ROWS = 2000
_DRIVERS_TRIED = 4
_SORTING_PER_ROW = 4
_USUAL_INTERVAL = 100
# Of a variable's values, those within no limit, one and two that follow bound variables.
_SHARES = (1.0, 1 / 2, 1 / 64)


class Order(NamedTuple):
    """The order in which a trie join binds its variables, and what that is likely to cost."""

    driver: Match | None
    steps: list[str | Match]
    """After the driver's: each binds a variable, or a row of a set that is growing."""
    work: float
    """About how many bindings are tried."""
    limits: Sequence[Limit]

    @property
    def names(self) -> list[list[str]]:
        """The variables of each step, the driver's first."""
        first = self.driver.variables if self.driver else []
        return [first, *([s] if isinstance(s, str) else s.variables for s in self.steps)]


def choose_order(query: Query, driver: Match | None = None, walked: Sequence[Match] = ()) -> Order:
    """Tries a few drivers, unless given one. `walked` has the growing sets to be searched."""
    query = query._replace(outputs=query.outputs[:-1]) if query.weight else query
    limits = limits_of(query)
    if driver or not query.matches:
        return _greedy(query, driver, list(walked), limits)
    by_size = sorted(query.matches, key=lambda match: match.relation.rows)
    candidates = by_size[: _DRIVERS_TRIED - 1] + by_size[_DRIVERS_TRIED - 1 :][-1:]
    if query.rows_in < _FEW_ROWS and not any(follows(c, set()) for c in query.conditions):
        candidates = candidates[: 1 + bool(query.conditions)]
    orders = [_greedy(query, match, [], limits) for match in candidates]
    return min(orders, key=lambda order: order.work + _sorting(query, order))


def _greedy(
    query: Query, driver: Match | None, walked: list[Match], limits: Sequence[Limit]
) -> Order:
    bound = dict.fromkeys(driver.variables if driver else ())
    matched = [name for match in query.fixed for name in match.variables]
    computed: set[str] = set()
    steps: list[str | Match] = []
    work, factor = float(driver.relation.rows if driver else 1), 1.0
    while True:
        computed |= query.implied_by(bound) - bound.keys()
        bound |= dict.fromkeys(computed)
        ready = [test for test in query.intervals if variables_in(test[1:]) <= bound.keys()]
        sizes = {test.variable: _size(test) for test in ready if test.variable not in bound}
        now = _matches(query.matches, bound, computed)
        shares = {name: _share(name, limits, bound) for name in matched if name not in bound}
        sizes |= {
            name: share * _matches(query.matches, bound | {name: None}, computed) / now
            for name, share in shares.items()
        }
        keyed = (match for match in walked if not sizes or bound.keys() & match.variables)
        if match := next(keyed, None):
            walked.remove(match)
            bound |= dict.fromkeys(match.variables)
            steps.append(match)
            continue
        if not sizes:
            return Order(driver, steps, min(work, 1e30), limits)
        # An output that comes early lets the variables after it stop at their first match.
        name = min(sizes, key=lambda name: sizes[name] * (1 if name in query.outputs else 2))
        # Once the outputs are bound, a range is counted or cut short, and seldom walked.
        if shares.get(name, 1) < 1 and variables_in(query.outputs) <= bound.keys():
            factor /= 4
        work += now * factor * max(1.0, sizes[name])
        factor *= shares.get(name, sizes[name])
        bound[name] = None
        steps.append(name)


def _share(name: str, limits: Sequence[Limit], bound: dict[str, None]) -> float:
    sides = {
        limit.is_lower
        for limit in limits
        if limit.variable == name and set() < variables_in([limit.term]) <= bound.keys()
    }
    return _SHARES[len(sides)]


def _size(interval: Interval) -> float:
    _, low, high = interval
    if isinstance(low, int) and isinstance(high, int):
        return max(1, high - low + 1)
    return _USUAL_INTERVAL


def _matches(matches: Sequence[Match], bound: dict[str, None], computed: set[str]) -> float:
    """How many ways there are to bind these variables, if the columns are independent."""
    logarithm, least = 0.0, dict.fromkeys(computed, 1)
    for match in matches:
        varieties = {n: _variety(match, n) for n in match.variables if n in bound}
        rows = max(1, match.relation.rows)
        logarithm += min(0.0, math.log(rows) - sum(map(math.log, varieties.values())))
        for name, variety in varieties.items():
            least[name] = min(variety, least.get(name, variety))
    return math.exp(max(-200, min(200, logarithm + sum(map(math.log, least.values())))))


def _variety(match: Match, name: str) -> int:
    if isinstance(match.relation, Relation):
        return match.relation.variety(match.arguments.index(name))
    return max(1, match.relation.rows)


def _sorting(query: Query, order: Order) -> float:
    """The cost of the relations that are searched in another order than that of their columns."""
    first = order.names[0]
    step = {name: number for number, names in enumerate(order.names) for name in names}
    return _SORTING_PER_ROW * sum(
        match.relation.rows
        for match in query.matches
        if match.variables != first
        and (steps := [step.get(name, 0) for name in match.variables]) != sorted(steps)
    )
