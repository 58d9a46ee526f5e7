"""Seeded random queries of the shapes that shortcuts take, and of shapes that they must leave.

The domains are small and differ by side, so that blanks often run out of values, or of number.
"""

import itertools
import random
import re
from decimal import Decimal

from .sql_oracle import ABSENT, BLANK, Case, Column, Table, days, filling_count

MOST_FILLINGS = 64
_KEYS = [
    [Column("integer", values, how) for values, how in some]
    for some in (
        [([1, 2], "range"), ([1, 2, 3], "range"), ([2, 3], "range"), ([3, 4], "range")],
        [([1, 2], "list"), ([1, 3], "list"), ([2, 3, 4], "list"), ([1, 2], "range"), ([2], "list")],
    )
] + [
    [Column("text", [*"pqr"], "open"), Column("text", ["p", "q"]), Column("text", ["q", "r"])],
    [Column("date", days(first, 2), "range") for first in ("2026-01-30", "2026-01-31")],
]
_AMOUNTS = [
    Column("integer", [0, 1, 2], "range"),
    Column("integer", [-1, 0, 1], "range"),
    Column("integer", [1, 2], "range"),
    Column("integer", [0, 1]),
    Column("integer", [-2, 0, 3]),
    Column("decimal", [Decimal("0.5"), Decimal("2.25")]),
]
_ENDS = ["", "min", "max", "min max"]
_BIT, _ID = Column("integer", [1, 2], "range"), Column("integer", [1, 2, 3, 4, 5], "open")


def _tables(rng, script):
    keys, tables = rng.choice(_KEYS), {}
    filled = [value for column in keys for value in column.values]
    for name in "ab":
        columns = {"id": _ID, "g": _BIT, "j": _BIT, "k": rng.choice(keys)}
        columns |= {"x": rng.choice(_AMOUNTS), "y": rng.choice(_AMOUNTS)}
        rows = [
            {header: rng.choice(column.values) for header, column in columns.items()}
            | {"id": number, "k": rng.choice(rng.choice([filled, columns["k"].values]))}
            for number in range(1, rng.choice([3, 4, 5, 6]))
        ]
        tables[name] = Table(columns, rows, key=rng.choice(["id", None]))
    read = re.findall(r"\b([ab])\.([jkxy])\b", script) or [("a", "x")]
    read += itertools.product(re.findall(r"\b([ab]) c\b", script), re.findall(r"c\.([xy])", script))
    read += [cell for cell in read if cell[1] == "k"] * 2
    has_absent, has_uncertain = rng.random() < 0.3, rng.random() < 0.4
    for _ in range(rng.randint(1, 8)):
        name, header = rng.choice(read)
        table, position = tables[name], rng.randrange(len(tables[name].rows))
        row, before = table.rows[position], table.rows[position][header]
        if has_absent and rng.random() < 0.3:
            row[header] = ABSENT
        elif has_uncertain and rng.random() < 0.4 and 2 * filling_count(tables) <= MOST_FILLINGS:
            table.uncertain.add(position)
        else:
            row[header] = BLANK
            row[header] = BLANK if filling_count(tables) <= MOST_FILLINGS else before
    return tables


def _test(rng, table):
    return rng.choice(
        ["@.x > 0", "@.x between 1 and 2", "@.x != 1", "not (@.x < 1 or @.j = 1)", "@.g = 1"]
    ).replace("@", table)


def _maybe(rng, text, chance=0.3):
    return text if rng.random() < chance else ""


def _shown(rng):
    return rng.choice(["a.id", "a.g", "a.g", "a.g", "1", "a.id, «a.k»", "«a.k»", "a.g, «a.x»"])


def _tie(rng):
    more = ["", "", "", " and a.j = b.j", " and a.g = b.g", " and b.id < a.id", " and a.g = 1"]
    return "b.k = a.k" + rng.choice(more) + _maybe(rng, f" and {_test(rng, 'b')}")


