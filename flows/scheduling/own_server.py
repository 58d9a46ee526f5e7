"""Starts a Prefect server with its database in the store, for one run or for `serve`.

The server is this module, run as a child process that ends when its parent does.
"""

import contextlib
import gc
import json
import os
import secrets
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from ...schemas.errors import InputError, KenflowError
from ...stages.base.context import Reporter
from ...stages.store import locks
from ...stages.store.layout import Store
from ..runner.crash_notes import SERVED_FILE, Server
from .prefect_environment import NO_USAGE_REPORTS

STARTUP_SECONDS = 300
SHUTDOWN_SECONDS = 10
FLUSH_SECONDS = 1
"""How long the server holds task runs before it writes them."""

Process = subprocess.Popen[bytes]


@contextlib.contextmanager
def embedded_server(store: Store, reporter: Reporter) -> Iterator[Server]:
    """Has no UI and no scheduler, and wants a password that only this run has."""
    credentials = f"kenflow:{secrets.token_hex(16)}"
    waiting = "starting an embedded Prefect server (--local needs none)"
    with _running(store, 0, credentials, False, lambda: reporter.progress(waiting)) as (server, _):
        yield server


@contextlib.contextmanager
def full_server(store: Store, port: int, reporter: Reporter) -> Iterator[tuple[Server, Process]]:
    """Other commands on this store find it for as long as it runs."""

    def refuse() -> None:
        raise InputError(
            f"`kenflow serve` is running on {store.root} already. "
            "Stop it, and serve all the pipelines with one command."
        )

    credentials = os.environ.get("PREFECT_SERVER_API_AUTH_STRING") or None
    with (
        locks.alone(store, "serve", refuse),
        _running(
            store, port, credentials, True, lambda: reporter.progress("starting the Prefect server")
        ) as (server, process),
    ):
        path = store.root / SERVED_FILE
        port = int(server.api_url.rpartition(":")[2].removesuffix("/api"))
        served = {"machine": os.uname().nodename, "port": port, "credentials": credentials}
        with store.writing(path):
            claim = locks.claim(path)
            path.chmod(0o600 if credentials else 0o644)
            path.write_text(json.dumps(served))
        try:
            yield server, process
        finally:
            path.unlink(missing_ok=True)
            locks.close(claim)


@contextlib.contextmanager
def _running(
    store: Store, port: int, credentials: str | None, full: bool, waiting: Callable[[], None]
) -> Iterator[tuple[Server, Process]]:
    home = store.root / "prefect"
    with store.writing(home):
        home.mkdir(exist_ok=True)
        (home / "server.log").touch()
    with contextlib.ExitStack() as running:
        # Two servers must not create one database at the same moment.
        with (
            locks.alone(store, "server-start", waiting),
            (home / "server.log").open("a") as log,
            _listening(port) as listener,
        ):
            origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
            server = Server(f"{origin}/api", credentials, in_store=True)
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(listener.fileno()), str(int(full))],
                env=_environment(home, origin, credentials),
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                pass_fds=[listener.fileno()],
                start_new_session=True,  # it must outlive a Ctrl-C, to hear how the runs ended
            )
            running.callback(_stop, process)
            listener.close()
            _wait_until_healthy(server, process, Path(log.name), waiting)
        yield server, process


def _listening(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise InputError(
            f"Port {port} cannot be used: {os.strerror(error.errno or 0)}. Give another --port; "
            "or, to use a Prefect server that runs there, set PREFECT_API_URL."
        ) from None


def _environment(home: Path, origin: str, credentials: str | None) -> dict[str, str]:
    inherited = {name: text for name, text in os.environ.items() if not name.startswith("PREFECT_")}
    return (
        inherited
        | NO_USAGE_REPORTS
        | ({"PREFECT_SERVER_API_AUTH_STRING": credentials} if credentials else {})
        | {
            "PREFECT_HOME": str(home.resolve()),
            "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": origin,
            "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
            "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": str(FLUSH_SECONDS),
            # Relative, so that the UI also works as `localhost`, and through a tunnel.
            "PREFECT_SERVER_UI_API_URL": "/api",
            # Prefect would unpack its UI into its own package, which may be read-only.
            "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(home.resolve() / "ui"),
        }
    )


def _wait_until_healthy(
    server: Server, process: Process, log: Path, waiting: Callable[[], None]
) -> None:
    import httpx

    with httpx.Client(trust_env=False, timeout=1) as client:
        for _ in range(STARTUP_SECONDS):
            waiting()
            with contextlib.suppress(httpx.TransportError):
                if client.get(f"{server.api_url}/health").is_success:
                    return
            if process.poll() is not None:
                break
    raise KenflowError(f"The Prefect server did not start. See {log}.")


def _stop(process: Process) -> None:
    try:
        process.communicate(timeout=SHUTDOWN_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


def _for_this_machine_only(app: Any) -> Any:
    """Whoever reaches the API can make a runner execute code, and that includes any web page.

    CORS hides only the answers. So refuse other pages' requests, and names pointed here.
    """
    from starlette.responses import PlainTextResponse

    async def guarded(scope: Any, receive: Any, send: Any) -> None:
        headers = dict(scope.get("headers", ()))
        host = headers.get(b"host", b"")
        is_local = host.partition(b":")[0] in (b"127.0.0.1", b"localhost")
        if scope["type"] == "lifespan" or (
            is_local and headers.get(b"origin") in (None, b"http://" + host)
        ):
            await app(scope, receive, send)
        elif scope["type"] == "http":
            await PlainTextResponse("Open this server as 127.0.0.1.", 403)(scope, receive, send)
        else:
            await send({"type": "websocket.close"})

    return guarded


def _serve(descriptor: int, full: bool) -> None:
    # Start-up makes a great many objects that stay, and collecting among them is a fifth of it.
    gc.set_threshold(100_000)
    import uvicorn
    from prefect.server.api.server import create_app

    app = _for_this_machine_only(create_app(ephemeral=not full, final=True))
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=2))

    def stop_with_parent() -> None:
        # The pipe closes however the parent ends, so not even `kill -9` leaves a server behind.
        while os.read(0, 1):
            pass
        server.should_exit = True
        threading.Timer(SHUTDOWN_SECONDS, os._exit, [0]).start()

    threading.Thread(target=stop_with_parent, daemon=True).start()
    server.run([socket.socket(fileno=descriptor)])
    os._exit(0)


if __name__ == "__main__":
    _serve(int(sys.argv[1]), sys.argv[2] == "1")
