"""The quick comparison of one column of ids with plain SQL counts what sets would."""

import random
from pathlib import Path

import duckdb
import pyarrow as pa
import pytest

from kenflow.stages.queries.plain import _counts_of_ids
from kenflow.stages.tables import encoding
from kenflow.stages.tables.stored import StoredTable


@pytest.fixture(params=["in memory", "on disk"])
def published(request, monkeypatch):
    def publish(ids, statuses, world_views):
        table = pa.table({"id": ids, "status": statuses, "world_view": world_views})
        if request.param == "in memory":
            return table
        monkeypatch.setattr(encoding, "ROW_GROUP_ROWS", 256)
        encoding.write_large(table, Path("view.parquet"), lambda _rows: None)
        return StoredTable(Path("view.parquet"))

    return publish


@pytest.mark.parametrize("others", [[], [-5000, 5000, 5000], [None, None]])
def test_the_counts_are_those_of_sets(published, others):
    rng = random.Random(0)
    ids = sorted(rng.sample(range(-1000, 1000), 1200))
    known = {*rng.sample(ids, 500), *ids[:300]}
    returned = [*rng.choices(range(ids[0], ids[-1]), k=900), *others]
    table = published(ids, ["known" if n in known else "possible" for n in ids], [1] * len(ids))
    with duckdb.connect() as connection:
        counts = _counts_of_ids(connection.from_arrow(pa.table({"id": returned})), table)
    plain, possible = set(returned), set(ids) - known
    assert counts == (len(plain), len(known & plain), len(known - plain), len(possible - plain))


@pytest.mark.parametrize(("last_id", "last_view"), [(None, 1), (0, 2), (2**40, 1)])
def test_nulls_further_world_views_and_far_ids_are_left_to_a_join(published, last_id, last_view):
    table = published([*range(1200), last_id], ["known"] * 1201, [*[1] * 1200, last_view])
    with duckdb.connect() as connection:
        assert _counts_of_ids(connection.sql("select 1"), table) is None
