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
    rules, steps = [rule for rule in stratum.rules if not rule.step], None
    names = [rule.heads[0].signature for rule in stratum.rules if rule.step]
    if stepped := {name: facts.pop(name) for name in names}:
        from .steps import Steps  # most programs have none

        steps = Steps(stratum, bodies)
        if not rules:
            steps.evaluate_alone()
            return
    model = _Models(bodies, facts, monotone, place).least
    is_uncertain = not stratum.predicates.isdisjoint(uncertain)
    definite = [rule for rule in rules if not rule.guesses]
    positive = [rule for rule in definite if not stratum.negates_itself(rule)]

    def join() -> dict[Signature, Extent]:
        if not is_uncertain:
            return {
                name: Extent(rows, rows) for name, rows in model(rules, "derivation", {}).items()
            }
        lower = model(positive, "lower", {})
        upper = model(rules, "upper", {**lower, **stepped})
        return {name: Extent(lower[name], upper[name]) for name in upper}

    if steps and steps.are_linear and not is_uncertain:
        steps.follow_frontier(facts)
    elif steps:
        steps.take_turns(join, is_uncertain)
    elif stratum.predicates:
        extents |= join()
    for rule in (rule for rule in rules if rule.modality):
        _require_firm(rule, bodies)
    if is_uncertain:
        if len(positive) < len(definite):
            upper = {name: extents[name].upper for name in facts}
            lower = model(definite, "lower", upper)
            extents |= {name: Extent(lower[name], upper[name]) for name in facts}
        reserve = bodies.engine.memory.reserving(place)
        for name in sorted(stratum.predicates - monotone):
            extents[name] = bodies.ground.numbered(*extents[name][:2], reserve)
    if (is_uncertain or not stratum.predicates) and stratum.predicates.isdisjoint(monotone):
        start = bodies.ground.word_count
        for rule in rules:
            instantiate(rule, bodies)
        if steps:
            steps.instantiate(start)


def _require_firm(bridge: JoinRule, bodies: Bodies) -> None:
    """A blank is one value to the joins, and so would count as known."""
    if not (values := bodies.engine.values).has_any_exact:
        return
    for column in filter(values.has_exact, bodies.extent(bridge.heads[0]).upper.columns):
        if values.exact.read(column, "has_blank")[0].any():
            raise bridge.place.error(
                "the atom in these braces holds a blank number, or what is computed from one.\n"
                "Test that value in a rule of its own, and put that rule's head in the braces."
            )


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
        inputs = [bodies.extents[name].upper for name in read]
        with engine.blaming(looping[0].place):
            return Recursion(engine, seeds, recursive, purpose, inputs).run()
