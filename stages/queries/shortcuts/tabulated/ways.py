"""Lists for each row the few ways of filling its blanks that a query can tell apart.

Values that pass the same tests form a class, and any one of them stands for it. Where a total is
also a straight line in the blank, it is least and greatest at the ends of a class, and so is a
quotient of two such totals whose divisor is positive. Then each end is a way. It may lie just
outside its class, so a way has one value for the tests and another for the totals.
"""

import itertools
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import date
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ....engine.core.program import Indices
from ....engine.language.sql import expressions as e
from ....engine.language.sql import relations as r
from ....engine.language.sql.expressions import INTEGER, Expression, Field, read
from ....engine.language.sql.walking import with_children
from ...certain.columns import as_relation, exact_column
from ...certain.numbers import is_irrational
from ...certain.running import run
from ...companions import substituted
from ...data import Data
from ...keyed_tables import Cells, KeyedTable
from ...patterns import Pattern, witnesses
from ...reach import uncast
from ...table_columns import TableColumn
from ..domains import EPOCH, Domain, domain_of
from ..trees import Tree, fields_read, require
from .elimination import spread
from .lookups import Lookup, as_lookup

_MOST_WAYS, _WIDEST_RANGE = 2**22, 128
TESTED, WEIGHED = 0, 1


@dataclass
class Reading:
    """How a query reads one column with blanks."""

    tests: list[Expression] = field(default_factory=list)
    """Each compares it with a constant, or is a LIKE."""
    is_weighed: bool = False
    is_whole: bool = False
    """Whether each of its values is a class of its own."""


class Ways(NamedTuple):
    """The ways of a table's rows, for the rows that have a blank or are uncertain."""

    rows: Indices
    """For each way, its row's position."""
    numbers: Indices
    """For each way, which of its row's it is."""
    sizes: Indices
    """For each row of the table, how many it has. To be left out is one, but is not listed."""
    cells: dict[tuple[str, int], Cells]
    """By column, and TESTED or WEIGHED: what each way puts in a blank."""


