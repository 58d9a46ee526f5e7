import duckdb
import pyarrow.parquet as pq
import pydantic
import pytest

from kenflow import (
    CandidateGenerationTrace,
    KernelTiming,
    RuntimeCounters,
    TraceError,
    WorkspaceLayout,
    WorkspaceResetTrace,
)
from kenflow.schemas.traces.arrow import trace_table
from kenflow.schemas.traces.counters import PlannedJoin, certify
from kenflow.schemas.traces.runs import RowKey
from kenflow.schemas.traces.solver import RuntimeCountersRow

U64_MAX = 2**64 - 1
LAYOUT = WorkspaceLayout(
    max_candidates=130, max_worlds=7, max_models_per_reduction=1025, literal_count=3
)


def test_a_layout_implies_its_reset():
    trace = WorkspaceResetTrace.for_layout(LAYOUT)
    assert trace.model_dump() == {
        "candidate_assumption_bytes": 3 * 3 * 8,
        "world_view_bytes": 7 * 16,
        "model_membership_bytes": 16 + 2 * 128,
        "rejection_reason_bytes": 130,
        "device_zero_ops": 4,
        "host_write_ops": 0,
    }
    assert trace.total_zeroed_bytes() == trace.try_total_zeroed_bytes() == 586
    assert WorkspaceResetTrace.try_for_layout(LAYOUT) == trace
    trace.require_matches_layout("round 1", LAYOUT)


def test_a_mismatch_names_the_construct_and_each_field():
    trace = WorkspaceResetTrace.for_layout(LAYOUT).model_copy(
        update={"world_view_bytes": 1, "host_write_ops": 2}
    )
    with pytest.raises(TraceError, match=r"round 1.*world_view_bytes.*host_write_ops") as raised:
        trace.require_matches_layout("round 1", LAYOUT)
    assert "rejection_reason_bytes" not in str(raised.value)


def test_the_checked_forms_refuse_overflow():
    with pytest.raises(TraceError, match="world_view_bytes"):
        WorkspaceResetTrace.try_for_layout(LAYOUT.model_copy(update={"max_worlds": 2**60}))
    trace = WorkspaceResetTrace.for_layout(LAYOUT).model_copy(update={"world_view_bytes": U64_MAX})
    with pytest.raises(TraceError, match="total_zeroed_bytes"):
        trace.try_total_zeroed_bytes()


@pytest.mark.parametrize("capacity", ["max_candidates", "max_worlds", "max_models_per_reduction"])
def test_capacities_are_positive(capacity):
    with pytest.raises(pydantic.ValidationError, match=capacity):
        WorkspaceLayout(**{**LAYOUT.model_dump(), capacity: 0})


@pytest.mark.parametrize(
    ("name", "value"),
    [("device_zero_ops", 2**32), ("world_view_bytes", 2**64), ("host_write_ops", -1)],
)
def test_integers_are_range_checked(name, value):
    with pytest.raises(pydantic.ValidationError, match=name):
        WorkspaceResetTrace(**{**WorkspaceResetTrace.for_layout(LAYOUT).model_dump(), name: value})


def test_records_are_frozen():
    with pytest.raises(pydantic.ValidationError, match="frozen"):
        RuntimeCounters().chain_dispatch_count = 1


def test_the_trace_of_one_launch():
    trace = CandidateGenerationTrace.for_counts(7, 130, component_count=2)
    assert (trace.generated_candidates, trace.candidate_assumption_bytes) == (130, 7 * 3 * 8)
    assert (trace.kernel_launches, trace.host_write_ops, trace.kernel_timing) == (1, 0, None)
    timing = KernelTiming(nanoseconds=5, clock="monotonic")
    assert trace.with_kernel_timing(timing).kernel_timing == timing
    assert trace.kernel_timing is None
    assert CandidateGenerationTrace.for_counts(0, 1).component_count == 1


@pytest.mark.parametrize(
    "counts", [(3, 0), (3, 9), (3, 17, 2), (0, 2), (1, 1, 0), (70, 2**64), (64, U64_MAX), (-1, 1)]
)
def test_impossible_launches_are_refused(counts):
    with pytest.raises(TraceError):
        CandidateGenerationTrace.for_counts(*counts)


def test_there_are_sixteen_counters_at_zero():
    assert list(RuntimeCounters().model_dump().values()) == [0] * 16


def test_deltas():
    before = RuntimeCounters(chain_dispatch_count=2, free_join_dispatch_count=5)
    later = RuntimeCounters(chain_dispatch_count=7, free_join_dispatch_count=5)
    assert later.checked_delta_since(before) == RuntimeCounters(chain_dispatch_count=5)
    assert before.saturating_delta_since(later) == RuntimeCounters()
    with pytest.raises(TraceError, match="chain_dispatch_count"):
        before.checked_delta_since(later)


def test_dispatch_totals():
    counters = RuntimeCounters(
        wcoj_triangle_dispatch_count=1,
        wcoj_4cycle_dispatch_count=2,
        chain_dispatch_count=1000,
        provider_wcoj_triangle_hg_dispatch_count=1000,
        **{f"wcoj_clique{size}_dispatch_count": 2**size for size in range(5, 9)},
    )
    assert (
        counters.wcoj_clique_dispatch_count()
        == counters.checked_wcoj_clique_dispatch_count()
        == 480
    )
    assert counters.wcoj_dispatch_count() == counters.checked_wcoj_dispatch_count() == 483
    full = counters.model_copy(update={"wcoj_clique5_dispatch_count": U64_MAX})
    assert full.wcoj_clique_dispatch_count() == full.wcoj_dispatch_count() == U64_MAX
    for checked in (full.checked_wcoj_clique_dispatch_count, full.checked_wcoj_dispatch_count):
        with pytest.raises(TraceError, match="overflows"):
            checked()


def test_certification_names_the_first_thing_missing():
    planned = [PlannedJoin(shape="clique5", sorted_inputs=2)]
    steps = {
        "wcoj_clique5_dispatch_count": "missing_layout",
        "wcoj_layout_sort_invocation_count": "missing_layout",
        "wcoj_layout_fast_path_hit_count": "missing_clique_metadata",
        "kclique_metadata_build_count": "certified",
    }
    counters = RuntimeCounters(wcoj_triangle_dispatch_count=1)
    assert (certify([], counters), certify(planned, counters)) == (
        "not_required",
        "missing_dispatch",
    )
    for name, verdict in steps.items():
        counters = counters.model_copy(update={name: 1})
        assert certify(planned, counters) == verdict


def test_wide_counters_survive_parquet_and_duckdb():
    row = RuntimeCountersRow(
        kclique_histogram_refresh_nanos=2**128 - 1,
        chain_dispatch_count=U64_MAX,
        verdict="certified",
    )
    pq.write_table(trace_table(RuntimeCountersRow, [(RowKey(run_id="r"), row)]), "row.parquet")
    found = duckdb.sql(
        "select kclique_histogram_refresh_nanos::uhugeint, chain_dispatch_count from 'row.parquet'"
    )
    assert found.fetchall() == [(2**128 - 1, U64_MAX)]
