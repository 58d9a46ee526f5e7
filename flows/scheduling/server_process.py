"""Is the process of a Prefect server of our own, which ends when its parent does."""

import asyncio
import gc
import itertools
import os
import random
import socket
import sys
import threading
import time
from pathlib import Path
from typing import Any

SHUTDOWN_SECONDS = 10
BUSY_SECONDS = 30
"""How long a request that finds the database locked is tried again."""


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


def trying_again_when_busy(app: Any) -> Any:
    """Repeats a request that Prefect answers with 503, as its client does and its UI does not.

    SQLite refuses at once a transaction that reads and then writes, if another wrote in between.
    """

    async def patient(scope: Any, receive: Any, send: Any) -> None:
        request: list[Any] = []
        deadline = time.monotonic() + BUSY_SECONDS
        while scope["type"] == "http" and time.monotonic() < deadline:
            if await _is_answered(app, scope, request, receive, send):
                return
            await asyncio.sleep(random.uniform(0.02, 0.3))  # so that two do not keep meeting
        await app(scope, _replaying(request, receive), send)

    return patient


def _replaying(request: list[Any], receive: Any) -> Any:
    """Gives the parts of a request that an earlier try has read, and keeps those that follow."""
    positions = itertools.count()

    async def next_part() -> Any:
        position = next(positions)
        if position < len(request):
            return request[position]
        request.append(part := await receive())
        return part

    return next_part


async def _is_answered(app: Any, scope: Any, request: list[Any], receive: Any, send: Any) -> bool:
    is_busy = False

    async def send_unless_busy(message: Any) -> None:
        nonlocal is_busy
        is_busy = is_busy or message.get("status") == 503
        if not is_busy:
            await send(message)

    try:
        await app(dict(scope), _replaying(request, receive), send_unless_busy)
    except Exception:
        if not is_busy:  # Starlette raises the database's error again after it has answered
            raise
    return not is_busy


def _serve(descriptor: int, full: bool, root: Path) -> None:
    # Prefect reads `.env`, `prefect.toml` and `pyproject.toml` in the working folder.
    os.chdir(os.path.dirname(__file__))
    # Start-up makes a great many objects that stay, and collecting among them is a fifth of it.
    gc.set_threshold(100_000)
    import prefect
    import uvicorn
    from prefect.server.api.server import create_app

    # Leave out the older UI. It reads a table's cells as Markdown, and would fetch their images.
    prefect.__ui_static_path__ = Path(os.devnull, "none")
    app = trying_again_when_busy(create_app(ephemeral=not full, final=True))
    if full:
        from ...stages.store.layout import Store
        from .run_files import with_run_files

        app = with_run_files(app, Store(root), os.environ["PREFECT_SERVER_API_AUTH_STRING"])
    app = _for_this_machine_only(app)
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
    _serve(int(sys.argv[1]), sys.argv[2] == "1", Path(sys.argv[3]))
