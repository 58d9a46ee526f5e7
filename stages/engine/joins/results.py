"""Evaluates a query that is not recursive: lists its rows, or folds them by group."""

import contextlib
from collections.abc import Iterator

import numpy as np

from ....kernels.device.device import buffer_of
from ....kernels.joins import join_plan as plan
from ....kernels.joins.join_plan import Sink
from ....schemas.traces.joins import Purpose
from .evaluation import Engine, Evaluation, Slices
from .fragment import Aggregate, Interval
from .ordering import choose_order
from .plan_writer import Site
from .query import Argument, Match, Query, first_of_several_projections, simplified
from .relation import Relation, narrowest
from .row_set import RowSet
from .shapes import shape_of

# Up to so many matches for each input row are written with their duplicates, and sorted later.
_MATCHES_PER_INPUT_ROW, _FEW_MATCHES = 2, 2**14
# With fewer rows than this, no estimate of the work could make a GPU pay.
_FEW_ROWS = 2**12
_SINKS = {"count": Sink.COUNT_BY_GROUP, "sum": Sink.SUM, "min": Sink.LEAST, "max": Sink.GREATEST}


@contextlib.contextmanager
def _evaluating(engine: Engine, query: Query, purpose: Purpose) -> Iterator[Evaluation]:
    work = float(query.rows_in)
    if shape := shape_of(query):
        work = max(match.relation.rows for match in query.matches) ** (
            1.3 if shape == "triangle" else 1.6
        )
    elif work > _FEW_ROWS and len(query.matches) > 1:
        work = choose_order(query, None).work
    evaluation = Evaluation(engine, query.place, purpose, engine.device_for(work))
    evaluation.rows_in = query.rows_in
    try:
        yield evaluation
    except MemoryError:
        raise engine.memory.refusal(query.place, "found less memory free") from None
    evaluation.pause()
    evaluation.trace()


def list_rows(engine: Engine, asked: Query, purpose: Purpose) -> Relation:
    query = simplified(asked)
    if query is None:
        with _evaluating(engine, asked._replace(matches=()), purpose):
            return Relation.empty(len(asked.outputs))
    if not shape_of(query) and (split := first_of_several_projections(query)):
        part = Match(
            list_rows(engine, split[0]._replace(is_part=True), "projection"), split[0].outputs
        )
        return list_rows(engine, query._replace(matches=(part, *split[1]), is_part=True), purpose)
    with _evaluating(engine, query, purpose) as evaluation:
        if not query.conditions and len(query.matches) < 2:
            rows = _copied(query, evaluation)
        else:
            slices = evaluation.slices(evaluation.prepare(query))
            rows = write_rows(query, evaluation, slices) or _collected(query, evaluation, slices)
            evaluation.note_dispatch(slices.join)
        evaluation.rows_out = rows.rows
    return rows


def _copied(query: Query, evaluation: Evaluation) -> Relation:
    """Columns are shared, so a rule that only picks some needs no kernel."""
    evaluation.note_plan("copy", is_taken=True)
    source = query.matches[0] if query.matches else Match(Relation([], 1), ())
    relation = source.fixed
    if query.outputs == source.arguments:
        return relation
    evaluation.reserve(8 * relation.rows * sum(isinstance(one, int) for one in query.outputs))
    columns = [
        np.full(relation.rows, one, narrowest((one, one)))
        if isinstance(one, int)
        else relation.columns[source.arguments.index(one)]
        for one in query.outputs
    ]
    is_distinct = relation.is_distinct and set(source.arguments) <= set(query.outputs)
    return Relation(columns, relation.rows, is_distinct)


