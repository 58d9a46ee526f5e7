"""Holds random lowered circuits, over every kind of column, to the exact meaning of each unit."""

import datetime
import random
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pytest

from kenflow.schemas.errors import InputError
from kenflow.stages.engine.rows.circuit import (
    Amount,
    Believed,
    Call,
    Exists,
    Indicator,
    SameText,
)
from kenflow.stages.tables.description import packed
from support.circuits import Bench, Fillings, table_of
from support.seeds import PROGRAMS, dealt

ROWS = 9
TEXTS = ["a", "b", "c", "true", "false"]
EPOCH = datetime.datetime(1970, 1, 1)
# Each type with the step between its synthetic cells.
NUMBERS = {
    pa.int8(): 1,
    pa.uint64(): 1,
    pa.int64(): 1,
    pa.decimal128(38, 2): Fraction(1, 10),
    pa.decimal128(9, 1): Fraction(1, 2),
    pa.decimal128(38, 20): Fraction(1, 10),
    pa.decimal256(50, 3): Fraction(1, 4),
    pa.float64(): Fraction(1, 10),
    pa.float32(): Fraction(1, 10),
    pa.date32(): 1,
    pa.timestamp("ms"): Fraction(1, 2),
}
SEEDS = dealt(["thresholds", "arithmetic", "extremes"], PROGRAMS // 40)


def decimal(number):
    return Decimal(number.numerator) / number.denominator


def is_moment(kind):
    return pa.types.is_temporal(kind)


def array_of(kind, numbers):
    def cell(number):
        if is_moment(kind):
            moment = EPOCH + datetime.timedelta(float(number))
            return moment.date() if kind == pa.date32() else moment
        if pa.types.is_decimal(kind):
            return decimal(number)
        return float(number) if pa.types.is_floating(kind) else int(number)

    return pa.array([None if number is None else cell(number) for number in numbers], kind)


class Case:
    """A synthetic table with the numbers `x` and `y` and the texts `s` and `u`, and its gates."""

    def __init__(self, seed, family):
        self.random, self.family = random.Random(seed), family
        self.said = {"domains": {}, "absent": {}, "cell_ranges": {}, "ranged_rows": {}}
        self.columns, self.steps, self.base = {}, {}, {}
        for name in "xy":
            self.add_numbers(name)
        for name in "su":
            self.add_texts(name)
        for name in "xs":
            if self.random.random() < 0.3:
                is_blank = self.columns[name].is_null().to_numpy(zero_copy_only=False)
                self.said["absent"][name] = packed(is_blank & self.marks())
        if self.random.random() < 0.3:
            self.said["uncertain"] = packed(self.marks())
        columns = {name: self.chunked(array) for name, array in self.columns.items()}
        self.width = self.random.choice([1, 1, 2])
        rows = self.random.sample([*range(ROWS), -1, -1, -1], 10)
        slots = None if self.width == 1 else np.reshape(rows, (2, -1))
        self.bench = Bench(table_of(columns, **self.said), slots)

    def marks(self):
        return np.array([self.random.random() < 0.4 for _ in range(ROWS)])

    def with_blanks(self, values):
        share = self.random.choice([0, 0.3, 0.3, 0.6])
        return [values[0], *(None if self.random.random() < share else v for v in values[1:])]

    def chunked(self, array):
        shifted = pa.concat_arrays([array[:3], array])[3:]
        return pa.chunked_array(self.random.choice([[array], [shifted], [array[:4], array[4:]]]))

    def add_numbers(self, name):
        pick = self.random
        kind = pick.choice(list(NUMBERS))
        step = self.steps[name] = NUMBERS[kind]
        is_wide = self.family == "extremes" and kind in (pa.int64(), pa.decimal128(38, 2))
        base = self.base[name] = pick.choice([2**53 - 3, 2**60]) if is_wide else 0

        def numbers(low, high):
            return self.with_blanks([base + step * pick.randint(low, high) for _ in range(ROWS)])

        def written(count):
            number = base + step * count
            if is_moment(kind):
                return str(EPOCH + datetime.timedelta(float(number))).removesuffix(" 00:00:00")
            return str(decimal(number))

        self.columns[name] = array_of(kind, numbers(0, 8))
        domain = pick.choice(["open", "low", "range", "list", "seen", "rows"])
        ends = {"low": {"min": written(1)}, "range": {"min": written(1), "max": written(6)}}
        ends |= {"list": [written(n) for n in pick.sample(range(9), 3)], "seen": "seen"}
        if domain == "rows":
            ends["rows"] = {"min_column": f"{name}_low", "max_column": f"{name}_high"}
            for end, counts in (("low", (0, 3)), ("high", (5, 8))):
                alike = [k for k in NUMBERS if is_moment(k) == is_moment(kind)]
                alike = [k for k in alike if k != pa.decimal128(9, 1) or step != Fraction(1, 4)]
                own = kind if base or pick.random() < 0.5 else pick.choice(alike)
                self.columns[f"{name}_{end}"] = array_of(own, numbers(*counts))
        if domain != "open":
            self.said["domains"][name] = ends[domain]
        if domain not in ("list", "seen") and not is_moment(kind) and pick.random() < 0.4:
            self.said["cell_ranges"][name] = [
                (None, written(5), False, True),
                (written(2), None, True, False),
                (written(3), written(4), False, False),
            ]
            blank = self.columns[name].is_null().to_pylist()
            positions = [pick.randint(0, 3) * is_blank for is_blank in blank]
            self.said["ranged_rows"][name] = packed(np.array(positions, np.int32))

    def add_texts(self, name):
        pick = self.random
        if pick.random() < 0.25:
            self.columns[name] = pa.array(
                self.with_blanks([pick.random() < 0.5 for _ in range(ROWS)])
            )
            return
        array = pa.array(self.with_blanks(pick.choices(TEXTS, k=ROWS)))
        self.columns[name] = pick.choice(
            [array, array.dictionary_encode(), array.cast("large_string")]
        )
        if domain := pick.choice([None, "seen", pick.sample(TEXTS, pick.randint(1, 3))]):
            self.said["domains"][name] = domain

    def threshold(self, name):
        step = Fraction(self.steps[name])
        offsets = [0, 0, 0, step / 2]
        if self.family == "extremes":
            offsets += [step / 3, Fraction(1, 10**19), Fraction(-1, 10**19)]
        return self.base[name] + step * self.random.randint(0, 8) + self.random.choice(offsets)

    def test(self):
        pick, bench, circuit = self.random, self.bench, self.bench.circuit
        slot, name = pick.randrange(self.width), pick.choice("xxy")
        kinds = ["threshold", "threshold", "equal", "text", "exists"]
        kind = pick.choice(kinds + ["sum", "sum", "call", "same"] * (self.family != "thresholds"))
        read = [bench.cell(pick.choice("su") if kind == "text" else name, slot)]
        if kind == "exists":
            return circuit.add(Exists("t", slot))
        if kind == "threshold":
            gate = bench.at_least(read[0], self.threshold(name), pick.random() < 0.5)
        elif kind == "equal":
            gate = bench.equals(read[0], self.threshold(name))
        elif kind == "text":
            gate = bench.among(read[0], *pick.sample(TEXTS, pick.randint(1, 3)))
        elif kind == "same":
            read = [bench.cell("s", slot), bench.cell("u", pick.randrange(self.width))]
            gate = circuit.add(SameText(*read))
        else:
            read = [bench.cell("x", slot), bench.cell("y", pick.randrange(self.width))]
            gate = self.computed(kind, *read)
        gate = circuit.negation(gate) if pick.random() < 0.4 else gate
        return circuit.all_of(gate, *map(bench.applies, read))

    def computed(self, kind, x, y):
        pick, bench, circuit = self.random, self.bench, self.bench.circuit
        factors = [1, -1, 2, Fraction(1, 10), Fraction(-1, 3)]
        if kind == "sum":
            counted = circuit.add(Indicator(self.test()))
            products = [(x,), *pick.sample([(y,), (x, y), (y, y), (counted,), (counted, y)], 2)]
            terms = {product: pick.choice(factors) for product in products}
            return bench.sign(terms | {(): pick.choice([0, -1, -self.threshold("x")])})
        first, second = ((((own,), pick.choice(factors)),) for own in (x, y))
        function = pick.choice(["min", "max", "abs", "trunc"])
        if function in ("min", "max"):
            called = circuit.add(Call(function, (Amount(first), Amount(second))))
            return bench.at_least(called, self.threshold("x"), pick.random() < 0.5)
        called = circuit.add(Call(function, (Amount(first, second),)))
        is_defined = circuit.negation(bench.equals(y, 0))
        return circuit.all_of(is_defined, bench.at_least(called, pick.randint(-1, 2)))

    def gate(self, depth):
        pick, circuit = self.random, self.bench.circuit
        if not depth:
            return self.test()
        joined = pick.choice([circuit.all_of, circuit.some_of, circuit.some_of])
        gate = joined(self.gate(depth - 1), self.gate(pick.randrange(depth)))
        gate = circuit.add(Believed(pick.choice("km"), gate)) if pick.random() < 0.15 else gate
        return circuit.negation(gate) if pick.random() < 0.3 else gate


@pytest.mark.parametrize("family", SEEDS)
def test_each_unit_is_decided_as_by_every_filling(family):
    counts = dict.fromkeys(["known", "possible", "false", "aside"], 0)
    for seed in SEEDS[family]:
        case = Case(seed, family)
        try:
            assert [column.blank_ranges for column in case.bench.columns.values()]
        except InputError:
            continue
        gates = [case.gate(2), case.gate(1)]
        for unit, found in enumerate(zip(*case.bench.statuses(*gates), strict=True)):
            counts[found[0]] += 1
            if found[0] != "aside":
                fillings = Fillings(case.bench, unit)
                assert found == tuple(map(fillings.status, gates)), (seed, unit)
    # The extremes are numbers that doubles cannot tell apart, and many of those must be set aside.
    most = {"thresholds": 0, "arithmetic": 0.12, "extremes": 0.5}[family] * sum(counts.values())
    assert counts.pop("aside") <= most, counts
    assert all(counts.values()), counts
