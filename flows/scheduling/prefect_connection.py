"""Points Prefect's client at a server. Call `prepare_for_import` before importing this."""

import contextlib
import os
from collections.abc import Iterator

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


def configured_server(store: Store) -> Server | None:
    """The one in PREFECT_API_URL, or in the user's Prefect profile."""
    api = get_current_settings().api
    if not api.url:
        return None
    credentials, key = (
        secret.get_secret_value() if secret else None for secret in (api.auth_string, api.key)
    )
    served = served_server(store)
    return Server(api.url, credentials, key, in_store=bool(served and served.api_url == api.url))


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
    with get_client(sync_client=True) as client:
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
    """For a server of our own."""
    for name in ("NO_PROXY", "no_proxy"):
        os.environ[name] = ",".join(filter(None, [os.environ.get(name), "127.0.0.1"]))
    with temporary_settings(
        {PREFECT_API_URL: server.api_url, PREFECT_API_AUTH_STRING: server.credentials},
        restore_defaults=[PREFECT_API_KEY],
    ):
        yield
