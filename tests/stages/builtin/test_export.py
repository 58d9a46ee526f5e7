"""An exported cell is never a formula, and a workbook loses nothing."""

import csv
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kenflow.flows.runner.chain import run_chain
from kenflow.flows.terminal import plain_rows, print_csv, printable
from kenflow.schemas.errors import InputError
from kenflow.schemas.settings.tables import ExportSettings
from kenflow.stages.base.context import StageContext
from kenflow.stages.builtin import export as export_stage
from kenflow.stages.builtin.export import KIND
from kenflow.stages.tables.database import Query, connect
from kenflow.stages.tables.description import Description
from kenflow.stages.tables.stored import StoredTable
from support.loading import load
from support.solving import Listener

FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1", "-1\n=2"]
HARMLESS = ["-3.5", "+4930", "-", "a=b", "007", "{=1}", "http://a.example", "<r><f>1</f></r>"]


def export(table, path, **settings):
    listener = Listener()
    context = StageContext("run", "export", "cpu", listener, run_chain)
    KIND.run(ExportSettings(uses="export", input="t", path=path, **settings), {"t": table}, context)
    context.publication.publish()
    return listener.warnings


def first_column(path):
    with Path(path).open(newline="") as file:
        return [row[0] for row in csv.reader(file)]


@pytest.mark.parametrize("kind", [pa.string(), pa.dictionary(pa.int8(), pa.string()), pa.binary()])
def test_csv(kind):
    table = pa.table({"=head": pa.array(FORMULAS + HARMLESS).cast(kind)})
    (warning,) = export(table, "t.csv")
    assert "escape_formulas: false" in warning
    assert first_column("t.csv") == [f"'{text}" for text in ["=head", *FORMULAS]] + HARMLESS
    assert export(table, "t.csv", escape_formulas=False) == []
    assert first_column("t.csv") == ["=head", *FORMULAS, *HARMLESS]


def test_a_query_as_csv(capsys):
    print_csv(["=a"], [{"=a": cell} for cell in ["=1", -5, "\x1b[2J"]])
    assert capsys.readouterr().out.splitlines() == ["'=a", "'=1", "-5", "\\x1b[2J"]
    assert printable("a\u202eb") == "a\\u202eb"


def test_text_in_a_workbook_is_text():
    export(pa.table({"=head": FORMULAS + HARMLESS}), "t.xlsx")
    cells = [cell for (cell,) in openpyxl.load_workbook("t.xlsx").active]
    assert [cell.value for cell in cells] == ["=head", *FORMULAS, *HARMLESS]
    assert {(cell.data_type, cell.hyperlink) for cell in cells} == {("s", None)}


def test_a_workbook_reads_back():
    columns = {
        "n": [5, 2**63 - 1],
        "wide": pa.array([Decimal(10**30 + 1), None], pa.decimal128(38, 0)),
        "day": [date(2031, 1, 31), date(1850, 1, 1)],
        "flag": [True, None],
        "x": [0.5, float("inf")],
    }
    export(pa.table(columns), "t.xlsx")
    assert load(path="t.xlsx").columns == {
        "n": [5, 2**63 - 1],
        "wide": [str(10**30 + 1), None],
        "day": [date(2031, 1, 31), date(1850, 1, 1)],
        "flag": ["true", None],
        "x": ["0.5", "inf"],
    }


def test_loaded_decimals_are_numbers_in_a_workbook():
    export(load("gpa\n3.5\n").table, "t.xlsx")
    assert openpyxl.load_workbook("t.xlsx").active["A2"].value == 3.5


@pytest.mark.parametrize("cells", [pa.array(["x" * 40_000]), pa.nulls(2**20)])
def test_what_a_workbook_cannot_hold_is_refused(cells):
    with pytest.raises(InputError, match=r"Write .csv or .parquet"):
        export(pa.table({"a": cells}), "t.xlsx")
    assert not list(Path().glob("*.xlsx")) + list(Path().glob(".kenflow-*"))


def test_rows_that_were_refused_go_out_only_when_asked_for():
    table = pa.table({"id": [1, 2], "status": ["known", "no"], "world_view": [1, 1]})
    with pytest.raises(InputError, match="whose status is `no`"):
        export(table, "t.csv")
    for status, ids in [("no", ["2"]), (False, ["2"]), ("known", ["1"]), ("all", ["1", "2"])]:
        export(table, "t.csv", status=status)
        assert first_column("t.csv") == ["id", *ids]


def on_disk(table, monkeypatch):
    """The table as a file of many row groups, which cannot be read whole."""
    monkeypatch.setattr(export_stage, "_BATCH_ROWS", 4)
    monkeypatch.setattr(StoredTable, "read", None)
    pq.write_table(table, "stored", row_group_size=4)
    return StoredTable(Path("stored"))


def late_oddities():
    """Only the last rows show that times need fractions, and the first column has a formula."""
    noon = datetime(2020, 1, 1, 12)
    return pa.table(
        {
            "note": ["a", None] * 9 + ["=late", "b"],
            "other": ["@early"] + ["c"] * 19,
            "whole": [noon] * 20,
            "fine": [noon] * 19 + [noon.replace(microsecond=5)],
            "tiny": pa.array([Decimal(0)] * 20, pa.decimal128(20, 12)),
            "status": ["possible"] * 5 + ["known", "no", "known"] * 5,
            "world_view": [1] * 20,
        }
    )


