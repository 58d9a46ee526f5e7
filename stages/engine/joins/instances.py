"""Writes the ground instances of a rule over uncertain atoms. Joins find their atoms' numbers."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .bodies import Bodies
from .fragment import JoinRule, Quota
from .ground_rules import MARKER_ATOMS
from .query import Lookup, Match
from .relation import Relation, positions_in
from .results import list_rows
from .values import Codes

_HEAD, _POSITIVE, _NEGATIVE, _DOUBLY_NEGATIVE = range(4)


class _Instances(NamedTuple):
    """A rule's instances, with the numbers of their uncertain atoms."""

    groups: Relation
    """The values of a quota's variables."""
    heads: Codes
    """A row for each instance."""
    body: list[Codes]
    """A column for each literal."""


def instantiate(rule: JoinRule, bodies: Bodies) -> None:
    # An instance whose head is certain says nothing.
    if not all(bodies.extent(atom).open for atom in rule.heads):
        return
    found = _instances(rule, bodies)
    if rule.quota:
        _enforce(rule, rule.quota, found, bodies)
        return
    body = [*found.body, MARKER_ATOMS[rule.modality]] if rule.modality else found.body
    reserve = bodies.engine.memory.reserving(rule.place)
    bodies.ground.add(found.heads, body, reserve, rule.is_choice)


def _instances(rule: JoinRule, bodies: Bodies) -> _Instances:
    body, reserve = rule.body, bodies.engine.memory.reserving(rule.place)
    group = rule.quota.group if rule.quota else ()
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
    rows = list_rows(bodies.engine, query.joined(guards, lookups), "instances").sorted(reserve)
    literals = rows.columns[len(group) :]
    for index, sign in enumerate(signs):
        if sign == _NEGATIVE:
            literals[index] = -literals[index]
        elif sign == _DOUBLY_NEGATIVE:
            literals[index] = bodies.ground.denied_twice(literals[index], reserve)
    groups = Relation(rows.columns[: len(group)], rows.rows)
    count = len(rule.heads)
    heads = np.array(literals[:count], np.int32).reshape(count, rows.rows).T
    return _Instances(groups, heads, literals[count:])


def _enforce(rule: JoinRule, quota: Quota, found: _Instances, bodies: Bodies) -> None:
    """Gives each instance a constraint against too few of its group's atoms, and too many."""
    ground, reserve = bodies.ground, bodies.engine.memory.reserving(rule.place)
    groups = found.groups.sorted(reserve)
    if not groups.rows:
        return
    members = _members(rule, quota, groups, bodies).sorted(reserve)
    size, atoms = len(quota.group), members.columns[len(quota.group)]
    group_of = _positions(groups, members.columns[:size], members.rows)
    certain = np.bincount(group_of[atoms == 0], minlength=groups.rows)
    uncertain = np.bincount(group_of[atoms != 0], minlength=groups.rows)
    instance_groups = _positions(groups, found.groups.columns, len(found.heads))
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
        ground.add(np.empty((len(body[0]), 0), np.int32), body, reserve)


def _members(rule: JoinRule, quota: Quota, groups: Relation, bodies: Bodies) -> Relation:
    """Rows of a group, an atom's number or 0 if it is certain, and what tells such atoms apart."""
    queries, tuples, kinds = [], [], {}
    for atom, condition in quota.elements:
        arguments, rows = bodies.arguments(atom.arguments), bodies.extent(atom).open
        body = condition._replace(positive=(*condition.positive, atom))
        query = bodies.query(body, (*quota.group, "#atom" if rows else 0), rule.place)
        numbered = [Lookup(rows, arguments, "#atom", 0)] if rows else []
        queries.append(query.joined([Match(groups, quota.group, is_guard=True)], numbered))
        tuples.append((kinds.setdefault(atom.signature, len(kinds)), *arguments))
    return bodies.all_tuples(queries, tuples, len(quota.group) + 1, rule.place)


def _positions(groups: Relation, columns: Sequence[Codes], rows: int) -> Codes:
    return positions_in(groups, Relation(columns)) if columns else np.zeros(rows, np.int64)
