"""Files of Stata, SPSS and SAS, as pyreadstat and pandas write them."""

import sys
from datetime import date, datetime
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest

from kenflow.schemas.errors import InputError
from support.loading import load

COLUMNS = {
    "id": [1, 2],
    "gpa": [3.25, None],
    "city": ["Łódź", None],
    "born": [date(1950, 3, 4), None],
    "seen": [datetime(2031, 1, 31, 8, 30, 15), None],
}
WRITERS = {"dta": pyreadstat.write_dta, "sav": pyreadstat.write_sav, "xpt": pyreadstat.write_xport}


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_table_comes_back(suffix):
    WRITERS[suffix](pd.DataFrame(COLUMNS), path := f"t.{suffix}")
    loaded = load(path=path, key="id")
    assert (loaded.columns, loaded.warnings) == (COLUMNS, [])
    with pytest.raises(InputError, match=r"not readable|cut short"):
        load(Path(path).read_bytes()[:-90], path)


def test_missing_codes_are_blanks_and_labelled_codes_are_integers():
    options = {
        "variable_value_labels": {"a": {1: "yes"}},
        "missing_ranges": {"a": [{"lo": -9, "hi": -1}], "s": ["x"]},
    }
    pyreadstat.write_sav(pd.DataFrame({"a": [1.0, -8], "s": ["x", "y"]}), "t.sav", **options)
    table = load(path="t.sav").table
    assert (table.to_pydict(), table["a"].type) == ({"a": [1, None], "s": [None, "y"]}, pa.int64())
    pyreadstat.write_dta(pd.DataFrame({"n": [1, "a"]}), "t.dta", missing_user_values={"n": ["a"]})
    assert load(path="t.dta").columns == {"n": [1, None]}


@pytest.mark.parametrize(
    ("suffix", "display", "number", "value"),
    [
        ("dta", "%tdDD/NN/CCYY", -1, date(1959, 12, 31)),
        ("dta", "%tcDDmonCCYY_HH:MM", 1500, datetime(1960, 1, 1, 0, 0, 1, 500_000)),
        ("dta", "%tm", 720, "2020-01"),
        ("dta", "%tq", 241, "2020Q2"),
        ("sav", "MOYR8", 86_400 * 18, date(1582, 11, 1)),
        ("sav", "TIME8", 36 * 3600, 36 * 3600),
        ("xpt", "MONYY7.", 31, date(1960, 2, 1)),
        ("xpt", "DTDATE9.", 60, datetime(1960, 1, 1, 0, 1)),
    ],
)
def test_a_date_is_no_number_whatever_its_format(suffix, display, number, value):
    frame = pd.DataFrame({"a": [float(number)]})
    WRITERS[suffix](frame, path := f"t.{suffix}", variable_format={"a": display})
    assert load(path=path).columns == {"a": [value]}


def test_an_old_stata_file_keeps_its_short_floats_and_tells_of_its_encoding():
    frame = pd.DataFrame({"a": pd.array([19.99], "float32"), "name": ["Muñoz"]})
    frame.to_stata("t.dta", write_index=False, version=114)
    loaded = load(path="t.dta")
    assert loaded.table["a"].cast(pa.string()).to_pylist() == ["19.99"]
    assert '"Muñoz"' in loaded.warnings[0]
    assert load(path="t.dta", encoding="cp1250").columns["name"] == ["Muńoz"]


def test_a_portable_file_is_not_taken_for_csv():
    pyreadstat.write_por(pd.DataFrame({"N": [1.5, None], "S": ["a", "b"]}), "t.por")
    assert load(path="t.por").columns == {"N": [1.5, None], "S": ["a", "b"]}


def test_two_tables_in_a_transport_file_are_refused():
    pyreadstat.write_xport(pd.DataFrame({"a": [1]}), "t.xpt")
    content = Path("t.xpt").read_bytes()
    with pytest.raises(InputError, match="several tables"):
        load(content + content[240:], "t.xpt")


def test_without_the_library_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(InputError, match=r"is a SAS file.*pip install pyreadstat"):
        load(bytes(12) + b"\xc2\xea\x81\x60" + bytes(999), "t.sas7bdat")
