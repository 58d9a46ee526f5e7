"""Settles the two questions about a column that no one batch can: they compare distant cells."""

from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from .. import cells, labels
from ..cells import pc
from ..missing import without_missing
from .columns import ColumnStream
from .drafts import answer_over, draft_in
from .precedents import Sample

Batches = Callable[[], Iterator[tuple[pa.Array, int]]]
"""Reads a column again, as plain text, with the first row of each batch."""

_PARTS = r"^\s*(?P<whole>\d.*)[.,](?P<part>\d*[1-9])(?P<zeros>0*)\s*$"
_CANDIDATES = pa.schema(
    {"number": pa.string(), "padded": pa.bool_(), "cell": pa.string(), "row": pa.int64()}
)
_FIRST_TWINS = """
    with pairs as (
        select min(row) filter (padded) as first, min(row) filter (not padded) as twin
        from given group by number having first is not null and twin is not null
        order by first limit 1
    )
    select cell, row from given, pairs where row in (first, twin) order by row
"""


def settle(column: ColumnStream, batches: Batches, scratch: Callable[[], Path]) -> None:
    """Takes a column that has been read through. It is stale afterwards if anything was found."""
    precedents = column.precedents
    if precedents is None or column.is_refused:
        return
    if precedents.may_have_twins and not column.given.says_numbers:
        precedents.add(_first_twins(batches, scratch()))
    if column.merges and not column.is_refused and cells.is_text(column.typed().values):
        counts = Counter[str]()
        for texts, _ in batches():
            counts.update(
                dict(labels.counted(without_missing(cells.with_blanks(texts), column.missing)))
            )
        precedents.merge_spellings(labels.commonest(counts.items()))


def _first_twins(batches: Batches, folder: Path) -> Sample:
    """Finds the first cell such as 3.10 whose column also has 3.1, which makes them codes."""
    with draft_in(folder) as path:
        with pq.ParquetWriter(path, _CANDIDATES, use_dictionary=False) as writer:
            for texts, first_row in batches():
                rows = cells.first_rows(texts.dictionary_encode())
                texts = texts.take(rows)
                whole, part, zeros = pc.extract_regex(texts, _PARTS).flatten()
                number = pc.binary_join_element_wise(
                    pc.replace_substring_regex(whole, r"\D", ""), part, "."
                )
                found = pa.table(
                    [number, pc.not_equal(zeros, ""), texts, rows + first_row], schema=_CANDIDATES
                )
                writer.write_table(found.filter(number.is_valid()))
        twins = answer_over(path, _FIRST_TWINS, folder)
    return Sample(
        pa.array([cell for cell, _ in twins], pa.string()),
        np.array([row for _, row in twins], np.int64),
    )
