"""Policies that compute with blank numbers: a credit rule, a means test and an ownership rule."""

import csv
import gzip
import json
import random
import time
from collections import Counter
from pathlib import Path

import pyarrow.parquet as pq
from measuring import report, run_once, side_by_side
from policies import pipeline

from support.credit import CREDIT, CREDIT_POLICY, OPEN_AMOUNTS, status_by_z3

MEANS_TEST = """
qualifies(H) :- home(_, H), #sum { I,P : home(P, H), income(P, I) } <= 19000.
#show qualifies/1.
"""
OWNERSHIP = """
blocked(C) :- listed(C).
blocked(C) :- holding(_, C), #sum { S,O : share(O, C, S), blocked(O) } >= 50.
#show blocked/1.
"""
Z3_ROWS = 3000


def write(path, header, rows):
    with open(path, "w", newline="") as file:
        csv.writer(file).writerows([header, *rows])


def run_of(name, rules, tables):
    """`tables` has the settings of each `load`, by the name of the predicate that it feeds."""
    Path(f"{name}.lp").write_text(rules)
    stages = {table: {"uses": "load", **settings} for table, settings in tables.items()}
    facts = {table: table for table in tables}
    return pipeline(
        name, stages | {"decide": {"uses": "solve", "program": f"{name}.lp", "facts": facts}}
    )


def statuses(command, table):
    run_id = json.loads(run_once([*command, "--format", "json"]).output)["run_id"]
    rows = pq.read_table(f"store/results/{run_id}/decide/{table}.parquet")
    return dict(zip(rows["arg1"].to_pylist(), rows["status"].to_pylist(), strict=True))


def counted(found):
    counts = Counter(found.values())
    return f"{counts['known']:,} known, {counts['possible']:,} possible"


def compare(work, run, peer, target, more=""):
    detail = f"{run.seconds:.2f} s beside {peer.seconds:.2f} s{more}"
    report(work, run.seconds / peer.seconds, target, detail)


def credit_run(name, path, **greatest):
    columns = {column: {"domain": {"min": 0, **greatest}} for column in OPEN_AMOUNTS}
    return run_of(name, CREDIT_POLICY, {"loan": {"path": path, "key": "id", "columns": columns}})


def credit(options):
    if not CREDIT.exists():
        print(f"credit: not measured, the loan applications are not at {CREDIT}")
        return
    found = statuses(credit_run("credit", str(CREDIT)), "ok")
    is_right = Counter(found.values()) == {"known": 2925, "possible": 290}
    print(f"{'the credit policy':<71} {'met' if is_right else 'MISSED':<7} {counted(found)}")

    rng, originals = random.Random(1), list(csv.DictReader(gzip.open(CREDIT, "rt")))  # noqa: SIM115
    rows = [row | {"id": number} for number, row in enumerate(originals * 100, 1)]
    for row in rows:
        for name in ("amount", "expenses", *OPEN_AMOUNTS):
            row[name] = row[name] and round(int(row[name]) * rng.uniform(0.8, 1.2))
    write("jittered.csv", list(rows[0]), (row.values() for row in rows))
    ranges = {"open": {}, "narrow": {"max": 10**6}, "wide": {"max": 10**12}}
    commands = [credit_run(name, "jittered.csv", **ends) for name, ends in ranges.items()]
    ours, narrow, wide = side_by_side(commands, options.repeats)

    found, sample = statuses(commands[0], "ok"), rng.sample(rows, Z3_ROWS)
    start = time.perf_counter()
    expected = list(map(status_by_z3, sample))
    peer = Z3_ROWS / (time.perf_counter() - start)
    assert [found.get(row["id"], "no") for row in sample] == expected
    detail = f"{len(rows) / ours.seconds:,.0f} rows a second beside {peer:,.0f}; {counted(found)}"
    report("that, 100 times over / z3 row by row", len(rows) / ours.seconds / peer, ">=100", detail)
    compare("that, with domains a million times wider", wide, narrow, "<=1.2")


def means_test(options):
    rng = random.Random(1)
    homes = [home for home in range(100_000) for _ in range(rng.randint(1, 4))]
    rows = [(number, home, rng.randint(0, 20_000)) for number, home in enumerate(homes)]
    write("full.csv", ["id", "home", "income"], rows)
    write(
        "blank.csv",
        ["id", "home", "income"],
        (r[:2] + (("",) if rng.random() < 0.2 else r[2:]) for r in rows),
    )

    def run(name, path, **greatest):
        columns = {"income": {"domain": {"min": 0, **greatest}}}
        return run_of(name, MEANS_TEST, {"person": {"path": path, "key": "id", "columns": columns}})

    commands = [run("full", "full.csv"), run("open", "blank.csv")]
    commands += [run("narrow", "blank.csv", max=10**5), run("wide", "blank.csv", max=10**11)]
    full, blank, narrow, wide = side_by_side(commands, options.repeats)
    more = f"; {counted(statuses(commands[1], 'qualifies'))}"
    compare("100,000 households, a fifth of incomes blank / none", blank, full, "<=3", more)
    compare("that, with domains a million times wider", wide, narrow, "<=1.2")


def holdings(count, rng):
    """Each company has up to four owners among the earlier ones, whose shares add up to 100."""
    rows, company = [], 1000
    while len(rows) < count:
        owners = rng.sample(range(max(0, company - 5000), company), rng.randint(1, 4))
        cuts = [0, *sorted(rng.sample(range(1, 10_000), len(owners) - 1)), 10_000]
        rows += [
            (owner, company, (cuts[at + 1] - cuts[at]) / 100) for at, owner in enumerate(owners)
        ]
        company += 1
    return rows[:count]


def ownership(options):
    rng, header = random.Random(1), ["owner", "company", "share"]
    rows = holdings(100_000, rng)
    write("full.csv", header, rows)
    write(
        "blank.csv", header, (row[:2] + (("",) if rng.random() < 0.1 else row[2:]) for row in rows)
    )
    write(
        "listed.csv", ["company"], ([company] for company in rng.sample(range(rows[-1][1]), 2000))
    )

    def run(name, path, greatest):
        columns = {"share": {"domain": {"min": 0, "max": greatest}}}
        holding = {"path": path, "key": ["owner", "company"], "columns": columns}
        return run_of(name, OWNERSHIP, {"holding": holding, "listed": {"path": "listed.csv"}})

    commands = [
        run("full", "full.csv", 100),
        run("narrow", "blank.csv", 100),
        run("wide", "blank.csv", 10**8),
    ]
    full, narrow, wide = side_by_side(commands, options.repeats)
    more = f"; {counted(statuses(commands[1], 'blocked'))}"
    compare("100,000 holdings, a tenth of shares blank / none", narrow, full, "<=5", more)
    compare("that, with domains a million times wider", wide, narrow, "<=1.2")


BENCHMARKS = [credit, means_test, ownership]
