"""Reads a large CSV file in batches, with the decisions and refusals of reading it whole."""

import codecs
from collections.abc import Iterator
from concurrent.futures import Executor
from dataclasses import replace

import pyarrow as pa

from .. import delimited
from ..body import PANDAS_INDEX, Body, Columns, row_check
from ..csv_layout import find_layout
from ..intake import Intake
from ..limits import MOST_HEADER_BYTES, require_modest_table
from ..reading import Reading, report_guess
from ..stretch import Stretch, require_closed_quotes
from .batches import Batch, ahead, at_hand
from .row_cuts import stretches
from .text_file import TextFile


class CsvSource:
    """A `Source` whose cells are all text."""

    def __init__(self, file: TextFile, intake: Intake, threads: Executor) -> None:
        self._file, self._intake, self.rows = file, intake, None
        if file.is_packed:
            intake.decide("compression", "gzip")
        decoded = file.decoded()
        intake.decide("encoding", decoded.encoding, report_guess(decoded, intake))
        intake.settle_format("CSV", *delimited.SETTINGS)
        self._layout = layout = find_layout(_head(file), intake)
        names = layout.header.names
        self._wanted = delimited.wanted_positions(layout, intake)
        self._is_checked = False
        guesses = {intake.source: decoded.encoding} if decoded.rival else {}
        description = replace(Body(layout.header, intake).description, guessed_encodings=guesses)
        self._data = {names[at]: at for at in self._wanted if names[at]}
        if names[0] == PANDAS_INDEX and self._has_index(threads):
            del self._data[PANDAS_INDEX]
        table = pa.schema(dict.fromkeys(self._data, pa.string())).empty_table()
        self.reading = Reading(table, description, False, layout.decimal, intake.decisions)

    def batches(self, threads: Executor) -> Iterator[Batch]:
        intake = self._quiet_intake() if self._is_checked else self._intake
        body, gaps = Body(self._layout.header, intake), self.reading.description.empty_rows
        judged, check = row_check(self._layout.header, self._wanted, intake)
        for columns in self._data_rows(body, intake, threads):
            if not self._is_checked and judged:
                gaps.extend(body.description.empty_rows[len(gaps) :])
                check.see([columns[at] for at in judged])
            yield Batch(len(columns[0]), {n: at_hand(columns[at]) for n, at in self._data.items()})
        if self._is_checked:
            return
        self._is_checked, self.rows = True, body.rows_given

        def again() -> Iterator[list[pa.ChunkedArray]]:
            quiet = self._quiet_intake()
            for columns in self._data_rows(Body(self._layout.header, quiet), quiet, threads):
                yield [columns[at] for at in judged]

        check.require_only_data(body.description, again)
        for position in self._wanted:
            body.is_data(position)

    def _quiet_intake(self) -> Intake:
        return replace(self._intake, warn=lambda _warning: None, decisions=[])

    def _has_index(self, threads: Executor) -> bool:
        body = Body(self._layout.header, intake := self._quiet_intake())
        all(body.has_index for _ in self._data_rows(body, intake, threads))
        return body.has_index

    def _data_rows(self, body: Body, intake: Intake, threads: Executor) -> Iterator[Columns]:
        """Yields stretches that have rows."""
        layout, odd, in_memory, stored = self._layout, delimited.OddRows(), 0, 0
        for rows, columns in ahead(threads, self._parse, stretches(self._file, layout, intake)):
            more, weight = delimited.weigh_empty_lines(rows, layout)
            require_modest_table(
                in_memory := in_memory + more, stored := stored + weight, intake.source
            )
            first = body.rows_taken
            if columns is None:
                columns = delimited.parse_irregular(rows, layout, intake, odd, first)
            ragged = {index: refusal for index, refusal in odd.ragged.items() if index >= first}
            yield from filter(_has_rows, body.add(delimited.unpadded(columns, layout), ragged))
        delimited.record_repairs(layout, odd, intake)
        yield from filter(_has_rows, body.finish())

    def _parse(self, stretch: tuple[Stretch, bool]) -> tuple[Stretch, Columns | None]:
        (whole, is_last), layout = stretch, self._layout
        rows = whole.without_last_breaks() if is_last else whole
        intake = self._intake
        if rows.start == 0 and rows.content.startswith(codecs.BOM_UTF8):
            require_closed_quotes(rows, layout.separator, layout.padded, intake)
            return whole, None  # Arrow would drop the mark, as at the start of a file
        return whole, delimited.parse_regular(rows, layout, self._wanted, intake)


def _has_rows(columns: Columns) -> bool:
    return len(columns[0]) > 0


def _head(file: TextFile) -> bytes:
    head = b""
    for block in file.blocks(MOST_HEADER_BYTES + 4):
        if len(head := head + block) > MOST_HEADER_BYTES:
            break
    return head
