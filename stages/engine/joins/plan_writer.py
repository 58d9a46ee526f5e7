"""Writes what both kinds of join share: registers, trie columns, and a rule's conditions."""

import itertools
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ....kernels.device.device import Array, address_of, on_gpu
from ....kernels.joins import join_plan as plan
from ....kernels.joins.join_plan import Instruction, Operation
from .evaluation import Evaluation
from .fragment import Comparison, Computation, Interval, Term, assignment, variables_in
from .query import Absence, Argument, Condition, Lookup, Match, Query, Site, follows, variables_of
from .relation import Relation

# A table of where each value starts pays if it is not much longer than the column.
_MOST_SPAN_PER_ROW = 4


class PlanWriter:
    """Builds the words of a `Join`, as kernels/joins/join_plan.h lays them out.

    As variables get bound, it turns the pending conditions that they allow into instructions.
    """

    def __init__(self, query: Query, bench: Evaluation, conditions: Iterable[Condition]) -> None:
        self.query = query
        self.bench = bench
        self.bound: dict[str, None] = {}
        """In order."""
        self.pending = list(conditions)
        self.code: list[Instruction] = []
        self.held: list[Array] = []
        self._lists: list[int] = []
        self._registers: dict[Argument, int] = {}
        self._first_values: list[int] = []
        self._columns: list[plan.TrieColumn] = []

    def register(self, argument: Argument | None = None) -> int:
        if argument is None or argument not in self._registers:
            self._first_values.append(argument if isinstance(argument, int) else 0)
            if argument is None:
                return len(self._first_values) - 1
            self._registers[argument] = len(self._first_values) - 1
        return self._registers[argument]

    def knows(self, terms: Iterable[Term]) -> bool:
        return variables_in(terms) <= self.bound.keys()

    def add(self, words: Iterable[int]) -> int:
        offset = len(plan.Join._fields) + len(self._lists)
        self._lists += words
        return offset

    def add_all(self, structs: Iterable[Iterable[int]]) -> int:
        return self.add(itertools.chain.from_iterable(structs))

    def address(self, name: str, values: NDArray[Any]) -> int:
        self.held.append(self.bench.device.keep(name, values))
        return address_of(self.held[-1])

    def column_address(self, relation: Relation, index: int) -> int:
        self.bench.reserve(8 * relation.rows * (relation.cells[index].itemsize < 8))
        return self.address("column", relation.wide(index))

    def trie(self, relation: Relation) -> int:
        """The first of the columns of a relation, which gets sorted."""
        relation, first = relation.sorted(self.bench.reserve), len(self._columns)
        for index in range(relation.arity):
            parent = first + index - 1 if index else plan.NOTHING
            address, is_last = self.column_address(relation, index), index + 1 == relation.arity
            self._columns.append(plan.TrieColumn(address, parent, relation.rows, is_last))
        least, greatest = int(relation.cells[0][0]), int(relation.cells[0][-1])
        if (span := greatest - least + 1) <= _MOST_SPAN_PER_ROW * relation.rows:
            self.bench.reserve(16 * span)
            starts = relation.kept("starts", lambda: starts_of(relation.wide(0) - least, span))
            self._columns[first] = self._columns[first]._replace(
                starts=self.address("starts", starts), least=least, span=span
            )
        return first

    def probe(
        self, operation: Operation, first: int, arguments: Sequence[Argument], *more: int
    ) -> None:
        registers = self.add([*map(self.register, arguments), *more])
        self.code.append(Instruction(operation, first, registers, len(arguments)))

    def require(self, match: Match) -> None:
        """That bound variables are a row of a relation."""
        if isinstance(match.relation, Relation):
            self.probe(Operation.HAS, self.trie(match.relation), match.arguments)
        else:
            address = self.add([address_of(match.relation.table)])
            self.probe(Operation.IN_TABLE, address, match.arguments)

    def value_of(self, term: Term, target: int | None = None) -> int:
        """The register that holds it, once the code so far has run."""
        if not isinstance(term, Computation):
            assert isinstance(term, str | int)
            if target is not None:
                self.code.append(Instruction(Operation.COPY, target, self.register(term), target))
            return self.register(term)
        operands = [self.value_of(operand) for operand in term.operands]
        target = self.register() if target is None else target
        site = len(self.bench.sites)
        self.bench.sites.append(Site(term.place, term.written))
        self.code.append(Instruction(term.operation, target, operands[0], operands[-1], site))
        return target

    def apply_tests(self, computing: bool) -> None:
        """Those whose variables are bound. Arithmetic can fail, so it comes after the others."""
        for condition in list(self.pending):
            if not variables_of([condition]) <= self.bound.keys() or isinstance(condition, Lookup):
                continue
            if isinstance(condition, Absence):
                self.probe(Operation.LACKS, self.trie(condition.relation), condition.arguments)
            elif _computes(condition) and (not computing or self._awaits_a_guard(condition)):
                continue
            elif isinstance(condition, Interval):
                self._compare(Comparison(Operation.AT_MOST, condition.low, condition.variable))
                self._compare(Comparison(Operation.AT_MOST, condition.variable, condition.high))
            else:
                self._compare(condition)
            self.pending.remove(condition)

    def _awaits_a_guard(self, condition: Condition) -> bool:
        guards = (test for test in self.pending if isinstance(test, Comparison | Absence))
        guarded = variables_of(test for test in guards if not _computes(test))
        return not guarded.isdisjoint(variables_of([condition]))

    def _compare(self, comparison: Comparison) -> None:
        sides = self.value_of(comparison.left), self.value_of(comparison.right)
        self.code.append(Instruction(comparison.operation, 0, *sides))

    def assign_one(self, wanted: set[str] | None) -> str | None:
        """Gives a value to a variable that follows from the bound ones."""
        for condition in self.pending:
            if (name := follows(condition, self.bound)) and (wanted is None or name in wanted):
                self.pending.remove(condition)
                if isinstance(condition, Lookup):
                    self._look_up(condition)
                elif isinstance(condition, Comparison) and (
                    to := assignment(condition, self.bound)
                ):
                    self.value_of(to[1], self.register(name))
                self.bound[name] = None
                return name
        return None

    def _look_up(self, lookup: Lookup) -> None:
        own, is_bound = self.register(lookup.variable), lookup.variable in self.bound
        found, first = self.register() if is_bound else own, self.trie(lookup.relation)
        self.probe(Operation.LOOK_UP, first, lookup.arguments, found, self.register(lookup.default))
        if is_bound:
            self.code.append(Instruction(Operation.EQUAL, 0, found, own))

    def needed_early(self) -> set[str]:
        """The variables that decide what matches. The others are computed only for a match."""
        uses = Counter(name for condition in self.pending for name in variables_of([condition]))
        names = {name for match in self.query.matches for name in match.variables}
        return names | {name for name, count in uses.items() if count > 1}

    def take_code(self) -> tuple[int, int]:
        code, self.code = self.code, []
        return self.add_all(code), len(code)

    def finish(self, **fields: int) -> tuple[plan.Join, list[int], list[Array]]:
        """Returns the header, the lists and the held arrays of a `Prepared`."""
        assert not self.pending
        outputs, weight = list(map(self.register, self.query.outputs)), self.query.weight
        header = plan.Join(
            symbols=self.bench.values.first_symbol,
            constant_count=self.bench.values.constant_count,
            outputs=self.add(outputs),
            weight=outputs[-1] if weight else 0,
            weight_site=len(self.bench.sites) if weight else 0,
            registers=self.add(self._first_values),
            register_count=len(self._first_values),
            columns=self.add_all(self._columns),
            column_count=len(self._columns),
            **fields,
        )
        self.bench.sites += [weight] if weight else []
        return header._replace(words=len(header) + len(self._lists)), self._lists, self.held


def _computes(condition: Condition) -> bool:
    return any(isinstance(term, Computation) for term in condition)


def witness_step(query: Query, steps: Sequence[Sequence[str]]) -> int:
    """Returns the first step from which on no output or counted term depends on what is bound."""
    wanted = variables_in((*query.outputs, *query.counted))
    counts = range(1, len(steps))
    enough = (n for n in counts if wanted <= query.implied_by(itertools.chain(*steps[:n])))
    return next(enough, len(steps))


def starts_of(keys: NDArray[Any], count: int) -> NDArray[np.int64]:
    """Where each of `count` keys starts among these sorted ones. The host needs no order."""
    if on_gpu(keys):  # a histogram would take an atomic for each key
        return np.searchsorted(keys, np.arange(count + 1, like=keys))
    return running_totals(np.bincount(keys, minlength=count))


def running_totals(amounts: NDArray[Any]) -> NDArray[Any]:
    """The sum of those before each amount, and then the sum of all."""
    totals = np.zeros(len(amounts) + 1, amounts.dtype, like=amounts)
    np.cumsum(amounts, out=totals[1:])
    return totals
