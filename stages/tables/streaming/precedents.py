"""Gives a long column its type a batch at a time, just as `typed_column` would all at once.

What a column becomes rests on few of its cells, which are kept as *precedents*: its first rows,
the first row with each distinct cell while those are few, and then any cell that changes the
verdict. `typed_column` judges the precedents, so a cell among them is converted by looking it up.
Other cells are converted together with the precedents. If that gives another verdict, they join
the precedents, and the column is read again, since the cells before them were judged without them.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ....schemas.errors import InputError
from ....schemas.settings.tables import ColumnSettings, TableSettings
from .. import cells, numbers, text_column
from ..cells import pc
from ..column_types import typed_column
from ..description import Description
from ..reading import Reading
from ..text_column import Typed
from .batches import in_one_piece

MOST_DISTINCT = 2**13
"""It must be above `labels.MOST_LABELS`, up to which cells are compared with each other."""
_MOST_BYTES = 2**24
_FEW_CELLS = 64
_PADDED = r"[.,]\d*[1-9]0+\s*$"

Verdict = Typed | InputError


@dataclass(frozen=True)
class Sample:
    """Some cells of a column, and their rows, which ascend."""

    cells: pa.Array
    rows: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, chosen: slice | NDArray[np.int64]) -> "Sample":
        texts = self.cells[chosen] if isinstance(chosen, slice) else self.cells.take(chosen)
        return Sample(texts, self.rows[chosen])


class Converted(NamedTuple):
    values: pa.Array
    """It may be a dictionary."""
    range_positions: NDArray[np.int32] | None = None
    is_as_read: bool = False
    """Whether it is text of which no cell has changed."""


@dataclass(frozen=True)
class _OfSample(Description):
    """Names the rows of a sample as its source does."""

    rows: NDArray[np.int64] = field(default_factory=lambda: np.zeros(0, np.int64))

    def row_number(self, index: int) -> int:
        return super().row_number(int(self.rows[index]))


class Precedents:
    """The precedents of one column of text, and the verdict on them."""

    def __init__(
        self,
        reading: Reading,
        name: str,
        given: ColumnSettings,
        table: TableSettings,
        key: Collection[str],
    ) -> None:
        self._reading, self._name, self._settings = reading, name, (given, table, key)
        self._sample = Sample(pa.array([], pa.string()), np.zeros(0, np.int64))
        self._distinct = 0
        self.verdict = self._judge(self._sample)
        self._unchanged: set[bytes | None] | None = None
        self._has_padded = self._has_uneven = False
        self.has_all_cells = True
        """Whether every cell so far is a precedent."""
        self.is_stale = False
        """Whether the verdict has changed since the first batch, so that it must be read again."""

    def take(self, batch: pa.Array, first_row: int) -> Converted | None:
        """Returns None while the verdict is a refusal."""
        if first_row < text_column.PROBE_ROWS and first_row >= len(self._sample):
            head = cells.plain(batch[: text_column.PROBE_ROWS - first_row])
            self._admit(Sample(head, np.arange(len(head)) + first_row), first_row)
        if isinstance(self.verdict, Typed) and self.verdict.is_plain_integers:
            integers = _plain_integers(batch)
            if integers is not None:
                self.has_all_cells = False
                return Converted(integers)
        if not pa.types.is_dictionary(batch.type):
            if self._distinct >= MOST_DISTINCT:
                return self._try(Sample(batch, np.arange(len(batch)) + first_row), first_row)
            batch = batch.dictionary_encode()
        return self._take_coded(batch, first_row)

    def leaves_as_they_are(self, texts: list[bytes], has_nulls: bool) -> bool:
        """Says whether these cells are all precedents, and stay as they are."""
        if isinstance(self.verdict, InputError) or not cells.is_text(self.verdict.values):
            return False
        if self._unchanged is None:
            before, after = self._sample.cells, self.verdict.values
            is_same = pc.coalesce(pc.equal(before, after), before.is_null())
            self._unchanged = set(pc.unique(before.filter(is_same)).cast(pa.binary()).to_pylist())
        return self._unchanged.issuperset([*texts, None] if has_nulls else texts)

    @property
    def may_have_twins(self) -> bool:
        """Whether it may have both 3.1 and 3.10, though its precedents lack the first pair."""
        if self.has_all_cells or isinstance(self.verdict, InputError):
            return False
        self._note_places(self._sample.cells)
        is_codes = any(row.decision == "codes" for row in self.verdict.decisions)
        return is_codes or (
            self.verdict.is_inferred_decimal and self._has_padded and self._has_uneven
        )

    def _note_places(self, texts: pa.Array) -> None:
        if isinstance(self.verdict, InputError) or not self.verdict.is_inferred_decimal:
            return
        places = getattr(self.verdict.values.type, "scale", 0)
        self._has_uneven = self._has_uneven or not cells.all_match(
            texts, rf"^[^.,]*$|[.,]\d{{{places}}}\s*$"
        )
        self._has_padded = self._has_padded or pc.any(cells.matches(texts, _PADDED)).as_py() is True

    def add(self, more: Sample) -> None:
        """Takes cells that matter only together, once the whole column has been read."""
        self._admit(more, 1)

    def merge_spellings(self, commonest: Mapping[str, str]) -> None:
        self._reading = replace(self._reading, commonest=commonest)
        self._admit(self._sample.take(slice(0)), 1)
        self.is_stale = True

    def _take_coded(self, batch: pa.DictionaryArray, first_row: int) -> Converted | None:
        entries, codes = batch.dictionary, batch.indices
        if batch.null_count:
            entries = pa.concat_arrays([entries, pa.nulls(1, pa.string())])
        places = pc.index_in(entries, self._sample.cells)
        if places.null_count:
            rows = cells.first_rows(batch)
            used = codes.take(rows).cast(pa.int32()).fill_null(len(entries) - 1)
            found = Sample(entries.take(used), rows + first_row)
            new = found.take(
                np.flatnonzero(places.take(used).is_null().to_numpy(zero_copy_only=False))
            )
            room = max(MOST_DISTINCT - self._distinct, 0)
            if len(new) and room:
                self._admit(new.take(slice(room)), first_row)
            if len(new) > room:
                tried = self._try(found, first_row)
                places = pc.index_in(pa.arange(0, len(entries)), used.cast(pa.int64()))
                return tried and _spread(tried, places, entries, batch)
            places = pc.index_in(entries, self._sample.cells)
        if isinstance(self.verdict, InputError):
            return None
        return _spread(_converted(self.verdict, None), places, entries, batch)

    def _admit(self, more: Sample, first_row: int) -> None:
        joined, old, _ = _joined(self._sample, more)
        verdict = self._judge(joined)
        if first_row and not _agrees(verdict, old, self.verdict, not self.has_all_cells):
            self.is_stale = True
        self._sample, self.verdict, self._unchanged = joined, verdict, None
        is_full = joined.cells.nbytes > _MOST_BYTES and self._distinct > MOST_DISTINCT // 4
        self._distinct = MOST_DISTINCT if is_full else len(pc.unique(joined.cells))

    def _try(self, more: Sample, first_row: int) -> Converted | None:
        """Converts cells that need not become precedents."""
        joined, old, new = _joined(self._sample, more)
        verdict = self._judge(joined)
        if not _agrees(verdict, old, self.verdict, True):
            self._admit(self._few_that_give(verdict, more), first_row)
        self.has_all_cells = False
        self._note_places(more.cells)
        return None if isinstance(verdict, InputError) else _converted(verdict, new)

    def _few_that_give(self, verdict: Verdict, more: Sample) -> Sample:
        """Halves the cells for as long as one half gives this verdict too."""
        while len(more) > _FEW_CELLS and _terms(verdict) != _terms(self.verdict):
            halves = (more.take(slice(len(more) // 2)), more.take(slice(len(more) // 2, None)))
            alike = (
                h
                for h in halves
                if _terms(self._judge(_joined(self._sample, h)[0])) == _terms(verdict)
            )
            if (half := next(alike, None)) is None:
                break
            more = half
        return more

    def _judge(self, sample: Sample) -> Verdict:
        description = _OfSample(**vars(self._reading.description), rows=sample.rows)
        reading = replace(
            self._reading, table=pa.table({self._name: sample.cells}), description=description
        )
        try:
            typed = typed_column(reading, self._name, *self._settings)
        except InputError as refusal:
            return refusal.with_traceback(None)
        return typed._replace(values=in_one_piece(typed.values))


Places = slice | NDArray[np.int64]


def _joined(first: Sample, second: Sample) -> tuple[Sample, Places, Places]:
    """Returns the two in the order of their rows, and where the cells of each are in that."""
    joined = Sample(
        pa.concat_arrays([first.cells, second.cells]), np.concatenate([first.rows, second.rows])
    )
    if not len(first) or not len(second) or first.rows[-1] < second.rows[0]:
        return joined, slice(len(first)), slice(len(first), None)
    _, chosen, places = np.unique(joined.rows, return_index=True, return_inverse=True)
    return joined.take(chosen), places[: len(first)], places[len(first) :]


def _converted(typed: Typed, places: Places | None) -> Converted:
    places = slice(None) if places is None else places
    values = typed.values[places] if isinstance(places, slice) else typed.values.take(places)
    return Converted(values, typed.ranges.positions[places] if typed.ranges else None)


def _terms(verdict: Verdict) -> object:
    """Returns all of a verdict but its values."""
    if isinstance(verdict, InputError):
        return str(verdict)
    ranges = verdict.ranges and verdict.ranges.distinct
    return verdict._replace(values=verdict.values.type, ranges=ranges)


def _agrees(new: Verdict, places: Places, old: Verdict, in_all_terms: bool) -> bool:
    """Says whether the old precedents, which are at `places` among the new, fare as before."""
    if in_all_terms and _terms(new) != _terms(old):
        return False
    if isinstance(new, InputError) or isinstance(old, InputError):
        return isinstance(new, InputError)
    return _converted(new, places).values.equals(old.values) and bool(new.ranges) == bool(
        old.ranges
    )


def _plain_integers(batch: pa.Array) -> pa.Array | None:
    if batch.null_count == len(batch):
        return pa.nulls(len(batch), pa.int64())
    integers = numbers.plain_integers(pa.chunked_array([batch]))
    return None if integers is None else in_one_piece(integers)


def _spread(
    known: Converted, places: pa.Array, entries: pa.Array, batch: pa.DictionaryArray
) -> Converted:
    """Converts a batch whose entries are at `places` in `known`. A last one may stand for null."""
    values, positions = known.values.take(places), None
    if known.range_positions is not None:
        of_entries = np.append(known.range_positions[places.fill_null(0).to_numpy()], np.int32(0))
        positions = of_entries[batch.indices.cast(pa.int32()).fill_null(len(entries)).to_numpy()]
    if not cells.is_text(values):
        return Converted(values.take(batch.indices), positions)
    # An entry that no row has is at no place.
    if pc.if_else(places.is_valid(), values, entries).equals(entries):
        return Converted(batch, positions, is_as_read=True)
    coded = values.dictionary_encode()
    codes = coded.indices.take(batch.indices)
    return Converted(pa.DictionaryArray.from_arrays(codes, coded.dictionary, safe=False), positions)
