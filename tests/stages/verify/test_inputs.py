"""A sample of tables that stay on disk is that of the same tables in memory."""

import json
from pathlib import Path
from unittest import mock

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import kenflow as api
from kenflow.stages.store.layout import Store
from kenflow.stages.store.solves import read_run
from kenflow.stages.store.stored_files import StoredFile
from kenflow.stages.tables.stored import StoredTable
from support.explaining import why
from support.large_runs import (
    HOUSEHOLD_RULES,
    PEOPLE,
    as_large,
    households,
    random_solve,
    write_households,
)
from support.streaming import streamed
from support.verifying import forged, sampled, verified

pytestmark = pytest.mark.filterwarnings("ignore::kenflow.KenflowWarning")


@pytest.mark.parametrize("seed", [6, 15, 21])
def test_a_random_policy_is_verified_alike(seed):
    solve, _ = random_solve(seed)
    expected = sampled(solve, seed, keys=3)
    assert (expected.verdict, expected.sampled_keys) == ("verified", 3)
    with as_large():
        assert sampled(solve, seed, keys=3) == expected


def test_households_are_sampled_with_no_file_read_whole_and_forgeries_fail():
    def flipped(table):
        statuses = pc.if_else(pc.equal(table["status"], "known"), "possible", "known")
        return table.set_column(1, "status", statuses)

    def with_odd_end(table):
        return table.set_column(2, "world_view", pa.array([1] * (len(table) - 1) + [2]))

    solve = households()
    changes = [flipped, lambda table: table[:0], with_odd_end]
    forgeries = [forged(solve, name, change) for name in solve.results for change in changes]
    expected = [sampled(own, keys=8) for own in (solve, *forgeries)]
    assert [row.verdict for row in expected] == ["verified", *["failed"] * 6]
    assert "for 8 of the 20 keys" in expected[0].proved[0]
    with as_large():
        assert verified(solve).verdict == "verified"
        with mock.patch.object(StoredFile, "read"), mock.patch.object(StoredTable, "read"):
            assert [sampled(own, keys=8) for own in (solve, *forgeries)] == expected
            assert not StoredFile.read.called
            assert not StoredTable.read.called


def test_a_streamed_run_that_was_reused_is_verified_and_explained():
    write_households()
    Path("rules.lp").write_text(HOUSEHOLD_RULES)
    facts = {"person": "people", "household": "homes"}
    stages = {
        "people": {"uses": "load", "path": "people.csv", **PEOPLE},
        "homes": {"uses": "load", "path": "homes.csv", "key": "id"},
        "decide": {"uses": "solve", "program": "rules.lp", "facts": facts, "verify": True},
    }
    Path("pipeline.yaml").write_text(json.dumps({"name": "homes", "stages": stages}))
    with streamed(), as_large():
        api.run("pipeline.yaml")
        run = read_run(Store.open(None), api.run("pipeline.yaml").run_id)
        assert run.stages["decide"]["reused_from"]
        assert sampled(*run.solves()).verdict == "verified"
        assert why(*run.solves(), 'exposed("p57")')["status"] == "false"
        assert why(*run.solves(), 'exposed("p56")')["status"] == "possible"


def test_too_many_facts_are_refused_before_they_are_read():
    solve = households("one_home :- home(P,H), home(Q,G), H < G. :- not one_home.")
    with as_large(), mock.patch.object(StoredTable, "read", side_effect=AssertionError):
        row = verified(solve, facts_without_sampling=0, facts=10)
    assert row.verdict == "cannot_check"
    assert "no sample is sound" in row.not_proved[0]


def test_a_damaged_page_of_a_large_result_fails():
    solve = households()
    path = Path(solve.results["poor"].path)
    chunk, content = pq.read_metadata(path).row_group(1).column(0), bytearray(path.read_bytes())
    content[chunk.data_page_offset : chunk.data_page_offset + 8] = b"\xff" * 8
    path.write_bytes(content)
    with as_large():
        assert "missing or damaged" in sampled(solve).faults[-1]
