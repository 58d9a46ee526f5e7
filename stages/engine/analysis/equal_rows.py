"""Warns where rows that have collapsed into one fact are counted or summed."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ...tables.cells import pc
from ..core.names import Signature
from ..language.dependencies import Dependencies
from .columns import Feed
from .summary import Summary


def equal_rows_under(
    counted: Iterable[tuple[str, Signature]], summaries: Sequence[Summary], feeds: Sequence[Feed]
) -> Iterator[str]:
    """`counted` has predicates, each after the words for what counts it."""
    unseen = {feed.signature: feed for feed in feeds if not feed.columns[0].description.key}
    sources = Dependencies(
        ([head.signature], (atom.signature for atom in summary.positive))
        for summary in (summaries if unseen else ())
        for head in summary.heads
    )
    for counter, signature in counted:
        for source in sorted(sources.below([signature]) & unseen.keys()):
            feed = unseen.pop(source)
            if repeats := _repeats(feed):
                (row, first, count), description = repeats, feed.columns[0].description
                more = f", and {count - 1:,} more repeat a row" if count > 1 else ""
                yield (
                    f"{counter} counts or sums over `{source}`, whose equal rows are one fact: "
                    f"{description.place(row)} equals row {description.row_number(first)}{more}. "
                    "If each is to count, give the table a column that tells them apart."
                )


def counted_by_rules(summaries: Sequence[Summary]) -> Iterator[tuple[str, Signature]]:
    for summary in summaries:
        for aggregate in summary.aggregates:
            for literal in summary.literals if aggregate.counts and not aggregate.in_head else ():
                if literal.positive and literal.element in aggregate.tuples:
                    yield summary.warning("this rule"), literal.atom.signature


def _repeats(feed: Feed) -> tuple[int, int, int] | None:
    """The first row that repeats another, that other, and how many do."""
    rows = np.arange(len(feed.columns[0].stored))
    rows = rows if feed.absent is None else rows[~feed.absent]
    codes = np.zeros(len(rows), np.int64)
    for column in feed.columns:
        coded = pc.dictionary_encode(column.values, null_encoding="encode")
        combined = codes * len(coded.dictionary) + coded.indices.to_numpy()[rows]
        distinct = pc.dictionary_encode(combined)
        if len(distinct.dictionary) == len(rows):
            return None
        codes = distinct.indices.to_numpy().astype(np.int64)
    # Codes count up in order of appearance, so the first that lags its row is a repeat.
    at = int((codes != np.arange(len(rows))).argmax())
    return int(rows[at]), int(rows[codes[at]]), len(rows) - int(codes.max()) - 1
