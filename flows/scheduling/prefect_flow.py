"""Runs `kenflow run` as a Prefect flow. Call `prepare_for_import` before importing this."""

import contextlib
import time
from collections.abc import Iterator
from uuid import UUID

from prefect import flow, get_client
from prefect.client.schemas.filters import FlowRunFilter, FlowRunFilterId
from prefect.client.schemas.objects import State
from prefect.events.worker import EventsWorker
from prefect.exceptions import Pause, TerminationSignal
from prefect.logging.handlers import APILogWorker
from prefect.runtime import flow_run

from ...schemas.errors import KenflowError
from ...stages.store.layout import Store
from ..runner.crash_notes import Server, served_server, tell_prefect
from ..runner.run import Run
from ..terminal import Terminal
from .own_server import embedded_server
from .prefect_connection import configured_server, every_page, is_reachable, require_answer, using
from .prefect_tasks import Tasks, state_of
from .prefect_view import showing

READ_BACK_SECONDS = 60


def run_as_flow(run: Run, terminal: Terminal) -> None:
    tasks, failures = Tasks(run), []

    @flow(
        name=run.pipeline.name, flow_run_name=run.recorder.run_id, persist_result=False, retries=0
    )
    def pipeline_flow() -> State | None:
        try:
            run.note(flow_run_id=flow_run.id, prefect_server=server.name)
            with showing(run):
                tasks.run_all()
        except (Exception, KeyboardInterrupt, Pause, TerminationSignal) as failure:
            failures.append(failure)
            return state_of(failure)
        return None

    with _connected(run.recorder.store, terminal) as (server, is_embedded):
        tell_prefect(run.recorder.store, server)
        try:
            with contextlib.suppress(Pause):
                pipeline_flow(return_state=True)
        except Exception as lost:
            if run.publication.published or failures:
                run.keep_warning(f"Prefect did not hear how the run ended ({lost!r}).")
            else:
                raise KenflowError(f"Prefect failed: {lost!r}. --local needs no server.") from lost
        finally:
            _deliver(run, tasks, read_back=is_embedded)
    if failures:
        raise failures[0]
    if not run.publication.published:
        raise KenflowError("Prefect ended the flow run before its work was done. See its logs.")


@contextlib.contextmanager
def _connected(store: Store, terminal: Terminal) -> Iterator[tuple[Server, bool]]:
    if server := configured_server(store):
        require_answer(
            server, "Start it, unset PREFECT_API_URL to get an embedded one, or use --local."
        )
    if server := server or served_server(store):
        with using(server):
            yield server, False
    else:
        terminal.tell("Starting an embedded Prefect server (--local needs none).")
        with embedded_server(store) as server, using(server):
            yield server, True


def _deliver(run: Run, tasks: Tasks, read_back: bool) -> None:
    """Task runs reach a server's database late, and a server that stops first loses them."""
    if not is_reachable():
        return
    deadline = time.monotonic() + READ_BACK_SECONDS
    try:
        EventsWorker.drain_all(READ_BACK_SECONDS, at_exit=False)
        APILogWorker.drain_all(READ_BACK_SECONDS, at_exit=False)
        while read_back and (missing := tasks.started - _recorded_task_runs(run)):
            if time.monotonic() > deadline:
                run.keep_warning(f"Prefect lacks {len(missing)} task runs. The store is whole.")
                return
            run.reporters[0].progress("waiting for Prefect to record the tasks")
            time.sleep(0.2)
    except Exception as failure:  # Prefect is only a view, so losing it fails no run
        run.keep_warning(f"Prefect did not take the task runs ({failure!r}). The store is whole.")


def _recorded_task_runs(run: Run) -> set[UUID]:
    if run.row.flow_run_id is None:
        return set()
    own = FlowRunFilter(id=FlowRunFilterId(any_=[UUID(run.row.flow_run_id)]))
    with get_client(sync_client=True) as client:
        found = every_page(client.read_task_runs, flow_run_filter=own)
    # A cancelled run can leave a task behind that will never end.
    abandoned = run.stopping.is_set()
    return {task.id for task in found if abandoned or (task.state and task.state.is_final())}
