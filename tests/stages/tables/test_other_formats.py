"""Workbooks, JSON Lines and folders of Parquet files give what a clean CSV file gives."""

import gzip
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kenflow.schemas.errors import InputError
from support.loading import load

COLUMNS = {
    "id": [1, 2],
    "zip": ["01234", "20095"],
    "gpa": [Decimal("1.234"), None],
    "born": [date(1990, 3, 4), date(1985, 12, 25)],
    "member": ["true", "false"],
}
ROWS = [
    list(COLUMNS),
    [1, "01234", 1.234, date(1990, 3, 4), True],
    [2.0, "20095", None, date(1985, 12, 25), False],
]


def workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name == "hidden" else "visible"
        for row in rows:
            sheet.append(row)
    book.save("t.xlsx")
    return "t.xlsx"


def test_a_workbook():
    loaded = load(path=workbook(hidden=[[1]], staff=ROWS), key="id")
    assert (loaded.columns, loaded.warnings) == (COLUMNS, [])
    assert loaded.decided("sheet").value == "staff"


def test_a_workbook_with_a_title_a_margin_and_totals():
    path = workbook(staff=[[None, *row] for row in [["Staff"], [], *ROWS, ["Total", None, 1.234]]])
    with pytest.raises(InputError, match=r't.xlsx row 6: "Total"'):
        load(path=path)
    assert load(path=path, footer=1).columns == COLUMNS


def test_several_sheets_need_a_choice():
    path = workbook(notes=[["a", "b"]], staff=ROWS)
    with pytest.raises(InputError, match=r"`notes`, `staff`.*`sheet: "):
        load(path=path)
    with pytest.raises(InputError, match="Did you mean `staff`"):
        load(path=path, sheet="staf")
    assert load(path=path, sheet="staff").columns == COLUMNS
    with pytest.raises(InputError, match=r"`ids`, `about`.*`sheet: "):
        load(path=workbook(ids=[["id"], [1], ["a7"]], about=[["Made by", "Ann"]]))
    loaded = load(path=workbook(notes=[["Read me"]], staff=ROWS))
    assert loaded.columns == COLUMNS
    assert "`sheet: staff`" in loaded.warnings[0]


def test_a_workbook_loses_no_error_and_no_time():
    moments = [datetime(2031, 1, 31), datetime(2031, 1, 31, 12, 30)]
    rows = [["n", "at"], [0.1 + 0.2, moments[0]], ["#DIV/0!", moments[1]]]
    assert load(path=workbook(s=rows)).columns == {
        "n": ["0.3", "#DIV/0!"],
        "at": moments,
    }


def test_zeros_that_a_format_shows_are_kept():
    book = openpyxl.load_workbook(workbook(s=[["zip", "n"], [1234, 1234], [None, 5]]))
    book["s"]["A2"].number_format = book["s"]["A3"].number_format = "00000"
    book.save("t.xlsx")
    assert load(path="t.xlsx").columns == {"zip": ["01234", None], "n": [1234, 5]}


def merging(rows, *ranges):
    book = openpyxl.load_workbook(workbook(s=rows))
    for cells in ranges:
        book["s"].merge_cells(cells)
    book.save("t.xlsx")
    return "t.xlsx"


def test_a_cell_merged_over_rows_is_no_blank_in_any_of_them():
    rows = [["Staff"], [], ["id", "region", "n"], [1, "North", None], [2], [], [3], [4, None, 5]]
    loaded = load(path=merging(rows, "A1:C2", "B4:B7", "C4:C5"), header=3)
    assert loaded.columns == {
        "id": [1, 2, 3, 4],
        "region": ["North", "North", "North", None],
        "n": [None, None, None, 5],
    }
    assert loaded.decided("merged cells").example == "B4"
    assert "cell B4 is merged" in loaded.warnings[0]


def test_merged_cells_that_overlap_are_refused():
    with pytest.raises(InputError, match="merged cell B3 overlaps"):
        load(path=merging([["id", "v"], [1, "a"], [2], [3]], "B2:B3", "B3:B4"))


