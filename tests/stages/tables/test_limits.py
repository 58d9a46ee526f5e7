"""A small file that would fill the memory is refused, and one within the limits is read."""

import gzip
import tracemalloc
import zipfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from kenflow.schemas.errors import InputError
from kenflow.stages.tables.limits import MIB, MOST_CELL_BYTES, MOST_COLUMNS
from support.loading import load


def test_gzip():
    bomb = gzip.compress(b"a\n") + gzip.compress(b"x\n" * 2 * MIB) * 2500
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="limit for decompression"):
            load(bomb, "t.csv.gz")
        assert tracemalloc.get_traced_memory()[1] < 128 * MIB
    finally:
        tracemalloc.stop()


def test_a_cell():
    assert len(load(f"a,b\n1,{'x' * 9 * MIB}\n").columns["b"][0]) == 9 * MIB
    with pytest.raises(InputError, match=r"t.csv:2: a cell is larger than the limit"):
        load(f"a,b\n1,{'x' * (MOST_CELL_BYTES + 1)}\n")
    with pytest.raises(InputError, match="row 1: a cell is larger than the limit"):
        load(f'{{"a": "{"x" * (MOST_CELL_BYTES + 1)}"}}', "t.jsonl")


def test_columns():
    def table(count):
        return ",".join(f"c{n}" for n in range(count)) + "\n" + ",".join(["1"] * count)

    assert load(table(2000)).table.num_columns == 2000
    for count in (MOST_COLUMNS + 1, 300_000):
        with pytest.raises(InputError, match="more columns than the limit"):
            load(table(count))
    with pytest.raises(InputError, match="the header ends past the limit"):
        load("x" * 3 * MIB)


def test_empty_lines_below_a_wide_header():
    header = ",".join(f"c{n}" for n in range(1000))
    with pytest.raises(InputError, match="MiB of memory"):
        load(header + "\n" * 10**7 + "," * 999)


def test_json_lines_with_keys_of_their_own():
    with pytest.raises(InputError, match="MiB of memory"):
        load("".join(f'{{"j{n}": 1, "k{n}": 1}}\n' for n in range(8000)), "t.jsonl")


@pytest.mark.parametrize("shape", ["rows", "text", "text in lists"])
def test_parquet(shape):
    texts = pa.DictionaryArray.from_arrays(pa.repeat(0, 10**5), ["x" * MIB])
    column = {
        "rows": pa.chunked_array([pa.nulls(MIB)] * 70),
        "text": texts,
        "text in lists": pa.ListArray.from_arrays([0, len(texts)], texts),
    }[shape]
    pq.write_table(
        pa.table({"a": column}), "t.parquet", store_schema=False, dictionary_pagesize_limit=4 * MIB
    )
    assert Path("t.parquet").stat().st_size < MIB // 2
    with pytest.raises(InputError, match="MiB of memory"):
        load(path="t.parquet")


@pytest.mark.parametrize("shape", ["a far cell", "shared text", "padding"])
def test_a_workbook(shape):
    with xlsxwriter.Workbook("t.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write(0, 0, "a")
        if shape == "a far cell":
            sheet.write("XFD1048576", 1)
        elif shape == "shared text":
            sheet.write_column(1, 0, ["x" * 32_000] * 20_000)
    if shape == "padding":
        with zipfile.ZipFile("t.xlsx", "a", zipfile.ZIP_DEFLATED) as package:
            package.writestr("xl/more.xml", b" " * 70 * MIB)
    with pytest.raises(InputError, match="limit"):
        load(path="t.xlsx")
