"""`kenflow explain` needs nothing but the store."""

import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest

FILES = {
    "people.csv": "name,job\nann,cook\nbo,\n",
    "first.lp": '#include "cooks.lp". #show cook/1.',
    "cooks.lp": 'cook(P) :- job(P,"cook").',
    "second.lp": "hired(P) :- sure(P).\n-idle(P) :- hired(P).\n:- hired(P), limit = 0.",
    "pipeline.yaml": """\
name: hiring
params: {limit: 1}
stages:
  people: {uses: load, path: people.csv, key: name}
  first: {uses: solve, program: first.lp, facts: {person: people}}
  sure: {uses: sql, query: "select arg1 from first.cook where status = 'known'"}
  second: {uses: solve, program: second.lp, facts: {sure: sure}, constants: {limit: "${limit}"}}
""",
}


@pytest.mark.slow
def test_a_pipeline_is_explained_after_reuse_and_without_its_files(kenflow):
    Path("job").mkdir()
    for name, text in FILES.items():
        Path("job", name).write_text(text)
    kenflow("run", "job/pipeline.yaml", "--local")
    kenflow("run", "job/pipeline.yaml", "--local")
    kenflow("run", "job/pipeline.yaml", "--local", "--param", "limit=0", status=1)
    shutil.rmtree("job")
    failed, reused, _ = (run["run_id"] for run in kenflow.json("runs"))

    # The shell has eaten the quotes.
    (found,) = kenflow.json("explain", "cook(bo)", "--run", reused)["explanations"]
    assert (found["stage"], found["atom"], found["status"]) == ("first", 'cook("bo")', "possible")
    (blank,) = found["reasons"][0]["reasons"]
    assert (blank["row"], blank["key"], blank["column"]) == (3, {"name": "bo"}, "job")
    lines = kenflow("explain", '-idle("ann")', "--run", reused).stdout.splitlines()
    assert lines[0] == '-idle("ann") is known in `second`.'
    assert lines[2].startswith('   └─ hired("ann"), by job/second.lp:1: ')

    conflict = kenflow.json("explain")
    assert conflict["run_id"] == failed
    assert sorted(one.get("line", 0) for one in conflict["explanations"][0]["reasons"]) == [0, 1, 3]
    assert "Did you mean `first`" in kenflow("explain", "a", "--stage", "frist", status=2).stderr


def test_solve_lists_what_to_find_out_next(kenflow):
    for name, text in FILES.items():
        Path(name).write_text(text)
    Path("people.csv").write_text("name,job\nann,cook\n\nbo,\n")
    solve = ["solve", "first.lp", "--facts", "person=people.csv", "--key", "person=name"]
    printed = kenflow(*solve, "--decisive-blanks", "--out", "out").stdout
    assert '  `job` of people.csv row 4 (bo): for cook("bo")\n' in printed
    listed = kenflow.json(*solve, "--decisive-blanks")["decisive_blanks"]
    assert listed == pq.read_table("out/decisive_blanks.parquet").to_pylist()
    assert "the table `decisive_blanks`" in kenflow("verify").stdout
    assert "decisive_blanks" not in kenflow.json(*solve)
    last, before, _ = (run["run_id"] for run in kenflow.json("runs"))
    assert "Answers: the same" in kenflow("diff", before, last).stdout
