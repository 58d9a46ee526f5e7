"""Turns binary relations into adjacency lists, over one dense and ordered numbering of nodes."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ....kernels.device.device import address_of, buffer_of
from ....kernels.joins import join_plan as plan
from ....schemas.errors import StoppedError
from .plan_writer import PlanWriter, running_totals, starts_of
from .relation import Relation
from .values import Codes

# A node's neighbours also get a bitmap if it has at most so many words for each of them.
_WORDS_PER_NEIGHBOUR = 4
_MOST_SPAN_PER_ROW = 16
_MOST_NODES = 2**32 - 64


class Graph(NamedTuple):
    """One relation's adjacency lists: node n has `targets[starts[n] : starts[n + 1]]`."""

    offset: int
    """Of its Adjacency in the plan."""
    starts: NDArray[np.int64]
    targets: NDArray[np.uint32]
    most_neighbours: int
    set_words: int
    """Room for any subset of a node's neighbours."""


def encode(relations: Sequence[Relation], writer: PlanWriter) -> tuple[Codes, list[Graph]]:
    """The nodes in order, and a graph for each sorted relation."""
    rows = sum(relation.rows for relation in relations)
    writer.bench.reserve(64 * rows)
    columns = [column for relation in relations for column in relation.cells]
    ends = [relation.ends(index) for relation in relations for index in range(2)]
    least, greatest = min(pair[0] for pair in ends), max(pair[1] for pair in ends)
    if greatest - least < _MOST_SPAN_PER_ROW * rows:
        codes = [column.astype(np.int64, copy=False) for column in columns]
        codes = [column - least for column in codes] if least else codes
        present = np.zeros(greatest - least + 1, np.bool_, like=codes[0])
        for column in codes:
            present[column] = True
        nodes = np.flatnonzero(present) + least
        if len(nodes) < len(present):
            ranks = np.cumsum(present) - 1
            codes = [ranks[column] for column in codes]
    else:
        nodes, ranks = np.unique(np.concatenate(columns).astype(np.int64), return_inverse=True)
        cuts = itertools.accumulate(map(len, columns), initial=0)
        codes = [ranks[begin:end] for begin, end in itertools.pairwise(cuts)]
    if len(nodes) > _MOST_NODES:
        raise StoppedError(f"{writer.query.place}: this rule joins over 4 billion distinct values.")
    pairs = zip(codes[::2], codes[1::2], strict=True)
    return nodes, [_graph(sources, targets, len(nodes), writer) for sources, targets in pairs]


def _graph(sources: Codes, targets: Codes, node_count: int, writer: PlanWriter) -> Graph:
    device = writer.bench.device
    starts = starts_of(sources, node_count)
    degrees = np.diff(starts)
    busy = np.flatnonzero(degrees >= plan.LEAST_FOR_BITMAP)
    first, last = targets[starts[busy]], targets[starts[busy + 1] - 1]
    needed = (last >> 6) - (first >> 6) + 1
    spans = np.zeros(node_count, np.int64, like=degrees)
    spans[busy] = needed * (needed <= _WORDS_PER_NEIGHBOUR * degrees[busy])
    word_starts = running_totals(spans)
    words = device.array("bitmaps", (int(word_starts[-1]) + 1,), np.uint64)
    writer.held.append(words)
    narrow = targets.astype(np.uint32)
    adjacency = plan.Adjacency(
        writer.address("starts", starts),
        writer.address("targets", narrow),
        writer.address("starts", word_starts),
        address_of(words),
    )
    subject = buffer_of("adjacency", device.keep("adjacency", np.array(adjacency, np.int64)))
    workers = plan.workers_for_items(device, node_count, 4 * len(targets))
    device.enqueue(plan.FILL_BITMAPS, {"subject": subject, "count": node_count}, workers)
    most = int(degrees.max())
    return Graph(writer.add(adjacency), starts, narrow, most, max(int(spans.max()), most // 2 + 1))
