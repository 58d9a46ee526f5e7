"""Defines the errors that a user can act on. Each says where, what, and what to do."""

import difflib
from collections.abc import Iterable

Setting = tuple[str | int, ...]


class KenflowError(Exception):
    """The run failed."""

    exit_status = 1


class InputError(KenflowError):
    """A file, a setting or an argument is wrong.

    `setting` is the path to the culprit within a stage's settings, for when the message itself
    names no place. Whoever knows the pipeline file turns it into a line.
    """

    exit_status = 2

    def __init__(self, message: str, setting: Setting | None = None) -> None:
        super().__init__(message)
        self.setting = setting


class AuditError(KenflowError):
    exit_status = 3


class StoppedError(KenflowError):
    exit_status = 4


class OutOfMemoryError(KenflowError):
    """A limit too, but nobody chose it: the run has failed, and was not cancelled."""

    exit_status = 4


class TraceError(KenflowError, ValueError):
    """A trace record is impossible, or is not what it should be."""


def suggest(name: str, known: Iterable[str], what: str) -> str:
    """A sentence that helps with a misspelt name; `what` names the known ones, in the plural."""
    names = list(dict.fromkeys(known))
    by_lower_case = {known_name.lower(): known_name for known_name in names}
    if close := difflib.get_close_matches(name.lower(), by_lower_case, n=1):
        return f"Did you mean `{by_lower_case[close[0]]}`?"
    if not names:
        return f"There are no {what}."
    listed = ", ".join(f"`{known_name}`" for known_name in names[:20])
    return f"The {what} are {listed}{', and more' if len(names) > 20 else ''}."
