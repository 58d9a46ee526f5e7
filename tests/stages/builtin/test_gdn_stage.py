import uuid
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from ml_dtypes import bfloat16
from safetensors.numpy import save_file

from kenflow.schemas.errors import AuditError, InputError
from support.tensor_pipelines import run_stages, tensor, traced
from support.tensor_references import PlainSequence, random_layer, random_tokens

SIZES = [(1, 2, 8, 12), (2, 2, 4, 5)]  # the second declines
TURNS = [
    *[("a", 4, 2), ("b", 4, 4)],
    *[("b", 3, 1), ("a", 4, 3), ("c", 5, 5)],
    *[("a", 4, 4), ("c", 2, 1)],
    *[("c", 4, 2), ("d", 4, 3)],
]
RANDOM = np.random.default_rng(0)
LAYERS = [random_layer(RANDOM, *sizes) for sizes in SIZES]
TOKENS = [random_tokens(RANDOM, layer, sum(turn[1] for turn in TURNS)) for layer in LAYERS]
ROUNDS = {"uses": "load", "path": "rounds.csv"}


def write_rounds(header, rows):
    Path("rounds.csv").write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))


@pytest.fixture(autouse=True)
def _inputs(_own_environment):
    write_rounds("sequence,drafts,accepted", TURNS)
    for number, (layer, tokens) in enumerate(zip(LAYERS, TOKENS, strict=True)):
        weights = {name: getattr(layer, name) for name in ("A_log", "dt_bias")}
        weights["conv_weight"] = layer.conv_weight[:, None].astype(bfloat16)
        save_file(weights | dict(zip("xab", tokens, strict=True)), f"{number}.safetensors")


def verify(first_layer=None, **settings):
    names = ("key_heads", "value_heads", "key_dim", "value_dim")
    layers = [
        {"path": f"{number}.safetensors", **dict(zip(names, sizes, strict=True))}
        for number, sizes in enumerate(SIZES)
    ]
    layers[0] |= first_layer or {}
    return {"uses": "gdn_verify", "rounds": "rounds", "layers": layers, **settings}


def assert_as_in_float64(tables, number, sequences=None):
    sequences = sequences or {name: PlainSequence(LAYERS[number]) for name in "abcd"}
    outputs, start = [], 0
    for name, drafts, accepted in TURNS:
        own = [tensor[start : start + drafts] for tensor in TOKENS[number]]
        outputs.extend(sequences[name].run(*own, accepted))
        start += drafts
    assert np.allclose(tensor(tables["outputs"], f"output_{number}"), outputs, 2**-8, 1e-6)
    states = [sequences[name].state for name in tables["states"]["sequence"].to_pylist()]
    assert np.allclose(tensor(tables["states"], f"state_{number}"), states, 1e-4, 1e-6)
    return sequences


@pytest.mark.parametrize("settings", [{}, {"capacity": 4}, {"mode": "eager"}, {"mode": "snapshot"}])
def test_a_replay_agrees_with_the_recurrence(settings):
    tables = run_stages(rounds=ROUNDS, verify=verify(**settings))["verify"]
    for number in range(2):
        assert_as_in_float64(tables, number)
    kept = [(name, draft < accepted) for name, drafts, accepted in TURNS for draft in range(drafts)]
    assert [(row["sequence"], row["accepted"]) for row in tables["outputs"].to_pylist()] == kept


def test_the_trace_counts_each_round():
    run_stages(rounds=ROUNDS, verify=verify())
    names = ("engaged", "declined", "folded_rows", "pending_rows", "write_backs")
    assert [tuple(row[name] for name in names) for row in traced("gdn_carry")] == [
        (2, 2, 6, 6, 0),
        (2, 4, 9 + 5 + 5, 5, 1),
        (2, 2, 5 + 5 + 4, 1, 2),
        (2, 2, 5 + 6, 0, 2),
    ]


def test_a_round_column_sets_the_batches():
    numbers = [10, 5, 30, 30, 30, 40, 50, 60, 1]
    write_rounds(
        "Round,Sequence,Drafts,Accepted", [(n, *t) for n, t in zip(numbers, TURNS, strict=True)]
    )
    assert_as_in_float64(run_stages(rounds=ROUNDS, verify=verify())["verify"], 0)
    assert [row["sequences"] for row in traced("gdn_carry")] == [1, 1, 1, 3, 1, 1, 1]


