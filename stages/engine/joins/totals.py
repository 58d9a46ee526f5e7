"""Evaluates a step for an aggregate whose elements may be uncertain, decimal or pending.

The sure elements of each group are folded into one value, its *base*. For the open ones, a limit
on a sum of firm numbers is one weight rule. Anything else takes a diagram of `partial_totals.py`.
"""

import numpy as np

from ..core.ground_program import Atoms
from ..core.program import spans
from ..exact.exact_values import TEXT, Codes
from ..exact.intervals import Mask
from ..language.diagnostics import undefined_operation
from .bodies import Bodies
from .calculations import Found, require_fit, test_atoms
from .elements import Elements, elements_of, groups_of
from .exact_columns import combine, compare, compute, fold, same
from .fragment import JoinRule, Total
from .partial_totals import Choices, PartialTotals
from .relation import Relation
from .results import list_rows

Falling = list[tuple[Atoms, Atoms, Codes]]

_SIGNS = {"sum": "+", "min": "@min", "max": "@max"}


class NegativeWeightError(Exception):
    """A sum inside a recursion can fall as the recursion goes on. The argument names a weight."""


def total(
    rule: JoinRule,
    step: Total,
    bodies: Bodies,
    is_recursive: bool,
    falling: Falling | None,
    is_generous: bool,
) -> Found:
    """With `falling`, no row is sure, and a weight may be negative inside a recursion.

    Defining the rows then adds to it each such element's head, its atom and its weight. If
    `is_generous`, every row that is not sure is open, and the rows cannot be defined.
    """
    (head,), reserve = rule.heads, bodies.engine.memory.reserving(rule.place)
    size = head.signature.arity - 1
    asked = bodies.query(rule.body, head.arguments[: size + bool(step.relation)], rule.place)
    rows = list_rows(bodies.engine, asked, "projection").sorted(reserve)
    groups = rows.project(tuple(range(size))).sorted(reserve)
    elements = elements_of(rule, step, groups, bodies, is_recursive)
    totals = _Totals(rule, step, bodies, elements, groups.rows)
    if step.relation is None:
        return totals.listed(groups)
    can_fall = step.function == "sum" and is_recursive and falling is None
    if can_fall and (is_negative := totals.can_be_negative(elements.weights)).any():
        raise NegativeWeightError(int(elements.weights[is_negative][0]))
    found = totals.reaching(rows, groups_of(groups, rows), step.relation, falling)
    if is_generous:
        return found._replace(open=rows.only(groups_of(found.sure, rows) < 0))
    return found


