"""A term that is too deep for clingo's stack is refused, and one just short of that is solved."""

import pyarrow as pa
import pytest

from kenflow.schemas.errors import InputError
from support.solving import solve

DEEP = {
    "functions": lambda n: "f(" * n + "1" + ")" * n,
    "a sum": lambda n: "1+" * n + "1",
    "signs": lambda n: "-" * n + "1",
    "ranges": lambda n: "1.." * n + "1",
    "sums of sums": lambda n: "(" * (n // 100) + "1" + ("+1" * 99 + ")") * (n // 100),
}


@pytest.mark.parametrize("term", DEEP.values(), ids=DEEP)
def test_the_limit(term):
    assert solve(f"p({term(900)}). q :- &k{{p(_)}}. #show q/0.").known == ["q"]
    with pytest.raises(InputError, match=r"rules.lp:2:.*the limit is 1,000 levels"):
        solve(f"a.\np({term(100_000)}).")


def test_a_wide_term_is_not_deep():
    assert solve(f"p({';'.join(['-f(1+1)'] * 5000)}).").known == ["p(-f(2))"]


def test_the_checks_against_tables_follow_a_deep_term():
    rules = f"z(X) :- t(X), X < {'1+' * 335}1."
    assert solve(rules, {"t": pa.table({"x": [335, 336]})}).known == ["z(335)"]
