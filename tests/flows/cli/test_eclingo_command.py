import subprocess
from pathlib import Path

import pytest

RIVALS = "a :- not &k{b}. b :- not &k{a}."


@pytest.fixture
def eclingo(kenflow):
    def run(*arguments, piped="", status=0):
        command = [*kenflow.command, "eclingo", *arguments]
        done = subprocess.run(command, input=piped, capture_output=True, text=True, timeout=400)
        assert (done.returncode, "Traceback" in done.stderr) == (status, False), done.stderr
        return done.stderr if status else done.stdout.splitlines()

    return run


@pytest.mark.parametrize(
    ("rules", "line"),
    [
        ("f. {c;d}. x :- &k{f}, &m{c}, not &k{d}. y :- &k{not d}.", "&k{f} &m{c} &m{d}"),
        ("-p(1..2). q :- &k{-p(1)}, &m{-p(2)}.", "&k{-p(1)} &m{-p(2)}"),
        ("f. {c;d}. x :- &m{d}. #show f/0. #show c/0.", "&k{f} &m{c}"),
        ("f.", ""),
    ],
)
def test_which_literals_are_printed(eclingo, rules, line):
    assert eclingo(piped=rules) == ["Solving...", "World view: 1", line, "SATISFIABLE"]


def test_the_usage(eclingo, kenflow):
    Path("two.lp").write_text(RIVALS)
    both = eclingo("0", "two.lp")
    assert sorted(both[2::2]) == ["&k{a}", "&k{b}"]
    assert both == eclingo("two.lp", "-n2")
    assert both == kenflow("solve", "two.lp", "-n", "0", "--format", "eclingo").stdout.splitlines()
    lines = eclingo("two.lp", "-", "-c", "n=1", "--stats", piped=":- n = 1.")
    assert lines[:2] == ["Solving...", "UNSATISFIABLE"]
    assert lines[2].startswith("Time ")


def test_the_exit_statuses(eclingo):
    assert eclingo(piped="a.\nb :- &k{a; b}.", status=65).startswith("<stdin>:2:")
    assert "does not exist" in eclingo("absent.lp", status=65)
    assert "--outf=2 is not an option" in eclingo("--outf=2", status=1)
