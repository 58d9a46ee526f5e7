"""The solver beside eclingo, its two engines beside each other, and the cost model's figures."""

import gc
import json
import math
import multiprocessing
import statistics
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from unittest import mock

import clingo
from measuring import KENFLOW, report, run_once

from kenflow.schemas.traces.solver import ModelFilteringRow, PlanRow, SearchRow
from kenflow.stages.engine import general
from kenflow.stages.engine.solving.costs import Costs
from kenflow.stages.engine.solving.engines import Limits
from kenflow.stages.engine.solving.rounds import Plan
from support.large_programs import different_shapes, many_lanes
from support.outside import ECLINGO_CASES
from support.solving import solve

TIME_OUT = 60
BOMB = "bomb/bt_base.lp bomb/{}.lp bomb/instances/bomb_{:04}.lp"
REVERSIBILITY = "reversibility/sequential-horizon.uurev.eclingo.lp reversibility/instance_101.lp"
LARGER_CASES = [
    {"name": "bt_150", "files": BOMB.format("bt", 150).split(), "n": 1},
    {"name": "btc_060", "files": BOMB.format("btc", 60).split(), "n": 1},
    {"name": "btuc_060", "files": BOMB.format("btuc", 60).split(), "n": 1},
    {"name": "reversibility_101", "files": REVERSIBILITY.split(), "n": 0},
]
PIGEONS = "1 {{ in(P, 1..{1}) }} 1 :- P = 1..{0}. :- in(P, H), in(Q, H), P < Q."
ALSO_HARD = ("bmtuc_030_02", "yale10_len10", "yale11_len10", "yale12_len10", "yale13_len10")


def outside_cases(benchmark):
    if not ECLINGO_CASES.is_dir():
        print(f"{benchmark}: eclingo's inputs are not measured, as they are not at {ECLINGO_CASES}")
        return []
    return json.loads((ECLINGO_CASES / "cases.json").read_text())


def arguments_of(case):
    constants = [f"-c{name}={value}" for name, value in case.get("constants", {}).items()]
    return [*(str(ECLINGO_CASES / file) for file in case["files"]), f"-n{case['n']}", *constants]


def verdict(output):
    return output.split()[-1], output.count("World view:")


def peer_run(command):
    """Its seconds, and its verdict unless it timed out."""
    start = time.perf_counter()
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=TIME_OUT, check=True)
    except subprocess.TimeoutExpired:
        return TIME_OUT, None
    return time.perf_counter() - start, verdict(done.stdout)


def beside_eclingo(options):
    if not options.eclingo:
        print("beside_eclingo: not measured; give --eclingo COMMAND")
        return
    if not (cases := outside_cases("beside_eclingo")):
        return
    ours, theirs, memory = {}, {}, {}
    for case in cases + LARGER_CASES:
        name, arguments = case["name"], arguments_of(case)
        command = [KENFLOW, "eclingo", *arguments]
        runs = [run_once(command)]
        if case not in LARGER_CASES:
            theirs[name], expected = peer_run([*options.eclingo, *arguments])
            if expected not in (None, verdict(runs[0].output)):
                sys.exit(f"{name}: eclingo says {expected}, and we {verdict(runs[0].output)}")
        runs += [run_once(command) for _ in range(2 if theirs.get(name, math.inf) > 1 else 0)]
        ours[name] = statistics.median(run.seconds for run in runs)
        memory[name] = max(run.mebibytes for run in runs)
        peer = f"{theirs[name]:6.2f} s" if name in theirs else "not run"
        print(
            f"  {name:<20} {ours[name]:6.2f} s {memory[name]:5.0f} MiB; eclingo {peer}", flush=True
        )

    gains = {name: seconds / ours[name] for name, seconds in theirs.items()}
    slow = [gains[name] for name in theirs if theirs[name] > 5]
    detail = f"geometric mean of {len(slow)} cases"
    report("where eclingo needs over 5 s", statistics.geometric_mean(slow), ">=10", detail)
    worst = min((name for name in theirs if theirs[name] > 1), key=gains.get)
    report("where eclingo needs over 1 s, at worst", gains[worst], ">=1", worst)
    for name in [*(case["name"] for case in LARGER_CASES), *ALSO_HARD]:
        detail = f"{ours[name]:.2f} s and {theirs['bt_060']:.2f} s"
        report(f"{name} / eclingo's bt_060, time", ours[name] / theirs["bt_060"], "<=1", detail)
        report(f"{name}, GiB", memory[name] / 1024, "<=2", "")


def solving_steps(rules, each_settings):
    """For each, the seconds from the ground program to the answer. The rules are grounded once."""
    ground, programs = general.ground_program, []

    def ground_once(*arguments):
        programs[:] = programs or [ground(*arguments)]
        return programs[0]

    with mock.patch.object(general, "ground_program", ground_once):
        solve(rules, **each_settings[0])
        for settings in each_settings:
            gc.collect()
            start = time.perf_counter()
            solution = solve("", **settings)
            yield time.perf_counter() - start, solution


def time_many_shapes():
    engines = ["kernel", "auto"] * 2 + ["search"] + ["auto", "kernel"] * 3
    each_settings = [{"engine": engine, "world_views": 1} for engine in engines]
    seconds = {engine: [] for engine in engines}
    steps = solving_steps(different_shapes(50_000), each_settings)
    for engine, (took, solution) in zip(engines, steps, strict=True):
        seconds[engine].append(took)
        shapes = solution.total(PlanRow, "shapes")
        if (shapes, len(solution.answer.world_views)) != (50_000, 1):
            raise RuntimeError(f"{engine} met {shapes} shapes, or found no world view")
        del solution
    return {engine: statistics.median(runs) for engine, runs in seconds.items()}


