"""Which uses of wide integers are kept from clingo's grounder."""

from pathlib import Path

import pyarrow as pa
import pytest

from kenflow.schemas.errors import InputError
from kenflow.stages.engine.analysis.analysis import Analysis, feeds_for
from kenflow.stages.engine.analysis.widths import require_32_bits
from kenflow.stages.engine.core.names import Constant, Signature
from kenflow.stages.engine.language.rules import Rules
from kenflow.stages.engine.language.source import Source


def require(text, cells=(), wide=()):
    """The statements of the last line go to clingo."""
    rules = Rules([Source.parse(Path("rules.lp"), text.encode())], {}, "g94")
    tables = {"g": pa.table({"s": list(range(len(cells))), "g": cells})} if cells else {}
    analysis = Analysis(rules, feeds_for(rules.sources, tables))
    require_32_bits(analysis, lambda place: place.start > text.rfind("\n"), wide)


@pytest.mark.parametrize(
    ("text", "cells", "message"),
    [
        ("low(S) :- g(S,G), G * 100 < 5000.", [30_000_000], "could reach 3,000,000,000"),
        ("h(G+1) :- g(_,G). i(H*H) :- h(H).", [70_000], "wrap at 32 bits"),
        ("n(N) :- N = #sum{G,S : g(S,G)}.", [2_000_000_000] * 2, "4,000,000,000"),
        ("big(S) :- g(S,G), G > 3.", [5_000_000_000], "past 32 bits"),
        ("h(G*G) :- g(_,G).\n{big} :- h(H), H > 3.", [70_000], "rules.lp:1:1 can compute"),
        ("a(100000). h(A*A) :- a(A).\n{i(H)} :- h(H). :- i(H), H > 3.", [], "rules.lp:1:12 can"),
    ],
)
def test_what_clingo_would_get_wrong_is_refused(text, cells, message):
    with pytest.raises(InputError, match=message):
        require(text, cells)
    require(f"{text}\n", cells)


def test_a_wide_result_may_be_tested_for_equality():
    text = "h(G*G) :- g(_,G).\n{i(H)} :- h(H). :- i(H), i(I), H {} I."
    require(text.replace("{}", "!="), [70_000])
    with pytest.raises(InputError):
        require(text.replace("{}", "<"), [70_000])


def test_recursive_arithmetic_is_wide_only_where_it_was_found_to_be():
    text = "n(0,1). n(I+1,X*10) :- n(I,X), I < 12.\n{big} :- n(_,X), X > 3."
    require(text)
    require(text, wide=[(Signature("n", 2), 0)])
    with pytest.raises(InputError, match="past 32 bits"):
        require(text, wide=[(Signature("n", 2), 1)])


def test_a_wide_literal_is_read_as_its_integer():
    text = "big :- n(X), X > 5000000000."
    analysis = Analysis(Rules([Source.parse(Path("rules.lp"), text.encode())], {}, "g94"), [])
    assert analysis.summaries[0].ordered[0].low == Constant(5_000_000_000)
    with pytest.raises(InputError, match="5000000000 is past 32 bits"):
        require_32_bits(analysis, lambda _place: True)
