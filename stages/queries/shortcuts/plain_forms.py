"""Writes the several ways of asking for a match as EXISTS, and leaves out what is not published."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from ...engine.language.sql import expressions as e
from ...engine.language.sql import relations as r
from ...engine.language.sql.expressions import Expression, Field, read
from ...engine.language.sql.relations import Relation
from ...engine.language.sql.walking import Node, rewriter, walk, with_children
from ..data import Data
from .trees import Tree, joined, without
from .unfolding import unfolded
from .writing import FALSE, all_of, any_of, conjuncts, filtered, negated, values_of

_NEITHER = e.Value(None)


def plain_form(relation: Relation, data: Data) -> tuple[Tree, set[Field]]:
    """Returns a tree that publishes the same table.

    A selected blank that is not listed is published as null, so it is NULL here. The view's fields
    that have such nulls are returned too.
    """
    tree = Tree(unfolded(relation), data)
    while (changed := _without_an_anti_join(tree)) is not None:
        tree = Tree(unfolded(changed), data)
    for step in (_without_distinct, _with_exists, _without_distinct, _with_plain_conditions):
        if (changed := step(tree)) is not tree.root:
            tree = Tree(unfolded(changed), data)
    projects, untold = {}, set()
    for branch in branches(tree.root):
        values = list(branch.values)
        sources = joined(under_measures(branch.input))[0]
        groups = (own for own in sources if isinstance(own, r.Group))
        origins = dict(pair for group in groups for pair in _origins(group))
        for at, value in enumerate(branch.values):
            if (column := tree.column(origins.get(value) or value)) and column.domain != "listed":
                values[at] = tree.as_it_is(value)
                untold.add(relation.fields[at])
        projects[id(branch)] = replace(branch, values=tuple(values))
    return tree.replacing(projects), untold


def _origins(group: r.Group) -> Iterable[tuple[Expression, Expression | None]]:
    """Pairs each field with its key, or with what it adds up or picks from."""
    arguments = (None if total.function == "count" else total.argument for total in group.totals)
    return zip(map(read, group.fields), (*group.keys, *arguments), strict=True)


def branches(root: Relation) -> list[r.Project]:
    """Returns the queries whose rows, taken together, an unfolded view publishes."""
    assert isinstance(root, r.Project)
    union = root.input
    if isinstance(union, r.UnionAll) and root.values == tuple(map(read, union.fields)):
        return [branch for given in union.inputs for branch in branches(given)]
    return [root]


def under_measures(source: Relation) -> Relation:
    """Returns what a query's `known`, `possible`, `lowest` and `highest` look at, or else this."""
    given = source
    while isinstance(given, r.Filter):
        given = given.input
    return given.input if isinstance(given, r.Measured) else source


def same_or_absent(tree: Tree, left: Expression, right: Expression) -> Expression:
    """Returns the equality of a set operation, in which NULL equals NULL."""
    both = [tree.is_absent(left), tree.is_absent(right)]
    equal = e.Compare("=", left, right, place=right.place)
    return equal if FALSE in both else any_of([equal, all_of(both)])


def _without_an_anti_join(tree: Tree) -> Relation | None:
    """A left join whose unmatched rows alone are kept is NOT EXISTS, with NULL on its right."""
    for node in walk(tree.root):
        sources, conditions = joined(node) if isinstance(node, r.Filter) else ([], [])
        for join in sources:
            if not isinstance(join, r.Join) or join.kind != "left" or tree.is_certain(join):
                continue
            states = tree.reach.relation(join.right).fields
            tests = [e.IsNull(read(f)) for f, state in states.items() if not state.may_be_null]
            if found := [condition for condition in conditions if condition in tests]:
                return _as_not_exists(tree.root, node, join, found)
    return None


def _as_not_exists(root: Relation, top: Any, join: r.Join, tests: list[Expression]) -> Relation:
    match = e.Exists(filtered(join.right, conjuncts(join.condition)), place=join.place)
    nulls = tuple(e.Value(None, type=field.type, place=join.place) for field in join.right.fields)
    values = (*map(read, join.left.fields), *nulls)
    unmatched = r.Project(join.fields, filtered(join.left, [negated(match)]), values)

    def changed(node: Any) -> Any:
        node = without(top, tests) if node is top else node
        return unmatched if node is join else with_children(node, changed)

    return changed(root)