def write_rows(query: Query, evaluation: Evaluation, slices: Slices) -> Relation | None:
    """Counts first, so that it knows whether they fit. None if there may be many duplicates."""
    device, join, memory = evaluation.device, slices.join, evaluation.engine.memory
    kinds = [np.dtype(narrowest(query.ends(output))) for output in query.outputs]
    row_bytes = max(1, sum(kind.itemsize for kind in kinds))
    most = memory.limit // row_bytes
    if not join.is_distinct:
        most = min(most, _MATCHES_PER_INPUT_ROW * query.rows_in + _FEW_MATCHES)
    status = evaluation.run(slices, Sink.COUNT, None, most)
    if status.stop and join.is_distinct:
        raise memory.refusal(query.place, f"has over {most:,} results, which take more")
    if status.stop:
        return None
    evaluation.reserve(status.matches * row_bytes)
    columns = [device.array("rows", (status.matches,), kind) for kind in kinds]
    if status.matches and columns:
        counts = plan.fetch(device, slices.positions)
        device.write(buffer_of("counts", slices.positions), np.cumsum(counts) - counts)
        table = plan.Table(len(columns), status.matches).words(0, columns)
        evaluation.run(slices, Sink.WRITE, device.keep("table", table))
    is_sorted = join.is_in_order and list(query.outputs[: len(join.order)]) == join.order
    fetched = [plan.fetch(device, column) for column in columns]
    return Relation(fetched, status.matches, join.is_distinct, is_sorted)


def _collected(query: Query, evaluation: Evaluation, slices: Slices) -> Relation:
    rows = RowSet(evaluation.device, [query.ends(one) for one in query.outputs], evaluation.reserve)
    rows.use_bits_if_small(query.rows_in, query.outputs[:1] == tuple(slices.join.order[-1:]))
    rows.grow(query.rows_in + plan.WAITING_ROWS * slices.workers)
    evaluation.fill(rows, slices)
    return rows.relation()


def fold_rows(
    engine: Engine, asked: Query, terms: tuple[Argument, ...], aggregate: Aggregate
) -> Relation:
    """Each group of the query's outputs that has a match, and its aggregate over distinct terms."""
    size, function = len(asked.outputs), aggregate.function
    query = simplified(asked._replace(outputs=asked.outputs + terms))
    if query is None:
        with _evaluating(engine, asked._replace(matches=()), "aggregate"):
            return Relation.empty(size + 1)
    weight = None if function == "count" else Site(aggregate.place, f"#{function}", "tuple ignored")
    counted = query.outputs[size:] if function in ("count", "sum") else ()
    if function in ("count", "sum") and not _has_a_match_for_each_row(query):
        names = tuple(f"V{index}" for index in range(len(query.outputs)))
        distinct = Match(list_rows(engine, query, "projection"), names)
        query = Query((distinct,), (), names[:size], query.place)
        return fold_rows(engine, query, names[size:], aggregate)
    query = query._replace(outputs=query.outputs[: size + bool(weight)])
    with _evaluating(engine, query, "aggregate") as evaluation:
        join = evaluation.prepare(query, None, counted, weight)
        slices = evaluation.slices(join)
        ends = [query.ends(one) for one in query.outputs[:size]]
        groups = RowSet(evaluation.device, ends, evaluation.reserve, has_totals=True)
        groups.grow(_likely_groups(query, size), keeping_rows=False)
        while evaluation.run(slices, _SINKS[function], groups.table).stop:
            groups.grow(keeping_rows=False)
        evaluation.note_dispatch(join)
        evaluation.rows_out = groups.count_rows()
        totals = plan.fetch(evaluation.device, groups.totals[: 2 * groups.rows])
        low, high = totals[::2].copy(), totals[1::2]
        if function in ("min", "max"):
            low = engine.values.from_ranks((~low if function == "min" else low).view(np.uint64))
        elif (high != low >> 63).any() or engine.values.is_symbol(low).any():
            raise evaluation.overflow(Site(aggregate.place, ""))
    return Relation([*groups.relation().columns, low], is_distinct=True)


def _has_a_match_for_each_row(query: Query) -> bool:
    varying = {name for match in query.matches for name in match.variables}
    varying |= {one.variable for one in query.conditions if isinstance(one, Interval)}
    settled, size = set(query.outputs), 0
    # A column that repeats no value, as a key, settles the rest of its row.
    while not varying <= settled and size < (size := len(settled)):
        for match in query.matches:
            known = [at for at, name in enumerate(match.arguments) if name in settled]
            if len(known) < len(match.arguments) and any(map(match.fixed.is_unique, known)):
                settled.update(match.arguments)
    return varying <= settled


def _likely_groups(query: Query, size: int) -> int:
    varieties = [
        match.fixed.variety(match.arguments.index(name))
        for name in query.outputs[:size]
        for match in query.matches
        if name in match.arguments
    ]
    return max(varieties, default=0)
