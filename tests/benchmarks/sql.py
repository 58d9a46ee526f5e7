"""Policies in SQL, from Parquet to Parquet, beside the same policy in rules and beside DuckDB."""

import sys
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from joins import RULE_B
from measuring import KENFLOW, side_by_side
from rows import adult_table, compare, duckdb_run, fresh, require_no_row, solve_run, write_copies

from support.outside import ADULT

ROWS = 10**6
RULE_B_IN_SQL = """
select id from people
where case when workclass in ('Federal-gov', 'State-gov', 'Local-gov')
           then education_num >= 13 else hours_per_week >= 40 end
"""
ANTI_JOINS = {
    "NOT EXISTS": "select id from ours where not exists (from theirs where theirs.k = ours.k)",
    "NOT IN": "select id from ours where k not in (select k from theirs)",
}
# What someone who has thought about the blanks would write. Each side has some, so one of theirs
# may equal any key in the domain, and one of ours may equal one of theirs.
EXACT_ANTI_JOIN = """
select id, if(k > {greatest}, 'known', 'possible') as status from 'ours.parquet' ours
where not exists (from 'theirs.parquet' theirs where theirs.k = ours.k)
"""
GREATEST_VALUE = 1000
# For each size of group, a test of each total that many groups pass and many fail.
HAVING = {
    4: ["sum({x}) <= 2000", "avg({x}) <= 500", "min({x}) <= 150", "max({x}) <= 850"],
    1000: ["sum({x}) <= 540000", "avg({x}) <= 540", "min({x}) <= 0", "max({x}) >= 1000"],
}
COUNTS = {4: "count(*) filter ({x} > 500) <= 2", 1000: "count(*) filter ({x} > 500) <= 540"}


def sql_run(query, tables, *more):
    """The result is `out/answer.parquet`. Each table is the Parquet file of its name."""
    Path("answer.sql").write_text(query)
    facts = [word for name in tables for word in ("--facts", f"{name}={name}.parquet")]
    return fresh([KENFLOW, "solve", "answer.sql", *facts, "--out", "out", *more])


def plain_run(query, tables):
    named = ", ".join(f"{name} as not materialized (from '{name}.parquet')" for name in tables)
    return duckdb_run(f"with {named} {query}")


def require_answer(exact):
    ours = "select * exclude (world_view) from 'out/answer.parquet'"
    require_no_row(f"({ours} except all ({exact})) union all (({exact}) except all {ours})")
    if duckdb.sql(f"select count(distinct status) from ({ours})").fetchall() != [(2,)]:
        sys.exit("The answer should have both known and possible rows.")


def sql_rows(options):
    if not ADULT.exists():
        print(f"sql_rows: not measured, UCI Adult is not at {ADULT}")
        return
    for copies, rows in ((31, "1 M"), (307, "10 M")):
        write_copies("people.parquet", adult_table(), copies)
        commands = [
            sql_run(RULE_B_IN_SQL, ["people"], "--key", "people=id"),
            fresh(solve_run(RULE_B, "people.parquet")),
        ]
        ours, peer = side_by_side(commands, options.repeats)
        require_answer("select arg1, status from 'out/qualifies.parquet'")
        compare(f"{rows} rows of Adult, a policy in SQL / in rules", ours, peer, "<=1")


def write_keys(rows):
    """Each side has half of the keys up to twice its rows, in no order, and 1% of them blank."""
    rng = np.random.default_rng(1)
    for name in ("ours", "theirs"):
        keys = pa.array(rng.permutation(2 * rows)[:rows], mask=rng.random(rows) < 0.01)
        pq.write_table(pa.table({"id": np.arange(rows), "k": keys}), f"{name}.parquet")


def sql_anti_joins(options):
    write_keys(ROWS)
    tables, greatest = ["ours", "theirs"], ROWS // 5
    domains = [word for name in tables for word in ("--domain", f"{name}.k=0..{greatest}")]
    for name, query in ANTI_JOINS.items():
        commands = [sql_run(query, tables, *domains), plain_run(ANTI_JOINS["NOT EXISTS"], tables)]
        ours, peer = side_by_side(commands, options.repeats)
        require_answer(EXACT_ANTI_JOIN.format(greatest=greatest))
        compare(f"{name}, 1 M rows a side / DuckDB's NOT EXISTS", ours, peer, "<=5")


def write_members(rows, size):
    """The groups have `size` members on average, in no order. A tenth of the values are blank."""
    rng = np.random.default_rng(1)
    values = pa.array(rng.integers(GREATEST_VALUE + 1, size=rows), mask=rng.random(rows) < 0.1)
    columns = {"id": np.arange(rows), "team": rng.integers(rows // size, size=rows), "x": values}
    pq.write_table(pa.table(columns), "members.parquet")


def sql_groups(options):
    for size, tests in HAVING.items():
        write_members(ROWS, size)
        for test in [*tests, COUNTS[size]]:
            query = f"select team from members group by team having {test.format(x='x')}"
            commands = [
                sql_run(query, ["members"], "--domain", f"members.x=0..{GREATEST_VALUE}"),
                plain_run(query, ["members"]),
            ]
            ours, peer = side_by_side(commands, options.repeats)
            # Each total only rises with a blank, so the domain's ends decide its test.
            ends = [test.format(x=f"coalesce(x, {end})") for end in (0, GREATEST_VALUE)]
            may, must = " or ".join(ends), " and ".join(ends)
            require_answer(
                f"select team, if({must}, 'known', 'possible') from 'members.parquet' "
                f"group by team having {may}"
            )
            total = test.partition("(")[0]
            compare(f"HAVING {total}, 1 M rows in groups of {size} / DuckDB", ours, peer, "<=3")


BENCHMARKS = [sql_rows, sql_anti_joins, sql_groups]
