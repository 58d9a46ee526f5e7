"""Works out what an unknown reaches in a plan, and which values may be NULL.

A relation is taken as rows that each may or may not exist, and whose values each may or may not
rest on a blank. A row that an outer join pads with NULL is a row of its own. Every answer errs
towards "unknown" and "may be NULL".
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from ..engine.language.sql import expressions as e
from ..engine.language.sql import relations as r
from ..engine.language.sql.expressions import Expression, Field
from ..engine.language.sql.relations import Relation
from ..engine.language.sql.walking import Node, children, with_children
from .data import Data

_ALWAYS_DEFINED = ("+", "-", "*", "abs", "round", "exp", "cast")


class State(NamedTuple):
    """What can be said of a value, in a row that exists."""

    is_unknown: bool = False
    """Whether it may differ from one outcome to the next."""
    may_be_null: bool = False
    is_blank: bool = False
    """Whether plain SQL may have NULL for it only because a blank goes into it."""
    is_padded: bool = False
    """Whether it comes from the side of an outer join that may have no match."""


Scope = Mapping[Field, State]
"""The fields that an expression can read."""
NO_FIELDS: Scope = MappingProxyType({})


class Reached(NamedTuple):
    has_unknown_rows: bool
    """Whether a row may exist in some outcomes only."""
    fields: Scope

    @property
    def is_certain(self) -> bool:
        return not self.has_unknown_rows and not any(s.is_unknown for s in self.fields.values())


def _any_of(states: Iterable[State]) -> State:
    return State(*map(any, zip(*states, strict=True)))


def inputs_of(relation: Relation) -> list[Relation]:
    return [child for child in children(relation) if isinstance(child, Relation)]


def operands(condition: Expression | None, word: str = "and") -> Iterator[Expression]:
    """Yields the conditions that it joins with this word."""
    if isinstance(condition, e.Connect) and condition.word == word:
        for argument in condition.arguments:
            yield from operands(argument, word)
    elif condition is not None:
        yield condition


def uncast(value: Expression) -> Expression:
    while isinstance(value, e.Compute) and value.sign == "cast":
        value = value.arguments[0]
    return value


def _joined(join: r.Join, scope: Scope) -> list[State]:
    """In plain SQL, a blank that a left join compares has no match, and so never comes out."""
    padded = {"inner": (), "left": join.right.fields, "full": join.fields}[join.kind]
    tests = [own for own in operands(join.condition) if isinstance(own, e.Compare)]
    sides = [uncast(side) for test in tests for side in (test.left, test.right)]
    compared = {side.field for side in sides if isinstance(side, e.Read) and join.kind == "left"}
    states = {field: scope[field] for field in join.fields}
    for field in states.keys() & padded:
        is_blank = states[field].is_blank and field not in compared
        states[field] = State(states[field].is_unknown, True, is_blank, True)
    return list(states.values())


class Reach:
    """Answers for the plans over some data, and remembers its answers.

    `outer` has the fields of the queries around a subquery. One that it lacks counts as unknown.
    """

    def __init__(self, data: Data) -> None:
        self._data = data
        self._reached: dict[tuple[Relation, tuple[State | None, ...]], Reached] = {}
        self._free: dict[int, tuple[Node, tuple[Field, ...]]] = {}
        self._recurring: dict[str, tuple[bool, list[State]]] = {}

    def free_fields(self, node: Node) -> tuple[Field, ...]:
        """Returns the fields that it reads from outside itself."""
        if isinstance(node, e.Read):
            return (node.field,)
        if id(node) not in self._free:
            below = list(children(node))
            given = below if isinstance(node, Relation) else ()
            made = {f for child in given if isinstance(child, Relation) for f in child.fields}
            free = (f for child in below for f in self.free_fields(child) if f not in made)
            self._free[id(node)] = node, tuple(dict.fromkeys(free))
        return self._free[id(node)][1]

    def scope(self, relation: Relation, outer: Scope = NO_FIELDS) -> Scope:
        """Returns what the relation's own expressions read: its inputs' fields, and `outer`."""
        scope = dict(outer)
        for given in inputs_of(relation):  # A lateral join's right side reads its left.
            scope |= self.relation(given, scope).fields
        return scope

    def relation(self, relation: Relation, outer: Scope = NO_FIELDS) -> Reached:
        key = relation, tuple(map(outer.get, self.free_fields(relation)))
        if key not in self._reached:
            has_unknown_rows, states = self._of_relation(relation, outer)
            fields = dict(zip(relation.fields, states, strict=True))
            self._reached[key] = Reached(has_unknown_rows, fields)
        return self._reached[key]

    def _of_relation(self, relation: Relation, outer: Scope) -> tuple[bool, list[State]]:
        if isinstance(relation, r.Recursion):
            return self._of_recursion(relation, outer)
        scope = self.scope(relation, outer)
        inputs = [self.relation(given, scope) for given in inputs_of(relation)]
        rows = any(given.has_unknown_rows for given in inputs)
        is_reached = not all(given.is_certain for given in inputs)
        by_position = [list(given.fields.values()) for given in inputs]
        match relation:
            case r.Scan():
                columns = [self._data.column(relation, field) for field in relation.fields]
                states = [State(c.has_unknowns, c.has_absent, c.has_unknowns) for c in columns]
                return self._data[relation.table].has_uncertain_rows, states
            case r.Derived():
                return True, [State(True)] * len(relation.fields)
            case r.Recurrence():
                unknown = True, [State(True, True, True)] * len(relation.fields)
                return self._recurring.get(relation.name, unknown)
            case r.Filter():
                rows |= self.value(relation.condition, scope).is_unknown
                return rows, [scope[field] for field in relation.fields]
            case r.Project():
                return rows, [self.value(value, scope) for value in relation.values]
            case r.Join(condition=condition):
                rows |= condition is not None and self.value(condition, scope).is_unknown
                return rows, _joined(relation, scope)
            case r.Group():
                keys = [self.value(key, scope) for key in relation.keys]
                rows |= any(key.is_unknown for key in keys)
                totals = [
                    self._of_total(total, scope, rows, bool(keys)) for total in relation.totals
                ]
                return rows and bool(keys), keys + totals
            case r.Measured():
                measures = [
                    State(
                        rows or self.value(m.argument, scope).is_unknown,
                        m.function in ("lowest", "highest"),
                    )
                    for m in relation.measures
                ]
                return rows, by_position[0] + measures
            case r.Compared():
                return is_reached, by_position[0]
            case r.ForeignQuery():
                return is_reached, [State(is_reached, True, is_reached)] * len(relation.fields)
        return rows, [_any_of(states) for states in zip(*by_position, strict=True)]

    def _of_total(self, total: r.Total, scope: Scope, rows: bool, has_keys: bool) -> State:
        own = State() if total.argument is None else self.value(total.argument, scope)
        if total.function == "count":
            return State(rows or own.is_unknown)
        return State(rows or own.is_unknown, own.may_be_null or not has_keys, own.is_blank)

    def _of_recursion(self, recursion: r.Recursion, outer: Scope) -> tuple[bool, list[State]]:
        """Goes round until nothing more is reached. Answers about the step are then kept."""
        start, name = self.relation(recursion.start, outer), recursion.name
        found, kept = (start.has_unknown_rows, list(start.fields.values())), self._reached
        while True:
            self._recurring[name], self._reached = found, {}
            step = self.relation(recursion.step, outer)
            states = [_any_of(pair) for pair in zip(found[1], step.fields.values(), strict=True)]
            is_merged = not recursion.keeps_copies and any(state.is_unknown for state in states)
            if (more := (found[0] or step.has_unknown_rows or is_merged, states)) == found:
                self._reached = kept | self._reached
                return found
            found = more

    def value(self, expression: Expression, scope: Scope) -> State:
        match expression:
            case e.Read():
                return scope.get(expression.field, State(True, True, True))
            case e.Value():
                return State(may_be_null=expression.value is None)
            case e.Exists():
                return State(self.relation(expression.relation, scope).has_unknown_rows)
            case e.Scalar() | e.In():
                found = self.relation(expression.relation, scope)
                given = expression.arguments if isinstance(expression, e.In) else ()
                rows = State(found.has_unknown_rows, may_be_null=not given)
                return _any_of(
                    [rows, *found.fields.values(), *(self.value(a, scope) for a in given)]
                )
            case e.Case():
                return self._of_case(expression, scope)
        parts: list[Any] = list(children(expression))
        states = [self.value(part, scope) for part in parts]
        state = _any_of(states)
        match expression:
            case e.IsNull():
                return State(state.is_unknown, is_padded=state.is_padded)
            case e.Compute(sign="least" | "greatest"):
                return state._replace(may_be_null=all(own.may_be_null for own in states))
            case e.Compute(sign="/" | "//" | "%", arguments=(_, e.Value(value=divisor))) if divisor:
                return state
            case e.Compute(sign=sign) if sign not in _ALWAYS_DEFINED:
                return state._replace(may_be_null=True)
            case e.Foreign():
                return state._replace(may_be_null=True)
        return state

    def _of_case(self, case: e.Case, scope: Scope) -> State:
        tests, results = [], []
        for condition, result in case.branches:
            tests.append(self.value(condition, scope))
            results.append(self._result(result, case, scope))
        state = _any_of([*results, self._result(case.otherwise, case, scope)])
        tested = _any_of(tests)
        is_blank = state.is_blank or (tested.is_blank and state.may_be_null)
        return _any_of([state, tested])._replace(may_be_null=state.may_be_null, is_blank=is_blank)

    def _result(self, result: Expression, case: e.Case, scope: Scope) -> State:
        """In a COALESCE, a value is taken only where a test has shown that it is not NULL."""
        state, test = self.value(result, scope), e.IsNull(result)
        for condition, own in case.branches:
            if own is result and condition == e.Connect("not", (test,)):
                return state._replace(may_be_null=False)
            if own is not result and condition == test and result is case.otherwise:
                return state._replace(may_be_null=False)
        return state

    def rewriter(
        self,
        relation: Callable[[Relation, Scope], Relation | None] = lambda *_: None,
        value: Callable[[Expression, Scope], Expression | None] = lambda *_: None,
    ) -> Callable[[Relation], Relation]:
        """Returns a function that rewrites a plan from the top down, knowing each node's scope.

        Where `relation` or `value` returns a node, that replaces the old one with all below it.
        A relation that is shared stays shared.
        """
        done: dict[Relation, Relation] = {}

        def rewritten(node: Any, scope: Scope = NO_FIELDS) -> Any:
            if isinstance(node, Expression):
                return value(node, scope) or with_children(
                    node, lambda part: rewritten(part, scope)
                )
            if node not in done:
                new = relation(node, scope)
                own = {} if new else self.scope(node, scope)
                done[node] = new or with_children(node, lambda part: rewritten(part, own))
            return done[node]

        return rewritten
