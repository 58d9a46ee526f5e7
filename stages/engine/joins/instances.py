"""Writes the ground instances of a rule over uncertain atoms. Joins find their atoms' numbers."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .bodies import Bodies
from .fragment import JoinRule, Quota
from .ground_rules import MARKER_ATOMS, GroundRules
from .query import Lookup, Match
from .relation import Relation, positions_in
from .results import list_rows
from .values import Codes

_HEAD, _POSITIVE, _NEGATIVE, _DOUBLY_NEGATIVE = range(4)


class _Instances(NamedTuple):
    rows: int
    groups: Relation
    """The values of the variables that were asked for."""
    heads: list[Codes]
    body: list[Codes]


def instantiate(rule: JoinRule, bodies: Bodies, ground: GroundRules) -> None:
    # An instance whose head is certain says nothing.
    if not all(bodies.extent(atom).open for atom in rule.heads):
        return
    found = _instances(rule, rule.quota.group if rule.quota else (), bodies, ground)
    if rule.quota:
        _enforce(rule, rule.quota, found, bodies, ground)
        return
    count = found.rows
    heads = np.array(found.heads, np.int32).reshape(len(rule.heads), count).T
    marker = [MARKER_ATOMS[rule.modality]] if rule.modality else []
    ground.add(count, heads, [*found.body, *marker], bodies.reserving(rule.place), rule.is_choice)


def _instances(
    rule: JoinRule, group: tuple[str, ...], bodies: Bodies, ground: GroundRules
) -> _Instances:
    body, reserve = rule.body, bodies.reserving(rule.place)
    guards, signs, lookups = [], [], []
    for sign, atoms in enumerate((rule.heads, body.positive, body.negative, body.doubly_negative)):
        for atom in atoms:
            if rows := bodies.extent(atom).open:
                arguments = bodies.arguments(atom.arguments)
                signs.append(sign)
                lookups.append(Lookup(rows, arguments, f"#atom{len(lookups)}", 0))
                if sign == _HEAD:
                    atoms_only = rows.project(tuple(range(len(arguments))))
                    guards.append(Match(atoms_only, arguments, is_guard=True))
    query = bodies.query(body, (*group, *(lookup.variable for lookup in lookups)), rule.place)
    query = query._replace(
        matches=(*query.matches, *guards), conditions=(*query.conditions, *lookups)
    )
    rows = list_rows(bodies.engine, query, "instances").sorted(reserve)
    literals = rows.columns[len(group) :]
    for index, sign in enumerate(signs):
        if sign == _NEGATIVE:
            literals[index] = -literals[index]
        elif sign == _DOUBLY_NEGATIVE:
            literals[index] = ground.denied_twice(literals[index], reserve)
    groups = Relation(rows.columns[: len(group)], rows.rows)
    return _Instances(rows.rows, groups, literals[: len(rule.heads)], literals[len(rule.heads) :])


def _enforce(
    rule: JoinRule, quota: Quota, found: _Instances, bodies: Bodies, ground: GroundRules
) -> None:
    """Gives each instance a constraint against too few of its group's atoms, and too many."""
    reserve = bodies.reserving(rule.place)
    groups = found.groups.sorted(reserve)
    if not groups.rows:
        return
    members = _members(rule, quota, groups, bodies).sorted(reserve)
    size, atoms = len(quota.group), members.columns[len(quota.group)]
    group_of = _positions(groups, members.columns[:size], members.rows)
    certain = np.bincount(group_of[atoms == 0], minlength=groups.rows)
    uncertain = np.bincount(group_of[atoms != 0], minlength=groups.rows)
    instance_groups = _positions(groups, found.groups.columns, found.rows)
    for bound, sign in ((quota.least, -1), (None if quota.most is None else quota.most + 1, 1)):
        if bound is None:
            continue
        lacking = max(-1, min(bound, 2**40)) - certain
        is_open = (lacking > 0) & (lacking <= uncertain)
        reached = np.zeros(groups.rows, np.int32)
        counted = atoms[(atoms != 0) & is_open[group_of]]
        reached[is_open] = ground.at_least(lacking[is_open], uncertain[is_open], counted, reserve)
        can_fail = (is_open | ((lacking <= 0) == (sign > 0)))[instance_groups]
        body = [column[can_fail] for column in (*found.body, sign * reached[instance_groups])]
        ground.add(len(body[0]), np.empty((len(body[0]), 0), np.int32), body, reserve)


def _members(rule: JoinRule, quota: Quota, groups: Relation, bodies: Bodies) -> Relation:
    """Rows of a group, an atom's number or 0 if it is certain, and what tells such atoms apart."""
    queries, tuples, kinds = [], [], {}
    for atom, condition in quota.elements:
        query = bodies.query(
            condition._replace(positive=(*condition.positive, atom)), (), rule.place
        )
        arguments, rows = bodies.arguments(atom.arguments), bodies.extent(atom).open
        numbered = [Lookup(rows, arguments, "#atom", 0)] if rows else []
        queries.append(
            query._replace(
                matches=(*query.matches, Match(groups, quota.group, is_guard=True)),
                conditions=(*query.conditions, *numbered),
                outputs=(*quota.group, "#atom" if rows else 0),
            )
        )
        tuples.append((kinds.setdefault(atom.signature, len(kinds)), *arguments))
    return bodies.all_tuples(queries, tuples, len(quota.group) + 1, rule.place)


def _positions(groups: Relation, columns: Sequence[Codes], rows: int) -> Codes:
    return positions_in(groups, Relation(columns)) if columns else np.zeros(rows, np.int64)
