"""Seeded random queries over small tables with blanks, absent cells and uncertain rows.

A query is written once for both readers: `⟦ours¦DuckDB's⟧` marks where their texts differ.
"""

import random
import re
from decimal import Decimal

from .sql_oracle import ABSENT, BLANK, Case, Column, Table, days, filling_count

MOST_FILLINGS = 54
COLUMNS = {
    "id": Column("integer", [1, 2, 3, 4], "open"),
    "k": Column("integer", [1, 2, 3]),
    "n": Column("integer", [0, 1, 2], "range"),
    "m": Column("integer", [-1, 0, 1, 2], "range"),
    "price": Column("decimal", [Decimal("0.5"), Decimal("1.0"), Decimal("2.25")]),
    "kind": Column("text", ["ab", "ba", "c"]),
    "city": Column("text", ["ab", "ba", "abba"], "open"),
    "seen": Column("date", days("2026-01-30", 3), "range"),
}
NUMBERS, LISTED = ("k", "n", "m", "price"), ("id", "k", "kind", "price")
RELATIONS = ("=", "!=", "<", "<=", ">", ">=")


def random_tables(rng, script):
    """The unknowns go to columns that the query reads."""
    named = {alias: name for name, alias in re.findall(r"\b([ab]) ([c-z])\b", script)}
    cells = re.findall(rf"\b([{''.join(named)}])\.({'|'.join(list(COLUMNS)[1:])})\b", script)
    read = [(named[alias], header) for alias, header in cells] or [("a", "k")]
    tables = {}
    for name in "ab":
        rows = [
            {header: rng.choice(column.values) for header, column in COLUMNS.items()} | {"id": n}
            for n in range(1, rng.choice([2, 4, 4, 5, 5]))
        ]
        tables[name] = Table(COLUMNS, rows, key=rng.choice(["id", "id", None]))
    for _ in range(rng.choice([0, 3, 4, 5, 6, 7, 8, 9])):
        name, header = rng.choice(read)
        table, position = tables[name], rng.randrange(len(tables[name].rows))
        row, before = table.rows[position], table.rows[position][header]
        if (what := rng.random()) < 0.15:
            row[header] = ABSENT
        elif what < 0.3 and 2 * filling_count(tables) <= MOST_FILLINGS:
            table.uncertain.add(position)
        else:
            row[header] = BLANK
            row[header] = BLANK if filling_count(tables) <= MOST_FILLINGS else before
    return tables


