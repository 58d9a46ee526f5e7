"""Answers the calls, such as `@compute(3,X)`, that guarded rules make while clingo grounds them.

A call's first argument is the number of its `Task`. The others are values for that task's holes.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from types import SimpleNamespace
from typing import Any, NamedTuple

import clingo
import numpy as np

from .....schemas.errors import InputError
from ...core.formulas import Blank, Formula, blanks_in
from ...core.names import Constant, is_wide
from ...core.numbers import days_of
from ...language.arithmetic import HugePowerError, UndefinedError
from ...language.diagnostics import undefined_operation
from ...language.enclosures import UnsettledError
from ...language.places import Place
from ...language.tree import OPPOSITES, Operation, Term
from ...language.values import Value, all_of, evaluate, quantity_of, spell, test
from .positions import DEEPEST
from .spans import NARROW
from .symbols import FAULT, FaultError, Symbols

TRUE = 1
"""What a test returns that surely holds. One that is open returns a larger number."""

_LONGEST_INTERVAL = 10_000_000
_OUT_OF_RANGE = (
    "a result here overflows: numbers have 64 bits before the point and a limit after it, and "
    "dates end with the year 9999. Use larger units, `@round`, or a bound."
)
_TOO_DEEP = (
    f"this rule derives a term that is nested over {DEEPEST:,} levels deep. "
    "Bound the recursion, or number the steps in place of nesting them."
)
PLAIN_RULES = (
    "Take the compound terms and conditional literals out of this rule and those below it. "
    "The `joins` trace says why clingo has it."
)


class Task(NamedTuple):
    """What one call in a rule is to work out."""

    place: Place
    terms: tuple[Term, ...] = ()
    holes: tuple[str, ...] = ()
    """The variables of those terms, in the order of the call's arguments."""
    relations: tuple[str, ...] = ()
    negated: bool = False
    fault: str = _OUT_OF_RANGE
    """What is wrong if a term `FAULT(number)` reaches an atom."""


