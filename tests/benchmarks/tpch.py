"""TPC-H's queries over tables with blanks, beside DuckDB's plain ones. See docs/tpch.md."""

import statistics
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import sqlglot
from measuring import KENFLOW, report, run_once, side_by_side
from rows import duckdb_run, fresh
from sqlglot import exp

SCALE, BLANK_SHARE, MOST_LISTED = 0.1, 0.02, 150
FREE_TEXTS = ("comment", "address", "phone", "s_name")
# Each filling gives every blank the least value of its domain, the greatest, or any.
FILLINGS = ("least", "greatest", "any", "any", "any")


def is_key(name):
    return name.endswith("key") or name == "l_linenumber"


def domain_of(name, cells):
    """Returns a list of values, or two ends, or None for open text."""
    is_text, values = cells.type == pa.string(), cells.unique()
    if (is_text or pa.types.is_integer(cells.type)) and len(values) <= MOST_LISTED:
        return None if name.endswith(FREE_TEXTS) else sorted(values.to_pylist())
    return None if is_text else tuple(pc.min_max(cells).as_py().values())


def write_tables(scale):
    """Writes each table with its blanks. Returns the domains of each one's columns."""
    generator = Path(sys.executable).with_name("tpchgen-cli")
    subprocess.run([generator, "parquet", "-q", "-s", str(scale), "-o", "whole"], check=True)
    rng, domains = np.random.default_rng(1), defaultdict(dict)
    for path in sorted(Path("whole").iterdir()):
        table, columns = pq.read_table(path), {}
        for name, cells in zip(table.column_names, table.columns, strict=True):
            columns[name] = own = cells.cast(pa.string()) if cells.type == "string_view" else cells
            if not is_key(name):
                domains[path.stem][name] = domain_of(name, own)
                columns[name] = pc.if_else(rng.random(len(own)) < BLANK_SHARE, None, own)
        pq.write_table(pa.table(columns), path.name)
    return domains


class Query:
    """One of the queries, with no ORDER BY or LIMIT, and with WITH in place of CREATE VIEW."""

    def __init__(self, path, domains):
        statements = sqlglot.parse(path.read_text(), "duckdb")
        (select,) = (own for own in statements if isinstance(own, exp.Select))
        for view in (own for own in statements if isinstance(own, exp.Create)):
            name = exp.TableAlias(this=view.this.this.this, columns=view.this.expressions)
            select = select.with_(name, view.expression)
        select.set("order", None)
        select.set("limit", None)
        self.name, self.select = path.stem, select
        self.are_totals = [bool(own.find(exp.AggFunc)) for own in select.expressions]
        named = {table.name for table in select.find_all(exp.Table)}
        self.domains = {table: own for table, own in domains.items() if table in named}

    def command(self):
        selected = []
        for at, own in enumerate(self.select.expressions):
            total = own.unalias().sql("duckdb")
            ends = [f"{end}({total}) as {end}_{at + 1}" for end in ("lowest", "highest")]
            selected += ends if self.are_totals[at] else [own]
        query = self.select.select(*selected, append=False, dialect="duckdb")
        Path(f"{self.name}.sql").write_text(query.sql("duckdb", pretty=True))
        command = [KENFLOW, "solve", f"{self.name}.sql", "--out", "out"]
        for table, domains in self.domains.items():
            command += ["--facts", f"{table}={table}.parquet"]
            for name in filter(domains.get, domains):
                between = "," if isinstance(domains[name], list) else ".."
                command += ["--domain", f"{table}.{name}={between.join(map(str, domains[name]))}"]
        return command

    def plain_command(self):
        query = self.select.copy()
        for table in list(query.find_all(exp.Table)):
            if table.name in self.domains:
                table.set("alias", exp.TableAlias(this=exp.to_identifier(table.alias_or_name)))
                table.set("this", exp.Literal.string(f"{table.name}.parquet"))
        return duckdb_run(query.sql("duckdb"))

    def require_agreement(self, outcome):
        """Each of a filling's rows must be published, and each known row must be among them."""
        published = defaultdict(lambda: defaultdict(list))
        for *cells, status, _ in duckdb.sql(f"from 'out/{self.name}.parquet'").fetchall():
            cells, keys, ends = iter(cells), [], []
            for is_total in self.are_totals:
                ends += [(next(cells), next(cells))] if is_total else []
                keys += [] if is_total else [next(cells)]
            nulls = tuple(key is None for key in keys)  # A null stands for a blank.
            published[nulls][*keys,].append({"ends": ends, "is missed": status == "known"})
        for row in outcome:
            keys, totals = (
                [cell for cell, own in zip(row, self.are_totals, strict=True) if own == is_total]
                for is_total in (False, True)
            )
            alike = [
                own
                for nulls, rows in published.items()
                for own in rows.get(tuple(map(lambda k, n: None if n else k, keys, nulls)), ())
                if all(map(lies_within, totals, own["ends"]))
            ]
            if not alike:
                sys.exit(f"{self.name}: a filling gives {row}, which no published row allows.")
            for own in alike:
                own["is missed"] = False
        for keys, rows in (pair for some in published.values() for pair in some.items()):
            if any(own["is missed"] for own in rows):
                sys.exit(f"{self.name}: a filling lacks the known row {keys}.")


