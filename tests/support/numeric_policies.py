"""Makes random tables of numbers and policies over them, with two oracles for the answers.

A policy is built as text for kenflow, and beside that as Python functions. Those run on the numbers
of each filling in turn, or on z3's variables, and use no code of kenflow's.
"""

import itertools
import operator
import random
from collections.abc import Callable
from dataclasses import dataclass, field
from fractions import Fraction
from typing import NamedTuple

import z3

from .deciding import loaded

COLUMNS = "abc"
RELATIONS = {
    **{"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge},
    **{"=": operator.eq, "!=": operator.ne},
}


class Plainly:
    """Logic on Python's own values."""

    all_of, any_of, negation = staticmethod(all), staticmethod(any), staticmethod(operator.not_)
    number = Fraction

    @staticmethod
    def choose(condition, first, second):
        return first if condition else second


class Symbolically:
    """The same on z3's terms."""

    negation, choose = staticmethod(z3.Not), staticmethod(z3.If)

    @staticmethod
    def all_of(parts):
        return z3.And(*parts)

    @staticmethod
    def any_of(parts):
        return z3.Or(*parts)

    @staticmethod
    def number(value):
        return z3.RealVal(Fraction(value))


class Piece(NamedTuple):
    """Some text of a rule, and what it means: a function of the logic and the variables' values."""

    text: str
    meaning: Callable


@dataclass
class Case:
    is_whole: bool
    rows: dict = field(default_factory=dict)
    """For each id, its household and its cells. None is a blank."""
    ranges: dict = field(default_factory=dict)
    rules: list = field(default_factory=list)
    steps: list = field(default_factory=list)
    """Each adds a predicate to a model, where it maps each key to (holds, value) pairs."""
    shown: list = field(default_factory=list)

    @property
    def text(self):
        return "\n".join([*self.rules, *(f"#show {name}/1." for name in self.shown)])

    @property
    def csv(self):
        lines = [
            ",".join(
                [str(id_), str(home), *("" if cell is None else _spelt(cell) for cell in cells)]
            )
            for id_, (home, *cells) in self.rows.items()
        ]
        return "\n".join([f"id,home,{','.join(COLUMNS)}", *lines, ""])

    @property
    def columns(self):
        columns = {}
        for name, ends in self.ranges.items():
            spelt = (end if end is None or self.is_whole else float(end) for end in ends)
            domain = {
                k: end for k, end in zip(("min", "max"), spelt, strict=True) if end is not None
            }
            columns[name] = {"type": "integer" if self.is_whole else "decimal"}
            columns[name] |= {"domain": domain} if domain else {}
        return columns

    def tables(self):
        return {"person": loaded(self.csv, key="id", columns=self.columns)}

    @property
    def blanks(self):
        cells = ((id_, zip(COLUMNS, row[1:], strict=True)) for id_, row in self.rows.items())
        return [(id_, name) for id_, own in cells for name, cell in own if cell is None]

    @property
    def homes(self):
        return sorted({row[0] for row in self.rows.values()})

    def atoms(self, logic, filling):
        model = {name: {} for name in COLUMNS}
        for id_, (_, *cells) in self.rows.items():
            for name, cell in zip(COLUMNS, cells, strict=True):
                model[name][id_] = [
                    (True, filling[id_, name] if cell is None else logic.number(cell))
                ]
        for step in self.steps:
            step(logic, model)
        return {
            f"{name}({key})": logic.any_of([holds for holds, _ in pairs])
            for name in self.shown
            for key, pairs in model[name].items()
        }

    def by_every_filling(self):
        """Returns what is known and what is possible. All ranges must be whole and finite."""
        options = [range(self.ranges[name][0], self.ranges[name][1] + 1) for _, name in self.blanks]
        fillings = (
            zip(self.blanks, map(Fraction, o), strict=True) for o in itertools.product(*options)
        )
        found = [self.atoms(Plainly, dict(filling)) for filling in fillings]
        known = {atom for atom in found[0] if all(atoms[atom] for atoms in found)}
        ever = {atom for atoms in found for atom in atoms if atoms[atom]}
        return sorted(known), sorted(ever - known)

    def by_z3(self):
        """The same, or None if z3 gives up."""
        solver, filling = z3.Solver(), {}
        solver.set(rlimit=2_000_000)
        for id_, name in self.blanks:
            cell = z3.ToReal(z3.Int(f"{name}{id_}")) if self.is_whole else z3.Real(f"{name}{id_}")
            filling[id_, name], (low, high) = cell, self.ranges[name]
            solver.add(
                *[cell >= low] if low is not None else [],
                *[cell <= high] if high is not None else [],
            )
        known, possible = [], []
        for atom, holds in sorted(self.atoms(Symbolically, filling).items()):
            can_hold, can_fail = solver.check(holds), solver.check(z3.Not(holds))
            if z3.unknown in (can_hold, can_fail):
                return None
            if can_hold == z3.sat:
                (possible if can_fail == z3.sat else known).append(atom)
        return known, possible


def _spelt(number):
    return str(number) if Fraction(number).denominator == 1 else str(float(number))


def random_case(seed, is_small):
    """If `is_small`, every blank is one of a few whole numbers."""
    return _Maker(random.Random(seed), is_small).case


class _Maker:
    """Draws one case. Numbers are small, so that values often lie on a boundary."""

    def __init__(self, rng, is_small):
        self.rng, self.case = rng, Case(is_small or rng.random() < 0.25)
        self.is_linear = self.case.is_whole and not is_small  # where z3 would give up too often
        case, unit = self.case, 1 if self.case.is_whole else Fraction(rng.choice([1, 5]), 10)
        self.unit = unit
        for name in COLUMNS:
            low = rng.choice([0, 0, 0, -2, 1]) * unit
            ends = low, low + rng.randint(0, 4) * unit
            case.ranges[name] = tuple(
                end if is_small or rng.random() < 0.6 else None for end in ends
            )
        ids = range(1, rng.randint(2, 4) + 1)
        blanks = rng.sample([(id_, name) for id_ in ids for name in COLUMNS], rng.randint(1, 4))
        for id_ in ids:
            cells = (
                None if (id_, name) in blanks else rng.randint(0, 4) * unit for name in COLUMNS
            )
            case.rows[id_] = (rng.randint(1, 2), *cells)
        self.values, self.flags = list(COLUMNS), []
        ways = [self.value, self.flag, self.flag, self.flag, self.total, self.recursion]
        for number in range(rng.randint(2, 4)):
            rng.choice(ways)(f"p{number}")
        self.flag("last")

    def constant(self):
        value = self.rng.randint(-1, 6) * self.rng.choice([self.unit, self.unit, Fraction(1, 2)])
        return Piece(f"({_spelt(value)})", lambda logic, _: (True, logic.number(value)))

    def term(self, names, depth):
        """Its meaning is whether it is defined, and its value."""
        rng = self.rng
        if not depth or rng.random() < 0.3:
            name = rng.choice(names)
            return Piece(name, lambda _, values: (True, values[name]))
        sign = rng.choice(["+", "+", "-", "-", "*", "/", "@min", "@max", "|"])
        is_fixed = rng.random() < 0.4 or (self.is_linear and sign in "*/")
        left = self.term(names, depth - 1)
        right = self.constant() if is_fixed else self.term(names, depth - 1)

        def meaning(logic, values):
            (has_x, x), (has_y, y) = left.meaning(logic, values), right.meaning(logic, values)
            if sign == "/":
                return logic.all_of([has_x, has_y, y != 0]), x / logic.choose(y != 0, y, 1)
            results = {"+": x + y, "-": x - y, "*": x * y, "|": logic.choose(x < y, y - x, x - y)}
            results |= {"@min": logic.choose(x < y, x, y), "@max": logic.choose(x < y, y, x)}
            return logic.all_of([has_x, has_y]), results[sign]

        forms = {
            "/": "(1.0*{}/{})",
            "|": "(|{} - {}|)",
            "@min": "@min({},{})",
            "@max": "@max({},{})",
        }
        return Piece(forms.get(sign, f"({{}} {sign} {{}})").format(left.text, right.text), meaning)

    def literal(self, names):
        """Its meaning is whether it holds. The values have the model, and the row's id as P."""
        rng, kind = self.rng, self.rng.random()
        if kind < 0.2 and self.flags:
            flag, is_negated = rng.choice(self.flags), rng.random() < 0.6

            def holds(logic, values):
                found = logic.any_of([truth for truth, _ in values["model"][flag][values["P"]]])
                return logic.negation(found) if is_negated else found

            return Piece(f"{'not ' * is_negated}{flag}(P)", holds)
        if kind < 0.35:
            other, term = rng.choice(self.values), self.term(names, rng.randint(0, 1))
            is_negated = rng.random() < 0.5

            def matches(logic, values):
                is_defined, value = term.meaning(logic, values)
                pairs = values["model"][other][values["P"]]
                found = logic.any_of([logic.all_of([truth, v == value]) for truth, v in pairs])
                return logic.all_of([is_defined, logic.negation(found) if is_negated else found])

            return Piece(f"{'not ' * is_negated}{other}(P,{term.text})", matches)
        left, right = self.term(names, 2), rng.choice([self.constant(), self.term(names, 1)])
        relation, is_negated = rng.choice([*RELATIONS, "<=", ">="]), rng.random() < 0.15

        def compares(logic, values):
            (has_x, x), (has_y, y) = left.meaning(logic, values), right.meaning(logic, values)
            found = RELATIONS[relation](x, y)
            return logic.all_of([has_x, has_y, logic.negation(found) if is_negated else found])

        return Piece(f"{'not ' * is_negated}{left.text} {relation} {right.text}", compares)

    def rule(self, name, has_value, literals):
        """Adds a rule about each person, and returns its instances for one of them."""
        read = self.rng.sample(self.values, self.rng.randint(1, 2))
        names = ["X", "Y"][: len(read)]
        tests = [self.literal(names) for _ in range(literals)]
        term = self.term(names, 2 * has_value)
        body = [
            *(f"{p}(P,{x})" for p, x in zip(read, names, strict=True)),
            *(t.text for t in tests),
        ]
        self.case.rules.append(f"{name}(P{f',{term.text}' * has_value}) :- {', '.join(body)}.")

        def instances(logic, model, id_):
            for pairs in itertools.product(*(model[predicate][id_] for predicate in read)):
                values = dict(zip(names, (value for _, value in pairs), strict=True))
                values |= {"model": model, "P": id_}
                is_defined, value = term.meaning(logic, values)
                truths = [
                    *(truth for truth, _ in pairs),
                    *(t.meaning(logic, values) for t in tests),
                ]
                yield logic.all_of([is_defined, *truths]), value

        return instances

    def define(self, name, rules):
        def step(logic, model):
            found = {
                id_: [p for r in rules for p in r(logic, model, id_)] for id_ in self.case.rows
            }
            model[name] = found

        self.case.steps.append(step)

    def value(self, name):
        count = self.rng.choice([1, 1, 2])
        self.define(
            name, [self.rule(name, True, self.rng.randint(count - 1, 1)) for _ in range(count)]
        )
        self.values.append(name)

    def flag(self, name):
        count = self.rng.randint(1, 2)
        self.define(name, [self.rule(name, False, self.rng.randint(1, 3)) for _ in range(count)])
        self.flags.append(name)
        self.case.shown.append(name)

    def total(self, name):
        """A test of an aggregate over each person's household."""
        rng, case = self.rng, self.case
        function = rng.choice(["#sum", "#sum", "#sum", "#sum+", "#count", "#min", "#max"])
        weight, relation, limit = rng.choice(self.values), rng.choice([*RELATIONS]), self.constant()
        test, has_key = rng.choice([None, self.literal(["W"])]), rng.random() < 0.8
        condition = f"home(P,H), {weight}(P,W){f', {test.text}' if test else ''}"
        aggregate = f"{function} {{ W{',P' * has_key} : {condition} }}"
        if function != "#sum+" and rng.random() < 0.4:
            case.rules.append(f"{name}_total(H,S) :- home(_,H), S = {aggregate}.")
            case.rules.append(
                f"{name}(Q) :- home(Q,H), {name}_total(H,S), S {relation} {limit.text}."
            )
        else:
            case.rules.append(f"{name}(Q) :- home(Q,H), {aggregate} {relation} {limit.text}.")

        def holds(logic, model, own):
            tuples = []
            for id_ in (id_ for id_, row in case.rows.items() if row[0] == case.rows[own][0]):
                for truth, value in model[weight][id_]:
                    tests = (
                        [test.meaning(logic, {"W": value, "P": id_, "model": model})]
                        if test
                        else []
                    )
                    tuples.append((logic.all_of([truth, *tests]), value, id_ * has_key))
            yield _compared(logic, function, tuples, relation, limit.meaning(logic, {})[1]), None

        self.define(name, [holds])
        self.flags.append(name)
        case.shown.append(name)

    def recursion(self, name):
        """As in an ownership rule: a person is in, if those who are in weigh enough."""
        rng, case = self.rng, self.case
        weight, relation, limit = rng.choice(COLUMNS), rng.choice([">", ">="]), self.constant()
        links = [pair for pair in itertools.permutations(case.rows, 2) if rng.random() < 0.5]
        if case.ranges[weight][0] is None or case.ranges[weight][0] < 0:
            links = [(owner, owned) for owner, owned in links if owner < owned]  # so, no cycle
        case.rules += [f"{name}_link({owner},{owned})." for owner, owned in [(9, 9), *links]]
        aggregate = f"#sum {{ W,O : {name}_link(O,P), {weight}(O,W), {name}(O) }}"
        case.rules.append(
            f"{name}(1). {name}(P) :- person(P), {aggregate} {relation} {limit.text}."
        )

        def step(logic, model):
            found, least = {id_: id_ == 1 for id_ in case.rows}, limit.meaning(logic, {})[1]
            for _, id_ in itertools.product(case.rows, list(case.rows)[1:]):
                tuples = [
                    (found[o], model[weight][o][0][1], o) for o, owned in links if owned == id_
                ]
                found[id_] = _compared(logic, "#sum", tuples, relation, least)
            model[name] = {id_: [(truth, None)] for id_, truth in found.items()}

        case.steps.append(step)
        self.flags.append(name)
        case.shown.append(name)


def _compared(logic, function, tuples, relation, limit):
    """Whether an aggregate over (holds, weight, key) triples compares so with a limit."""
    total, is_empty = logic.number(0), True
    for at, (holds, weight, key) in enumerate(tuples):
        equal = [logic.all_of([h, w == weight]) for h, w, k in tuples[:at] if k == key]
        is_new = logic.all_of([holds, logic.negation(logic.any_of(equal))])
        if function in ("#min", "#max"):
            is_better = weight < total if function == "#min" else weight > total
            total = logic.choose(
                logic.all_of([holds, logic.any_of([is_empty, is_better])]), weight, total
            )
        else:
            added = {"#count": 1, "#sum": weight, "#sum+": logic.choose(weight > 0, weight, 0)}
            total = total + logic.choose(is_new, added[function], 0)
        is_empty = logic.all_of([is_empty, logic.negation(holds)])
    found = RELATIONS[relation](total, limit)
    if function not in ("#min", "#max"):
        return found
    return logic.choose(is_empty, RELATIONS[relation](1 if function == "#min" else -1, 0), found)
