"""Turns any exception into what a user is told of it."""

import re

import pyarrow as pa

from ...kernels.device.device import DeviceError
from ...schemas.errors import InputError, KenflowError, OutOfMemoryError, StoppedError

# How Arrow refuses what its 32-bit offsets cannot reach.
_PAST_32_BITS = re.compile("input array too large|offset overflow|cannot contain more than")


class Cancelled(KeyboardInterrupt):
    """Stops a stage's thread in a cancelled run, since Ctrl-C reaches only the main thread."""


def explained(failure: BaseException, portable: bool = False) -> BaseException:
    """Returns the failure in a user's terms. If `portable`, any process can unpickle that."""
    if isinstance(failure, pa.ArrowException) and _PAST_32_BITS.search(str(failure)):
        return KenflowError("A column holds over 2 GiB of text. Take fewer rows, or leave it out.")
    if isinstance(failure, DeviceError):
        return KenflowError(str(failure))
    if isinstance(failure, OSError):
        return KenflowError(f"The system refused: {failure}. Check disk space and permissions.")
    if isinstance(failure, MemoryError):
        return OutOfMemoryError(
            "Out of memory. Take fewer rows at once, ground fewer rules, or lower `workspace`."
        )
    if not isinstance(failure, Exception):
        return StoppedError("Interrupted. The run is recorded as cancelled.")
    if portable and type(failure).__module__ != KenflowError.__module__:
        for ours in (InputError, StoppedError, KenflowError):
            if isinstance(failure, ours):
                return ours(str(failure))
        return KenflowError(repr(failure))
    return failure


def describe(failure: BaseException) -> str:
    failure = explained(failure)
    text = str(failure) if isinstance(failure, KenflowError) else repr(failure)
    return text.encode(errors="replace").decode()
