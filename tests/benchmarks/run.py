"""The benchmark: each figure is a ratio to a peer in the same run. See docs/performance.md."""

import argparse
import importlib
import json
import os
import re
import shlex
import sys
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

from measuring import KENFLOW, pinned, report, run_once, side_by_side, usable_cores
from workloads import filtering_component, students

from kenflow.kernels.device.host import available_instruction_sets, available_threads
from kenflow.schemas.traces.solver import ModelFilteringRow
from support.outside import ECLINGO_CASES
from support.solving import solve

TESTS = Path(__file__).with_name("test_benchmarks.py")
ELIGIBLE = ECLINGO_CASES / "eligible"
IMPORTS = "import clingo, numpy, pyarrow.parquet, typer; from pydantic import BaseModel"

# Quicker than clingo's own --mode=gringo, which also prints the ground program and frees it.
GROUND_ONLY = """
import clingo, os, sys
control = clingo.Control()
for file in sys.argv[1:]:
    control.load(file)
control.ground([("base", [])])
os._exit(0)
"""


def speed(rates):
    return f"{np.median(rates) / 1e6:,.0f} M/s"


def solve_command(*files):
    return [KENFLOW, "solve", *files, "--store", "store"]


def filter_once(rules, instruction_set, cores):
    """The trace row of one run, with a thread for each of these cores."""
    with mock.patch.dict(os.environ, KENFLOW_SIMD=instruction_set), pinned(cores):
        (row,) = solve(rules, engine="kernel", threads=len(cores)).rows(ModelFilteringRow)
    return row


def filtering(options):
    rules = filtering_component()
    widest, cores = available_instruction_sets()[-1], usable_cores()[:2]
    # A shared machine's cores differ from moment to moment, so one thread runs on each in turn.
    forms = [("plain", cores[:1]), (widest, cores[:1]), (widest, cores[-1:]), (widest, cores)]
    rows = [[filter_once(rules, *form) for form in forms] for _ in range(10 * options.repeats)]
    plain, simd, other_core, threaded = np.array(
        [[row.stable_models / row.kernel_timing.nanoseconds * 1e9 for row in turn] for turn in rows]
    ).T

    Path("component.lp").write_text(rules)
    command = [*options.clingo, "component.lp", "0", "--quiet", "--outf=2"]
    peer = json.loads(run_once(command, statuses=(0, 30)).output)
    models = peer["Models"]["Number"]
    if {row.stable_models for turn in rows for row in turn} != {models}:
        sys.exit(f"clingo counts {models} models, and the kernels do not.")
    rate = models / peer["Time"]["Solve"]
    detail = f"{models:,} models; {speed(simd)} beside {rate / 1e6:.2f} M/s"
    report("filtering, one thread / clingo's enumeration", np.median(simd) / rate, ">=100", detail)
    report(
        f"filtering, {widest} / 64-bit", np.median(simd / plain), ">=3", f"64-bit: {speed(plain)}"
    )
    if available_threads() < 2:
        print("filtering, two threads: not measured, this machine has one core")
    else:
        report(
            "filtering, two threads / one",
            np.median(2 * threaded / (simd + other_core)),
            ">=1.7",
            speed(threaded),
        )


def eligible(options):
    if not options.eclingo:
        print("eligible25: not measured, no peer. Give one with --eclingo COMMAND")
        return
    files = [ELIGIBLE / "eligible.lp", ELIGIBLE / "eligible25.lp"]
    ours, peer = side_by_side(
        [solve_command(*files, "-n", "0"), [*options.eclingo, "-n", "0", *files]],
        3 * options.repeats,
    )
    detail = f"{ours.seconds:.2f} s beside {peer.seconds:.2f} s"
    report(
        "eligible25, all world views, eclingo / kenflow",
        peer.seconds / ours.seconds,
        ">=10",
        detail,
    )


def scale(options):
    rules = ELIGIBLE / "eligible.lp"
    # clingo gets the same rules without their braces, which is less to ground.
    Path("objective.lp").write_text(re.sub(r"&k\{(.*?)\}", r"\1", rules.read_text()))
    for count in (10_000, 100_000):
        Path(f"{count}.lp").write_text(students(count))
    tenth, ours, peer = side_by_side(
        [
            solve_command(rules, "10000.lp"),
            solve_command(rules, "100000.lp"),
            [sys.executable, "-c", GROUND_ONLY, "objective.lp", "100000.lp"],
        ],
        options.repeats,
    )
    detail = f"{ours.seconds:.2f} s beside {peer.seconds:.2f} s"
    report(
        "100,000 students, kenflow / clingo's grounding", ours.seconds / peer.seconds, "<=2", detail
    )
    detail = f"{ours.mebibytes:.0f} MiB beside {peer.mebibytes:.0f} MiB"
    report("100,000 students, peak memory / 1 GiB", ours.mebibytes / 1024, "<=1", detail)
    detail = f"10,000: {tenth.seconds:.2f} s"
    report("100,000 students / 10,000", ours.seconds / tenth.seconds, "<=12", detail)


def start_up(options):
    Path("three.lp").write_text("a; b.\nc :- not &k{a}.\nd :- &m{b}.\n")
    commands = [solve_command("three.lp"), [sys.executable, "-c", IMPORTS]]
    ours, floor = side_by_side(commands, 5 * options.repeats)
    detail = f"{ours.seconds:.3f} s beside {floor.seconds:.3f} s"
    report(
        "three lines, kenflow / importing its libraries",
        ours.seconds / floor.seconds,
        "<=1.5",
        detail,
    )
    if options.release:
        earlier = [*options.release, *solve_command("three.lp")[1:]]
        ours, theirs = side_by_side([commands[0], earlier], 5 * options.repeats)
        detail = f"{ours.seconds:.3f} s beside {theirs.seconds:.3f} s"
        report("three lines / an earlier release", ours.seconds / theirs.seconds, "<=0.6", detail)


def main():
    benchmarks = {work.__name__: work for work in (filtering, eligible, scale, start_up)}
    # The files beside this one list theirs in BENCHMARKS.
    for path in sorted(set(Path(__file__).parent.glob("*.py")) - {Path(__file__), TESTS}):
        listed = getattr(importlib.import_module(path.stem), "BENCHMARKS", [])
        benchmarks |= {work.__name__: work for work in listed}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=benchmarks)
    parser.add_argument("--eclingo", type=shlex.split, metavar="COMMAND")
    parser.add_argument(
        "--clingo", type=shlex.split, metavar="COMMAND", default=[sys.executable, "-m", "clingo"]
    )
    parser.add_argument("--release", type=shlex.split, metavar="COMMAND")
    parser.add_argument("--tpch", type=lambda name: Path(name).absolute(), metavar="FOLDER")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    for command in filter(None, [options.eclingo, options.clingo]):
        command[0] = os.path.abspath(command[0]) if os.sep in command[0] else command[0]

    print(
        f"{available_threads()} cores; instruction sets: {', '.join(available_instruction_sets())}"
    )
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name in options.only or benchmarks:
            if name in ("eligible", "scale") and not ELIGIBLE.is_dir():
                print(f"{name}: not measured, eclingo's `eligible` inputs are not at {ELIGIBLE}")
            else:
                benchmarks[name](options)


if __name__ == "__main__":
    main()
