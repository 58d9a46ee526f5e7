"""Plans a scan, a chain join or a generic join, for join_trie.h and warp_trie.h."""

import itertools
import math

from ....kernels.device.device import address_of, dense
from ....kernels.joins import join_plan as plan
from ....kernels.joins.join_plan import Instruction, Operation
from .evaluation import Evaluation
from .fragment import Interval
from .ordering import Order, choose_order
from .plan_writer import PlanWriter, witness_step
from .prepared import Prepared
from .query import Argument, Match, Query, selected
from .relation import Relation
from .row_set import RowSet


def trie_route(query: Query, delta: Match | None) -> str:
    atoms = [set(match.variables) for match in query.matches if not match.is_guard]
    if len(atoms) < 2:
        return "scan"
    if len(atoms) > 2 or query.is_part or not atoms[0] & atoms[1]:
        return "free_join"
    return "factorized_delta" if delta else "chain"


def prepare_trie_join(
    query: Query, bench: Evaluation, delta: Match | None = None, order: Order | None = None
) -> Prepared:
    """`delta` drives a recursive step. `order` saves choosing one again."""
    order = order or choose_order(query, delta, searched_sets(query, delta) if delta else ())
    driver = order.driver
    writer = _TrieWriter(query, bench, order)
    source = driver.relation if driver else Relation([], 1)
    if isinstance(source, Relation):
        if not source.is_distinct:
            source = source.sorted(bench.reserve)
        columns = list(map(dense, source.cells))
        writer.held += columns
        table = writer.address("table", plan.Table(source.arity, 0).words(source.rows, columns))
    else:
        table = address_of(source.table)
    registers = writer.bind_row(driver.arguments if driver else ())
    steps, opened = [], plan.Step()
    for step in order.steps:
        steps.append(writer.finish_step(opened, step))
        opened = writer.open_step(step) if isinstance(step, str) else writer.open_walk(step)
    steps.append(writer.finish_step(opened, None))

    witness = witness_step(query, order.names)
    if query.counted and not query.weight and witness == len(steps):
        steps = writer.without_counted_descents(steps)
    written = writer.finish(
        steps=writer.add_all(steps),
        step_count=len(steps),
        witness_step=witness,
        source=table,
        source_registers=writer.add(registers),
    )
    varying = [name for step in order.names[:witness] for name in step]
    return Prepared(
        trie_route(query, delta),
        plan.JOIN_TRIES,
        *written,
        source.rows,
        order.work,
        math.inf if query.intervals else math.prod(match.relation.rows for match in query.matches),
        varying,
        is_distinct=set(varying) <= {*query.outputs, *query.counted},
        is_in_order=isinstance(source, Relation) and source.is_sorted,
    )


def searched_sets(query: Query, delta: Match) -> list[Match]:
    """The growing sets with a variable that neither the delta's row nor a fixed neighbour gives.

    Any other is only probed, which many threads can do while it grows.
    """
    bound = query.implied_by(delta.variables)
    near = [match.variables for match in query.fixed if not bound.isdisjoint(match.variables)]
    return [match for match in query.growing if not bound.union(*near).issuperset(match.variables)]


