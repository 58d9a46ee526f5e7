"""Evaluates strata: to a least model where all is certain, and otherwise to ground rules.

An uncertain stratum gets two fixpoints, of what must hold and of what may. Only the atoms between
the two are numbered, and only the instances that can derive one of them are written.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from ....schemas.traces.joins import Purpose
from ..core.names import Signature
from ..grounding.division import Division
from .bodies import Bodies, Own
from .evaluation import Engine
from .fragment import Atom, JoinRule
from .ground_rules import Extent, GroundRules
from .instances import instantiate
from .query import Argument, Query
from .recursion import fixpoint
from .relation import Relation
from .results import list_rows
from .strata import Stratum, aggregate_order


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
        self._bodies = Bodies(engine, extents)

    def run(self) -> None:
        for stratum in self._division.strata:
            self._engine.progress(f"evaluating {stratum.rules[0].place}")
            for rule in stratum.rules:
                for aggregate, around in aggregate_order(rule, stratum.predicates) or ():
                    self._bodies.fold(aggregate, around)
            if stratum.predicates & self._division.uncertain:
                self._bracket(stratum)
            elif stratum.predicates:
                model = self._model(stratum, stratum.rules, "derivation", {})
                self._extents |= {name: Extent(rows, rows) for name, rows in model.items()}
                continue
            for rule in () if stratum.predicates & self._division.monotone else stratum.rules:
                instantiate(rule, self._bodies, self._ground)

    def _bracket(self, stratum: Stratum) -> None:
        definite = [rule for rule in stratum.rules if not rule.guesses]
        positive = [rule for rule in definite if not stratum.negates_itself(rule)]
        lower = self._model(stratum, positive, "lower", {})
        upper = self._model(stratum, stratum.rules, "upper", lower)
        if len(positive) < len(definite):
            lower = self._model(stratum, definite, "lower", upper)
        reserve = self._bodies.reserving(stratum.rules[0].place)
        for name in sorted(stratum.predicates):
            self._extents[name] = (
                Extent(lower[name], upper[name])
                if name in self._division.monotone
                else self._ground.numbered(lower[name], upper[name], reserve)
            )

    def _model(
        self,
        stratum: Stratum,
        rules: Sequence[JoinRule],
        purpose: Purpose,
        denied: Mapping[Signature, Relation],
    ) -> dict[Signature, Relation]:
        """`denied` has the stratum's own atoms under `not`."""
        names, place = sorted(stratum.predicates), stratum.rules[0].place
        parts = {name: [self._facts[name]] if name in self._facts else [] for name in names}
        recursive: list[tuple[JoinRule, Atom, bool]] = []
        facts: dict[Signature, list[tuple[Argument, ...]]] = defaultdict(list)
        for rule in rules:
            # Of a monotone predicate, K is the lower fixpoint and M the upper.
            is_upper = purpose == "upper"
            if rule.modality and rule.reads & self._division.monotone:
                is_upper = rule.modality == "m"
            body = rule.body
            needed = body.positive + (() if is_upper else body.doubly_negative)
            for head in rule.heads:
                if not any(body):  # a pool of facts can have thousands of members
                    facts[head.signature].append(self._bodies.arguments(head.arguments))
                    continue
                if any(atom.signature in stratum.predicates for atom in needed):
                    recursive.append((rule, head, is_upper))
                    continue
                query = self._bodies.query(body, head.arguments, rule.place, is_upper, {}, denied)
                parts[head.signature].append(list_rows(self._engine, query, purpose))
        for name, rows in facts.items():
            parts[name].append(Relation(list(np.array(rows, np.int64).T.copy()), len(rows)))
        reserve = self._bodies.reserving(place)
        seeds = {name: Relation.union(parts[name], name.arity, reserve) for name in names}
        if not recursive:
            return seeds

        def queries(own: Own) -> list[tuple[Signature, Query]]:
            return [
                (
                    head.signature,
                    self._bodies.query(
                        rule.body, head.arguments, rule.place, is_upper, own, denied
                    ),
                )
                for rule, head, is_upper in recursive
            ]

        read = {name for rule, _, _ in recursive for name in rule.reads} & self._extents.keys()
        input_rows = sum(self._extents[name].upper.rows for name in read)
        return fixpoint(self._engine, seeds, queries, recursive[0][0].place, purpose, input_rows)
