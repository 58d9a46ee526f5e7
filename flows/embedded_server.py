"""A Prefect server that lives as long as one run, with its database in the store."""

import contextlib
import fcntl
import os
import secrets
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ..schemas.errors import KenflowError
from ..stages.context import Reporter
from .prefect_environment import NO_USAGE_REPORTS

STARTUP_SECONDS = 300
SHUTDOWN_SECONDS = 10


@dataclass(frozen=True)
class Server:
    api_url: str
    credentials: str


@contextlib.contextmanager
def embedded_server(home: Path, reporter: Reporter) -> Iterator[Server]:
    home.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as running:
        # Two servers must not create one database at the same moment.
        with (
            (home / "startup.lock").open("w") as lock,
            (home / "server.log").open("a") as log,
            socket.create_server(("127.0.0.1", 0)) as listener,
        ):
            fcntl.flock(lock, fcntl.LOCK_EX)
            origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
            server = Server(f"{origin}/api", f"kenflow:{secrets.token_hex(16)}")
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(listener.fileno())],
                env=_environment(home, origin, server),
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                pass_fds=[listener.fileno()],
                start_new_session=True,  # it must outlive a Ctrl-C, to hear how the run ended
            )
            running.callback(_stop, process)
            _wait_until_healthy(server, process, Path(log.name), reporter)
        yield server


def _environment(home: Path, origin: str, server: Server) -> dict[str, str]:
    inherited = {name: text for name, text in os.environ.items() if not name.startswith("PREFECT_")}
    return (
        inherited
        | NO_USAGE_REPORTS
        | {
            "PREFECT_HOME": str(home.resolve()),
            "PREFECT_SERVER_API_AUTH_STRING": server.credentials,
            "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": origin,
            "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
            "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "1",
        }
    )


def _wait_until_healthy(
    server: Server, process: "subprocess.Popen[bytes]", log: Path, reporter: Reporter
) -> None:
    import httpx

    with httpx.Client(trust_env=False, timeout=1) as client:
        for _ in range(STARTUP_SECONDS):
            reporter.progress("starting an embedded Prefect server (--local needs none)")
            with contextlib.suppress(httpx.TimeoutException):
                if client.get(f"{server.api_url}/health").is_success:
                    return
            if process.poll() is not None:
                break
    raise KenflowError(f"The embedded Prefect server did not start. See {log}, or use --local.")


def _stop(process: "subprocess.Popen[bytes]") -> None:
    try:
        process.communicate(timeout=SHUTDOWN_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


def _serve(descriptor: int) -> None:
    import uvicorn
    from prefect.server.api.server import create_app

    app = create_app(ephemeral=True, final=True)
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=2))

    def stop_with_parent() -> None:
        # The pipe closes however the parent ends, so not even `kill -9` leaves a server behind.
        while os.read(0, 1):
            pass
        server.should_exit = True

    threading.Thread(target=stop_with_parent, daemon=True).start()
    server.run([socket.socket(fileno=descriptor)])
    os._exit(0)


if __name__ == "__main__":
    _serve(int(sys.argv[1]))
