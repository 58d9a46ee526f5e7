"""Points Prefect's client at a server. Call `prepare_for_import` before importing this."""

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import httpx
from prefect import get_client
from prefect.settings import (
    PREFECT_API_AUTH_STRING,
    PREFECT_API_KEY,
    PREFECT_API_URL,
    get_current_settings,
    temporary_settings,
)

from ...schemas.errors import KenflowError
from ...stages.store.layout import Store
from ..runner.crash_notes import Server, served_server

_Item = TypeVar("_Item")


def configured_server(store: Store) -> Server | None:
    """The one in PREFECT_API_URL, or in the user's Prefect profile."""
    api = get_current_settings().api
    if not api.url:
        return None
    credentials, key = (
        secret.get_secret_value() if secret else None for secret in (api.auth_string, api.key)
    )
    served = served_server(store)
    if served and served.api_url == api.url.rstrip("/").replace("//localhost:", "//127.0.0.1:"):
        return served
    return Server(api.url, credentials, key)


def every_page(read: Callable[..., list[_Item]], **filters: Any) -> list[_Item]:
    """A server gives one page at a time, of a length that is its own choice."""
    found: list[_Item] = []
    while page := read(offset=len(found), **filters):
        found += page
    return found


def is_reachable() -> bool:
    """At once, where Prefect's client would go on trying."""
    try:
        httpx.get(f"{get_current_settings().api.url}/health", timeout=5)
    except httpx.ConnectError as error:
        return "refused" not in str(error).lower()  # a certificate that only Prefect's client knows
    except httpx.HTTPError:
        pass
    return True


def require_answer(server: Server, cure: str) -> None:
    with using(server), get_client(sync_client=True) as client:
        try:
            failure = client.api_healthcheck()
            if not failure:
                client.read_flows(limit=1)  # the health check wants no password
        except Exception as error:
            failure = error
    if failure:
        reason = str(failure).partition("\n")[0]
        raise KenflowError(
            f"The Prefect server at {server.name} does not answer ({reason}).\n{cure}"
        )


@contextlib.contextmanager
def using(server: Server) -> Iterator[None]:
    """Logs in to a server of our own. Prefect's settings already lead to any other."""
    if not server.in_store:
        yield
        return
    for name in ("NO_PROXY", "no_proxy"):
        os.environ[name] = ",".join(filter(None, [os.environ.get(name), "127.0.0.1"]))
    with temporary_settings(
        {PREFECT_API_URL: server.api_url, PREFECT_API_AUTH_STRING: server.credentials},
        restore_defaults=[PREFECT_API_KEY],
    ):
        yield
