"""Lets runs, readers and compaction share a store, through locks on files. The system frees those
when a process ends, however it ends, so a free lock also shows that a run is dead."""

import contextlib
import fcntl
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from .layout import RUN_ID, Store

POLL_SECONDS = 0.02
# The longest that new readers wait behind a compaction that is itself waiting for a slow one.
GATE_SECONDS = 3


class BusyError(Exception):
    pass


def give_up() -> None:
    raise BusyError


def _let_go_in_a_fork() -> None:
    """A user's stage may fork, and an orphan of that must not keep a dead run alive."""
    nothing = os.open(os.devnull, os.O_RDONLY)
    for descriptor in _open_descriptors:
        os.dup2(nothing, descriptor, inheritable=False)
    os.close(nothing)


_open_descriptors: set[int] = set()
os.register_at_fork(after_in_child=_let_go_in_a_fork)


def _open(path: Path, flags: int) -> int:
    _open_descriptors.add(descriptor := os.open(path, flags, 0o666))
    return descriptor


def close(descriptor: int) -> None:
    _open_descriptors.discard(descriptor)
    os.close(descriptor)


@contextlib.contextmanager
def _opened(store: Store, name: str, to_read: bool = False) -> Iterator[int]:
    path = store.root / "locks" / name
    with store.writing(path):
        try:
            path.parent.mkdir(exist_ok=True)
            descriptor = _open(path, os.O_RDWR | os.O_CREAT)
        except OSError:
            # For a user who may not write. If no lock file exists, no writer has been here.
            if not (to_read or path.exists()):
                raise
            descriptor = _open(path if path.exists() else store.root, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        close(descriptor)


def _took(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextlib.contextmanager
def alone(store: Store, name: str, waiting: Callable[[], None] = lambda: None) -> Iterator[None]:
    """One holder at a time. `waiting` is called until it is our turn, and may raise."""
    with _opened(store, name) as descriptor:
        while not _took(descriptor, fcntl.LOCK_EX):
            waiting()
            time.sleep(POLL_SECONDS)
        yield


@contextlib.contextmanager
def steady(store: Store) -> Iterator[None]:
    """No finished run's file moves or vanishes meanwhile. Any number may hold this."""
    with _opened(store, "files", to_read=True) as files:
        with _opened(store, "gate", to_read=True) as gate:
            fcntl.flock(gate, fcntl.LOCK_SH)
            fcntl.flock(files, fcntl.LOCK_SH)
        yield


@contextlib.contextmanager
def rearranging(store: Store, waiting: Callable[[], None]) -> Iterator[None]:
    """Shuts out `steady`. The gate keeps a stream of readers from starving this."""
    with _opened(store, "files") as files:
        while not _drained(store, files):
            waiting()
            time.sleep(10 * POLL_SECONDS)
        yield


def _drained(store: Store, files: int) -> bool:
    with _opened(store, "gate") as gate:
        fcntl.flock(gate, fcntl.LOCK_EX)
        deadline = time.monotonic() + GATE_SECONDS
        while not (took := _took(files, fcntl.LOCK_EX)) and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
        return took


def claim(path: Path) -> int:
    """Makes a file that is held until the returned descriptor is given to `close`."""
    path.parent.mkdir(exist_ok=True)
    while True:
        descriptor = _open(path, os.O_RDWR | os.O_CREAT)
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        # Between those two steps it looked abandoned, and may have been cleared away.
        if os.fstat(descriptor).st_nlink:
            return descriptor
        close(descriptor)


@contextlib.contextmanager
def abandoned(path: Path) -> Iterator[bool]:
    """Whether a claimed file is there with no holder. It stays so meanwhile."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except FileNotFoundError:
        yield False
        return
    try:
        yield _took(descriptor, fcntl.LOCK_SH)
    finally:
        os.close(descriptor)


def dead_runs(store: Store) -> list[str]:
    """Those whose process ended without clearing up."""
    dead = []
    for run_id in filter(RUN_ID.fullmatch, store.names("live")):
        with abandoned(store.root / "live" / run_id) as is_dead:
            dead += [run_id] * is_dead
    return dead
