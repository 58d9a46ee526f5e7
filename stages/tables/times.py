"""Splits the time of day, and its zone, from the date in each cell."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .cells import pc

_GAP = r"[\s\x{a0}\x{202f}]*"
_TIMED = (
    r"^(?P<day>.*?)(?:(?:T|,?\s+(?:at )?)(?P<hour>\d\d?):(?P<minute>\d\d)"
    rf"(?::(?P<second>\d\d)(?:[.,](?P<part>\d{{1,6}})0*)?)?{_GAP}(?:(?P<half>[AaPp])\.?[Mm]\.?)?\s*"
    r"(?P<zone>(?:Z|UTC|GMT)?(?:(?P<sign>[-+])(?P<ahead>\d\d)(?::?(?P<more>\d\d))?)?))?$"
)


class Times(NamedTuple):
    """What each cell of a column says beside its date."""

    days: pa.Array
    """The cells without their times."""
    microseconds: NDArray[np.int64]
    """Since that day's midnight, in UTC. 0 where there is no time."""
    has_time: bool
    has_zone: bool
    odd: int | None
    """A cell whose time no clock shows, or that lacks a zone where others have one."""


def split_times(texts: pa.Array) -> Times:
    if not pc.any(pc.match_substring(texts, ":")).as_py():
        return Times(texts, np.zeros(len(texts), np.int64), False, False, None)
    found = pc.extract_regex(texts, f"(?s){_TIMED}")
    parts = {field.name: part for field, part in zip(found.type, found.flatten(), strict=True)}

    def number(name: str) -> NDArray[np.int64]:
        digits = parts[name].fill_null("")
        digits = pc.ascii_rpad(digits, 6, "0") if name == "part" else pc.ascii_lpad(digits, 1, "0")
        return digits.cast(pa.int64()).to_numpy()

    def holds(name: str, letters: str = ".") -> NDArray[np.bool_]:
        flags = pc.match_substring_regex(parts[name], letters).fill_null(False)
        return flags.to_numpy(zero_copy_only=False)

    hour, minute, second, ahead, more = map(number, ("hour", "minute", "second", "ahead", "more"))
    has_time, has_half, has_zone = holds("hour"), holds("half"), holds("zone")
    is_odd = (hour > np.where(has_half, 12, 23)) | (np.maximum(minute, second) > 59)
    is_odd |= (ahead > 23) | (more > 59)
    if has_zone.any():
        is_odd |= has_time & ~has_zone
    hour = np.where(has_half, hour % 12 + 12 * holds("half", "[Pp]"), hour)
    offset = np.where(holds("sign", "-"), -1, 1) * (ahead * 60 + more)
    microseconds = ((hour * 60 + minute - offset) * 60 + second) * 10**6 + number("part")
    odd = int(is_odd.argmax()) if is_odd.any() else None
    return Times(parts["day"], microseconds, bool(has_time.any()), bool(has_zone.any()), odd)
