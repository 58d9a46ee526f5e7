"""The row engine on large tables, beside DuckDB and a decision diagram built for one job."""

import contextlib
import json
import random
import subprocess
import sys
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from joins import RULE_B
from measuring import KENFLOW, report, run_once, side_by_side

from support.credit import CREDIT, CREDIT_POLICY, OPEN_AMOUNTS
from support.outside import ADULT, SHARED

SPIKES = SHARED / "spikes"
DUCKDB = "import duckdb, sys; duckdb.connect().execute(sys.argv[1])"
# What someone who has thought about each blank would write for RULE_B.
EXACT_ADULT = """
select id as arg1, case when must then 'known' else 'possible' end as status,
       1::bigint as world_view
from (
    select id, education_num >= 13 as learned, hours_per_week >= 40 as busy,
           workclass in ('Federal-gov', 'State-gov', 'Local-gov') as public,
           case when public is null then learned and busy
                when public then learned else busy end as must,
           case when public is null then learned or busy else must end as may
    from {source}
)
where may
"""
PLAIN_CREDIT = """
select id from 'credit.parquet'
where income > expenses and (amount / time + debt / 100) / (income - expenses) <= 0.4
   or assets - debt >= 5 * amount and (job = 'fixed' or home = 'owner')
"""
ITEMS, QUESTIONNAIRE_ROWS = 24, 10_000_000


def duckdb_run(query):
    return [sys.executable, "-c", DUCKDB, f"copy ({query}) to 'peer.parquet'"]


def solve_run(rules, path, *more):
    Path("policy.lp").write_text(rules)
    facts = ["--facts", f"row={path}", "--key", "row=id"]
    return [KENFLOW, "solve", "policy.lp", *facts, "--out", "out", *more]


def fresh(command):
    """A store that has the table already would be spared its copy."""
    return ["sh", "-c", 'exec "$@" --store "stores/$$"', "sh", *command]


def compare(work, ours, peer, target):
    detail = f"{ours.seconds:.2f} s beside {peer.seconds:.2f} s; "
    detail += f"{ours.mebibytes:,.0f} MiB beside {peer.mebibytes:,.0f}"
    report(work, ours.seconds / peer.seconds, target, detail)
    subprocess.run(["rm", "-rf", "stores"], check=True)


def require_no_row(query):
    if found := duckdb.sql(f"from ({query}) limit 1").fetchall():
        sys.exit(f"The answers differ, as in {found[0]}.")


def require_same(table):
    ours, peer = f"from 'out/{table}.parquet'", "from 'peer.parquet'"
    require_no_row(f"({ours} except all {peer}) union all ({peer} except all {ours})")


def require_between(table):
    """A row that plain SQL returns holds whatever its blanks are."""
    require_no_row(
        f"from 'peer.parquet' except select arg1 from 'out/{table}.parquet' where status = 'known'"
    )


