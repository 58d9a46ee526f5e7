"""Turns rules' bodies into queries, over what has been grounded so far."""

from collections.abc import Iterable, Mapping, Sequence

from ..core.names import Signature
from ..language.places import Place
from .evaluation import Engine
from .fragment import Aggregate, Atom, Body, Comparison, Computation, Plain, Symbol, Term
from .ground_rules import Extent
from .query import Absence, Argument, Condition, Lookup, Match, Query
from .relation import Relation, Reserve
from .results import fold_rows, list_rows
from .row_set import RowSet

Own = Mapping[Signature, Relation | RowSet]
"""What a stratum's own predicates stand for."""


class Bodies:
    def __init__(self, engine: Engine, extents: dict[Signature, Extent]) -> None:
        self.engine = engine
        self.extents = extents
        self._folded: dict[int, Relation] = {}
        """By identity: the rules of one choice share an aggregate, but not its groups."""

    def query(
        self,
        body: Body,
        outputs: Iterable[Plain],
        place: Place,
        is_upper: bool = True,
        own: Own | None = None,
        denied: Mapping[Signature, Relation] | None = None,
    ) -> Query:
        """For what may hold, or what must. `denied` has the stratum's own atoms under `not`."""
        own, denied = own or {}, denied or {}

        def side(atom: Atom, upper: bool) -> Relation:
            return self.extent(atom).upper if upper else self.extent(atom).lower

        # A grounder keeps `p :- not not p.`, so the upper fixpoint takes that as true.
        needed = [one for one in body.doubly_negative if not (is_upper and one.signature in denied)]
        matches = [
            Match(own.get(atom.signature) or side(atom, is_upper), self.arguments(atom.arguments))
            for atom in (*body.positive, *needed)
        ]
        conditions: list[Condition] = []
        for atom in body.negative:
            relation = denied.get(atom.signature) or side(atom, not is_upper)
            conditions.append(Absence(relation, self.arguments(atom.arguments)))
        for operation, left, right in body.comparisons:
            conditions.append(Comparison(operation, self._term(left), self._term(right)))
        for one in body.intervals:
            conditions.append(one._replace(low=self._term(one.low), high=self._term(one.high)))
        values = self.engine.values
        for one in body.aggregates:
            folded = self._folded[id(one)]
            if one.binds_group:
                matches.append(Match(folded, (*one.group, one.result), is_guard=True))
            else:
                empty = {"min": values.supremum, "max": values.infimum}.get(one.function, 0)
                conditions.append(Lookup(folded, one.group, one.result, empty))
        return Query(tuple(matches), tuple(conditions), self.arguments(outputs), place)

    def fold(self, aggregate: Aggregate, around: Body | None) -> None:
        """Computes an aggregate, for the groups that `around` gives or for all that it has."""
        group, place = aggregate.group, aggregate.place
        queries = [self.query(condition, group, place) for _, condition in aggregate.elements]
        if around:
            groups = list_rows(self.engine, self.query(around, group, place), "projection")
            wanted = Match(groups, group, is_guard=True)
            queries = [query._replace(matches=(*query.matches, wanted)) for query in queries]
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
        return Relation.union(parts, outputs + longest + 1, self.reserving(place))

    def extent(self, atom: Atom) -> Extent:
        nothing = Relation.empty(atom.signature.arity)
        return self.extents.get(atom.signature) or Extent(nothing, nothing)

    def arguments(self, terms: Iterable[Plain]) -> tuple[Argument, ...]:
        return tuple(one if isinstance(one, str) else self.engine.values.code(one) for one in terms)

    def reserving(self, place: Place) -> Reserve:
        return lambda size: self.engine.memory.reserve(size, place)

    def _term(self, term: Term) -> Term:
        if isinstance(term, Computation):
            return term._replace(operands=tuple(map(self._term, term.operands)))
        return self.engine.values.code(term) if isinstance(term, Symbol) else term