def test_parquet_of_every_kind_comes_back():
    table = pa.table(
        {
            "delta": ["a", "ab"],
            "lengths": ["a", None],
            "lists": [["a"], None],
            "a.b": [{"x": "y"}, None],
            "map": pa.array([[("k", "v")], []], pa.map_(pa.string(), pa.string())),
            "json": pa.array(["1", "[]"], pa.json_()),
            "bytes": [b"\xff", None],
            "large": pa.array(["a", "b"], pa.large_string()),
            "view": pa.array(["a", "b"], pa.string_view()),
        }
    )
    encodings = {"delta": "DELTA_BYTE_ARRAY", "lengths": "DELTA_LENGTH_BYTE_ARRAY"}
    for options in ({}, {"use_dictionary": False, "column_encoding": encodings}):
        pq.write_table(table, "t.parquet", **options)
        assert load(path="t.parquet").columns == table.to_pydict()


def test_a_formula_that_was_never_computed_is_no_blank():
    with pytest.raises(InputError, match="cell B2 has a formula and no value"):
        load(path=workbook(s=[["a", "b"], [1, "=A2+1"]]))


def test_a_damaged_or_empty_workbook():
    with pytest.raises(InputError, match="empty"):
        load(path=workbook())
    with pytest.raises(InputError, match=r"not readable as an .xlsx"):
        load(Path(workbook(s=ROWS)).read_bytes()[:900], "t.xlsx")


LINES = """{"id": 1, "zip": "01234", "gpa": 1.234, "born": "1990-03-04", "member": true}

{"member": false, "id": 2.0, "zip": "20095", "born": "1985-12-25"}
"""


@pytest.mark.parametrize(
    ("path", "content"),
    [
        ("t.jsonl", LINES),
        ("t.txt", LINES.replace("\n", "\r\n").encode("utf-16")),
        ("t.ndjson.gz", gzip.compress(LINES.encode("utf-8-sig"))),
    ],
)
def test_json_lines(path, content):
    assert load(content, path, key="id").columns == COLUMNS


def test_json_keeps_every_digit_and_late_keys():
    content = '{"n": 9007199254740993}\n' * 9000 + '{"n": null, "tags": [1, "é"]}'
    columns = load(content, "t.jsonl").columns
    assert columns["n"][-2:] == [2**53 + 1, None]
    assert columns["tags"][-2:] == [None, '[1, "é"]']


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"id": 3', "t.jsonl:4: this is not JSON"),
        ('{"id": 3, "id": 4}', "t.jsonl:4: the key 'id' is repeated"),
        ("[1]", "t.jsonl:4: this is not an object"),
        ('{"a":' + "[" * 10**5, "t.jsonl:4: this is not JSON"),
        ('{"id": 1}', "t.jsonl row 4: the key `id` = 1 is repeated from row 1"),
    ],
    ids=range(5),
)
def test_a_bad_line(line, message):
    with pytest.raises(InputError, match=message):
        load(LINES + line, "t.jsonl", key="id")


def test_a_folder_of_parquet_files_with_partitions():
    table = pa.table({"id": [1, 2, 3], "year": [2030, 2031, None], "site": ["a/b", "c", "c"]})
    pq.write_to_dataset(table, "parts", partition_cols=["year", "site"])
    Path("parts/_SUCCESS").touch()
    Path("parts/late.csv").touch()
    loaded = load(path="parts", key="id")
    assert loaded.columns == table.to_pydict()
    assert loaded.warnings == ["parts/late.csv is not a Parquet file, and is left out of parts."]


def test_the_first_file_does_not_fix_the_types():
    Path("parts").mkdir()
    pq.write_table(pa.table({"n": [1], "s": [None]}), "parts/1.parquet")
    pq.write_table(pa.table({"s": ["x"], "n": [1.5]}), "parts/2.parquet")
    assert load(path="parts").columns == {"n": [1, 1.5], "s": [None, "x"]}
    pq.write_table(pa.table({"n": [1]}), "parts/3.parquet")
    with pytest.raises(InputError, match=r"3.parquet has a column `s`"):
        load(path="parts")


def test_a_dataframes_index_is_no_column():
    pd.DataFrame({"a": [5, 6, 7]}).iloc[[2, 0, 1]].to_parquet("t.parquet")
    assert load(path="t.parquet").columns == {"a": [7, 5, 6]}


def test_a_setting_for_another_format_is_refused():
    with pytest.raises(InputError, match="takes no `sheet`"):
        load("a\n1\n", sheet="x")
