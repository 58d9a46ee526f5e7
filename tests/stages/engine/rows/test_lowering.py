import datetime
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pytest

from kenflow.stages.engine.core.names import Constant, Signature
from kenflow.stages.engine.core.table_facts import Terms
from kenflow.stages.engine.rows import matches
from kenflow.stages.engine.rows.circuit import (
    FALSE,
    TRUE,
    Amount,
    Believed,
    Call,
    LookedUp,
    Matches,
    SameText,
    Text,
)
from kenflow.stages.engine.rows.lowering import Lowered
from kenflow.stages.tables.description import packed
from support import row_reference
from support.circuits import Bench, table_of

KNOWN, POSSIBLE, NO, ASIDE = "known", "possible", "false", "aside"
RATE = Signature("rate", 3)


def bench_of(columns, **description):
    return Bench(table_of(columns, **description))


def decimals(*texts, places=2):
    return pa.array([text and Decimal(text) for text in texts], pa.decimal128(38, places))


def amount(quantity):
    return Amount((((quantity,), 1),))


@pytest.mark.parametrize("kind", [pa.decimal128(38, 2), pa.float64(), pa.float32()])
def test_a_tie_between_decimals_is_exact(kind):
    cells = {"a": ["0.1", "0.1", "0.1"], "b": ["0.2", "0.19", "0.21"]}
    bench = bench_of({name: pa.array(texts).cast(kind) for name, texts in cells.items()})
    total = {(bench.cell("a"),): 1, (bench.cell("b"),): 1, (): Fraction(-3, 10)}
    assert bench.statuses(bench.sign(total), bench.sign(total, is_strict=True)) == [
        [KNOWN, NO, KNOWN],
        [NO, NO, KNOWN],
    ]


def test_floats_that_are_longer_than_the_first_ones_are_still_decided():
    bench = bench_of({"a": [0.5, 1.5], "b": [0.25, 0.25]})
    gate = bench.sign({(bench.cell("a"),): 1, (bench.cell("b"),): -3})
    later = table_of({"a": [0.75 + 1e-12, 0.75 - 1e-12], "b": [0.25, 0.25]})
    bench.units = bench.units._replace(tables={"t": later})
    assert bench.statuses(gate) == [[KNOWN, NO]]


def test_a_float_is_its_shortest_spelling():
    bench = bench_of({"x": [0.1, 0.3, 1 / 3, float("nan"), 1e23]})
    x = bench.cell("x")
    gates = bench.at_least(x, "0.1", True), bench.equals(x, "0.3"), bench.at_least(x, "1/3")
    assert bench.statuses(*gates, bench.equals(x, 10**23)) == [
        [NO, KNOWN, KNOWN, POSSIBLE, KNOWN],
        [NO, KNOWN, NO, POSSIBLE, NO],
        [NO, NO, NO, POSSIBLE, KNOWN],
        [NO, NO, NO, POSSIBLE, KNOWN],
    ]


@pytest.mark.parametrize(("cells", "status"), [([1, None], KNOWN), ([1.5, None], POSSIBLE)])
def test_only_a_real_blank_can_lie_between_two_integers(cells, status):
    bench = bench_of({"x": cells})
    x, circuit = bench.cell("x"), bench.circuit
    gate = circuit.some_of(circuit.negation(bench.at_least(x, 3, True)), bench.at_least(x, 4))
    assert bench.statuses(gate) == [[KNOWN, status]]


def test_a_blank_that_could_be_a_third_is_set_aside():
    bench = bench_of({"x": [0.5, None]})
    assert bench.statuses(bench.equals(bench.cell("x"), "1/3")) == [[NO, ASIDE]]


def test_only_the_integers_next_to_a_threshold_past_doubles_are_set_aside():
    bench = bench_of({"x": [2**60, 2**60 + 1, 2**60 + 256, 2**63 - 1, -(2**63)]})
    assert bench.statuses(bench.at_least(bench.cell("x"), 2**60 + 1)) == [
        [NO, ASIDE, KNOWN, KNOWN, NO]
    ]


def test_a_threshold_past_every_double_is_never_reached_by_a_cell():
    bench = bench_of({"x": [1e308, -1e308]})
    gates = (bench.at_least(bench.cell("x"), sign * 10**400) for sign in (1, -1))
    assert bench.statuses(*gates) == [[NO, NO], [KNOWN, KNOWN]]


