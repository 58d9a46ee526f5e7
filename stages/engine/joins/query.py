"""Defines a query: the relations that one evaluation of a body joins, and what it puts out."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable
from typing import Any, NamedTuple

from ....kernels.device.device import Device
from ....kernels.joins.join_plan import Operation
from ..language.places import Place
from .fragment import (
    Comparison,
    Interval,
    Plain,
    assignment,
    substituted,
    variables_in,
)
from .relation import Ends, Relation
from .row_set import RowSet

Argument = str | int
"""A variable, or the code of a value."""


class Match(NamedTuple):
    """A positive atom of a query: a relation, or a recursion's growing set, and its arguments."""

    relation: Relation | RowSet
    arguments: tuple[Argument, ...]
    is_guard: bool = False
    """Added by the engine, and so no part of the rule's shape."""

    @property
    def variables(self) -> list[str]:
        return list(dict.fromkeys(name for name in self.arguments if isinstance(name, str)))

    @property
    def fixed(self) -> Relation:
        return self.relation if isinstance(self.relation, Relation) else self.relation.relation()


class Absence(NamedTuple):
    """A negative atom of a query: the relation must have no such row."""

    relation: Relation
    arguments: tuple[Argument, ...]


class Lookup(NamedTuple):
    """Binds a variable to the last column of the row that has these values in the others."""

    relation: Relation
    arguments: tuple[Argument, ...]
    variable: str
    default: int


Condition = Comparison | Interval | Absence | Lookup


class Site(NamedTuple):
    """A place where arithmetic can fail, and what to say if it does."""

    place: Place | None
    written: str
    fault: str = "operation undefined"


class Query(NamedTuple):
    """Asks for the outputs of each binding that agrees with all the matches and conditions."""

    matches: tuple[Match, ...]
    conditions: tuple[Condition, ...]
    outputs: tuple[Argument, ...]
    place: Place
    is_part: bool = False
    """Whether it is one step of a multiway body."""
    counted: tuple[Argument, ...] = ()
    """For an aggregate: what tells the tuples of one group apart."""
    weight: Site | None = None
    """With this, the last output is folded, and the others are its group."""

    @property
    def fixed(self) -> list[Match]:
        return [match for match in self.matches if isinstance(match.relation, Relation)]

    @property
    def growing(self) -> list[Match]:
        return [match for match in self.matches if isinstance(match.relation, RowSet)]

    @property
    def intervals(self) -> list[Interval]:
        return [test for test in self.conditions if isinstance(test, Interval)]

    @property
    def relations(self) -> list[Relation]:
        """The fixed ones that it reads."""
        tests = (test for test in self.conditions if isinstance(test, Absence | Lookup))
        return [*(match.fixed for match in self.fixed), *(test.relation for test in tests)]

    def on(self, device: Device) -> "Query":
        """The same query, with its fixed relations on that device."""

        def moved(part: Any) -> Any:
            rows = getattr(part, "relation", None)
            return part._replace(relation=rows.on(device)) if isinstance(rows, Relation) else part

        return self._replace(
            matches=tuple(map(moved, self.matches)), conditions=tuple(map(moved, self.conditions))
        )

    def joined(self, matches: Iterable[Match], more: Iterable[Condition] = ()) -> "Query":
        return self._replace(
            matches=(*self.matches, *matches), conditions=(*self.conditions, *more)
        )

    def implied_by(self, bound: Iterable[str]) -> set[str]:
        """Returns these variables, and all that equations and look-ups then give one value."""
        known = set(bound)
        while new := {name for test in self.conditions if (name := follows(test, known))} - known:
            known |= new
        return known

    @property
    def rows_in(self) -> int:
        return sum(match.relation.rows for match in self.matches)

    def ends_of_columns(self, variable: str) -> list[Ends | None]:
        return [
            match.relation.ends(index)
            if isinstance(match.relation, Relation)
            else match.relation.ends[index]
            for match in self.matches
            for index, name in enumerate(match.arguments)
            if name == variable
        ]

    def ends(self, argument: Argument) -> Ends | None:
        """Bounds on an argument's codes, unless it is computed."""
        if isinstance(argument, int):
            return argument, argument
        found = self.ends_of_columns(argument)
        for test in self.conditions:
            if isinstance(test, Lookup) and test.variable == argument:
                least, greatest = test.relation.ends(test.relation.arity - 1)
                found.append((min(least, test.default), max(greatest, test.default)))
        return min(filter(None, found), key=lambda ends: ends[1] - ends[0], default=None)


def variables_of(conditions: Iterable[Condition]) -> set[str]:
    names: set[str] = set()
    for test in conditions:
        names |= variables_in(test.arguments if isinstance(test, Absence | Lookup) else test)
        names |= {test.variable} if isinstance(test, Lookup) else set()
    return names


