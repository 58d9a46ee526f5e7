"""Seeded small tables with blanks, and policies over them. `fillings` has their right answers."""

import random
from pathlib import Path

import pyarrow as pa

from kenflow.schemas.settings.tables import LoadSettings
from kenflow.stages.tables.description import Description
from kenflow.stages.tables.preparation import prepare
from kenflow.stages.tables.reading import Reading

from .fillings import Case, Table

# In these, {N} is a column of numbers, {T} one of text, {op} a comparison, {n} a number, {t} a
# text and {p} a predicate of the person that is already defined. Each is drawn anew every time.
ONE_ROW = [
    "{N}(P,X), X {op} {n}",
    "{N}(P,X), {n} {op} X, X {op} {n}",
    "{N}(P,X), not {n} < X < {n}",
    "{N}(P,X), X = {n}..{n}",
    "{N}(P,{n})",
    "not {N}(P,{n})",
    "not {N}(P,_)",
    "{N}(P,X), band(L,H,{t}), L <= X, X < H",
    "{N}(P,X), band(X,_,_)",
    "{N}(P,X), not band(_,X,_)",
    "{N}(P,X), band(L,_,_), X {op} L * 2 - 1",
    "{N}(P,X), band(L,H,_), Y = (L + H) / 2, X {op} Y",
    "{N}(P,X), X {op} Y, 0 < Y < 3",
    "{N}(P,X), {N}(P,Y), X {op} Y",
    "{N}(P,X), {N}(P,Y), X {op} Y + 1",
    "{N}(P,X), {n} {op} X * 2 - 3 {op} 9",
    "{N}(P,X), band(L,_,_), |X - {n}| / 2 {op} L",
    "{N}(P,X), {N}(P,Y), X \\ 3 {op} Y - 2",
    "{N}(P,X), (X,P) {op} ({n},2)",
    "{N}(P,X), X {op} L : band(L,_,_)",
    "{T}(P,{t})",
    "not {T}(P,{t})",
    "{T}(P,W), W != {t}",
    "{T}(P,W), band(_,_,W)",
    "{T}(P,W), {T}(P,V), W = V",
    "{T}(P,W), W < {t}",
    "{T}(P,W), {N}(P,X), band(L,_,W), X {op} L",
    "has(P,{N},X), X {op} {n}",
    "has(P,{T},{t})",
    "has(P,K,X), cap(K,L), X {op} L",
    "has(P,K,X), wish(K,X)",
    "high(P,X), {N}(P,X)",
    "{N}(P,X), not high(P,X)",
    "#count{{K,X : has(P,K,X)}} {op} 3",
    "#count{{X : has(P,_,X)}} {op} 3",
    "#max{{X : high(P,X)}} {op} {n}",
    "{p}(P)",
    "not {p}(P)",
]
ACROSS_ROWS = [
    "{N}(P,X), {N}(Q,Y), P < Q, X {op} Y",
    "{N}(P,X), {N}(1,Y), X {op} Y",
    "{T}(P,W), {T}(Q,W), P != Q",
    "{N}(P,X), not seen(X)",
    "seen(X), X {op} {n}",
    "#count{{X : seen(X)}} {op} 2",
    "#count{{Q : {p}(Q)}} {op} 2",
    "#sum{{X,Q : {N}(Q,X)}} {op} 9",
    "left(X), right(Y), X {op} {n}, Y {op} {n}",
    "link(P,Q), {p}(Q)",
    "reaches(P,1)",
    "not reaches(1,P)",
]
BELIEFS = [
    "&k{{{p}(P)}}",
    "&m{{{p}(P)}}, not &k{{{p}(P)}}",
    "not &m{{{p}(P)}}",
    "&k{{{N}(P,X)}}",
    "&k{{{T}(P,W)}}",
    "&k{{{N}(P,X)}}, X {op} {n}",
    "&m{{{N}(P,X)}}, X {op} {n}",
    "&k{{{N}(P,{n})}}",
    "not &m{{{N}(P,{n})}}",
    "&k{{high(P,_)}}",
    "&k{{high(P,X)}}",
    "&m{{has(P,K,X)}}, not &k{{has(P,K,X)}}",
    "&m{{{N}(P,X)}}, X {op} {n}, not {N}(P,X)",
    "&m{{job(P,W)}}, W != {t}, not job(P,W)",
    "&m{{age(P,X)}}, &m{{age(P,Y)}}, X {op} Y, X > {n}, Y < {n}",
    "&m{{age(P,X)}}, &m{{age(P,Y)}}, age(P,Z), X != Y, Y != Z, X != Z",
    "&m{{job(P,U)}}, &m{{job(P,V)}}, &m{{job(P,W)}}, U != V, V != W, U != W",
]
_DEFINITIONS = {
    "has": "has(P,age,X) :- age(P,X). has(P,pay,X) :- pay(P,X). has(P,job,W) :- job(P,W).",
    "cap": "cap(age,{n}). cap(pay,{n}).",
    "wish": "wish(age,{n}). wish(job,{t}).",
    "high": "high(P,X) :- {N}(P,X), X > {n}.",
    "seen": "seen(X) :- {N}(P,X), P < 3.",
    "left": "left(X); right(X) :- {N}(_,X).",
    "reaches": "reaches(P,Q) :- link(P,Q). reaches(P,R) :- reaches(P,Q), link(Q,R).",
}