def write_copies(path, table, copies, change=lambda copy: copy):
    """Writes about a million rows to a row group, as Arrow does."""
    at_once = max(1, 2**20 // len(table))
    with pq.ParquetWriter(path, table.schema) as writer:
        for first in range(0, copies, at_once):
            rows = pa.concat_tables([table] * min(at_once, copies - first))
            ids = np.arange(len(rows)) + first * len(table) + 1
            writer.write_table(change(rows.set_column(0, "id", pa.array(ids))))


def adult_table():
    blanks = pyarrow.csv.ConvertOptions(null_values=["?"], strings_can_be_null=True)
    return pyarrow.csv.read_csv(ADULT, convert_options=blanks)


def many_rows(options):
    if not ADULT.exists():
        print(f"many_rows: not measured, UCI Adult is not at {ADULT}")
        return
    write_copies("adult.parquet", adult_table(), 307)
    solve, query = solve_run(RULE_B, "adult.parquet"), EXACT_ADULT.format(source="'adult.parquet'")
    ours, peer = side_by_side([fresh(solve), duckdb_run(query)], options.repeats)
    require_same("qualifies")
    compare("10 M rows of Adult, Parquet to Parquet / DuckDB", ours, peer, "<=2")
    report("  peak MiB", ours.mebibytes, "<=600", "")

    write_copies("more.parquet", adult_table(), 3070)
    ours, more = side_by_side([fresh(solve), fresh(solve_run(RULE_B, "more.parquet"))], 2)
    compare("100 M rows / 10 M", more, ours, "<=11")
    report("  peak memory", more.mebibytes / ours.mebibytes, "<=1.1", "")
    Path("more.parquet").unlink()


def csv_rows(options):
    if not ADULT.exists():
        print(f"csv_rows: not measured, UCI Adult is not at {ADULT}")
        return
    write_copies("raw.parquet", pyarrow.csv.read_csv(ADULT), 31)
    plainly = pyarrow.csv.WriteOptions(quoting_style="none")
    pyarrow.csv.write_csv(pq.read_table("raw.parquet"), "adult.csv", plainly)
    query = EXACT_ADULT.format(source="read_csv('adult.csv', nullstr = '?')")
    commands = [fresh(solve_run(RULE_B, "adult.csv")), duckdb_run(query)]
    ours, peer = side_by_side(commands, options.repeats)
    require_same("qualifies")
    compare("1 M rows of Adult, CSV to Parquet / DuckDB", ours, peer, "<=2")


def questionnaire_rules():
    """Sixty synthetic rules of three items each, drawn as the spike draws them."""
    rng, rules = np.random.default_rng(0), []
    for number in range(60):
        items = [(item, rng.integers(2)) for item in rng.choice(ITEMS, 3, False)]
        rules.append(f"f{number % 6}(P) :- {', '.join(f'q{i}(P,{value})' for i, value in items)}.")
    rules += ["ok(P) :- f0(P), f1(P), not f2(P).", "ok(P) :- f3(P), f4(P), f5(P).", "#show ok/1."]
    return "\n".join(rules)


def questionnaire_pipeline(rows, **settings):
    """Half of the answers are blank."""
    if not Path("answers.parquet").exists():
        rng, schema = np.random.default_rng(1), [(f"q{item}", pa.int8()) for item in range(ITEMS)]
        with pq.ParquetWriter("answers.parquet", pa.schema([("id", pa.int64()), *schema])) as file:
            for first in range(0, rows, 2**20):
                draws = rng.integers(4, size=(ITEMS, min(2**20, rows - first)), dtype=np.int8)
                answers = [pa.array(item & 1, mask=item > 1) for item in draws]
                file.write_table(
                    pa.table([first + np.arange(len(draws[0])), *answers], file.schema)
                )
    Path("questionnaire.lp").write_text(questionnaire_rules())
    columns = {f"q{item}": {"domain": [0, 1]} for item in range(ITEMS)}
    stages = {
        "answers": {"uses": "load", "path": "answers.parquet", "key": "id", "columns": columns},
        "decide": {
            "uses": "solve",
            "program": "questionnaire.lp",
            "facts": {"row": "answers"},
            **settings,
        },
    }
    Path("questionnaire.yaml").write_text(json.dumps({"name": "questionnaire", "stages": stages}))
    return [KENFLOW, "run", "questionnaire.yaml", "--local", "--force", "--store", "store"]


def solve_seconds(command):
    """Returns the time of the solve stage, and that of its kernels, from the run's traces."""
    run_id = json.loads(run_once([*command, "--format", "json"]).output)["run_id"]
    own = f"where run_id = '{run_id}' and stage = 'decide'"
    query = f"""select (select epoch(ended_at) - epoch(started_at) from stages {own}) as stage,
        (select sum(kernel_timing.nanoseconds) / 1e9 from launches {own}) as chain"""
    (row,) = json.loads(
        run_once([KENFLOW, "query", query, "--store", "store", "--format", "json"]).output
    )
    return row["stage"], row["chain"]


def medians(commands, repeats):
    """Each command is made just before it runs, since they share their files."""
    return np.median(
        [[solve_seconds(command()) for command in commands] for _ in range(repeats)], 0
    )


def questionnaire(options):
    rows = QUESTIONNAIRE_ROWS
    commands = [
        lambda: questionnaire_pipeline(rows, threads=2),
        lambda: questionnaire_pipeline(rows, threads=1),
    ]
    (stage, chain), (lone_stage, lone_chain) = medians(commands, options.repeats)
    if (spike := SPIKES / "diagram_over_rows.py").exists():
        lines = (run_once([sys.executable, spike, "--host"]).output for _ in range(3))
        peer = np.median([float(text.split()[-3]) for text in lines]) * 1e6
        for work, seconds, target in (
            ("the chain", chain, ">=0.8"),
            ("the solve stage", stage, ">=0.5"),
        ):
            detail = f"{rows / seconds / 1e6:.1f} M rows a second beside {peer / 1e6:.1f} M"
            report(f"a questionnaire, {work} / the spike", rows / seconds / peer, target, detail)
    else:
        print(f"a questionnaire: not compared, the spike is not at {spike}")
    detail = f"{stage:.2f} s beside {lone_stage:.2f} s; the chain alone {lone_chain / chain:.2f}"
    report("that solve stage, two threads / one", lone_stage / stage, ">=1.7", detail)


@contextlib.contextmanager
def dask_cluster(workers):
    import distributed

    own = {"threads_per_worker": 1, "dashboard_address": None, "host": "127.0.0.1"}
    with distributed.LocalCluster(n_workers=workers, **own) as cluster:
        yield cluster.scheduler_address


def dask_workers(options):
    try:
        import distributed  # noqa: F401
    except ImportError:
        print("dask_workers: not measured, Dask is not installed")
        return
    run = questionnaire_pipeline(QUESTIONNAIRE_ROWS)

    def seconds_on(workers):
        """One cluster at a time, since even an idle worker takes some of a core."""
        with dask_cluster(workers) as address:
            times = [
                solve_seconds([*run, "--dask", address])[0] for _ in range(1 + options.repeats)
            ]
        return np.median(times[1:])  # in the first run the workers import kenflow

    lone, both = seconds_on(1), seconds_on(2)
    report(
        "that solve stage, two Dask workers / one",
        lone / both,
        ">=1.5",
        f"{both:.2f} s beside {lone:.2f} s",
    )


def thresholds(options):
    rng, draws, columns = random.Random(1), np.random.default_rng(1), 20
    cells = {
        f"c{number}": pa.array(draws.integers(1000, size=10**6), mask=draws.random(10**6) < 0.1)
        for number in range(columns)
    }
    pq.write_table(pa.table({"id": np.arange(10**6), **cells}), "thresholds.parquet")
    rules, conditions = [], []
    for _ in range(400):
        (a, b), low, high = (
            rng.sample(range(columns), 2),
            rng.randint(880, 999),
            rng.randint(1, 120),
        )
        rules.append(f"flag(P) :- c{a}(P,A), A >= {low}, c{b}(P,B), B < {high}.")
        conditions.append(f"c{a} >= {low} and c{b} < {high}")
    query = f"select id from 'thresholds.parquet' where {' or '.join(conditions)}"
    solve = solve_run("\n".join([*rules, "#show flag/1."]), "thresholds.parquet")
    ours, peer = side_by_side([fresh(solve), duckdb_run(query)], options.repeats)
    require_between("flag")
    compare("400 rules of two thresholds / DuckDB's plain WHERE", ours, peer, "<=2")


def many_loans(options):
    if not CREDIT.exists():
        print(f"many_loans: not measured, the loan applications are not at {CREDIT}")
        return
    rng = np.random.default_rng(1)

    def jittered(table):
        for name in ("amount", "expenses", *OPEN_AMOUNTS):
            moved = np.rint(table[name].to_numpy() * rng.uniform(0.8, 1.2, len(table)))
            cells = pa.array(moved, from_pandas=True).cast(pa.int64())
            table = table.set_column(table.column_names.index(name), name, cells)
        return table

    blanks = pyarrow.csv.ConvertOptions(strings_can_be_null=True)
    write_copies(
        "credit.parquet", pyarrow.csv.read_csv(CREDIT, convert_options=blanks), 2000, jittered
    )
    domains = [word for name in OPEN_AMOUNTS for word in ("--domain", f"row.{name}=0..")]
    solve = solve_run(CREDIT_POLICY, "credit.parquet", *domains)
    ours, peer = side_by_side([fresh(solve), duckdb_run(PLAIN_CREDIT)], options.repeats)
    compare("8.9 M loan applications / DuckDB's plain WHERE", ours, peer, "<=3")


BENCHMARKS = [many_rows, csv_rows, questionnaire, dask_workers, thresholds, many_loans]
