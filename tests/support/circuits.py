"""Builds small circuits over synthetic tables, and says by every filling what they mean."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pyarrow as pa

from kenflow.flows.runner.chain import run_chain
from kenflow.kernels.device.selection import Devices
from kenflow.stages.base.context import StageContext
from kenflow.stages.engine.analysis.columns import feeds_of
from kenflow.stages.engine.core.numbers import Range, simplest
from kenflow.stages.engine.rows import circuit as nodes
from kenflow.stages.engine.rows.circuit import FALSE, Cell, Circuit, Sign
from kenflow.stages.engine.rows.lowering import Lowered
from kenflow.stages.engine.rows.policy import Policy, Units
from kenflow.stages.engine.rows.rounds import Label, RowChain
from kenflow.stages.tables.description import Description

from . import row_reference
from .solving import Listener

STATUSES = {(1, 0): "known", (1, 1): "possible", (0, 1): "false", (0, 0): "aside"}
_NEAR = Fraction(1, 10**30)


def table_of(columns, **description):
    """Returns a table with a key `id` before these columns."""
    table = pa.table({"id": range(len(next(iter(columns.values())))), **columns})
    return Description("t.csv", key=["id"], **description).attach(table)


def on_the_host(job, layer):
    context = StageContext("run", "solve", "cpu", Listener(), run_chain)
    return RowChain(context, Devices("cpu", 1)).decide(job, Label("t", layer))


class Bench:
    """A circuit over the table `t`. `slots` has a line of rows for each slot of the units."""

    def __init__(self, table, slots=None, lookups=None):
        self.circuit, self.table = Circuit(), table
        self.columns = {feed.columns[-1].name: feed.columns[-1] for feed in feeds_of({"t": table})}
        self.slots = np.arange(len(table))[None] if slots is None else np.array(slots, np.int64)
        rows = {"t": None if slots is None else self.slots}
        self.units = Units(self.slots.shape[1], (("t", len(self.slots)),), {"t": table}, rows)
        columns = {("t", name): column for name, column in self.columns.items()}
        self.policy = Policy(self.circuit, {}, FALSE, (), columns, lookups or {})

    def cell(self, name, slot=0):
        return self.circuit.add(Cell("t", slot, name))

    def applies(self, cell):
        return self.circuit.add(nodes.Applies(cell))

    def among(self, quantity, *texts):
        return self.circuit.add(nodes.Among(quantity, frozenset(texts)))

    def sign(self, terms, is_strict=False):
        """Takes the factor of each product, and holds where their sum is at least zero."""
        terms = sorted((tuple(sorted(product)), Fraction(n)) for product, n in terms.items() if n)
        last = terms[-1][1]
        polynomial = tuple((product, simplest(factor / last)) for product, factor in terms)
        gate = self.circuit.add(Sign(polynomial, is_strict == (last > 0)))
        return gate if last > 0 else self.circuit.negation(gate)

    def at_least(self, quantity, threshold, is_strict=False):
        return self.sign({(quantity,): 1, (): -Fraction(threshold)}, is_strict)

    def equals(self, quantity, number):
        above = self.at_least(quantity, number, is_strict=True)
        return self.circuit.all_of(self.at_least(quantity, number), self.circuit.negation(above))

    def statuses(self, *gates):
        """Returns, for each gate, its status in each unit."""
        self.lowered = Lowered(self.policy, gates)
        decided = self.lowered.decide(self.lowered.prepare(self.units), on_the_host)
        holds, fails = (row_reference.unpacked(own, self.units.count) for own in decided[:2])
        lines = zip(holds.tolist(), fails.tolist(), strict=True)
        return [[STATUSES[pair] for pair in zip(*line, strict=True)] for line in lines]


class Fillings:
    """Evaluates a bench's circuit exactly. Blanks are read as the general engine reads them.

    A range is tried at and around every threshold, at its ends, and at the lowering's own points.
    """

    def __init__(self, bench, unit):
        self._bench, self._nodes, self._rows = bench, bench.circuit.nodes, bench.slots[:, unit]
        self._outcomes = {}

    def status(self, gate):
        seen = self.outcomes(gate)
        return STATUSES[True in seen, False in seen]

    def outcomes(self, gate):
        if gate not in self._outcomes:
            below = self._bench.circuit.below([gate], through_beliefs=False)
            read = [at for at in below if isinstance(self._nodes[at], Cell | nodes.Exists)]
            seen = self._outcomes[gate] = set()
            for filling in itertools.product(*map(self._choices, read)):
                values = dict(zip(read, filling, strict=True))
                for at in below:
                    if at not in values:
                        values[at] = self._value(self._nodes[at], values)
                seen.add(values[gate])
                if len(seen) == 2:
                    break
        return self._outcomes[gate]

    def _is_idle(self, cell):
        row, absent = self._rows[cell.slot], self._bench.columns[cell.column].absent
        return row < 0 or (absent is not None and absent[row])

    def _choices(self, at):
        node = self._nodes[at]
        row = self._rows[node.slot]
        if isinstance(node, nodes.Exists):
            optional = next(feeds_of({"t": self._bench.table})).optional
            is_optional = row >= 0 and optional is not None and optional[row]
            return [False, True] if is_optional else [bool(row >= 0)]
        column = self._bench.columns[node.column]
        if self._is_idle(node):
            return ["" if column.is_text else 1]
        if (value := column.values[row].as_py()) is not None:
            return [value if column.is_text else column.number_of(value)]
        if isinstance(column.declared, list):
            return column.declared
        if column.is_text:
            tests = (node.texts for node in self._nodes if isinstance(node, nodes.Among))
            held = (own.distinct.to_pylist() for own in self._bench.columns.values() if own.is_text)
            return sorted({"another"}.union(*held, *tests))
        ranges = column.blank_ranges
        return self._numbers(at, column, ranges.distinct[ranges.of_rows[column.blanks[:row].sum()]])

    def _numbers(self, at, column, numbers: Range):
        low, high = numbers[:2]
        marks = {0, *(end for end in (low, high) if end is not None)}
        for node in self._nodes:
            if isinstance(node, Sign) and [term[0] for term in node.polynomial] == [(), (at,)]:
                marks.add(-node.polynomial[0][1])
        step = 1 if column.is_whole else _NEAR
        found = {
            (math.floor(n) if column.is_whole else n) + step * k for n in marks for k in (-1, 0, 1)
        }
        for layer in self._bench.lowered.layers:
            for wanted, variable in zip(layer.inputs, layer.program.variables, strict=True):
                if wanted.node == at:
                    found.update(
                        map(self._bench.lowered.inputs.numbers(at).axis.meaning, variable.points)
                    )
        return [
            n
            for n in sorted(found)
            if (low is None or n > low or (n == low and not numbers.is_low_strict))
            and (high is None or n < high or (n == high and not numbers.is_high_strict))
            and (n.denominator == 1 or not column.is_whole)
        ]

    def _value(self, node, values):
        def total(polynomial):
            return sum(n * math.prod(values[q] for q in product) for product, n in polynomial)

        match node:
            case nodes.Truth(holds):
                return holds
            case nodes.Not(gate):
                return not values[gate]
            case nodes.All(gates) | nodes.Some(gates):
                return (all if isinstance(node, nodes.All) else any)(values[g] for g in gates)
            case Sign(polynomial, is_strict):
                return total(polynomial) > 0 if is_strict else total(polynomial) >= 0
            case nodes.Among(quantity, texts):
                return values[quantity] in texts
            case nodes.SameText(first, second):
                return values[first] == values[second]
            case nodes.Applies(cell):
                return not self._is_idle(self._nodes[cell])
            case nodes.Indicator(gate):
                return int(values[gate])
            case nodes.Believed(modality, gate):
                return (all if modality == "k" else any)(self.outcomes(gate))
        arguments = [Fraction(total(a.top), total(a.bottom) or 1) for a in node.arguments]
        if node.function in ("min", "max"):
            return (min if node.function == "min" else max)(arguments)
        return {"abs": abs, "trunc": math.trunc}[node.function](*arguments)
