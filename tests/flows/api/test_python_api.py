"""`kenflow.solve`, `kenflow.run` and `kenflow.open_store`."""

import doctest
import os
import signal
import warnings
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import kenflow as api
from support.outside import ROOT

RULES = 'cook(P) :- job(P, "cook"), age(P, A), A > 17.'
PEOPLE = {"id": [1, 2, 3, 4], "job": ["cook", None, "cook", "vet"], "age": [30, 40, None, 50]}
VIEW = [{"known": ["cook(1)"], "possible": ["cook(2)", "cook(3)"]}]


def solve(table, **options):
    return api.solve(RULES, {"person": table}, **{"keys": {"person": "id"}} | options)


def test_the_manual():
    flags = doctest.ELLIPSIS
    done = doctest.testfile(str(ROOT / "docs/python.md"), False, optionflags=flags)
    assert done.attempted > 15
    assert not done.failed


def test_the_blanks_to_find_out():
    blanks = solve(PEOPLE, decisive_blanks=True)["decisive_blanks"]
    assert sorted(blanks["column_name"].to_pylist()) == ["age", "job"]


def as_file():
    pd.DataFrame(PEOPLE).to_csv("people.csv", index=False)
    return Path("people.csv")


@pytest.mark.parametrize(
    "table",
    [
        lambda: PEOPLE,
        lambda: pa.table(PEOPLE),
        lambda: pd.DataFrame(PEOPLE, index=[7, 5, 3, 9]),
        lambda: pd.DataFrame(PEOPLE).set_index("id").astype({"job": "category", "age": "Int8"}),
        lambda: pl.DataFrame(PEOPLE),
        lambda: pl.DataFrame(PEOPLE).with_columns(
            pl.col("job").cast(pl.Categorical),
            pl.col("age").cast(pl.Float64).fill_null(float("nan")),
        ),
        lambda: duckdb.connect().from_arrow(pa.table(PEOPLE)),
        as_file,
        lambda: str(as_file()),
    ],
)
def test_every_form_of_table_gives_the_same(table):
    assert solve(table(), verify=True).world_views == VIEW


def test_an_unnamed_index_is_no_argument():
    edges = pd.DataFrame({"a": [1, 2, 3], "b": [2, 3, 4]}).iloc[[2, 0]]
    found = api.solve("to(B) :- edge(_, B).", {"edge": edges}, store=False)
    assert found["to"]["arg1"].to_pylist() == [2, 4]
    assert not os.listdir()


def test_rules_as_text_and_files_together():
    Path("a.lp").write_text("a.")
    Path("b.lp").write_text("b.")
    found = api.solve(["a.lp", '#include "b.lp". c :- a, b.', "d :- c. % as in a.lp"])
    assert list(found) == ["a", "b", "c", "d"]


def test_numpy_values_as_settings():
    ages = pd.Series([1, 17])
    with pytest.warns(api.KenflowWarning, match="declared domain"):
        found = solve(PEOPLE, domains={"person.age": ages})
    assert found.world_views == [{"known": ["cook(1)"], "possible": ["cook(2)"]}]
    assert api.solve("p(n).", constants={"n": ages.max()})["p"]["arg1"].to_pylist() == [17]


def test_a_domain_from_a_later_table():
    found = api.solve(
        'other(P) :- job(P, J), J != "cook", J != "vet". #show other/1. #defined jobs/1.',
        {"person": PEOPLE, "jobs": {"name": ["cook", "vet"]}},
        keys={"person": "id"},
        domains={"person.job": {"from": "jobs.name"}},
    )
    assert found.world_views == [{"known": [], "possible": []}]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: api.solve("missing.lp"), "missing.lp does not exist"),
        (lambda: api.solve(["a.", "b :-"]), "<rules 2>:1"),
        (lambda: api.solve([]), "empty list"),
        (lambda: api.solve('a("\udc80").'), "not Unicode"),
        (lambda: api.solve(7), "Give text or a path"),
        (lambda: api.solve("a.", semantics="banana"), "g94, k15, s16 and faeel"),
        (lambda: api.solve("a.", device="gpu"), "'auto', 'cuda' or 'cpu'"),
        (lambda: api.solve("a.", pd.DataFrame(PEOPLE)), "`facts` must be a dict"),
        (lambda: solve([1, 2]), "is a list. Give an Arrow table"),
        (lambda: solve(pd.DataFrame({"id": [1, "a"]})), "column id"),
        (lambda: solve({"id": [1, 1]}), "rows? 0"),
        (lambda: solve(PEOPLE, keys={"persons": "id"}), "Did you mean `person`"),
        (lambda: solve(PEOPLE, load={"person": {"prefx": "a"}}), "Did you mean `prefix`"),
        (lambda: api.run("missing.yaml"), "does not exist"),
        (lambda: api.open_store("nowhere"), "no store"),
    ],
)
def test_mistakes_are_input_errors(call, message):
    with pytest.raises(api.InputError, match=message):
        call()


