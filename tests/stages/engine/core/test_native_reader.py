"""The reader of clingo's ground programs, given damaged ones, and ones too large."""

import re
from pathlib import Path

import pytest

from kenflow.schemas.errors import KenflowError
from kenflow.stages.engine.core import native
from support.fuzzing import assert_survives, mutant
from support.solving import solve

MOST = 2**31 - 1
RULES = """
{a; b; c}. d; e :- a. f :- #sum { 2 : a; 3 : not b } >= 3. g :- &k{d}, not &m{e}. :- f, c.
#external x. [free] #edge (1, 2) : a. #edge (2, 1) : b. #show p("q\\"", (1, -2)) : x. #show g/0.
"""
ASPIF_WORDS = [f"{number} ".encode() for number in (*range(-4, 14), 99, MOST, -MOST, 2**32 + 1)]


@pytest.fixture
def solve_ground(monkeypatch):
    """Solves RULES, with clingo's ground program changed on its way to the reader."""
    call, changes = native.call, []

    def call_after_change(step, *arguments):
        if step == "read_aspif":
            path = Path(arguments[0].decode())
            path.write_bytes(changes[-1](path.read_bytes()))
        return call(step, *arguments)

    def run(change):
        changes.append(change)
        return solve(RULES, world_views=2).answer.world_views

    monkeypatch.setattr(native, "call", call_after_change)
    return run


def test_a_damaged_ground_program_is_refused_or_solved(solve_ground):
    token = re.compile(rb"\S+\s")
    assert_survives(
        lambda seed: solve_ground(lambda text: mutant(seed, [text], ASPIF_WORDS, token)),
        lambda seed: seed,
    )


@pytest.mark.parametrize("atom", [MOST, 2**32 + 1])
def test_more_atoms_than_the_planner_can_number_are_refused(solve_ground, atom):
    with pytest.raises(KenflowError, match=r"too large|32 bits"):
        solve_ground(lambda text: text.replace(b"\n", f"\n1 0 1 {atom} 0 0\n".encode(), 1))
