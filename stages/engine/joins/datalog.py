"""Evaluates strata: to a least model where all is certain, and otherwise to ground rules.

An uncertain stratum gets two fixpoints, of what must hold and of what may. Only the atoms between
the two are numbered, and only the instances that can derive one of them are written.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ....schemas.traces.joins import Purpose
from ..core.names import Signature
from ..language.places import Place
from .bodies import Bodies
from .fragment import JoinRule
from .ground_rules import Extent
from .instances import instantiate
from .query import Argument
from .recursion import Recursion, RecursiveRule
from .relation import Relation
from .results import list_rows
from .strata import Stratum, aggregate_order

Model = Mapping[Signature, Relation]


def evaluate(
    stratum: Stratum, bodies: Bodies, uncertain: set[Signature], monotone: set[Signature]
) -> None:
    """Adds a stratum's predicates to `bodies.extents`, and any ground rules to `bodies.ground`."""
    extents, place = bodies.extents, stratum.rules[0].place
    bodies.engine.progress(f"evaluating {place}")
    facts = {
        name: extents.pop(name).lower if name in extents else Relation.empty(name.arity)
        for name in sorted(stratum.predicates)
    }
    for rule in stratum.rules:
        for aggregate, around in aggregate_order(rule, stratum.predicates) or ():
            bodies.fold(aggregate, around)
    model = _Models(bodies, facts, monotone, place).least
    if stratum.predicates & uncertain:
        definite = [rule for rule in stratum.rules if not rule.guesses]
        positive = [rule for rule in definite if not stratum.negates_itself(rule)]
        lower = model(positive, "lower", {})
        upper = model(stratum.rules, "upper", lower)
        if len(positive) < len(definite):
            lower = model(definite, "lower", upper)
        reserve = bodies.engine.memory.reserving(place)
        for name in upper:
            extents[name] = Extent(lower[name], upper[name])
            if name not in monotone:
                extents[name] = bodies.ground.numbered(lower[name], upper[name], reserve)
    elif stratum.predicates:
        for name, rows in model(stratum.rules, "derivation", {}).items():
            extents[name] = Extent(rows, rows)
        return
    for rule in () if stratum.predicates & monotone else stratum.rules:
        instantiate(rule, bodies)


class _Models(NamedTuple):
    """Computes the least models of one stratum, whose predicates start with `facts`."""

    bodies: Bodies
    facts: Model
    monotone: set[Signature]
    place: Place

    def least(self, rules: Sequence[JoinRule], purpose: Purpose, denied: Model) -> Model:
        """Returns all that these rules derive, where `not p` means that `denied` lacks `p`.

        Facts and rules that are not recursive give the seeds, and the other rules then run until
        they add no row. Only arithmetic can prevent that: see `endless.py`.
        """
        bodies, engine = self.bodies, self.bodies.engine
        parts = {name: [rows] for name, rows in self.facts.items()}
        recursive: list[RecursiveRule] = []
        looping: list[JoinRule] = []
        listed: dict[Signature, list[tuple[Argument, ...]]] = defaultdict(list)
        for rule in rules:
            # Of a monotone predicate, K is the lower fixpoint and M the upper.
            is_upper = purpose == "upper"
            if rule.modality and rule.reads & self.monotone:
                is_upper = rule.modality == "m"
            body = rule.body
            needed = body.positive + (() if is_upper else body.doubly_negative)
            for name, arguments in rule.heads:
                query = partial(bodies.query, body, arguments, rule.place, is_upper, denied=denied)
                if not any(body):  # a pool of facts can have thousands of members
                    listed[name].append(bodies.arguments(arguments))
                elif any(atom.signature in parts for atom in needed):
                    recursive.append((name, query))
                    looping.append(rule)
                else:
                    parts[name].append(list_rows(engine, query(), purpose))
        for name, rows in listed.items():
            parts[name].append(Relation(list(np.array(rows, np.int64).T.copy()), len(rows)))
        reserve = engine.memory.reserving(self.place)
        seeds = {name: Relation.union(parts[name], name.arity, reserve) for name in parts}
        if not recursive or not any(rows.rows for rows in seeds.values()):
            return seeds
        read = {name for rule in looping for name in rule.reads} & bodies.extents.keys()
        input_rows = sum(bodies.extents[name].upper.rows for name in read)
        with engine.memory.blaming(looping[0].place):
            return Recursion(engine, seeds, recursive, purpose, input_rows).run()
