"""Runs `kenflow serve`: it registers deployments with a Prefect server, and starts their runs."""

import asyncio
import contextlib
import math
import os
import signal
import time
from collections.abc import Callable, Collection, Sequence
from datetime import UTC, datetime
from uuid import UUID

from prefect import get_client
from prefect.client.schemas.filters import DeploymentFilter, FlowRunFilter
from prefect.deployments.runner import DeploymentApplyError, RunnerDeployment
from prefect.exceptions import ObjectNotFound
from prefect.runner import Runner
from prefect.settings import get_current_settings
from prefect.states import Cancelled

from ...schemas.errors import InputError, KenflowError
from ...stages.store.layout import Store
from ...stages.store.pauses import note_pause
from ...stages.store.reader import readable_rows
from ..runner.crash_notes import Server, mark_crashed, tell_prefect
from ..runner.housekeeping import settle_crashes
from ..terminal import Terminal, printable
from .catching_up import catch_up, may_be_behind, note_served
from .deployment import ENTRY_POINT, PIPELINES_VARIABLE, Served, places, withdraw
from .own_server import FLUSH_SECONDS, PASSWORD_FILE, full_server, kept_password
from .prefect_connection import configured_server, every_page, require_answer, using

POLL_SECONDS = 1
# A run's process takes a few seconds to start, and then waits for its time.
HEAD_START_SECONDS = 5
# How often the store is told that the schedules are being kept.
NOTE_SECONDS = 30
_CURE = "Start it, or unset PREFECT_API_URL to have kenflow start one."


def serve(pipelines: Sequence[Served], store: Store, port: int, terminal: Terminal) -> None:
    os.environ[PIPELINES_VARIABLE] = places(pipelines, store)
    if server := configured_server(store):
        require_answer(server, _CURE)
        with using(server):
            service = _Service(pipelines, store, server, terminal)
            _clear_leftovers(pipelines, service.behind, store, server, is_ours=False)
            asyncio.run(service.run(lambda: True))
        return
    chosen = get_current_settings().server.api.auth_string
    if password := chosen.get_secret_value() if chosen else "":
        login = "Log in with your PREFECT_SERVER_API_AUTH_STRING."
    else:
        password = kept_password(store)
        login = f"Log in with the line in {store.root / PASSWORD_FILE}, which only you can read."
    terminal.tell("Starting the Prefect server.")
    with full_server(store, port, password) as (server, process), using(server):
        service = _Service(pipelines, store, server, terminal)
        _clear_leftovers(pipelines, service.behind, store, server, is_ours=True)
        asyncio.run(service.run(lambda: process.poll() is None, login))
        time.sleep(FLUSH_SECONDS + 0.5)


def register_in_pool(pipelines: Sequence[Served], store: Store, work_pool: str) -> None:
    if not (server := configured_server(store)):
        raise InputError("--work-pool needs your team's Prefect server. Set PREFECT_API_URL.")
    require_answer(server, _CURE)
    for served in pipelines:
        try:
            with using(server):
                deployment = served.deployment(store, work_pool)
                deployment.apply()  # pyright: ignore[reportUnusedCoroutine]
        except Exception as error:
            raise InputError(
                f"Prefect refused {served.name}: {error}\n"
                f"Is there a pool? `prefect work-pool create {work_pool} --type process` makes one."
            ) from None
        print(
            printable(f"{served.name}: {_when(served, deployment)}, in the work pool {work_pool}")
        )


def _when(served: Served, deployment: RunnerDeployment) -> str:
    schedule = served.file.schedule
    if schedule is None:
        return "on demand"
    is_active = not deployment.paused and all(own.active for own in deployment.schedules or ())
    note = "" if is_active else ", but paused until you resume it in the UI"
    if schedule.cron:
        return f"at {schedule.cron} ({schedule.timezone}){note}"
    return f"every {schedule.interval:g} s{note}"


def _clear_leftovers(
    pipelines: Sequence[Served],
    behind: Collection[str],
    store: Store,
    server: Server,
    is_ours: bool,
) -> None:
    """After a `serve` that was killed: its schedules ran on, and a run may not be in the store."""
    live = readable_rows(store, ["runs"], "select flow_run_id from runs where status = 'running'")
    names = {served.name for served in pipelines}
    with get_client(sync_client=True) as client:
        own = None if is_ours else DeploymentFilter.model_validate({"name": {"any_": [*names]}})
        for deployment in every_page(client.read_deployments, deployment_filter=own):
            if deployment.entrypoint != ENTRY_POINT:
                continue
            if deployment.name not in names or deployment.name in behind:
                withdraw(client, deployment)
            unfinished = {"type": {"any_": ["SCHEDULED", "PENDING", "RUNNING", "CANCELLING"]}}
            for run in every_page(
                client.read_flow_runs,
                deployment_filter=DeploymentFilter.model_validate(
                    {"id": {"any_": [deployment.id]}}
                ),
                flow_run_filter=FlowRunFilter.model_validate({"state": unfinished}),
            ):
                now = datetime.now(UTC)
                if not (run.state and run.state.is_scheduled()):
                    # On a team's server it may be running on another machine.
                    if is_ours and {"flow_run_id": str(run.id)} not in live:
                        mark_crashed(server, str(run.id))
                elif run.auto_scheduled and (run.expected_start_time or now) < now:
                    missed = Cancelled(name="Missed", message="Nothing was serving at the time.")
                    client.set_flow_run_state(run.id, missed, force=True)


