"""Limits how large a table may be, so that a small file cannot fill the memory."""

from ...schemas.errors import InputError

MIB = 2**20
MOST_COLUMNS = 16_384
MOST_CELL_BYTES = 16 * MIB
MOST_HEADER_BYTES = MIB
FREE_UNPACKED_BYTES, MOST_UNPACKING = 64 * MIB, 250
"""For gzip and zip: past this size, at most this many times the packed bytes."""
FREE_TABLE_BYTES, MOST_EXPANSION = 512 * MIB, 1000
"""For formats that do not write every cell out, the same for the table in memory."""


def require_few_columns(count: int, source: object) -> None:
    if count > MOST_COLUMNS:
        raise InputError(
            f"{source} has more columns than the limit of {MOST_COLUMNS:,}. "
            "Keep those that the rules need."
        )


def require_modest_unpacking(unpacked: int, packed: int, source: object) -> None:
    if unpacked > max(FREE_UNPACKED_BYTES, MOST_UNPACKING * packed):
        raise InputError(
            f"{source} unpacks to over {MOST_UNPACKING} times its size, which is the limit for "
            "decompression. If you trust it, save it as a plain CSV file."
        )


def require_modest_table(in_memory: int, stored: int, source: object) -> None:
    if in_memory > max(FREE_TABLE_BYTES, MOST_EXPANSION * stored):
        raise InputError(
            f"{source} would take {in_memory // MIB:,} MiB of memory, and the limit is "
            f"{MOST_EXPANSION:,} times its size. If you trust it, save it as a plain CSV file, "
            "without empty rows."
        )


def cell_too_large(place: str) -> InputError:
    return InputError(
        f"{place}: a cell is larger than the limit of {MOST_CELL_BYTES // MIB} MiB. "
        "Shorten it, or leave its column out."
    )
