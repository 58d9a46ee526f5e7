"""Numbers, dates, booleans and labels, as people write them."""

from datetime import date

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pydantic import ValidationError

from kenflow.schemas.errors import InputError
from support.loading import load


def column(cells, separator=",", **settings):
    rows = "".join(f'{n}{separator}"{cell}"\n' for n, cell in enumerate(cells))
    return load(f"id{separator}v\n{rows}", key="id", columns={"v": settings})


@pytest.mark.parametrize(
    ("cells", "values", "decision"),
    [
        (["12.0", "7", "", "-3.00"], [12, 7, None, -3], "whole numbers"),
        (["1e+05", "2.5E3"], [100_000, 2500], "whole numbers"),
        (["9007199254740993.0"], [2**53 + 1], "whole numbers"),
        (["1,234", "1,234,567"], [1234, 1_234_567], "decimal"),
        (["1,234.5", "2"], ["1234.5", "2"], "decimal"),
        (["1.234,5", "0,25"], ["1234.5", "0.25"], "decimal"),
        (["1,234", "3,5"], ["1.234", "3.5"], "decimal"),
        (["1\u00a0234", "\u22125", "1'000"], [1234, -5, 1000], "decimal"),
        (["12,34,567"], [1_234_567], "decimal"),
        (["5", " NA", "null"], [5, None, None], "missing"),
        (["31/01/2031", "03/04/2031"], ["2031-01-31", "2031-04-03"], "dates"),
        (["3/4/2031", "1/31/2031"], ["2031-03-04", "2031-01-31"], "dates"),
        (["03.04.2031", "2031/1/2", ""], ["2031-04-03", "2031-01-02", None], "dates"),
        (
            ["3 Apr 2031", "Sept 1st, 2031", "03-APR-2031"],
            ["2031-04-03", "2031-09-01", "2031-04-03"],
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
        ["12.0", "3.50"],
        ["1.234", "2.500"],
        ["12E3", "7"],
        ["192.168.100.200"],
        ["1,2,3", "4,5"],
        ["1.2.10", "1.2.11"],
        ["Y", "N"],
        ["yes", "no"],
        ["True", "maybe"],
        ["NA"],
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
        (["5", "1,234"], '`decimal: ","`', {"decimal": ","}, ["5", "1.234"]),
        (
            ["01/01/2026", "03/04/2026"],
            'row 3: "03/04/2026".*2026-04-03 or 2026-03-04.*`dates: day-first`',
            {"dates": "month-first"},
            ["2026-01-01", "2026-03-04"],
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
    assert load("a;b\n1.234;3,5\n").columns == {"a": [1234], "b": ["3.5"]}
    assert load("a;b\n1.234;3.5\n").columns == {"a": ["1.234"], "b": ["3.5"]}


@pytest.mark.parametrize(
    ("cells", "settings", "values"),
    [
        (["1.234,5", "n/a", "-0,29"], {"scale": 100}, [123_450, None, -29]),
        (["1e2", "0.500", "92233720368547758.07"], {"scale": 100}, [10_000, 50, 2**63 - 1]),
        (["-999.0", "5", "-"], {"missing": [-999, "-"]}, [None, 5, None]),
        (["12.0", "TRUE", "true"], {"type": "text"}, ["12.0", "TRUE", "true"]),
        (["Y", "no", "1", "NA"], {"type": "boolean"}, [True, False, True, None]),
        (["red", "other"], {"type": "symbol"}, ["red", "other"]),
        (["2031-01-31", "NA"], {"type": "date"}, [date(2031, 1, 31), None]),
        (["20310131", "2031-01-31 00:00:00"], {"type": "date"}, [date(2031, 1, 31)] * 2),
        (["45322"], {"type": "date", "dates": "serial"}, [date(2024, 1, 31)]),
        (["31/01/31"], {"dates": "%d/%m/%y"}, ["2031-01-31"]),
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
        (["1e999999999"], {"scale": 10}, "does not fit 64 bits"),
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
        (["1.23457E+15", "12"], None, "a spreadsheet rounded"),
        (["31/01/2031", "soon"], None, 'row 3: "soon"'),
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
