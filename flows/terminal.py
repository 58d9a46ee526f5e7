"""Prints progress and warnings on standard error, and tables and JSON on standard output."""

import contextlib
import csv
import itertools
import json
import os
import re
import shutil
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pyarrow as pa

    from ..stages.tables.stored import AnyTable

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_NUMBER_MARK = os.urandom(16).hex()


def printable(text: str) -> str:
    """Escapes control characters, so that a cell or a rule cannot steer the terminal."""
    return text if text.isprintable() else _CONTROL.sub(lambda found: repr(found[0])[1:-1], text)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def status_counts(result: "AnyTable") -> dict[str, int]:
    from ..stages.tables import encoding

    if isinstance(result, encoding.StoredTable):
        found = encoding.status_counts(result)
    else:
        found = {
            row["values"]: row["counts"] for row in result["status"].value_counts().to_pylist()
        }
    return {status: found.get(status, 0) for status in ("known", "possible", "no")}


def print_lines(lines: Iterable[str]) -> None:
    for line in lines:
        print(printable(line))


@contextlib.contextmanager
def keeping_stdout_for_results() -> Iterator[None]:
    """Sends all output to standard error meanwhile, since a user's own code may print."""
    sys.stdout.flush()
    results = os.dup(1)
    os.dup2(2, 1)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(results, 1)
        os.close(results)


class Terminal:
    """Shows warnings and progress on standard error.

    Quick work shows no progress. A log gets a line now and then, and a terminal one that changes.
    """

    def __init__(self) -> None:
        self._interactive = sys.stderr.isatty()
        self._due = time.monotonic() + (0.5 if self._interactive else 2)
        self._showing = False

    def progress(self, message: str) -> None:
        if (now := time.monotonic()) < self._due:
            return
        self._due = now + (0.1 if self._interactive else 5)
        if self._interactive:
            line = printable(message)[: shutil.get_terminal_size().columns - 1]
            print(f"\r\x1b[K{line}", end="", file=sys.stderr, flush=True)
            self._showing = True
        else:
            self.tell(message)

    def clear(self) -> None:
        if self._showing:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
        self._showing = False

    def warn(self, message: str) -> None:
        self.tell(f"warning: {message}")

    def tell(self, message: str) -> None:
        self.clear()
        # In one write, since stages report from several threads.
        print(printable(message) + "\n", end="", file=sys.stderr, flush=True)


def plain_rows(table: "pa.Table") -> list[dict[str, Any]]:
    """As Python values. A column that Python cannot hold, such as the year 20000, becomes text."""
    rows = zip(*_plain_columns(table), strict=True)
    return [dict(zip(table.column_names, row, strict=True)) for row in rows]


def text_rows(table: "pa.Table") -> list[list[str | None]]:
    """Returns each cell as people write it, or None for a null."""
    return [list(map(_text, row)) for row in zip(*_plain_columns(table), strict=True)]


def _text(value: Any) -> str | None:
    if value is None:
        return None
    return shortest(value) if isinstance(value, Decimal) else _cell(value)


def _plain_columns(table: "pa.Table") -> list[list[Any]]:
    from ..stages.tables.written_cells import with_short_floats

    columns = []
    for name, column in zip(table.column_names, table.columns, strict=True):
        try:
            columns.append(with_short_floats(column).to_pylist(maps_as_pydicts="lossy"))
        except (OverflowError, ValueError, TypeError):
            cells = (chunk[row : row + 1] for chunk in column.chunks for row in range(len(chunk)))
            columns.append([_far_cell(cell, name) for cell in cells])
    return columns


def _far_cell(cell: "pa.Array", name: str) -> str | None:
    from ..stages.tables.written_cells import odd_texts

    if cell.null_count:
        return None
    texts = odd_texts(cell, name)
    return cell.to_string(skip_new_lines=True)[1:-1] if texts is None else texts[0].as_py()


def shortest(value: Any, grouping: str = "") -> str:
    """Writes a decimal with no exponent and no zeros at its end. `grouping` may be a comma."""
    if type(value) not in (Decimal, int):
        return str(value)
    text = format(Decimal(value), f"{grouping}f")
    return text.rstrip("0").rstrip(".") if "." in text else text


def _jsonable(value: Any) -> Any:
    if isinstance(value, Decimal):
        return f"{_NUMBER_MARK}{shortest(value)}"
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return value.isoformat() if hasattr(value, "isoformat") else str(value)


def _with_bare_numbers(text: str) -> str:
    """A float would lose digits of a decimal, so each goes through `json` as marked text."""
    return re.sub(rf'"{_NUMBER_MARK}([-.\d]+)"', r"\1", text) if _NUMBER_MARK in text else text


def _json_text(value: Any) -> str:
    try:
        text = json.dumps(value, default=_jsonable, allow_nan=False)
    except ValueError:  # JSON has no NaN or infinity, so they become text
        text = json.dumps(json.loads(json.dumps(value, default=_jsonable), parse_constant=str))
    return _with_bare_numbers(text)


def print_json(value: Any) -> None:
    print(_json_text(value))


def print_long_json(value: Any) -> None:
    """Prints each iterator in it as a list, without holding all of its items."""
    sys.stdout.writelines(_json_pieces(value))
    print()


def _json_pieces(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        members = (
            itertools.chain([f"{_json_text(name)}: "], _json_pieces(member))
            for name, member in value.items()
        )
    elif isinstance(value, list):
        members = map(_json_pieces, value)
    elif isinstance(value, Iterator):
        batches = iter(lambda: list(itertools.islice(value, 10_000)), [])
        members = ([_json_text(batch)[1:-1]] for batch in batches)
    else:
        yield _json_text(value)
        return
    opening, closing = "{}" if isinstance(value, dict) else "[]"
    yield opening
    for number, member in enumerate(members):
        yield from itertools.chain([", "] * bool(number), member)
    yield closing


def _cell(value: Any) -> str:
    if isinstance(value, dict | list):
        return _with_bare_numbers(json.dumps(value, default=_jsonable, ensure_ascii=False))
    if isinstance(value, Decimal):
        return f"{value:f}"
    if isinstance(value, bytes):
        return _jsonable(value)
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def print_csv(headers: Sequence[str], rows: Sequence[Mapping[str, Any]]) -> None:
    from ..stages.tables.formulas import escaped

    writer = csv.writer(sys.stdout, lineterminator="\n")
    lines = ([_cell(row[header]) for header in headers] for row in rows)
    for line in itertools.chain([headers], lines):
        writer.writerow([printable(escaped(cell)) for cell in line])


def print_table(headers: Sequence[str], rows: Sequence[Mapping[str, Any]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for header in headers:
        table.add_column(Text(printable(header)), overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(_cell(row[header]))) for header in headers))
    Console(width=None if sys.stdout.isatty() else 10_000).print(table)
