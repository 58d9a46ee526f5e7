"""Defines what a look inside a workbook finds that its reader would lose, or fail on."""

import io
import re
import zipfile
from typing import NamedTuple, Protocol

from ...schemas.errors import InputError
from .limits import MIB, require_modest_unpacking

BYTES_PER_CELL = 40
ZEROS = re.compile("0{2,30}")
"""A format such as 00000, as for postcodes."""
DURATION = re.compile(r"(?i)\[(h+|m+|s+)\]")
_DAY_AFTER_9999 = 2_958_466


class Merged(NamedTuple):
    """A cell that spans several rows. Only the first of them stores its value."""

    row: int
    end_row: int
    column: int


class Findings(NamedTuple):
    texts: dict[tuple[int, int], str]
    """By row and column, the cells that show something else than the reader gives."""
    merged: list[Merged]


class Survey(Protocol):
    def require_modest(self, sheet: str) -> None:
        """Refuses a sheet that the reader would run out of memory on."""

    def findings(self, sheet: str) -> Findings:
        """Refuses a sheet with a cell that the reader would give wrongly."""
        ...


def unpacked(content: bytes, source: str) -> zipfile.ZipFile:
    archive = zipfile.ZipFile(io.BytesIO(content))
    parts = archive.infolist()
    require_modest_unpacking(sum(part.file_size for part in parts), len(content), source)
    for part in parts:
        require_modest_unpacking(part.file_size, part.compress_size, source)
    for part in parts:
        with archive.open(part) as file:  # fails where a part is longer than it says
            while file.read(MIB):
                pass
    return archive


def cell_name(row: int, column: int) -> str:
    letters, rest = "", column + 1
    while rest:
        rest, letter = divmod(rest - 1, 26)
        letters = chr(ord("A") + letter) + letters
    return f"{letters}{row + 1}"


def zero_padded(number: float, digits: int) -> str | None:
    return f"{int(number):0{digits}}" if number.is_integer() else None


def require_a_day(number: float, is_duration: bool, source: str, cell: str) -> None:
    """The reader gives midnight for a day before the first, and a number for one past the last."""
    if not 0 <= (abs(number) if is_duration else number) < _DAY_AFTER_9999:
        raise InputError(
            f"{source}: cell {cell} has the format of a date or a time, and its number "
            f"{number:.15G} is none. Write the date as text, or give the cell a number's format."
        )


def never_computed(source: str, cell: str) -> InputError:
    return InputError(
        f"{source}: cell {cell} has a formula and no value that was computed. Open the workbook "
        "in a spreadsheet program, recalculate all of it, and save it."
    )
