"""Makes synthetic files whose columns are of one kind but for a few late and odd cells."""

import gzip
import random
from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq


def _day(rng):
    return date(2020, 1, 1) + timedelta(rng.randrange(2000))


# For each kind: a usual cell, some odd ones, and settings that suit it.
_KINDS = [
    (
        lambda r: str(r.randrange(-50, 10 ** r.randrange(1, 19))),
        [
            "007",
            "-0",
            "1.5",
            "x",
            "NA",
            " 5",
            "1e5",
            "1,234",
            "9" * 19,
            "3.0",
            "+5",
            "-",
            "1.2E+12",
        ],
        [
            {"type": "integer"},
            {"type": "text"},
            {"scale": 100},
            {"missing": [-1, "x"]},
            {"domain": "0.."},
        ],
    ),
    (lambda r: str(r.randrange(4)), ["x", "2.5", "NA"], [{"type": "boolean"}, {"blank": "error"}]),
    (
        lambda r: f"{r.randrange(3000) / 100:.2f}",
        ["3.1", "3.10", "7.5", "7.50", "1.23456789", "1e-7", "n/a", "-1.5", "1" * 40, "$3.50", "4"],
        [{"type": "decimal"}, {"scale": 100}, {"decimal": "."}, {"blank": "absent"}],
    ),
    (
        lambda r: repr(r.randrange(9000) / 1000),
        ["3.10", "3.1", "2.500", "0.1234567890123456789"],
        [],
    ),
    (
        lambda r: f"{r.randrange(1, 999)},{r.randrange(100, 999)}",
        ["1,5", "1,234.5", "1.234,5"],
        [{"decimal": ","}],
    ),
    (lambda r: f"{r.randrange(500)}%", ["0", "5", "€5", "x"], [{"type": "decimal"}]),
    (lambda r: str(r.randrange(500)), ["<5", "90+", "1-2", ">=0.5", "9-3"], [{"ranges": True}] * 3),
    (
        lambda r: str(_day(r)),
        ["2026-02-30", "2026-01-01 08:30", "2026-01-01T08:30Z", "13/01/2026", "01/02/2026", "soon"],
        [{"type": "date"}, {"type": "timestamp"}, {"dates": "day-first"}],
    ),
    (lambda r: f"{r.randrange(1, 13)}/{r.randrange(1, 13)}/2026", ["13/1/2026", "1/13/2026"], []),
    (
        lambda r: r.choice(["red", "green", "a longer label of one", "a longer lapel of one"]),
        [
            "Red",
            " red",
            "RED ",
            "Łódź",
            "é",
            'say "a"',
            "a,b",
            "two\nlines",
            "Total",
            "other",
            " ? ",
        ],
        [{"spellings": "merge"}, {"spellings": "keep"}, {"type": "symbol"}, {"missing": "red"}],
    ),
    (
        lambda r: r.choice(["name", "Name", "NAME"]) + str(r.randrange(60)),
        [" name1", "e\u0301", "12"],
        [{"spellings": "merge"}] * 2,
    ),
    (lambda r: r.choice(["true", "false"]), ["TRUE", "maybe"], [{"type": "boolean"}]),
    (lambda r: "", ["1", "x", "2026-01-01", "1.5"], [{"domain": "0..9"}, {"type": "integer"}]),
]


def random_cells(rng):
    """Returns columns of text by name, the first of which counts rows, and settings for them."""
    rows = rng.choice([0, 1, 7, 30, 120, 200, 200])
    ids = [str(row + 1) for row in range(rows)]
    if rng.random() < 0.3:
        rng.shuffle(ids)
    if rng.random() < 0.2:
        ids = [f"P{number:0>3}" for number in ids]
    if rows and rng.random() < 0.1:
        ids[rng.randrange(rows)] = rng.choice([ids[0], "", "Total", "ident"])
    columns, settings = {"ident": ids}, {"key": rng.choice(["ident"] * 4 + [["ident", "c0"], []])}
    for number in range(rng.randrange(1, 4)):
        usual, odd, suited = rng.choice(_KINDS)
        blanks = rng.choice([0, 0, 0.02, 0.3])
        cells = [rng.choice(["", "?"]) if rng.random() < blanks else usual(rng) for _ in ids]
        for _ in range(rng.randrange(4) if rows else 0):
            cells[rng.randrange(rows)] = rng.choice(odd)
        columns[name := f"c{number}"] = cells
        if suited and rng.random() < 0.5:
            settings.setdefault("columns", {})[name] = rng.choice(suited)
    if rng.random() < 0.05:
        settings["uncertain_if"] = rng.choice(["c0 is null", "c0 = lag(c0) over (order by ident)"])
    if rng.random() < 0.05:
        settings.setdefault("columns", {})["c0"] = {"absent_if": "ident::text < '5'"}
    if settings["key"] and rng.random() < 0.2:
        settings["mentioned"] = ["c1"]
    return columns, settings