def test_one_stage_goes_on_from_the_states_of_another():
    starts = {name: {"table": "first.states", "name": f"{name}_0"} for name in ("state", "window")}
    np.save("x.npy", TOKENS[0][0].astype(np.float64))
    results = run_stages(rounds=ROUNDS, first=verify(), second=verify(starts | {"x": "x.npy"}))
    assert_as_in_float64(results["second"], 0, assert_as_in_float64(results["first"], 0))


def test_rounding_must_be_asked_for():
    np.save("x.npy", TOKENS[0][0].astype(np.float32) * np.float32(1.0001))
    with pytest.raises(InputError, match=r"x.npy, `x` holds .* at \[0, 0\], which bfloat16 would"):
        run_stages(rounds=ROUNDS, verify=verify({"x": "x.npy"}))
    results = run_stages(rounds=ROUNDS, verify=verify({"x": "x.npy"}, allow_rounding=True))
    assert_as_in_float64(results["verify"], 0)


def test_big_endian_bits_and_sequences_named_by_uuid():
    np.save("x.npy", TOKENS[0][0].view(np.uint16).astype(">u2"))
    names, drafts, accepted = zip(*TURNS, strict=True)
    uuids = pa.array([name.encode() * 16 for name in names], pa.uuid())
    pq.write_table(
        pa.table({"sequence": uuids, "drafts": drafts, "accepted": accepted}), "rounds.parquet"
    )
    tables = run_stages(
        rounds=ROUNDS | {"path": "rounds.parquet"},
        verify=verify({"x": "x.npy"}, allow_rounding=True),
    )["verify"]
    found = tables["states"]["sequence"].to_pylist()
    assert [uuid.UUID(name).bytes for name in found] == [name.encode() * 16 for name in "abcd"]
    states = tables["states"].set_column(0, "sequence", [list("abcd")])
    assert_as_in_float64({**tables, "states": states}, 0)


def test_the_stand_in_replays_one_graph_and_cannot_pass_for_a_gpu(stand_in_cupy):
    with pytest.raises(AuditError, match=r"^Audit `required-device-was-used` failed"):
        run_stages(rounds=ROUNDS, verify=verify(device="cuda"))
    rows = traced("gdn_carry")
    assert [(row["path"], row["graph_captures"]) for row in rows] == [("cpu", 1), *[("cpu", 0)] * 3]
    assert sum(row["graph_replays"] for row in rows) == stand_in_cupy.launches.count("gdn_carry")


@pytest.mark.gpu
def test_on_a_gpu():
    assert_as_in_float64(run_stages(rounds=ROUNDS, verify=verify(device="cuda"))["verify"], 0)
    assert {row["path"] for row in traced("gdn_carry")} == {"device"}


@pytest.mark.parametrize(
    ("header", "rows", "message"),
    [
        (
            "sequence,drafts,accepted",
            [("a", 4, 1), ("a", 4, 5)],
            "rounds.csv row 3: `accepted` is 5",
        ),
        ("sequence,drafts,accepted", [("a", 4, 0)], "row 2: `accepted` is 0"),
        ("sequence,drafts,accepted", [("a", 2.5, 1)], "row 2: `drafts` is 2.5"),
        ("sequence,drafts,accepted", [("", 2, 1)], "row 2: `sequence` is blank"),
        ("sequence,drafts,accepted", [], "has no rows"),
        ("sequence,drafts,acepted", [("a", 2, 1)], "no column `accepted`"),
        ("round,sequence,drafts,accepted", [(1, "a", 2, 1)] * 2, "row 3: sequence `a` is twice"),
        ("sequence,drafts,accepted", TURNS[1:], r"`x` has shape \[34, 40\].*all rounds=30"),
    ],
)
def test_bad_rounds_are_refused_by_row(header, rows, message):
    write_rounds(header, rows)
    with pytest.raises(InputError, match=message):
        run_stages(rounds=ROUNDS, verify=verify())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"a": "nan.npy"}, r"nan.npy, `a` row 20 holds NaN"),
        ({"x": "huge.npy"}, "output overflows in round 1"),
        ({"key_dim": 16}, r"`conv_weight` has shape \[40, 4\]"),
        ({"key_heads": 3}, "multiple of `key_heads`"),
        ({"state": "nan.npy"}, "give both"),
        ({"path": None}, "give `x`"),
    ],
)
def test_bad_layers_are_refused_by_name(change, message):
    np.save("nan.npy", np.where(np.arange(34)[:, None] == 20, np.nan, np.ones((34, 2))))
    np.save("huge.npy", np.full((34, 40), 3e38, bfloat16))
    with pytest.raises(InputError, match=message):
        run_stages(rounds=ROUNDS, verify=verify(change))
