"""Workbooks of each format give what they show, or are refused by the cell at fault."""

import zipfile
from datetime import date
from pathlib import Path

import pytest
import xlsxwriter
import xlwt

from kenflow.schemas.errors import InputError
from support.loading import load

SHOWN = {
    "zip": ["01234", "20095"],
    "region": ["North", "North"],
    "note": [None, "fine"],
    "day": [date(2031, 1, 31), None],
}


def xlsx(value, form="General", *result):
    with xlsxwriter.Workbook("t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["id", "v"])
        sheet.write(1, 0, 1)
        sheet.write(1, 1, value, book.add_format({"num_format": form}), *result)
    return "t.xlsx"


def xls(value, form):
    book = xlwt.Workbook()
    sheet = book.add_sheet("s")
    sheet.write(0, 1, "v")
    sheet.write(1, 1, value, xlwt.easyxf(num_format_str=form))
    book.save("t.xls")
    return "t.xls"


def ods(*rows):
    spaces = " ".join(
        f'xmlns:{name}="urn:{name}"' for name in ("office", "table", "text", "calcext")
    )
    cells = "".join(f"<table:table-row>{''.join(row)}</table:table-row>" for row in rows)
    with zipfile.ZipFile("t.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {spaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="s">{cells}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    return "t.ods"


def cell(text, kind="string", more=""):
    typed = f'office:value-type="{kind}"' if kind else ""
    return f"<table:table-cell {typed} {more}><text:p>{text}</text:p></table:table-cell>"


def test_an_xls_workbook():
    book = xlwt.Workbook()
    sheet, zeros = book.add_sheet("s"), xlwt.easyxf(num_format_str="00000")
    for column, name in enumerate(SHOWN):
        sheet.write(0, column, name)
    sheet.write(1, 0, 1234, zeros)
    sheet.write(2, 0, 20095, zeros)
    sheet.write_merge(1, 2, 1, 1, "North")
    sheet.row(1).set_cell_error(2, "#DIV/0!")
    sheet.write(2, 2, "fine")
    sheet.write(1, 3, date(2031, 1, 31), xlwt.easyxf(num_format_str="D-MMM-YY"))
    book.save("t.xls")
    assert load(path="t.xls").columns == SHOWN
    with pytest.raises(InputError, match="damaged or encrypted"):
        load(Path("t.xls").read_bytes()[:1500], "t.xls")


def test_an_ods_workbook():
    first = [
        cell("01234", "float", 'office:value="1234"'),
        cell("North", more='table:number-rows-spanned="2"'),
        cell("#DIV/0!", more='office:string-value="" calcext:value-type="error"'),
        cell("31.1.31", "date", 'office:date-value="2031-01-31"'),
    ]
    covered, rest = (
        "<table:covered-table-cell/>",
        '<table:table-cell table:number-columns-repeated="999"/>',
    )
    second = [cell("20095", "float", 'office:value="20095"'), covered, cell("fine", None), rest]
    assert load(path=ods(map(cell, SHOWN), first, second)).columns == SHOWN
    with pytest.raises(InputError, match="cell A2 has a formula and no value"):
        load(path=ods([cell("a")], ['<table:table-cell table:formula="of:=1+1"/>']))
    with pytest.raises(InputError, match="MiB of memory"):
        load(path=ods([cell("a", more='table:number-columns-repeated="999999999"')]))


@pytest.mark.parametrize(("old", "new"), [("xl/", ""), ("workbook.xml", "book2.xml")])
def test_the_parts_of_a_workbook_may_lie_anywhere(old, new):
    with zipfile.ZipFile(xlsx(12, "0000")) as usual, zipfile.ZipFile("moved.xlsx", "w") as moved:
        for name in usual.namelist():
            moved.writestr(name.replace(old, new), usual.read(name).decode().replace(old, new))
    assert load(path="moved.xlsx").columns == {"id": [1], "v": ["0012"]}


@pytest.mark.parametrize("formula", ["=A2+1", "{=SUM(A2*2)}"])
def test_the_zero_that_stands_in_for_a_result_is_refused(formula):
    with pytest.raises(InputError, match="cell B2 has a formula and no value"):
        load(path=xlsx(formula))
    assert load(path=xlsx(formula, "General", 2)).columns["v"] == [2]


def test_a_zero_that_was_computed_is_read():
    with zipfile.ZipFile(xlsx("=A2-1")) as first, zipfile.ZipFile("saved.xlsx", "w") as saved:
        for name in first.namelist():
            saved.writestr(name, first.read(name).replace(b' fullCalcOnLoad="1"', b""))
    assert load(path="saved.xlsx").columns["v"] == [0]


@pytest.mark.parametrize("write", [xlsx, xls])
@pytest.mark.parametrize(
    ("number", "form"), [(1e20, "yyyy-mm-dd"), (20310131, "d-mmm"), (-5, "d-mmm"), (1e20, "[h]:mm")]
)
def test_a_number_that_is_no_date_is_refused_by_its_cell(write, number, form):
    with pytest.raises(InputError, match="cell B2 has the format of a date"):
        load(path=write(number, form))


@pytest.mark.parametrize("form", ['0 "days"', "[Red]0", "0.00E+00", "General"])
def test_letters_in_a_format_do_not_make_it_a_date(form):
    assert load(path=xlsx(-5, form)).columns["v"] == [-5]


def test_a_web_page_with_a_workbooks_name_is_refused():
    with pytest.raises(InputError, match="is HTML or XML"):
        load("<html><table>\n<tr><td>a</td></tr>\n<tr><td>1</td></tr>", "t.xls")


def test_a_merged_number_may_be_shared_or_repeated():
    with xlsxwriter.Workbook("t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["id", 1, 2])
        sheet.write(0, 1, "rent")
        sheet.merge_range("B2:B3", 900)
    with pytest.raises(InputError, match=r"B2 is merged.*split.*`merged_cells: repeat`"):
        load(path="t.xlsx")
    loaded = load(path="t.xlsx", merged_cells="repeat")
    assert (loaded.columns["rent"], loaded.warnings) == ([900, 900], [])
