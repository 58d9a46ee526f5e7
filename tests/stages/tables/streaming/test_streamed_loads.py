"""A large table is loaded a batch at a time, and comes out as if it had been read whole."""

import gzip
import os
import random
from contextlib import closing
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kenflow.schemas.errors import InputError
from kenflow.stages.base.scratch import temporary_scratch
from kenflow.stages.tables.stored import StoredTable
from kenflow.stages.tables.streaming import parquet_source, size
from kenflow.stages.tables.streaming.csv_source import CsvSource
from support.loading import run_load
from support.random_files import random_csv, random_parquet
from support.streaming import assert_streams_alike, few_precedents, streamed

SEEDS = range(int(os.environ.get("KENFLOW_TEST_FILES", "16")))


def file_with(cells, header="id,v"):
    return "\n".join([header, *(f"{row},{cell}" for row, cell in enumerate(cells, 1))]) + "\n"


@pytest.mark.parametrize("seed", SEEDS)
def test_random_csv_files(seed):
    content, settings = random_csv(seed)
    with few_precedents():
        assert_streams_alike(
            content, block_bytes=random.Random(seed).choice([400, 1000]), **settings
        )


@pytest.mark.parametrize("seed", SEEDS[::2])
def test_random_parquet_files_and_folders(seed):
    settings = random_parquet(seed, "t")
    with few_precedents():
        assert_streams_alike(None, "t", rows=20, **settings)


AMOUNTS = [f"{number}.25" for number in range(150)]
NAMES = [f"name{number}" for number in range(100)]


@pytest.mark.parametrize(
    ("cells", "settings", "part", "expected"),
    [
        ([*range(150), "2.5"], {}, "schema", "v: decimal128(38, 1)"),
        ([*range(150), "007"], {}, "schema", "v: string"),
        ([*[""] * 150, "7"], {}, "schema", "v: int64"),
        ([*AMOUNTS[:90], "3.10", *AMOUNTS[90:], *AMOUNTS, "3.1"], {}, "schema", "v: string"),
        ([*AMOUNTS[:90], "3.10", *AMOUNTS[90:], "3.2"], {}, "schema", "v: decimal128(38, 2)"),
        ([*["1/2/2026"] * 99, "13/2/2026"], {}, "cells", "date(2026, 2, 1)"),
        (["1/2/2026"] * 99, {}, "refusal", "row 2"),
        ([*["red"] * 99, "Red"], {}, "refusal", "row 101"),
        (
            [*NAMES, "Late", *NAMES, "LATE", "LATE"],
            {"spellings": "merge"},
            "cells",
            "'name99', 'LATE', 'name0'",
        ),
        ([*range(150), "<5"], {"columns": {"v": {"ranges": True}}}, "description", "ranged_rows"),
        ([*range(150), ""], {"columns": {"v": {"blank": "error"}}}, "refusal", "row 152"),
        (
            [*range(99), ""],
            {"uncertain_if": "v > (select avg(v) from this)"},
            "warnings",
            "row 101",
        ),
        (
            [*range(99), ""],
            {"columns": {"v": {"absent_if": "id > 5"}}},
            "description",
            '"v": "100:',
        ),
        ([*range(99, 0, -1), 7], {"key": "v"}, "refusal", "repeated from row 94"),
        (
            [*range(199, 0, -1), ""],
            {"key": ["id", "v"]},
            "refusal",
            "row 201: the key `v` is blank",
        ),
        ([*NAMES, "name5", "name4"], {"key": "v"}, "refusal", "repeated from row 7"),
        ([*range(99), "1,2"], {}, "refusal", "t.csv:101: this row has 3 cells"),
        ([*range(99), '"open', 5], {}, "refusal", "t.csv:101: a cell starts with a quote"),
        ([*range(99), "a\0"], {}, "refusal", "t.csv:101: this is not text"),
        ([*range(99), "1\nTotal,4852"], {}, "refusal", "row 102"),
        ([*range(99), "1\nid,v"], {"header": 1, "footer": 60}, "cells", "40]}"),
        (['"a\n\nb"'] * 99, {}, "cells", "a\\n\\nb"),
        ([], {"columns": {"v": {"type": "date"}}}, "schema", "v: date32"),
    ],
)
def test_a_late_cell_counts_as_much_as_an_early_one(cells, settings, part, expected):
    with few_precedents():
        found = assert_streams_alike(file_with(cells), block_bytes=300, **{"key": "id"} | settings)
    assert expected in str(found[part])


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_an_encoding_is_guessed_from_an_accent_however_late_it_comes(encoding):
    content = gzip.compress(file_with([*["plain"] * 99, "Muñoz"]).encode(encoding))
    assert "Muñoz" in assert_streams_alike(content, block_bytes=301)["cells"]