def test_a_day_after_the_calendar_is_no_witness():
    bench = bench_of({"day": [datetime.date.max, None]})
    last = (datetime.date.max - datetime.date(1970, 1, 1)).days
    assert bench.statuses(bench.at_least(bench.cell("day"), last, True)) == [[NO, ASIDE]]


def test_a_written_range_leaves_out_its_strict_end():
    bench = bench_of(
        {"x": decimals(None, None, None, "0.5")},
        cell_ranges={"x": [(None, "0.5", False, True), (None, "0.5", False, False)]},
        ranged_rows={"x": packed(np.array([1, 2, 0, 0], np.int32))},
    )
    assert bench.statuses(bench.at_least(bench.cell("x"), "0.5")) == [
        [NO, POSSIBLE, POSSIBLE, KNOWN]
    ]


def test_a_row_with_an_empty_range_is_left_for_the_general_engine_to_refuse():
    columns = {"x": [None, None, 1], "low": [5, 5, 5], "high": [6, 4, 4]}
    bench = bench_of(columns, domains={"x": {"min_column": "low", "max_column": "high"}})
    assert bench.statuses(bench.at_least(bench.cell("x"), 5)) == [[KNOWN, ASIDE, NO]]


@pytest.mark.parametrize("cells", [[1, 2], ["a", "b"]])
def test_a_blank_that_the_analysis_did_not_see_is_set_aside(cells):
    bench = bench_of({"x": cells})
    x = bench.cell("x")
    gate = bench.at_least(x, 1) if cells[0] == 1 else bench.among(x, "a")
    bench.units = bench.units._replace(tables={"t": table_of({"x": [cells[0], None]})})
    assert bench.statuses(gate) == [[KNOWN, ASIDE]]


def test_a_blank_that_is_computed_with_has_witnesses_at_both_ends():
    columns = {"w": decimals("95", "120.5", "80", None), "h": decimals("1.75", None, None, None)}
    bench = bench_of(columns, domains={"h": {"min": "1.5", "max": "2.0"}})
    w, h = bench.cell("w"), bench.cell("h")
    assert bench.statuses(bench.sign({(w,): 1, (h, h): -30})) == [
        [KNOWN, KNOWN, POSSIBLE, POSSIBLE]
    ]


def test_a_square_is_known_not_to_be_negative():
    bench = bench_of({"x": [1, None], "y": [1, 0]})
    x, y = bench.cell("x"), bench.cell("y")
    assert bench.statuses(bench.sign({(x, x): 1, (y,): 1})) == [[KNOWN, KNOWN]]


@pytest.mark.parametrize(
    ("function", "threshold"), [("sqrt", "1.58"), ("ln", "0.91"), ("exp", "12.1")]
)
def test_an_irrational_function_reads_the_number_in_its_own_units(function, threshold):
    bench = bench_of({"x": decimals("2.5", "2.45")})
    called = bench.circuit.add(Call(function, (amount(bench.cell("x")),)))
    assert bench.statuses(bench.at_least(called, threshold)) == [[KNOWN, NO]]


def test_two_texts_are_compared_through_their_blanks_if_those_are_listed():
    columns = {"a": ["x", None, None, None], "b": ["x", "x", "z", None]}
    for domains, statuses in [
        ({"a": ["x", "y"], "b": ["w"]}, [KNOWN, POSSIBLE, NO, NO]),
        ({}, [KNOWN, ASIDE, ASIDE, ASIDE]),
    ]:
        bench = bench_of(columns, domains=domains)
        gate = bench.circuit.add(SameText(bench.cell("a"), bench.cell("b")))
        assert bench.statuses(gate) == [statuses]


def test_chunks_may_have_dictionaries_of_their_own():
    chunks = [pa.array(cells).dictionary_encode() for cells in (["a", "b"], ["b", None, "c"])]
    bench = bench_of({"x": pa.chunked_array(chunks)})
    assert bench.statuses(bench.among(bench.cell("x"), "b")) == [[NO, KNOWN, KNOWN, POSSIBLE, NO]]


