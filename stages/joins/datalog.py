"""Evaluates strata: to a least model where all is certain, and otherwise to ground rules.

An uncertain stratum gets two fixpoints, of what must hold and of what may. Only the atoms between
the two are numbered, and only the instances that can derive one of them are written.
"""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from ...schemas.join_traces import Purpose
from ..logic.names import Signature
from .division import Division
from .evaluation import Engine
from .ground_rules import MARKER_ATOMS, Extent, GroundRules
from .query import Absence, Argument, Condition, Lookup, Match, Query
from .recursion import fixpoint
from .relation import Relation, Reserve
from .results import fold_rows, list_rows
from .row_set import RowSet
from .strata import Stratum, aggregate_order
from .syntax import Aggregate, Atom, Body, Comparison, Computation, Place, Plain, Rule, Symbol, Term

Own = Mapping[Signature, Relation | RowSet]
"""What a stratum's own predicates stand for."""


class Datalog:
    def __init__(
        self,
        engine: Engine,
        division: Division,
        extents: dict[Signature, Extent],
        facts: Mapping[Signature, Relation],
        ground: GroundRules,
    ) -> None:
        """Adds to `extents`, which starts with the predicates that no rule derives."""
        self._engine = engine
        self._division = division
        self._extents = extents
        self._facts = facts
        self._ground = ground
        self._folded: dict[str, Relation] = {}

    def run(self) -> None:
        for stratum in self._division.strata:
            self._engine.progress(f"evaluating {stratum.rules[0].place}")
            for rule in stratum.rules:
                for aggregate, around in aggregate_order(rule, stratum.predicates) or ():
                    if aggregate.result not in self._folded:
                        self._folded[aggregate.result] = self._fold(aggregate, around)
            if stratum.predicates & self._division.uncertain:
                self._bracket(stratum)
            elif stratum.predicates:
                model = self._model(stratum, stratum.rules, "derivation", {})
                self._extents |= {name: Extent(rows, rows) for name, rows in model.items()}
                continue
            for rule in () if stratum.predicates & self._division.monotone else stratum.rules:
                self._instantiate(rule)

    def _bracket(self, stratum: Stratum) -> None:
        definite = [rule for rule in stratum.rules if not rule.guesses]
        positive = [rule for rule in definite if not stratum.negates_itself(rule)]
        lower = self._model(stratum, positive, "lower", {})
        upper = self._model(stratum, stratum.rules, "upper", lower)
        if len(positive) < len(definite):
            lower = self._model(stratum, definite, "lower", upper)
        reserve = self._reserving(stratum.rules[0].place)
        for name in sorted(stratum.predicates):
            self._extents[name] = (
                Extent(lower[name], upper[name])
                if name in self._division.monotone
                else self._ground.numbered(lower[name], upper[name], reserve)
            )

    def _model(
        self,
        stratum: Stratum,
        rules: Sequence[Rule],
        purpose: Purpose,
        denied: Mapping[Signature, Relation],
    ) -> dict[Signature, Relation]:
        """`denied` has the stratum's own atoms under `not`."""
        names, place = sorted(stratum.predicates), stratum.rules[0].place
        parts = {name: [self._facts[name]] if name in self._facts else [] for name in names}
        recursive: list[tuple[Rule, Atom, bool]] = []
        for rule in rules:
            # Of a monotone predicate, K is the lower fixpoint and M the upper.
            is_upper = purpose == "upper"
            if rule.modality and rule.reads & self._division.monotone:
                is_upper = rule.modality == "m"
            body = rule.body
            needed = body.positive + (() if is_upper else body.doubly_negative)
            for head in rule.heads:
                if any(atom.signature in stratum.predicates for atom in needed):
                    recursive.append((rule, head, is_upper))
                    continue
                query = self._query(body, head.arguments, rule.place, is_upper, {}, denied)
                parts[head.signature].append(list_rows(self._engine, query, purpose))
        reserve = self._reserving(place)
        seeds = {name: Relation.union(parts[name], name.arity, reserve) for name in names}
        if not recursive:
            return seeds

        def queries(own: Own) -> list[tuple[Signature, Query]]:
            return [
                (
                    head.signature,
                    self._query(rule.body, head.arguments, rule.place, is_upper, own, denied),
                )
                for rule, head, is_upper in recursive
            ]

        read = {name for rule, _, _ in recursive for name in rule.reads} & self._extents.keys()
        input_rows = sum(self._extents[name].upper.rows for name in read)
        return fixpoint(self._engine, seeds, queries, recursive[0][0].place, purpose, input_rows)

    def _query(
        self,
        body: Body,
        outputs: Iterable[Plain],
        place: Place,
        is_upper: bool = True,
        own: Own | None = None,
        denied: Mapping[Signature, Relation] | None = None,
    ) -> Query:
        own, denied = own or {}, denied or {}
        # A grounder keeps `p :- not not p.`, so the upper fixpoint takes that as true.
        needed = [one for one in body.doubly_negative if not (is_upper and one.signature in denied)]
        matches = [
            Match(
                own[atom.signature] if atom.signature in own else self._extent(atom)[is_upper],
                self._arguments(atom.arguments),
            )
            for atom in (*body.positive, *needed)
        ]
        conditions: list[Condition] = [
            Absence(
                denied[atom.signature]
                if atom.signature in denied
                else self._extent(atom)[not is_upper],
                self._arguments(atom.arguments),
            )
            for atom in body.negative
        ]
        conditions += [
            Comparison(operation, self._term(left), self._term(right))
            for operation, left, right in body.comparisons
        ]
        conditions += [
            one._replace(low=self._term(one.low), high=self._term(one.high))
            for one in body.intervals
        ]
        values = self._engine.values
        for one in body.aggregates:
            folded = self._folded[one.result]
            if one.binds_group:
                matches.append(Match(folded, (*one.group, one.result), is_guard=True))
            else:
                empty = {"min": values.supremum, "max": values.infimum}.get(one.function, 0)
                conditions.append(Lookup(folded, one.group, one.result, empty))
        return Query(tuple(matches), tuple(conditions), self._arguments(outputs), place)

    def _fold(self, aggregate: Aggregate, around: Body | None) -> Relation:
        engine, group, place = self._engine, aggregate.group, aggregate.place
        wanted = []
        if around:
            groups = list_rows(engine, self._query(around, group, place), "projection")
            wanted.append(Match(groups, group, is_guard=True))
        queries = [self._query(condition, group, place) for _, condition in aggregate.elements]
        queries = [query._replace(matches=(*query.matches, *wanted)) for query in queries]
        tuples = [self._arguments(terms) for terms, _ in aggregate.elements]
        if len(queries) == 1:
            return fold_rows(engine, queries[0], tuples[0], aggregate)
        # Tuples of different lengths differ, so each is padded and ends in its length.
        longest = max(map(len, tuples), default=0)
        padded = [(*terms, *[0] * (longest - len(terms)), len(terms)) for terms in tuples]
        parts = [
            list_rows(engine, query._replace(outputs=group + terms), "projection")
            for query, terms in zip(queries, padded, strict=True)
        ]
        names = tuple(f"#term{index}" for index in range(longest + 1))
        every = Relation.union(parts, len(group + names), self._reserving(place))
        return fold_rows(
            engine, Query((Match(every, group + names),), (), group, place), names, aggregate
        )

    def _instantiate(self, rule: Rule) -> None:
        body, reserve = rule.body, self._reserving(rule.place)
        heads = [(self._extent(atom).open, self._arguments(atom.arguments)) for atom in rule.heads]
        if not all(rows for rows, _ in heads):
            return
        query = self._query(body, (), rule.place)
        guards = [
            Match(rows.project(tuple(range(len(arguments)))), arguments, is_guard=True)
            for rows, arguments in heads
            if rows
        ]
        signs, lookups = [], []
        for sign, atoms in enumerate(
            (rule.heads, body.positive, body.negative, body.doubly_negative)
        ):
            for atom in atoms:
                if rows := self._extent(atom).open:
                    signs.append(sign)
                    name = f"#atom{len(lookups)}"
                    lookups.append(Lookup(rows, self._arguments(atom.arguments), name, 0))
        query = Query(
            (*query.matches, *guards),
            (*query.conditions, *lookups),
            tuple(lookup.variable for lookup in lookups),
            rule.place,
        )
        instances = list_rows(self._engine, query, "instances").sorted(reserve)
        literals = [
            -column
            if sign == 2
            else self._ground.denied_twice(column, reserve)
            if sign == 3
            else column
            for sign, column in zip(signs, instances.columns, strict=True)
        ]
        head = np.array(literals[: len(heads)], np.int32).reshape(len(heads), instances.rows).T
        marker = [MARKER_ATOMS[rule.modality]] if rule.modality else []
        self._ground.add(
            instances.rows, head, [*literals[len(heads) :], *marker], reserve, rule.is_choice
        )

    def _extent(self, atom: Atom) -> Extent:
        nothing = Relation.empty(atom.signature.arity)
        return self._extents.get(atom.signature) or Extent(nothing, nothing)

    def _arguments(self, terms: Iterable[Plain]) -> tuple[Argument, ...]:
        return tuple(
            one if isinstance(one, str) else self._engine.values.code(one) for one in terms
        )

    def _term(self, term: Term) -> Term:
        if isinstance(term, Computation):
            return term._replace(operands=tuple(map(self._term, term.operands)))
        return self._engine.values.code(term) if isinstance(term, Symbol) else term

    def _reserving(self, place: Place) -> Reserve:
        return lambda size: self._engine.memory.reserve(size, place)