class Filling:
    """Rewrites values so that they read a way's cells in place of the blanks."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self.readings = defaultdict[TableColumn, Reading](Reading)
        self.lookups: list[Lookup] = []
        self.fields = defaultdict[r.Scan, dict[tuple[str, int], Field]](dict)

    def filled(self, value: Any, is_total: bool = False) -> Any:
        """What is added up may be a straight line in a blank. Other uses list its values."""
        tree = self._tree
        require(not is_irrational(value))
        if tree.is_certain(value):
            return value
        match value:
            case e.Read():
                reading = self._reading(value)
                domain = domain_of(self._column(value))
                if domain.listed is None and is_total:
                    reading.is_weighed = True
                    return self._cell(value, WEIGHED)
                require(domain.listed or domain.size <= _WIDEST_RANGE)
                reading.is_whole = True
                return self._cell(value, TESTED)
            case (
                e.Compare(_, blank, e.Value())
                | e.Compare(_, e.Value(), blank)
                | e.Like(blank)
                | e.IsNull(blank)
            ) if isinstance(blank := uncast(blank), e.Read):
                self._reading(blank).tests.append(value)
                return substituted(value, {blank.field: self._cell(blank, TESTED)})
            case e.Exists() | e.In():
                self.lookups.append(lookup := as_lookup(tree, value))
                return self.filled(lookup.test)
            case e.Case():
                branches = tuple(
                    (self.filled(test), self.filled(result, is_total))
                    for test, result in value.branches
                )
                otherwise = self.filled(value.otherwise, is_total)
                return e.Case(branches, otherwise, type=value.type, place=value.place)
            case e.Compute("+" | "-" | "cast"):
                pass
            case e.Compute("*", (left, right)):
                is_total &= not tree.unknowns(left).keys() & tree.unknowns(right).keys()
            case e.Compute("/", (_, right)):
                is_total &= tree.is_certain(right)
            case _:
                require(not isinstance(value, r.Relation | e.Foreign))
                is_total = False
        return with_children(value, lambda part: self.filled(part, is_total))

    def _column(self, blank: e.Read) -> TableColumn:
        column = self._tree.column(blank)
        require(column)
        assert column
        return column

    def _reading(self, blank: e.Read) -> Reading:
        return self.readings[self._column(blank)]

    def _cell(self, blank: e.Read, use: int) -> Expression:
        fields = self.fields[self._tree.scan_of(blank)]
        own = fields.setdefault((blank.field.name, use), Field(f"c{len(fields)}", blank.type))
        return e.Case(((e.IsNull(blank), read(own)),), blank, type=blank.type, place=blank.place)

    def ways(self, table: KeyedTable) -> Ways:
        data, counts = self._tree.data, np.ones(len(table))
        own = [column for column in table.columns if column in self.readings]
        values = {column.name: _values(column, self.readings[column], data) for column in own}
        blanks = {name: table.is_blank(name).cells.to_numpy() for name in values}
        is_uncertain = table.is_uncertain.cells.to_numpy() if table.has_uncertain_rows else False
        is_touched = np.zeros(len(table), np.bool_) | is_uncertain
        for name, is_blank in blanks.items():
            counts[is_blank] *= len(values[name][TESTED])
            is_touched |= is_blank
        touched = np.flatnonzero(is_touched)
        require(counts[touched].sum() <= _MOST_WAYS)
        at, numbers = spread(counts[touched].astype(np.int64))
        rows, rest, cells = touched[at], numbers, {}
        for name, pair in values.items():
            is_blank = blanks[name][rows]
            rest, chosen = np.divmod(rest, np.where(is_blank, len(pair[TESTED]), 1))
            chosen = pa.array(chosen, mask=~is_blank)
            cells |= {(name, use): pair[use].take(chosen) for use in (TESTED, WEIGHED)}
        return Ways(rows, numbers, counts.astype(np.int64) + is_uncertain, cells)

    def with_ways(self, scan: r.Scan, ways: Ways) -> tuple[r.Relation, Expression]:
        """Returns its rows, each once for each of its ways, and where a way is among `ways`."""
        row, way, fields = Field("row", INTEGER), Field("way", INTEGER), self.fields[scan]
        columns = [ways.rows, np.arange(len(ways.rows)), *(ways.cells[own] for own in fields)]
        every = [row, way, *fields.values()]
        table = pa.table(columns, names=[own.name for own in every])
        given = as_relation(self._tree.data, "ways", table, every)
        is_its = e.Compare("=", self._tree.row_number(scan), read(row))
        return r.Join(scan.fields + given.fields, "left", scan, given, is_its), read(way)


def _values(column: TableColumn, reading: Reading, data: Data) -> tuple[Cells, Cells]:
    """Returns what the ways of one blank put in it, for the tests and for the totals."""
    domain = domain_of(column)
    samples = list(_samples(domain, reading.tests))
    if reading.is_whole and domain.listed is None:
        samples = [domain.low + step for step in range(int(domain.size))]
    require(samples)
    pairs = [(sample, sample) for sample in samples]
    if reading.is_weighed:
        require(None not in (domain.low, domain.high) and domain.kind != "date")
        if domain.kind == "decimal":
            cuts = sorted({domain.low, domain.high, *_constants(reading.tests)})
            cuts = [cut for cut in cuts if domain.low <= cut <= domain.high]
            pairs += [
                (Fraction(sum(ends), 2), end) for ends in itertools.pairwise(cuts) for end in ends
            ]
    if not reading.is_whole:
        classes = defaultdict(list)
        outcomes = _outcomes(_cells([own for own, _ in pairs], domain), column, reading, data)
        for outcome, pair in zip(outcomes, pairs, strict=True):
            classes[outcome].append(pair)
        picks = (min, max) if reading.is_weighed else (min,)
        ends = (pick(own, key=lambda p: p[WEIGHED]) for own in classes.values() for pick in picks)
        pairs = list(dict.fromkeys(ends))
    tested, weighed = (_cells(own, domain) for own in zip(*pairs, strict=True))
    return tested, weighed


def _constants(tests: list[Expression]) -> list[Any]:
    sides = (side for own in tests if isinstance(own, e.Compare) for side in (own.left, own.right))
    found = [side.value for side in sides if isinstance(side, e.Value) and side.value is not None]
    # A moment lies between days that are next to its own, and those are sampled too.
    return [own.toordinal() - EPOCH.toordinal() if isinstance(own, date) else own for own in found]


def _samples(domain: Domain, tests: list[Expression]) -> Any:
    constants = _constants(tests)
    if domain.kind != "text" or domain.listed is not None:
        return domain.samples(constants)
    require(all(own.relation in ("=", "!=") for own in tests if isinstance(own, e.Compare)))
    likes = [own for own in tests if isinstance(own, e.Like)]
    if not likes:
        return domain.samples(constants)
    patterns = [(Pattern(own.pattern, own.escape, own.ignores_case),) for own in likes]
    found = witnesses(patterns, set(constants), are_new=True)
    require(found is not None)
    return [*constants, *(found or {}).values()]


def _cells(values: Any, domain: Domain) -> Cells:
    match domain.kind:
        case "date":
            return pa.array(values, pa.int32()).cast(pa.date32())
        case "boolean":
            return pa.array([text == "true" for text in values])
        case "text":
            return pa.array(values, pa.string())
    cells = exact_column(values)
    require(pa.types.is_integer(cells.type) or pa.types.is_decimal(cells.type))
    return cells


def _outcomes(cells: Cells, column: TableColumn, reading: Reading, data: Data) -> list[Any]:
    """Returns for each cell how the tests come out."""
    if not reading.tests:
        return [()] * len(cells)
    value, position = Field("value", column.type), Field("position", INTEGER)
    table = pa.table({"value": cells, "position": pa.arange(0, len(cells))})
    tests = (substituted(test, {fields_read(test)[0]: read(value)}) for test in reading.tests)
    values = (read(position), *dict.fromkeys(tests))
    fields = tuple(Field(f"c{at}", own.type) for at, own in enumerate(values))
    rows = r.Project(fields, as_relation(data, "values", table, [value, position]), values)
    found = run(rows, data).sort_by("c0")
    return list(zip(*(own.to_pylist() for own in found.columns[1:]), strict=True))