def test_warnings_point_at_the_caller_and_are_kept():
    with pytest.warns(api.KenflowWarning) as caught:
        found = api.solve("a :- not &k{b}. b :- not &k{a}. c :- flaged.")
    assert [one.filename for one in caught] == [__file__] * 2
    assert "never defined" in str(caught[0].message)
    assert "other world views" in str(caught[1].message)
    assert "and there are more" in repr(found)
    assert api.open_store().query("from warnings").num_rows == 1
    with warnings.catch_warnings(action="error"):
        assert len(api.solve("a :- not &k{b}. b :- not &k{a}.", world_views=2).world_views) == 2
        assert api.solve(":- not a. {a}. :- a.").status == "unsat"


def test_threads_leave_the_process_as_it_was(capfd):
    def state():
        handlers = map(signal.getsignal, (signal.SIGINT, signal.SIGTERM))
        return os.getcwd(), dict(os.environ), *handlers

    def count(limit):
        rules = f"small(P) :- person(P), P <= {limit}."
        return api.solve(rules, {"person": {"id": range(1, 30)}})["small"].num_rows

    before = state()
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(count, range(18))) == list(range(18))
    assert state() == before
    assert capfd.readouterr().out == ""
    assert api.open_store().runs()["status"].to_pylist() == ["completed"] * 18


def test_a_memory_limit():
    with pytest.raises(api.KenflowError, match="memory_limit"):
        api.solve("p(X,Y) :- t(X), t(Y).", {"t": {"x": range(30_000)}}, memory_limit="400MB")


def test_ctrl_c_stays_an_interrupt():
    class Interrupting:
        def __arrow_c_stream__(self, requested_schema=None):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        solve(Interrupting())
    assert api.open_store().runs()["status"].to_pylist() == ["cancelled"]


def test_a_failed_audit_is_an_exception_and_publishes_nothing():
    Path("pipeline.yaml").write_text(
        "name: trial\nstages:\n  t: {uses: sql, query: select 1 as n}\n"
        "  out: {uses: export, input: t, path: out.csv}\naudits: {none: from t}\n"
    )
    with pytest.raises(api.AuditError, match="`none` failed"):
        api.run("pipeline.yaml")
    assert not Path("out.csv").exists()
    with pytest.raises(api.AuditError, match="fails `none`"):
        api.open_store().audit()


def of_values(rules, cells, frame=dict, **options):
    table = frame({"id": list(range(len(cells))), "v": cells})
    return api.solve(rules, {"t": table}, keys={"t": "id"}, store=False, **options).world_views


@pytest.mark.parametrize("frame", [dict, pd.DataFrame])
def test_numbers_among_ranges(frame):
    cells, load = [1.234, "<0.5", float("nan"), 0], {"t": {"columns": {"v": {"ranges": True}}}}
    views = of_values("low(P) :- v(P,V), V < 1.", cells, frame, load=load)
    assert views == [{"known": ["low(1)", "low(3)"], "possible": ["low(2)"]}]


@pytest.mark.filterwarnings("ignore:.*holds whole numbers with a point")
@pytest.mark.parametrize("frame", [dict, pd.DataFrame])
def test_whole_decimals_are_decimals(frame):
    cells = [Decimal(3), None]
    assert of_values("z(P) :- v(P,V), V > 3, V < 4.", cells, frame)[0]["possible"] == ["z(1)"]
    with pytest.raises(api.InputError, match="type: decimal"):
        of_values("half(P,V/2) :- v(P,V).", cells, frame)


def test_a_narrow_float_is_its_shortest_spelling():
    views = of_values("z(P) :- v(P,limit).", [0.3], constants={"limit": np.float32(0.3)})
    assert views[0]["known"] == ["z(0)"]


def test_a_summary_counts_world_views_apart():
    rules = "p(1) :- not &k{ p(2) }. p(2) :- not &k{ p(1) }."
    found = api.solve(rules, world_views="all", store=False)
    assert "p: 1 known in each of 2 world views" in repr(found)
