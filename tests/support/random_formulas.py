"""Makes seeded random tests on blanks, and finds their outcomes by trying every filling."""

import itertools
from fractions import Fraction
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from kenflow.stages.engine.core.formulas import (
    AND,
    RELATIONS,
    Blank,
    BlankColumn,
    Formula,
    blanks_in,
)
from kenflow.stages.engine.core.memory import Memory
from kenflow.stages.engine.core.names import Signature
from kenflow.stages.engine.core.numbers import Range, simplest
from kenflow.stages.engine.core.observer import Listener
from kenflow.stages.engine.core.table_facts import Ranges
from kenflow.stages.engine.joins.ground_rules import GroundRules
from kenflow.stages.engine.joins.outcomes import Outcomes
from kenflow.stages.engine.joins.values import Texts, Values
from kenflow.stages.engine.language.places import RuleFile
from kenflow.stages.engine.language.values import filled
from kenflow.stages.tables.description import Description

LINEAR = ["+", "-", "scale", "negate"]
ALGEBRAIC = [*LINEAR, "*", "/", "/.", "\\", "|", "@min", "@max", "@round", "square"]
EVERY = [*ALGEBRAIC, "**", "**.", "@sqrt", "@ln", "@exp", "&", "~"]


def column(name, kind="decimal"):
    return BlankColumn(Signature(name, 2), "people", name, kind, Description("people.csv"))


def blank(name, low=None, high=None, kind="decimal", row=0, **strict):
    return Blank(column(name, kind), row, Range(number(low), number(high), **strict))


def number(value):
    return simplest(Fraction(str(value))) if isinstance(value, float) else value


def formula(sign, *operands):
    """A float stands for the decimal that it spells."""
    return Formula(sign, tuple(map(number, operands)))


def random_number(rng):
    return simplest(Fraction(rng.randint(-6, 6), rng.choice([1, 1, 1, 2, 10])))


def random_quantity(rng, blanks, signs, depth, constant=random_number):
    if not depth or rng.random() < 0.2:
        return rng.choice(blanks)
    sign, left = rng.choice(signs), random_quantity(rng, blanks, signs, depth - 1, constant)
    if sign in ("|", "~", "negate", "@sqrt", "@ln", "@exp"):
        return Formula("-" if sign == "negate" else sign, (left,))
    if sign in ("scale", "square", "@round"):
        right = {"scale": constant(rng), "square": 2, "@round": rng.randint(-1, 1)}[sign]
        return Formula({"scale": "*", "square": "**"}.get(sign, sign), (left, right))
    is_fixed = rng.random() < 0.5
    right = constant(rng) if is_fixed else random_quantity(rng, blanks, signs, depth - 1, constant)
    return Formula(sign, (left, right)[:: rng.choice([1, -1])])


def random_tests(rng, blanks, signs, count, constant=random_number):
    """Some of the tests compare the same quantity, as the bands of a policy do."""
    quantities = [random_quantity(rng, blanks, signs, 2, constant) for _ in range(count)]

    def comparison():
        other = rng.choice(quantities) if rng.random() < 0.25 else constant(rng)
        sides = (rng.choice(quantities), other)[:: rng.choice([1, -1])]
        return Formula(rng.choice([*RELATIONS, "<", "<="]), sides)

    return [
        Formula(AND, (comparison(), comparison())) if rng.random() < 0.2 else comparison()
        for _ in range(count)
    ]


def whole_blanks(rng, count, row=0):
    lows = [rng.randint(-3, 2) for _ in range(count)]
    return [
        blank("xyzuvw"[at], low, low + rng.randint(0, 4), "integer", row)
        for at, low in enumerate(lows)
    ]


def every_filling(blanks):
    values = (range(own.range.low, own.range.high + 1) for own in blanks)
    return (dict(zip(blanks, row, strict=True)) for row in itertools.product(*values))


def outcomes_at(tests, filling):
    return tuple(filled(test, filling) for test in tests)


def enumerated_patterns(tests):
    return {outcomes_at(tests, filling) for filling in every_filling(blanks_in(*tests))}


def real_blanks(rng, count, row=0):
    blanks = []
    for name in "xyzuvw"[:count]:
        low = random_number(rng)
        ends = [rng.choice([end, end, None]) for end in (low, low + rng.randint(1, 9))]
        strict = [end is not None and rng.random() < 0.3 for end in ends]
        blanks.append(Blank(column(name), row, Range(*ends, *strict)))
    return blanks


def kidney(creatinine, age):
    ratio = formula("/.", creatinine, 0.7)
    low = formula("**.", formula("@min", ratio, 1), -0.241)
    high = formula("**.", formula("@max", ratio, 1), -1.2)
    return formula("*", formula("*", formula("*", 142, low), high), formula("**.", 0.9938, age))


def settled(tests):
    """Hands some tests to `Outcomes`, as grounding would, and returns all that comes of them."""
    values, ground, rows = Values({0: Texts.of([])}, {1: Texts.of([])}, []), GroundRules(), []
    columns = {}
    for own in sorted(blanks_in(*tests), key=lambda own: own.row):
        columns.setdefault(own.column, []).append(own)
    for name, blanks in columns.items():
        ranges = Ranges(name, [own.range for own in blanks], np.arange(len(blanks)))
        values.exact.of_blanks(ranges, np.array([own.row for own in blanks]))
    observer = Listener(print, print)
    observer.trace = rows.append
    outcomes = Outcomes(values, ground, observer, Memory(None))
    codes = list(map(values.exact.code, tests))
    atoms = outcomes.atoms(np.array(codes), RuleFile(Path("rules.lp"), "a.").at(0)).tolist()
    found = outcomes.finish(lambda _: None)
    positions = {code: at for at, code in enumerate(found.codes.tolist())}
    return SimpleNamespace(
        tests=found,
        atoms=dict(zip(tests, atoms, strict=True)),
        positions={test: positions[code] for test, code in zip(tests, codes, strict=True)},
        words=ground.words(),
        trace=rows[0],
    )
