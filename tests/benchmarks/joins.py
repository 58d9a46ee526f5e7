"""The join engine: graphs beside DuckDB and SciPy, and a million rows beside clingo."""

import statistics
import sys
import time
from pathlib import Path
from unittest import mock

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from measuring import KENFLOW, report, run_once, side_by_side

from kenflow.kernels.device.host import available_threads
from kenflow.stages.engine.grounding import columnar as grounding
from support import graphs
from support.outside import ADULT
from support.solving import solve

DUCKDB_PROCESS = """
import duckdb, sys
duckdb.execute("create table e as from 'edges.csv'")
duckdb.execute(f"copy ({sys.argv[1]}) to 'peer.parquet'")
"""
CLOSURE_SQL = """with recursive out as (
    select src, dst from e union select out.src, e.dst from out join e on out.dst = e.src
) from out"""
FOUR_CYCLE_SQL = """with wedge as (
    select ab.src as a, ab.dst as b, bc.dst as c from e ab join e bc on ab.dst = bc.src
    where ab.src < ab.dst and ab.src < bc.dst
) select count(*) from wedge one join wedge other using (a, c) where one.b < other.b"""
SAME_GENERATION = """
import numpy as np, scipy.sparse

def same_generation(src, dst):
    size = max(src.max(), dst.max()) + 1
    e = scipy.sparse.csr_array((np.ones(len(src), bool), (src, dst)), (size, size))
    back = e.T.tocsr()
    new = back @ e
    new.setdiag(False)
    new.eliminate_zeros()
    found = new
    while new.nnz:
        new = (back @ new @ e) > found
        found = found + new
    return found
"""
SCIPY_PROCESS = f"""{SAME_GENERATION}
import pyarrow as pa, pyarrow.csv, pyarrow.parquet as pq
found = same_generation(*(one.to_numpy() for one in pyarrow.csv.read_csv("edges.csv").columns))
pq.write_table(pa.table(found.nonzero(), ["x", "y"]), "peer.parquet")
"""

RULE_B = """
government("Federal-gov"; "State-gov"; "Local-gov").
in_government(P) :- workclass(P, W), government(W).
qualifies(P) :- in_government(P), education_num(P, E), E >= 13.
qualifies(P) :- not in_government(P), hours_per_week(P, H), H >= 40.
#show qualifies/1.
"""
# In batches, which suit clingo best: one call over all the rows had not ended after nine minutes.
BATCH_ROWS = 2000
CLINGO_PROCESS = """
import clingo, sys
counts = {"cautious": 0, "brave": 0}
for file in sys.argv[2:]:
    control = clingo.Control(["0"])
    control.load(sys.argv[1])
    control.load(file)
    control.ground([("base", [])])
    for mode in counts:
        control.configuration.solve.enum_mode = mode
        last = []
        control.solve(on_last=lambda model: last.append(len(model.symbols(shown=True))))
        counts[mode] += last[0]
print(*counts.values())
"""


def clique_sql(size):
    """A node at a time. Left to order a flat join, DuckDB takes four times as long or more."""
    sql = "select src as v0, dst as v1 from e"
    for new in range(2, size):
        sql = f"select p.*, e.dst as v{new} from ({sql}) p join e on e.src = p.v{new - 1}"
        for old in range(new - 1):
            sql = f"from ({sql}) p semi join e on e.src = p.v{old} and e.dst = p.v{new}"
    return sql


def edges(name, form="raw"):
    """`up` has each undirected edge once, from its lesser node; `both` has it both ways."""
    table = pyarrow.csv.read_csv(graphs.graph_file(name)).combine_chunks()
    if form == "raw":
        return table
    pairs = np.sort(np.stack([column.to_numpy() for column in table.columns], 1))
    pairs = np.unique(pairs[pairs[:, 0] < pairs[:, 1]], axis=0)
    pairs = pairs if form == "up" else np.concatenate([pairs, pairs[:, ::-1]])
    return pa.table(list(pairs.T), ["src", "dst"])


