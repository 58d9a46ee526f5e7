"""A table that stays on disk: its pieces, their marks, and its survey."""

import pickle
from datetime import date
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from kenflow.stages.tables import marks, survey
from kenflow.stages.tables.description import Description, packed
from kenflow.stages.tables.parts import part_of
from kenflow.stages.tables.stored import StoredTable

ROWS = 1000


def stored(columns, group_rows=64, description=None, **options):
    table = (description or Description("t.csv", 2)).attach(pa.table(columns))
    pq.write_table(table, "t.parquet", row_group_size=group_rows, **options)
    return StoredTable(Path("t.parquet"))


def among(usual, **odd):
    """A column of one value, but for the rows that are named as in `at_7`."""
    return [odd.get(f"at_{row}", usual) for row in range(ROWS)]


def late_rows(found):
    rows = Description.of(found.rows.schema, "").whole_positions(len(found.rows))
    return sorted(set(rows[rows >= survey.FIRST_ROWS].tolist()))


@pytest.mark.parametrize("rows", [slice(0, 0), slice(5, 700), slice(64, 128), slice(999, 2000)])
def test_a_stretch_has_its_own_marks_and_its_numbers_in_the_source(rows, monkeypatch):
    monkeypatch.setattr(marks, "_BLOCK_BYTES", 16)
    random = np.random.default_rng(rows.start)
    absent, positions = random.random(ROWS) < 0.5, random.integers(0, 3, ROWS, np.int32)
    description = Description(
        "t.csv", 2, key=["id"], absent={"v": packed(absent)}, ranged_rows={"v": packed(positions)}
    )
    table = stored({"id": range(ROWS), "v": among("a", at_6=None)}, 64, description)
    part = pickle.loads(pickle.dumps(table)).read_rows(rows)
    assert part.to_pydict() == table.read()[rows].to_pydict()
    if count := len(part):
        own = Description.of(part.schema, "")
        assert own.row_number(0) == rows.start + 2
        assert (own.range_positions("v", count) == positions[rows]).all()
        if absent[rows].any():
            assert (own.unpacked(own.absent["v"], count) == absent[rows]).all()
        last = Description.of(part_of(part, np.array([count - 1, 0])).schema, "")
        assert last.row_number(0) == rows.start + count + 1
        assert last.range_positions("v", 2).tolist() == positions[rows][[-1, 0]].tolist()


def test_marks_that_are_written_in_stretches_read_as_one():
    flags, writer = np.random.default_rng(0).random(ROWS + 3) < 0.3, marks.MarkWriter()
    for stretch in np.split(flags, [3, 3, 500, 501]):
        writer.add(stretch)
    assert (Description("t").unpacked(writer.finish(), len(flags)) == flags).all()


@pytest.mark.parametrize("options", [{}, {"write_statistics": False, "use_dictionary": False}])
@pytest.mark.parametrize(
    ("column", "rows", "blanks"),
    [
        (among(5, at_200=None, at_300=9, at_400=-1, at_500=None, at_600=7), [200], 2),
        (among(None, at_700=1), [700], 999),
        (
            among(1.0, at_200=np.nan, at_300=1.5, at_400=np.inf, at_500=-np.inf),
            [200, 300, 400, 500],
            1,
        ),
        (among(Decimal("2.0"), at_300=Decimal("2.5"), at_400=Decimal("3.0")), [300], 0),
        (among(date(2026, 1, 1), at_300=date(2027, 1, 1)), [300], 0),
        (pa.array(among(1000, at_300=1001, at_400=2000), pa.timestamp("ns")), [300, 400], 0),
        (among("a", at_300="b", at_301="b", at_900="c", at_950=None), [300, 900, 950], 1),
        (among(True, at_300=False), [], 0),
        (among([1], at_300=None), [300], 1),
    ],
)
def test_a_survey_has_the_rows_that_tell_what_a_column_holds(column, rows, blanks, options):
    table = stored({"other": [[0]] * ROWS, "v": column}, **options)
    found = survey.survey(table, ["v"])
    assert (late_rows(found), found.blanks) == (rows, {"v": blanks})
    if not pa.types.is_list(table.schema.field("v").type):
        assert pc.min_max(found.rows["v"]) == pc.min_max(table.read()["v"])
    assert found.rows.schema.types == [table.schema.field("v").type]
    assert ("v" in found.complete) == (table.schema.field("v").type == pa.string())


def test_a_survey_tells_absent_cells_from_unknown_ones_and_counts_uncertain_rows():
    absent, uncertain = np.array(among(False, at_200=True)), np.arange(ROWS) >= 900
    description = Description("t", absent={"v": packed(absent)}, uncertain=packed(uncertain))
    table = stored({"v": among(1, at_200=None, at_300=None, at_400=None)}, 64, description)
    found = survey.survey(table, ["v"])
    assert (late_rows(found), found.blanks, found.uncertain) == ([200, 300, 900], {"v": 2}, 100)


def test_a_survey_of_many_texts_stops_listing_them_but_finds_the_odd_ones(monkeypatch):
    monkeypatch.setattr(survey, "MOST_TEXTS", 102)
    texts = [{500: "x", 600: "y", 700: "\0"}.get(row, str(row)) for row in range(ROWS)]
    found = survey.survey(stored({"v": texts}), ["v"])
    assert (late_rows(found), found.complete) == ([100, 101, 500, 700], set())