def _match(rng):
    apart = rng.choice([" and c.id != a.id", " and c.g < a.g", ""])
    inner = _maybe(rng, f" where {_test(rng, 'b')}")
    return rng.choice(["", "not "]) + rng.choice(
        [
            f"exists (from b where {_tie(rng)})",
            f"exists (from a c where c.k = a.k{apart})",
            f"exists (from b where {_tie(rng)})",
            f"(a.k in (select {_maybe(rng, 'distinct ')}b.k from b{inner}))",
        ]
    )


def _matches(rng):
    match, shown, own = _match(rng), _shown(rng), _test(rng, "a")
    word = rng.choice(["except", "intersect"])
    return rng.choice(
        [
            *[f"select {shown} from a where {match}{_maybe(rng, f' and {own}', 0.4)}"] * 4,
            f"select distinct {shown} from a where {match} or {own}",
            f"select {shown}, {match} as found from a",
            f"select {shown} from a left join b on {_tie(rng)} where b.id is null",
            f"select a.g from a where {match} union select b.id from b where b.g = 1",
            f"select a.g from a where {match} and {_match(rng)}",
            f"select c.g from a join a c on a.g = c.id where {match}",
            f"select count(*) from a where {match}",
            f"select a.g from a where a.id < 4 {word} select b.j from b",
            f"select a.g, a.id from a {word} select b.g, b.j from b",
        ]
    )


def _joins(rng):
    shown = rng.choice([_shown(rng), "b.g", "a.id, b.g", "a.g, b.g", "a.g, b.id, «b.k»"])
    where = _maybe(rng, f" where {_test(rng, rng.choice('ab'))}")
    return rng.choice(
        [
            *[f"select {shown} from a join b on {_tie(rng)}{where}"] * 3,
            f"select {shown} from a left join b on {_tie(rng)}{where}",
            f"select a.id, c.g from a, b, a c where {_tie(rng)} and c.id = b.g",
        ]
    )


def _total(rng):
    function = rng.choice(["sum", "sum", "avg", "min", "max"])
    argument = rng.choice(
        ["a.y"] * 6
        + [
            "a.id",
            "2 * a.y - a.g",
            "a.x * a.y",
            "a.y - a.y",
            "case when a.j = 1 then a.y else 1 end",
        ]
    )
    return rng.choice(
        [
            *[f"{function}({argument})"] * 4,
            f"{function}({argument}) filter ({_test(rng, 'a')})",
            f"count(*) filter ({_test(rng, 'a')})",
            rng.choice(["count(*)", "count(a.y)", "count(distinct a.y)"]),
        ]
    )


def _totals(rng):
    def test():
        relation = rng.choice(["<", "<=", ">", ">="] * 2 + ["=", "!="])
        return f"{_total(rng)} {relation} {rng.choice([0, 1, 1, 2, 3, 1.5, 'count(*)'])}"

    having = rng.choice([test(), test(), test(), test(), f"not {test()}", f"{test()} or {test()}"])
    source = rng.choice([*"aaaaaa", "a join b on b.id = a.g", "a join b on b.g = a.g"])
    source += _maybe(rng, f" where {_test(rng, 'a')}", 0.4)
    function, more = rng.choice(["sum", "min", "max"]), rng.choice(["sum", "avg", "min", "max"])
    second = f"{rng.choice(['and', 'or', 'and not'])} {more}(a.y) {rng.choice('<>')} 1.5"
    return rng.choice(
        [
            *[f"select a.g from {source} group by a.g having {having}"] * 4,
            f"select 1 from {source} having {having}",
            *[f"select a.g from a group by a.g having {function}(a.y) >= 1 {second}"] * 2,
            f"select a.g, «{function}(a.y)» from a group by a.g having {more}(a.y) = 2",
            f"select a.g from a where {_test(rng, 'a')} group by a.g having avg(a.y) <= 0.5",
            f"select a.g, count(*) from {source} group by a.g having {having}",
            f"select a.g, «{function}(a.y)» from {source} group by a.g having {function}(a.y) > 1",
            f"select count(*) from (select a.g from {source} group by a.g having {having})",
        ]
    )


