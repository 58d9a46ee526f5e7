"""What rules see of numbers and dates: from each source, with each setting, and through SQL."""

import random
import sqlite3
from contextlib import closing
from datetime import UTC, date, datetime
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import duckdb
import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pydantic import ValidationError

from kenflow.flows.cli.solve_pipeline import solve_pipeline
from kenflow.flows.runner.chain import run_chain
from kenflow.schemas.errors import InputError
from kenflow.schemas.settings.tables import ColumnSettings, ExportSettings, SqlSettings
from kenflow.stages.base.context import MAIN_OUTPUT, StageContext
from kenflow.stages.builtin import export, sql
from kenflow.stages.engine.analysis.columns import feeds_of
from kenflow.stages.engine.core.numbers import Range, days_of, decimal_text
from kenflow.stages.tables.description import ROWS, Description
from kenflow.stages.tables.released import as_released
from kenflow.stages.tables.spelling import decimal_texts
from support.loading import load
from support.solving import Listener

HALF = Fraction(1, 2)


def column_of(table, name="v"):
    return next(feeds_of({"t": table})).columns[0].siblings[name]


def table_of(cells, **settings):
    rows = "".join(f'{n},"{cell}"\n' for n, cell in enumerate(cells))
    return load(f"id,v\n{rows}", key="id", columns={"v": settings}).table


def typed(cells, **settings):
    pq.write_table(pa.table({"id": range(len(cells)), "v": cells}), "t.parquet")
    return load(path="t.parquet", key="id", columns={"v": settings}).table


def seen(table, name="v"):
    column = column_of(table, name)
    return column.kind, column.values.to_pylist()


def ranges(table, name="v"):
    distinct, of_rows = column_of(table, name).blank_ranges
    return [distinct[position] for position in of_rows]


def run(stage, settings, **inputs):
    context = StageContext("run", "s", "cpu", listener := Listener(), run_chain)
    result = stage.KIND.run(settings, inputs, context)
    context.publication.publish()
    return result and result.tables[MAIN_OUTPUT], listener.warnings


def through_sql(table, query, **settings):
    return run(sql, SqlSettings(uses="sql", query=query, **settings), t=table)


@pytest.mark.parametrize(
    ("cells", "kind", "values"),
    [
        (
            ["3.50", "3.0", "-0.0", ".5", "+1.25", ""],
            "decimal",
            ["3.5", "3", "0", "0.5", "1.25", None],
        ),
        (["3.0", "4.0"], "decimal", ["3", "4"]),
        (["9007199254740993.0"], "decimal", ["9007199254740993"]),
        (["58.76522929500342", "1.5e-07"], "decimal", ["58.76522929500342", "0.00000015"]),
        (["0.10000000000000001", "2.5"], "decimal", ["0.10000000000000001", "2.5"]),
        (
            ["1.000000000000000056e-30", "1.5"],
            "decimal",
            [f"0.{'0' * 29}1000000000000000056", "1.5"],
        ),
        (["1990-05-01", ""], "date", ["1990-05-01", None]),
        (["5/19/2006 0:00:00"], "timestamp", ["2006-05-19"]),
        (["2026-01-31T08:30:00.50+01:00"], "timestamp", ["2026-01-31 07:30:00.5"]),
        (["3.1", "3.10"], "text", ["3.1", "3.10"]),
    ],
)
def test_what_rules_see_of_a_file_and_of_sql_over_it(cells, kind, values):
    table = table_of(cells)
    assert seen(table) == (kind, values)
    assert not column_of(table).is_declared_decimal
    if len(max(cells, key=len)) < 19 or kind != "decimal":
        assert seen(through_sql(table, "from t")[0]) == (kind, values)


