"""Parts and units hold every row once, with its marks, wherever the tables are cut."""

import datetime
import pickle
import random
from collections import defaultdict
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kenflow.stages.engine.analysis.columns import feeds_of
from kenflow.stages.engine.rows.circuit import GROUP
from kenflow.stages.engine.rows.parts import parts
from kenflow.stages.engine.rows.policy import Link
from kenflow.stages.engine.rows.units import WIDTHS, members_of, tables_of, units_of
from kenflow.stages.tables.description import Description, packed
from kenflow.stages.tables.stored import StoredTable

DAY, HOUR = datetime.datetime(2026, 1, 1), datetime.timedelta(hours=1)
# For each kind of key, the ways in which a table may store the key that a number stands for.
STORAGE = {
    "integer": [
        lambda numbers: pa.array(numbers, pa.int64()),
        lambda numbers: pa.array(numbers, pa.int16()),
        lambda numbers: pa.array(map(Decimal, numbers), pa.decimal128(20, 0)),
    ],
    "sparse": [lambda numbers: pa.array([n * 2**56 for n in numbers], pa.int64())],
    "text": [
        lambda numbers: pa.array([f"é{n}" for n in numbers], pa.string()),
        lambda numbers: pa.array([f"é{n}" for n in numbers], pa.large_string()),
        lambda numbers: pa.array([f"é{n}" for n in numbers], pa.string()).dictionary_encode(),
    ],
    "decimal": [
        lambda numbers: pa.array([n / 10 for n in numbers], pa.float64()),
        lambda numbers: pa.array([n / 10 for n in numbers], pa.float32()),
        lambda numbers: pa.array([Decimal(n) / 10 for n in numbers], pa.decimal128(12, 3)),
    ],
    "date": [
        lambda numbers: pa.array(numbers, pa.int32()).cast(pa.date32()),
        lambda numbers: pa.array(numbers, pa.int32()).cast(pa.date32()).cast(pa.date64()),
    ],
    "timestamp": [
        lambda numbers: pa.array([DAY + n * HOUR for n in numbers], pa.timestamp("us")),
        lambda numbers: pa.array([DAY + n * HOUR for n in numbers], pa.timestamp("ms", "UTC")),
    ],
}


def random_tables(draw):
    """Returns a grouping, its tables, and each table's keys as plain numbers."""
    kinds = draw.choices(list(STORAGE), k=draw.choice([1, 1, 2]))
    span = draw.choice([2, 10, 40])
    links, tables, keys = [], {}, {}
    for name in "abc"[: draw.randint(1, 3)]:
        count = draw.choice([0, 1, 30, 150])
        own = [tuple(draw.randint(-span, span) for _ in kinds) for _ in range(count)]
        own += own[:1] * draw.choice([0, 0, 70])
        is_key = draw.random() < 0.4
        own = list(dict.fromkeys(own)) if is_key else own
        own = sorted(own) if draw.random() < 0.5 else own
        columns = {
            f"{name}{at}": draw.choice(STORAGE[kind])([key[at] for key in own])
            for at, kind in enumerate(kinds)
        }
        links.append(Link(name, tuple(columns), is_key))
        rows = np.arange(len(own))
        columns |= {"row": rows, "unread": rows, "x": pa.nulls(len(own), pa.int64())}
        marks = {
            "absent": {"x": packed(rows % 7 == 0)},
            "uncertain": packed(rows % 11 == 0),
            "ranged_rows": {"x": packed((rows % 3).astype(np.int32))},
        }
        description = Description(f"{name}.csv", 2, key=["row"], **marks)
        tables[name], keys[name] = description.attach(pa.table(columns)), own
    return tuple(links), tables, keys


def stored(table, path, group_rows):
    pq.write_table(table, path, row_group_size=group_rows)
    return StoredTable(path)


def assert_marks_follow(table):
    description, rows = Description.of(table.schema, ""), table["row"].to_numpy()

    def flags(marks):
        return description.unpacked(marks, len(rows)) if marks else np.zeros(len(rows), bool)

    assert "unread" not in table.column_names
    assert (np.diff(rows) > 0).all()
    assert (description.whole_positions(len(rows)) == rows).all()
    assert (flags(description.absent.get("x")) == (rows % 7 == 0)).all()
    assert (flags(description.uncertain) == (rows % 11 == 0)).all()
    assert (description.range_positions("x", len(rows)) == rows % 3).all()


def as_rules_see(table, names):
    """Returns the rows of some columns. No column is taken for a key, so decimals stay so."""
    (feed,) = feeds_of({"t": table.select(names).replace_schema_metadata(None)})
    return list(zip(*(column.values.to_pylist() for column in feed.columns), strict=True))


def members_by_unit(units, grouping):
    for unit in range(units.count):
        members = members_of(units, np.array([unit]))
        at = unit if units.rows[GROUP] is None else units.rows[GROUP][0, unit]
        (key,) = as_rules_see(units.tables[GROUP][at : at + 1], grouping[0].columns)
        for link, (name, width) in zip(grouping, units.widths, strict=True):
            assert name == link.table
            assert width in WIDTHS
            if units.rows[name] is not None:
                slots = units.rows[name][:, unit]
                assert len(slots) == width
                assert (slots[len(members[name]) :] == -1).all()
            some = units.tables[name].take(members[name][:1])
            assert as_rules_see(some, link.columns) in ([], [key])
        yield {name: units.tables[name]["row"].to_numpy()[own] for name, own in members.items()}


