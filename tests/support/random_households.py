"""Makes random policies that decide people and their households, with tables for them.

A *plain* case keeps to what clingo reads and to small domains, so `fillings.py` can answer it.
Any other also has decimals, dates, open domains, shown values and lookups of many rows.
"""

import random
from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path

import pyarrow as pa

from kenflow.schemas.settings.tables import LoadSettings
from kenflow.stages.tables.description import Description
from kenflow.stages.tables.preparation import prepare
from kenflow.stages.tables.reading import Reading

from .fillings import Case, Table
from .random_tables import load_settings

RELATIONS = ["<", "<=", ">", ">=", "=", "!="]
LETTERS = ["a", "b", "c"]


def random_case(seed, is_plain):
    return _Maker(random.Random(seed), is_plain).case()


def loaded(case):
    tables = {}
    for name, table in case.tables.items():
        columns = {
            column: pa.array(cells, pa.string() if column in table.texts else _type_of(column))
            for column, cells in table.columns.items()
        }
        settings = load_settings(table)
        if "w" in columns:
            settings["columns"]["w"]["type"] = "decimal"
        chosen = LoadSettings(uses="load", path=Path(f"{name}.csv"), **settings)
        reading = Reading(pa.table(columns), Description(f"{name}.csv"), typed=True)
        tables[name] = prepare(reading, chosen, lambda _warning: None)
    return tables


def _type_of(column):
    return {"w": pa.decimal128(9, 2), "f": pa.float64(), "d": pa.date32()}.get(column, pa.int64())


