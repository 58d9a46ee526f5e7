"""Tables that are read a piece at a time are explained as they are when read whole."""

from unittest import mock

import pyarrow.parquet as pq
import pytest

from kenflow.stages.explain import demand, totals
from kenflow.stages.explain.errors import CannotExplainError
from kenflow.stages.store.stored_files import StoredFile
from support.explaining import stored, why
from support.fillings import Case, Table
from support.large_runs import as_large, households, in_row_groups, random_solve
from support.random_tables import loaded
from support.verifying import forged

pytestmark = [
    pytest.mark.filterwarnings("ignore::kenflow.KenflowWarning"),
    pytest.mark.usefixtures("sums_of_distinct_values"),
]


@pytest.mark.parametrize("seed", [2, 15, 21])
def test_a_random_policy_is_explained_alike(seed):
    solve, view = random_solve(seed)
    atoms = [*view["known"][-2:], *view["possible"][-2:], "x(3,1)"]
    expected = [why(solve, atom) for atom in atoms]
    with as_large():
        assert [why(solve, atom) for atom in atoms] == expected


def test_households_are_explained_with_no_file_read_whole():
    solve = households()
    atoms = [*(f"poor({n})" for n in range(16, 21)), *(f'exposed("p{n}")' for n in range(56, 61))]
    expected = [why(solve, atom) for atom in atoms]
    assert {found["status"] for found in expected} == {"known", "possible", "false"}
    with as_large(), mock.patch.object(StoredFile, "read", side_effect=AssertionError):
        assert [why(solve, atom) for atom in atoms] == expected


def test_of_other_columns_than_the_key_only_one_row_group_is_read():
    solve, read = households(), pq.ParquetFile.read_row_group
    with as_large(), mock.patch.object(pq.ParquetFile, "read_row_group", autospec=True) as spy:
        spy.side_effect = read
        why(solve, 'exposed("p57")')
    groups = {call.args[1] for call in spy.mock_calls if {"lead", "job"} & set(call.args[2])}
    assert groups == {57 // 4}


def test_a_stored_status_in_a_late_piece_is_still_compared():
    solve = households()
    last = solve.results["poor"].read()[0][-1]
    solve = in_row_groups(forged(solve, "poor", lambda table: table[:-1]))
    with as_large(), pytest.raises(CannotExplainError, match="it is stored as false"):
        why(solve, f"poor({last})")


def test_totals_add_up_over_pieces(monkeypatch):
    monkeypatch.setattr(totals, "FEW_ROWS", 1)
    monkeypatch.setattr(demand, "MOST_MATCHES", 30)
    aggregates = ["#count{P : x(P,2)}", "#sum{V : x(P,V)}", "#sum{V,P : x(P,V), 4 > V}"]
    aggregates += ["#min{V : x(P,V), P > 1}", "#max{V : x(P,V)}"]
    rules = [f"n({at},N) :- N = {aggregate}." for at, aggregate in enumerate(aggregates)]
    table = Table({"id": list(range(40)), "x": [n * n % 7 - 2 for n in range(40)]}, ["id"])
    solve, (view,) = stored(
        "".join(rules) + "any :- x(P,V), V*V > 3.", loaded(Case(["x(t("], {"t": table}, []))
    )
    solve, atoms = in_row_groups(solve), [atom for atom in view["known"] if atom != "any"]
    expected = [why(solve, atom) for atom in atoms]
    with as_large():
        assert [why(solve, atom) for atom in atoms] == expected
        with pytest.raises(CannotExplainError, match="over 30 matches"):
            why(solve, "any")
