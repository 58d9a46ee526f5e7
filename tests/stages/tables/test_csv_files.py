"""CSV files as people save them: where the table lies in the file."""

import csv
import gzip
import io
import os
import random

import pytest

from kenflow.schemas.errors import InputError
from kenflow.stages.tables import quoting
from kenflow.stages.tables.database import connect_to_tables
from kenflow.stages.tables.description import Description
from support.loading import load
from support.outside import ROOT, SHARED

BODY = "1,Zoë,5\n2,Bo,7\n3,Cy,\n"
CLEAN = f"id,name,n\n{BODY}"
COLUMNS = {"id": [1, 2, 3], "name": ["Zoë", "Bo", "Cy"], "n": [5, 7, None]}


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-32"),
        b"\xfe\xff" + CLEAN.encode("utf-16-be"),
        gzip.compress(CLEAN.replace(",", "\t").encode("utf-16")),
        CLEAN.replace("\n", "\r\r\n"),
        CLEAN.replace("\n", "\r\n", 2),
        f" id ,name , n\n{BODY}",
        "id,name,n\n" + BODY.replace("\n", ",\n"),
        f"id,name,n,,\n{BODY}",
        "id,name,n\n" + BODY.replace("\n", ",,\n"),
        f"{CLEAN},,\n , ,\n,,\n",
        ",id,name,n\n0,1,Zoë,5.0\n1,2,Bo,7.0\n2,3,Cy,\n",
        "Unnamed: 0,id,name,n\n0,1,Zoë,5\n1,2,Bo,7\n2,3,Cy,\n",
        '"","id","name","n"\n"1",1,"Zoë",5\n"2",2,"Bo",7\n"3",3,"Cy",NA\n',
        "," + CLEAN.replace("\n", "\n,"),
    ],
)
def test_the_same_table_without_a_word(content):
    loaded = load(content, key="id")
    assert (loaded.columns, loaded.warnings) == (COLUMNS, [])


@pytest.mark.parametrize(
    ("title", "row"),
    [
        ("Staff\n", 2),
        ("Staff, by name\n\n", 3),
        ("Staff,,\n,,\n", 3),
        ("Staff, by name\n", 2),
        ("Staff,,\nFrom,2031-01-31,\n", 3),
        ("# a, b, c, d\n# by hand\n", 3),
        ("From:,2031-01-31\nBy:,Bo\n\n", 4),
    ],
)
@pytest.mark.parametrize("separator", ",;")
def test_a_title_is_left_out_and_said_to_be(title, row, separator):
    content = (title + CLEAN).replace(",", separator)
    loaded = load(content)
    assert loaded.columns == COLUMNS
    assert loaded.decided("header").value == f"row {row}"
    assert f"`header: {row}`" in loaded.warnings[0]
    declared = load(content, header=row)
    assert (declared.columns, declared.warnings) == (COLUMNS, [])
    assert declared.decided("header").declared


@pytest.mark.parametrize(
    ("content", "message", "settings"),
    [
        (BODY, r't.csv:1: "1" looks like data.*`header: \[', {"header": list(COLUMNS)}),
        (CLEAN + "Total,,12\n", 'row 5: "Total".*`footer: 1`', {"footer": 1}),
        (CLEAN + ",Sum:,12\n\n", 'row 5: "Sum:".*`footer: 1`', {"footer": 1}),
        (CLEAN + "Average,,6\n", 'row 5: "Average".*`footer: 1`', {"footer": 1}),
        (CLEAN + "Source: HR,,\n", 'row 5: "Source: HR" looks like a note', {"footer": 1}),
        (CLEAN.replace("3,", "Subtotal,,12\n3,"), r"`skip_rows: \[4\]`", {"skip_rows": [4]}),
        (CLEAN.replace("3,", ",IT Total,12\n3,"), 'row 4: "IT Total"', {"skip_rows": [4]}),
        (CLEAN.replace("1,", "Total,,12\n1,"), 'row 2: "Total"', {"skip_rows": [2]}),
        (CLEAN.replace("3,", "id,name,n\n3,"), "row 4 repeats the header", {"skip_rows": [4]}),
        (CLEAN + ",,12\n", 'row 5: "12".*`footer: 1`', {"footer": 1}),
        (CLEAN + "\nSource: a\nEnd\n", "t.csv:6: this row has 1 cells.*`footer: N`", {"footer": 2}),
        (CLEAN + "4,Lee, Ann,\n", r"t.csv:5: .* 4 cells.*`skip_rows: \[5\]`", {"skip_rows": 5}),
        (CLEAN.replace("Cy,", "Cy"), "t.csv:4: .*`short_rows: blank`", {"short_rows": "blank"}),
        (f"id,name,n\n,,kg\n{BODY}", r'row 2: "kg".*`skip_rows: \[2\]`', {"skip_rows": [2]}),
        (f"a,b,c\n{CLEAN}", r'row 2: "id".*second header', {"header": 2}),
        (f"id,name,n\n{BODY}".encode("utf-16-le"), "zero byte", {"encoding": "utf-16-le"}),
    ],
)
def test_an_ambiguity_names_the_setting_that_settles_it(content, message, settings):
    with pytest.raises(InputError, match=message):
        load(content)
    loaded = load(content, **settings)
    assert (loaded.columns, loaded.warnings) == (COLUMNS, [])
    assert loaded.decided(*settings).declared


