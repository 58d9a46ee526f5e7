"""A solve that is stopped says so, and keeps the world views that it found."""

import json
import re
import signal
import subprocess
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from support.operating import started

# One world view is plain to see. To rule out the other, clasp must refute the pigeonhole formula.
ONE_EASY_VIEW = """
easy :- not &k{hard}. hard :- not &k{easy}. #show easy/0. #show hard/0.
1 { in(P, 1..19) } 1 :- P = 1..20, hard. :- in(P, H), in(Q, H), P < Q.
:- &k{hard}, not hard. {x(1..50)}. x(0) :- x(X) : X = 1..50; easy.
"""


@pytest.fixture(autouse=True)
def _files():
    Path("hard.lp").write_text(ONE_EASY_VIEW)


@pytest.mark.slow
def test_a_time_limit_in_search(kenflow):
    flags = ["-n", "0", "--time-limit", "3", "--out", "out"]
    answer = kenflow.json("solve", "hard.lp", *flags, status=4)
    assert (answer["status"], answer["more"]) == ("unknown", None)
    assert answer["world_views"] == [{"known": ["easy"], "possible": []}]
    assert pq.read_table("out/easy.parquet").num_rows == 1
    assert kenflow.query("select world_views, exhausted from search") == [
        {"world_views": 1, "exhausted": False}
    ]
    assert kenflow.json("audit")["passed"]
    assert [run["status"] for run in kenflow.json("runs")] == ["cancelled"]


@pytest.mark.parametrize(
    ("rules", "flags"),
    [
        ("p(0). p(X+1) :- p(X), X != -1.", []),
        ("p(f(0)). p(f(X+1)) :- p(f(X)).", []),
        ("{x(1..38)}. all :- x(X) : X = 1..38.", ["--engine", "kernel"]),
        ("p(X) :- X = 1..1000, &k{p(X)}.", ["-n", "0"]),
    ],
    ids=["joining", "grounding", "kernels", "listing"],
)
def test_a_time_limit_elsewhere(kenflow, rules, flags):
    Path("long.lp").write_text(rules)
    done = kenflow("solve", "long.lp", "--time-limit", "0.5", *flags, status=4)
    assert "the status is unknown" in done.stdout
    assert "Stopped at the time limit of 0.5 s" in done.stderr


def test_ctrl_c(kenflow):
    command = [*kenflow.command, "solve", "hard.lp", "-n", "0", "--format", "json"]
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits "ignore"
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            assert any(b"searching" in line for line in process.stderr)
            process.send_signal(signal.SIGINT)
            answer = json.loads(process.communicate(timeout=60)[0])
        finally:
            process.kill()
    assert (process.returncode, answer["status"]) == (4, "unknown")
    assert answer["world_views"] == [{"known": ["easy"], "possible": []}]
    assert [run["status"] for run in kenflow.json("runs")] == ["cancelled"]


@pytest.mark.parametrize("module", ["typer", "kenflow.stages.store.reader"])
def test_ctrl_c_during_an_import(kenflow, module):
    Path("sitecustomize.py").write_text(
        "import signal, sys\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "def hook(event, given):\n"
        f"    if event == 'import' and given[0] == {module!r}: signal.raise_signal(signal.SIGINT)\n"
        "sys.addaudithook(hook)"
    )
    assert kenflow("audit", status=4, PYTHONPATH=".").stderr == "Interrupted.\n"


def test_ctrl_c_while_listing_keeps_what_can_be_printed(kenflow):
    Path("many.lp").write_text("p(X) :- X = 1..1000, &k{p(X)}.")
    arguments = ("solve", "many.lp", "-n", "0", "--format", "json")
    with started(*arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert any(re.search(r"\d,\d+ world views found", line) for line in process.stderr)
        process.send_signal(signal.SIGINT)
        printed = process.communicate()[0]
    answer = json.loads(printed)
    assert (process.returncode, answer["status"]) == (4, "unknown")
    assert 100 <= len({tuple(view["known"]) for view in answer["world_views"]}) < 2000
