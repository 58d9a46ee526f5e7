"""TPC-H's queries over tables with blanks, beside DuckDB's plain ones. See docs/tpch.md."""

import statistics
import subprocess
import sys
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import sqlglot
from measuring import KENFLOW, report, run_once, side_by_side
from rows import DUCKDB, fresh
from sqlglot import exp

SCALE, BLANK_SHARE, MOST_LISTED = 0.1, 0.02, 150


def is_key(name):
    return name.endswith("key") or name == "l_linenumber"


def write_tables(scale):
    """Writes each table with its blanks. Returns each column's list, or its two ends."""
    generator = Path(sys.executable).with_name("tpchgen-cli")
    subprocess.run([generator, "parquet", "-q", "-s", str(scale), "-o", "whole"], check=True)
    rng, domains = np.random.default_rng(1), {}
    for path in sorted(Path("whole").iterdir()):
        table, columns = pq.read_table(path), {}
        for name, cells in zip(table.column_names, table.columns, strict=True):
            is_text = cells.type in (pa.string(), pa.string_view())
            columns[name] = cells = cells.cast(pa.string()) if is_text else cells
            if is_key(name):
                continue
            if not is_text:
                domains[path.stem, name] = tuple(pc.min_max(cells).as_py().values())
            elif len(texts := cells.unique()) <= MOST_LISTED and not is_free_text(name):
                domains[path.stem, name] = sorted(texts.to_pylist())
            columns[name] = pc.if_else(rng.random(len(cells)) < BLANK_SHARE, None, cells)
        pq.write_table(pa.table(columns), path.name)
    return domains


def is_free_text(name):
    return name.endswith(("comment", "address", "phone", "s_name"))


class Query:
    """One query, with no ORDER BY or LIMIT."""

    def __init__(self, path):
        statements = sqlglot.parse(path.read_text(), "duckdb")
        views = [own for own in statements if isinstance(own, exp.Create)]
        (self.select,) = (own for own in statements if isinstance(own, exp.Select))
        for view in views:
            name, columns = view.this.this.this, view.this.expressions
            self.select.with_(exp.TableAlias(this=name, columns=columns), view.expression, copy=False)
        self.select.set("order", None)
        self.select.set("limit", None)
        self.name, self.plain = path.stem, self.select.sql("duckdb")
        self.tables = {own.name for own in self.select.find_all(exp.Table)}
        self.tables &= {own.stem for own in Path("whole").iterdir()}

    @property
    def with_ends(self):
        selected = []
        for at, own in enumerate(self.select.expressions, 1):
            ends = (f"{end}({own.unalias().sql('duckdb')}) as {end}_{at}" for end in ("lowest", "highest"))
            selected += ends if own.find(exp.AggFunc) else [own]
        return self.select.select(*selected, append=False, dialect="duckdb").sql("duckdb", pretty=True)

    def command(self, domains):
        Path(f"{self.name}.sql").write_text(self.with_ends)
        command = [KENFLOW, "solve", f"{self.name}.sql", "--out", "out"]
        for table in sorted(self.tables):
            command += ["--facts", f"{table}={table}.parquet"]
        for (table, name), domain in domains.items():
            if table in self.tables:
                spelt = ",".join(domain) if isinstance(domain, list) else "{}..{}".format(*domain)
                command += ["--domain", f"{table}.{name}={spelt}"]
        return command
