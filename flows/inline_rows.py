"""A test's rows as a file, so that `load` types and checks them as it does any other."""

import csv
import io
import re
from pathlib import Path
from typing import Any

from ..schemas.errors import Setting
from ..schemas.settings import StageSettings, as_text
from ..schemas.table_settings import LoadSettings, TableSettings
from .document import Document

_FIRST_ROW = 2


class InlineRows:
    def __init__(self, rows: str | list[dict[str, Any]], document: Document, at: Setting) -> None:
        self._rows = rows
        self._document = document
        self._at = at
        self._path: Path | None = None

    def loading(self, settings: StageSettings, folder: Path) -> LoadSettings:
        """The same settings for the columns, and none of those that say where the data lies."""
        self._path = folder / f"{self._at[-1]}.csv"
        self._path.write_bytes(self._as_csv().encode(errors="replace"))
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

    def _as_csv(self) -> str:
        if isinstance(self._rows, str):
            return self._rows
        headers = list(dict.fromkeys(name for row in self._rows for name in row))
        writer = csv.writer(text := io.StringIO(), quoting=csv.QUOTE_ALL)
        writer.writerow(headers)
        for row in self._rows:
            cells = (row.get(name) for name in headers)
            writer.writerow("?" if cell in (None, "") else as_text(cell) for cell in cells)
        return text.getvalue()
