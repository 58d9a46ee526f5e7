"""Tidies the store for every command, unasked: it records crashed runs, and compacts traces."""

from pathlib import Path

from ...schemas.errors import KenflowError
from ...stages.base.context import Reporter
from ...stages.store.layout import Store
from ...stages.store.maintenance import compact_if_due
from ...stages.store.recovery import recover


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


def compact_after_run(store: Store, reporter: Reporter) -> None:
    try:
        compact_if_due(store, reporter.progress)
    except KenflowError as error:
        reporter.warn(f"the store was not compacted, and lost nothing by it. {error}")
    except KeyboardInterrupt:
        pass  # the run itself is over, and the next one will compact
