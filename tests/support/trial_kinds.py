"""Kinds of stage as a user would write them. Tests copy this beside a pipeline."""

import ctypes
import os
import signal
import time
from pathlib import Path

import pyarrow as pa

import kenflow


class Settings(kenflow.StageSettings):
    after: kenflow.TableName | None = None
    sign: str = ""
    """A file that gets the process's id each time that the stage begins."""
    until: str = ""
    """A file to wait for."""
    failures: int = 0


def _sign(settings):
    with open(settings.sign, "a") as file:
        print(os.getpid(), file=file)


def _hold(settings, inputs, context):
    if settings.sign:
        _sign(settings)
    while settings.until and not Path(settings.until).exists():
        context.progress("holding")
        time.sleep(0.05)
    if context.attempt <= settings.failures:
        raise RuntimeError("not <b>yet</b>")
    return pa.table({"n": [1]})


def _hang(settings, inputs, context):
    _sign(settings)
    # Native code that keeps the GIL, so no Python in this process can run again.
    ctypes.PyDLL(None).sleep(10_000)


def _ignore(settings, inputs, context):
    _sign(settings)
    time.sleep(10_000)


def _fork(settings, inputs, context):
    if not os.fork():
        _sign(settings)
    time.sleep(10_000)


def _die(settings, inputs, context):
    os.kill(os.getpid(), signal.SIGKILL)


hold = kenflow.StageKind(Settings, _hold)
always = kenflow.StageKind(Settings, _hold, reusable=False)
hang = kenflow.StageKind(Settings, _hang)
ignore = kenflow.StageKind(Settings, _ignore)
fork = kenflow.StageKind(Settings, _fork)
die = kenflow.StageKind(Settings, _die)