def many_shapes(_options):
    # Elsewhere, or each later process would report the memory of this grounding as its own peak.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        seconds = pool.submit(time_many_shapes).result()
    detail = ", ".join(f"{engine} {took:.2f} s" for engine, took in seconds.items())
    report("50,000 shapes, search / kernels", seconds["search"] / seconds["kernel"], ">=10", detail)
    better = min(seconds["kernel"], seconds["search"])
    report("50,000 shapes, auto / the better engine", seconds["auto"] / better, "<=1.2", "")


def engine_choice(options):
    """Whole processes. An engine that refuses, or needs thrice the time of `auto`, has lost."""
    welded = "p(X) :- X = 1..{0}, &k{{p(X)}}. all :- p(X) : X = 1..{0}. #show all/0."
    synthetic = {
        "2^14 world views": (welded.format(14), 0),
        "the first of 2^30 world views": (welded.format(30), 1),
        "2^32 belief sets": ("{x(1..32)}. all :- x(X) : X = 1..32.", 1),
        "pigeons, 9 in 8 holes": (PIGEONS.format(9, 8), 1),
        "pigeons, 10 in 9 holes": (PIGEONS.format(10, 9), 1),
        **{f"random, wide, seed {seed}": (many_lanes(seed), 0) for seed in range(4)},
    }
    work = {case["name"]: arguments_of(case) for case in outside_cases("engine_choice")}
    for number, (name, (rules, count)) in enumerate(synthetic.items()):
        Path(f"choice{number}.lp").write_text(rules)
        work[name] = [f"choice{number}.lp", f"-n{count}"]

    def measure(arguments, repeats):
        best = dict.fromkeys(("auto", "kernel", "search"), math.inf)
        for engine in list(best) * repeats:
            limit = [] if engine == "auto" else ["--time-limit", 3 * best["auto"]]
            run = run_once([KENFLOW, "solve", *arguments, "--engine", engine, *limit], (0, 2, 4))
            if "completed." in run.output:
                best[engine] = min(best[engine], run.seconds)
        return best["auto"] / min(best["kernel"], best["search"]), best

    ratios = {}
    for name, arguments in work.items():
        ratios[name], best = measure(arguments, 1)
        if ratios[name] > 1.1:  # a single run is too noisy to tell
            ratios[name], best = measure(arguments, options.repeats)
        if name in synthetic or ratios[name] > 1.2:
            print(f"  {name:<32}", *(f"{engine} {took:.2f} s " for engine, took in best.items()))
    worst = max(ratios, key=ratios.get)
    report("auto / the better engine, at worst", ratios[worst], "<=1.2", f"{worst}, of {len(work)}")


def costs(_options):
    """Each figure of the cost model, beside the one in use."""
    planned, plan = [], Plan.__init__

    def note_work(self, compiled, *arguments):
        planned.append(compiled.word_operations().sum())
        plan(self, compiled, *arguments)

    def search_seconds(rules, **options):
        rows = solve(rules, engine="search", **options).rows(SearchRow)
        return rows, sum(row.seconds for row in rows)

    measured = {}
    with mock.patch.object(Plan, "__init__", note_work):
        rates = []
        for seed in range(40):
            planned.clear()
            launches = solve(many_lanes(seed), engine="kernel", threads=1).rows(ModelFilteringRow)
            if sum(planned) > 2**24:
                nanoseconds = sum(row.kernel_timing.nanoseconds for row in launches)
                rates.append(nanoseconds / 1e9 / sum(planned))
        measured["word_operation"] = statistics.median(rates)
        only_one = "p(X) :- X = 1..26, &k{p(X)}. :- p(X), not p(X+1), X < 26."
        ((took, _),) = solving_steps(only_one, [{"engine": "kernel", "threads": 1}])
        measured["candidate"] = (took - planned[-1] * measured["word_operation"]) / 2**26

    alone = {"limits": Limits(batched_rules=0)}
    rows, seconds = search_seconds(different_shapes(300, subjective=False), **alone)
    measured["search_setup"] = seconds / len(rows)
    points = []
    for size in (10, 3000):
        rules = f"{{x(1..{size})}}. p(X) :- X = 1..6, &k{{p(X)}}. "
        rules += f"all :- p(X) : X = 1..6; x(X) : X = 1..{size}."
        (row,), seconds = search_seconds(rules, **alone)
        points.append((row.rules, seconds / row.candidates_tested))
    fit = statistics.linear_regression(*zip(*points, strict=True))
    measured |= {"search_candidate": fit.intercept, "search_rule": fit.slope}
    rows, seconds = search_seconds(different_shapes(3000), world_views=1)
    measured["batched_rule"] = seconds / sum(row.rules * (1 + row.subjective_atoms) for row in rows)
    control = clingo.Control(["--eq=0", "--solve-limit=30000"])
    control.add(PIGEONS.format(11, 10))
    control.ground([("base", [])])
    control.solve()
    counted = control.statistics
    conflicts = counted["solving"]["solvers"]["conflicts"]
    measured["conflict"] = counted["summary"]["times"]["solve"] / conflicts
    for name, in_use in Costs()._asdict().items():
        print(f"  {name:<18} measured {measured[name]:.2g} s, in use {in_use:.2g} s")


BENCHMARKS = [beside_eclingo, many_shapes, engine_choice, costs]
