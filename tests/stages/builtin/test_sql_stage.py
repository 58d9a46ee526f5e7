"""SQL sees a table on disk as it sees the same one in memory."""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kenflow.flows.runner.chain import run_chain
from kenflow.schemas.errors import InputError
from kenflow.schemas.settings.tables import SqlSettings
from kenflow.stages.base.context import MAIN_OUTPUT, StageContext
from kenflow.stages.builtin.sql import KIND
from kenflow.stages.tables.stored import StoredTable
from support.loading import load
from support.solving import Listener

NOON = datetime(2020, 1, 1, 12, 0, 0, 5)
PLAIN = {
    "id": pa.array([2], pa.uint8()),
    "Name": ["é"],
    "ratio": pa.array([0.1], pa.float32()),
    "pay": [Decimal("1.50")],
    "day": [date(2020, 1, 1)],
    "at": [NOON],
    "utc": [NOON.replace(tzinfo=UTC)],
    "is": [True],
}
OTHERS = {
    "took": [timedelta(1)],
    "clock": [time(1)],
    "milli": pa.array([1], pa.timestamp("ms")),
    "list": [[1]],
}


def stored(table):
    path = Path("a [1]/key=value/t.parquet").absolute()
    path.parent.mkdir(parents=True)
    pq.write_table(table, path, row_group_size=2)
    return StoredTable(path)


def run(query, table, **settings):
    context = StageContext("run", "sql", "cpu", Listener(), run_chain, drafts=Path("drafts"))
    chosen = SqlSettings(uses="sql", query=query, **settings)
    return KIND.run(chosen, {"t": table}, context).tables[MAIN_OUTPUT]


@pytest.mark.parametrize("columns", [PLAIN, PLAIN | OTHERS])
def test_types(columns, monkeypatch):
    table = pa.table(columns)
    table = pa.concat_tables([table, table.take(pa.nulls(2, pa.int8()))])
    monkeypatch.setattr(StoredTable, "read", None)
    query = "select typeof(columns(*)), columns(*)::text as 'text_\\0' from t"
    assert run(query, stored(table)).equals(run(query, table), check_metadata=True)


def test_ranges_and_domains_come_through():
    table = load(
        "id,lead,job\n1,<0.5,a\n2,3,b\n3,>9,\n", key="id", columns={"lead": {"ranges": True}}
    ).table
    query = "from t order by id desc"
    settings = {"key": "id", "columns": {"job": {"domain": {"from": "t.job"}}}}
    made = run(query, stored(table), **settings)
    assert made.equals(run(query, table, **settings), check_metadata=True)
    assert b"ranged_rows" in made.schema.metadata[b"kenflow"]


def test_no_other_file_can_be_read():
    table = stored(pa.table({"id": [1]}))
    pq.write_table(table.read(), "other.parquet")
    with pytest.raises(InputError, match="only kenflow's own tables"):
        run("from t, read_parquet('other.parquet')", table)
