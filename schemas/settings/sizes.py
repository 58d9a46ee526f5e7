"""Reads and writes a number of bytes as people do, such as 500MB."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator

_POWERS = {"": 0, "k": 1, "m": 2, "g": 3, "t": 4}


def _bytes(value: Any) -> int:
    found = re.fullmatch(r"(\d{1,20}(?:\.\d+)?) ?(?:([kmgt])i?)?b?", str(value).strip().lower())
    if not found or (size := int(float(found[1]) * 1024 ** _POWERS[found[2] or ""])) < 1:
        raise ValueError("give a size such as 500MB or 4GiB")
    return min(size, 2**62)


ByteCount = Annotated[int, BeforeValidator(_bytes, json_schema_input_type=int | str)]
"""Every unit is a power of 1,024."""


def size_text(size: float) -> str:
    return f"{size / 2**30:,.1f} GiB" if size >= 2**30 else f"{size / 2**20:,.0f} MiB"
