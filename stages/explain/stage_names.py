"""Calls what an earlier stage derives `first.rich`, in place of the names made up to join it."""

import re
from collections.abc import Mapping
from typing import Any

from ..store.solves import StoredSolve
from .wording import Reason

# A string is matched too, so that no name is found inside it.
_WORD = re.compile(r'"(?:[^"\\]|\\.)*"|(?<![\w./])[a-z]\w*(?![\w/]|\.\w)')
_AS_WRITTEN = ("file", "rule", "stage", "column")


def made_up_names(solve: StoredSolve) -> dict[str, str]:
    return {old: new for source in solve.sources() for old, new in source.file.stands_for.items()}


def in_users_names(found: Any, names: Mapping[str, str]) -> Any:
    """Respells an explanation, or any part of one."""
    if isinstance(found, str):
        return _WORD.sub(lambda word: names.get(word[0], word[0]), found)
    if isinstance(found, list):
        return [in_users_names(part, names) for part in found]
    if not isinstance(found, dict):
        return found
    found = found | {"reasons": _without_bridges(found["reasons"])} if "reasons" in found else found
    return {k: v if k in _AS_WRITTEN else in_users_names(v, names) for k, v in found.items()}


def _without_bridges(reasons: list[Reason]) -> list[Reason]:
    """A rule that only hands rows to the next stage gives way to the reasons below it."""
    kept = []
    for reason in reasons:
        is_bridge = re.fullmatch("<.*>", reason.get("file") or "")
        kept += _without_bridges(reason["reasons"]) if is_bridge else [reason]
    return kept
