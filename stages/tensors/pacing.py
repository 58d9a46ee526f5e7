"""Reports progress a few times a second, however small the steps are."""

import time
from collections.abc import Callable

from ..base.context import StageContext

PAUSE_SECONDS = 0.2


def paced_progress(context: StageContext) -> Callable[[str], None]:
    due = 0.0

    def progress(message: str) -> None:
        nonlocal due
        if time.monotonic() >= due:
            context.progress(message)
            due = time.monotonic() + PAUSE_SECONDS

    return progress
