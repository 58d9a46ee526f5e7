"""An exported cell is never a formula, and a workbook loses nothing."""

import csv
from datetime import date
from decimal import Decimal
from pathlib import Path

import openpyxl
import pyarrow as pa
import pytest

from kenflow.flows.runner.chain import run_chain
from kenflow.flows.terminal import print_csv, printable
from kenflow.schemas.errors import InputError
from kenflow.schemas.settings.tables import ExportSettings
from kenflow.stages.base.context import StageContext
from kenflow.stages.builtin.export import KIND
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
        "day": ["2031-01-31", "1850-01-01"],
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