def _counts(rng):
    """Several rows that share blanks go into each total."""
    match = rng.choice([_match(rng), f"a.k {rng.choice(['', 'not '])}in (select b.k from b)"])
    source = rng.choice(
        [
            *[f"a where {match}"] * 3,
            f"a join a c on c.g = a.g where {match}",
            f"a {_maybe(rng, 'left ', 0.5)}join b on {_tie(rng)}",
        ]
    )
    having = f"count(*) {rng.choice(['<', '>', '>=', '='])} {rng.randint(1, 3)}"
    key = "b.g" if "join b" in source else "a.g"
    return rng.choice(
        [
            f"select count(*) from {source}",
            f"select {key}, count(*) from {source} group by {key}",
            f"select {key} from {source} group by {key} having {having}",
            f"select 1 from {source} group by {key} having {having}",
            f"select 1 from {source} having {having}",
        ]
    )


def _group_keys(rng):
    keys = rng.choice(["a.k", "a.k", "a.k, a.g", "a.k, a.x"])
    shown = rng.choice(
        [*[keys.replace("a.k", "«group a.k»").replace("a.x", "«group a.x»")] * 5, "1"]
    )
    source = rng.choice([*"aaa", "a join b on b.g = a.g"]) + _maybe(
        rng, f" where {_test(rng, 'a')}"
    )
    having = _maybe(rng, f" having {_total(rng)} {rng.choice(['<', '>=', '='])} 2", 0.6)
    shown += _maybe(rng, ", count(*)", 0.6 if having else 1)
    return f"select {shown} from {source} group by {keys}{having}"


def _distinct(rng):
    count = f"count(distinct a.{rng.choice('kky')})"
    source = "a" + _maybe(rng, f" where {_test(rng, 'a')}", 0.5)
    return rng.choice(
        [
            f"select a.g, {count} from {source} group by a.g",
            f"select {count} from {source}",
            f"select a.g from {source} group by a.g having {count} {rng.choice('<=>')} 2",
        ]
    )


def _own_totals(rng):
    """A row is compared with a total that it may be part of."""
    total = f"{rng.choice(['sum', 'avg', 'avg', 'min', 'max'])}(c.x)"
    table, shown = rng.choice("aaab"), rng.choice(["a.id", "a.id", "a.id, «a.x»", "a.g, «a.j»"])
    rows = rng.choice(["true", "c.g = 1", "c.g = a.g", "c.id != a.id", "c.id <= a.id", "c.j = 1"])
    scalar = f"(select {total} from {table} c where {rows})"
    ours = rng.choice(["a.x", "a.x", "2 * a.x", "a.x + a.y", "a.g"])
    test = f"{ours} {rng.choice(['<', '<=', '>', '>=', '='])} @{_maybe(rng, ' * a.j')}"
    test = rng.choice([test, test, f"not {test}", f"{test} or {_test(rng, 'a')}"])
    test += _maybe(rng, " and @ < 2", 0.15)
    groups = f"(select c.g, {total} as t, count(*) as n from {table} c group by c.g) s"
    return rng.choice(
        [
            *[f"select {shown} from a where {test.replace('@', scalar)}"] * 3,
            f"select a.id, {test.replace('@', scalar)} as holds from a",
            f"select {shown} from a where a.x {_maybe(rng, 'not ')}in {scalar}",
            f"select {shown}, n from a join {groups} on s.g = a.j and ({test.replace('@', 't')})",
            f"select {shown} from (select {total} t from a c), a where {test.replace('@', 't')}",
        ]
    )