class _Service:
    """Keeps Prefect's runner going until a signal, and follows edits and crashes meanwhile."""

    def __init__(
        self, pipelines: Sequence[Served], store: Store, server: Server, terminal: Terminal
    ) -> None:
        self._pipelines = list(pipelines)
        self._store = store
        self._server = server
        self._terminal = terminal
        self._complaints: dict[str, str] = {}
        self._registered: dict[UUID, str] = {}
        """Each deployment, with its name and when it runs."""
        self.behind = {own.name: own for own in pipelines if may_be_behind(own, store)}
        """These are registered only once they have caught up."""
        self._noted_at = -math.inf
        self._client = get_client(sync_client=True)  # to make one costs more than a request
        self._runner = Runner(
            name="kenflow",
            pause_on_shutdown=False,
            query_seconds=POLL_SECONDS,
            prefetch_seconds=HEAD_START_SECONDS,
            # Room beside each pipeline's run for the one that finds it in the way.
            limit=4 + 2 * len(pipelines),
        )

    async def run(self, server_is_up: Callable[[], bool], login: str = "") -> None:
        for served in self._pipelines:
            try:
                if served.name not in self.behind:
                    await self._register(served)
            except DeploymentApplyError as error:
                raise InputError(f"{served.path}: Prefect refused it. {error}") from None
        running, stop = asyncio.create_task(self._runner.start()), asyncio.Event()
        while not self._runner.started and not running.done():
            await asyncio.sleep(0.05)
        # After the runner has set its own handler, to replace it.
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN or number != signal.SIGHUP:
                asyncio.get_running_loop().add_signal_handler(number, stop.set)
        self._announce(login)
        catching_up = [asyncio.create_task(self._catch_up(own)) for own in self.behind.values()]
        while not stop.is_set() and not running.done() and server_is_up():
            await asyncio.to_thread(self._settle_crashes)
            await asyncio.to_thread(self._note_pauses)
            await self._follow_edits()
            if time.monotonic() > self._noted_at + NOTE_SECONDS:
                self._note_served()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(stop.wait(), POLL_SECONDS)
        self._note_served()
        for task in catching_up:
            task.cancel()
        await asyncio.gather(*catching_up, return_exceptions=True)
        if not server_is_up():
            raise KenflowError(
                f"The Prefect server stopped. See {self._store.root}/prefect/server.log."
            )
        try:
            print("Stopping: live runs are cancelled, and the schedules paused.", flush=True)
            try:
                await asyncio.to_thread(self._withdraw_all)
            finally:
                if not running.done():
                    await self._runner.astop()
            await running
        except Exception as error:
            raise KenflowError(f"Prefect's runner stopped: {error!r}") from error

    async def _register(self, served: Served) -> str:
        """Returns when it runs, in words."""
        deployment = await asyncio.to_thread(served.deployment, self._store)
        when = _when(served, deployment)
        self._registered[await self._runner.aadd_deployment(deployment)] = f"{served.name}: {when}"
        return when

    async def _catch_up(self, served: Served) -> None:
        try:
            await catch_up(served, self._store, self._terminal.warn)
            print(printable(f"{served.name}: {await self._register(served)}"), flush=True)
            del self.behind[served.name]
            self._note_served()
        except Exception as error:
            self._terminal.warn(f"{served.name} is not being served. Start `serve` again. {error}")

    def _note_served(self) -> None:
        self._noted_at = time.monotonic()
        for served in self._pipelines:
            if served.file.schedule and served.name not in self.behind:
                note_served(self._store, served.name, datetime.now(UTC))

    def _withdraw_all(self) -> None:
        with get_client(sync_client=True) as client:
            for deployment_id in self._registered:
                with contextlib.suppress(ObjectNotFound):
                    withdraw(client, client.read_deployment(deployment_id))

    def _announce(self, login: str) -> None:
        self._terminal.clear()
        address = self._server.api_url.rstrip("/").removesuffix("/api")
        if not self._server.in_store:
            address = get_current_settings().ui_url or self._server.name.removesuffix("/api")
        print(f"Serving at {address} (Ctrl-C stops)")
        behind = [f"{name}: catching up first" for name in self.behind]
        for line in filter(None, [login, *self._registered.values(), *behind]):
            print(printable(f"  {line}"))
        print(end="", flush=True)

    def _settle_crashes(self) -> None:
        with contextlib.suppress(KenflowError, OSError):
            settle_crashes(self._store, self._terminal)
            tell_prefect(self._store, self._server)

    def _note_pauses(self) -> None:
        """Tells the store what a user has paused, so that those times do not count as missed."""
        ours = DeploymentFilter.model_validate({"id": {"any_": [*self._registered]}})
        with contextlib.suppress(Exception):
            for own in self._client.read_deployments(deployment_filter=ours):
                is_active = not own.paused and all(schedule.active for schedule in own.schedules)
                note_pause(self._store, own.name, not is_active)

    async def _follow_edits(self) -> None:
        """Each run reads the file afresh. Only the schedule and the form need this."""
        for position, served in enumerate(self._pipelines):
            if served.name in self.behind:
                continue
            complaint = ""
            try:
                edited = Served.read(served.path, whole=False)
                if edited.name != served.name:
                    complaint = (
                        f"{served.path}: Prefect keeps the name {served.name} until a restart."
                    )
                edited = edited._replace(name=served.name)
                if edited.registered != served.registered:
                    when = await self._register(edited)
                    self._pipelines[position] = edited
                    print(printable(f"{edited.name} was edited: {when}"), flush=True)
            except Exception as error:
                complaint = f"{error}\nThe schedule of {served.name} stays as it was."
            if complaint and complaint != self._complaints.get(served.name):
                self._terminal.warn(complaint)
            self._complaints[served.name] = complaint
