"""Says what a query must publish, by running it in DuckDB on every filling of small tables."""

import itertools
import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path

import duckdb

from kenflow.flows.runner.chain import run_chain
from kenflow.schemas.settings.solve import SolveSettings
from kenflow.stages.base.context import StageContext
from kenflow.stages.builtin.solve import KIND
from kenflow.stages.tables.stored import in_memory

from .loading import load
from .solving import Listener

BLANK, ABSENT = "<blank>", "<absent>"
_SQL_TYPES = {"integer": "bigint", "decimal": "decimal(9,2)", "date": "date", "text": "varchar"}


@dataclass
class Column:
    """`values` is its domain. That is declared as a list or as a range, or left `open`.

    The values of an open column are some texts that stand for all: the rows and the query may name
    them, and each blank adds one that nothing names.
    """

    type: str
    values: list
    declared: str = "list"

    @property
    def setting(self):
        spelt = [value if isinstance(value, int) else str(value) for value in self.values]
        domains = {"list": list(map(str, spelt)), "range": {"min": spelt[0], "max": spelt[-1]}}
        return {"type": self.type} | (
            {} if self.declared == "open" else {"domain": domains[self.declared]}
        )


@dataclass
class Table:
    """A cell is a value, BLANK or ABSENT. `uncertain` has the positions of the uncertain rows."""

    columns: dict[str, Column]
    rows: list[dict]
    key: str | None = None
    uncertain: set[int] = field(default_factory=set)

    @property
    def csv(self):
        """Its last two columns say which rows are uncertain, and which cells absent."""
        lines = [[*self.columns, "maybe", "lacks"]]
        for position, row in enumerate(self.rows):
            cells = ["" if row[name] in (BLANK, ABSENT) else row[name] for name in self.columns]
            lacks = "".join(f"{name}:" for name in self.columns if row[name] == ABSENT)
            lines.append([*cells, int(position in self.uncertain), f":{lacks}"])
        return "".join(",".join(map(str, line)) + "\n" for line in lines)

    @property
    def settings(self):
        columns = {name: column.setting for name, column in self.columns.items()}
        for name in self.columns:
            if any(row[name] == ABSENT for row in self.rows):
                columns[name]["absent_if"] = f"contains(lacks, ':{name}:')"
        said = {"key": self.key, "uncertain_if": "maybe = 1" if self.uncertain else None}
        return {"columns": columns} | {name: value for name, value in said.items() if value}


def _choices(tables):
    """Returns what each blank, and each uncertain row, can be."""
    blanks = [
        (name, position, header, column)
        for name, table in tables.items()
        for position, row in enumerate(table.rows)
        for header, column in table.columns.items()
        if row[header] == BLANK
    ]
    choices, unnamed = {}, []
    for name, position, header, column in blanks:
        if column.declared == "open":
            unnamed.append(f"unnamed{len(unnamed)}")
        choices[name, position, header] = column.values + unnamed * (column.declared == "open")
    for name, table in tables.items():
        choices |= {(name, position, None): [True, False] for position in table.uncertain}
    return choices


def filling_count(tables):
    return math.prod(map(len, _choices(tables).values()))


def _literal(value):
    if isinstance(value, date):
        return f"date '{value}'"
    return "null" if value == ABSENT else f"'{value}'" if isinstance(value, str) else str(value)


class Fillings:
    """Each table has a second column for each of its own: `age__blank` says that it was blank."""

    def __init__(self, tables):
        choices = _choices(tables)
        ways = [
            dict(zip(choices, way, strict=True)) for way in itertools.product(*choices.values())
        ]
        self.count = len(ways)
        self._connection = duckdb.connect(config={"threads": 1})
        for name, table in tables.items():
            self._create(name, table, ways)

    def _create(self, name, table, ways):
        run = self._connection.execute
        typed = (f"{h} {_SQL_TYPES[c.type]}, {h}__blank boolean" for h, c in table.columns.items())
        run(f"create table all_{name} (filling integer, {', '.join(typed)})")
        rows = [
            f"({number}, "
            + ", ".join(
                f"{_literal(way.get((name, position, h), row[h]))}, {row[h] == BLANK}"
                for h in table.columns
            )
            + ")"
            for number, way in enumerate(ways)
            for position, row in enumerate(table.rows)
            if way.get((name, position, None), True)
        ]
        if rows:
            run(f"insert into all_{name} values {', '.join(rows)}")
        run(
            f"create view {name} as select * exclude filling from all_{name} "
            "where filling = getvariable('filling')"
        )

    def outcomes(self, script):
        """Returns the set of rows that the script's last statement gives, for each filling."""
        views, _, query = script.rpartition(";")
        run = self._connection.execute
        run(f"{views}; select 1")
        return [
            set(map(_plain, run(f"set variable filling = {number}; {query}").fetchall()))
            for number in range(self.count)
        ]


def _plain(row):
    """Numbers of every type are compared at nine places."""
    return tuple(round(float(v), 9) if isinstance(v, float | Decimal) else v for v in row)


def statuses(outcomes):
    counts = Counter(row for outcome in outcomes for row in outcome)
    return {row: "known" if n == len(outcomes) else "possible" for row, n in counts.items()}


_MEASURES = {
    "known": lambda values: all(value is True for value in values),
    "possible": lambda values: any(value is True for value in values),
    "lowest": lambda values: min((v for v in values if v is not None), default=None),
    "highest": lambda values: max((v for v in values if v is not None), default=None),
}


@dataclass
class Case:
    """A query for kenflow, and the same for DuckDB on filled tables.

    With `measures`, our query ends its rows with those functions. DuckDB's leaves them out, and
    `measured` gives the same columns before any filter, and then each function's argument.
    """

    tables: dict[str, Table]
    sql: str
    plain_sql: str
    measures: list[str] = field(default_factory=list)
    measured: str = ""

    def expected(self):
        fillings = Fillings(self.tables)
        found = statuses(fillings.outcomes(self.plain_sql))
        if not self.measures:
            return found
        seen, count = defaultdict(list), len(self.measures)
        for row in set().union(*fillings.outcomes(self.measured)):
            seen[row[:-count]].append(row[-count:])

        def ends(key):
            columns = zip(self.measures, zip(*seen[key], strict=True), strict=True)
            return tuple(_MEASURES[name](values) for name, values in columns)

        return {(*key, *ends(key)): status for key, status in found.items()}

    def published(self, **settings):
        """Loads the tables and solves the query, through the real stages, in the working folder."""
        loaded = {
            name: load(table.csv, path=f"{name}.csv", **table.settings).table
            for name, table in self.tables.items()
        }
        Path("answer.sql").write_text(self.sql)
        facts = {name: name for name in loaded}
        chosen = SolveSettings(uses="solve", program=["answer.sql"], facts=facts, **settings)
        context = StageContext("run", "solve", "cpu", Listener(), run_chain)
        table = in_memory(KIND.run(chosen, loaded, context).tables["answer"])
        rows = [_plain(row) for row in zip(*(c.to_pylist() for c in table.columns), strict=True)]
        found = {row[:-2]: row[-2] for row in rows}
        assert len(found) == len(rows), f"a row is published twice: {rows}"
        return found

    def __str__(self):
        shown = (f"{n}: {t.settings}\n{t.csv}" for n, t in self.tables.items())
        return "\n".join([self.sql, *shown])


def days(first, count):
    return [date.fromisoformat(first) + timedelta(days) for days in range(count)]
