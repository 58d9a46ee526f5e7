"""Gives a Python caller its warnings as Python warnings, and finds its store."""

import contextlib
import os
import warnings
from collections.abc import Iterator
from pathlib import Path

from ...stages.base.context import Reporter
from ...stages.store.layout import Store
from ..terminal import Terminal, printable

StrPath = str | os.PathLike[str]

# From `reporting`, through contextlib and the public function, to its caller.
_CALLER = 4


class KenflowWarning(UserWarning):
    """Something in the rules or the data that is probably a mistake."""


class _Gathering(Terminal):
    def __init__(self) -> None:
        super().__init__()
        self.warnings: list[str] = []

    def warn(self, message: str) -> None:
        self.warnings.append(printable(message))


@contextlib.contextmanager
def reporting() -> Iterator[Reporter]:
    """Warnings wait for the end: a filter may raise one, and stages run in threads of their own."""
    reporter = _Gathering()
    try:
        yield reporter
    finally:
        reporter.clear()
        for message in reporter.warnings:
            warnings.warn(message, KenflowWarning, stacklevel=_CALLER)


def store_path(root: StrPath | None) -> Path:
    """Absolute, since the caller may change directory while the store is in use."""
    return Store.at(None if root is None else Path(root).expanduser()).root.absolute()