@pytest.mark.parametrize("seed", range(40))
def test_every_row_is_in_its_own_unit_once(seed, tmp_path):
    draw = random.Random(seed)
    grouping, tables, keys = random_tables(draw)
    for name in tables:
        if draw.random() < 0.6:
            tables[name] = stored(tables[name], tmp_path / name, draw.choice([16, 50, 1000]))
    columns = {name: ["row", "x"] for name in tables}
    found = parts(tables, grouping, columns, draw.choice([25, 90, 1000]), lambda: tmp_path)

    expected = defaultdict(set)
    for name, own in keys.items():
        for row, key in enumerate(own):
            expected[key].add((name, row))
    seen = []
    for part in found:
        part = pickle.loads(pickle.dumps(part)) if seed % 2 else part
        read = part.read()
        assert {name: len(table) for name, table in read.items()} == part.rows_by_table
        buckets = units_of(read, grouping)
        too_large = defaultdict(set)
        for name, table in tables_of(read, [buckets.too_large]).items():
            assert_marks_follow(read[name])
            assert_marks_follow(table)
            for row in table["row"].to_pylist():
                too_large[keys[name][row]].add((name, row))
        assert len(too_large) == buckets.too_large_count
        assert all(len(rows) > WIDTHS[-1] for rows in too_large.values())
        assert buckets.count == len(too_large) + sum(units.count for units in buckets.sized)
        seen += too_large.values()
        for units in buckets.sized:
            for members in members_by_unit(units, grouping):
                seen.append({(name, row) for name, rows in members.items() for row in rows})
    assert sorted(map(sorted, seen)) == sorted(map(sorted, expected.values()))


def households(sizes):
    home = np.repeat(np.arange(len(sizes)), sizes)
    return pa.table({"home": home, "row": np.arange(len(home))})


BY_HOME = (Link("t", ("home",), False),)


def no_scratch():
    raise AssertionError("nothing should be written")


def test_a_table_in_order_is_cut_where_it_stands(tmp_path):
    table = stored(households([3] * 1000), tmp_path / "t", 100)
    found = parts({"t": table}, BY_HOME, {"t": ["row"]}, 500, no_scratch)
    rows = [row for part in found for row in part.read()["t"]["row"].to_pylist()]
    assert rows == list(range(3000))
    assert max(part.rows for part in found) <= 700
    assert {path for part in found for path in part.paths} == {tmp_path / "t"}


def test_parts_are_even_and_ascend_though_keys_repeat_with_a_period(tmp_path):
    table = stored(pa.table({"home": np.arange(40_960) % 32}), tmp_path / "t", 4096)
    messages = []
    found = parts({"t": table}, BY_HOME, {}, 4096, lambda: tmp_path, messages.append)
    assert max(part.rows for part in found) < 2 * 4096
    homes = [sorted(set(part.read()["t"]["home"].to_pylist())) for part in found]
    assert [home for own in homes for home in own] == list(range(32))
    assert "grouping the rows of `t`: 8,192 of 40,960 rows" in messages


def test_a_part_in_memory_travels_without_the_rest_of_its_table():
    table = pa.table({"id": np.random.default_rng(0).integers(2**62, size=100_000)})
    found = parts({"t": table}, (Link("t", ("id",), True),), {}, 1000, no_scratch)
    assert len(pickle.dumps(found[50])) < 12_000


def test_a_few_units_share_a_wider_bucket_and_many_have_their_own():
    def buckets(sizes):
        sized = units_of({"t": households(sizes)}, BY_HOME).sized
        return {units.widths[0][1]: units.count for units in sized}

    assert buckets([1, 2, 3, 4, 5, 11, 64]) == {4: 4, 12: 2, 64: 1}
    assert buckets([1] * 3000 + [2, 3]) == {1: 3000, 3: 2}


def test_numerals_and_a_minus_zero_meet_their_equals():
    said = Description("a", key=["k"], types={"k": "decimal"}, sql_types={"k": "DECIMAL(9,2)"})
    tables = {
        "a": said.attach(pa.table({"k": ["3.50", "0.00"]})),
        "b": pa.table({"k": [3.5, -0.0, 0.0, 0.25]}),
    }
    grouping = (Link("b", ("k",), False), Link("a", ("k",), True))
    (units,) = units_of(tables, grouping).sized
    assert units.rows["a"].tolist() == [[1, -1, 0]]
    (feed,) = feeds_of({"keys": units.tables[GROUP]})
    assert feed.columns[0].kind == "decimal"
    assert feed.columns[0].values.to_pylist() == ["0", "0.25", "3.5"]
    assert units_of(tables, grouping[:1]).count == 3
    assert (
        sum(units_of(p.read(), grouping).count for p in parts(tables, grouping, {}, 1, None)) == 3
    )