@pytest.mark.parametrize(
    ("cells", "kind", "values", "is_declared"),
    [
        (pa.array([19.99, 1e-10], pa.float32()), "decimal", ["19.99", "0.0000000001"], False),
        ([3.0, float("nan"), 1e22], "decimal", ["3", None, "1" + "0" * 22], False),
        (
            pa.array([Decimal(0), Decimal("2.5")], pa.decimal128(20, 8)),
            "decimal",
            ["0", "2.5"],
            True,
        ),
        (pa.array([Decimal(7)], pa.decimal128(38, 0)), "integer", [7], False),
        (["2026-01-31", None], "date", ["2026-01-31", None], False),
        (["3.5"], "text", ["3.5"], False),
        (
            pa.array([datetime(2026, 1, 31, 23, tzinfo=UTC)], pa.timestamp("ns", "Asia/Tokyo")),
            "timestamp",
            ["2026-01-31 23:00:00"],
            False,
        ),
    ],
)
def test_what_rules_see_of_a_source_with_types(cells, kind, values, is_declared):
    table = typed(cells)
    assert seen(table) == (kind, values)
    assert column_of(table).is_declared_decimal == is_declared


def test_each_source_gives_the_same_values():
    book = openpyxl.Workbook()
    book.active.append(["x", "day", "at"])
    book.active.append([13.599999904633, date(2026, 1, 31), datetime(2026, 1, 31, 8, 30)])
    book.save("t.xlsx")
    Path("t.jsonl").write_text(
        '{"x": 13.599999904633, "day": "2026-01-31", "at": "2026-01-31T08:30"}'
    )
    row = "select 13.599999904633 x, {} '2026-01-31' as day, {} '2026-01-31 08:30:00' as 'at'"
    with closing(sqlite3.connect("t.sqlite")) as connection:
        connection.execute(f"create table t as {row.format('', '')}")
    with duckdb.connect("t.duckdb") as connection:
        connection.execute(f"create table t as {row.format('date', 'timestamp')}")
    for path in ("t.xlsx", "t.jsonl", "t.sqlite", "t.duckdb"):
        table = load(path=path).table
        assert [seen(table, name) for name in ("x", "day", "at")] == [
            ("decimal", ["13.599999904633"]),
            ("date", ["2026-01-31"]),
            ("timestamp", ["2026-01-31 08:30:00"]),
        ]


def test_sqlite_declares_a_decimal_whose_cells_are_whole():
    with closing(sqlite3.connect("t.sqlite")) as connection:
        connection.executescript("create table t (v decimal(9, 2)); insert into t values (3.00)")
    assert column_of(load(path="t.sqlite").table).is_declared_decimal


@pytest.mark.parametrize("kind", ["integer", "decimal", "date", "timestamp"])
@pytest.mark.parametrize("cells", [[], [""]])
def test_a_declared_type_needs_no_cell(kind, cells):
    assert seen(table_of(cells, type=kind)) == (kind, [None] * len(cells))


def test_floats_are_spelt_as_python_spells_them():
    rng = random.Random(1)
    floats = [rng.choice([-1, 1]) * rng.random() * 10.0 ** rng.randint(-30, 30) for _ in range(500)]
    expected = [decimal_text(Fraction(repr(number))) for number in floats]
    assert decimal_texts(pa.array(floats)).to_pylist() == expected
    assert decimal_texts(pa.array(map(repr, floats))).to_pylist() == expected


@pytest.mark.parametrize(
    ("cells", "fault"),
    [([1.5, float("inf")], "is infinite"), (pa.array([0, 2**31 - 1], pa.date32()), "lies outside")],
)
def test_a_cell_that_rules_cannot_use_is_named(cells, fault):
    with pytest.raises(InputError, match=f"row 2: `v` {fault}"):
        seen(typed(cells))


def test_a_key_of_decimals_or_amounts_stays_text():
    assert seen(load("v\n3.50\n4.25\n", key="v").table) == ("text", ["3.50", "4.25"])
    assert seen(load("v\n£5\n£10\n", key="v").table) == ("text", ["£5", "£10"])
    assert seen(load("v\n3.0\n4.0\n", key="v").table) == ("integer", [3, 4])
    assert seen(load("v\n3.50\n", key="v", columns={"v": {"type": "decimal"}}).table)[1] == ["3.5"]


def test_whole_floats_with_a_blank_get_a_warning_until_a_type_is_said():
    (doubt,) = column_of(typed([17.0, None])).doubts()
    assert "`type: integer`" in doubt
    for kind, values in [("integer", [17, None]), ("decimal", ["17", None])]:
        table = typed([17.0, None], type=kind)
        assert (seen(table), list(column_of(table).doubts())) == ((kind, values), [])