class _Totals:
    """The base of each group, and the elements that are left open."""

    def __init__(
        self, rule: JoinRule, step: Total, bodies: Bodies, elements: Elements, count: int
    ) -> None:
        self._rule, self._bodies, self._sign = rule, bodies, _SIGNS[step.function]
        values = bodies.engine.values
        self._exact = exact = values.exact
        self._reserve = bodies.engine.memory.reserving(rule.place)
        if step.function == "sum":
            elements = self._with_numbers(elements)
        self._empty = {"sum": 0, "min": values.supremum, "max": values.infimum}[step.function]
        sure, self._open = elements.only(elements.is_sure), elements.only(~elements.is_sure)
        self._bases = fold(exact, self._sign, sure.weights, sure.groups, count, self._empty)

    def _with_numbers(self, elements: Elements) -> Elements:
        """A sum passes over text, and takes a moment as its days."""
        exact, place = self._exact, self._rule.place
        sign, is_moment = exact.read(elements.weights, "sign", "is_moment")
        if is_moment.any():
            weights, moments = elements.weights.copy(), elements.weights[is_moment]
            weights[is_moment] = compute(
                exact, "-", moments, same(exact.code("1970-01-01"), moments)
            )
            elements = elements._replace(weights=weights)
        if (sign == TEXT).any():
            warning = undefined_operation("#sum", "tuple ignored")
            self._bodies.engine.warnings[f"{place}: {warning}"] = None
        return elements.only((sign != TEXT) & (elements.weights != 0))

    def listed(self, groups: Relation) -> Found:
        """Gives each total that a group can have."""
        has_open = np.bincount(self._open.groups, minlength=groups.rows) > 0
        doubtful = np.flatnonzero(has_open)
        diagram = self._diagram(doubtful)
        require_fit(self._rule, self._bodies, np.concatenate([self._bases, diagram.totals]))
        sure = [column[~has_open] for column in (*groups.columns, self._bases)]
        columns = [column[doubtful[diagram.rows]] for column in groups.columns]
        open_rows = Relation([*columns, diagram.totals], is_distinct=True)
        return Found(Relation(sure, is_sorted=True), open_rows, diagram.define)

    def _diagram(self, groups: Codes, goal: tuple[str, Codes] | None = None) -> PartialTotals:
        choices = Choices(self._bases[groups], *self._stretches(groups))
        return PartialTotals(self._rule, self._bodies, self._sign, self._open, choices, goal)

    def _stretches(self, groups: Codes) -> tuple[Codes, Codes]:
        """Returns where each of these groups' open elements start, and how many they are."""
        starts = np.searchsorted(self._open.groups, groups)
        return starts, np.searchsorted(self._open.groups, groups, "right") - starts

    def can_be_negative(self, weights: Codes) -> Mask:
        return self._exact.intervals(weights).low < 0

    def reaching(
        self, rows: Relation, group_of: Codes, relation: str, falling: Falling | None
    ) -> Found:
        """Gives the pairs of a group and a limit that its total can reach."""
        exact, limits = self._exact, rows.columns[-1].astype(np.int64)
        worst, best = (ends[group_of] for ends in self._extremes())
        at_worst = compare(exact, worst, relation, limits)
        at_best = at_worst.copy()
        differs = best != worst
        at_best[differs] = compare(exact, best[differs], relation, limits[differs])
        is_sure = (at_worst == exact.true) & (falling is None)
        is_open = ~is_sure & (at_best != exact.false)

        def define(heads: Atoms) -> None:
            groups, own = group_of[is_open], limits[is_open]
            has_open = np.isin(groups, self._open.groups) & (at_worst[is_open] != exact.true)
            if falling is not None:
                rows, members = self._members(groups)
                can_fall = self.can_be_negative(weights := self._open.weights[members])
                falling.append(
                    (heads[rows[can_fall]], self._open.atoms(members[can_fall]), weights[can_fall])
                )
            self._add(heads[~has_open], [], at_worst[is_open][~has_open])
            way = self._define_sums if self._sign == "+" else self._define_extremes
            way(heads[has_open], groups[has_open], relation, own[has_open])
            rests_on_blank = exact.read(best, "has_blank")[0]
            self._bodies.outcomes.count_settled(int(np.count_nonzero(rests_on_blank & ~is_open)))

        return Found(rows.only(is_sure), rows.only(is_open), define)

    def _extremes(self) -> tuple[Codes, Codes]:
        """Returns each group's total if its open elements do the least for it, and the most."""
        exact, (groups, weights, *_), sign = self._exact, self._open, self._sign
        if not len(groups):
            return self._bases, self._bases
        choices = [weights[:0], weights]
        if sign == "+" and self.can_be_negative(weights).any():
            choices = [compute(exact, pick, weights, same(0, weights)) for pick in ("@min", "@max")]
        count, ends = len(self._bases), []
        for taken in choices:
            added = fold(exact, sign, taken, groups[: len(taken)], count, self._empty)
            ends.append(self._bases.copy())
            if (changes := added != self._empty).any():
                ends[-1][changes] = combine(exact, sign, self._bases[changes], added[changes])
        return ends[0], ends[1]

    def _add(self, heads: Atoms, body: list[Atoms], tests: Codes) -> None:
        """Writes a rule for each test that can hold."""
        can_hold = tests != self._exact.false
        literals = [column[can_hold] for column in body]
        literals.append(test_atoms(self._bodies, tests[can_hold], self._rule))
        self._bodies.ground.add(heads[can_hold, None], literals, self._reserve)

    def _members(self, groups: Codes) -> tuple[Codes, Codes]:
        """Pairs each of some rows, which have these groups, with each open element of its group."""
        starts, lengths = self._stretches(groups)
        self._reserve(100 * int(lengths.sum()))
        return np.repeat(np.arange(len(groups)), lengths), spans(starts, lengths)

    def _define_extremes(self, heads: Atoms, groups: Codes, relation: str, limits: Codes) -> None:
        """An extreme reaches a limit if its base does, or any element that holds."""
        exact, (rows, members) = self._exact, self._members(groups)
        self._add(heads, [], compare(exact, self._bases[groups], relation, limits))
        tests = compare(exact, self._open.weights[members], relation, limits[rows])
        self._add(heads[rows], [self._open.atoms(members)], tests)

    def _define_sums(self, heads: Atoms, groups: Codes, relation: str, limits: Codes) -> None:
        if not len(heads):
            return
        exact, rest = self._exact, ~self._as_weight_rules(heads, groups, relation, limits)
        heads, groups, limits = heads[rest], groups[rest], limits[rest]
        diagram = self._diagram(groups, (relation, limits))
        ends = self._bodies.ground.new_atoms(len(diagram.rows))
        diagram.define(ends)
        tests = compare(exact, diagram.totals, relation, limits[diagram.rows])
        tests[diagram.totals == exact.true] = exact.true
        self._add(heads[diagram.rows], [ends], tests)

    def _as_weight_rules(self, heads: Atoms, groups: Codes, relation: str, limits: Codes) -> Mask:
        """Defines the rows whose numbers are firm, and in whole units fit 32 bits. Says which."""
        exact, (rows, members) = self._exact, self._members(groups)
        lacking, weights = (
            compute(exact, "-", limits, self._bases[groups]),
            self._open.weights[members],
        )
        starts = np.searchsorted(rows, np.arange(len(heads)))
        is_firm = ~exact.are_pending(lacking) & ~np.logical_or.reduceat(
            exact.are_pending(weights), starts
        )
        tops, bottoms = exact.read(np.where(is_firm[rows], weights, 1), "numerator", "denominator")
        common = np.lcm.reduceat(bottoms, starts)
        sizes = tops * (common[rows] // bottoms)
        unit = abs(np.gcd.reduceat(sizes, starts))
        sizes //= unit[rows]
        top, bottom = exact.read(np.where(is_firm, lacking, 1), "numerator", "denominator")
        top, bottom = top * common, bottom * unit
        bounds = top // bottom + ((top % bottom != 0) | (relation == ">"))
        # A negative weight is a positive one for the element's absence.
        is_negative = sizes < 0
        bounds = bounds - np.add.reduceat(np.where(is_negative, sizes, 0), starts)
        sizes = np.minimum(abs(sizes), np.maximum(bounds, 1)[rows])
        fits = is_firm & (np.add.reduceat(sizes, starts) < 2**31) & (abs(bounds) < 2**31)
        kept = fits[rows]
        literals = self._open.atoms(members[kept]) * np.where(is_negative[kept], -1, 1)
        lengths = np.bincount(rows[kept], minlength=len(heads))[fits]
        self._bodies.ground.add_weighted(
            heads[fits], bounds[fits], lengths, literals, sizes[kept], self._reserve
        )
        return fits
