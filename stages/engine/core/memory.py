"""Refuses work that would not fit, before the system has to kill the process for it."""

import contextlib
import os
import resource
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Protocol

from ....schemas.errors import StoppedError
from ....schemas.settings.sizes import size_text

SHARE_OF_FREE = 0.8
# Smaller requests are added up, since looking at the process takes as long as a small join.
_LOOK_EVERY = 2**20
_CGROUPS = Path("/sys/fs/cgroup")
_OWN_CGROUPS = Path("/proc/self/cgroup")
# By controller: the files of the limit and of what is used, and the name of what can be freed.
_CGROUP_FILES = {
    "": ("memory.max", "memory.current", "inactive_file"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}
_ULIMITS = {resource.RLIMIT_AS: "VmSize:", resource.RLIMIT_DATA: "VmData:"}


class RulePlace(Protocol):
    """A rule's place in its file, as `language/places.py` defines it."""

    def message(self, text: str) -> str: ...


Culprit = RulePlace | str
"""What needs the memory: a rule, or the subject of a sentence."""


Reserve = Callable[[int], None]
"""Raises if so many more bytes would not fit."""


class MemoryLimitError(StoppedError):
    """The work would need more memory than the limit allows."""


class Memory:
    """Holds a solve to its limit, which counts what the process gains after this is made."""

    def __init__(self, limit: int | None) -> None:
        self._given = limit
        self._start = _resident()
        self._unseen = 0
        self.limit = limit or int(SHARE_OF_FREE * _free())

    def left(self) -> int:
        return self.limit - max(0, _resident() - self._start)

    def reserve(self, size: int, place: Culprit) -> None:
        self._unseen += size
        if self._unseen >= min(_LOOK_EVERY, self.limit):
            self._unseen = 0
            if size > self.left():
                raise self.refusal(place, "needs more")

    def reserving(self, place: Culprit) -> Reserve:
        return lambda size: self.reserve(size, place)

    @contextlib.contextmanager
    def blaming(self, place: Culprit) -> Iterator[None]:
        """Turns a failed allocation into a refusal that names the place."""
        try:
            yield
        except MemoryError:
            raise self.refusal(place, "found less memory free") from None

    def refusal(self, place: Culprit, fault: str) -> MemoryLimitError:
        whose = "" if self._given else ", which is most of what was free"
        text = (
            f"{fault} than the memory limit of {size_text(self.limit)}{whose}.\n"
            "Narrow it, count in place of listing, or allow more with --memory-limit "
            "(in a pipeline, `memory_limit`)."
        )
        if isinstance(place, str):
            return MemoryLimitError(f"{place} {text}")
        return MemoryLimitError(place.message(f"this rule {text}"))


def _resident() -> int:
    try:
        with open("/proc/self/statm") as file:
            _, resident, in_files, *_ = map(int, file.read().split())
        return (resident - in_files) * resource.getpagesize()
    except OSError:
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return peak if sys.platform == "darwin" else peak * 1024


def _free() -> int:
    """The least of what the machine, a container or a service, and `ulimit -v` or `-d` leave."""
    amounts = [os.sysconf("SC_PHYS_PAGES") * resource.getpagesize()]
    with contextlib.suppress(OSError, KeyError):
        amounts.append(1024 * _numbers(Path("/proc/meminfo"))["MemAvailable:"])
    for folder, (limit, used, cached) in _cgroups():
        with contextlib.suppress(OSError, ValueError, KeyError):
            room = int((folder / limit).read_text()) - int((folder / used).read_text())
            amounts.append(room + _numbers(folder / "memory.stat")[cached])
    for kind, used in _ULIMITS.items():
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            with contextlib.suppress(OSError, KeyError):
                amounts.append(limit - 1024 * _numbers(Path("/proc/self/status"))[used])
    return max(min(amounts), 2**24)


def _cgroups() -> Iterator[tuple[Path, tuple[str, str, str]]]:
    """Yields this process's control group and those above it, as systemd and Slurm nest them."""
    own: dict[str, str] = {}
    with contextlib.suppress(OSError, ValueError):
        own = dict(line.split(":", 2)[1:] for line in _OWN_CGROUPS.read_text().splitlines())
    for controller, files in _CGROUP_FILES.items():
        group = Path(own.get(controller, "").lstrip("/"))
        for folder in (group, *group.parents):
            yield _CGROUPS / controller / folder, files


def _numbers(path: Path) -> dict[str, int]:
    lines = (line.split() for line in path.read_text().splitlines())
    return {words[0]: int(words[1]) for words in lines if len(words) > 1 and words[1].isdigit()}
