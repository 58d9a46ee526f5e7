"""Writes a test's rows to a CSV file, so that `load` types and checks them as it does real data."""

import csv
import io
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...schemas.errors import InputError, Setting
from ...schemas.settings.stage import as_text
from ...schemas.settings.tables import LoadSettings, TableSettings
from ...stages.base.files import read_bytes
from ...stages.tables.description import snake_case
from ...stages.tables.intake import Intake
from ...stages.tables.reading import HEAD_BYTES, read_headers
from ..pipeline.document import Document

_FIRST_ROW = 2


@dataclass
class InlineRows:
    """Holds the rows that a test gives one `load` stage, and knows their lines in the YAML."""

    _rows: str | list[dict[str, Any]]
    _document: Document
    _at: Setting
    _path: Path | None = None

    def loading(self, settings: LoadSettings, folder: Path) -> LoadSettings:
        """The same settings for the columns, and none of those that say where the data lies."""
        self._path = folder / f"{self._at[-1]}.csv"
        self._path.write_bytes(self._as_csv(settings).encode(errors="replace"))
        kept = {name: getattr(settings, name) for name in TableSettings.model_fields}
        if not isinstance(self._rows, str):
            kept |= {"separator": ",", "header": 1, "footer": 0}
        return LoadSettings.model_construct(**kept, path=self._path)

    def placed(self, message: str) -> str:
        """Names the pipeline's own lines in place of the file's."""
        if self._path is None or str(self._path) not in message:
            return message
        message = re.sub(r"(?<=repeated from )row (?=\d)", lambda _: f"{self._path}:", message)
        mention = rf"{re.escape(str(self._path))}(?:(?: row |:)(\d+))?"
        return re.sub(mention, lambda found: self._place(int(found[1] or 0)), message)

    def _place(self, row: int) -> str:
        document = self._document
        if not row:
            return f"`{self._at[-1]}` at {document.place(self._at)}"
        if isinstance(self._rows, str):
            return f"{document.path}:{document.lines[self._at] + row}"
        return document.place((*self._at, row - _FIRST_ROW))

    def _as_csv(self, settings: LoadSettings) -> str:
        if isinstance(self._rows, str):
            return self._rows
        # Without a key, the order of the columns is that of the predicate's arguments.
        own = list(dict.fromkeys(name for row in self._rows for name in row))
        real = _real_headers(settings)
        header_of = {name: _alike(name, real) or name for name in own}
        headers = list(dict.fromkeys([*real, *header_of.values()]))
        headers += [name for name in settings.columns if not _alike(name, headers)]
        writer = csv.writer(text := io.StringIO(), quoting=csv.QUOTE_ALL)
        writer.writerow(headers)
        for row in self._rows:
            cells = map({header_of[name]: cell for name, cell in row.items()}.get, headers)
            writer.writerow("?" if cell in (None, "") else as_text(cell) for cell in cells)
        return text.getvalue()


def _alike(name: str, headers: list[str]) -> str | None:
    alike = (header for header in headers if snake_case(header) == snake_case(name) != "")
    return name if name in headers else next(alike, None)


def _real_headers(settings: LoadSettings) -> list[str]:
    """A test needs no real data, so none that is at hand is no fault."""
    path = settings.path
    if not isinstance(path, Path) or not path.is_file():
        return []
    try:
        head = read_bytes(path, ("path",), HEAD_BYTES)
        return read_headers(path, head, Intake(str(path), settings, lambda _warning: None)) or []
    except InputError:
        return []
