"""Real jobs on real tables: a policy over blanks, its totals, and unconfirmed links."""

import csv
import gzip
import json
import random
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from measuring import KENFLOW, report, run_once, side_by_side

from support.outside import ADULT, SHARED

ROADS = SHARED / "graphs" / "oldenburg-road.csv.gz"
BLANKED = ("age", "hours_per_week", "capital_gain")

# An invented policy. The lookup table gives each level of education a limit and an amount.
POLICY = """
modest(P) :- education_num(P, E), band(E, Limit, _), capital_gain(P, G), G <= Limit.
eligible(P) :- modest(P), age(P, A), A >= 60.
eligible(P) :- modest(P), age(P, A), A >= 25, hours_per_week(P, H), H < 35.
cost(P, 2 * Amount) :- eligible(P), age(P, A), A >= 67, education_num(P, E), band(E, _, Amount).
cost(P, Amount) :- eligible(P), age(P, A), A < 67, education_num(P, E), band(E, _, Amount).
#show eligible/1. #show cost/2.
"""
CLOSURE = "reach(X, Y) :- road(X, Y). reach(X, Z) :- reach(X, Y), road(Y, Z)."


def pipeline(name, stages):
    Path(f"{name}.yaml").write_text(json.dumps({"name": name, "stages": stages}))
    return [KENFLOW, "run", f"{name}.yaml", "--local", "--force", "--store", "store"]


def write_adult(path, copies, share):
    """Each copy has ids and blanks of its own."""
    table = pa.concat_tables([pyarrow.csv.read_csv(ADULT)] * copies)
    columns, rng = dict(zip(table.column_names, table.columns, strict=True)), random.Random(1)
    columns["id"] = pa.array(range(1, len(table) + 1))
    for name in BLANKED:
        cells = columns[name].to_pylist()
        columns[name] = pa.array([None if rng.random() < share else cell for cell in cells])
    pyarrow.csv.write_csv(pa.table(columns), path, pyarrow.csv.WriteOptions(quoting_style="none"))


def policy_run(name, people, with_bounds=False):
    columns = {"capital_gain": {"domain": "0..99999"}}
    decide = {
        "uses": "solve",
        "program": "policy.lp",
        "facts": {"person": "people", "band": "bands"},
    }
    decide["outputs"] = {"eligible": {"columns": ["id"]}, "cost": {"columns": ["id", "amount"]}}
    if with_bounds:
        decide["bounds"] = {
            "headcount": {"count": "eligible", "by": ["race", "sex"]},
            "spend": {"sum": "cost.amount", "by": ["race", "sex"]},
        }
    stages = {
        "people": {"uses": "load", "path": people, "key": "id", "columns": columns},
        "bands": {"uses": "load", "path": "bands.csv"},
    }
    return pipeline(name, stages | {"decide": decide})


def policies(options):
    if not ADULT.exists():
        print(f"policies: not measured, UCI Adult is not at {ADULT}")
        return
    Path("policy.lp").write_text(POLICY)
    bands = (f"{level},{1000 + 500 * level},{900 - 40 * level}\n" for level in range(1, 17))
    Path("bands.csv").write_text("level,limit,amount\n" + "".join(bands))
    write_adult("full.csv", 1, 0)
    write_adult("blanked.csv", 1, 0.02)
    write_adult("tenfold.csv", 10, 0.02)
    full, blanked, bounded, tenfold = side_by_side(
        [
            policy_run("full", "full.csv"),
            policy_run("blanked", "blanked.csv"),
            policy_run("bounded", "blanked.csv", with_bounds=True),
            policy_run("tenfold", "tenfold.csv", with_bounds=True),
        ],
        options.repeats,
    )
    for work, run, peer, target in (
        ("Adult, 2% of three columns blank / none", blanked, full, "<=2"),
        ("that, with count and cost by group / without", bounded, blanked, "<=1.5"),
        ("that, on ten times the rows / on Adult", tenfold, bounded, "<=12"),
    ):
        detail = f"{run.seconds:.2f} s beside {peer.seconds:.2f} s"
        report(work, run.seconds / peer.seconds, target, detail)


def unconfirmed_links(options):
    if not ROADS.exists():
        print(f"unconfirmed_links: not measured, the roads of Oldenburg are not at {ROADS}")
        return
    _, *rows = csv.reader(gzip.decompress(ROADS.read_bytes()).decode().splitlines())
    rng = random.Random(1)
    lines = (f"{a},{b},{int(rng.random() >= 0.1)}\n" for a, b in dict.fromkeys(map(tuple, rows)))
    Path("roads.csv").write_text("src,dst,confirmed\n" + "".join(lines))
    Path("closure.lp").write_text(CLOSURE)
    roads = {"uses": "load", "path": "roads.csv", "key": ["src", "dst"]}
    decide = {"uses": "solve", "program": "closure.lp", "facts": {"road": "roads"}}
    commands = [
        pipeline(name, {"roads": roads | settings, "decide": decide})
        for name, settings in {"sure": {}, "unsure": {"uncertain_if": "confirmed = 0"}}.items()
    ]
    sure, unsure = side_by_side(commands, options.repeats)
    run_id = json.loads(run_once([*commands[1], "--format", "json"]).output)["run_id"]
    statuses = pq.read_table(f"store/results/{run_id}/decide/reach.parquet")["status"].to_pylist()
    assert 0 < statuses.count("known") < len(statuses) == 146_120
    detail = (
        f"{unsure.seconds:.2f} s beside {sure.seconds:.2f} s; {statuses.count('known'):,} known"
    )
    report(
        "reachability, 10% unconfirmed / plain closure",
        unsure.seconds / sure.seconds,
        "<=3",
        detail,
    )


BENCHMARKS = [policies, unconfirmed_links]
