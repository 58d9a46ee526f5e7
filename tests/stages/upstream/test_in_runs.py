"""A stage that solves others along is stored, explained, verified, reused and tested as any is."""

from pathlib import Path

import pyarrow as pa
import pytest
import yaml

import kenflow
from kenflow.flows.pipeline.pipeline import GivenParams
from kenflow.flows.pipeline.pipeline_file import read_pipeline
from kenflow.flows.runner.dry_run import _forecasts
from kenflow.flows.runner.reuse import Reuse
from kenflow.flows.runner.trial import read_trials
from kenflow.schemas.errors import InputError
from kenflow.stages.store.layout import Store
from kenflow.stages.store.solves import read_run
from support.explaining import texts, why
from support.solving import Listener
from support.stage_chains import load, run_stages, solve, sql, statuses, write_pipeline

K, P = "known", "possible"
PEOPLE = load("id,income / 1,90 / 2, / 3,10", key="id")
FIRST = "rich(P) :- income(P,I), I > 50."
SECOND = "vip(P) :- rich(P,_,_).  top(P) :- rich(P,_,_), small(P)."
CHAIN = {
    "people": PEOPLE,
    "first": solve(FIRST, facts={"p": "people"}),
    "small": sql("select id from people where income < ${most}"),
    "second": solve(SECOND, facts={"rich": "first.rich", "small": "small"}, verify=True),
}


def test_a_run_is_verified_explained_and_reused_by_all_that_it_solves():
    path = write_pipeline({"most": 60}, **CHAIN)
    assert statuses(run(path)["second.top"]) == {2: P}
    (stored,) = read_run(Store.open(Path("store"))).solves("second")
    told = "\n".join(texts(why(stored, "top(2)")))
    assert "51 to 59" in told
    assert "first.rich(2), by first.lp:1: rich(P) :- income(P,I), I > 50." in told
    assert "first_" not in told

    def forecast():
        reuse = Reuse(Store.open(Path("store")), read_pipeline(path, GivenParams()))
        return {stage: action for stage, action, *_ in _forecasts(reuse)}["second"]

    assert forecast() == "reuse"
    # The first stage publishes the same table as before.
    Path("first.lp").write_text(FIRST.replace("50", "70"))
    assert forecast() == "maybe"
    assert statuses(run(path)["second.top"]) == {}


def run(path):
    return kenflow.run(path, store="store")


def test_a_test_of_the_pipeline_solves_along():
    path = write_pipeline({"most": 60}, **CHAIN)
    given = {"people": [{"id": 7, "income": 55}, {"id": 8, "income": None}]}
    tests = {"t": {"given": given, "expect": {"second.top": {K: [7], P: [8]}}}}
    path.write_text(path.read_text() + yaml.safe_dump({"tests": tests}))
    (trial,) = read_trials(path, Listener())
    assert trial.run().passed


def test_a_result_that_python_hands_on_is_read_by_its_status_or_refused():
    people = {"id": [1, 2, 3], "income": [90, None, 10]}
    rich = kenflow.solve(FIRST, {"p": people}, keys={"p": "id"}, store=False)["rich"]

    def second(rules, table):
        return statuses(kenflow.solve(rules, {"rich": table}, store=False)["vip"])

    assert second('vip(P) :- rich(P,"possible",_).', rich) == {2: K}
    assert second("vip(P) :- rich(P).", rich.slice(0, 1).select(["arg1"])) == {1: K}
    for table in (rich, rich.select(["arg1"]), rich.to_pydict()):
        with pytest.raises(InputError, match="as two stages of one pipeline"):
            second("vip(P) :- rich(P).", table)


class Settings(kenflow.StageSettings):
    input: kenflow.TableName
    does: str


_DEEDS = {
    "nothing": lambda table: table,
    "drops the status": lambda table: table.select(["arg1"]),
    "keeps the known": lambda table: table.filter(pa.compute.equal(table["status"], K)).select([0]),
    "sorts": lambda table: table.sort_by([("arg1", "descending")]),
    "forgets": lambda table: table.replace_schema_metadata(),
}
OWN = kenflow.StageKind(Settings, lambda own, inputs, _: _DEEDS[own.does](inputs[own.input]))


def through_own_stage(does, given="first.rich", rules="vip(P) :- rich(P).", people=PEOPLE):
    tables = run_stages(
        people=people,
        first=CHAIN["first"],
        own={"uses": f"{__name__}:OWN", "input": given, "does": does},
        second=solve(rules, facts={"rich": "own"}),
    )
    return statuses(tables["second.vip"])


def test_a_stage_of_ones_own_passes_a_result_on_or_is_refused():
    assert through_own_stage("nothing") == {1: K, 2: P}
    assert through_own_stage("keeps the known") == {1: K}
    for does in ("drops the status", "sorts"):
        with pytest.raises(InputError, match="A stage of your own cannot be solved along"):
            through_own_stage(does)
    with pytest.raises(InputError, match="loses which rows of `people` may not exist"):
        through_own_stage(
            "forgets", "people", "vip(P) :- rich(P,_).", PEOPLE | {"uncertain_if": "id = 1"}
        )
