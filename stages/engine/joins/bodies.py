"""Turns rules' bodies into queries, over what has been grounded so far."""

from collections.abc import Iterable, Mapping, Sequence

from ..core.names import Constant, Signature
from ..language.places import Place
from .evaluation import Engine
from .fragment import (
    Aggregate,
    Atom,
    Body,
    Plain,
)
from .ground_rules import Extent, GroundRules
from .outcomes import Outcomes
from .query import Absence, Argument, Condition, Lookup, Match, Query, with_terms
from .relation import Relation
from .results import fold_rows, list_rows
from .row_set import RowSet


class Bodies:
    """Holds the extents so far, and makes queries over them. Aggregates are computed first."""

    def __init__(
        self,
        engine: Engine,
        extents: dict[Signature, Extent],
        ground: GroundRules,
        outcomes: Outcomes,
    ) -> None:
        self.engine = engine
        self.extents = extents
        self.ground = ground
        self.outcomes = outcomes
        self._folded: dict[int, Relation] = {}
        """By identity: the rules of one choice share an aggregate, but not its groups."""

    def query(
        self,
        body: Body,
        outputs: Iterable[Plain],
        place: Place,
        is_upper: bool = True,
        own: Mapping[Signature, RowSet] | None = None,
        denied: Mapping[Signature, Relation] | None = None,
    ) -> Query:
        """Returns the query for where a body may hold, or if not `is_upper`, where it must.

        The stratum's own predicates are read from `own`, and under `not` from `denied`.
        """
        own, denied = own or {}, denied or {}

        def side(atom: Atom, upper: bool) -> Relation:
            return self.extent(atom).upper if upper else self.extent(atom).lower

        # A grounder keeps `p :- not not p.`, so the upper fixpoint takes that as true.
        needed = [a for a in body.doubly_negative if not (is_upper and a.signature in denied)]
        matches = [
            Match(own.get(atom.signature) or side(atom, is_upper), self.arguments(atom.arguments))
            for atom in (*body.positive, *needed)
        ]
        conditions: list[Condition] = []
        for atom in body.negative:
            relation = denied.get(atom.signature) or side(atom, not is_upper)
            conditions.append(Absence(relation, self.arguments(atom.arguments)))
        conditions += [
            with_terms(test, self._code) for test in (*body.comparisons, *body.intervals)
        ]
        values = self.engine.values
        for aggregate in body.aggregates:
            folded, (function, result, group, *_) = self._folded[id(aggregate)], aggregate
            if aggregate.binds_group:
                matches.append(Match(folded, (*group, result), is_guard=True))
            else:
                empty = {"min": values.supremum, "max": values.infimum}.get(function, 0)
                conditions.append(Lookup(folded, group, result, empty))
        return Query(tuple(matches), tuple(conditions), self.arguments(outputs), place)

    def fold(self, aggregate: Aggregate, around: Body | None) -> None:
        """Computes an aggregate, for the groups that `around` gives or for all that it has."""
        group, place = aggregate.group, aggregate.place
        queries = [self.query(condition, group, place) for _, condition in aggregate.elements]
        if around:
            groups = list_rows(self.engine, self.query(around, group, place), "projection")
            wanted = Match(groups, group, is_guard=True)
            queries = [query.joined([wanted]) for query in queries]
        tuples = [self.arguments(terms) for terms, _ in aggregate.elements]
        if len(queries) != 1:
            every = self.all_tuples(queries, tuples, len(group), place)
            tuples = [tuple(f"#term{index}" for index in range(every.arity - len(group)))]
            queries = [Query((Match(every, group + tuples[0]),), (), group, place)]
        self._folded[id(aggregate)] = fold_rows(self.engine, queries[0], tuples[0], aggregate)

    def all_tuples(
        self,
        queries: Sequence[Query],
        tuples: Sequence[tuple[Argument, ...]],
        outputs: int,
        place: Place,
    ) -> Relation:
        """Each query's outputs and then its tuple, which is padded and ends in its length."""
        longest = max(map(len, tuples), default=0)
        padded = [(*terms, *[0] * (longest - len(terms)), len(terms)) for terms in tuples]
        parts = [
            list_rows(self.engine, query._replace(outputs=query.outputs + terms), "projection")
            for query, terms in zip(queries, padded, strict=True)
        ]
        return Relation.union(parts, outputs + longest + 1, self.engine.memory.reserving(place))

    def extent(self, atom: Atom) -> Extent:
        nothing = Relation.empty(atom.signature.arity)
        return self.extents.get(atom.signature) or Extent(nothing, nothing)

    def arguments(self, terms: Iterable[Plain]) -> tuple[Argument, ...]:
        return tuple(map(self._code, terms))

    def _code(self, term: Plain) -> Argument:
        return self.engine.values.code(term) if isinstance(term, Constant) else term