@pytest.mark.parametrize(
    ("cell", "settings", "kind", "expected"),
    [
        ("3", {}, "integer", Range()),
        ("3", {"domain": {"min": 0}}, "integer", Range(0)),
        ("3", {"domain": {"max": "2.5"}}, "decimal", Range(None, 5 * HALF)),
        ("3", {"domain": "0.0..4.0"}, "decimal", Range(0, 4)),
        ("3", {"domain": "0.5..4.5", "type": "integer"}, "integer", Range(1, 4)),
        ("3.5", {"domain": "0..400", "scale": 100}, "integer", Range(0, 400)),
        (
            "3.0",
            {"domain": {"min": 0.1, "max": np.float32(0.3)}},
            "decimal",
            Range(Fraction(1, 10), Fraction(3, 10)),
        ),
        ("", {"domain": {"min": HALF, "max": Decimal("1.0")}}, "decimal", Range(HALF, 1)),
        ("2026-01-31", {"domain": {"min": date(1970, 1, 3)}}, "date", Range(2)),
        ("2026-01-31", {"domain": "..1970-01-03", "type": "date"}, "date", Range(None, 2)),
        ("", {"domain": "1970-01-01T12:00.."}, "timestamp", Range(HALF)),
    ],
)
def test_a_domain_is_a_range(cell, settings, kind, expected):
    table = table_of([cell, ""], **settings)
    assert (column_of(table).kind, ranges(table)[-1]) == (kind, expected)


def test_a_listed_domain_holds_numbers_or_days():
    assert column_of(table_of(["3", ""], domain=["10", 2.5, "3.0"])).declared == [5 * HALF, 3, 10]
    days = ["2026-01-31", "1999-12-31"]
    column = column_of(table_of([*days, ""], domain="seen"))
    assert (column.declared, column.blank_ranges) == (sorted(map(days_of, days)), None)


def test_a_domain_can_end_at_cells_of_its_own_row():
    text = "id,v,Low,high\n1,5,,\n2,,1,2.5\n3,,,4\n4,,7,\n5,,,\n"
    columns = {"v": {"domain": {"min": "low", "max": "high"}}}
    table = load(text, key="id", columns=columns, mentioned=["v"]).table
    assert ranges(table) == [Range(1, 5 * HALF), Range(None, 4), Range(7), Range()]
    with pytest.raises(
        InputError, match=r"t.csv row 5: the range of `v` holds no integer.* 7 to 6"
    ):
        ranges(load(text, key="id", columns={"v": {"domain": {"min": "low", "max": 6}}}).table)
    with pytest.raises(InputError, match="Did you mean `high`"):
        load(text, key="id", columns={"v": {"domain": {"max": "hihg"}}})


def test_a_cell_can_be_a_range():
    cells = ["7", "<0.5", ">= 90", "≤5", "90+", "20-29", "-3 to -1", ">2", ""]
    table = table_of(cells, ranges=True, domain={"max": 100})
    assert seen(table) == ("decimal", ["7", *[None] * 8])
    assert ranges(table) == [
        *(Range(None, HALF, False, True), Range(90, 100), Range(None, 5), Range(90, 100)),
        *(Range(20, 29), Range(-3, -1), Range(2, 100, True), Range(None, 100)),
    ]
    assert ranges(table_of(["7", "<5", ">5"], ranges=True)) == [Range(None, 4), Range(6)]
    assert ranges(table_of(["<0.5"], ranges=True, scale=100)) == [Range(None, 49)]
    assert ranges(table_of(["5%", "25-50%"], ranges=True)) == [Range(HALF / 2, HALF)]
    assert ranges(table_of(["£10,000\u2013£19,999"], ranges=True)) == [Range(10_000, 19_999)]
    assert ranges(table_of(["", "90+"], ranges=True, blank="absent")) == [Range(90)]
    with pytest.raises(InputError, match="row 3: the range of `v` holds no decimal"):
        ranges(table_of(["1", "<0.5"], ranges=True, domain={"min": 0.5}))
    assert "`ranges: true`" in column_of(table_of(cells)).cure_for_text


