"""On a typical synthetic input, each kernel's lanes work, and only what must crosses the bus."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest

import kenflow
from support import cuda_rows, row_policies, typical_joins
from support.kernel_list import KERNELS
from support.large_programs import different_shapes, many_lanes
from support.solving import solve
from support.tensor_references import jet_inputs, random_layer, random_tokens


class Typical(NamedTuple):
    run: Callable
    """Takes the stand-in for CuPy."""
    shares: dict[str, float]
    """The least share of lanes that work, in the kernels that it is typical of."""
    most_bytes_up: int
    most_bytes_down: int


def solving(rules, shared_bytes=None):
    def run(cupy):
        if shared_bytes:
            cupy.cuda.runtime.deviceGetAttribute = lambda *_: shared_bytes
        solve(rules, device="cuda", engine="kernel")

    return run


def deciding(job):
    return lambda _cupy: cuda_rows.decide(job)


def jets(function):
    def run(cupy):
        given = [cupy.computed(array) for array in jet_inputs(0, rows=8, atoms=8, width=64)]
        function(*given, device="cuda")

    return run


def verifying(mode, sequences=1, key_dim=128, value_dim=128):
    def run(cupy):
        random, slots = np.random.default_rng(0), range(sequences)
        layer = random_layer(random, 1, 1, key_dim, value_dim)
        verifier = kenflow.GdnVerifier(layer, sequences, capacity=16, device="cuda")
        tokens = random_tokens(random, layer, sequences, 4)
        given = [cupy.computed(token.view(np.uint16)) for token in tokens]
        for _ in range(2):
            verifier.verify(slots, *given, mode=mode)
            verifier.commit(slots, [2] * sequences)

    return run


RING = "p(X) :- X = 0..15, not &k{p((X + 1) \\ 16)}."
ROWS = row_policies.questionnaire(2048, blank_share=0.1)
CHAIN = ("generate_candidates", "validate_world_views", "watch_workspace")
RESTORING = ("gdn_restore_windows", "gdn_restore_states")
TYPICAL = {
    "many guesses": Typical(
        solving(many_lanes(5)), {"filter_models": 0.95, "tally_models": 0.9}, 2**11, 2**10
    ),
    "too large for shared memory": Typical(
        solving(many_lanes(5), shared_bytes=2**10), {"filter_large_shapes": 0.95}, 2**11, 2**10
    ),
    # Each shape's code goes up, and 16 bytes come back for each of its atoms.
    "small shapes, no two alike": Typical(
        solving(different_shapes(128)), {"filter_models": 0.75, "tally_models": 0.85}, 2**17, 2**15
    ),
    # A candidate's verdict is a byte, and it has two bits in each of 17 rows of world views.
    "many candidates": Typical(
        solving(RING), dict.fromkeys(CHAIN, 0.95), 2**12, 2**16 * (8 + 2 * 17) // 8 + 2**8
    ),
    # Two bits go up for each cell, besides the columns' descriptions, and three a row come back.
    "a questionnaire": Typical(
        deciding(ROWS),
        {"rank_cells": 0.8, "evaluate_boxes": 0.9, "settle_open_rows": 0.95, "count_verdicts": 0.9},
        2 * 24 * ROWS.rows // 8 + 6000,
        3 * ROWS.rows // 8 + 2**8,
    ),
    # Tensors that lie on the GPU stay there. A layer's weights go up once.
    "jets": Typical(
        jets(kenflow.row_jet), {"row_jet_channels": 0.95, "find_bad_value": 0.95}, 16, 40
    ),
    "Gauss-Newton": Typical(
        jets(kenflow.row_jet_gauss_newton), {"row_jet_gauss_newton": 0.9}, 16, 40
    ),
    "lazy": Typical(verifying("lazy"), {"gdn_convolve": 0.95, "gdn_carry": 0.95}, 6400, 2**7),
    "snapshots": Typical(
        verifying("snapshot"), dict.fromkeys(["gdn_snapshot", *RESTORING], 0.95), 6400, 2**7
    ),
    "an odd width": Typical(
        verifying("snapshot", value_dim=127), {"gdn_snapshot_any_shape": 0.95}, 6400, 2**7
    ),
    "a batch": Typical(verifying("lazy", 32, 4, 4), {"gdn_commit": 0.95}, 2**10, 2**7),
}


def test_every_kernel_has_a_typical_input():
    """Those of the joins are run by test_joins_on_a_gpu.py."""
    measured = {kernel for kernel, *_ in typical_joins.TYPICAL.values()}
    measured.update(*(typical.shares for typical in TYPICAL.values()))
    assert measured == {kernel.name for kernel in KERNELS}


@pytest.mark.parametrize("typical", TYPICAL.values(), ids=TYPICAL)
def test_the_lanes_work_and_little_crosses_the_bus(measuring_cupy, typical):
    typical.run(measuring_cupy)
    for kernel, share in typical.shares.items():
        assert measuring_cupy.work[kernel].lane_share > share, kernel
    assert measuring_cupy.bytes_up <= typical.most_bytes_up
    assert measuring_cupy.bytes_down <= typical.most_bytes_down
