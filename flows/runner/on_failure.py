"""Runs a pipeline's `on_failure` command, with the failed run's details in its environment."""

import contextlib
import os
import signal
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...stages.store.layout import Store

MOST_SECONDS = 300
# Systems limit the length of one variable, to 128 KiB on Linux.
MOST_CHARACTERS = 16_000


def run_failure_command(
    command: list[str], folder: Path, store: Store, run: Mapping[str, Any]
) -> str | None:
    """`run` is a row of `runs`, perhaps with a `failed_stage`. Returns what went wrong, if any."""
    details = {
        "RUN_ID": run["run_id"],
        "PIPELINE": run["pipeline"],
        "STATUS": run["status"],
        "FAILED_STAGE": run.get("failed_stage"),
        "ERROR": run["error"],
        "RUN_DATE": run["params"].get("run_date"),
        "FLOW_RUN_ID": run["flow_run_id"],
        "STORE": store.root.absolute(),
    }
    environment = os.environ | {
        f"KENFLOW_{name}": str(value or "").replace("\0", "")[:MOST_CHARACTERS]
        for name, value in details.items()
    }
    beside = folder.absolute() / command[0]
    try:
        process = subprocess.Popen(
            [str(beside) if beside.is_file() else command[0], *command[1:]],
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=2,  # standard output is for results
            start_new_session=True,
        )
    except (OSError, ValueError) as error:
        return f"`on_failure` could not start `{command[0]}`: {error}."
    try:
        status = process.wait(MOST_SECONDS)
    except (subprocess.TimeoutExpired, KeyboardInterrupt):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        return f"`on_failure` was stopped. It has {MOST_SECONDS} s to finish."
    return f"`on_failure` ended with status {status}." if status else None
