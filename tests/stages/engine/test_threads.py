"""No result depends on the number of threads: not its order, nor which world view is first."""

import numpy as np
import pyarrow as pa
import pytest

from kenflow.kernels.device import host
from kenflow.schemas.traces.joins import JoinRow
from support.solving import solve

CLOSURE = "r(X, Y) :- e(X, Y). r(X, Z) :- r(X, Y), e(Y, Z). "
PROGRAMS = [
    CLOSURE + "n(X, N) :- e(X, _), N = #count { Y : r(X, Y) }.",
    "t(X, Y, Z) :- e(X, Y), e(Y, Z), e(X, Z). s(X, N) :- e(X, _), N = #sum { Z, Y : t(X, Y, Z) }.",
    CLOSURE + "a(X, Y) :- r(X, Y), not &k{b(X, Y)}. b(X, Y) :- r(X, Y), not &k{a(X, Y)}.",
    "h(Y) :- e(X, Y), e(Y, _). k(X) :- h(X), &k{k(X)}. #show k/1.",
    "v(Y) :- e(X, Y), e(_, X). c(X) :- v(X), not &k{d(X)}. d(X) :- v(X), not &k{c(X)}. "
    ":- &k{c(X)}, &k{c(Y)}, e(X, Y), X < Y.",
]


@pytest.mark.parametrize("spread", [1, 10_007])
@pytest.mark.parametrize("rules", PROGRAMS, ids=range(len(PROGRAMS)))
def test_threads_change_no_table(rules, spread, monkeypatch):
    monkeypatch.setattr(host, "WORD_OPERATIONS_PER_THREAD", 1)
    ends = np.random.default_rng(0).integers(60, size=(2, 400)) * spread
    tables = {"e": pa.table(dict(zip("xy", ends, strict=True)))}
    one, *several = (solve(rules, tables, threads=n, world_views=3) for n in (1, 2, 7, 7))
    assert max(row.threads or 0 for row in several[-1].rows(JoinRow)) > 1
    assert any(table.num_rows for table in one.answer.tables.values())
    for other in several:
        assert other.answer.tables == one.answer.tables