class _Maker:
    def __init__(self, rng, is_plain):
        self.rng, self.is_plain = rng, is_plain
        self.has_groups = rng.random() < 0.5
        self.flags = {"P": [], "H": []}
        """The predicates so far that hold of a person, and of a household."""
        self.valued = {"P": ["x", "y"], "H": ["rent"]}
        """Those that give one a whole number."""
        self.layers, self.shown, self.variables = [], [], 0

    def case(self):
        rng = self.rng
        self.layers.append('good("a"). good("c"). step(0,1). step(1,3). step(2,3). step(2,0).')
        for number in range(rng.randint(1, 5)):
            key = "H" if self.has_groups and rng.random() < 0.5 else "P"
            maker = rng.choice([self._flag] * 6 + [self._value] * 3 + [self._recursion])
            maker(f"p{number}", key)
        tables = self._tables()
        used = {name: table for name, table in tables.items() if name != "band" or self._says(name)}
        return Case(self.layers, used, self.shown or ["person/1"])

    def _says(self, name):
        return any(f"{name}(" in layer for layer in self.layers)

    def _tables(self):
        rng, is_plain = self.rng, self.is_plain
        count = rng.randint(1, 4) if is_plain else rng.choice([1, 5, 20, 70, 150])
        homes = range(1, count // 2 + 2)
        share = rng.choice([0, 0.15, 0.15, 0.4])

        def cells(draw, rows=count):
            return [None if row and rng.random() < share else draw() for row in range(rows)]

        columns = {
            "id": rng.sample(range(1, 3 * count + 1), count)
            if rng.random() < 0.3
            else [*range(count)],
            "home": [rng.choice(homes) for _ in range(count)],
            "x": cells(lambda: rng.randint(0, 3)),
            "y": cells(lambda: rng.randint(-1, 4)),
            "t": cells(lambda: rng.choice(LETTERS)),
            "u": cells(lambda: rng.choice(LETTERS)),
        }
        domains = {"x": range(4), "y": rng.choice([range(-1, 3), [0, 2, 4]]), "u": LETTERS}
        if not is_plain:
            columns["w"] = cells(lambda: Decimal(rng.randint(0, 12)) / 4)
            columns["f"] = cells(lambda: rng.choice([0.1, 0.3, 1.5, 2.0, 1 / 3]))
            columns["d"] = cells(lambda: date(2026, 1, 1) + timedelta(rng.randint(0, 6)))
            domains |= {"w": range(3)}
            domains = {name: domain for name, domain in domains.items() if rng.random() < 0.7}
            domains["u"] = LETTERS
        people = Table(columns, ["id"], {"t", "u"}, domains)
        for name in ("x", "t"):
            blanks = [row for row, cell in enumerate(columns[name]) if cell is None]
            if blanks and rng.random() < 0.3:
                people.absent[name] = set(rng.sample(blanks, rng.randint(1, len(blanks))))
        if rng.random() < 0.25:
            people.optional = set(rng.sample(range(count), 1 + count // 5))
        keys = list(range(-2, 3 if is_plain else rng.choice([3, 40, 700])))
        bands = Table({"level": keys, "most": [rng.randint(0, 4) for _ in keys]})
        tables = {"person": people, "band": bands}
        if self.has_groups:
            listed = [home for home in (*homes, 999) if rng.random() < 0.9] or [1]
            rents = {"id": listed, "rent": cells(lambda: rng.randint(0, 3), len(listed))}
            tables["household"] = Table(rents, ["id"], domains={"rent": range(3)})
            if rng.random() < 0.15:
                tables["household"].optional = {0}
        return tables

    def _add(self, rules, name, arity):
        self.layers.append("\n".join(rules))
        if self.rng.random() < (0.8 if arity == 1 else 0.5):
            self.shown.append(f"{name}/{arity}")

    def _flag(self, name, key):
        bodies = [self._body(key) for _ in range(self.rng.randint(1, 3))]
        self._add([f"{name}({key}) :- {body}." for body in bodies], name, 1)
        self.flags[key].append(name)

    def _value(self, name, key):
        rules = []
        for _ in range(self.rng.randint(1, 2)):
            atoms = []
            term = self._term(key, atoms, is_whole=True)
            rules.append(f"{name}({key},{term}) :- {', '.join([self._body(key, 1), *atoms])}.")
        self._add(rules, name, 2)
        self.valued[key].append(name)

    def _recursion(self, name, key):
        start, onward = self._body(key, 1), self._body(key, 1)
        rules = [
            f"{name}({key},0) :- {start}.",
            f"{name}({key},B) :- {name}({key},A), step(A,B), {onward}.",
        ]
        self._add(rules, name, 2)
        self.valued[key].append(name)

    def _fresh(self):
        self.variables += 1
        return f"V{self.variables}"

    def _body(self, key, most=3):
        parts = [self._condition(key) for _ in range(self.rng.randint(1, most))]
        first = "person(P)" if key == "P" else self.rng.choice(["household(H)", "home(_,H)"])
        return ", ".join([first, *parts])

    def _read(self, key, atoms, names):
        atoms.append(f"{self.rng.choice(names)}({key},{(variable := self._fresh())})")
        return variable

    def _term(self, key, atoms, is_whole, depth=0):
        rng = self.rng
        draw = rng.random()
        if draw < 0.15:
            return str(rng.randint(0, 4)) if is_whole else rng.choice(["0.5", "1.25", "0.3", "2.0"])
        if draw < 0.6 + 0.2 * depth:
            is_real = not is_whole and key == "P" and rng.random() < 0.6
            return self._read(key, atoms, ["w", "w", "f"] if is_real else self.valued[key])
        left, right = (self._term(key, atoms, is_whole, depth + 1) for _ in range(2))
        forms = ["({} + {})", "({} - {})", "({} * {})", "(2 * {} - {})", "|{} - {}|"]
        if is_whole:
            forms += ["({} / {})", "({} \\ (1 + |{}|))"]
        else:
            forms += ["(1.0 * {} / {})", "@min({},{})", "@max({},{})", "(@round({},1) + {})"]
            forms += ["(({}) ** 2 + {})", "(@sqrt({}) + {})"] * (rng.random() < 0.3)
        return rng.choice(forms).format(left, right)

    def _comparison(self, key):
        atoms, is_whole = [], self.is_plain or self.rng.random() < 0.5
        left = self._term(key, atoms, is_whole)
        right = (
            self._term(key, atoms, is_whole, 1)
            if self.rng.random() < 0.3
            else self.rng.randint(0, 4)
        )
        return ", ".join([*atoms, f"{left} {self.rng.choice(RELATIONS)} {right}"])

    def _condition(self, key):
        rng = self.rng
        choices = [self._comparison] * 4 + [self._points]
        choices += [self._flag_literal] * 4 * bool(self.flags[key])
        if key == "P":
            choices += [self._text] * 3 + [self._lookup]
            choices += [self._of_household] * self.has_groups + [self._dates] * (not self.is_plain)
        else:
            choices += [self._aggregate] * 5 + [self._of_members] * 2
        return rng.choice(choices)(key)

    def _flag_literal(self, key):
        forms = [
            "{}",
            "{}",
            "not {}",
            "not {}",
            "&k{{{}}}",
            "&m{{{}}}",
            "not &k{{{}}}",
            "not &m{{{}}}",
        ]
        return self.rng.choice(forms).format(f"{self.rng.choice(self.flags[key])}({key})")

    def _text(self, _key):
        rng, text = self.rng, self._fresh()
        column, letter = rng.choice("tu"), rng.choice(LETTERS)
        return rng.choice(
            [
                f'{column}(P,"{letter}")',
                f'not {column}(P,"{letter}")',
                f'{column}(P,{text}), {text} != "{letter}"',
                f"{column}(P,{text}), good({text})",
                f"{column}(P,{text}), not good({text})",
                f"t(P,{text}), u(P,{text})",
                f'&k{{{column}(P,"{letter}")}}',
                f"not {rng.choice('xt')}(P,_)",
            ]
        )

    def _lookup(self, _key):
        atoms = []
        level, most = self._read("P", atoms, ["x", "y"]), self._fresh()
        test = f"{most} {self.rng.choice(RELATIONS)} {self._term('P', atoms, True, 1)}"
        return ", ".join([*atoms, f"{self.rng.choice(['band', 'step'])}({level},{most})", test])

    def _dates(self, _key):
        day, days, relation = self._fresh(), self._fresh(), self.rng.choice(RELATIONS)
        tests = [f"2026-01-05 - {day} {relation} 2", f"{day} {relation} 2026-01-03"]
        tests.append(f"x(P,{days}), {day} + {days} {relation} 2026-01-05")
        return f"d(P,{day}), {self.rng.choice(tests)}"

    def _points(self, key):
        rng = self.rng
        elements = (f"{rng.randint(-1, 3)},{rng.choice('ab')} : {self._plain(key)}" for _ in "123")
        return f"#sum{{ {'; '.join(elements)} }} {rng.choice(RELATIONS)} {rng.randint(0, 3)}"

    def _plain(self, key):
        """A condition that may stand in an aggregate."""
        if self.flags[key] and self.rng.random() < 0.5:
            return f"{self.rng.choice(['', 'not '])}{self.rng.choice(self.flags[key])}({key})"
        atoms = []
        value = self._read(key, atoms, self.valued[key])
        return f"{atoms[0]}, {value} {self.rng.choice(RELATIONS)} {self.rng.randint(0, 3)}"

    def _of_household(self, _key):
        home = self._fresh()
        return f"home(P,{home}), {self._plain('H').replace('(H', f'({home}')}"

    def _member(self):
        member = self._fresh()
        return member, f"home({member},H), {self._plain('P').replace('(P', f'({member}')}"

    def _of_members(self, _key):
        (first, one), (second, other) = self._member(), self._member()
        every = f"x({first},1) : {one}; household(H)"
        return self.rng.choice(
            [one, f"{one}, {other}, {first} {self.rng.choice(['!=', '<'])} {second}", every]
        )

    def _aggregate(self, _key):
        rng, (member, condition), atoms = self.rng, self._member(), []
        function = rng.choice(["#count", "#sum", "#sum", "#sum+", "#min", "#max"])
        names = ["w"] if not self.is_plain and rng.random() < 0.3 else self.valued["P"]
        weight = self._read(member, atoms, names)
        terms = rng.choice([f"{weight},{member}", f"{weight},{member}", weight])
        aggregate = f"{function}{{ {terms} : {condition}, {atoms[0]} }}"
        relation, limit, total = rng.choice(RELATIONS), rng.randint(0, 5), self._fresh()
        return rng.choice(
            [
                f"{aggregate} {relation} {limit}",
                f"not {aggregate} {relation} {limit}",
                f"rent(H,{total}), {aggregate} {relation} {total}",
                f"{total} = {aggregate}, {total} {relation} {limit}",
            ]
        )
