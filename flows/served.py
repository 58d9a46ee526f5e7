"""Defines the flow behind every deployment, which Prefect loads in a new process for each run.

Registered deployments store the address `kenflow.flows.served.pipeline`, so this must not move.
"""

import contextlib
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from ..schemas.errors import KenflowError
from ..schemas.settings.passwords import without_passwords
from ..stages.base.files import read_bytes
from ..stages.kind_lookup import drop_working_directory
from ..stages.store import locks
from ..stages.store.layout import Store
from ..stages.store.reader import readable_rows
from .pipeline.parameters import RUN_DATE, bind_command, run_date
from .pipeline.pipeline import GivenParams, Pipeline
from .pipeline.pipeline_file import read_outline, read_pipeline
from .runner.housekeeping import open_store
from .runner.on_failure import run_failure_command
from .runner.reuse import Reuse
from .runner.run import Run
from .scheduling.deployed_flow import Order, as_flow, skipped
from .scheduling.deployment import as_text
from .scheduling.prefect_connection import configured_server
from .scheduling.prefect_tasks import Tasks, state_of
from .scheduling.prefect_view import showing
from .scheduling.pruning import forget_pruned_runs
from .terminal import Terminal, printable


def __getattr__(name: str) -> Any:
    """Makes the flow `pipeline` when Prefect asks for it, since each run needs its own."""
    if name != "pipeline":
        raise AttributeError(name)

    def pipeline(**given: Any) -> Any:
        return _run(Order.current(), given)

    return as_flow(pipeline, _crashed)


def _run(order: Order, given: dict[str, Any]) -> Any:
    """Returns the state that the flow run ends in, or None if it completed."""
    name, terminal = order.name, Terminal()
    drop_working_directory()
    try:
        store = Store.open(order.store, create=True)
        pipeline, broken = _read(name, order.path, store, given, order.due)
        run, server = (
            Run(pipeline, store, terminal, Reuse(store, pipeline)),
            configured_server(store),
        )
        known = {"flow_run_id": str(order.flow_run_id), "prefect_server": server and server.name}
        with run.recording(locks.give_up, scheduled_for=order.due, **known):
            order.name_flow_run(run.recorder.run_id)
            order.forget_signatures(given, without_passwords if broken else pipeline.masked)
            with showing(run):
                if broken:
                    raise broken
                pipeline.check_inputs(patient=True)
                with run.equipped():
                    Tasks(run).run_all()
    except locks.BusyError:
        message = f"Skipped: another run of {name} has not ended. `overlap: true` would allow both."
        terminal.tell(message)
        return skipped(message)
    except Exception as failure:
        cause = failure.__cause__
        if cause and not isinstance(cause, Exception):  # a signal, which Prefect must see as such
            terminal.tell(f"A run of {name} was cancelled.")
            if not isinstance(cause, KeyboardInterrupt):
                raise cause from None
            return state_of(cause)
        terminal.tell(f"A run of {name} failed. {failure}")
        return state_of(failure)
    if server:
        forget_pruned_runs(store, name, server, terminal)
    print(printable(f"Run {run.recorder.run_id} of {name} completed."), flush=True)
    return None


def _read(
    name: str, path: Path, store: Store, given: dict[str, Any], due: datetime | None
) -> tuple[Pipeline, KenflowError | None]:
    """A file that is broken still makes a run, so that the failure is on record and is reported."""
    # A form sends its empty fields too.
    values = {key: as_text(value) for key, value in given.items() if value is not None}
    if not values.get(RUN_DATE):
        values.pop(RUN_DATE, None)
    try:
        return read_pipeline(path, GivenParams(values, path.parent), due), None
    except KenflowError as error:
        content = b""
        with contextlib.suppress(KenflowError):
            content = read_bytes(path)
        command, params = _failure_command(name, path, store, values, due)
        # It may be broken precisely because it holds a password.
        file = (path, without_passwords(content.decode("latin-1")).encode("latin-1"))
        params = {n: without_passwords(v) if isinstance(v, str) else v for n, v in params.items()}
        return Pipeline(name, "auto", [], params, on_failure=command, file=file), error


def _failure_command(
    name: str, path: Path, store: Store, given: dict[str, str], moment: datetime | None
) -> tuple[list[str] | None, dict[str, Any]]:
    """From the file if that much of it can be read, or else from its last copy that ran."""
    copies = readable_rows(
        store,
        ["runs", "files"],
        """
        select file from files join runs using (run_id)
        where role = 'pipeline' and pipeline = $1 and len(map_keys(graph)) > 0
        order by started_at desc limit 1
        """,
        name,
    )
    for source in (path, *(store.root / copy["file"] for copy in copies)):
        with contextlib.suppress(KenflowError):
            file, document = read_outline(path, read_bytes(source))
            defaults = {key: "" if value is None else value for key, value in file.params.items()}
            params = defaults | {RUN_DATE: run_date(file, moment)} | given
            command = file.on_failure
            return command and bind_command(command, ("on_failure",), params, document), params
    return None, {RUN_DATE: (moment or datetime.now(UTC)).date().isoformat()}


def _crashed(order: Order) -> None:
    """Called in the runner, which outlives the run's own process."""
    flow_run_id, name, path, root, *_ = order
    terminal = Terminal()
    store = open_store(root, terminal)
    crashed = "from runs where flow_run_id = $1 and status = 'crashed'"
    runs = readable_rows(store, ["runs"], crashed, str(flow_run_id))
    for run in runs:
        command, _ = _failure_command(name, path, store, run["params"], run["started_at"])
        if command and (problem := run_failure_command(command, path.parent, store, run)):
            terminal.warn(problem)
