"""Defines the trace rows of the `row_jet` and `gdn_verify` stages."""

from typing import ClassVar, Literal

from .launches import LaunchRow
from .record import U32, U64


class RowJetRow(LaunchRow):
    work_column: ClassVar[str] = "rows"

    path_reason: str
    emit: Literal["channels", "gauss_newton", "fit"]
    newton_step: U32
    first_row: U64
    rows: U64
    input_rows: U64
    atoms: U32
    width: U64


class GdnCarryRow(LaunchRow):
    """Counts from `engaged` on are sums over the layers."""

    work_column: ClassVar[str] = "tokens"

    path_reason: str
    layers: U32
    sequences: U64
    tokens: U64
    accepted: U64
    graph_captures: U32
    graph_replays: U32
    engaged: U64
    declined: U64
    committed_rows: U64
    folded_rows: U64
    replayed_rows: U64
    pending_rows: U64
    write_backs: U64
    state_bytes_moved: U64
