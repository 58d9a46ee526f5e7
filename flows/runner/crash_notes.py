"""Tells Prefect of the runs that crashed, over plain HTTP so that no command must import it."""

import base64
import contextlib
import json
import os
import time
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import urlsplit

from ...stages.store import locks
from ...stages.store.layout import Store
from ...stages.store.recovery import CRASH

OWN_DATABASE = "store"
SERVED_FILE = "prefect/served.json"
TRIES = 3
_OPEN = ["PENDING", "RUNNING", "CANCELLING"]


class Server(NamedTuple):
    """Says where a Prefect server is, and how to log in to it."""

    api_url: str
    credentials: str | None = None
    api_key: str | None = None
    in_store: bool = False
    """Whether its database is the one in the store."""

    @property
    def name(self) -> str:
        """For the record: without a password, and the same whichever port the store's own has."""
        parts = urlsplit(self.api_url.rstrip("/"))
        address = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
        return OWN_DATABASE if self.in_store else address


def served_server(store: Store) -> Server | None:
    """The one that `kenflow serve` is running on this store, if any."""
    path = store.root / SERVED_FILE
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        with locks.abandoned(path) as is_gone:
            served = json.loads(path.read_bytes())
        if not is_gone and served["machine"] == os.uname().nodename:
            address = f"http://127.0.0.1:{int(served['port'])}/api"
            return Server(address, served["credentials"], in_store=True)
    return None


def known_servers(store: Store) -> Iterator[Server]:
    """Never an address that only a note names: a store may have come from anywhere."""
    served = served_server(store)
    if served:
        yield served
    if (address := os.environ.get("PREFECT_API_URL")) and not (
        served and served.api_url == address
    ):
        secrets = map(os.environ.get, ("PREFECT_API_AUTH_STRING", "PREFECT_API_KEY"))
        yield Server(address, *secrets)  # pyright: ignore[reportArgumentType]


def tell_prefect(store: Store, server: Server) -> None:
    """A note stays until its server has heard it."""
    for name in store.names("crashed"):
        path = store.root / "crashed" / name
        with contextlib.suppress(OSError, ValueError, KeyError):
            note = json.loads(path.read_bytes())
            if note["prefect_server"] == server.name:
                if not mark_crashed(server, note["flow_run_id"]):
                    return
                path.unlink()


def mark_crashed(server: Server, flow_run_id: str) -> bool:
    """The flow run, and the tasks that it left open. False if the server could not be told."""
    from uuid import UUID

    import httpx

    flow_run_id = str(UUID(flow_run_id))
    headers = {}
    if server.credentials:
        headers["Authorization"] = f"Basic {base64.b64encode(server.credentials.encode()).decode()}"
    elif server.api_key:
        headers["Authorization"] = f"Bearer {server.api_key}"
    crashed = {"state": {"type": "CRASHED", "name": "Crashed", "message": CRASH}, "force": True}
    own_open_tasks = {
        "flow_runs": {"id": {"any_": [flow_run_id]}},
        "task_runs": {"state": {"type": {"any_": _OPEN}}},
    }
    with httpx.Client(
        base_url=server.api_url, headers=headers, timeout=5, trust_env=not server.in_store
    ) as client:
        for _ in range(TRIES):
            try:
                found = client.get(f"/flow_runs/{flow_run_id}")
                if found.status_code == 404:
                    return True
                is_open = found.raise_for_status().json()["state_type"] in _OPEN
                tasks = client.post("/task_runs/filter", json=own_open_tasks).raise_for_status()
                paths = [f"/task_runs/{task['id']}" for task in tasks.json()]
                for path in [f"/flow_runs/{flow_run_id}"] * is_open + paths:
                    client.post(f"{path}/set_state", json=crashed).raise_for_status()
                return True
            except httpx.HTTPStatusError:  # a busy server answers 503
                time.sleep(0.3)
            except httpx.HTTPError:
                break
    return False