def _orders(rng):
    """Blanks of two rows are compared by size."""
    table, shown = rng.choice("aab"), rng.choice(["a.id", "a.id", "a.id, «a.x»", "a.g"])
    ties = [f"a.x {rng.choice(['<', '<=', '>', '>='])} c.{rng.choice('xxy')}"]
    ties += rng.sample(["a.j = c.id", "a.j = c.g", "a.g = c.g", "a.y < c.y", "c.j = 1"], 2)
    tie = " and ".join(ties[: rng.randint(1, 3)]) + _maybe(rng, " and a.k = c.k", 0.2)
    word, every = rng.choice(["exists", "not exists"]), rng.choice([">= all", "< all", "> any"])
    return rng.choice(
        [
            f"select {shown}{_maybe(rng, ', c.id as other')} from a join {table} c on {tie}",
            f"select {shown} from a where {word} (from {table} c where {tie})",
            f"select a.id, a.x {every} (select c.x from {table} c where c.g = 1) as holds from a",
        ]
    )


def _nulls(rng):
    """Which of these values are null is not for DuckDB to say, so their oracle is the rules."""
    totals = [f"{rng.choice(['sum', 'avg', 'min', 'max'])}(a.y)" for _ in range(2)]
    shown = ", ".join(rng.sample([*totals, "count(*)", f"{totals[0]} + 1", "sum(a.x)"], 2))
    key, having = rng.choice(["a.g", "a.g", "a.k"]), f" having {_total(rng)} <= 1"
    source = "a" + _maybe(rng, f" where {_test(rng, 'a')}", 0.5)
    value = rng.choice(["a.x + 1", "case when a.g = 1 then a.x else 0 end", "a.x"])
    measure = rng.choice(["lowest", "highest"])
    return rng.choice(
        [
            *[f"select {key}, {shown} from {source} group by {key}{_maybe(rng, having, 0.5)}"] * 4,
            f"select a.g, a.k, {value} from a where {_match(rng)}",
            f"select a.k, {value}, b.y from a {_maybe(rng, 'left ')}join b on {_tie(rng)}",
            f"select a.k from a {rng.choice(['except', 'intersect'])} select b.k from b",
            f"select a.id, known({_match(rng)}), possible(a.x > 0) from a",
            f"select {measure}(count(*)) from a where {_match(rng)}",
            f"select a.g, {measure}(count(*)) from a where {_match(rng)} group by a.g",
        ]
    )


_ENDLESS = [*[_totals] * 3, _matches, _counts, _own_totals, _orders]
FAMILIES = {
    "matches": _matches,
    "joins": _joins,
    "totals": _totals,
    "counts": _counts,
    "group keys": _group_keys,
    "distinct": _distinct,
    "own totals": _own_totals,
    "orders": _orders,
    "nulls": _nulls,
    "endless": lambda rng: rng.choice(_ENDLESS)(rng),
}
WITHOUT_ORACLE = ("nulls", "endless")
"""The families that are compared with the plain translation, and not with DuckDB."""


class _Endless(Column):
    """`declared` names the ends that its range has. Its numbers may be real."""

    @property
    def setting(self):
        ends = {"min": str(self.values[0]), "max": str(self.values[-1])}
        domain = {end: ends[end] for end in self.declared.split()}
        return {"type": self.type} | ({"domain": domain} if domain else {})


def _make_endless(rng, table):
    for header, column in table.columns.items():
        if header in ("k", "x", "y") and column.type != "text":
            kind = rng.choice([column.type, "decimal"]) if header != "k" else column.type
            table.columns[header] = _Endless(kind, column.values, rng.choice(_ENDS))


def random_case(family, seed):
    """`«a.k»` marks a selected value, which is null where it rests on an unlisted blank."""
    rng = random.Random(f"{family} {seed}")
    script = FAMILIES[family](rng)
    tables = _tables(rng, script)
    for table in tables.values() if family == "endless" else ():
        _make_endless(rng, table)

    def as_published(found):
        value, (name, header) = found[2], re.search(r"([ab])\.(\w)", found[2]).groups()
        if tables[name].columns[header].declared == "list":
            return value
        is_blank = f"{name}.{header}__blank"
        over = "bool_and" if found[1] else "bool_or" if "(" in value else ""
        return f"if({over}({is_blank}), null, {value})"

    return Case(
        tables, re.sub("«(group )?|»", "", script), re.sub("«(group )?(.*?)»", as_published, script)
    )
