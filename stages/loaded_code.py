"""Notes the code that a process has really loaded for a user's own stages, and what they open.

Reading a kind's imports misses a helper that comes by `importlib`, `runpy` or a changed `sys.path`.
"""

import contextlib
import functools
import hashlib
import os
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Mapping
from contextvars import ContextVar
from pathlib import Path
from typing import Any

_LIBRARY_FOLDERS = ("site-packages", "dist-packages")
_SYSTEM_FOLDERS = ("/proc/", "/sys/", "/usr/share/zoneinfo/")
_OWN_PARTS = ("flows/", "kernels/", "schemas/", "stages/", "__init__.py", "__main__.py")
_digests: dict[str, str | None] = {}
"""Each file as it was when it was loaded. None for one that is not the user's."""
_opened: ContextVar[tuple[dict[str, str | None], tuple[str, ...]]] = ContextVar("opened")
"""Where the files that this thread opens are noted, and the paths under which they are not."""


@functools.cache
def _watch_loading() -> None:
    """From now on, a file is digested as its code starts to run, so a later edit shows."""
    _note_modules()

    def hear(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "exec" and (file := getattr(arguments[0], "co_filename", None)):
            _note(file)
        elif event == "open" and (noting := _opened.get(None)):
            _note_opening(*noting, path=arguments[0], flags=arguments[2])

    sys.addaudithook(hear)


@contextlib.contextmanager
def noting_opened(
    digests: dict[str, str | None] = _digests, but: Iterable[Path] = ()
) -> Iterator[None]:
    """Digests the files that Python opens to read in this thread. By default they count as code."""
    _watch_loading()
    token = _opened.set((digests, tuple(os.path.join(os.path.abspath(own), "") for own in but)))
    try:
        yield
    finally:
        _opened.reset(token)


def _note_opening(
    digests: dict[str, str | None], but: tuple[str, ...], path: Any, flags: int
) -> None:
    if isinstance(path, int) or flags & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL):
        return
    file = os.path.abspath(os.fsdecode(path))
    if file not in digests and not f"{file}/".startswith(but) and not file.endswith(".pyc"):
        digests[file] = None  # digesting opens it too
        _note(file, digests)


def loaded_code(opened: Mapping[str, str | None], folder: Path | None) -> dict[str, str]:
    """Returns a digest for each file. Those in the pipeline's folder are named from there."""
    _note_modules()
    inside = os.path.join(os.path.abspath(folder), "") if folder else ""
    return {
        file.removeprefix(inside): digest
        for file, digest in (dict(opened) | _digests).items()
        if digest
    }


def from_both_ends(loaded: Mapping[str, str], folder: Path | None) -> dict[str, str]:
    """Names outside files from the folder too, since a copy of a project has its own `../lib`."""
    outside = filter(os.path.isabs, loaded) if folder else ()
    return {**loaded, **{os.path.relpath(file, folder): loaded[file] for file in outside}}


def edited_code(loaded: Mapping[str, str], folder: Path | None) -> list[str]:
    """Returns the files that are no longer as they were loaded."""
    start = os.path.abspath(folder or "")
    now = {file: _digest(os.path.normpath(os.path.join(start, file))) for file in loaded}
    return [file for file in loaded if now[file] != loaded[file]]


def libraries_digest() -> str:
    """Changes when any package is installed, upgraded or removed, or Python looks elsewhere."""
    digest = hashlib.sha256(sys.version.encode())
    for entry in filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep)):
        digest.update(os.fsencode(os.path.abspath(entry)))
    for folder in sorted({Path(entry) for entry in sys.path if entry.endswith(_LIBRARY_FOLDERS)}):
        for package in sorted(folder.glob("*-info")):
            digest.update(os.fsencode(f"{package.name} {_digest(package / 'RECORD')}"))
    return digest.hexdigest()


def _note_modules() -> None:
    """Finds what the hook does not hear of: earlier imports, compiled modules and zip files."""
    files = [*sys.path]
    for module in sys.modules.copy().values():
        with contextlib.suppress(AttributeError):  # a lazy module would load if it were asked
            files.append(object.__getattribute__(module, "__dict__").get("__file__"))
    for file in files:
        if isinstance(file, str) and os.path.abspath(file) not in _digests:
            _note(file)


def _note(file: str, digests: dict[str, str | None] = _digests) -> None:
    if not file.startswith("<"):
        file = os.path.abspath(file)
        is_installed = any(f"/{name}/" in file for name in _LIBRARY_FOLDERS)
        digests[file] = None if is_installed or file.startswith(_not_users()) else _digest(file)


@functools.cache
def _not_users() -> tuple[str, ...]:
    paths, root = sysconfig.get_paths(), Path(__file__).parents[1]
    own = (f"{root}/{part}" for part in _OWN_PARTS)
    return f"{paths['stdlib']}/", f"{paths['scripts']}/kenflow", *_SYSTEM_FOLDERS, *own


def _digest(file: str | Path) -> str | None:
    with contextlib.suppress(OSError, ValueError):
        if os.path.isfile(file):
            with open(file, "rb") as content:
                return hashlib.file_digest(content, "sha256").hexdigest()
    return None
