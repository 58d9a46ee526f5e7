"""Notes the files of code that a process has really loaded, for a user's own kinds of stage.

Reading a kind's imports misses a helper that comes by `importlib`, `runpy` or a changed `sys.path`.
"""

import contextlib
import functools
import hashlib
import os
import sys
import sysconfig
from collections.abc import Mapping
from pathlib import Path
from typing import Any

_LIBRARY_FOLDERS = ("site-packages", "dist-packages")
_OWN_PARTS = ("flows/", "kernels/", "schemas/", "stages/", "__init__.py", "__main__.py")
_digests: dict[str, str | None] = {}
"""Each file as it was when it was loaded. None for one that is no code of the user's."""


@functools.cache
def watch_loading() -> None:
    """From now on, a file is digested as its code starts to run, so a later edit shows."""
    _note_modules()

    def hear(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "exec" and (file := getattr(arguments[0], "co_filename", None)):
            _note(file)

    sys.addaudithook(hear)


def loaded_code(folder: Path | None) -> dict[str, str]:
    """Returns a digest for each file. Those in the pipeline's folder are named from there."""
    _note_modules()
    inside = os.path.join(os.path.abspath(folder), "") if folder else ""
    return {file.removeprefix(inside): digest for file, digest in _digests.copy().items() if digest}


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


def _note(file: str) -> None:
    if not file.startswith("<"):
        file = os.path.abspath(file)
        is_installed = any(f"/{name}/" in file for name in _LIBRARY_FOLDERS)
        _digests[file] = None if is_installed or file.startswith(_not_users()) else _digest(file)


@functools.cache
def _not_users() -> tuple[str, ...]:
    paths, root = sysconfig.get_paths(), Path(__file__).parents[1]
    own = (f"{root}/{part}" for part in _OWN_PARTS)
    return f"{paths['stdlib']}/", f"{paths['scripts']}/kenflow", *own


def _digest(file: str | Path) -> str | None:
    with contextlib.suppress(OSError, ValueError):
        if os.path.isfile(file):
            return hashlib.sha256(Path(file).read_bytes()).hexdigest()
    return None
