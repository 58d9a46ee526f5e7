"""Plans a scan, a chain join or a generic join, for kernels/join_trie.h."""

import math

import numpy as np

from ...kernels import join_plan as plan
from ...kernels.device import address_of
from ...kernels.join_plan import Instruction, Operation
from .ordering import Order, choose_order
from .plan_writer import PlanWriter, Prepared, Site, Workbench, follows, witness_step
from .query import Argument, Match, Query, selected
from .relation import Relation
from .row_set import RowSet
from .syntax import Comparison, Interval


def trie_route(query: Query, delta: Match | None) -> str:
    atoms = [set(match.variables) for match in query.matches if not match.is_guard]
    if len(atoms) < 2:
        return "scan"
    if len(atoms) > 2 or query.is_part or not atoms[0] & atoms[1]:
        return "free_join"
    return "factorized_delta" if delta else "chain"


def prepare_trie_join(
    query: Query,
    bench: Workbench,
    delta: Match | None = None,
    counted: tuple[Argument, ...] = (),
    weight: Site | None = None,
) -> Prepared:
    """`delta` drives a recursive step. To an aggregate, matches differ by `counted`."""
    order = choose_order(query, delta, searched_sets(query, delta) if delta else ())
    driver = order.driver
    writer = _TrieWriter(query, bench, order)
    source = driver.relation if driver else Relation([], 1)
    if isinstance(source, Relation):
        if not source.is_distinct:
            source = source.sorted(bench.reserve)
        columns = [bench.device.keep("rows", np.ascontiguousarray(one)) for one in source.columns]
        writer.held += columns
        table = writer.address("table", plan.Table(source.arity, 0).words(source.rows, columns))
    else:
        table = address_of(source.table)
    registers = writer.bind_row(driver.arguments if driver else ())
    steps = [writer.finish_step(plan.Step(), not order.steps)]
    for step in order.steps:
        opened = writer.open_step(step) if isinstance(step, str) else writer.open_walk(step)
        steps.append(writer.finish_step(opened, step is order.steps[-1]))

    names = order.names
    wanted = (*query.outputs, *counted)
    witness = witness_step(query, names, wanted)
    header, lists = writer.header(
        weight,
        steps=writer.add_all(steps),
        step_count=len(steps),
        witness_step=witness,
        source=table,
        source_registers=writer.add(registers),
    )
    varying = [name for step in names[:witness] for name in step]
    return Prepared(
        trie_route(query, delta),
        plan.JOIN_TRIES,
        header,
        lists,
        writer.held,
        source.rows,
        order.work,
        math.inf
        if any(isinstance(one, Interval) for one in query.conditions)
        else math.prod(match.relation.rows for match in query.matches),
        varying,
        is_distinct=set(varying) <= set(wanted),
        is_in_order=isinstance(source, Relation) and source.is_sorted,
    )


def searched_sets(query: Query, delta: Match) -> list[Match]:
    """The growing sets with a variable that neither the delta's row nor a fixed neighbour gives.

    Any other is only probed, which many threads can do while it grows.
    """
    bound = set(delta.variables)
    while new := {name for one in query.conditions if (name := follows(one, bound))} - bound:
        bound |= new
    fixed = (one.variables for one in query.matches if isinstance(one.relation, Relation))
    near = [names for names in fixed if not bound.isdisjoint(names)]
    growing = (one for one in query.matches if isinstance(one.relation, RowSet))
    return [one for one in growing if not bound.union(*near).issuperset(one.variables)]


