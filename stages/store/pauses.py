"""Keeps the times at which a user had paused each pipeline's schedule, which are not missed."""

import json
from datetime import UTC, datetime, timedelta

from ...schemas.errors import AuditError
from . import locks
from .layout import Store

PAUSES_FILE = "pauses.json"
# A pause is seen a moment after it begins, and Prefect plans runs a moment after it ends.
_BEFORE, _AFTER = timedelta(seconds=3), timedelta(seconds=10)


def is_paused(store: Store, pipeline: str) -> bool:
    return _is_open(_read(store).get(pipeline, []))


def note_pause(store: Store, pipeline: str, paused: bool) -> None:
    """Records that a pause begins or ends now, unless the store says so already."""
    if paused == is_paused(store, pipeline):
        return
    with locks.alone(store, "pauses"):
        pauses, now = _read(store), datetime.now(UTC).isoformat()
        own = pauses.setdefault(pipeline, [])
        if paused != _is_open(own):
            own.append(now)
            store.put(PAUSES_FILE, json.dumps(pauses).encode(), "pauses")


def paused_times(store: Store) -> dict[str, list[tuple[datetime, datetime]]]:
    """Returns each pipeline's pauses, from start to end. One that goes on ends after now."""
    spans = {}
    for pipeline, texts in _read(store).items():
        moments = [*map(datetime.fromisoformat, texts), datetime.now(UTC)]
        pairs = zip(moments[::2], moments[1::2], strict=False)
        spans[pipeline] = [(start - _BEFORE, end + _AFTER) for start, end in pairs]
    return spans


def _is_open(moments: list[str]) -> bool:
    return len(moments) % 2 == 1


def _read(store: Store) -> dict[str, list[str]]:
    """Returns for each pipeline the moments at which it was paused and resumed, in turn."""
    path = store.root / PAUSES_FILE
    try:
        pauses = json.loads(path.read_bytes())
        return {
            pipeline: [datetime.fromisoformat(text).astimezone(UTC).isoformat() for text in texts]
            for pipeline, texts in pauses.items()
        }
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, TypeError, AttributeError) as error:
        raise AuditError(f"{path} is damaged ({error}). Restore it, or move it away.") from None
