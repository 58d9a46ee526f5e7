"""Reads a large CSV file in batches, with the decisions and refusals of reading it whole."""

import codecs
import functools
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from .. import delimited
from ..body import PANDAS_INDEX, Body, Columns
from ..csv_layout import find_layout
from ..description import Description
from ..foreign_rows import Suspicion, require_only_data
from ..intake import Intake
from ..limits import MOST_HEADER_BYTES, require_modest_table
from ..reading import Reading, report_guess
from ..stretch import Stretch, require_closed_quotes
from .batches import Batch, ahead, at_hand
from .drafts import draft_in
from .row_cuts import stretches
from .text_file import TextFile


class CsvSource:
    """A `Source` whose cells are all text."""

    def __init__(
        self, file: TextFile, intake: Intake, scratch: Callable[[], Path], threads: Executor
    ) -> None:
        self._file, self._intake, self._scratch, self.rows = file, intake, scratch, None
        if file.is_packed:
            intake.decide("compression", "gzip")
        decoded = file.decoded()
        intake.decide("encoding", decoded.encoding, report_guess(decoded, intake))
        intake.settle_format("CSV", *delimited.SETTINGS)
        self._layout = layout = find_layout(_head(file), intake)
        self._names = names = layout.header.names
        self._wanted = delimited.wanted_positions(layout, intake)
        self._needs_all_cells = self._may_end_in_totals = self._is_checked = False
        guesses = {intake.source: decoded.encoding} if decoded.rival else {}
        description = Description(intake.source, layout.header.row + 1, guessed_encodings=guesses)
        self._data = {names[at]: at for at in self._wanted if names[at]}
        if names[0] == PANDAS_INDEX and self._has_index(threads):
            del self._data[PANDAS_INDEX]
        table = pa.schema(dict.fromkeys(self._data, pa.string())).empty_table()
        self.reading = Reading(table, description, False, layout.decimal, intake.decisions)

    def batches(self, threads: Executor) -> Iterator[Batch]:
        intake = self._quiet_intake() if self._is_checked else self._intake
        body, suspicion = Body(self._layout.header, intake), Suspicion(self._names, intake)
        gaps = self.reading.description.empty_rows
        for columns in self._data_rows(body, intake, self._wanted, False, threads):
            if not self._is_checked:
                gaps.extend(body.description.empty_rows[len(gaps) :])
                beside = [columns[at] for at in {1, *self._wanted[1:2]} if at in columns]
                suspicion.see([columns[at] for at in self._wanted], beside)
            yield Batch(len(columns[0]), {n: at_hand(columns[at]) for n, at in self._data.items()})
        if self._is_checked:
            return
        self._is_checked, self.rows = True, body.rows_given
        # Where any row needs all its cells, the whole file is judged by all of them, as written.
        is_judged_whole = self._needs_all_cells or self._may_end_in_totals
        judged = range(len(self._names)) if is_judged_whole else self._wanted
        if len(judged) > 1 and suspicion.is_roused(1 not in self._wanted and is_judged_whole):
            self._require_only_data(judged, threads)
        for position in self._wanted:
            body.is_data(position)

    def _quiet_intake(self) -> Intake:
        return replace(self._intake, warn=lambda _warning: None, decisions=[])

    def _has_index(self, threads: Executor) -> bool:
        body = Body(self._layout.header, intake := self._quiet_intake())
        all(body.has_index for _ in self._data_rows(body, intake, self._wanted, False, threads))
        return body.has_index

    def _data_rows(
        self,
        body: Body,
        intake: Intake,
        wanted: Sequence[int],
        is_for_checks: bool,
        threads: Executor,
    ) -> Iterator[Columns]:
        """Yields stretches that have rows. `is_for_checks` gives each all that any needed."""
        layout, odd, in_memory, stored = self._layout, delimited.OddRows(), 0, 0
        parse = functools.partial(self._parse, wanted, is_for_checks)
        for rows, columns in ahead(threads, parse, stretches(self._file, layout, intake)):
            more, weight = delimited.weigh_empty_lines(rows, layout)
            require_modest_table(
                in_memory := in_memory + more, stored := stored + weight, intake.source
            )
            first = body.rows_taken
            if columns is None:
                columns = delimited.parse_irregular(rows, layout, intake, odd, first)
                self._needs_all_cells = True
            ragged = {index: refusal for index, refusal in odd.ragged.items() if index >= first}
            yield from filter(_has_rows, body.add(delimited.unpadded(columns, layout), ragged))
        delimited.record_repairs(layout, odd, intake)
        yield from filter(_has_rows, body.finish())

    def _parse(
        self, wanted: Sequence[int], is_for_checks: bool, stretch: tuple[Stretch, bool]
    ) -> tuple[Stretch, Columns | None]:
        (whole, is_last), layout = stretch, self._layout
        rows = whole.without_last_breaks() if is_last else whole
        everything, intake = range(len(self._names)), self._intake
        if rows.start == 0 and rows.content.startswith(codecs.BOM_UTF8):
            require_closed_quotes(rows, layout.separator, layout.padded, intake)
            return whole, None  # Arrow would drop the mark, as at the start of a file
        if is_last and delimited.may_end_in_totals(rows):
            wanted, self._may_end_in_totals = everything, True
        if not (is_for_checks and self._needs_all_cells):
            columns = delimited.parse_quoted(rows, layout, wanted, intake, delimited.BLANKS)
            if columns is None or not delimited.needs_all_cells(columns, is_last):
                return whole, columns
        self._needs_all_cells = True
        return whole, delimited.parse_quoted(rows, layout, everything, intake, [""])

    def _require_only_data(self, judged: Sequence[int], threads: Executor) -> None:
        """The check takes whole columns, so it is given them in a file that is mapped to memory."""
        schema = pa.schema((str(position), pa.string()) for position in judged)
        body = Body(self._layout.header, quiet := self._quiet_intake())
        with draft_in(self._scratch()) as path:
            with pa.ipc.new_file(str(path), schema) as writer:
                for columns in self._data_rows(body, quiet, judged, True, threads):
                    writer.write_table(pa.table([columns[at] for at in judged], schema=schema))
            with pa.memory_map(str(path)) as mapped:
                whole = pa.ipc.open_file(mapped).read_all().columns
                names = [self._names[position] for position in judged]
                require_only_data(whole, names, body.description, self._intake)


def _has_rows(columns: Columns) -> bool:
    return len(columns[0]) > 0


def _head(file: TextFile) -> bytes:
    head = b""
    for block in file.blocks(MOST_HEADER_BYTES + 4):
        if len(head := head + block) > MOST_HEADER_BYTES:
            break
    return head
