"""Reads a policy's inputs from the tables of some units."""

from ....kernels.rows.program import Cells
from ...tables.cells import pc
from .bits import bits_of, constant_bits, either
from .cells import Held, Read, UnitCells, positions
from .circuit import Applies, Cell, Exists, Gate, IsBlank, LookedUp, Quantity, SameText, operands_of
from .inputs import Input, Inputs
from .matches import Found, spelt
from .number_variables import ColumnVariable
from .policy import Units


class Reader:
    """Reads the inputs of some units. Each lookup is searched once."""

    def __init__(self, inputs: Inputs, units: Units) -> None:
        self._inputs, self._nodes = inputs, inputs.policy.circuit.nodes
        self._units = UnitCells(units)
        self._found: dict[Gate, Found] = {}

    def found(self, match: Gate) -> Found:
        if match not in self._found:
            self._found[match] = self._inputs.matcher(match).find(self.held, self._units.count)
        return self._found[match]

    def held(self, quantity: Quantity) -> Held:
        """Returns what a `Cell` or a `LookedUp` holds in each unit."""
        node = self._nodes[quantity]
        if isinstance(node, Cell):
            return self._units.held(node)
        assert isinstance(node, LookedUp)
        rows, blank = self.found(node.match)
        idle = rows < 0 if blank is None else (rows < 0) & ~blank
        return Held(self._inputs.argument(node).take(positions(rows)), idle)

    def read(self, wanted: Input) -> Read:
        at, node = wanted.node, self._nodes[wanted.node]
        if wanted.role == "flag":
            return self._flag(at)
        if wanted.role == "text":
            return self._inputs.texts(at).read(self.held(at))
        if isinstance(numbers := self._inputs.numbers(at), ColumnVariable):
            assert isinstance(node, Cell)
            return numbers.read_cell(self._units, node)
        return numbers.read(self.held(at))

    def _flag(self, gate: Gate) -> Read:
        match node := self._nodes[gate]:
            case Exists():
                return Read(self._units.exists(node))
            case Applies(cell) if isinstance(own := self._nodes[cell], Cell):
                return Read(self._units.applies(own))
            case IsBlank(cell):
                blank, count = self.held(cell).blank, self._units.count
                return Read(Cells(constant_bits(False, count) if blank is None else bits_of(blank)))
            case SameText():
                cells = self._same_text(node)
            case _:
                rows, blank = self.found(gate)
                cells = Cells(bits_of(rows >= 0), None if blank is None else bits_of(~blank))
        # The variable was chosen for the blanks that the analysis saw.
        firm = filter(self._inputs.is_firm, operands_of(node))
        return Read(cells, either(*(self.held(quantity).blank for quantity in firm)))

    def _same_text(self, test: SameText) -> Cells:
        """Where the two sides are compared by their classes too, this says only what cells do."""
        sides = list(map(self.held, test))
        equal = pc.equal(*(spelt(side.values, "text") for side in sides))
        same = equal.fill_null(False).to_numpy(zero_copy_only=False)
        blank = either(*(side.blank for side in sides))
        if blank is None or self._inputs.compared(test) is not None:
            return Cells(bits_of(same))
        return Cells(bits_of(same), bits_of(~blank))
