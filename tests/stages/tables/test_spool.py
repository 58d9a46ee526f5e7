"""A spool gives back the rows that it took, in bytes that do not depend on how they came."""

import hashlib
import random
import threading
from collections import Counter
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kenflow.schemas.errors import KenflowError
from kenflow.stages.tables import encoding, spool
from kenflow.stages.tables.spool import Spool
from kenflow.stages.tables.stored import StoredTable

ROWS = 1000


@pytest.fixture(autouse=True)
def _small_limits(monkeypatch):
    monkeypatch.setattr(spool, "MOST_ROWS_IN_MEMORY", 100)
    monkeypatch.setattr(encoding, "ROW_GROUP_ROWS", 64)


def result(rows=ROWS):
    choose = random.Random(0).choice
    columns = {
        "id": range(rows),
        "job": [choose([None, "vet", "cook", "é", *"abcdefghij"]) for _ in range(rows)],
        "pay": pa.array(
            [choose([None, Decimal("1.50")]) for _ in range(rows)], pa.decimal128(9, 2)
        ),
        "status": [choose(["possible", "known"]) if row > 200 else "no" for row in range(rows)],
        "world_view": [1] * rows,
    }
    return pa.table(columns, metadata={"note": "kept"})


def parts(table, seed):
    """Cuts a table anywhere, into parts whose text is sometimes coded, with unused words."""
    rng, start = random.Random(seed), 0
    coded = table
    for name, codes in (("job", pa.int32()), ("status", pa.int8())):
        column = table[name].cast(pa.dictionary(codes, pa.string()))
        coded = coded.set_column(table.column_names.index(name), name, column)
    while start < len(table):
        size = rng.choice([0, 1, 7, 64, 300])
        yield rng.choice([table, coded]).slice(start, size)
        start += size


def spooled(table, seed, **options):
    with Spool(Path(), table.schema, **options) as collected:
        for part in parts(table, seed):
            collected.add(part)
        return collected.finish()


@pytest.mark.parametrize("coded", [(), ["job"]])
def test_the_bytes_do_not_depend_on_the_parts(coded):
    table = result()
    made = [spooled(table, seed, coded=coded, behind=seed % 2 == 0) for seed in range(6)]
    assert len({stored.path.read_bytes() for stored in made}) == 1
    assert pq.read_table(made[0].path).equals(table, check_metadata=True)
    assert made[0].group_rows == [64] * 15 + [40]
    assert made[0].statuses == Counter(table["status"].to_pylist())
    assert encoding.status_counts(StoredTable(made[0].path)) == made[0].statuses


def test_the_store_would_write_the_same():
    encoding.write_large(result(), Path("whole"), lambda _rows: None)
    assert spooled(result(), 0).path.read_bytes() == Path("whole").read_bytes()


@pytest.mark.parametrize("rows", [0, 1, 100])
def test_a_small_table_stays_in_memory(rows):
    table = result()[:rows]
    assert spooled(table, rows).equals(table, check_metadata=True)
    assert not list(Path().iterdir())


def test_a_few_wide_rows_go_to_disk(monkeypatch):
    monkeypatch.setattr(spool, "MOST_BYTES_IN_MEMORY", 500)
    assert spooled(result(50), 0).read().equals(result(50))


@pytest.mark.parametrize("rows", [10, ROWS])
def test_the_description_may_come_last(rows):
    collected = Spool(Path())
    collected.add(result(rows))
    assert collected.finish({b"late": b"yes"}).schema.metadata == {b"late": b"yes"}


def test_a_part_of_another_type_is_never_cast():
    collected = Spool(Path(), pa.schema({"x": pa.float32()}))
    with pytest.raises(AssertionError, match="a part has the columns"):
        collected.add(pa.table({"x": [0.1]}))


def test_an_unfinished_spool_leaves_nothing():
    with Spool(Path()) as collected:
        collected.add(result())
        assert list(Path().iterdir())
    assert not list(Path().iterdir())
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("spool")]


@pytest.mark.parametrize("failing", [1, 16])
def test_a_write_that_fails_behind_is_not_lost(monkeypatch, failing):
    write, calls = encoding.Encoder.write, []

    def full_disk(self, *slices):
        calls.append(None)
        if len(calls) == failing:
            raise OSError("No space left on device")
        write(self, *slices)

    monkeypatch.setattr(encoding.Encoder, "write", full_disk)
    with pytest.raises(KenflowError, match="No space left"):
        spooled(result(), 0)
    assert not list(Path().iterdir())


def test_columns_that_repeat_in_some_row_groups_come_back_as_they_were():
    runs = [1] * 200 + [2] * 128 + [None] * 128 + [2] * 100
    words = [run and ["known", "possible"][run - 1] for run in runs]
    kinds = {"amount": pa.decimal128(5, 1), "small": pa.int8(), "world_view": pa.int64()}
    columns = {name: pa.array(runs, kind) for name, kind in kinds.items()}
    table = pa.table(columns | {"lists": [[run] for run in runs], "job": words, "status": words})
    written = encoding.write_large(table, Path("whole"), lambda _rows: None)
    assert pq.read_table("whole").equals(table)
    assert written.statuses == {"known": 200, "possible": 228}
    stored = spooled(table, 0)
    assert stored.digest == written.digest == hashlib.sha256(stored.path.read_bytes()).hexdigest()