def sparse_graph(nodes=1_000_000):
    """Synthetic: random edges, four for every five nodes."""
    return pa.table(
        list(np.random.default_rng(1).integers(nodes, size=(2, nodes * 4 // 5))), ["src", "dst"]
    )


def our_evaluation(rules, table):
    """From Arrow columns to the result's columns: planning, encoding, sorting and joining."""
    seconds, evaluate = [], grounding._Grounding._evaluate

    def timed(self):
        start = time.perf_counter()
        evaluate(self)
        seconds.append(time.perf_counter() - start)

    with mock.patch.object(grounding._Grounding, "_evaluate", timed):
        (out,) = solve(
            f"{rules} #show out/{rules.split(')')[0].count(',') + 1}.", {"e": table}
        ).answer.ground.columns
    return seconds[0], int(out.arguments[0][0]) if out.signature.arity == 1 else len(out.atoms)


def duckdb_evaluation(sql, table):
    with duckdb.connect(config={"threads": available_threads()}) as connection:
        connection.register("given", table).execute("create table e as from given")
        start = time.perf_counter()
        connection.execute(f"create temp table out_table as {sql}")
        seconds = time.perf_counter() - start
        counted = "*" if "count(*)" in sql else "count(*)"
        return seconds, connection.execute(f"select {counted} from out_table").fetchone()[0]


def scipy_evaluation(_sql, table):
    exec(SAME_GENERATION, scope := {})
    start = time.perf_counter()
    found = scope["same_generation"](*(column.to_numpy() for column in table.columns))
    return time.perf_counter() - start, found.nnz


def our_process(rules, table):
    pyarrow.csv.write_csv(table, "edges.csv")
    Path("graph.lp").write_text(rules)
    return [
        KENFLOW,
        "solve",
        "graph.lp",
        "--facts",
        "e=edges.csv",
        "--out",
        "out",
        "--store",
        "store",
    ]


def compare(work, rules, sql, table, target, repeats):
    peer = duckdb_evaluation if sql else scipy_evaluation
    rounds = [(our_evaluation(rules, table), peer(sql, table)) for _ in range(repeats)]
    assert len({count for pair in rounds for _, count in pair}) == 1, rounds
    ours, theirs = (
        statistics.median(seconds for seconds, _ in side) for side in zip(*rounds, strict=True)
    )
    script = [DUCKDB_PROCESS, sql] if sql else [SCIPY_PROCESS]
    whole, other = side_by_side(
        [our_process(rules, table), [sys.executable, "-c", *script]], min(repeats, 5)
    )
    report(work, theirs / ours, target, f"{ours:.3f} s beside {theirs:.3f} s")
    detail = (
        f"{whole.seconds:.2f} s ({whole.mebibytes:,.0f} MiB) "
        f"beside {other.seconds:.2f} s ({other.mebibytes:,.0f} MiB)"
    )
    report("  the whole process, ours / the peer's", whole.seconds / other.seconds, "<=1.3", detail)
    return theirs


def has_graphs():
    if not graphs.GRAPHS.exists():
        print(f"graphs: not measured, they are not at {graphs.GRAPHS}")
    return graphs.GRAPHS.exists()


def cliques(options):
    for work, size, name, target in (
        (
            ("list ego-facebook's triangles / DuckDB", 3, "ego-facebook", ">=8"),
            ("list ca-grqc's 5-cliques / DuckDB", 5, "ca-grqc", ">=10"),
        )
        if has_graphs()
        else ()
    ):
        rules = graphs.listing(*graphs.clique(size, "e"))
        compare(work, rules, clique_sql(size), edges(name, "up"), target, 3 * options.repeats)


def counts(options):
    if not has_graphs():
        return
    rules = graphs.counting("A,B,C,D", graphs.FOUR_CYCLE.replace("u(", "e("))
    work, table = "count ego-facebook's 4-cycles / DuckDB", edges("ego-facebook", "both")
    four_cycles = compare(work, rules, FOUR_CYCLE_SQL, table, ">=20", options.repeats)
    rules, table = graphs.counting(*graphs.clique(5, "e")), edges("ego-facebook", "up")
    seconds, count = our_evaluation(rules, table)
    assert count == 517_965_151
    whole = run_once(our_process(rules, table))
    detail = f"{seconds:.2f} s; whole process {whole.seconds:.2f} s"
    report("count its 5-cliques / DuckDB on the 4-cycles", four_cycles / seconds, ">=1", detail)
    report("  peak MiB", whole.mebibytes, "<=500", "")


def ranges(options):
    """Synthetic: a million short intervals, each of which overlaps about one other."""
    rng = np.random.default_rng(1)
    starts = rng.choice(10**8, 10**6, replace=False)
    table = pa.table([starts, starts + rng.integers(1, 100, len(starts))], ["src", "dst"])
    rules = "out(S,T) :- e(S,E), e(T,F), S < F, T < E."
    sql = "select a.src as s, b.src as t from e a join e b on a.src < b.dst and b.src < a.dst"
    compare("overlaps of a million intervals / DuckDB", rules, sql, table, ">=1", options.repeats)


def closures(options):
    for work, table, target in (
        (
            ("closure of ego-facebook / DuckDB", edges("ego-facebook"), ">=10"),
            ("closure of oldenburg-road / DuckDB", edges("oldenburg-road"), ">=2"),
            ("closure of a million sparse nodes / DuckDB", sparse_graph(), ">=2"),
        )
        if has_graphs()
        else ()
    ):
        compare(work, graphs.CLOSURE, CLOSURE_SQL, table, target, options.repeats)


def same_generation(options):
    if has_graphs():
        work = "same generation of ego-facebook / SciPy"
        compare(
            work,
            graphs.SAME_GENERATION,
            None,
            edges("ego-facebook"),
            ">=3",
            min(3, options.repeats),
        )


def adult_rows(count):
    table = pyarrow.csv.read_csv(ADULT)
    table = pa.concat_tables([table] * -(-count // len(table)))[:count]
    return table.set_column(0, "id", pa.array(np.arange(1, count + 1)))


def write_facts(table, path):
    values = sorted(set(table["workclass"].to_pylist()) - {"?"})
    choices = ";".join(f'workclass(P,"{value}")' for value in values)
    rows = zip(
        *(
            table[name].to_pylist()
            for name in ("id", "workclass", "education_num", "hours_per_week")
        ),
        strict=True,
    )
    with open(path, "w") as file:
        print(f"{choices} :- blank(P).", file=file)
        for key, work, education, hours in rows:
            cell = f"blank({key})" if work == "?" else f'workclass({key},"{work}")'
            print(
                f"{cell}. education_num({key},{education}). hours_per_week({key},{hours}).",
                file=file,
            )


def million_rows(options):
    if not ADULT.exists():
        print(f"million_rows: not measured, UCI Adult is not at {ADULT}")
        return
    Path("b.lp").write_text(RULE_B)
    commands = []
    for count in (100_000, 1_000_000):
        pyarrow.csv.write_csv(
            table := adult_rows(count),
            f"{count}.csv",
            pyarrow.csv.WriteOptions(quoting_style="none"),
        )
        facts = ["--facts", f"person={count}.csv", "--key", "person=id"]
        commands.append([KENFLOW, "solve", "b.lp", *facts, "--out", "out", "--store", "store"])
    tenth, whole = side_by_side(commands, options.repeats)
    detail = f"{whole.seconds:.2f} s beside {tenth.seconds:.2f} s"
    report("a million rows / a tenth of them", whole.seconds / tenth.seconds, "<=12", detail)
    report("  peak MiB", whole.mebibytes, "<=1536", "")
    files = {start: f"facts{start}.lp" for start in range(0, len(table), BATCH_ROWS)}
    for start, path in files.items():
        write_facts(table[start : start + BATCH_ROWS], path)
    peer = run_once([sys.executable, "-c", CLINGO_PROCESS, "b.lp", *files.values()])
    statuses = pq.read_table("out/qualifies.parquet")["status"].to_pylist()
    assert peer.output.split() == [str(statuses.count("known")), str(len(statuses))]
    detail = f"{whole.seconds:.2f} s beside {peer.seconds:.1f} s ({peer.mebibytes:,.0f} MiB)"
    report(
        "a million rows of Adult, CSV to Parquet / clingo",
        peer.seconds / whole.seconds,
        ">=10",
        detail,
    )


BENCHMARKS = [cliques, counts, ranges, closures, same_generation, million_rows]