@pytest.mark.parametrize("path", ["t.csv", "t.csv.gz", "t.parquet", "t.xlsx"])
@pytest.mark.parametrize(
    "settings",
    [
        {"status": "all"},
        {"status": "known", "columns": ["fine", "note"]},
        {"status": "possible", "escape_formulas": False},
        {"status": "all", "columns": ["status"]},
    ],
)
@pytest.mark.parametrize("rows", [slice(None), slice(5, None), slice(0)])
def test_a_table_on_disk_is_exported_as_one_in_memory(path, settings, rows, monkeypatch):
    def exported(table):
        warnings = export(table, path, **settings)
        if path == "t.parquet":
            return warnings, pq.read_table(path), pq.read_schema(path).metadata
        if path == "t.xlsx":
            return warnings, list(openpyxl.load_workbook(path).active.values)
        with pa.input_stream(path) as file:
            return warnings, file.read()

    table = late_oddities()[rows]
    table = Description("t.csv").attach(table) if rows.start else table
    assert exported(table) == exported(on_disk(table, monkeypatch))


@pytest.mark.parametrize(
    ("rows", "message"),
    [(slice(None), "5 rows that are only possible"), (slice(5, None), "5 rows whose status is")],
)
def test_the_statuses_of_a_table_on_disk_are_counted_in_full(rows, message, monkeypatch):
    with pytest.raises(InputError, match=message):
        export(on_disk(late_oddities()[rows], monkeypatch), "t.csv")
    assert [path.name for path in Path().iterdir()] == ["stored"]


def selected(sql):
    with connect() as connection:
        return Query(sql, {}, None).run(connection)


@pytest.mark.parametrize("path", ["t.csv", "t.xlsx"])
def test_a_cell_goes_out_as_its_value_or_is_refused(path):
    cells = {
        "'infinity'::date": "infinity",
        "'-infinity'::timestamptz": "-infinity",
        "'infinity'::timestamp_ns": "infinity",
        f"{2**128 - 1}::uhugeint": str(2**128 - 1),
        "19.99::float": "19.99",
        "'ab'::blob": "ab",
        "'24:00:00'::time": "24:00:00",
        "'2031-01-31 08:30:00.000001'::timestamp": "2031-01-31 08:30:00.000001",
    }
    table = selected(f"select {', '.join(cells)}").rename_columns(list("abcdefgh"))
    export(table, path, escape_formulas=False)
    if path == "t.csv":
        _, row = csv.reader(Path(path).read_text().splitlines())
    else:
        _, row = openpyxl.load_workbook(path).active.values
    assert list(map(str, row)) == list(cells.values())
    for cell, cure in (("'\\xFF'::blob", "hex"), ("'99999-01-01'::date", "varchar")):
        with pytest.raises(InputError, match=f"Column `a`.*{cure}"):
            export(selected(f"select {cell} as a"), path)


def test_a_query_prints_values(capsys):
    table = selected("from (values ('infinity'::date, 19.99::float, 'ab'::blob), (null, 1, null))")
    print_csv(table.column_names, plain_rows(table))
    assert capsys.readouterr().out.splitlines()[1:] == ["infinity,19.99,ab", ",1.0,"]


@pytest.mark.parametrize("path", ["t.csv", "t.xlsx", "t.parquet"])
@pytest.mark.parametrize("is_stored", [False, True])
def test_ranges_go_out_and_come_back(path, is_stored):
    settings = {"key": "id", "columns": {"v": {"ranges": True}}}
    table = load("id,v\n1,<0.5\n2,0.7\n3,90+\n4,20-29\n5,\n", "in.csv", **settings).table
    pq.write_table(table, "stored.parquet", row_group_size=2)
    assert export(StoredTable(Path("stored.parquet")) if is_stored else table, path) == []
    again = load(path=path, **settings).table
    assert again.to_pydict() == table.to_pydict()
    before, after = (Description.of(each.schema, "") for each in (table, again))
    assert (after.cell_ranges, after.ranged_rows) == (before.cell_ranges, before.ranged_rows)


def test_a_workbook_shows_amounts_with_their_signs_and_loads_as_it_was():
    table = load('pay,rent,share\n"£1,200",£5.5,12.5%\n', "in.csv").table
    export(table, "t.xlsx")
    forms = [cell.number_format for cell in openpyxl.load_workbook("t.xlsx").active[2]]
    assert forms == ['"£"#,##0', '"£"#,##0.00', "0.0%"]
    assert load(path="t.xlsx").table.to_pydict() == table.to_pydict()


def test_a_workbook_is_ready_to_hand_over():
    reasons = ["income is at most 19000 and region is north", "word " * 40]
    export(pa.table({"id": [1, 2], "name": ["山田太郎です", None], "why": reasons}), "t.xlsx")
    sheet = openpyxl.load_workbook("t.xlsx").active
    assert (sheet.freeze_panes, sheet.auto_filter.ref, sheet["A1"].font.b) == ("A2", "A1:C3", True)
    narrow, wide, widest = (sheet.column_dimensions[column].width for column in "ABC")
    assert 4 < narrow < 12 < wide < len(reasons[0]) < widest < len(reasons[1])
    assert [bool(sheet[cell].alignment.wrap_text) for cell in ("C2", "C3")] == [False, True]