def test_a_setting_can_also_say_that_all_is_data():
    assert load("a,n\nx,1\ntotal,9\n", footer=0).columns == {"a": ["x", "total"], "n": [1, 9]}
    assert load("1,2\n3,4\n", header=1).columns == {"1": [3], "2": [4]}
    assert load("a b\n1 x,y\n", separator="space").columns == {"a": [1], "b": ["x,y"]}


@pytest.mark.parametrize(
    ("content", "headers", "rows"),
    [
        ("land,2019,2020\nfr,1,2\nde,3,4\n", ["land", "2019", "2020"], 2),
        (",0,1\n0,5,6\n1,7,8\n", ["0", "1"], 2),
        ("a,b\n1,2\n?,?\n3,4\n", ["a", "b"], 3),
        ("a\n1\n?\n", ["a"], 2),
        ("a,b\na,b\nb,c\n", ["a", "b"], 2),
        ("full name\nLee, Ann\nBo, Jo\n", ["full name"], 2),
        ("name;pay, gross\nann;3,5\nbo;4,5\n", ["name", "pay, gross"], 2),
        ("film,year\nUp,2009\nIt,2017\nTotal Recall,1990\nHer,2013\n", ["film", "year"], 4),
        ("loss,n\npart,1\npart,2\ntotal,3\ntotal,8\ntotal,5\npart,1\n", ["loss", "n"], 6),
        ("q1,q2\na1,b1\na2,b2\n", ["q1", "q2"], 2),
        ("name\na;b\nc;d\n", ["name"], 2),
        ("id,v\n#1,a\n#2,b\n", ["id", "v"], 2),
        ("#id,v\n1,a\n", ["#id", "v"], 1),
        ("film,year\nUp,2009\nTotal Recall,1990\n", ["film", "year"], 2),
        ("from,to\nx,y\ntotal,x\n", ["from", "to"], 2),
        ("name,code\nann,A1\nbo,12\ncy,13\n", ["name", "code"], 3),
        ("a,b,c\nx,,\n\ny,z,w\nu,v,t\n", ["a", "b", "c"], 3),
        ('"two\nlines",b\n1,2\n', ["two\nlines", "b"], 1),
    ],
)
def test_what_only_resembles_an_ambiguity_is_read(content, headers, rows):
    loaded = load(content)
    assert (loaded.table.column_names, len(loaded.table), loaded.warnings) == (headers, rows, [])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b\nx,y,z\nu,v,w\n", "t.csv:2: this row has 3 cells"),
        ("E001,Ann\nE002,Bo\nE003,Cy\n", '"E001" looks like data'),
        ("ann@example.org,Ann\nbo@example.org,Bo\n", '"ann@example.org" looks like data'),
        ("Staff\nname,unit\nann,a\nbo,b\n", "If it is a title.*`header: 2`"),
        ("Staff, March\n\nid,name\n1,a\n2,b\n", "names the columns, set `header: 3`"),
        ("a;n\nx;1.000,5\ny;2,5\nz;1\n;1.004,0\n", "row 5.*totals"),
        ("id,n\n1,1\n2,2\nSubtotal,3\n3,4\nTotal,7\n", r"`skip_rows: \[4, 6\]`"),
        (",a\nx,u\ny,v\n", "column 1 has no name"),
        ("By:,Bo\n\nid,n\n1,2\n", "looks like a note"),
        ('a,b\n1,"6" bolt\n', "t.csv:2: a cell starts with a quote"),
        ('a,"b\n1,2\n', "t.csv:1: a cell starts with a quote"),
        ("a\né\n".encode() + "é\n".encode("cp1252"), "t.csv:3: this is not text in utf-8"),
    ],
)
def test_no_row_is_lost_to_a_guess(content, message):
    with pytest.raises(InputError, match=message):
        load(content)


