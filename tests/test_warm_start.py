"""The tests' commands really are forks. Were they not, every test would pass, only slowly."""

import subprocess
import sys

import pytest


@pytest.fixture(scope="module")
def _variable_that_a_library_left():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SET_BY_A_LIBRARY", "1")
        yield


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere every command starts cold")
@pytest.mark.usefixtures("_variable_that_a_library_left")
def test_a_command_starts_cold_only_if_its_test_changes_the_environment(kenflow, monkeypatch):
    cold, run = [], subprocess.run
    monkeypatch.setattr(
        subprocess, "run", lambda *a, **options: cold.append(a) or run(*a, **options)
    )
    kenflow("--version")
    assert not cold
    kenflow("--version", TZ="Pacific/Chatham")
    assert cold
