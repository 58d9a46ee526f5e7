"""Evaluates a step of exact comparisons and assignments, on the columns of a body's matches.

Intervals come first, and settle nearly every row. Only the rest are computed exactly, and of
those, a row that rests on a blank is left with tests.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..core.formulas import AND, RELATIONS
from ..core.ground_program import Atoms
from ..exact import intervals
from ..exact.exact_values import Codes
from ..exact.intervals import Intervals, Mask
from ..language import tree
from ..language.diagnostics import undefined_operation
from ..language.values import spell
from .bodies import Bodies
from .exact_columns import compare, compute
from .fragment import Calculation, JoinRule
from .relation import Relation, positions_in
from .results import list_rows

_MOST_BITS = 2**14


class Found(NamedTuple):
    """The rows that a step gives."""

    sure: Relation
    open: Relation
    """Those that may hold. None is there twice, and none is also sure."""
    define: Callable[[Atoms], None]
    """Writes the rules for the open rows, given an atom for each."""


class Calculator:
    """Evaluates one step. A recursion asks again and again, and only new matches are computed."""

    def __init__(self, rule: JoinRule, step: Calculation, bodies: Bodies) -> None:
        self._rule, self._step, self._bodies = rule, step, bodies
        self._seen = Relation.empty(len(step.inputs))
        self._sure = self._open = Relation.empty(rule.heads[0].signature.arity)
        self._parts: list[tuple[int, Callable[[Atoms], None]]] = []
        """For each batch of matches: how many rows it left open, and what defines them."""

    def __call__(self) -> Found:
        rule, step, bodies = self._rule, self._step, self._bodies
        reserve = bodies.engine.memory.reserving(rule.place)
        query = bodies.query(rule.body, step.inputs, rule.place)
        new = matches = list_rows(bodies.engine, query, "projection").sorted(reserve)
        if self._seen.rows:
            new = matches.only(positions_in(self._seen, matches) < 0)
        is_kept = matches.rows - new.rows == self._seen.rows
        every = matches if is_kept else Relation.union([self._seen, new], new.arity, reserve)
        self._seen = every.sorted(reserve)
        reserve(new.rows * (100 + 16 * new.arity))
        rows = _Rows(rule, bodies, dict(zip(step.inputs, new.columns, strict=True)), new.rows)
        if step.wants_pending:
            rows.keep(rows.exact.are_pending(new.columns[0]))
        for comparison in step.comparisons if new.rows else ():
            rows.apply(comparison)
        if new.rows:
            found = rows.found()
            self._parts.append((found.open.rows, found.define))
            self._sure = Relation.union([self._sure, found.sure], found.sure.arity, reserve)
            self._open = Relation.union([self._open, found.open], found.open.arity, reserve)
        return Found(self._sure, self._open, self._define)

    def _define(self, heads: Atoms) -> None:
        for count, define in self._parts:
            define(heads[:count])
            heads = heads[count:]


class _Rows:
    """The matches that have passed so far, with the tests on blanks that each still needs."""

    def __init__(
        self, rule: JoinRule, bodies: Bodies, columns: dict[str, Codes], count: int
    ) -> None:
        self._rule, self._bodies = rule, bodies
        self.exact = bodies.engine.values.exact
        self._columns, self._count = columns, count
        self._tests: list[Codes] = []
        """Tests in different columns share no table's column, and so no blank."""
        self._settled = 0

    def keep(self, chosen: Mask) -> None:
        if not chosen.all():
            self._columns = {name: column[chosen] for name, column in self._columns.items()}
            self._tests = [tests[chosen] for tests in self._tests]
            self._count = int(np.count_nonzero(chosen))

    def apply(self, comparison: tree.Comparison) -> None:
        (left, right), (relation,) = comparison.terms, comparison.relations
        if isinstance(left, tree.Variable) and _name(left) not in self._columns:
            self._assign(_name(left), right)
            return
        if relation not in RELATIONS:
            left, relation, right = right, tree.MIRRORED[relation], left
        sides = self._enclose(left), self._enclose(right)
        surely, maybe, _ = intervals.apply(relation, *sides)
        # Text and undefined results have no interval, and the exact way deals with both.
        is_open = (surely != maybe) | np.isnan(sides[0].low) | np.isnan(sides[1].low)
        outcomes = np.where(surely == 1, self.exact.true, self.exact.false)
        codes = self._evaluate(left, is_open), self._evaluate(right, is_open)
        outcomes[is_open] = compare(self.exact, codes[0], relation, codes[1])
        self._settled += int(np.count_nonzero(self._have_blanks(comparison) & ~is_open))
        self._require(outcomes)

    def _assign(self, name: str, term: tree.Term) -> None:
        exact = self.exact
        self._columns[name] = results = self._evaluate(term, np.ones(self._count, bool))
        require_fit(self._rule, self._bodies, results)
        outcomes = np.where(results == exact.undefined, exact.false, exact.true)
        if (is_pending := exact.are_pending(results)).any():
            doubtful = is_pending & self._enclose(term).may_fail
            outcomes[doubtful] = compare(exact, results[doubtful], "=", results[doubtful])
        self._require(outcomes)

    def _require(self, outcomes: Codes) -> None:
        """Drops the rows that fail, and joins each new test to those that share its columns."""
        exact = self.exact
        for tests in self._tests:
            shared = exact.read(tests, "columns")[0] & exact.read(outcomes, "columns")[0] != 0
            outcomes[shared] = exact.of_formulas(AND, tests[shared], outcomes[shared])
            tests[shared] = exact.true
        if ((outcomes != exact.true) & (outcomes != exact.false)).any():
            self._tests.append(outcomes)
        self.keep(outcomes != exact.false)

    def _have_blanks(self, comparison: tree.Comparison) -> Mask:
        found = np.zeros(self._count, bool)
        for term in tree.subterms(comparison.terms) if self._rule.guesses else ():
            if isinstance(term, tree.Variable):
                found |= self.exact.read(self._columns[_name(term)], "has_blank")[0]
        return found

    def _enclose(self, term: tree.Term) -> Intervals:
        if isinstance(term, tree.Operation):
            return intervals.apply(term.sign, *map(self._enclose, term.arguments))
        if isinstance(term, tree.Variable):
            low, high = self.exact.read(self._columns[_name(term)], "low", "high")
        else:
            ends = self.exact.read(np.array([self._code(term)]), "low", "high")
            low, high = (np.broadcast_to(end, self._count) for end in ends)
        # An atom holds a value only where that is defined.
        return Intervals(low, high, np.zeros(self._count, bool))

    def _code(self, term: tree.Term) -> int:
        assert isinstance(term, tree.Constant)
        return self._bodies.engine.values.code(term)

    def _evaluate(self, term: tree.Term, chosen: Mask) -> Codes:
        if isinstance(term, tree.Variable):
            return self._columns[_name(term)][chosen].astype(np.int64, copy=False)
        if not isinstance(term, tree.Operation):
            return np.full(np.count_nonzero(chosen), self._code(term), np.int64)
        operands = [self._evaluate(argument, chosen) for argument in term.arguments]
        results = compute(self.exact, term.sign, *operands)
        is_new = results == self.exact.undefined
        if functools.reduce(
            np.logical_and, (o != self.exact.undefined for o in operands), is_new
        ).any():
            text = undefined_operation(spell(term, nested=True), "operation undefined")
            self._bodies.engine.warnings[f"{self._rule.place.at(term.offset)}: {text}"] = None
        return results

    def found(self) -> Found:
        (head,), exact = self._rule.heads, self.exact
        columns = [self._columns[str(name)] for name in head.arguments]
        rows = Relation(columns, self._count, is_sorted=True)
        is_open = np.zeros(self._count, bool)
        for tests in self._tests:
            is_open |= tests != exact.true
        assert self._rule.guesses or not is_open.any()  # or its head would be taken as certain

        def define(heads: Atoms) -> None:
            bodies, place = self._bodies, self._rule.place
            body = [test_atoms(bodies, tests[is_open], self._rule) for tests in self._tests]
            bodies.ground.add(heads[:, None], body, bodies.engine.memory.reserving(place))
            bodies.outcomes.count_settled(self._settled)

        return Found(rows.only(~is_open) if is_open.any() else rows, rows.only(is_open), define)


