"""Starts `kenflow serve` for the tests of a file to share, and asks its Prefect server things."""

import contextlib
import os
import shutil
import sqlite3
import subprocess
from importlib import metadata
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import httpx

from .operating import SERVER_PAUSE, api_client, eventually, started


@contextlib.contextmanager
def migrated_database(cache, store):
    """Spares the server that the block starts Prefect's migrations, once another has made them."""
    kept = cache.mkdir("prefect") / f"{metadata.version('prefect')}.db"
    database = Path(store, "prefect/prefect.db")
    is_new = not database.exists()
    if is_new and kept.exists():
        database.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(kept, database)
    yield
    if is_new and not kept.exists():
        with contextlib.closing(sqlite3.connect(database)) as connection:
            if connection.execute("select count(*) from flow").fetchone() == (0,):
                connection.execute("vacuum into ?", [draft := f"{kept}.{os.getpid()}"])
                os.replace(draft, kept)


class Served(NamedTuple):
    """A `kenflow serve` that is running in `folder`. What it prints is in `serve.log` there."""

    process: subprocess.Popen
    address: str
    api: httpx.Client
    folder: Path
    password: str

    def deployment(self, name):
        return self.api.get(f"/deployments/name/{name}/{name}").json()

    def trigger(self, deployment, name=None, **parameters):
        """Returns the new flow run's id."""
        path = f"/deployments/{self.deployment(deployment)['id']}/create_flow_run"
        order = {"parameters": parameters} | ({"name": name} if name else {})
        return self.api.post(path, json=order).raise_for_status().json()["id"]

    def ending(self, flow_run_id, attempt=0):
        """Waits for the final state, of at least that attempt."""

        def state():
            found = self.api.get(f"/flow_runs/{flow_run_id}").json()
            is_final = found["state_type"] in ("COMPLETED", "FAILED", "CANCELLED", "CRASHED")
            return is_final and found["run_count"] >= attempt and found["state"]

        return SimpleNamespace(**eventually(state, SERVER_PAUSE))

    def log_in(self, page):
        page.goto(f"{self.address}/v2/login?redirectTo=/variables")
        page.locator("input[type=password]").fill(self.password)
        page.keyboard.press("Enter")
        page.wait_for_url(lambda address: "/login" not in address)


@contextlib.contextmanager
def serving(python, cache, folder, *pipelines, password=None):
    """`python` is the fixture `warm_python`, and `cache` is pytest's."""
    environment = {
        k: v for k, v in os.environ.items() if not k.startswith(("PREFECT_", "KENFLOW_"))
    }
    with contextlib.ExitStack() as running:
        log = running.enter_context((folder / "serve.log").open("w"))

        def announced():
            assert process.poll() is None, Path(log.name).read_text()
            return Path(log.name).read_text().partition("Serving at ")[2].partition(" ")[0]

        with migrated_database(cache, folder / ".kenflow"):
            options = {"cwd": folder, "stdout": log, "stderr": subprocess.STDOUT}
            options["env"] = environment | {"PREFECT_HOME": str(folder / "home")}
            command = ("serve", *pipelines, "--port", 0)
            process = running.enter_context(started(*command, python=python, **options))
            address = eventually(announced)
        password = password or (folder / ".kenflow/prefect/password").read_text().strip()
        api = running.enter_context(api_client(f"{address}/api", auth=tuple(password.split(":"))))
        yield Served(process, address, api, folder, password)


def artifacts_of(api, flow_run_id):
    """By their keys."""
    own = {"artifacts": {"flow_run_id": {"any_": [flow_run_id]}}}
    return {found["key"]: found for found in api.post("/artifacts/filter", json=own).json()}


def log_of(api, flow_run_id):
    own = {"logs": {"flow_run_id": {"any_": [flow_run_id]}}, "sort": "TIMESTAMP_ASC"}
    return [line["message"] for line in api.post("/logs/filter", json=own).json()]
