"""Equal values are no change, whichever types two runs stored them in."""

from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kenflow.flows.terminal import print_json
from kenflow.stages.store.changed_answers import changed_answers
from kenflow.stages.store.stored_files import StoredFile

WIDE = "1" * 30


def decimals(places, *texts):
    return pa.array([text and Decimal(text) for text in texts], pa.decimal128(38, places))


def changes(*tables):
    results = []
    for side, columns in enumerate(tables):
        rows = len(next(iter(columns.values())))
        pq.write_table(pa.table(columns | {"world_view": [1] * rows}), f"{side}.parquet")
        results.append({"p": StoredFile("p", Path(f"{side}.parquet"), str(side), rows)})
    found = changed_answers("decide", results, [1, 1])
    return [tuple(row.values()) for table in found for row in table.rows.to_pylist()]


@pytest.mark.parametrize(
    ("before", "after", "gone", "new"),
    [
        (["3.50", "10.0", "9"], decimals(1, "3.5", "10", "1"), 9, 1),
        ([3, 4, None], decimals(1, "3", "4.5", None), 4, Decimal("4.5")),
        (decimals(1, "0.3", "7"), decimals(12, "0.333333333333", "7"), Decimal("0.3"), None),
        (decimals(1, WIDE, "7"), decimals(12, "0.000000000001", "7"), WIDE, "0.000000000001"),
        (["3.50", "none", "100"], decimals(2, "3.5", "2", "100"), "none", "2"),
        ([20454, 0], [date(2026, 1, 1), date(1970, 1, 2)], date(1970, 1, 1), date(1970, 1, 2)),
        (["2026-01-01", "never"], [date(2026, 1, 1), date(2026, 1, 2)], "never", "2026-01-02"),
        (
            ["2026-01-01T08:30:00", "2026-01-01"],
            [datetime(2026, 1, 1, 8, 30), datetime(2026, 1, 1, 9)],
            datetime(2026, 1, 1),
            datetime(2026, 1, 1, 9),
        ),
    ],
)
def test_only_the_values_that_differ_are_changes(before, after, gone, new):
    new = after[0].as_py() if new is None else new
    tables = ({"arg1": values, "status": ["known"] * len(values)} for values in (before, after))
    assert set(changes(*tables)) == {(gone, "known", "false"), (new, "false", "known")}


def test_the_ends_of_bounds():
    before = {"by": ["a", "b"], "min": [10, 1], "max": [20, 2]}
    after = {"by": ["a", "b"], "min": decimals(2, "10", "1.5"), "max": decimals(2, "20", None)}
    assert changes(before, after) == [("b", "1 to 2", "1.5 to unbounded")]


def test_json_has_every_digit_of_a_decimal(capsys):
    print_json([Decimal("123456789.333333333333"), Decimal("3.00"), Decimal("1E-12"), float("nan")])
    assert capsys.readouterr().out == '[123456789.333333333333, 3, 0.000000000001, "NaN"]\n'
