"""Evaluates a stratum that has steps. In a recursion, they and the joins take turns."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from ....schemas.errors import InputError
from ..core.formulas import blanks_in
from ..core.names import Signature
from ..language.arithmetic import HugePowerError
from ..language.dependencies import Dependencies
from ..language.enclosures import UnsettledError
from ..language.values import spell
from .bodies import Bodies
from .calculations import Calculator, Found
from .fragment import Calculation, Computation, JoinRule, Total
from .ground_rules import Extent
from .relation import Relation, positions_in
from .results import list_rows
from .strata import Stratum
from .totals import Falling, NegativeWeightError, total

MOST_ROUNDS, MOST_FRONTIERS = 2_000, 10_000
"""For a recursion that computes new values: by turns, and a frontier at a time."""
PATIENT_ROUNDS = 12
"""Each round joins everything again, so after these the solver is quicker."""


class Steps:
    """The steps of one stratum."""

    def __init__(self, stratum: Stratum, bodies: Bodies) -> None:
        self._stratum, self._bodies = stratum, bodies
        self._falling: Falling | None = None
        """A list, once a sum in the recursion is found to have a weight that can be negative."""
        self._steps = [(rule, self._evaluator(rule)) for rule in stratum.rules if rule.step]
        self._reserve = bodies.engine.memory.reserving(self._steps[0][0].place)

    def _evaluator(self, rule: JoinRule, is_generous: bool = False) -> Callable[[], Found]:
        if isinstance(rule.step, Calculation):
            return Calculator(rule, rule.step, self._bodies)
        assert rule.step is not None
        is_recursive = rule.step.elements in self._stratum.predicates
        return functools.partial(
            total, rule, rule.step, self._bodies, is_recursive, self._falling, is_generous
        )

    def evaluate_alone(self) -> None:
        """Evaluates a step that is in no recursion, and writes its ground rules."""
        ((rule, evaluate),), bodies = self._steps, self._bodies
        with _blaming(rule):
            lower, upper, _ = self._store(rule, found := evaluate())
            if found.open.rows and found.open.is_sorted:  # which saves finding each row again
                atoms = bodies.ground.new_atoms(found.open.rows)
                rows = Relation([*found.open.columns, atoms], is_sorted=True)
                bodies.extents[rule.heads[0].signature] = Extent(lower, upper, rows)
                found.define(atoms)
                return
            if found.open.rows:
                numbered = bodies.ground.numbered(lower, upper, self._reserve)
                bodies.extents[rule.heads[0].signature] = numbered
            self._define(rule, found)

    def take_turns(
        self, join: Callable[[], Mapping[Signature, Extent]], is_uncertain: bool
    ) -> None:
        """Finds a recursion's extents, before any negation in it is taken into account.

        `join` gives those of the ordinary rules, from those of the steps. Both only grow, so the
        first round that adds no row is the last. A long one is cut short where that is cheap: every
        total is then taken to be able to reach its limit, and the solver finds out which do.
        """
        before, is_generous = None, False
        may_cut = is_uncertain and not self._makes_values
        may_cut &= not any(rule.guesses for rule, _ in self._steps)
        for number in self._rounds(MOST_ROUNDS):
            is_generous |= may_cut and number == PATIENT_ROUNDS
            self._bodies.extents |= join()
            try:
                sizes = self._evaluate_all(is_generous)
            except NegativeWeightError as error:
                if not is_uncertain:
                    raise self._negative(*error.args) from None
                # What seemed sure may not be. Start again, and leave those sums to the solver.
                self._falling, sizes = [], None
                self._steps = [(rule, self._evaluator(rule)) for rule, _ in self._steps]
                for rule, _ in self._steps:
                    self._bodies.extents.pop(rule.heads[0].signature, None)
            if sizes and sizes == before:
                return
            before = sizes

    @property
    def are_linear(self) -> bool:
        """Whether they only calculate, and no rule reads two of the other predicates here."""
        stratum = self._stratum
        own = stratum.predicates - {rule.heads[0].signature for rule, _ in self._steps}
        return not any(
            isinstance(rule.step, Total) or sum(a.signature in own for a in rule.body.atoms) > 1
            for rule in stratum.rules
        )

    def follow_frontier(self, facts: Mapping[Signature, Relation]) -> None:
        """Evaluates a certain, linear recursion. Each round reads only the last one's new rows."""
        bodies, stratum = self._bodies, self._stratum
        rules = [rule for rule in stratum.rules if not rule.step]
        seen: dict[Signature, set[tuple[int, ...]]] = {name: set() for name in facts}
        found = {name: [rows] for name, rows in facts.items()}
        for _ in self._rounds(MOST_FRONTIERS):
            for rule in rules:
                (head,) = rule.heads
                query = bodies.query(rule.body, head.arguments, rule.place, is_upper=False)
                found[head.signature].append(list_rows(bodies.engine, query, "derivation"))
            rules = [rule for rule in rules if rule.reads & stratum.predicates]
            new = {name: _rows_in(parts) - seen[name] for name, parts in found.items()}
            if not any(new.values()):
                break
            for name, rows in new.items():
                self._reserve(len(rows) * (150 + 50 * name.arity))
                seen[name] |= rows
                bodies.extents[name], found[name] = _extent_of(rows, name), []
            self._steps = [(rule, self._evaluator(rule)) for rule, _ in self._steps]
            self._evaluate_all()
        bodies.extents |= {name: _extent_of(rows, name) for name, rows in seen.items()}

    def _rounds(self, most: int) -> Iterator[int]:
        """Counts rounds. Only a recursion that computes new values can go on for ever."""
        place = self._steps[0][0].place
        for number in itertools.count():
            if number == most and self._makes_values:
                raise place.error(
                    f"this recursion computes new values for over {most:,} rounds, and may never "
                    "end.\nBound it by a whole number that is not blank, as in `N < 100`."
                )
            self._bodies.engine.progress(f"recursion at {place}, round {number:,}")
            yield number

    @property
    def _makes_values(self) -> bool:
        return any(
            rule.heads[0].signature.arity > len(rule.step.inputs)
            if isinstance(rule.step, Calculation)
            else any(
                isinstance(side, Computation) for test in rule.body.comparisons for side in test
            )
            for rule in self._stratum.rules
        )

    def _evaluate_all(self, is_generous: bool = False) -> list[int]:
        """Returns how many rows each step has, and unless `is_generous` how many are sure."""
        sizes = []
        for rule, own in self._steps:
            is_cut = is_generous and isinstance(rule.step, Total)
            evaluate = self._evaluator(rule, is_generous=True) if is_cut else own
            with _blaming(rule):
                lower, upper, _ = self._store(rule, evaluate())
            sizes += [upper.rows] if is_generous else [lower.rows, upper.rows]
        return sizes

    def instantiate(self, start: int) -> None:
        """Writes the rules of a recursion's steps. Its others are the words from `start` on."""
        for rule, evaluate in self._steps:
            with _blaming(rule):
                self._define(rule, evaluate())
        if self._falling:
            level = Dependencies(self._bodies.ground.heads_and_bodies(start)).level
            for lists in self._falling:
                for head, element, weight in zip(*(own.tolist() for own in lists), strict=True):
                    if level.get(head, -1) == level.get(element):
                        raise self._negative(weight)

    def _negative(self, weight: int) -> InputError:
        value = self._bodies.engine.values.exact.value(weight)
        named = f"the blank {blanks[0]}" if (blanks := blanks_in(value)) else spell(value)
        return next(rule for rule, _ in self._steps if isinstance(rule.step, Total)).place.error(
            f"this sum feeds back on itself through a weight that can be negative, {named}, and so "
            "has no one meaning.\nGive a blank `domain: {min: 0}`, or add `W >= 0` to the sum."
        )

    def _store(self, rule: JoinRule, found: Found) -> Extent:
        name = rule.heads[0].signature
        every = Relation.union([found.sure, found.open], name.arity, self._reserve)
        self._bodies.extents[name] = Extent(found.sure, every if found.open.rows else found.sure)
        return self._bodies.extents[name]

    def _define(self, rule: JoinRule, found: Found) -> None:
        extent = self._bodies.extent(rule.heads[0])
        if not extent.open:
            found.define(np.empty(0, np.int32))
            return
        rows, atoms = extent.open.project(tuple(range(found.open.arity))), extent.open.columns[-1]
        found.define(atoms[positions_in(rows, found.open)])
        if extent.open.rows > found.open.rows:  # negation has made more rows sure
            late = positions_in(rows, found.sure)
            self._bodies.ground.add(atoms[late[late >= 0], None], [], self._reserve)


def _rows_in(parts: list[Relation]) -> set[tuple[int, ...]]:
    columns = ([column.tolist() for column in part.columns] for part in parts)
    rows = (
        zip(*own, strict=True) if own else [()] * part.rows
        for own, part in zip(columns, parts, strict=True)
    )
    return set(itertools.chain.from_iterable(rows))


def _extent_of(rows: set[tuple[int, ...]], name: Signature) -> Extent:
    cells = np.array(list(rows), np.int64).reshape(len(rows), name.arity)
    relation = Relation(list(cells.T.copy()), len(rows), is_distinct=True)
    return Extent(relation, relation)


@contextlib.contextmanager
def _blaming(rule: JoinRule) -> Iterator[None]:
    """Turns the faults of arithmetic into errors at a rule."""
    try:
        yield
    except OverflowError:
        raise rule.place.error(
            "a date here does not fit: it must lie in the years 1 to 9999, on a whole microsecond."
            "\nAdd a bound, or round the days that are added."
        ) from None
    except HugePowerError:
        raise rule.place.error("a power here overflows. Use a smaller exponent.") from None
    except UnsettledError as reason:
        raise rule.place.error(
            f"a comparison here cannot be settled exactly: {reason}.\nRound one of its sides."
        ) from None
