"""Whatever Arrow type a column is stored in, both engines read the same values from it."""

import datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from support.both_engines import by_both
from support.circuits import table_of

NUMBERS = "a(P) :- x(P,X), X >= 2. b(P) :- x(P,X), X != 1. c(P) :- x(P,X), t(P), X * X + P > 5."
MOMENTS = """a(P) :- x(P,X), X >= 2026-01-02. b(P) :- x(P,X), X != 2026-01-01.
             c(P) :- x(P,X), 2026-01-03 - X > 1."""
DAYS = [datetime.datetime(2026, 1, day) for day in (1, 2, 3)]
LONG = ["1.00000000000000000001", "1.99999999999999999999", "2", "1"]


def with_a_blank(cells, kind=None):
    return pa.array([*cells, None], kind)


def texts(first):
    return f'a(P) :- x(P,"{first}"). b(P) :- t(P), not a(P).'


CASES = {
    "uint8": (NUMBERS, with_a_blank([1, 2, 255], pa.uint8())),
    "uint32": (NUMBERS, with_a_blank([1, 2, 2**31], pa.uint32())),
    "coded integers": (NUMBERS, with_a_blank([1, 2, 3]).dictionary_encode()),
    "coded floats": (NUMBERS, with_a_blank([1.0, 2.5, 1.1]).dictionary_encode()),
    "float16": (NUMBERS, pa.array(np.array([1, 2.5, 1.1], np.float16))),
    "float32": (NUMBERS, with_a_blank([1, 2.1, float("nan")], pa.float32())),
    "far floats": (NUMBERS, with_a_blank([5e-324, -1e9, 2.0000000000000004])),
    "no places": (NUMBERS, with_a_blank([1, 2, 3], pa.decimal128(38, 0))),
    "long decimals": (NUMBERS, with_a_blank(map(Decimal, LONG), pa.decimal128(38, 20))),
    "all blank": (NUMBERS, pa.nulls(2, pa.int64())),
    "untyped": (texts("p"), pa.nulls(2)),
    "date64": (MOMENTS, with_a_blank([day.date() for day in DAYS], pa.date64())),
    "seconds": (MOMENTS, with_a_blank([*DAYS, datetime.datetime(9999, 1, 1)], pa.timestamp("s"))),
    "zoned": (MOMENTS, with_a_blank(DAYS, pa.timestamp("ns", "Asia/Tokyo"))),
    "string view": (texts("p"), with_a_blank("pq", pa.string_view())),
    "coded large": (texts("p"), with_a_blank("pq", pa.large_string()).dictionary_encode()),
    "coded null": (texts("p"), with_a_blank("pq").dictionary_encode(null_encoding="mask")),
    "binary": (texts("p"), with_a_blank([b"p", b"q"])),
    "past int64": (texts(2**63), with_a_blank([2**63, 1], pa.uint64())),
    "time": (texts("08:00:00"), with_a_blank([datetime.time(8), datetime.time(9)], pa.time32("s"))),
}


@pytest.mark.parametrize(("rules", "cells"), CASES.values(), ids=CASES)
def test_a_type_is_read_alike(rules, cells):
    by_both(rules, {"t": table_of({"x": cells})})