class Callbacks:
    """Holds the tasks of one grounding."""

    def __init__(
        self,
        constants: Mapping[str, Term],
        symbols: Symbols,
        atoms: Callable[[Any, Place], Any] | None = None,
    ) -> None:
        """`atoms` gives open tests their atoms, where there are blanks."""
        self.tasks: list[Task] = []
        self.warnings: dict[str, None] = {}
        self.has_blanks = atoms is not None
        self.error: BaseException | None = None
        """What a call raised. clingo passes on only a copy."""
        self._constants, self._symbols, self._atoms = constants, symbols, atoms
        self._kinds: set[str] = set()
        self._undefined: set[int] = set()
        self._test_of_atom: dict[int, int] = {}
        self._has_overflowed = False

    def number(self, task: Task) -> Constant:
        self.tasks.append(task)
        return Constant(len(self.tasks) - 1)

    def call(self, kind: str, task: Task, *arguments: Term) -> Operation:
        """Returns a call. For the kind `@compute`, it is the method `_compute` that answers."""
        self._kinds.add(kind[1:])
        return Operation(kind, (self.number(task), *arguments))

    def context(self) -> SimpleNamespace:
        """Returns the object whose attributes clingo calls."""
        calls = {kind: self._entry(getattr(self, f"_{kind}")) for kind in self._kinds}
        return SimpleNamespace(constant=self._constant, **calls)

    def require_no_fault(self, atoms: clingo.SymbolicAtoms) -> None:
        """Raises the error of any fault that has become an atom, or a part of one."""
        try:
            for atom in atoms.by_signature(FAULT, 1):
                raise FaultError(atom.symbol.arguments[0].number)
            for atom in atoms if self._has_overflowed else ():
                self._symbols.measure(atom.symbol)
        except FaultError as error:
            raise self._refusal(error) from None

    def _refusal(self, fault: FaultError) -> InputError:
        task = self.tasks[fault.args[0]]
        return task.place.error(task.fault)

    def _entry(self, method: Callable[..., Any]) -> Callable[..., Any]:
        def call(first: clingo.Symbol, *arguments: clingo.Symbol) -> Any:
            task = self.tasks[number := first.number]
            try:
                return method(number, task, *arguments)
            except (HugePowerError, OverflowError):
                self.error = task.place.error(_OUT_OF_RANGE)
            except UndefinedError:
                self._warn(number, task)
                return []
            except FaultError as fault:
                self.error = self._refusal(fault)
            except RecursionError:
                self.error = task.place.error("these terms are too deep to compare. Flatten them.")
            except UnsettledError as error:
                self.error = task.place.error(str(error))
            except Exception as error:
                self.error = error
            raise RuntimeError

        return call

    def _warn(self, number: int, task: Task) -> None:
        if number not in self._undefined:
            self._undefined.add(number)
            term = next((term for term in task.terms if isinstance(term, Operation)), task.terms[0])
            place = task.place.at(getattr(term, "offset", -1))
            self.warnings[f"{place}: {undefined_operation(spell(term, nested=True))}"] = None

    def _values(self, task: Task, arguments: Sequence[clingo.Symbol]) -> list[Any]:
        binding = dict(zip(task.holes, map(self._symbols.value, arguments), strict=True))
        values = [evaluate(term, binding) for term in task.terms]
        for value in values:
            if isinstance(value, Formula) and not blanks_in(value) and not test(value, "=", value):
                raise UndefinedError
        return values

    def _constant(self, name: clingo.Symbol) -> Any:
        try:
            return self._symbols.symbol(evaluate(self._constants[name.string]))
        except UndefinedError:
            return []

    def _compute(self, _number: int, task: Task, *arguments: clingo.Symbol) -> Any:
        return self._symbols.symbol(self._values(task, arguments)[0])

    def _interval(self, _number: int, task: Task, *arguments: clingo.Symbol) -> Any:
        low, high = _ends(task, self._values(task, arguments))
        if high - low >= _LONGEST_INTERVAL:
            raise task.place.error(
                f"the interval {low}..{high} is too long to list. "
                "Bind the variable by an atom, and compare it with the two ends."
            )
        return list(map(self._symbols.symbol, range(low, high + 1)))

    def _within(self, _number: int, task: Task, *arguments: clingo.Symbol) -> Any:
        member, *ends = self._values(task, arguments)
        low, high = _ends(task, ends)
        return clingo.Number(isinstance(member, int) and low <= member <= high)

    def _test(self, _number: int, task: Task, *arguments: clingo.Symbol) -> Any:
        if not isinstance(holds := self._holds(task, arguments), bool):
            raise _on_blank(task)
        return clingo.Number(holds)

    def _ask(self, _number: int, task: Task, *arguments: clingo.Symbol) -> Any:
        return self._outcome(self._holds(task, arguments))

    def _holds(self, task: Task, arguments: Sequence[clingo.Symbol]) -> bool | Formula:
        """A negated chain holds if any one link is defined and fails."""
        if not task.negated:
            values = self._values(task, arguments)
            links = zip(values, task.relations, values[1:], strict=False)
            return all_of(*(_compared(*link, task) for link in links))
        for at, relation in enumerate(task.relations):
            sides, opposite = task.terms[at : at + 2], (OPPOSITES[relation],)
            link = task._replace(terms=sides, relations=opposite, negated=False)
            try:
                holds = self._holds(link, arguments)
            except UndefinedError as error:
                if isinstance(error, HugePowerError) or len(task.relations) == 1:
                    raise
                continue
            if holds is not False:
                if holds is not True and task.relations[1:]:
                    raise _on_blank(task)
                return holds
        return False

    def _is_defined(self, _number: int, _task: Task, result: clingo.Symbol) -> Any:
        value = self._symbols.value(result)
        may_fail = isinstance(value, Formula) and self._interval_of(value)[1].may_fail[0]
        return self._outcome(test(value, "=", value) if may_fail else True)

    def _outcome(self, holds: bool | Formula) -> Any:
        """Returns nothing for a test that fails, and for an open one its exact value's number."""
        if isinstance(holds, Formula):
            number, (low, high, _) = self._interval_of(holds)
            if low[0] < 1 and high[0] > 0:
                return clingo.Number(number)
            holds = low[0] == 1
        return clingo.Number(TRUE) if holds else []

    def _interval_of(self, formula: Formula) -> tuple[int, Any]:
        exact = self._symbols.exact()
        code = exact.code(formula)
        return code - exact.first, exact.intervals(np.array([code]))

    def _atom(self, _number: int, task: Task, outcome: clingo.Symbol) -> Any:
        if outcome.number <= TRUE:
            return []
        assert self._atoms
        code = self._symbols.exact().first + outcome.number
        atom = int(self._atoms(np.array([code]), task.place)[0])
        self._test_of_atom[atom] = outcome.number
        return clingo.Number(atom)

    def _asked(self, _number: int, _task: Task, atom: clingo.Symbol) -> Any:
        return clingo.Number(self._test_of_atom[atom.number])

    def _stored(self, number: int, task: Task, term: clingo.Symbol) -> Any:
        """clingo may yet drop this instance, so a number that is too large is no error so far."""
        depth, is_too_large, *_ = self._symbols.measure(term)
        if depth > DEEPEST:
            raise task.place.error(_TOO_DEEP)
        self._has_overflowed |= is_too_large
        return clingo.Function(FAULT, [clingo.Number(number)]) if is_too_large else term

    def _result(self, number: int, task: Task, *arguments: clingo.Symbol) -> Any:
        """Computes a value that an atom is to hold."""
        (value,) = self._values(task, arguments)
        symbol = self._symbols.symbol(value)
        is_small = isinstance(value, int) and not is_wide(value)
        return symbol if is_small else self._stored(number, task, symbol)

    def _shown(self, number: int, task: Task, term: clingo.Symbol) -> Any:
        if self._stored(number, task, term) is not term:
            raise OverflowError
        return term

    def _guard(self, _number: int, task: Task, term: clingo.Symbol) -> Any:
        """Returns a bound that a whole total within 32 bits meets just when it meets this one."""
        bound, (relation,) = quantity_of(self._symbols.value(term)), task.relations
        if bound is None:
            return term
        if not isinstance(bound, int | Fraction):
            raise _on_blank(task)
        whole = math.ceil(bound) if relation in ("<", ">=") else math.floor(bound)
        if whole > NARROW or (relation in ("=", "!=") and whole != bound):
            return clingo.Supremum
        return clingo.Infimum if whole < -NARROW else clingo.Number(whole)

    def _is_foreign(self, _number: int, _task: Task, term: clingo.Symbol) -> Any:
        return clingo.Number(self._symbols.measure(term).is_foreign)

    def _is_inexact(self, _number: int, _task: Task, term: clingo.Symbol) -> Any:
        """Says whether a weight or a bound is anything that clingo cannot add up."""
        if term.type == clingo.SymbolType.Number:
            return clingo.Number(term.number == -(2**31))
        is_date = term.type == clingo.SymbolType.String and days_of(term.string) is not None
        return clingo.Number(is_date or self._symbols.measure(term).is_foreign)

    def _is_pending(self, _number: int, _task: Task, term: clingo.Symbol) -> Any:
        return clingo.Number(self._symbols.measure(term).is_pending)