@pytest.mark.parametrize(
    ("cell", "settings", "message"),
    [
        ("3", {"domain": {"min": "2026-01-31"}}, "holds integers, so its domain cannot hold"),
        ("2026-01-31", {"domain": {"min": 0}}, "Write a date as"),
        ("3.5", {"domain": {"max": 4.5}, "scale": 100}, "units of the column's `scale`"),
        ("3.1", {"domain": ["3.1", "3.10"]}, "`type: text`"),
        ("<5", {"domain": {"min": 0}}, "`ranges: true`"),
    ],
)
def test_a_domain_that_does_not_fit_its_cells(cell, settings, message):
    with pytest.raises(InputError, match=message):
        assert column_of(table_of([cell, ""], **settings)).declared


@pytest.mark.parametrize(
    "settings",
    [
        {"domain": {}},
        {"domain": {"min": 2.5, "max": 1}},
        {"domain": {"min": 0, "max": "2026-01-31"}},
        {"domain": {"max": "2026-02-30"}},
        {"domain": {"max": float("inf")}},
        {"domain": {"max": Fraction(1, 3)}},
        {"domain": [1, 2], "ranges": True},
        {"type": "date", "ranges": True},
        {"type": "decimal", "scale": 100},
    ],
)
def test_a_setting_that_cannot_work(settings):
    with pytest.raises(ValidationError):
        ColumnSettings(**settings)


@pytest.mark.parametrize(
    ("flag", "ends"),
    [
        ("0..", (0, None)),
        ("..2.5", (None, "2.5")),
        ("-1.2..2.2", ("-1.2", "2.2")),
        ("1900-01-01..2099-12-31", ("1900-01-01", "2099-12-31")),
    ],
)
def test_a_range_on_the_command_line(flag, ends):
    pipeline = solve_pipeline([Path("r.lp")], ["t=t.csv"], ["t=id"], [f"t.v={flag}"], "cpu", {})
    domain = pipeline.stages[0].settings.columns["v"].domain
    assert (domain.min, domain.max) == ends


@pytest.mark.parametrize(
    ("query", "said", "value", "scale"),
    [
        ("from t", None, 300, 100),
        ("from t", 100, 300, 100),
        ("with u(n) as (select v from t) select sum(n) + 1 as v from u", 100, 301, 100),
        ("select v from t where false union all select coalesce(x.v, 0) from t x", 100, 300, 100),
        ("select * replace (v / 100 as v) from t", 100, 300, 100),
        ("select a.v * b.v as v from t a join t b using (id)", None, 90_000, 10_000),
        ("select count(v) as v from t", None, 1, None),
        ("select id + 2 as v from t, range(1)", 100, 200, 100),
    ],
)
def test_a_scale_multiplies_once(query, said, value, scale):
    table, _ = through_sql(table_of(["3.0"], scale=100), query, columns={"v": {"scale": said}})
    assert (seen(table), column_of(table).scale) == (("integer", [value]), scale)


@pytest.mark.parametrize(
    ("query", "said"),
    [
        ("from t", 10),
        ("select sqrt(v) as v from t", 100),
        ("select columns('v') from t", 100),
        ("select #2 as v from t", 100),
        ("select v.abs() as v from t", 100),
        ("select s.* from (select {'v': v} as s from t)", 100),
    ],
)
def test_a_second_scale_that_may_multiply_again_is_refused(query, said):
    with pytest.raises(InputError, match="multiplied already"):
        through_sql(table_of(["3.0"], scale=100), query, columns={"v": {"scale": said}})


@pytest.mark.parametrize(
    ("settings", "value", "is_declared"),
    [
        ({}, "v + 1", False),
        ({}, "v::decimal(9,2)", True),
        ({}, "id * 1.5", True),
        ({"type": "decimal"}, "v", True),
        ({"type": "decimal"}, "v / 7", True),
    ],
)
def test_sql_neither_declares_a_decimal_nor_forgets_that_it_is_one(settings, value, is_declared):
    table, _ = through_sql(table_of(["3.0"], **settings), f"select {value} as v from t")
    assert column_of(through_sql(table, "from t")[0]).is_declared_decimal == is_declared


