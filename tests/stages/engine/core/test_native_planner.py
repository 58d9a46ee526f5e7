"""The planner's C++ at its edges. test_sanitizers.py runs this file under its instruments too."""

import re

import pytest

from kenflow.schemas.errors import KenflowError
from kenflow.schemas.settings.solve import SEMANTICS
from kenflow.stages.engine.solving.engines import Limits
from support import random_programs, reference
from support.seeds import PROGRAMS
from support.solving import solve

MOST = 2**31 - 1


@pytest.mark.parametrize("semantics", SEMANTICS)
@pytest.mark.parametrize(
    "way",
    [{}, {"engine": "search"}, {"engine": "search", "limits": Limits(layered=0, batched_rules=0)}],
)
def test_every_step_agrees_with_the_reference(semantics, way):
    for seed in range(50_000, 50_000 + PROGRAMS // 80):
        rules = random_programs.program(seed)
        found = solve(random_programs.text(rules), semantics=semantics, **way).views
        assert found == reference.world_views(rules, semantics), f"seed {seed}"


@pytest.mark.parametrize("engine", ["kernel", "search"])
@pytest.mark.parametrize("weight", [MOST, 2**30, 2**29])
def test_weights_that_add_up_past_32_bits_work_or_are_refused(engine, weight):
    rules = f"a. {{b; c; d; e}}. :- not b. :- not c. big :- #sum {{ {weight},a : a; "
    rules += "; ".join(f"{weight},{atom} : {atom}" for atom in "bcde") + f" }} >= {MOST}."
    try:
        solution = solve(rules, engine=engine)
    except KenflowError as refusal:
        solution = str(refusal)
    if isinstance(solution, str):
        assert re.search("overflow|32", solution)
    else:
        assert "big" in (solution.possible if weight == 2**29 else solution.known)


@pytest.mark.parametrize("capacity", ["max_candidates", "max_worlds", "max_models_per_reduction"])
def test_a_workspace_past_any_address_is_refused(capacity):
    with pytest.raises((MemoryError, KenflowError)):
        solve("{a}. b :- &m{a}.", engine="kernel", workspace={capacity: 2**64 - 1})