def lies_within(total, ends):
    """DuckDB's quotients are floats."""
    if total is None or None in ends:
        return total is None
    margin = 1e-11 * max(abs(float(total)), 1)
    return float(ends[0]) - margin <= float(total) <= float(ends[1]) + margin


def filled(table, domains, filling, rng):
    cells = pq.read_table(f"{table}.parquet")
    for name, domain in domains.items():
        kind = cells[name].type
        values = pa.array(domain, kind) if domain else cells[name].drop_null()
        if filling == "any":
            values = values if isinstance(domain, list) else cells[name].drop_null()
            values = values.take(rng.integers(len(values), size=len(cells)))
        else:
            values = values[0 if filling == "least" else -1]
        position = cells.column_names.index(name)
        cells = cells.set_column(position, name, pc.coalesce(cells[name], values))
    return cells


def check_against_fillings(queries, domains):
    rng = np.random.default_rng(2)
    for filling in FILLINGS:
        with duckdb.connect() as connection:
            for table, own in domains.items():
                connection.from_arrow(filled(table, own, filling, rng)).create(table)
            for query in queries:
                query.require_agreement(connection.sql(query.select.sql("duckdb")).fetchall())


def tpch(options):
    if not options.tpch or not (paths := sorted(options.tpch.glob("*.sql"))):
        print("tpch: not measured, no query texts. Give a folder of them with --tpch FOLDER")
        return
    domains, ratios = write_tables(SCALE), {}
    for query in (Query(path, domains) for path in paths):
        Path(result := f"out/{query.name}.parquet").unlink(missing_ok=True)
        command = fresh(query.command())
        first = run_once(command, statuses=(0, 2))
        if not Path(result).exists():
            print(f"  {query.name}: refused in {first.seconds:.2f} s", flush=True)
            continue
        ours, peer = side_by_side([command, query.plain_command()], options.repeats)
        ratios[query] = ours.seconds / peer.seconds
        print(f"  {query.name}: {ours.seconds:.2f} s beside {peer.seconds:.2f} s", flush=True)
        subprocess.run(["rm", "-rf", "stores"], check=True)
    check_against_fillings(ratios, domains)
    report("TPC-H, queries answered", len(ratios), ">=12", f"of {len(paths)}")
    mean = statistics.geometric_mean(ratios.values())
    report("TPC-H / DuckDB's plain queries, geometric mean", mean, "<=10", f"scale {SCALE}")


BENCHMARKS = [tpch]
