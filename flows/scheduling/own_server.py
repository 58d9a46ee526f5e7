"""Starts a Prefect server with its database in the store, for one run or for `serve`."""

import contextlib
import json
import os
import secrets
import socket
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from ...schemas.errors import InputError, KenflowError
from ...stages.store import locks
from ...stages.store.layout import Store
from ..runner.crash_notes import SERVED_FILE, Server
from . import server_process
from .prefect_environment import NO_USAGE_REPORTS

STARTUP_SECONDS = 300
PASSWORD_FILE = "prefect/password"
FLUSH_SECONDS = 1
"""How long the server holds task runs before it writes them."""

Process = subprocess.Popen[bytes]


@contextlib.contextmanager
def embedded_server(store: Store) -> Iterator[Server]:
    """Has no UI and no scheduler, and wants a password that only this run has."""
    with _running(store, 0, _new_password(), False) as (server, _):
        yield server


@contextlib.contextmanager
def full_server(store: Store, port: int, credentials: str) -> Iterator[tuple[Server, Process]]:
    """Its owner's other commands on this store find it for as long as it runs."""

    def refuse() -> None:
        raise InputError(
            f"`kenflow serve` is running on {store.root} already. "
            "Stop it, and serve all the pipelines with one command."
        )

    with (
        locks.alone(store, "serve", refuse),
        _running(store, port, credentials, True) as (server, process),
    ):
        path = store.root / SERVED_FILE
        port = int(server.api_url.rpartition(":")[2].removesuffix("/api"))
        served = {"machine": os.uname().nodename, "port": port, "credentials": credentials}
        with store.writing(path):
            claim = locks.claim(path)
            path.chmod(0o600)
            path.write_text(json.dumps(served))
        try:
            yield server, process
        finally:
            path.unlink(missing_ok=True)
            locks.close(claim)


def kept_password(store: Store) -> str:
    """Returns the store's own password. One that other users could have read is replaced."""
    _private_home(store)
    path = store.root / PASSWORD_FILE
    with store.writing(path), locks.alone(store, "password"):
        with contextlib.suppress(FileNotFoundError):
            found = path.stat()
            is_private = found.st_uid == os.geteuid() and not found.st_mode & 0o077
            if is_private and (password := path.read_text().strip()):
                return password
            path.unlink()
        path.touch(0o600)
        path.write_text(f"{(password := _new_password())}\n")
    return password


def _new_password() -> str:
    return f"kenflow:{secrets.token_hex(16)}"


def _private_home(store: Store) -> Path:
    """Makes the server's folder. Whoever can write its database can make a runner execute code."""
    home = store.root / "prefect"
    with store.writing(home):
        home.mkdir(0o700, exist_ok=True)
        if home.stat().st_uid != os.geteuid() and os.geteuid() != 0:
            raise InputError(f"{home} is another user's. Use --local, or another --store.")
        home.chmod(0o700)
    return home


@contextlib.contextmanager
def _running(
    store: Store, port: int, credentials: str, full: bool
) -> Iterator[tuple[Server, Process]]:
    home = _private_home(store)
    with store.writing(home):
        (home / "server.log").touch()
    with contextlib.ExitStack() as running:
        # Two servers must not create one database at the same moment.
        with (
            locks.alone(store, "server-start"),
            (home / "server.log").open("a") as log,
            _listening(port) as listener,
        ):
            origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
            server = Server(f"{origin}/api", credentials, in_store=True)
            arguments = str(listener.fileno()), str(int(full)), str(store.root.absolute())
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", server_process.__name__, *arguments],
                env=_environment(home, origin, credentials),
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                pass_fds=[listener.fileno()],
                start_new_session=True,  # it must outlive a Ctrl-C, to hear how the runs ended
            )
            running.callback(_stop, process)
            listener.close()
            _wait_until_healthy(server, process, Path(log.name))
        yield server, process


def _listening(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise InputError(
            f"Port {port} cannot be used: {os.strerror(error.errno or 0)}. Give another --port; "
            "or, to use a Prefect server that runs there, set PREFECT_API_URL."
        ) from None


def _environment(home: Path, origin: str, credentials: str) -> dict[str, str]:
    """Holds all of the server's settings. Prefect takes their names in either case."""
    inherited = {
        name: text for name, text in os.environ.items() if not name.upper().startswith("PREFECT_")
    }
    return (
        inherited
        | NO_USAGE_REPORTS
        | {
            "PREFECT_HOME": str(home.resolve()),
            # Or it would look for these two in its home, and a store may come from anywhere.
            "PREFECT_PROFILES_PATH": os.devnull,
            "PREFECT_LOGGING_CONFIG_PATH": f"{os.devnull}/none",
            "PREFECT_SERVER_API_AUTH_STRING": credentials,
            "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": origin,
            "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
            "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": str(FLUSH_SECONDS),
            # Relative, so that the UI also works as `localhost`, and through a tunnel.
            "PREFECT_SERVER_UI_API_URL": "/api",
            # Prefect would unpack its UI into its own package, which may be read-only.
            "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(home.resolve() / "ui"),
        }
    )


def _wait_until_healthy(server: Server, process: Process, log: Path) -> None:
    import httpx

    with httpx.Client(trust_env=False, timeout=1) as client:
        for _ in range(STARTUP_SECONDS):
            with contextlib.suppress(httpx.TransportError):
                if client.get(f"{server.api_url}/health").is_success:
                    return
            if process.poll() is not None:
                break
    raise KenflowError(f"The Prefect server did not start. See {log}.")


def _stop(process: Process) -> None:
    try:
        process.communicate(timeout=server_process.SHUTDOWN_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
