"""Numbers, dates, booleans and labels, as people write them."""

from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pydantic import ValidationError

from kenflow.schemas.errors import InputError
from support.loading import load


def decimals(*texts):
    return [text and Decimal(text) for text in texts]


def dates(*texts):
    return [text and date.fromisoformat(text) for text in texts]


def column(cells, separator=",", **settings):
    rows = "".join(f'{n}{separator}"{cell}"\n' for n, cell in enumerate(cells))
    return load(f"id{separator}v\n{rows}", key="id", columns={"v": settings})


@pytest.mark.parametrize(
    ("cells", "values", "decision"),
    [
        (["1e+05", "2.5E3"], [100_000, 2500], "whole numbers"),
        (["1,234", "1,234,567"], [1234, 1_234_567], "decimal"),
        (["1,234.5", "2"], decimals("1234.5", "2"), "decimal"),
        (["1.234,5", "0,25"], decimals("1234.5", "0.25"), "decimal"),
        (["1,234", "3,5"], decimals("1.234", "3.5"), "decimal"),
        (["1\u00a0234", "\u22125", "1'000"], [1234, -5, 1000], "decimal"),
        (["12,34,567"], [1_234_567], "decimal"),
        (["5", " NA", "null"], [5, None, None], "missing"),
        (["31/01/2031", "03/04/2031"], dates("2031-01-31", "2031-04-03"), "dates"),
        (["3/4/2031", "1/31/2031"], dates("2031-03-04", "2031-01-31"), "dates"),
        (["03.04.2031", "2031/1/2", ""], dates("2031-04-03", "2031-01-02", None), "dates"),
        (
            ["3 Apr 2031", "Sept 1st, 2031", "03-APR-2031"],
            dates("2031-04-03", "2031-09-01", "2031-04-03"),
            "dates",
        ),
        (
            ["£512", "£12,500", "-£3", "(£40)", "0", "NA"],
            [512, 12_500, -3, -40, 0, None],
            "currency",
        ),
        (["$1,234.50", "$ 2"], decimals("1234.5", "2"), "currency"),
        (["1.234,50\u00a0€", "-2 €"], decimals("1234.5", "-2"), "currency"),
        (["45%", "100 %", "-0.5%", "0"], decimals("0.45", "1", "-0.005", "0"), "percent"),
        (["2031-01-31", "NA"], dates("2031-01-31", None), "missing"),
        (
            ["5/19/2006 0:00:00", "12/25/2014 12:05 AM", "1/2/2015 1:30:15.25 pm", "1/3/2015"],
            [
                datetime(2006, 5, 19),
                datetime(2014, 12, 25, 0, 5),
                datetime(2015, 1, 2, 13, 30, 15, 250_000),
                datetime(2015, 1, 3),
            ],
            "dates",
        ),
        (
            ["31 Jan 2031, 23:30 -0100", "1 Feb 2031 12:00 PM UTC"],
            [datetime(2031, 2, 1, 0, 30, tzinfo=UTC), datetime(2031, 2, 1, 12, tzinfo=UTC)],
            "dates",
        ),
        (["TRUE", "False", "?"], ["true", "false", None], "booleans"),
    ],
)
def test_a_spelling_is_read_and_recorded(cells, values, decision):
    loaded = column(cells)
    assert (loaded.columns["v"], loaded.warnings) == (values, [])
    assert loaded.decided(decision, "v").example in cells


@pytest.mark.parametrize(
    "cells",
    [
        ["007", "12"],
        ["12"] * 20 + ["007"],
        ["12"] * 20 + ["0x1F"],
        ["12"] * 20 + ["-0"],
        ["12"] * 20 + ["+4930"],
        ["12"] * 20 + ["99999999999999999999"],
        ["007.0", "12.0"],
        ["3.1", "3.2", "3.10"],
        ["01.5", "2.5"],
        ["1.", "2."],
        ["£5", "$5"],
        ["45%", "0.45"],
        ["<0.5", "1.5"],
        ["12E3", "7"],
        ["192.168.100.200"],
        ["1,2,3", "4,5"],
        ["1.2.10", "1.2.11"],
        ["Y", "N"],
        ["yes", "no"],
        ["True", "maybe"],
        ["Na", "Null", "None", "."],
        ["2031-01-31", "soon"],
    ],
)
def test_what_a_conversion_would_harm_stays_as_written(cells):
    loaded = column(cells)
    assert (loaded.columns["v"], loaded.warnings) == (cells, [])