def test_a_clean_file_is_read_once_and_leaves_only_its_table(monkeypatch):
    passes, batches = [], CsvSource.batches
    monkeypatch.setattr(CsvSource, "batches", lambda *given: passes.append(1) or batches(*given))
    before = set(temporary_scratch().iterdir())
    with streamed(300), few_precedents():
        table = run_load(file_with([*AMOUNTS, "", *AMOUNTS]), key="id")[0]
        with pytest.raises(InputError):
            run_load(file_with([1, 1]), key="v")
    assert (len(passes), table.in_key_order) == (2, True)
    assert len(table.group_rows) > 5
    assert set(temporary_scratch().iterdir()) - before == {table.path}
    assert StoredTable(table.path).in_key_order


def test_pages_that_need_no_change_are_copied_and_decoded_once(monkeypatch):
    decoded, read = [], parquet_source._File._read
    monkeypatch.setattr(
        parquet_source._File, "_read", lambda *given: decoded.append(given[1:3]) or read(*given)
    )
    labels = ["a", None] * 45 + ["?", "a"] * 5
    pq.write_table(pa.table({"n": range(100), "v": labels}), "t.parquet", 20, compression="zstd")
    with streamed(rows=20), few_precedents():
        table = run_load(path="t.parquet")[0]
    assert sorted(decoded) == [(group, name) for group in range(5) for name in "nv"]
    groups = map(table.metadata.row_group, range(5))
    assert [group.column(1).compression == "ZSTD" for group in groups] == [True] * 4 + [False]
    assert pq.read_table(table.path)["v"].to_pylist() == [*labels[:90], *[None, "a"] * 5]


def test_a_huge_row_group_is_cut_up_and_tiny_ones_are_joined():
    for group_rows in (1000, 2):
        pq.write_table(pa.table({"id": range(200, 0, -1)}), "t.parquet", group_rows)
        with streamed(rows=20):
            table = run_load(path="t.parquet", key="id")[0]
        assert (table.group_rows, table.in_key_order) == ([20] * 10, False)


def test_only_a_large_file_of_a_format_that_streams_is_streamed(monkeypatch):
    monkeypatch.setattr(size, "FEWEST_BYTES", 1000)
    large = file_with(["a label"] * 100).encode()
    files = {
        "a.csv": large,
        "b.csv.gz": gzip.compress(large),
        "c.csv": large[:999],
        "d": b'{"a": 1}\n' * 200,
    }
    for name, content in files.items():
        Path(name).write_bytes(content)
    assert [name for name in files if size.is_large(Path(name))] == ["a.csv", "b.csv.gz"]


def test_damage_to_pages_that_were_copied_is_refused_by_the_load():
    pq.write_table(pa.table({"n": range(100)}), "t.parquet", 20, use_dictionary=False)
    content = bytearray(Path("t.parquet").read_bytes())
    start = pq.read_metadata("t.parquet").row_group(3).column(0).data_page_offset
    content[start : start + 8] = b"\xff" * 8
    with streamed(rows=20), pytest.raises(InputError, match=r"t\.parquet is not readable as"):
        run_load(bytes(content), "t.parquet")


def test_duckdb_reads_a_copy_of_its_own_pages():
    query = """
        select range::int as n, if(range % 3 = 0, null, 'a' || range % 5) as text,
               range / 7 as real, (range / 4)::decimal(9, 2) as amount, make_timestamp(range) as t
        from range(100)
    """
    with closing(duckdb.connect()) as connection, streamed(rows=20):
        connection.sql(query).to_parquet("t.parquet")
        copy = connection.read_parquet(str(run_load(path="t.parquet", key="n")[0].path))
        assert copy.fetchall() == connection.sql(query).fetchall()


def test_a_file_that_changes_while_it_is_read_is_refused(monkeypatch):
    batches = CsvSource.batches

    def changing(*given):
        yield from batches(*given)
        Path("t.csv").write_text(file_with([1]))

    monkeypatch.setattr(CsvSource, "batches", changing)
    with streamed(), pytest.raises(InputError, match="changed while it was read"):
        run_load(file_with(range(50)))