def test_plain_columns_are_not_copied():
    columns = {"n": [1, None], "f": [0.5, 1.5], "s": pa.array(["a", "b"]).dictionary_encode()}
    bench = bench_of(columns)
    n, f, s = map(bench.cell, columns)
    lowered = Lowered(
        bench.policy, [bench.at_least(n, 1), bench.at_least(f, 1), bench.among(s, "a")]
    )
    addresses = {cells.values.ctypes.data for cells in lowered.prepare(bench.units).cells.values()}
    assert addresses == {bench.table[name].chunk(0).buffers()[1].address for name in columns}


def test_each_layer_of_beliefs_is_a_job_and_watches_follow_the_gates():
    bench = bench_of({"x": [1, 9, None], "y": [0.5, 0.5, 0.5]})
    circuit, big = bench.circuit, bench.at_least(bench.cell("x"), 5)
    unknown = circuit.negation(circuit.add(Believed("k", big)))
    doubted = circuit.add(Believed("m", circuit.all_of(unknown, big)))
    lowered, layers = Lowered(bench.policy, [doubted, TRUE, big, big], [big, FALSE]), []

    def decide(job, layer):
        layers.append(layer)
        return row_reference.decide(job)

    decided = lowered.decide(lowered.prepare(bench.units), decide)
    assert layers == [0, 1, 2]
    assert decided.may_hold.ravel().tolist() == [0b100, 0b111, 0b110, 0b110, 0b110, 0]
    assert decided.may_fail.ravel().tolist() == [0b011, 0, 0b101, 0b101, 0b101, 0b111]


def test_a_unit_that_one_layer_sets_aside_has_no_answer_from_any():
    bench = bench_of({"a": ["x", None], "b": ["x", None]})
    same = bench.circuit.add(SameText(bench.cell("a"), bench.cell("b")))
    gates = bench.circuit.add(Believed("k", same)), TRUE
    assert bench.statuses(*gates) == [[KNOWN, ASIDE], [KNOWN, ASIDE]]


class Rates(NamedTuple):
    columns: list[Terms]


@pytest.fixture(params=["hashed for each part", "hashed once"])
def rates(request, monkeypatch):
    if request.param == "hashed once":
        monkeypatch.setattr(matches, "_LOPSIDED", 0)
    zones, years = pa.array(["n", "n", "s"]), pa.array([2025, 2026, 2026])
    values = Terms(pa.array(["0.5", "1.25", "3"]), kind="decimal")
    return {RATE: Rates([Terms(zones), Terms(years, kind="integer"), values])}


@pytest.mark.parametrize("years", [pa.int16(), pa.decimal128(9, 0)])
def test_a_lookup_is_matched_by_several_cells(rates, years):
    zones = pa.array(["n", "n", "s", "e", None, None, "s"]).dictionary_encode()
    written = pa.array(["2025", "2026", "2025", None, "2026", "1999", "2026"])
    bench = Bench(table_of({"zone": zones, "year": written.cast(years)}), lookups=rates)
    given = Text(bench.cell("zone")), amount(bench.cell("year")), None
    match = bench.circuit.add(Matches(RATE, given))
    high = bench.at_least(bench.circuit.add(LookedUp(match, 2)), "1.25")
    assert bench.statuses(match, bench.circuit.all_of(match, high)) == [
        [KNOWN, KNOWN, NO, NO, ASIDE, NO, KNOWN],
        [NO, KNOWN, NO, NO, ASIDE, NO, KNOWN],
    ]


def test_a_lookup_is_matched_by_constants_and_by_what_another_match_found(rates):
    bench = Bench(table_of({"rate": decimals("0.5", "1.25", "3", "4")}), lookups=rates)
    add, rate = bench.circuit.add, amount(bench.cell("rate"))
    first = add(Matches(RATE, (None, None, rate)))
    zone = add(LookedUp(first, 0))
    second = add(Matches(RATE, (Text(zone), Constant(2025), None)))
    as_symbol = add(Matches(RATE, (Constant("n", bare=True), None, rate)))
    southern = bench.circuit.all_of(first, bench.among(zone, "s"))
    assert bench.statuses(second, as_symbol, southern) == [
        [KNOWN, KNOWN, NO, NO],
        [NO, NO, NO, NO],
        [NO, NO, KNOWN, NO],
    ]
