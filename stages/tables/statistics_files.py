"""Reads the files of Stata, SPSS and SAS, with their missing codes as blanks."""

import contextlib
import io
import re
from datetime import date
from typing import Any

import pyarrow as pa

from ...schemas.errors import InputError
from .cells import first_index, is_text, matches, pc
from .description import Description
from .foreign_types import periods
from .intake import Intake, setting, shown
from .limits import require_few_columns, require_modest_table

_DAY = 86_400 * 10**6
_SAS_DAYS = (
    "DATE|DAY|DOWNAME|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|JUL(DAY|IAN)|MON(NAME|TH|YY)"
    "|NLDATE[A-Z]*|QTRR?|WEEK(DAY|[UVW])|(WEEK|WORD)DAT[EX]|YEAR|YYMON|(IS|[BE])8601DA"
)
_SAS_MOMENTS = "DATETIME|DATEAMPM|MDYAMPM|DT[A-Z]+|NLDATM[A-Z]*|(IS|[BE])8601D[NTXZ]"
# For each display format, what it counts in microseconds, and whether it shows a time of day.
# pyreadstat knows too few of them, and would leave such a date a number.
_CLOCKS = {
    "Stata": [("%-?t?d.*", _DAY, False), ("%-?tc.*", 1000, True)],
    "SPSS": [
        (r"([AEJS]?DATE|MOYR|QYR|WKYR)[\d.]*", 10**6, False),
        (r"(DATETIME|YMDHMS)[\d.]*", 10**6, True),
    ],
    "SAS": [(rf"({_SAS_DAYS})[\d.]*", _DAY, False), (rf"({_SAS_MOMENTS})[\d.]*", 10**6, True)],
}
_FIRST_DAYS = {"Stata": date(1960, 1, 1), "SPSS": date(1582, 10, 14), "SAS": date(1960, 1, 1)}
_STATA_PERIODS = {"m": ("M", 12), "q": ("Q", 4)}
_WITHOUT_PLACES = r"[FN]\d+(\.0)?|%-?\d+\.0fc?"
_TYPES = {"string": pa.string(), "float": pa.float32(), "double": pa.float64()}
_TRANSPORT_RECORD_BYTES = 80


def read_statistics(
    content: bytes, program: str, reader: str, intake: Intake
) -> tuple[pa.Table, Description]:
    """`reader` names pyreadstat's function for the format."""
    source, encoding = intake.source, intake.settings.encoding
    intake.settle_format(program, *["encoding"] * (reader != "read_por"))
    try:
        import pyreadstat
    except ImportError:
        raise InputError(
            f"{source} is a {program} file. Install its reader: pip install pyreadstat"
        ) from None
    if reader == "read_xport":
        _require_one_whole_table(content, source)

    def read(**options: Any) -> Any:
        options |= {"output_format": "dict", "disable_datetime_conversion": True}
        options |= {"encoding": encoding} if encoding else {}
        try:
            return getattr(pyreadstat, reader)(io.BytesIO(content), **options)
        except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
            raise InputError(
                f"{source} is not readable as a {program} file ({error}). Save it again, or if "
                f"its text is at fault, {setting('its `encoding`')}."
            ) from None

    _, about = read(metadataonly=True)
    require_few_columns(len(about.column_names), source)
    names = [name for name in about.column_names if intake.wants(name)] or about.column_names[:1]
    require_modest_table(8 * len(names) * (about.number_rows or 0), len(content), source)
    cells, about = read(usecols=names)
    table = pa.table({name: _column(cells[name], name, about, program, source) for name in names})
    # Stata's files do not name their encoding, and are UTF-8 only from release 118 on.
    is_old = program == "Stata" and not re.match(rb"<stata_dta>.{17}1(1[89]|2)", content)
    if is_old and not encoding and (cell := _first_with_an_accent(table)):
        intake.decide("encoding", "cp1252", cell)
        intake.warn(
            f"{source} does not name its encoding. In cp1252 it has the cell {shown(cell)}. "
            f"To settle that, {setting('`encoding: cp1252`, or the right one,')}."
        )
        return table, Description(source, guessed_encodings={source: "cp1252"})
    return table, Description(source)


def _require_one_whole_table(content: bytes, source: str) -> None:
    """The library would take a second table for more rows, and a cut for the end."""
    if len(content) % _TRANSPORT_RECORD_BYTES:
        raise InputError(f"{source} is cut short. Fetch it again.")
    if content.count(b"HEADER RECORD*******MEMB") > 1:
        raise InputError(f"{source} holds several tables. Save each in a file of its own.")


def _first_with_an_accent(table: pa.Table) -> str | None:
    for column in filter(is_text, table.columns):
        if (row := first_index(matches(column, r"[^\x00-\x7f]"))) is not None:
            return column[row].as_py()
    return None


def _column(cells: list[Any], name: str, about: Any, program: str, source: str) -> pa.Array:
    column = pa.array(cells, _TYPES.get(about.readstat_variable_types[name], pa.int64()))
    display = about.original_variable_types.get(name) or ""
    if is_text(column):
        return column
    try:
        if period := re.match("%-?t([mq])", display):
            length, in_a_year = _STATA_PERIODS[period[1]]
            return periods(pc.subtract(column.cast(pa.int64()), 10 * in_a_year), length, name)
        for pattern, tick, has_time in _CLOCKS[program]:
            if re.fullmatch(pattern, display.upper() if program == "SAS" else display):
                moments = _moments(column.cast(pa.float64()), tick, _FIRST_DAYS[program])
                return moments if has_time else pc.floor_temporal(moments).cast(pa.date32())
    except pa.ArrowInvalid as error:
        raise InputError(
            f"{source}: column `{name}` has the format {display}, and a number that is no date "
            f"({error}). Mend the cell, or change the format."
        ) from None
    # SPSS and SAS hold every number as a float. Codes and counts show by their labels and formats.
    if name in about.variable_value_labels or re.fullmatch(_WITHOUT_PLACES, display):
        with contextlib.suppress(pa.ArrowInvalid):
            return column.cast(pa.int64())
    return column


def _moments(counts: pa.Array, tick: int, first_day: date) -> pa.Array:
    since_1970 = pc.add(counts, (first_day - date(1970, 1, 1)).days * _DAY / tick)
    whole = pc.floor(since_1970)
    rest = pc.round(pc.multiply(pc.subtract(since_1970, whole), tick)).cast(pa.int64())
    ticks = pc.add_checked(pc.multiply_checked(whole.cast(pa.int64()), tick), rest)
    return ticks.cast(pa.timestamp("us"))
