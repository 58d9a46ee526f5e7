"""Gives a folder for drafts to work that has no store."""

import atexit
import os
from pathlib import Path

_folders: dict[int, Path] = {}
"""By process, since a fork must leave its parent's alone."""


def temporary_scratch() -> Path:
    """Returns a folder that lasts as long as this process, since tables may be left in it."""
    import tempfile

    if (process := os.getpid()) not in _folders:
        made = Path(tempfile.mkdtemp(prefix="kenflow-"))
        if _folders.setdefault(process, made) != made:  # another thread was quicker
            made.rmdir()
    return _folders[process]


@atexit.register
def remove_temporary_scratch() -> None:
    if folder := _folders.pop(os.getpid(), None):
        import shutil

        shutil.rmtree(folder, ignore_errors=True)