def _ends(task: Task, ends: Sequence[Value]) -> tuple[int, int]:
    low, high = ends
    if isinstance(low, Blank | Formula) or isinstance(high, Blank | Formula):
        raise _on_blank(task)
    if not isinstance(low, int) or not isinstance(high, int):
        raise UndefinedError
    return low, high


def _compared(left: Value, relation: str, right: Value, task: Task) -> bool | Formula:
    """Compares as `test` does, and also compound terms that hold a formula."""
    if not any(isinstance(side, tuple) and _has_formula(side) for side in (left, right)):
        return test(left, relation, right)
    if relation != "=":
        raise task.place.error(
            "this compares compound terms that hold a blank or an irrational number. "
            "Compare their arguments."
        )
    if not (isinstance(left, tuple) and isinstance(right, tuple)):
        return False
    if (left[0], len(left)) != (right[0], len(right)):
        return False
    return all_of(*(_compared(a, "=", b, task) for a, b in zip(left[1:], right[1:], strict=True)))


def _has_formula(value: Value) -> bool:
    if isinstance(value, tuple):
        return any(map(_has_formula, value[1:]))
    return isinstance(value, Blank | Formula)


def _on_blank(task: Task) -> InputError:
    return task.place.error(
        "this rule needs one number where it has a blank or an irrational one, and clingo's "
        f"grounder has it. {PLAIN_RULES}"
    )