def test_atoms(bodies: Bodies, tests: Codes, rule: JoinRule) -> Atoms:
    """Returns the atom of each test, and 0 for one that is `true`."""
    atoms, is_open = np.zeros(len(tests), np.int32), tests != bodies.engine.values.exact.true
    # A rule that a query became spans a whole SELECT, and its comparisons have places of their own.
    comparisons = rule.step.comparisons if isinstance(rule.step, Calculation) else ()
    places = [comparison.place for comparison in comparisons if comparison.place]
    around = (p for p in places if all(p.start <= q.start and q.end <= p.end for q in places))
    place = next(around, rule.place)
    atoms[is_open] = bodies.outcomes.atoms(tests[is_open], place)
    return atoms


def require_fit(rule: JoinRule, bodies: Bodies, results: Codes) -> None:
    """Refuses numbers that an atom cannot hold. The steps on the way to them may be of any size."""
    exact = bodies.engine.values.exact
    firm = np.unique(results[exact.holds(results) & ~exact.are_pending(results)])
    tops, bottoms = exact.read(firm[firm > exact.nothing], "numerator", "denominator")
    is_whole = bottoms == 1
    # A whole number has an entry only if it is not a plain code.
    if (is_whole & ~exact.read(firm[firm > exact.nothing], "is_moment")[0]).any() or (
        abs(tops) >= bottoms * 2**63
    ).any():
        raise rule.place.error(
            "a result here overflows: numbers have 64 bits before the point. Use larger units, "
            "or add a bound."
        )
    if (bottoms >> _MOST_BITS != 0).any():
        raise rule.place.error(
            f"a result here overflows: as a fraction it needs over {_MOST_BITS:,} bits. "
            "Round it, as in `@round(X, 2)`."
        )


def _name(variable: tree.Variable) -> str:
    return variable.name.partition("#")[0]