class _Writer:
    """`rows` are the aliases of tables in scope. `outer` are those that a left join may lack."""

    def __init__(self, rng):
        self.rng, self.pick, self.outer = rng, rng.choice, set()
        self.aliases = iter("pqrstuvwxyzcdefghij")

    def number(self, rows, depth=1):
        cell = f"{self.pick(rows)}.{self.pick(NUMBERS)}"
        if not depth or self.rng.random() < 0.55:
            return cell
        other, inner = self.pick([self.number(rows, 0), "1", "2", "0.5"]), self.number(rows, 0)
        return self.pick(
            [
                f"({cell} + {other})",
                f"({cell} - {other})",
                f"({cell} * {other})",
                f"({cell} / ⟦{inner}¦nullif({inner}, 0)⟧)",
                f"abs({cell})",
                f"{self.pick(['least', 'greatest'])}({cell}, {other})",
                f"case when {self.test(rows, 0)} then {cell} else {other} end",
                f"case when {self.test(rows, 0)} then {cell} end",
                self.coalesced(rows) or cell,
            ]
        )

    def coalesced(self, rows):
        if (row := self.pick(rows)) in self.outer:
            return None
        cell = f"{row}.{self.pick(NUMBERS)}"
        return f"coalesce(⟦{cell}¦if({cell}__blank, null, {cell})⟧, 1)"

    def test(self, rows, depth=1):
        row, other, relation = self.pick(rows), self.pick(rows), self.pick(RELATIONS)
        maybe_not, equal = self.pick(["", "not "]), self.pick(["=", "=", "!="])
        cell = f"{row}.{'id' if row in self.outer else self.pick(list(COLUMNS)[1:])}"
        return self.pick(
            [
                lambda: f"{self.number(rows, depth)} {relation} {self.pick([0, 1, 1, 2, 1.5])}",
                lambda: f"{self.number(rows, depth)} {relation} {self.pick([1, 2])}",
                lambda: f"{self.number(rows, 0)} {relation} {self.number(rows, 0)}",
                lambda: f"{self.number(rows, 0)} {maybe_not}between 1 and 2",
                lambda: f"{row}.k {maybe_not}in (1, {self.pick(['3', '2', 'null'])})",
                lambda: f"{row}.kind {self.pick(['=', '!=', '<'])} '{self.pick(['ab', 'ba'])}'",
                lambda: f"{row}.city {equal} {self.pick([repr('ab'), f'{other}.city'])}",
                lambda: f"{row}.{self.pick(['city', 'kind'])} {maybe_not}like '{self.pattern()}'",
                lambda: f"{row}.seen {relation} date '2026-01-31'",
                lambda: f"date '2026-02-01' - {row}.seen {relation} {other}.n",
                lambda: f"{maybe_not}⟦{cell}¦if({cell}__blank, null, {cell})⟧ is null",
            ]
        )()

    def pattern(self):
        """The open column's values, with an unnamed text, match these in all four ways."""
        return self.pick(["ab%", "%ba"])

    def condition(self, rows, depth=2, subqueries=False):
        if subqueries and self.rng.random() < 0.6:
            return self.subquery_test(rows)
        if not depth or self.rng.random() < 0.4:
            return self.test(rows)
        left, right = (self.condition(rows, depth - 1, subqueries) for _ in range(2))
        return f"{self.pick(['', '', 'not '])}({left} {self.pick(['and', 'or'])} {right})"

    def where(self, rows, chance=0.6, depth=1):
        return f" where {self.condition(rows, depth)}" if self.rng.random() < chance else ""

    def table(self):
        alias = next(self.aliases, None) or "o"
        return f"{self.pick('ab')} {alias}", alias

    def matching(self):
        return self.pick(
            [("k", "k"), ("k", "id"), ("id", "k"), ("n", "m"), ("kind", "kind"), ("city", "city")]
        )

    def subquery_test(self, rows):
        (table, row), (left, right), outer = self.table(), self.matching(), self.pick(rows)
        maybe_not, link = self.pick(["", "not "]), f"{row}.{right} = {outer}.{left}"
        more = self.pick(["", f" and {self.test([row, outer], 0)}"])
        return self.pick(
            [
                lambda: f"{maybe_not}exists (select 1 from {table} where {link}{more})",
                lambda: (
                    f"{outer}.{left} {maybe_not}in "
                    f"(select {row}.{right} from {table}{self.where([row], 0.4, 0)})"
                ),
                lambda: (
                    f"{self.number([outer], 0)} {self.pick(RELATIONS)} "
                    f"(select {self.total([row])} from {table}{self.pick(['', f' where {link}'])})"
                ),
            ]
        )()

    def total(self, rows):
        value = self.number(rows, self.pick([0, 0, 1]))
        value = self.number(rows, 0) if "/" in value else value  # DuckDB would add up floats
        calls = ["count(*)", f"count({value})", f"count(distinct {self.pick(rows)}.k)"]
        calls += [f"{name}({value})" for name in ("sum", "sum", "min", "max", "avg")]
        return self.pick(calls)

    def source(self, joins):
        text, row = self.table()
        rows = [row]
        for _ in range(joins):
            (table, row), (left, right) = self.table(), self.matching()
            kind = self.pick(["join", "join", "left join"])
            more = self.pick(["", "", f" and {self.test([row], 0)}"])
            text += f" {kind} {table} on {self.pick(rows)}.{left} = {row}.{right}{more}"
            self.outer |= {row} if kind == "left join" else set()
            rows.append(row)
        return text, rows

    def shown(self, rows):
        row = self.pick(rows)
        hidden = f"{row}.{self.pick(['n', 'city', 'seen'])}"
        return self.pick(
            [
                f"{row}.id",
                f"{row}.id",
                f"{row}.{self.pick(LISTED)}",
                f"⟦{hidden}¦if({hidden}__blank, null, {hidden})⟧",
                f"case when {self.test(rows)} then 'yes' when {self.test(rows, 0)} then 'no' end",
            ]
        )

    def select(self, joins=0, subqueries=False):
        text, rows = self.source(joins)
        shown = [f"{rows[0]}.id"] * (self.rng.random() < 0.7)
        shown += [self.shown(rows) for _ in range(self.rng.randrange(not shown, 3))]
        where = f" where {self.condition(rows, 2 - joins, subqueries)}"
        return f"select {_named(shown)} from {text}{where}"

    def keys(self, rows):
        return self.rng.sample([f"{rows[0]}.k", f"{rows[-1]}.kind"], self.pick([0, 1, 1, 1, 2]))

    def having(self, rows):
        return f" having {self.total(rows)} {self.pick(RELATIONS)} {self.pick([1, 2, 3, 1.5])}"

    def grouped(self):
        text, rows = self.source(self.pick([0, 0, 1]))
        keys = shown = self.keys(rows)
        if self.rng.random() < 0.2:
            keys, shown = [f"{rows[0]}.{self.pick(['n', 'city'])}"], []
        listed = ["count(*)", f"sum({rows[0]}.k)", f"max({rows[-1]}.price)", f"min({rows[0]}.kind)"]
        shown = [*shown, *[self.pick(listed)] * (not shown or self.rng.random() < 0.4)]
        having = self.having(rows) if self.rng.random() < 0.8 else ""
        return f"select {_named(shown)} from {text}{self.where(rows, 0.4)}{_by(keys)}{having}"

    def one_column(self, names):
        text, rows = self.source(0)
        return f"select {rows[0]}.{self.pick(names)} as v from {text}{self.where(rows)}"

    def combined(self):
        word = self.pick(["union", "union all", "except", "intersect"])
        names = self.pick([["k", "id"], ["kind"], ["k", "n"], ["city"]])
        both = f"{self.one_column(names)} {word} {self.one_column(names)}"
        if names[-1] in LISTED and self.rng.random() < 0.6:
            return both
        return f"select count(*) as c from ({both}) both_sides"

    def layered(self):
        text, rows = self.source(self.pick([0, 1]))
        value = self.number(rows)
        value = self.number(rows, 0) if "/" in value else value
        columns = f"{self.pick(['', '', 'distinct '])}{rows[0]}.k as g, {value} as v"
        inner = f"select {columns} from {text}{self.where(rows)}"
        relation = self.pick(RELATIONS)
        outer = self.pick(
            [
                f"select g from inside where v {relation} 1",
                f"select g, count(*) as c from inside where v {relation} 1 group by g",
                f"select g from inside group by g having sum(v) {relation} 2",
                f"select x.g from inside x join inside y on x.v {relation} y.v and x.g < y.g",
            ]
        )
        return self.pick(
            [f"create view inside as {inner}; {outer}", f"with inside as ({inner}) {outer}"]
        )

    def recursive(self):
        (first, start), (second, step) = self.table(), self.table()
        return (
            f"with recursive reached(id) as (select {start}.id from {first} "
            f"where {self.test([start])} union select {step}.k from reached join {second} "
            f"on {step}.id = reached.id{self.where([step], 0.4, 0)}) select id from reached"
        )

    def measured(self):
        """Returns our query, DuckDB's, the measures, and the query for their arguments."""
        text, rows = self.source(self.pick([0, 0, 1]))
        if self.rng.random() < 0.5:
            keys, before, after = [f"{row}.id" for row in rows], text, self.where(rows)
            holds, value = lambda: self.condition(rows, 1), lambda: self.number(rows)
        else:
            keys, after = self.keys(rows), self.pick(["", "", self.having(rows)])
            before = f"{text}{self.where(rows)}{_by(keys)}"
            holds, value = lambda: self.having(rows)[len(" having ") :], lambda: self.total(rows)
        names = self.rng.sample(["known", "possible", "lowest", "highest"], 2)
        arguments = [holds() if name in ("known", "possible") else value() for name in names]
        calls = [f"{name}({x})" for name, x in zip(names, arguments, strict=True)]
        keys = keys or ["1"]
        # The aggregate makes it a query of one group, as the measures do in ours.
        plain = f"select {', '.join(f'c{n}' for n in range(len(keys)))} from "
        plain += f"(select {_named(keys + arguments)} from {before}{after})"
        ours = f"select {_named(keys + calls)} from {before}{after}"
        return ours, plain, names, f"select {_named(keys + arguments)} from {before}"


def _named(values):
    return ", ".join(f"{value} as c{number}" for number, value in enumerate(values))


def _by(keys):
    return f" group by {', '.join(keys)}" if keys else ""


FAMILIES = {
    "rows": _Writer.select,
    "joins": lambda writer: writer.select(joins=writer.pick([1, 1, 2])),
    "subqueries": lambda writer: writer.select(subqueries=True),
    "groups": _Writer.grouped,
    "sets": _Writer.combined,
    "layers": _Writer.layered,
    "recursion": _Writer.recursive,
    "measures": _Writer.measured,
}


def random_case(family, seed):
    rng = random.Random(f"{family} {seed}")
    written = FAMILIES[family](_Writer(rng))
    ours, plain, measures, measured = (
        (written, written, [], "") if family != "measures" else written
    )
    either = re.compile("⟦([^¦]*)¦([^⟧]*)⟧")
    ours, plain, measured = (
        either.sub(r"\1", ours),
        *(either.sub(r"\2", t) for t in (plain, measured)),
    )
    return Case(random_tables(rng, ours), ours, plain, measures, measured)