def follows(condition: Condition, bound: Collection[str]) -> str | None:
    """Returns the variable that a condition binds to one value, given those that are bound."""
    if isinstance(condition, Lookup):
        return condition.variable if variables_in(condition.arguments).issubset(bound) else None
    found = assignment(condition, bound) if isinstance(condition, Comparison) else None
    return found and found[0]


def with_terms(condition: Condition, change: Callable[[Plain], Any]) -> Condition:
    """Returns the condition with `change` applied to each variable and value that it reads."""
    if isinstance(condition, Absence | Lookup):
        return condition._replace(arguments=tuple(map(change, condition.arguments)))
    return condition._make([condition[0], *(substituted(side, change) for side in condition[1:])])


def simplified(query: Query) -> Query | None:
    """Leaves each fixed relation just the rows and columns that matter. None if nothing matches."""
    conditions: list[Condition] = []
    for condition in query.conditions:
        if isinstance(condition, Absence) and condition.relation.rows and not condition.arguments:
            return None
        if isinstance(condition, Lookup) and not (condition.relation.rows and condition.arguments):
            rows, last = condition.relation.rows, condition.relation.cells[-1]
            value = int(last[0]) if rows else condition.default
            conditions.append(Comparison(Operation.EQUAL, condition.variable, value))
        elif not isinstance(condition, Absence) or condition.relation.rows:
            conditions.append(condition)
    query = _without_plain_equations(query._replace(conditions=tuple(conditions)))
    uses = Counter(name for match in query.matches for name in match.variables)
    uses.update(variables_of(query.conditions) | variables_in(query.outputs))
    matches: dict[tuple[int, tuple[Argument, ...]], Match] = {}
    for match in query.matches:
        if isinstance(match.relation, Relation):
            match = selected(match, lambda name: uses[name] > 1)
            if not match.relation.rows:
                return None
        if match.arguments or isinstance(match.relation, RowSet):
            matches.setdefault((id(match.relation), match.arguments), match)
    return query._replace(matches=tuple(matches.values()))


def selected(match: Match, is_wanted: Callable[[str], bool] = lambda _name: True) -> Match:
    """Returns an equal match with no constant, no variable twice, and none that is not wanted."""
    places = list(enumerate(match.arguments))
    first = {name: match.arguments.index(name) for name in match.variables}
    constants = tuple((at, code) for at, code in places if isinstance(code, int))
    repeats = tuple((first[name], at) for at, name in places if name in first and first[name] < at)
    kept = {name: index for name, index in first.items() if is_wanted(name)}
    relation = match.fixed.where(constants, repeats)
    relation = relation.project(tuple(kept.values()), loses_nothing=len(kept) == len(first))
    return Match(relation, tuple(kept), match.is_guard)


def _without_plain_equations(query: Query) -> Query:
    """`X = Y` and `X = 1` become shared variables and constants, which joins can search by."""
    results = {test.variable for test in query.conditions if isinstance(test, Interval | Lookup)}
    for index, condition in enumerate(query.conditions):
        if isinstance(condition, Comparison) and condition.operation == Operation.EQUAL:
            for name, value in (condition[1:], condition[:0:-1]):
                if isinstance(name, str) and name not in results and isinstance(value, str | int):
                    if name == value:
                        break
                    rest = query.conditions[:index] + query.conditions[index + 1 :]
                    query = _renamed(query._replace(conditions=rest), name, value)
                    return _without_plain_equations(query)
    return query


def _renamed(query: Query, name: str, value: Argument) -> Query:
    def rename(term: Any) -> Any:
        return value if term == name else term

    return query._replace(
        matches=tuple(m._replace(arguments=tuple(map(rename, m.arguments))) for m in query.matches),
        conditions=tuple(with_terms(condition, rename) for condition in query.conditions),
        outputs=tuple(map(rename, query.outputs)),
    )


def first_of_several_projections(query: Query) -> tuple[Query, tuple[Match, ...]] | None:
    """A part of the query that joins on one variable and drops it, and the matches that remain.

    A path through several dropped variables has far more matches than results. Taken a variable at
    a time, each step's duplicates are gone before the next.
    """
    needed = variables_of(query.conditions) | variables_in(query.outputs)
    uses = Counter(name for match in query.matches for name in match.variables)
    dropped = [name for name in uses if uses[name] > 1 and name not in needed]
    if len(dropped) < 2 or len(query.growing) > 1:
        return None
    options = []
    for name in dropped:
        inner = [match for match in query.matches if name in match.arguments]
        reached = dict.fromkeys(other for match in inner for other in match.variables)
        inner = [match for match in query.matches if reached.keys() >= set(match.variables)]
        rest = tuple(match for match in query.matches if match not in inner)
        outside = needed.union(*(match.variables for match in rest))
        kept = tuple(other for other in reached if other in outside)
        if rest and len(kept) <= 2 and all(match in inner for match in query.growing):
            least = min(match.relation.rows for match in inner)
            options.append(((len(kept), least), Query(tuple(inner), (), kept, query.place), rest))
    return min(options, key=lambda option: option[0])[1:] if options else None
