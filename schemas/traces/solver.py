"""Defines the trace rows of a `solve` stage: its plan, each step of the chain, and any search."""

from typing import Literal

from .candidates import CandidateGenerationTrace
from .counters import Certification, RuntimeCounters
from .launches import KernelPath, LaunchRow
from .record import U32, U64, Record
from .workspace import WorkspaceLayout, WorkspaceResetTrace

SearchReason = Literal["head_cycle", "too_large", "cheaper", "forced"]


class PlanRow(Record):
    layer: U64
    cut: Literal["none", "lowest_layer", "independent_parts"]
    atoms: U64
    rules: U64
    components: U64 = 0
    shapes: U64 = 0
    kernel_components: U64 = 0
    search_components: U64 = 0
    backtracking_components: U64 = 0
    kernel_shapes: U64 = 0
    search_shapes: U64 = 0
    semantics: str | None = None
    """In the row of layer 0, the whole ground program."""


class PlacementRow(Record):
    predicate: str
    engine: Literal["rows", "general"]
    reason: str


class WorkspaceResetRow(WorkspaceResetTrace):
    path: KernelPath
    path_reason: str
    layout: WorkspaceLayout
    allocations: U32
    bytes_to_device: U64
    bytes_to_host: U64


class CandidateGenerationRow(LaunchRow, CandidateGenerationTrace):
    work_column = "generated_candidates"


class ModelFilteringRow(LaunchRow):
    work_column = "lanes_evaluated"

    candidates: U64
    slices: U64
    lanes_evaluated: U64
    stable_models: U64
    shapes_in_global_memory: U64 | None = None
    """On a GPU, the shapes whose slots did not fit a block's shared memory."""


class WorldViewValidationRow(LaunchRow):
    work_column = (
        "accepted + rejected_no_belief_set + rejected_assumption + rejected_constraint"
        " + rejected_unfounded + rejected_not_maximal + coalesce(set_aside, 0)"
    )

    accepted: U64
    rejected_no_belief_set: U64
    rejected_assumption: U64
    rejected_constraint: U64
    rejected_unfounded: U64 = 0
    rejected_not_maximal: U64 = 0
    set_aside: U64 = 0
    """The rows that the row engine left to the general one."""
    unzeroed_words: U64 | None = None
    """The words of the workspace that were not zero after the reset. This and the next two were
    seen in the memory itself, and are read with the verdicts."""
    overrun_bytes: U64 | None = None
    """The bytes that were written just past the part of a buffer that the layout names."""
    changed_buffers: U32 | None = None
    """The buffers that changed while no kernel ran."""


class RuntimeCountersRow(RuntimeCounters):
    verdict: Certification


class SearchRow(Record):
    path: Literal["cpu"]
    atoms: U64
    rules: U64
    subjective_atoms: U64
    reason: SearchReason
    candidates_tested: U64
    counter_models: U64
    world_views: U64
    exhausted: bool
    seconds: float
    rejected_unfounded: U64 = 0
    rejected_not_maximal: U64 = 0
    batch_shapes: U64 = 1


class DomainRow(Record):
    predicate: str
    source: str
    column_name: str
    blanks: U64
    declared: bool
    domain: list[str]
    stands_for: list[str] | None = None
    """For each value of `domain`: itself, an interval such as `41..64`, `..17` or `65..`, or, for
    text, the empty string where it stands for all that is not listed."""