@pytest.mark.parametrize(
    ("cells", "message", "settings", "values"),
    [
        (["5", "1,234"], 'row 3: "1,234".*`decimal: "."`', {"decimal": "."}, [5, 1234]),
        (["5", "1,234"], '`decimal: ","`', {"decimal": ","}, decimals("5", "1.234")),
        (
            ["01/01/2026", "03/04/2026"],
            'row 3: "03/04/2026".*2026-04-03 or 2026-03-04.*`dates: day-first`',
            {"dates": "month-first"},
            dates("2026-01-01", "2026-03-04"),
        ),
        (
            ["private", "Private", "Private"],
            'row 3: "Private".*"private" in row 2.*`spellings: merge`',
            {"spellings": "merge"},
            ["Private"] * 3,
        ),
        (["Yes", "\uff39es"], "`spellings: keep`", {"spellings": "keep"}, ["Yes", "\uff39es"]),
    ],
)
def test_an_ambiguity_names_the_cell_and_the_setting(cells, message, settings, values):
    with pytest.raises(InputError, match=message):
        column(cells)
    assert column(cells, **settings).columns["v"] == values
    assert load(path="t.csv", **settings).columns["v"] == values


def test_with_semicolons_a_point_needs_more_evidence():
    with pytest.raises(InputError, match=r'"1.234"'):
        column(["1.234"], ";")
    assert load("a;b\n1.234;3,5\n").columns == {"a": [1234], "b": decimals("3.5")}
    assert load("a;b\n1.234;3.5\n").columns == {"a": decimals("1.234"), "b": decimals("3.5")}


@pytest.mark.parametrize(
    ("cells", "settings", "values"),
    [
        (["1.234,5", "n/a", "-0,29"], {"scale": 100}, [123_450, None, -29]),
        (["1e2", "0.500", "92233720368547758.07"], {"scale": 100}, [10_000, 50, 2**63 - 1]),
        (["-999.0", "5", "-"], {"missing": [-999, "-"]}, [None, 5, None]),
        (["12.0", "TRUE", "true"], {"type": "text"}, ["12.0", "TRUE", "true"]),
        (["Y", "no", "1", "NA"], {"type": "boolean"}, [True, False, True, None]),
        (["007", "3.0", "+4", "1e3"], {"type": "integer"}, [7, 3, 4, 1000]),
        (["3.1", "3.10", "007"], {"type": "decimal"}, decimals("3.1", "3.1", "7")),
        (["3.1", "3.10"], {"domain": {"min": 0}}, decimals("3.1", "3.1")),
        (["2031-01-31"], {"type": "timestamp"}, [datetime(2031, 1, 31)]),
        (["1/31/2031 12:00:00 AM"], {"type": "date"}, dates("2031-01-31")),
        (["31/01/31 8:30"], {"dates": "%d/%m/%y"}, [datetime(2031, 1, 31, 8, 30)]),
        (["red", "other"], {"type": "symbol"}, ["red", "other"]),
        (["2031-01-31", "NA"], {"type": "date"}, [date(2031, 1, 31), None]),
        (["20310131", "2031-01-31 00:00:00"], {"type": "date"}, [date(2031, 1, 31)] * 2),
        (["45322"], {"type": "date", "dates": "serial"}, [date(2024, 1, 31)]),
        (["31/01/31"], {"dates": "%d/%m/%y"}, dates("2031-01-31")),
    ],
)
def test_declared_types(cells, settings, values):
    assert column(cells, **settings).columns["v"] == values


