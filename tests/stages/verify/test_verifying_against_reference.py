"""The verifier accepts the reference solver's world views of random programs, and no others."""

import random
from pathlib import Path

import pytest

from kenflow.stages.engine.language.source import Source
from kenflow.stages.verify import consequences
from kenflow.stages.verify.claims import Row
from kenflow.stages.verify.comparison import Comparison
from kenflow.stages.verify.program_text import Problem
from kenflow.stages.verify.view_finder import ViewFinder
from kenflow.stages.verify.whole_program import ground_whole
from support import random_programs, reference
from support.seeds import PROGRAMS, dealt

SEEDS = dealt(["g94", "k15", "s16", "faeel"], PROGRAMS // 60)


def comparison_for(text, semantics, hidden):
    source = Source.parse(Path("rules.lp"), text.encode())
    program = ground_whole(Problem([source], {}, semantics, False, []), 1e9, lambda _: None)
    shown = {str(symbol): atom for symbol, atom in program.shown.items()}
    atoms = {Row(name, ()): [atom] for name, atom in shown.items() if name not in hidden}
    return Comparison(ViewFinder(program, lambda _: None), atoms, semantics)


def claim(view, hidden):
    sides = zip(("known", "possible"), view, strict=True)
    return {Row(a, ()): [status] for status, atoms in sides for a in atoms if a not in hidden}


@pytest.mark.parametrize("semantics", SEEDS)
@pytest.mark.parametrize("draw", [random_programs.program, random_programs.contested_program])
def test_exactly_the_true_world_views_pass(draw, semantics, monkeypatch):
    refused = 0
    for seed in SEEDS[semantics]:
        # Half of them take the short cut that is meant for parts with many choices.
        monkeypatch.setattr(consequences, "_FEW_CHOICES", 99 * (seed % 2))
        rules, rng = draw(seed), random.Random(seed)
        text, atoms = random_programs.text(rules), sorted({a for r in rules for a in r.head})
        hidden = set(rng.sample(atoms, rng.randrange(len(atoms) + 1) // 2))
        comparison = comparison_for(text, semantics, hidden)
        true = [claim(view, hidden) for view in reference.world_views(rules, semantics)]
        exact = comparison.is_exact
        for original in (true or [{}]) if exact and atoms else ():
            atom = Row(rng.choice(atoms), ())
            other = original | {atom: [rng.choice(["known", "possible", "false"])]}
            other = {row: status for row, status in other.items() if status != ["false"]}
            assert bool(comparison.match(other, alone=False)) == (other in true), f"{seed}:\n{text}"
            refused += other not in true
        for view in true:
            assert comparison.has_another(), f"{seed}:\n{text}"
            assert comparison.match(view), f"{seed}:\n{text}"
        assert not (exact and comparison.has_another()), f"{seed}:\n{text}"
    assert refused > len(SEEDS[semantics]) / 20