def _without_distinct(tree: Tree) -> Relation:
    """Copies of a row do not matter to a published table, to EXISTS and IN, or to EXCEPT."""

    def changed(node: Any, is_set: bool) -> Any:
        match node:
            case r.Group(totals=()) if is_set and node.keys and not tree.is_certain(node):
                node = r.Project(node.fields, node.input, node.keys, place=node.place)
            case e.Exists() | e.In() | r.Compared(keeps_copies=False):
                is_set = True
            case r.Project() | r.Filter() | r.Join() | r.UnionAll():
                pass
            case _:
                is_set = False
        return with_children(node, lambda part: changed(part, is_set))

    return changed(tree.root, True)


def _with_exists(tree: Tree) -> Relation:
    def changed(node: Node) -> Node | None:
        if isinstance(node, e.In) and not tree.is_certain(node):
            return _membership(tree, node)
        if isinstance(node, r.Compared) and not node.keeps_copies and not tree.is_certain(node):
            return _comparison(tree, node)
        return None

    has_any = any(isinstance(node, e.In | r.Compared) for node in walk(tree.root))
    return tree.rebuilt(changed) if has_any else tree.root


def _membership(tree: Tree, test: e.In) -> Expression | None:
    """IN is true where there is a match. Otherwise it is NULL where a NULL meets any row."""
    source, values = values_of(test.relation)
    if isinstance(source, r.Group) and not source.keys and len(values) == 1:
        value = e.Scalar(test.relation, type=values[0].type, place=test.place)
        return e.Compare("=", test.arguments[0], value, place=test.place)
    if not all(map(tree.is_plain, (*test.arguments, *values))):
        return None
    pairs = zip(test.arguments, values, strict=True)
    equal = [e.Compare("=", own, other, place=test.place) for own, other in pairs]
    match = e.Exists(filtered(source, equal), place=test.place)
    absent = [tree.is_absent(value) for value in (*test.arguments, *values)]
    if all(own == FALSE for own in absent):
        return match
    if len(values) > 1:
        return None
    ours = all_of([absent[0], e.Exists(source, place=test.place)])
    theirs = e.Exists(filtered(source, absent[1:]), place=test.place)
    nulls = [
        own for own, is_absent in zip((ours, theirs), absent, strict=True) if is_absent != FALSE
    ]
    return any_of([match, all_of([any_of(nulls), _NEITHER])])


def _comparison(tree: Tree, compared: r.Compared) -> Relation | None:
    (left, ours), (right, theirs) = values_of(compared.left), values_of(compared.right)
    if not all(map(tree.is_plain, (*ours, *theirs))):
        return None
    equal = [same_or_absent(tree, *pair) for pair in zip(ours, theirs, strict=True)]
    match = e.Exists(filtered(right, equal), place=compared.place)
    kept = filtered(left, [negated(match) if compared.word == "except" else match])
    return r.Group(compared.fields, kept, ours, (), place=compared.place)


def _with_plain_conditions(tree: Tree) -> Relation:
    """Whether a cell is absent is certain. And a WHERE only asks whether its condition is true."""

    def is_true(condition: Expression, wanted: bool = True) -> Expression:
        match condition:
            case e.Connect(word="not"):
                return is_true(condition.arguments[0], not wanted)
            case e.Connect(word=word):
                parts = [is_true(argument, wanted) for argument in condition.arguments]
                if (word == "and") != wanted:
                    return any_of(parts)
                return FALSE if FALSE in parts else all_of(parts)
            case e.Value(value=None):
                return FALSE
        return condition if wanted else negated(condition)

    def simpler(node: Node) -> Node:
        if isinstance(node, r.Filter) and any(
            isinstance(n, e.Exists) for n in walk(node.condition)
        ):
            return replace(node, condition=is_true(node.condition))
        return node

    def certain(node: Node) -> Node | None:
        if not isinstance(node, e.IsNull):
            return None
        tested = node.argument
        parts = (tested.left, tested.right) if isinstance(tested, e.Compare) else (tested,)
        is_taken = any(map(tree.column, parts)) and all(map(tree.is_plain, parts))
        return any_of(map(tree.is_absent, parts)) if is_taken else None

    return rewriter(simpler)(tree.rebuilt(certain))