class _Draws(dict):
    def __init__(self, rng):
        self.rng, self.defined = rng, ["person"]

    def __missing__(self, kind):
        return self.rng.choice(
            {
                "N": ["age", "age", "pay"],
                "T": ["job", "job", "town"],
                "op": ["<", "<=", ">", ">=", "=", "!="],
                "n": range(7),
                "t": ['"a"', '"b"', '"c"'],
                "p": self.defined,
            }[kind]
        )


def random_case(seed, *, one_row=False, beliefs=True, most_blanks=4):
    """Rules `r0(P)`, `r1(P)`, ... over `person`. kenflow may refuse it, for want of a domain."""
    rng = random.Random(seed)
    draws, bodies = _Draws(rng), ONE_ROW + ([] if one_row else ACROSS_ROWS)
    lower, upper = [], []
    for layer, choices in [(lower, bodies)] + [(upper, BELIEFS)] * (beliefs and rng.random() < 0.7):
        names = list(draws.defined)
        for _ in range(rng.randint(1, 3)):
            name = f"r{len(names) - 1}"
            for _ in range(rng.randint(1, 2)):
                body = rng.choice(choices).format_map(draws)
                extra = rng.choice(["", "", "{p}(P), ", "not {p}(P), "]).format_map(draws)
                layer.append(f"{name}(P) :- person(P), {extra}{body}.")
            names.append(name)
            if layer is lower:
                draws.defined = list(names)
        if layer is lower and rng.random() < 0.3:
            # Evidence, which can leave a blank a single interval.
            lower.append(f":- person(P), P = 1, {rng.choice(ONE_ROW[:20]).format_map(draws)}.")
    text = " ".join(lower + upper)
    lower += [rule.format_map(draws) for name, rule in _DEFINITIONS.items() if f"{name}(" in text]
    tables = {"person": _people(rng, most_blanks), "band": _bands(rng), "link": _links(rng)}
    shown = [f"{name}/1" for name in names[1:]] + ["high/2"] * (rng.random() < 0.1)
    return Case(["\n".join(lower), "\n".join(upper)], tables, shown)


def _people(rng, most_blanks):
    count = rng.randint(1, 4)
    columns = {"id": list(range(1, count + 1))}
    columns |= {name: [rng.randrange(7) for _ in range(count)] for name in ("age", "pay")}
    columns |= {name: [rng.choice("abd") for _ in range(count)] for name in ("job", "town")}
    table = Table(columns, ["id"], {"job", "town"})
    for _ in range(rng.randint(1, most_blanks)):
        name, row = (
            rng.choice(["age", "age", "age", "pay", "job", "job", "town"]),
            rng.randrange(count),
        )
        columns[name][row] = None
        if rng.random() < 0.1:
            table.absent.setdefault(name, set()).add(row)
    for name in ("age", "pay", "job", "town"):
        if rng.random() < 0.35:
            low = rng.randrange(5)
            numbers = rng.choice([range(low, rng.randint(low + 1, 9)), [low, 5, 8]])
            table.domains[name] = rng.sample("abcd", 2) if name in table.texts else numbers
    table.optional = {row for row in range(count) if rng.random() < 0.08}
    return table


def _bands(rng):
    rows = [(low := rng.randrange(5), low + rng.randint(1, 3), rng.choice("abc")) for _ in "12"]
    return Table(
        dict(zip(("low", "high", "name"), map(list, zip(*rows, strict=True)), strict=True)),
        texts={"name"},
    )


def _links(rng):
    ends = {name: [rng.randint(1, 4) for _ in range(3)] for name in ("source", "target")}
    return Table(ends, optional={row for row in range(3) if rng.random() < 0.3})


def load_settings(table):
    """The `key`, `columns` and `uncertain_if` of a `load` stage that means this table."""

    def among(rows):
        return f"row_number() over () in ({', '.join(str(row + 1) for row in rows)})"

    columns = {name: {"type": "text"} if name in table.texts else {} for name in table.columns}
    for name, domain in table.domains.items():
        is_range = isinstance(domain, range)
        columns[name]["domain"] = {"min": domain[0], "max": domain[-1]} if is_range else domain
    for name, rows in table.absent.items():
        columns[name]["absent_if"] = among(rows)
    settings = {"key": table.key, "columns": columns}
    return settings | ({"uncertain_if": among(table.optional)} if table.optional else {})


def loaded(case):
    """The tables as `support.solving.solve` takes them, without those that no rule mentions."""
    tables = {}
    for name, table in case.tables.items():
        if f"{name}(" in case.rules:
            kinds = {c: pa.string() if c in table.texts else pa.int64() for c in table.columns}
            cells = pa.table(table.columns, pa.schema(kinds))
            settings = LoadSettings(uses="load", path=Path(f"{name}.csv"), **load_settings(table))
            reading = Reading(cells, Description(f"{name}.csv"), typed=True)
            tables[name] = prepare(reading, settings, lambda _warning: None)
    return tables
