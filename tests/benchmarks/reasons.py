"""A solve with `why` and `ask`, beside the same solve without them. The data is synthetic."""

import json
import sys
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from measuring import KENFLOW, side_by_side
from rows import compare, fresh

ROWS = 10**6
POLICIES = {
    "a lookup, in rules": """
        low(H) :- income(H, I), region(H, R), limit(R, L), I <= L.
        low(H) :- income(H, I), I <= 28000, age(H, A), A >= 67.
        low(H) :- income(H, I), I <= 28000, rent(H, R), R >= 1000.
        limit("north", 18000). limit("south", 21000). limit("coast", 24000).
        eligible(H) :- low(H), savings(H, S), S < 16000.
        #show eligible/1.
    """,
    "one row, in SQL": """
        create view eligible as select id from household
        where savings < 16000 and (region = 'coast' and income - 12 * rent <= 9000
                                   or income <= 28000 and age >= 67);
    """,
    "sums over groups, in rules": """
        eligible(H) :- household(H), #sum{ W, P : home(P, H), wage(P, W) } <= 40000.
        #show eligible/1.
    """,
    "sums over groups, in SQL": """
        create view eligible as select home as id from member
        group by home having sum(wage) <= 40000;
    """,
}


def write_households(households):
    """A twentieth of the cells are blank. There are a million members, in no order."""
    rng = np.random.default_rng(1)

    def blanked(values):
        return pa.array(values, mask=rng.random(len(values)) < 0.05)

    most = {"income": 50_000, "savings": 25_000, "rent": 1500, "age": 90}
    columns = {name: blanked(rng.integers(end, size=households)) for name, end in most.items()}
    columns["region"] = blanked(rng.choice(["north", "south", "coast"], households))
    pq.write_table(pa.table({"id": np.arange(households), **columns}), "household.parquet")
    homes, wages = rng.integers(households, size=ROWS), blanked(rng.integers(30_000, size=ROWS))
    pq.write_table(
        pa.table({"id": np.arange(ROWS), "home": homes, "wage": wages}), "member.parquet"
    )


def sheet_run(title, why):
    program = Path("policy.sql" if "SQL" in title else "policy.lp")
    program.write_text(POLICIES[title])
    stages = {"household": {"uses": "load", "path": "household.parquet", "key": "id"}}
    if "groups" in title:
        columns = {"wage": {"domain": {"min": 0}}}
        stages["member"] = {
            "uses": "load",
            "path": "member.parquet",
            "key": "id",
            "columns": columns,
        }
    output = {"columns": ["id"], "over": "household", "why": why}
    facts = {name: name for name in stages}
    stages["decide"] = {"uses": "solve", "program": str(program), "facts": facts}
    stages["decide"]["outputs"] = {"eligible": output}
    path = f"why-{why}.parquet"
    stages["sheet"] = {"uses": "export", "input": "decide.eligible", "status": "all", "path": path}
    Path(f"why-{why}.yaml").write_text(json.dumps({"name": "sheet", "stages": stages}))
    return fresh([KENFLOW, "run", f"why-{why}.yaml", "--local"])


def reasons(options):
    for title in POLICIES:
        write_households(ROWS // 3 if "groups" in title else ROWS)
        ours, peer = side_by_side(
            [sheet_run(title, True), sheet_run(title, False)], options.repeats
        )
        faulty = """from 'why-True.parquet' full join 'why-False.parquet' using (id, status)
            where why is null or why like 'no short%' or (ask is null) = (status = 'possible')"""
        if found := duckdb.sql(f"{faulty} limit 1").fetchall():
            sys.exit(f"A row lacks its reason or its question: {found[0]}.")
        compare(f"1 M rows with reasons / without: {title}", ours, peer, "<=3")


BENCHMARKS = [reasons]
