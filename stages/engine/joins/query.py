"""One evaluation of a rule's body: relations to join, conditions, and what to put out."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from ....kernels.joins.join_plan import Operation
from ..language.places import Place
from .fragment import Comparison, Computation, Interval, Term, variables_in
from .relation import Ends, Relation
from .row_set import RowSet

Argument = str | int
"""A variable, or the code of a value."""


class Match(NamedTuple):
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
    relation: Relation
    arguments: tuple[Argument, ...]


class Lookup(NamedTuple):
    """Binds a variable to the last column of the row that has these values in the others."""

    relation: Relation
    arguments: tuple[Argument, ...]
    variable: str
    default: int


Condition = Comparison | Interval | Absence | Lookup


class Query(NamedTuple):
    matches: tuple[Match, ...]
    conditions: tuple[Condition, ...]
    outputs: tuple[Argument, ...]
    place: Place
    is_part: bool = False
    """Whether it is one step of a multiway body."""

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
        found += [
            (min(ends[0], one.default), max(ends[1], one.default))
            for one in self.conditions
            if isinstance(one, Lookup) and one.variable == argument
            for ends in [one.relation.ends(one.relation.arity - 1)]
        ]
        return min(filter(None, found), key=lambda ends: ends[1] - ends[0], default=None)


def variables_of(conditions: Iterable[Condition]) -> set[str]:
    names: set[str] = set()
    for condition in conditions:
        if isinstance(condition, Comparison):
            names |= variables_in(condition[1:])
        elif isinstance(condition, Interval):
            names |= variables_in(condition)
        else:
            names |= variables_in(condition.arguments)
            names |= {condition.variable} if isinstance(condition, Lookup) else set()
    return names


def simplified(query: Query) -> Query | None:
    """Leaves each fixed relation just the rows and columns that matter. None if nothing matches."""
    conditions: list[Condition] = []
    for condition in query.conditions:
        if isinstance(condition, Absence) and condition.relation.rows and not condition.arguments:
            return None
        if isinstance(condition, Lookup) and not (condition.relation.rows and condition.arguments):
            rows, last = condition.relation.rows, condition.relation.columns[-1]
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


def selected(match: Match, is_wanted: Callable[[str], bool]) -> Match:
    """With no constant, no variable twice and none that is not wanted."""
    places = list(enumerate(match.arguments))
    first = {name: match.arguments.index(name) for name in match.variables}
    constants = tuple((index, code) for index, code in places if isinstance(code, int))
    repeats = tuple(
        (match.arguments.index(one), index)
        for index, one in places
        if isinstance(one, str) and first[one] < index
    )
    kept = {name: index for name, index in first.items() if is_wanted(name)}
    relation = match.fixed.where(constants, repeats)
    relation = relation.project(tuple(kept.values()), loses_nothing=len(kept) == len(first))
    return Match(relation, tuple(kept), match.is_guard)


def _without_plain_equations(query: Query) -> Query:
    """`X = Y` and `X = 1` become shared variables and constants, which joins can search by."""
    results = {one.variable for one in query.conditions if isinstance(one, Interval | Lookup)}
    for index, condition in enumerate(query.conditions):
        if isinstance(condition, Comparison) and condition.operation == Operation.EQUAL:
            for name, value in (condition[1:], condition[:0:-1]):
                if isinstance(name, str) and name not in results and isinstance(value, str | int):
                    if name == value:
                        break
                    rest = query.conditions[:index] + query.conditions[index + 1 :]
                    query = _renamed(query._replace(conditions=rest), {name: value})
                    return _without_plain_equations(query)
    return query


def _renamed(query: Query, names: Mapping[str, Argument]) -> Query:
    def rename(term: Term) -> Term:
        if isinstance(term, Computation):
            return term._replace(operands=tuple(map(rename, term.operands)))
        return names.get(term, term) if isinstance(term, str) else term

    def in_arguments(arguments: tuple[Argument, ...]) -> tuple[Argument, ...]:
        return tuple(names.get(one, one) if isinstance(one, str) else one for one in arguments)

    def in_condition(one: Condition) -> Condition:
        if isinstance(one, Comparison):
            return Comparison(one.operation, rename(one.left), rename(one.right))
        if isinstance(one, Interval):
            return one._replace(low=rename(one.low), high=rename(one.high))
        return one._replace(arguments=in_arguments(one.arguments))

    return Query(
        tuple(match._replace(arguments=in_arguments(match.arguments)) for match in query.matches),
        tuple(map(in_condition, query.conditions)),
        in_arguments(query.outputs),
        query.place,
    )


def first_of_several_projections(query: Query) -> tuple[Query, tuple[Match, ...]] | None:
    """A part of the query that joins on one variable and drops it, and the matches that remain.

    A path through several dropped variables has far more matches than results. Taken a variable at
    a time, each step's duplicates are gone before the next.
    """
    needed = variables_of(query.conditions) | variables_in(query.outputs)
    uses = Counter(name for match in query.matches for name in match.variables)
    dropped = [name for name in uses if uses[name] > 1 and name not in needed]
    growing = [match for match in query.matches if isinstance(match.relation, RowSet)]
    if len(dropped) < 2 or len(growing) > 1:
        return None
    options = []
    for name in dropped:
        inner = [match for match in query.matches if name in match.arguments]
        reached = dict.fromkeys(other for match in inner for other in match.variables)
        inner = [match for match in query.matches if reached.keys() >= set(match.variables)]
        rest = tuple(match for match in query.matches if match not in inner)
        outside = needed.union(*(match.variables for match in rest))
        kept = tuple(other for other in reached if other in outside)
        if rest and len(kept) <= 2 and all(match in inner for match in growing):
            least = min(match.relation.rows for match in inner)
            options.append(((len(kept), least), Query(tuple(inner), (), kept, query.place), rest))
    return min(options, key=lambda option: option[0])[1:] if options else None
