"""Times work side by side."""

import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

KENFLOW = Path(sys.executable).with_name("kenflow")
CAN_PIN = hasattr(os, "sched_setaffinity")

# A child's peak memory starts at its parent's, so the parent of what is measured must be small.
TIMER = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
figures = [os.waitstatus_to_exitcode(status), time.perf_counter() - start, usage.ru_maxrss]
with open(sys.argv[1], "w") as file:
    print(figures, file=file)
"""


@dataclass(frozen=True)
class Measurement:
    seconds: float
    mebibytes: float
    output: str


def usable_cores():
    return sorted(os.sched_getaffinity(0)) if CAN_PIN else list(range(os.cpu_count()))


@contextlib.contextmanager
def pinned(cores):
    """Keeps this thread, and those that it starts, on some cores, where the system allows that."""
    before = usable_cores()
    if CAN_PIN:
        os.sched_setaffinity(0, cores)
    try:
        yield
    finally:
        if CAN_PIN:
            os.sched_setaffinity(0, before)


def run_once(command, statuses=(0,)):
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        with tempfile.NamedTemporaryFile("r") as figures:
            timer = [sys.executable, "-S", "-c", TIMER, figures.name, *map(str, command)]
            subprocess.run(timer, stdout=output, stderr=errors)
            status, seconds, peak = json.loads(figures.read() or "[127, 0, 0]")
        output.seek(0)
        errors.seek(0)
        if status not in statuses:
            sys.exit(f"{command} exited with {status}:\n{errors.read()}")
        unit = 2**20 if sys.platform == "darwin" else 2**10
        return Measurement(seconds, peak / unit, output.read(2**16))


def side_by_side(commands, repeats):
    """Takes the commands in turn, so that a noisy moment costs them all. Gives their medians."""
    rounds = [[run_once(command) for command in commands] for _ in range(repeats)]
    return [
        Measurement(
            statistics.median(run.seconds for run in runs),
            max(run.mebibytes for run in runs),
            runs[-1].output,
        )
        for runs in zip(*rounds, strict=True)
    ]


def report(work, ratio, target, detail):
    bound = float(target[2:])
    met = ratio >= bound if target.startswith(">=") else ratio <= bound
    print(
        f"{work:<52} {ratio:8.2f}  {target:<7} {'met' if met else 'MISSED':<7} {detail}", flush=True
    )
