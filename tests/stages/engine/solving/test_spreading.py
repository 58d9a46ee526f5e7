"""Cutting a program into shares for a cluster changes no answer, under any semantics."""

import pickle

import pytest

from kenflow.schemas.settings.solve import SEMANTICS
from support import random_programs
from support.seeds import PROGRAMS, dealt
from support.solving import solve

SEEDS = dealt(SEMANTICS, PROGRAMS // 80)
SEED_OF_ONE_VIEW = 60  # under g94, few of these programs have just one world view


class OneAfterAnother:
    capacity = 2

    def __init__(self):
        self.most_shares = 0

    def map(self, work, parts, context):
        self.most_shares = max(self.most_shares, len(parts))
        return [
            work(part, context)
            for work, part in pickle.loads(pickle.dumps([(work, p) for p in parts]))
        ]


@pytest.mark.parametrize("semantics", SEMANTICS)
@pytest.mark.slow
def test_random_programs(semantics):
    cluster, counts = OneAfterAnother(), set()
    for seed in [*SEEDS[semantics], SEED_OF_ONE_VIEW]:
        parts = [random_programs.contested_program(seed + n) for n in range(3)]
        text = "\n".join(
            random_programs.text(rules, suffix=f"_{n}") for n, rules in enumerate(parts)
        )
        text += f"n(1..{seed % 3}). x(N) :- n(N), not &k{{y(N)}}. y(N) :- n(N), not &k{{x(N)}}."
        alone = solve(text, semantics=semantics).views
        assert solve(text, semantics=semantics, cluster=cluster).views == alone, text
        two = solve(text, semantics=semantics, cluster=cluster, world_views=2)
        assert len(two.views) == min(2, len(alone))
        assert all(view in alone for view in two.views)
        assert two.answer.more in (None, len(alone) > 2)
        counts.add(min(len(alone), 3))
    assert counts == {0, 1, 2, 3}
    assert cluster.most_shares > 2