class _TrieWriter(PlanWriter):
    """Writes a step for each variable: the tries that propose its values, and the tests after."""

    def __init__(self, query: Query, bench: Evaluation, order: Order) -> None:
        super().__init__(query, bench, query.conditions)
        self._ends: dict[str, tuple[Interval, int, int]] = {}
        self._limits = order.limits
        self._next_range = plan.Step()
        self._probed = [m for m in query.growing if m is not order.driver and m not in order.steps]
        self._next_column: list[tuple[list[str], int]] = []
        """For each trie, the variables that it has yet to meet, and the column of the first."""
        self._neighbours: set[tuple[int, int]] = set()
        """The registers of each two columns that follow one another in a trie."""
        step = _steps_of_variables(query, order)
        for match in (selected(match) for match in query.fixed if match is not order.driver):
            names = sorted(match.variables, key=step.__getitem__)
            indices = tuple(map(match.arguments.index, names))
            self._next_column.append((names, self.trie(match.fixed.project(indices))))
            self._neighbours |= set(itertools.pairwise(map(self.register, names)))

    def bind_row(self, arguments: tuple[Argument, ...]) -> list[int]:
        registers = []
        for argument in arguments:
            if isinstance(argument, str) and argument not in self.bound:
                self.bound[argument] = None
                registers.append(self.register(argument))
            else:
                registers.append(read := self.register())
                self.code.append(Instruction(Operation.EQUAL, 0, read, self.register(argument)))
        return registers

    def open_walk(self, match: Match) -> plan.Step:
        assert isinstance(match.relation, RowSet)
        key = {at: term for at, term in enumerate(match.arguments) if self.knows([term])}
        return plan.Step(
            proposers=self.add(list(map(self.register, key.values()))),
            variable=self.add(self.bind_row(match.arguments)),
            chains=address_of(match.relation.chains(tuple(key))),
        )

    def open_step(self, name: str) -> plan.Step:
        proposers = []
        for index, (names, column) in enumerate(self._next_column):
            if names[:1] == [name]:
                proposers.append(column)
                self._next_column[index] = names[1:], column + 1
        step = self._next_range._replace(
            variable=self.register(name),
            proposers=self.add(proposers),
            proposer_count=len(proposers),
        )
        if not proposers:
            interval, low, high = self._ends[name]
            self.pending.remove(interval)
            step = step._replace(low=low, high=high)
        self.bound[name] = None
        return step

    def _narrowed(self, name: str) -> plan.Step:
        """Turns `X < name` and `name <= Y + 5` into where the search starts and ends."""
        step = plan.Step()
        for limit in self._limits:
            is_taken = (step.low if limit.is_lower else step.high) != plan.NOTHING
            if limit.variable != name or is_taken or not self.knows([limit.term]):
                continue
            if limit.comparison:
                sides = [side for side in limit.comparison[1:] if isinstance(side, str | int)]
                if not all(map(self.bench.values.are_in_order, map(self.query.ends, sides))):
                    continue
                self.pending.remove(limit.comparison)
            if limit.is_lower:
                step = step._replace(low=self.value_of(limit.term), above_low=limit.is_strict)
            else:
                step = step._replace(high=self.value_of(limit.term), below_high=limit.is_strict)
        return step

    def finish_step(self, step: plan.Step, following: str | Match | None) -> plan.Step:
        """Adds all that can be tested or computed once the step's variable is bound."""
        while True:
            self.apply_tests(computing=False)
            self._descend()
            self.apply_tests(computing=True)
            if not self.assign_one(self.needed_early() if following else None):
                break
        for test in self.pending:
            if isinstance(test, Interval) and test[0] not in self._ends and self.knows(test[1:]):
                self._ends[test.variable] = test, self.value_of(test.low), self.value_of(test.high)
        searched = (names[0] for names, _ in self._next_column if names and names[0] == following)
        self._next_range = next(map(self._narrowed, searched), plan.Step())
        instructions, count = self.take_code()
        return step._replace(instructions=instructions, instruction_count=count)

    def without_counted_descents(self, steps: list[plan.Step]) -> list[plan.Step]:
        """A last step counts its trie's rows, so those that only go on down that trie can go."""
        grouped = set(map(self.register, self.query.outputs))

        def only_proposes(step: plan.Step) -> bool:
            is_plain = step.proposer_count == 1 and not step.instruction_count
            return is_plain and step.variable not in grouped

        while len(steps) > 2 and all(map(only_proposes, steps[-2:])):
            before, last = steps[-2:]
            is_next = (before.variable, last.variable) in self._neighbours
            if not is_next or (last.low, last.high) != (plan.NOTHING, plan.NOTHING):
                break
            steps = steps[:-1]
        return steps

    def _descend(self) -> None:
        for index, (names, column) in enumerate(self._next_column):
            known = len(list(itertools.takewhile(self.bound.__contains__, names)))
            if known:
                self.probe(Operation.HAS, column, names[:known])
                self._next_column[index] = names[known:], column + known
        for match in [match for match in self._probed if self.knows(match.arguments)]:
            self.require(match)
            self._probed.remove(match)


def _steps_of_variables(query: Query, order: Order) -> dict[str, int]:
    """Even numbers for the variables that a step binds, and odd ones for those that then follow."""
    step: dict[str, int] = {}
    for number, names in enumerate(order.names):
        step = dict.fromkeys(names, 2 * number) | step
        step = dict.fromkeys(query.implied_by(step), 2 * number + 1) | step
    return step
