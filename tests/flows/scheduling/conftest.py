"""The commands of these tests start with Prefect loaded."""

import subprocess

import pytest

from support import warm_prefect
from support.quick import too_slow_for_a_quick_run
from support.warm_start import TIMEOUT_SECONDS


@pytest.fixture(scope="session")
def warm_python():
    too_slow_for_a_quick_run()
    with warm_prefect.warm_python() as python:
        yield python


@pytest.fixture
def kenflow(kenflow, warm_python):
    kenflow.command = (warm_python, "-m", "kenflow")
    kenflow.run = lambda arguments, environment: subprocess.run(
        [*kenflow.command, *arguments],
        capture_output=True,
        text=True,
        env=environment,
        timeout=TIMEOUT_SECONDS,
    )
    return kenflow
