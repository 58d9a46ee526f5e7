"""Parquet as Spark, pandas and table formats write it, read both whole and in batches."""

import sys
import uuid
from datetime import datetime
from decimal import Decimal
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import kenflow
from kenflow.schemas.errors import InputError
from kenflow.stages.tables import parquet
from kenflow.stages.tables.foreign_types import with_ordinary_types
from kenflow.stages.tables.stored import StoredTable
from kenflow.stages.tables.streaming import size
from kenflow.stages.tables.survey import survey
from support.loading import load, run_load


@pytest.fixture(params=["whole", "streamed"])
def _either_way(request, monkeypatch):
    if request.param == "streamed":
        monkeypatch.setattr(size, "FEWEST_ROWS", 1)


def as_spark_writes(table, path="t.parquet"):
    pq.write_table(table, path, use_deprecated_int96_timestamps=True, store_schema=False)
    return path


@pytest.mark.usefixtures("_either_way")
def test_int96_timestamps_keep_their_years_and_their_nanoseconds():
    far = {"at": [datetime(9999, 12, 31, 0, 0, 0, 1), datetime(1, 1, 1), None]}
    assert load(path=as_spark_writes(pa.table(far))).columns == far
    fine = pa.array([1, None], pa.timestamp("ns"))
    assert load(path=as_spark_writes(pa.table({"at": fine}))).table["at"].chunk(0) == fine
    with pytest.raises(InputError, match="No type holds both"):
        load(path=as_spark_writes(pa.table({"at": far["at"][:2], "fine": fine})))


@pytest.mark.usefixtures("_either_way")
def test_a_uuid_is_text_and_a_period_is_no_number():
    ids = [uuid.UUID(int=n) for n in (2**127, 5)]
    frame = pd.DataFrame({"month": pd.PeriodIndex(["2020-01", None], freq="M")})
    table = pa.table(frame).append_column("id", pa.array([n.bytes for n in ids], pa.uuid()))
    pq.write_table(table, "t.parquet")
    expected = {"month": ["2020-01", None], "id": list(map(str, ids))}
    assert load(path="t.parquet", key="id").columns == expected


@pytest.mark.parametrize(
    "length",
    ["Y", "Y-JUN", "Q", "Q-MAR", "2M", "W", "W-MON", "W-THU", "W-SAT", "D", "h", "min", "s", "ms"],
)
def test_periods_are_spelt_as_pandas_spells_them(length):
    periods = pd.PeriodIndex(["1961-08-09 10:11:12", "2020-02-29"], freq=length)
    notes = {
        "ARROW:extension:name": "pandas.period",
        "ARROW:extension:metadata": f'{{"freq": "{periods.freqstr}"}}',
    }
    unregistered = pa.table([periods.asi8], pa.schema([pa.field("p", pa.int64(), metadata=notes)]))
    assert with_ordinary_types(unregistered)["p"].to_pylist() == list(map(str, periods))


def test_a_decimal_with_a_negative_scale_is_an_integer():
    hundreds = pa.array([Decimal("12E2"), Decimal("1E2")], pa.decimal128(5, -2))
    tables = {"t": pa.table({"id": [1, 2], "n": hundreds})}
    solved = kenflow.solve(
        "big(P) :- n(P,N), N > 1199. #show big/1.", facts=tables, keys={"t": "id"}
    )
    assert solved["big"]["arg1"].to_pylist() == [1]


@pytest.mark.parametrize("path", ["parts", "parts/1.parquet"])
def test_more_text_than_an_array_holds_is_read_in_batches(monkeypatch, path):
    Path("parts").mkdir()
    pq.write_table(table := pa.table({"note": ["x" * 999] * 99}), "parts/1.parquet")
    monkeypatch.setattr(parquet, "MOST_BYTES_AT_ONCE", 50_000)
    stored, *_ = run_load(path=path)
    assert isinstance(stored, StoredTable)
    assert stored.read().to_pydict() == table.to_pydict()


def test_false_statistics_are_not_believed(monkeypatch):
    monkeypatch.setattr(size, "FEWEST_ROWS", 1)
    pq.write_table(pa.table({"n": [5] * 20_000 + [77_777] + [None] * 3}), "t.parquet")
    content = Path("t.parquet").read_bytes()
    start = len(content) - 8 - int.from_bytes(content[-8:-4], "little")
    greatest, false = (n.to_bytes(8, "little") for n in (77_777, 6))
    for claim, lie in ((greatest, false), (b"\x16\x06\x28", b"\x16\x00\x28")):  # the count of nulls
        assert claim in content[start:]
        stored, *_ = run_load(content[:start] + content[start:].replace(claim, lie), "t.parquet")
        found = survey(stored, ["n"])
        assert (found.blanks["n"], max(found.rows["n"].drop_null().to_pylist())) == (3, 77_777)


@pytest.mark.usefixtures("_either_way")
@pytest.mark.parametrize("deletion_vectors", ["false", "true"])
def test_a_delta_table_gives_its_live_rows(deletion_vectors):
    from deltalake import DeltaTable, write_deltalake

    options = {"configuration": {"delta.enableDeletionVectors": deletion_vectors}}
    rows = pa.table({"id": [3, 2, 1], "site": ["a", "b", "b"]})
    write_deltalake("lake/t", rows, partition_by="site", **options)
    DeltaTable("lake/t").delete("id = 2")
    assert load(path="lake/t", key="id").columns == {"id": [1, 3], "site": ["b", "a"]}
    assert load(path="lake/t").decided("version").value == "1"
    first = load(path="lake/t", version=0)
    assert (first.columns["id"], first.decided("version").value) == ([1, 2, 3], "0")
    with pytest.raises(InputError, match=r"has no version 2\. Its latest is 1"):
        load(path="lake/t", version=2)
    for path in ("lake", "lake/t/site=b"):
        with pytest.raises(InputError, match=r"Delta Lake.*Give the path .*lake/t\.$"):
            load(path=path)


def test_a_delta_table_is_never_read_as_plain_files(monkeypatch):
    Path("t/_delta_log").mkdir(parents=True)
    pq.write_table(pa.table({"a": [1]}), "t/1.parquet")
    with pytest.raises(InputError, match="not readable as a Delta Lake table"):
        load(path="t")
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(InputError, match=r"pip install deltalake"):
        load(path="t")


@pytest.mark.parametrize(
    ("beside", "message"),
    [
        ("metadata/v1.metadata.json", "Iceberg"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("late/rows.csv", "its rows would be left out"),
    ],
)
def test_a_folder_whose_files_are_not_its_rows_is_refused(beside, message):
    Path("t", beside).parent.mkdir(parents=True)
    Path("t", beside).write_text("a\n2\n")
    pq.write_table(pa.table({"a": [1]}), "t/1.parquet")
    with pytest.raises(InputError, match=message):
        load(path="t")
