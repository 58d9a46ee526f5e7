"""Removes from our own Prefect database the flow runs whose runs were pruned from the store."""

from prefect import get_client
from prefect.client.schemas.filters import ArtifactFilter, FlowFilter, FlowRunFilter

from ...stages.base.context import Reporter
from ...stages.store.layout import Store
from ...stages.store.reader import readable_rows
from ..runner.crash_notes import Server
from .prefect_connection import every_page

_ENDED = {"type": {"any_": ["COMPLETED", "FAILED", "CANCELLED", "CRASHED"]}}


def forget_pruned_runs(store: Store, pipeline: str, server: Server, reporter: Reporter) -> None:
    """A team's server is left alone, since it may hold the runs of other stores."""
    if not server.in_store or not (horizon := store.pruned_before(pipeline)):
        return
    try:
        with get_client(sync_client=True) as client:
            old = every_page(
                client.read_flow_runs,
                flow_filter=FlowFilter.model_validate({"name": {"any_": [pipeline]}}),
                flow_run_filter=FlowRunFilter.model_validate(
                    {"state": _ENDED, "expected_start_time": {"before_": horizon}}
                ),
            )
            rows = readable_rows(store, ["runs"], "select flow_run_id from runs") if old else []
            staying = {row["flow_run_id"] for row in rows}
            for done, run in enumerate(run for run in old if str(run.id) not in staying):
                reporter.progress(f"pruning Prefect's database: {done:,} of {len(old):,} runs")
                # Prefect removes a run's tasks and logs with it, but not its artifacts.
                own = ArtifactFilter.model_validate({"flow_run_id": {"any_": [run.id]}})
                for artifact in every_page(client.read_artifacts, artifact_filter=own):
                    client.delete_artifact(artifact.id)
                client.delete_flow_run(run.id)
    except Exception as failure:  # Prefect is only a view, so this fails no run
        reporter.warn(f"Prefect's database was not pruned ({failure!r}). The next run tries again.")