class _TrieWriter(PlanWriter):
    def __init__(self, query: Query, bench: Workbench, order: Order) -> None:
        super().__init__(query, bench, query.conditions)
        self._ends: dict[int, tuple[int, int]] = {}
        others = [match for match in query.matches if match is not order.driver]
        self._probed = [
            match
            for match in others
            if isinstance(match.relation, RowSet) and match not in order.steps
        ]
        self._next_column: list[tuple[list[str], int]] = []
        """For each trie, the variables that it has yet to meet, and the column of the first."""
        step = _steps_of_variables(query, order)
        for match in others:
            if isinstance(match.relation, Relation):
                match = selected(match, lambda _name: True)
                names = sorted(match.variables, key=step.__getitem__)
                indices = tuple(map(match.arguments.index, names))
                self._next_column.append((names, self.trie(match.fixed.project(indices))))

    def bind_row(self, arguments: tuple[Argument, ...]) -> list[int]:
        registers = []
        for argument in arguments:
            if isinstance(argument, str) and argument not in self.bound:
                self.bound[argument] = None
                registers.append(self.register(argument))
            else:
                registers.append(self.register())
                self.code.append(
                    Instruction(Operation.EQUAL, 0, registers[-1], self.register(argument))
                )
        return registers

    def open_walk(self, match: Match) -> plan.Step:
        assert isinstance(match.relation, RowSet)
        key = {at: one for at, one in enumerate(match.arguments) if self.knows([one])}
        return plan.Step(
            proposers=self.add([self.register(one) for one in key.values()]),
            variable=self.add(self.bind_row(match.arguments)),
            chains=address_of(match.relation.chains(tuple(key))),
        )

    def open_step(self, name: str) -> plan.Step:
        proposers = []
        for index, (names, column) in enumerate(self._next_column):
            if names[:1] == [name]:
                proposers.append(column)
                self._next_column[index] = names[1:], column + 1
        step = plan.Step(self.register(name), self.add(proposers), len(proposers))
        if proposers:
            step = self._with_bounds(step, name)
        else:
            interval = next(
                c for c in self.pending if isinstance(c, Interval) and c.variable == name
            )
            self.pending.remove(interval)
            step = step._replace(low=self._ends[id(interval)][0], high=self._ends[id(interval)][1])
        self.bound[name] = None
        return step

    def _with_bounds(self, step: plan.Step, name: str) -> plan.Step:
        """Turns `X < name` and `name < Y` into where the search starts and ends."""
        in_order = self.bench.values.are_in_order
        for one in list(self.pending) if in_order(self.query.ends(name)) else ():
            if not isinstance(one, Comparison) or one.operation < Operation.LESS:
                continue
            other, strict = (
                one.left if one.right == name else one.right,
                one.operation == Operation.LESS,
            )
            is_ready = isinstance(other, int) or (isinstance(other, str) and other in self.bound)
            if name not in one[1:] or not is_ready or not in_order(self.query.ends(other)):  # pyright: ignore[reportArgumentType]
                continue
            if one.right == name and step.low == plan.NOTHING:
                step = step._replace(low=self.value_of(other), above_low=strict)
            elif one.left == name and step.high == plan.NOTHING:
                step = step._replace(high=self.value_of(other), below_high=strict)
            else:
                continue
            self.pending.remove(one)
        return step

    def finish_step(self, step: plan.Step, is_last: bool) -> plan.Step:
        """Adds all that can be tested or computed once the step's variable is bound."""
        while True:
            self.apply_tests(computing=False)
            self._descend()
            self.apply_tests(computing=True)
            if not self.assign_one(None if is_last else self.needed_early()):
                break
        for one in self.pending:
            if isinstance(one, Interval) and id(one) not in self._ends and self.knows(one[1:]):
                self._ends[id(one)] = self.value_of(one.low), self.value_of(one.high)
        instructions, count = self.take_code()
        return step._replace(instructions=instructions, instruction_count=count)

    def _descend(self) -> None:
        for index, (names, column) in enumerate(self._next_column):
            known = next(
                (at for at, name in enumerate(names) if name not in self.bound), len(names)
            )
            if known:
                self.probe(Operation.HAS, column, names[:known])
                self._next_column[index] = names[known:], column + known
        for match in [one for one in self._probed if self.knows(one.arguments)]:
            self.require(match)
            self._probed.remove(match)


def _steps_of_variables(query: Query, order: Order) -> dict[str, int]:
    """Even numbers for the variables that a step binds, and odd ones for those that then follow."""
    step: dict[str, int] = {}
    for number, names in enumerate(order.names):
        step = dict.fromkeys(names, 2 * number) | step
        known = dict.fromkeys(step)
        while (
            new := {name for one in query.conditions if (name := follows(one, known))}
            - known.keys()
        ):
            step |= dict.fromkeys(new, 2 * number + 1)
            known |= dict.fromkeys(new)
    return step
