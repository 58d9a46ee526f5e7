"""A `solve` can be rebuilt from the store alone, and large tables come back as they went in."""

import shutil
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kenflow.flows.pipeline.pipeline import GivenParams
from kenflow.flows.pipeline.pipeline_file import read_pipeline
from kenflow.flows.runner.graph import run_locally
from kenflow.flows.runner.reuse import Reuse
from kenflow.flows.runner.run import Run
from kenflow.schemas.errors import AuditError, InputError
from kenflow.stages.store import maintenance
from kenflow.stages.store.layout import Store
from kenflow.stages.store.recorder import Recorder
from kenflow.stages.store.solves import read_run
from kenflow.stages.tables.encoding import ROW_GROUP_ROWS
from support.solving import Listener

FILES = {
    "people.csv": "id,job\n1,cook\n2,\n",
    "rules.lp": '#include "more/cooks.lp". #show cook/1.',
    "more/cooks.lp": 'cook(P) :- job(P,"cook"), P < most.',
    "pipeline.yaml": """\
name: trial
stages:
  people: {uses: load, path: people.csv, key: id}
  decide: {uses: solve, program: rules.lp, facts: {person: people}, constants: {most: 9}}
""",
}


def run_job(store):
    for name, text in FILES.items():
        Path("job", name).parent.mkdir(parents=True, exist_ok=True)
        Path("job", name).write_text(text)
    pipeline = read_pipeline(Path("job/pipeline.yaml"), GivenParams())
    run = Run(pipeline, store, Listener())
    run.reuse = Reuse(store, pipeline)
    with run.recording():
        run_locally(run)
    shutil.rmtree("job")
    return run.recorder.run_id


def test_a_solve_comes_back_through_reuse_compaction_and_pruning():
    store = Store.open(None, create=True)
    first, second, moment, third = run_job(store), run_job(store), datetime.now(UTC), run_job(store)
    maintenance.compact(store, lambda _: None, lambda: None)
    assert maintenance.prune(store, moment, False, lambda _: None).runs == [second]
    assert read_run(store).run_id == third
    assert read_run(store).stages["decide"]["reused_from"] == first
    for wanted in (first[-8:], None):
        (solve,) = read_run(store, wanted).solves()
        assert solve.settings.constants == {"most": "9"}
        assert (solve.semantics(), solve.world_views, solve.more) == ("g94", 1, False)
        assert [source.file.text for source in solve.sources()] == [*FILES.values()][1:3]
        assert solve.tables()["person"]["job"].to_pylist() == ["cook", None]
        assert [row["domain"] for row in solve.domains] == [['"cook"', "other"]]
        assert solve.results["cook"].read()["status"].to_pylist() == ["known", "possible"]
    solve.rules[1].path.write_text("a.")
    with pytest.raises(AuditError, match="missing or damaged"):
        solve.sources()
    with pytest.raises(InputError, match="Did you mean `decide`"):
        read_run(store).solves("decid")


def test_a_run_from_before_settings_were_recorded():
    shutil.copytree(Path(__file__).parent / "stores/format-1/store", "old")
    with pytest.raises(InputError, match=r"earlier kenflow.*Run it again"):
        read_run(Store.open(Path("old")), "e204bbb0").solves()


def test_a_large_table_is_stored_exactly_however_it_is_chunked():
    rows = 2 * ROW_GROUP_ROWS + 6
    half = pa.array(["possible", "known", None]).take(np.arange(rows // 2) % 3)
    table = pa.table(
        {
            "arg1": np.arange(rows) * 2**40,
            "extremes": np.tile([-(2**63), 2**63 - 1], rows // 2),
            "text": pa.array(np.arange(rows)).cast(pa.large_string()),
            "when": pa.array(np.arange(rows), pa.timestamp("us", "Europe/Berlin")),
            "price": pa.repeat(Decimal("1.50"), rows),
            "status": pa.chunked_array([half, half]),
            "world_view": np.ones(rows, np.int64),
        },
        metadata={"kenflow": '{"source": "here"}'},
    )
    recorder = Recorder(Store.open(None, create=True))
    kept, again = (recorder.encode("p", t, lambda _: None) for t in (table, table.combine_chunks()))
    statuses = table["status"].to_pylist()
    assert kept.digest == again.digest
    assert (kept.known, kept.possible) == (statuses.count("known"), statuses.count("possible"))
    assert pq.read_table(kept.content).equals(table, check_metadata=True)
    assert kept.open().metadata.row_group(2).column(0).statistics.min == 2 * ROW_GROUP_ROWS * 2**40
    read = duckdb.read_parquet(str(kept.content)).select("arg1, extremes, status")
    assert read.to_arrow_table().equals(table.select(["arg1", "extremes", "status"]))
