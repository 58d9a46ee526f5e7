"""Tidies the store for every command, unasked: it records crashes, prunes and compacts."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

from ...schemas.errors import KenflowError
from ...stages.base.context import Reporter
from ...stages.store.layout import Store
from ...stages.store.maintenance import compact_if_due, prune_if_due
from ...stages.store.recovery import recover
from ..pipeline.pipeline import Pipeline


def open_store(root: Path | None, reporter: Reporter) -> Store:
    store = Store.open(root)
    settle_crashes(store, reporter)
    return store


def settle_crashes(store: Store, reporter: Reporter) -> None:
    for run_id in recover(store):
        reporter.warn(
            f"run {run_id} crashed. `kenflow run PIPELINE --resume {run_id}` goes on from there."
        )
    if store.names("crashed"):
        from .crash_notes import known_servers, tell_prefect

        for server in known_servers(store):
            tell_prefect(store, server)


def tidy_after_run(store: Store, pipeline: Pipeline, reporter: Reporter) -> None:
    try:
        if pipeline.keep:
            before = datetime.now(UTC) - timedelta(seconds=pipeline.keep)
            prune_if_due(store, pipeline.name, before, reporter.progress)
        compact_if_due(store, reporter.progress)
    except KenflowError as error:
        undone = "pruned or compacted" if pipeline.keep else "compacted"
        reporter.warn(f"the store was not {undone}, and lost nothing by it. {error}")
    except KeyboardInterrupt:
        pass  # the run itself is over, and the next one will tidy
