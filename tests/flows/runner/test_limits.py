"""What is too large gets a clear message, never a crash."""

from pathlib import Path

from support.solving import solve


def test_out_of_memory_fails_the_run_at_a_limit(kenflow):
    Path("a.lp").write_text("{a}. b :- &m{a}.")
    stage = f"uses: solve, program: a.lp, engine: kernel, workspace: {{max_worlds: {2**62}}}"
    Path("p.yaml").write_text(f"name: p\nstages:\n  s: {{{stage}}}")
    assert "Out of memory" in kenflow("run", "p.yaml", "--local", status=4).stderr
    assert [run["status"] for run in kenflow.json("runs")] == ["failed"]


def test_a_long_statement_need_not_be_deep():
    assert len(solve(f"p({';'.join(f'f(-{n})' for n in range(12_000))}).").known) == 12_000