@pytest.mark.parametrize(
    ("cells", "settings", "message"),
    [
        (["2031-01-31", "2031-02-30"], {"type": "date"}, 'row 3: "2031-02-30" .* not a date'),
        (["2031-01-31 12:30:00"], {"type": "date"}, "not a date"),
        (["45322"], {"type": "date"}, "`serial`"),
        (["31/01/2031", "01/31/2031"], {"type": "date"}, 'row 3: "01/31/2031"'),
        (["01/31/2031"], {"dates": "day-first"}, "to fit `dates: day-first`"),
        (["yes", "maybe"], {"type": "boolean"}, 'row 3: "maybe"'),
        (["a", "b). evil(1"], {"type": "symbol"}, "row 3.*cannot be a constant"),
        (["a", "X"], {"type": "symbol"}, "cannot be a constant"),
        (["other", ""], {"type": "symbol"}, "a meaning of its own"),
        (["3.5"], {"decimal": ","}, "does not fit"),
        (["3,5", "abc"], {"scale": 10}, 'row 3: "abc"'),
        (["1e999"], {"scale": 10}, "does not fit 64 bits"),
        (["1e999999999"], {"type": "decimal"}, "is not a number"),
        (["3", "3.5"], {"type": "integer"}, 'row 3: "3.5" .* no integer.*`type: decimal`'),
        (["3", "<0.5"], {"type": "decimal"}, 'row 3: "<0.5" .*`ranges: true`'),
        (["£3", "$3"], {"type": "decimal"}, r'row 3: "\$3" .* one unit'),
        (["3", "<1%"], {"ranges": True}, 'row 2: "3" .* lacks the %'),
        (["1.23457E+15", "12"], {}, "a spreadsheet rounded.*`type: integer`.*`type: text`"),
        (["3", "9-2"], {"ranges": True}, 'row 3: "9-2" .* empty range'),
        (["3", "<1", "<x"], {"ranges": True}, 'row 4: "<x" .* not a number'),
        (["2031-01-31 25:00"], {"type": "timestamp"}, "not a timestamp"),
        (["1/31/2031 13:00 PM"], {"type": "timestamp"}, "not a timestamp"),
        (["2031-01-31T08:00Z", "2031-01-31T08:00"], {"type": "timestamp"}, "row 3"),
    ],
)
def test_a_cell_that_does_not_fit_its_type(cells, settings, message):
    with pytest.raises(InputError, match=message):
        column(cells, **settings)


@pytest.mark.parametrize(
    ("cells", "values", "warning"),
    [
        (["Private", " Private "], ["Private"] * 2, "`spellings: keep`"),
        (["Zoë", "Zoe\u0308"], ["Zoë"] * 2, "is taken for"),
        (["Zoe\u0308"], None, "an accent"),
        (["mW", "MW"], None, "looks like"),
        (["31/01/2031", "soon"], None, 'row 3: "soon"'),
        (["€1,234"], None, "Until then the column is text"),
        (["2031-01-31 08:30", "2031-01-31 24:30"], None, 'row 3: "2031-01-31 24:30"'),
        (["3/4/31"], None, "%d/%m/%y"),
    ],
)
def test_what_is_doubtful_gets_a_warning(cells, values, warning):
    loaded = column(cells)
    assert loaded.columns["v"] == (values or cells)
    assert warning in "".join(loaded.warnings)


def test_the_settings_apply_to_typed_sources():
    columns = {"day": [date(2031, 1, 31)], "n": [-999.0], "price": [1.234], "flag": [1]}
    pq.write_table(pa.table(columns), "t.parquet")
    settings = {"day": {"type": "date"}, "price": {"scale": 1000}, "flag": {"type": "boolean"}}
    loaded = load(path="t.parquet", missing=-999, decimal=",", columns=settings)
    assert loaded.columns == columns | {"n": [None], "price": [1234], "flag": [True]}


@pytest.mark.parametrize("distinct", [7, 60_000])
def test_a_long_table_names_the_right_row(distinct):
    cells = [f"{n % distinct}.5" for n in range(60_000)]
    assert column(cells, scale=10).columns["v"] == [n % distinct * 10 + 5 for n in range(60_000)]
    with pytest.raises(InputError, match=r'row 60002: "1.55"'):
        column([*cells, "1.55"], scale=10)


@pytest.mark.parametrize("keys", [[3, 1, 2, 1], ["c", "a", "b", "a"], [1, 2, 3, 3]])
def test_a_repeated_key_is_found_in_any_order(keys):
    with pytest.raises(InputError, match="row 5: the key"):
        load("\n".join(map(str, ["id", *keys])), key="id")


@pytest.mark.parametrize(
    "settings",
    [
        {"dates": "%d/%m"},
        {"encoding": "hex"},
        {"separator": "::"},
        {"header": False},
        {"footer": -1},
    ],
)
def test_a_setting_that_cannot_work(settings):
    with pytest.raises(ValidationError):
        load("a\n1\n", **settings)
