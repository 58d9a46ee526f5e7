"""What would not fit is refused, by its rule, before the system has to step in."""

import resource
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from kenflow.stages.engine.core import memory

NUMBERS = "n(1..3000).\n"


@pytest.mark.parametrize(
    "rule",
    [
        "p(A,B,C) :- n(A), n(B), n(C).",
        "p(A*C,B*D) :- n(A), n(B), n(C), n(D).",
        "p(1..4000000000).",
        "{ p(A,B) } :- n(A), n(B). :- p(1,1).",
        "n(X+3000) :- n(X), X > 0.",
        "f(N+1,(A+B)\\9) :- f(N,A), f(N-1,B). f(0,0;1,1).",
        "n(f(X,X)) :- n(X).",
        "1 { p(A,B,f(C)) : n(C) } 1 :- n(A), n(B).",
    ],
)
def test_a_refusal_names_the_rule(kenflow, rule):
    Path("big.lp").write_text(NUMBERS + rule)
    refusal = kenflow("solve", "big.lp", "--memory-limit", "60MB", status=4).stderr
    assert "big.lp:2:1: this rule" in refusal
    assert "memory limit of 60 MiB" in refusal


@pytest.mark.parametrize(
    "rules",
    [
        "p(0).\np(X+1) :- p(X).",
        "{ p(0) }.\np(X+1) :- p(X).",
        "e(1,2,5). e(2,1,-3). d(1,0).\nd(Y,N+W) :- d(X,N), e(X,Y,W).",
    ],
)
def test_an_endless_recursion_is_refused_whatever_the_limit(kenflow, rules):
    Path("endless.lp").write_text(rules)
    assert (
        "endless.lp:2:1: this recursion never ends"
        in kenflow("solve", "endless.lp", status=4).stderr
    )


def test_a_cycle_that_adds_nothing_ends(kenflow):
    Path("zero.lp").write_text(
        "e(1,2,5). e(2,1,-5). d(1,0). d(Y,N+W) :- d(X,N), e(X,Y,W). #show d/2."
    )
    assert kenflow.json("solve", "zero.lp")["world_views"][0]["known"] == ["d(1,0)", "d(2,5)"]


def test_a_result_larger_than_the_limit_streams_to_parquet(kenflow):
    Path("pairs.lp").write_text(NUMBERS + "p(A,B) :- n(A), n(B). #show p/2.")
    kenflow("solve", "pairs.lp", "--memory-limit", "100MB", "--out", "out")
    file = pq.ParquetFile("out/p.parquet")
    assert file.metadata.num_rows == 9_000_000
    last = file.read_row_group(file.num_row_groups - 1)[-1:].to_pylist()
    assert last == [{"arg1": 3000, "arg2": 3000, "status": "known", "world_view": 1}]


@pytest.mark.parametrize(
    ("kind", "used"), [(resource.RLIMIT_AS, "VmSize:"), (resource.RLIMIT_DATA, "VmData:")]
)
def test_the_default_heeds_ulimit(monkeypatch, kind, used):
    if not Path("/proc/self/status").exists():
        pytest.skip("only Linux says what a process has used of its cap")
    cap = 1024 * memory._numbers(Path("/proc/self/status"))[used] + 100 * 2**20
    caps = {kind: (cap, cap)}
    monkeypatch.setattr(resource, "getrlimit", lambda k: caps.get(k, (resource.RLIM_INFINITY,) * 2))
    assert 70 * 2**20 < memory.Memory(None).limit < 90 * 2**20


def test_the_default_heeds_the_cap_of_a_service(monkeypatch):
    Path("own").write_text("0::/system.slice/kenflow.service/run\n")
    service = Path("groups/system.slice/kenflow.service")
    service.mkdir(parents=True)
    for name, text in {"max": 150 * 10**6, "current": 60 * 10**6}.items():
        (service / f"memory.{name}").write_text(str(text))
    (service / "memory.stat").write_text(f"inactive_file {10 * 10**6}")
    monkeypatch.setattr(memory, "_CGROUPS", Path("groups"))
    monkeypatch.setattr(memory, "_OWN_CGROUPS", Path("own"))
    assert memory.Memory(None).limit == 80 * 10**6


def test_a_limit_must_be_a_size(kenflow):
    Path("a.lp").write_text("a.")
    assert "such as 500MB" in kenflow("solve", "a.lp", "--memory-limit", "lots", status=2).stderr


def test_a_time_limit_stops_a_join(kenflow):
    Path("slow.lp").write_text(NUMBERS + "p :- n(A), n(B), n(C), n(D), A*B + C*D < 0.")
    assert "time limit" in kenflow("solve", "slow.lp", "--time-limit", "0.5", status=4).stderr
