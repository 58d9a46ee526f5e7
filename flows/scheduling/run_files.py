"""Serves a run's report and exported files beside the Prefect UI, to whoever has its password."""

import base64
import contextlib
import hashlib
import hmac
import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import parse_qs, quote

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response, StreamingResponse
from starlette.routing import Route

from ...schemas.errors import InputError, KenflowError
from ...stages.store.layout import RUN_ID, Store

PREFIX = "/kenflow/"
MOST_FORM_BYTES = 2**14
CHUNK_BYTES = 2**20

_PRIVATE = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
# A sandbox gives the page an origin of its own, so it reaches neither the API nor the password.
_SANDBOX = {"Content-Security-Policy": "sandbox allow-scripts allow-modals"}
_NO_FRAMES = {"Content-Security-Policy": "frame-ancestors 'none'"}

# A link carries no password, so this page posts the one that the UI keeps, or else asks for it.
# A cookie would not do: browsers send it to every port of 127.0.0.1, and so to other users.
_GATE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><title>kenflow</title>
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<body style="font: 16px/1.5 system-ui; margin: 2em auto; padding: 0 1em; max-width: 30em">
<form method="post">
  <p>{problem}
  <p><label>The Prefect UI's password <input type="password" name="password" required></label>
  <button>Open</button>
</form>
<p id="sent" hidden>It is on its way. A file goes to your downloads.
<p><a href="/v2/runs" onclick="if (document.referrer) return history.back(), false">Back</a>
<script>
  const form = document.forms[0], kept = localStorage.getItem("prefect-password");
  if (kept && {may_post}) {{
    form.password.value = atob(kept);
    form.submit();
    form.reset();
    form.hidden = true;
    document.getElementById("sent").hidden = false;
  }}
</script>
"""


def report_link(run_id: str) -> str:
    return f"{PREFIX}{run_id}/report"


def export_link(run_id: str, digest: str, path: Path) -> str:
    return f"{PREFIX}{run_id}/exports/{digest}/{quote(path.name, safe='')}"


def with_run_files(prefect: Any, store: Store, password: str) -> Any:
    """Returns an application that answers under `PREFIX`, and leaves the rest to Prefect's."""

    async def answer(request: Request) -> Response:
        if not hmac.compare_digest(await _password_in(request), password.encode()):
            is_first = request.method != "POST"
            problem = "" if is_first else "That is not the password."
            gate = _GATE.format(problem=problem, may_post=str(is_first).lower())
            return HTMLResponse(gate, 401, _PRIVATE | _NO_FRAMES)
        try:
            response = await run_in_threadpool(_from_the_store, store, **request.path_params)
        except KenflowError as error:
            response = PlainTextResponse(str(error), 404 if isinstance(error, InputError) else 500)
        response.headers.update(_PRIVATE | _SANDBOX)
        return response

    paths = ("{run_id}/report", "{run_id}/exports/{digest}/{name}")
    ours = Starlette(routes=[Route(PREFIX + p, answer, methods=["GET", "POST"]) for p in paths])

    async def either(scope: Any, receive: Any, send: Any) -> None:
        await (ours if scope.get("path", "").startswith(PREFIX) else prefect)(scope, receive, send)

    return either


async def _password_in(request: Request) -> bytes:
    """Returns the password from the form, or from the header that Prefect's API takes."""
    if header := request.headers.get("authorization"):
        with contextlib.suppress(ValueError):
            return base64.b64decode(header.removeprefix("Basic "))
    form = b""
    async for part in request.stream():
        if len(form := form + part) > MOST_FORM_BYTES:
            return b""
    return parse_qs(form.decode("latin-1")).get("password", [""])[0].encode()


def _from_the_store(store: Store, run_id: str, digest: str = "", name: str = "") -> Response:
    """No part of the address becomes a path: it only chooses among what the run recorded."""
    from ...stages.store.solves import read_run

    if not RUN_ID.fullmatch(run_id):
        raise InputError("This is not the id of a run. See `kenflow runs`.")
    run = read_run(store, run_id)
    if not digest:
        from ..report.page import report_page

        return HTMLResponse(report_page(store, run_id).encode(errors="replace"))
    recorded = run.row.get("export_digests") or {}
    paths = [Path(path) for path in recorded if (recorded[path], Path(path).name) == (digest, name)]
    if not paths:
        raise InputError(f"Run {run_id} exported no such file.")
    for path in paths:
        if file := _opened_if_unchanged(path, digest):
            headers = {
                "Content-Disposition": f"attachment; filename*=UTF-8''{quote(name, safe='')}",
                "Content-Length": str(os.fstat(file.fileno()).st_size),
            }
            return StreamingResponse(_chunks(file), 200, headers, "application/octet-stream")
    return PlainTextResponse(
        f"{paths[0]} is no longer what run {run_id} exported: it was replaced, edited or removed.\n"
        "A later run's artifacts lead to the later file. This run's report still has its rows.",
        410,
    )


def _opened_if_unchanged(path: Path, digest: str) -> BinaryIO | None:
    """Checks the open file, so that nothing can take its place before it is sent."""
    with contextlib.suppress(OSError), contextlib.ExitStack() as closing:
        # To open a pipe would otherwise wait for a writer.
        file = closing.enter_context(open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb"))
        is_file = stat.S_ISREG(os.fstat(file.fileno()).st_mode)
        if is_file and hashlib.file_digest(file, "sha256").hexdigest() == digest:
            file.seek(0)
            closing.pop_all()
            return file
    return None


def _chunks(file: BinaryIO) -> Iterator[bytes]:
    with file:
        while chunk := file.read(CHUNK_BYTES):
            yield chunk