def test_rows_keep_the_numbers_that_a_spreadsheet_shows():
    loaded = load("Title\n\nid,n\nx,x\n1,5\n\n2,6\n", header=3, skip_rows=[4])
    description = Description.of(loaded.table.schema, "")
    assert [description.place(row) for row in (0, 1)] == ["t.csv row 5", "t.csv row 7"]
    assert loaded.decided("skip_rows").example == "x x"


@pytest.mark.parametrize(
    ("content", "cell"),
    [("Ann,red\nBo,red\n", "red"), ("Ann,Ida\nIda,Max\n", "Ida"), ("Ann,Y\nBo,N\n", "Y")],
)
def test_a_first_row_of_words_like_the_others_is_refused(content, cell):
    with pytest.raises(InputError, match=f't.csv:1: "{cell}" looks like data'):
        load(content)
    assert not load(content, header=1).warnings


def test_a_name_may_be_a_cell_of_another_column():
    assert not load("name,role,manager\nAnn,manager,Ida\nBo,clerk,Ann\n").warnings


def test_an_index_that_could_be_ids_is_pointed_out():
    loaded = load(",n\n17,1\n40,2\n")
    assert loaded.columns == {"n": [1, 2]}
    assert "dataframe's index" in loaded.warnings[0]


@pytest.mark.parametrize(
    ("content", "message"),
    [("id,a,b\n1,x,y\n,,z\n2,x,y\n", "row 3: the key"), ("id,a,b\nx,p,1\nTotal,,1\n", "totals")],
)
def test_a_column_that_is_not_read_still_says_what_a_row_is(content, message):
    with pytest.raises(InputError, match=message):
        load(content, key="id", mentioned=["a"])


def test_a_header_is_never_sql():
    table = load('a,A,"x""; --"\n1.5,2.5,3.5\n').table
    with connect_to_tables({"t": table}) as connection:
        assert connection.sql("from t").fetchall() == [(1.5, 2.5, 3.5)]


def test_clean_files_are_never_refused():
    files = [*(ROOT / "data").rglob("*.csv"), *SHARED.glob("[dg]*/*.csv.gz")]
    for file in files:
        opener = gzip.open if file.suffix == ".gz" else open
        with opener(file, "rt") as text:
            header, *rows = csv.reader(text)
        loaded = load(path=file)
        assert (loaded.table.column_names, len(loaded.table)) == (header, len(rows)), file
        assert not loaded.warnings
    assert files


CASES = int(os.environ.get("KENFLOW_CASES", 150))


def test_any_text_comes_back_from_any_dialect():
    rng = random.Random(1)
    for _ in range(CASES):
        cells = [f"c{n}" + "".join(rng.choices('ab,;|\t"\n\r é', k=9)) + "z" for n in range(12)]
        writer = csv.writer(
            text := io.StringIO(),
            delimiter=rng.choice(",;|\t"),
            quoting=rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
        )
        writer.writerows([["one", "two"], *zip(cells[::2], cells[1::2], strict=True)])
        loaded = load(text.getvalue(), multiline=True)
        assert loaded.columns == {"one": cells[::2], "two": cells[1::2]}


def test_the_quick_check_of_quotes_agrees_with_the_csv_module(monkeypatch):
    monkeypatch.setattr(quoting, "_BLOCK", 128)
    rng, regular = random.Random(2), 0
    for _ in range(20 * CASES):
        pieces = ['"a,b"', '"a\nb"', '"a""b"', "abc", "", '""', '"', 'a"']
        cells = rng.choices(pieces, [9, 1, 9, 9, 9, 9, 0.3, 0.3], k=rng.randint(1, 60))
        text = "".join(cell + rng.choice(",\n") for cell in cells)[: rng.choice([-1, None])] or "a"
        found = quoting.survey(memoryview(text.encode()), ",")
        if not {'"', 'a"'} & set(cells):
            assert found.is_regular, text
        if found.is_regular:
            regular += 1
            rows = list(csv.reader(io.StringIO(text), strict=True))
            assert found.spans_lines == any("\n" in cell for row in rows for cell in row)
    assert 0 < regular < 20 * CASES
