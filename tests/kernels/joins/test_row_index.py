"""A hash table of rows is indexed anew each time that it grows."""

import random

import pytest

from support.random_datalog import only_model
from support.solving import solve


@pytest.mark.parametrize("workers", [3, 20, 64])
def test_at_several_grid_sizes(cupy, workers, monkeypatch):
    monkeypatch.setattr("kenflow.kernels.device.cuda.MOST_WORKERS", workers)
    lots = random.Random(0)
    ends = [[lots.randrange(30) * 10_007 for _ in "xy"] for _ in range(70)]
    text = "".join(f"e({x},{y})." for x, y in ends)
    text += "r(X,Y,1) :- e(X,Y). r(X,Z,1-P) :- r(X,Y,P), e(Y,Z)."
    assert solve(text, device="cuda").known == only_model(text)