def test_sql_adds_decimals_exactly_and_subtracts_dates():
    table = load("a,b,d\n0.1,0.2,31/01/2026\n0.25,1.125,2026-01-01\n").table
    query = "select a + b = 0.3 as v, d - date '2026-01-01' as days from t"
    assert through_sql(table, query)[0].to_pydict() == {"v": [True, False], "days": [30, 0]}


def test_ranges_follow_their_rows_through_sql_or_the_loss_is_noted():
    given = table_of(["<1", "7", "90+"], ranges=True)
    table, warnings = through_sql(given, "select v as w, id from t order by id desc", key="id")
    assert (ranges(table, "w"), warnings) == ([Range(90), Range(None, 0)], [])
    assert not list(column_of(table, "w").doubts())
    assert Description.of(table.schema, "").range_positions("w", 3).tolist() == [2, 0, 1]
    crossed = "select a.id, b.v from t a join t b on a.id = 2 - b.id"
    for query in (crossed, "select id, v + 1 as v from t"):
        table, _ = through_sql(given, query, key="id")
        assert list(Description.of(table.schema, "").rests_on) == ["v"]
    table, _ = through_sql(given, "select id from t where v < 5")
    assert "chooses or groups its rows by `v`" in Description.of(table.schema, "").rests_on[ROWS]


def test_a_range_passes_through_sql_unless_the_stage_gives_another():
    table, _ = through_sql(table_of(["1", ""], domain="0.."), "from t")
    assert ranges(through_sql(table, "from t", key="id")[0]) == [Range(0)]
    table, _ = through_sql(table, "from t", key="id", columns={"v": {"domain": "1.."}})
    assert ranges(table) == [Range(1)]
    assert not list(column_of(table).doubts())


@pytest.mark.parametrize("path", ["out.csv", "out.csv.gz", "out.xlsx", "out.parquet"])
def test_an_export_reads_back(path):
    table = load('a,d,at\n"£1,200.50",31/01/2026,1/31/2026 8:30 PM\n£3,,\n').table
    table = table.append_column("q", pa.array([0, Decimal("1234.5")], pa.decimal128(38, 12)))
    table = table.append_column("f", pa.array([19.99, None], pa.float32()))
    run(export, ExportSettings(uses="export", input="t", path=path), t=table)
    back = load(path=path).table
    for name in table.column_names:
        assert seen(back, name) == seen(table, name)
    if path == "out.csv":
        assert "1200.50,2026-01-31,2026-01-31 20:30:00," in Path(path).read_text()
    if path == "out.xlsx":
        assert {cell.data_type for cell in openpyxl.load_workbook(path).active[2]} == {"n", "d"}


def test_a_table_of_the_release_keeps_its_meaning():
    assert seen(as_released(typed([date(1970, 1, 3)], type="date"), "t")) == ("integer", [2])
    assert seen(as_released(typed([3.0]), "t")) == ("integer", [3])
    assert seen(as_released(typed([Decimal("3.50")]), "t")) == ("text", ["3.50"])


@pytest.mark.parametrize("kind", [pa.float64(), pa.decimal128(9, 2)])
def test_an_empty_column_keeps_the_type_of_its_source(kind):
    assert column_of(typed(pa.nulls(2, kind), domain={"min": 0})).kind == "decimal"


def test_a_point_in_an_amount_of_euros_may_stand_between_thousands():
    cells = ["1.234 €", "2.500 €"]
    assert column_of(table_of(cells)).is_text
    assert column_of(table_of(cells, decimal=",")).values.to_pylist() == [1234, 2500]
    assert column_of(table_of([*cells, "1.5 €"])).values.to_pylist() == ["1.234", "2.5", "1.5"]


def test_an_exponent_beside_decimals_is_no_code():
    assert column_of(table_of(["0.30", "1e2", "2.5E3"])).kind == "decimal"
    assert column_of(table_of(["12E3", "4E2"])).is_text


def test_sql_keeps_in_mind_that_an_empty_column_is_whole_only_by_its_domain():
    given = {"domain": {"min": 0}}
    for settings, is_guess in ((given, True), (given | {"type": "integer"}, False)):
        table, *_ = through_sql(
            table_of([""], **settings), "from t", key="id", columns={"v": given}
        )
        assert column_of(table).is_guessed_whole == is_guess