def random_csv(seed):
    """Returns the content of a CSV file, and the settings to load it with."""
    rng = random.Random(seed)
    columns, settings = random_cells(rng)
    mark, quotes_all = rng.choice([",", ",", ",", ";", "\t", ", "]), rng.random() < 0.2

    def spelt(cell):
        needs_quotes = quotes_all or any(odd in cell for odd in ('"', "\n", mark[0]))
        return '"' + cell.replace('"', '""') + '"' if needs_quotes else cell

    if rng.random() < 0.08:
        index = [str(row) if rng.random() < 0.998 else "x" for row in range(len(columns["ident"]))]
        columns = {rng.choice(["", "Unnamed: 0"]): index, **columns}
    lines = [mark.join(map(spelt, row)) for row in [columns, *zip(*columns.values(), strict=True)]]
    rest = mark * (len(columns) - 1)
    for _ in range(rng.choice([0, 0, 0, 1, 2])):
        odd = [
            "",
            rest,
            "999",
            f"999{rest}{mark}x",
            lines[0],
            f'998{rest}6" bolt',
            f'997{rest}"open',
        ]
        lines.insert(at := rng.randrange(1, len(lines) + 1), rng.choice([*odd, f"\ufeff996{rest}"]))
        settings |= rng.choice([{}, {"skip_rows": [at + 1]}, {"short_rows": "blank"}])
    if rng.random() < 0.15:
        lines.append(
            rng.choice([f"Total{mark}5{rest[len(mark) :]}", f"Source: us{rest}", f"{rest}5"])
        )
        settings |= rng.choice([{}, {"footer": 0}, {"footer": 1}, {"footer": 9}])
    end = rng.choice(["\n", "\n", "\r\n", "\r"])
    text = end.join(lines) + end * rng.randrange(3)
    encoding = rng.choice(["utf-8"] * 12 + ["utf-8-sig", "utf-16", "cp1250"])
    if encoding != "utf-8" and rng.random() < 0.5:
        settings["encoding"] = encoding
    content = text.encode(encoding, "replace")
    return gzip.compress(content) if rng.random() < 0.1 else content, settings


_TYPED = [
    (pa.int32(), lambda r: r.randrange(-2, 99)),
    (pa.uint64(), lambda r: r.randrange(2**64)),
    (pa.float64(), lambda r: r.choice([r.random(), r.random(), -0.0, -1.0] * 9 + [float("nan")])),
    (pa.decimal128(9, 2), lambda r: Decimal(r.randrange(9999)) / 100),
    (pa.decimal128(30, 2), lambda r: Decimal(r.randrange(9999)) / 100),
    (pa.bool_(), lambda r: r.random() < 0.5),
    (pa.date32(), _day),
    (pa.timestamp("s"), lambda r: datetime(2026, 1, 1, r.randrange(24))),
    (pa.timestamp("ns", "UTC"), lambda r: r.randrange(10**18)),
    (pa.list_(pa.string()), lambda r: ["a"] * r.randrange(3)),
    (pa.struct({"a": pa.int8(), "b": pa.string()}), lambda r: {"a": 1, "b": r.choice("xy")}),
    (pa.binary(), lambda r: r.randbytes(1)),
    (pa.null(), lambda r: None),
]


def random_parquet(seed, path):
    """Writes a Parquet file or a folder of them, and returns the settings to load it with."""
    rng = random.Random(seed)
    texts, settings = random_cells(rng)
    rows, columns = len(texts["ident"]), {}
    for name, cells in texts.items():
        if rng.random() < 0.7:
            cells = [None if cell in ("", "?") else cell for cell in cells]
        kind = rng.choice([pa.string(), pa.string(), pa.large_string()])
        columns[name] = pa.array(cells, kind)
        if name == "ident" and all(map(str.isdigit, texts[name])):
            columns[name] = columns[name].cast(pa.int64())
        elif rng.random() < 0.3:
            columns[name] = columns[name].dictionary_encode()
    for name in ("t0", "t1"):
        kind, usual = rng.choice(_TYPED)
        columns[name] = pa.array(
            [usual(rng) if rng.random() < 0.9 else None for _ in range(rows)], kind
        )
    if rng.random() < 0.2:
        given = rng.choice([{"missing": -1}, {"type": "text"}, {"scale": 100}, {"type": "decimal"}])
        settings.setdefault("columns", {})["t0"] = given
    table = pa.table(columns)
    if not table["ident"].null_count and rng.random() < 0.2:
        table = table.cast(table.schema.set(0, table.field(0).with_nullable(False)))

    def write(part, file):
        file.parent.mkdir(parents=True, exist_ok=True)
        options = rng.choice(
            [
                {},
                {},
                {"use_dictionary": False},
                {"write_statistics": False},
                {"data_page_version": "2.0"},
                {"dictionary_pagesize_limit": 20, "write_batch_size": 4},
                {"compression": "zstd"},
                {"store_decimal_as_integer": True, "write_page_index": True},
                {"use_dictionary": False, "column_encoding": {"c0": "DELTA_BYTE_ARRAY"}},
            ]
        )
        pq.write_table(part, file, rng.choice([7, 25, 25, 1000]), **options)

    if rng.random() < 0.7:
        write(table, Path(path))
    else:
        cuts = [0, *sorted(rng.randrange(rows + 1) for _ in range(2)), rows]
        years = rng.choice(
            [["2024", "2025", "2026"], ["1", "2", "x"], ["1", "2", "__HIVE_DEFAULT_PARTITION__"]]
        )
        for start, stop, year in zip(cuts, cuts[1:], years, strict=False):
            write(table[start:stop], Path(path, f"year={year}", "part.parquet"))
    return settings
