"""Runs the kernels for `kenflow doctor`, on small inputs whose answers are known without them."""

import math
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa

from ...kernels.tensors.arrays import to_float
from ...kernels.tensors.gdn_layer import TAPS, GdnLayer
from ...kernels.tensors.gdn_verifier import GdnVerifier
from ...kernels.tensors.row_jet import row_jet, row_jet_gauss_newton
from ...schemas.errors import KenflowError
from ...schemas.settings.solve import SolveOptions
from ...schemas.traces.joins import JoinRow
from ...schemas.traces.record import Record
from ...schemas.traces.rows import RowBatchRow
from ...schemas.traces.solver import ModelFilteringRow
from ...stages.base.context import Reporter, StageContext
from ...stages.engine.language.source import Source
from ...stages.engine.solve import solve
from ...stages.tables.description import Description
from ..runner.chain import run_chain

Policy = Literal["cpu", "cuda"]

# Rows of bits in which no two neighbours are set: a Fibonacci number of them.
RULES = """
{ x(1..n) }. :- x(N), x(N + 1). both :- x(1), x(2). odd :- x(1), x(3).
ask :- &m{odd}, not &k{odd}, not &m{both}. #show ask/0. #show odd/0. #show both/0.
"""
JOINS = """
r(X, Y) :- e(X, Y), Y = X + 1. r(X, Z) :- r(X, Y), e(Y, Z).
paths(N) :- N = #count { X, Y : r(X, Y) }. #show paths/1.
triangles(N) :- N = #count { X, Y, Z : e(X, Y), e(Y, Z), e(X, Z) }. #show triangles/1.
"""
# Where the age is blank, `adult` needs witnesses and `priced` every filling.
ROWS = """
adult(P) :- age(P, A), A >= 18. priced(P) :- adult(P). priced(P) :- age(P, A), A < 18.
heavy(P) :- weight(P, W), W * W > 30. #show adult/1. #show priced/1. #show heavy/1.
"""


def filter_models(device: Policy, reporter: Reporter, bits: int = 12) -> ModelFilteringRow:
    """Takes a program through the whole chain, and returns what its filtering reported."""
    views, rows = _solve(f"#const n={bits}.{RULES}", {}, device, reporter)
    (row,) = (row for row in rows if isinstance(row, ModelFilteringRow))
    models = sum(math.comb(bits + 1 - ones, ones) for ones in range(bits + 1))
    _require(views == [(["ask"], ["odd"])] and row.stable_models == models, "model filtering")
    return row


def join(device: Policy, reporter: Reporter) -> None:
    nodes = 12
    edges = pa.table(dict(zip("xy", np.triu_indices(nodes, 1), strict=True)))
    views, rows = _solve(JOINS, {"e": edges}, device, reporter)
    known = [f"paths({math.comb(nodes, 2)})", f"triangles({math.comb(nodes, 3)})"]
    launched = any(isinstance(row, JoinRow) and row.kernel_launches for row in rows)
    _require(views == [(known, [])] and launched, "a join")


def decide_rows(device: Policy, reporter: Reporter) -> None:
    people = pa.table({"id": [1, 2, 3], "age": [7, 40, None], "weight": [2.5, None, 6.5]})
    keyed = Description("people", key=["id"]).attach(people)
    views, rows = _solve(ROWS, {"people": keyed}, device, reporter, "rows")
    known = ["adult(2)", "heavy(3)", "priced(1)", "priced(2)", "priced(3)"]
    set_aside = [row.set_aside for row in rows if isinstance(row, RowBatchRow)]
    _require(views == [(known, ["adult(3)", "heavy(2)"])] and set_aside == [0], "the row engine")


def _solve(
    rules: str,
    tables: dict[str, pa.Table],
    device: Policy,
    reporter: Reporter,
    engine: Literal["kernel", "rows"] = "kernel",
) -> tuple[list[tuple[list[str], list[str]]], list[Record]]:
    """The world views, and the trace."""
    context = StageContext("self-test", "self-test", device, reporter, run_chain)
    source = Source.parse(Path("self-test.lp"), rules.encode())
    answer = solve([source], tables, SolveOptions(engine=engine), context)
    views = [(view["known"], view["possible"]) for view in answer.named_views()]
    return views, [row for _, row in context.rows]


def run_tensor_kernels(device: Policy) -> None:
    random = np.random.default_rng(0)
    logits, decoded = random.normal(size=(5, 3)), random.normal(size=(5, 3, 37))
    gates = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    value = np.einsum("na,nac->nc", gates, decoded)
    first = gates[..., None] * (decoded - value[:, None])
    _require(np.allclose(row_jet(logits, decoded, device=device).first, first), "row_jet")
    gram = row_jet_gauss_newton(logits, decoded, device=device).gram
    _require(np.allclose(gram, first @ first.swapaxes(1, 2)), "the fused row_jet")
    _verify_drafts(device, random)


def _verify_drafts(device: Policy, random: np.random.Generator) -> None:
    def bf16(*shape: int) -> np.ndarray:
        return (random.normal(size=shape).astype(np.float32).view(np.uint32) >> 16).astype("u2")

    size, drafts = 8, 3
    weights = bf16(3 * size, TAPS)
    sizes = {"key_heads": 1, "value_heads": 1, "key_dim": size, "value_dim": size}
    layer = GdnLayer(weights, bf16(1), bf16(1), **sizes)
    x, a, b = bf16(1, drafts, 3 * size), bf16(1, drafts, 1), bf16(1, drafts, 1)
    states = []
    for mode in ("lazy", "snapshot"):
        verifier = GdnVerifier(layer, 1, device=device)
        verifier.verify([0], x, a, b, mode=mode)
        verifier.commit([0], [1])
        states.append(verifier.read_state(0).state)
    # From a state of zero, one token leaves beta k v'.
    mixed = to_float(x[0, 0]) * to_float(weights[:, -1])
    _, key, value = np.split(mixed / (1 + np.exp(-mixed)), 3)
    expected = np.outer(key / np.linalg.norm(key), value) / (1 + np.exp(-to_float(b[0, 0])))
    _require(np.array_equal(*states) and np.allclose(states[0], expected, 1e-3, 1e-6), "gdn_verify")


def _require(is_right: bool, kernel: str) -> None:
    if not is_right:
        raise KenflowError(f"{kernel} gave a wrong result")
