"""Runs `kenflow run` as a Prefect flow. Call `prepare_for_import` before importing this."""

import contextlib
import time
from collections.abc import Iterator
from dataclasses import dataclass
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
from .pruning import forget_pruned_runs

READ_BACK_SECONDS = 60


@dataclass
class Flows:
    """Runs pipelines as flows on one server."""

    server: Server
    latest: tuple[Run, Tasks] | None = None
    """The server records tasks in order, so once it has those of this run it has all."""

    def run(self, run: Run) -> None:
        tasks, failures = Tasks(run), []

        @flow(
            name=run.pipeline.name,
            flow_run_name=run.recorder.run_id,
            persist_result=False,
            retries=0,
        )
        def pipeline_flow() -> State | None:
            try:
                run.note(flow_run_id=flow_run.id, prefect_server=self.server.name)
                self.latest = run, tasks
                with showing(run):
                    tasks.run_all()
            except (Exception, KeyboardInterrupt, Pause, TerminationSignal) as failure:
                failures.append(failure)
                return state_of(failure)
            return None

        try:
            with contextlib.suppress(Pause):
                pipeline_flow(return_state=True)
        except Exception as lost:
            if not (run.publication.published or failures):
                raise KenflowError(f"Prefect failed: {lost!r}. --local needs no server.") from lost
            run.keep_warning(f"Prefect did not hear how the run ended ({lost!r}).")
        if failures:
            raise failures[0]
        if not run.publication.published:
            raise KenflowError("Prefect ended the flow run before its work was done. See its logs.")


@contextlib.contextmanager
def flows_on_a_server(store: Store, pipeline: str, terminal: Terminal) -> Iterator[Flows]:
    """Finds a server, or else starts one that ends with the block."""
    with _connected(store, terminal) as (server, is_embedded):
        tell_prefect(store, server)
        flows = Flows(server)
        try:
            yield flows
        finally:
            # The runs are over, so Ctrl-C has nothing left to cancel.
            with contextlib.suppress(KeyboardInterrupt):
                if is_reachable():
                    # A log that arrived after its run was removed would stay for ever.
                    _deliver(flows, terminal, read_back=is_embedded)
                    forget_pruned_runs(store, pipeline, server, terminal)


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


def _deliver(flows: Flows, terminal: Terminal, read_back: bool) -> None:
    """Task runs reach a server's database late, and a server that stops first loses them."""
    deadline = time.monotonic() + READ_BACK_SECONDS
    try:
        EventsWorker.drain_all(READ_BACK_SECONDS, at_exit=False)
        APILogWorker.drain_all(READ_BACK_SECONDS, at_exit=False)
        while read_back and flows.latest and (missing := _unrecorded_task_runs(*flows.latest)):
            if time.monotonic() > deadline:
                terminal.warn(f"Prefect lacks {len(missing)} task runs. The store is whole.")
                return
            terminal.progress("waiting for Prefect to record the tasks")
            time.sleep(0.2)
    except Exception as failure:  # Prefect is only a view, so losing it fails no run
        terminal.warn(f"Prefect did not take the task runs ({failure!r}). The store is whole.")


def _unrecorded_task_runs(run: Run, tasks: Tasks) -> set[UUID]:
    own = FlowRunFilter(id=FlowRunFilterId(any_=[UUID(run.row.flow_run_id)]))
    with get_client(sync_client=True) as client:
        found = every_page(client.read_task_runs, flow_run_filter=own)
    # A cancelled run can leave a task behind that will never end.
    abandoned = run.stopping.is_set()
    ended = {task.id for task in found if abandoned or (task.state and task.state.is_final())}
    return tasks.started - ended
