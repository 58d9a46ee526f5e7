"""Takes the tables through the row engine a part at a time, and collects the results."""

import contextlib
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import pyarrow as pa

from ....kernels.device.host import available_threads
from ....schemas.settings.solve import SolveOptions
from ....schemas.traces.rows import RowTotalRow
from ....schemas.traces.runs import WarningRow
from ...tables.spool import Spool
from ...tables.stored import AnyTable
from ..answers.answer import table_names
from ..answers.row_results import NewSpool, RowResults
from ..answers.stage_inputs import StageInputs
from ..core.names import Signature
from ..core.observer import Observer
from ..division import Division
from ..rows.parts import Part, parts
from ..solving.views import Deadline
from .blocks import Block
from .byproducts import NewByproduct
from .part_work import Counts, PartResult, PartWork, decide_part
from .result_table import Heading, ResultTable
from .task import Task

MOST_ROWS_OF_A_PART = 2**18
# A part has fewer rows where each has many cells or atoms, so that its memory stays bounded.
_MOST_CELLS, _MOST_ATOMS, _FEWEST_ROWS = 2**23, 2**24, 2**14
_MOST_THREADS = 8

Given = TypeVar("Given")
Made = TypeVar("Made")


def decide_rows(
    division: Division,
    tables: Mapping[str, AnyTable],
    options: SolveOptions,
    observer: Observer,
    deadline: Deadline,
    inputs: StageInputs | None = None,
    wanted: Sequence[NewByproduct] = (),
) -> RowResults:
    """Returns the local predicates that are shown or that the rest reads. May run out of time."""
    grouping = division.locality.grouping
    total = sum(len(tables[link.table]) for link in grouping)
    made = [new(division) for new in wanted]
    if options.bounds and inputs:
        from .bounds import bounds_for  # most solves have none

        made = [*bounds_for(division, tables, options, inputs, observer), *made]
    task = Task(division, options, made, total)

    def progress(done: int, rows: int, verb: str = "decided") -> None:
        deadline.check()
        observer.rows_done(done, rows, verb)

    def say(message: str) -> None:
        deadline.check()
        observer.progress(message)

    def new_spool(schema: pa.Schema, coded: Sequence[str]) -> Spool:
        return Spool(observer.scratch, schema, coded, behind=_threads(options) > 1)

    columns = division.locality.columns_read(division.asked)
    for name, more in (pair for byproduct in made for pair in byproduct.columns().items()):
        columns[name] = [*dict.fromkeys([*columns[name], *more])]
    rows = _rows_of_a_part(division, columns)
    by_file = None
    if observer.shelf:
        from .by_file.deciding import file_by_file

        by_file = file_by_file(task, tables, columns, rows, observer.shelf, observer)
    if by_file:
        task.keeps_parts_apart, cut = True, by_file.find_kept(_threads(options), say)
    else:
        cut = parts(tables, grouping, columns, rows, lambda: observer.scratch, say)
    facts = {asked: list[Block]() for asked in division.handed}
    findings, counts = [list[Any]() for _ in task.byproducts], Counts()
    with contextlib.ExitStack() as stack:
        results = {
            signature: stack.enter_context(_result(task, signature, new_spool, observer))
            for signature in division.shown
        }
        progress(0, total)
        said = {row.message for row in observer.traced(WarningRow)}
        decided = stack.enter_context(contextlib.closing(_results(task, cut, observer, deadline)))
        for found in by_file.results(decided) if by_file else decided:
            for warning in found.warnings:
                if warning not in said:
                    observer.warn(warning)
                    said.add(warning)
            for signature, draft in found.drafts.items():
                if draft:
                    results[signature].add(draft)
            for asked, blocks in found.facts.items():
                facts[asked] += blocks
            for own, more in zip(findings, found.findings, strict=True):
                own += more
            counts = Counts(*map(sum, zip(counts, found.counts, strict=True)))
            progress(counts.rows_read + counts.rows_reused, total)
        names = ", ".join(link.table for link in grouping)
        observer.trace(RowTotalRow(tables=names, rows_in=total, **counts._asdict()))
        relations = {signature: result.finish(progress) for signature, result in results.items()}
    byproducts = list(zip(task.byproducts, findings, strict=True))
    return RowResults(relations, division.units, new_spool, _lookups(facts), byproducts)


def _rows_of_a_part(division: Division, columns: Mapping[str, Sequence[str]]) -> int:
    rows = _MOST_CELLS // max([1, *map(len, columns.values())])
    for widths, policy in division.policies.items():
        atoms, slots = sum(map(len, policy.atoms.values())), sum(width for _, width in widths)
        rows = min(rows, _MOST_ATOMS * slots // max(atoms, 1))
    return min(MOST_ROWS_OF_A_PART, max(_FEWEST_ROWS, rows))


def _threads(options: SolveOptions) -> int:
    return min(options.threads or available_threads(), _MOST_THREADS)


def _result(
    task: Task, signature: Signature, new_spool: NewSpool, observer: Observer
) -> ResultTable:
    """The rest of the program can still change a table's name, which then costs a copy."""
    name = table_names(task.division.shown)[signature]
    output, columns = (
        task.options.outputs.get(name),
        [f"arg{n + 1}" for n in range(signature.arity)],
    )
    if output and len(output.columns) == signature.arity:
        columns = output.columns
    units = {at: own for (shown, at), own in task.division.units.items() if shown == signature}
    heading = Heading(signature, task.kinds(signature), name, columns, units)
    return ResultTable(heading, new_spool, lambda: observer.scratch)


def _lookups(facts: Mapping[Any, Sequence[Block]]) -> dict[Any, Any]:
    if not facts:
        return {}
    from .passed_facts import lookup_of  # most programs have no rest

    return {asked: lookup_of(blocks, asked.signature.arity) for asked, blocks in facts.items()}


def _results(
    task: Task, cut: Sequence[Part], observer: Observer, deadline: Deadline
) -> Generator[PartResult, None, None]:
    """Yields each part's result in turn. Only this thread runs the chain and tells the observer."""
    if len(cut) > 1:
        left = task.options.model_copy(update={"time_limit": deadline.seconds_left(), "threads": 1})
        sent = Task(task.division, left, task.byproducts, task.rows_in_all, task.keeps_parts_apart)
        if (spread := observer.spread_parts(decide_part, sent, cut, deadline.check)) is not None:
            yield from spread
            return
    work, threads = PartWork(task, observer, deadline), _threads(task.options)
    if threads == 1 or len(cut) == 1:
        for part in cut:
            yield work.finish(work.assemble(work.decide(work.prepare(part))))
        return
    pool = ThreadPoolExecutor(threads, "parts")
    try:
        decided = map(work.decide, _ahead(pool, work.prepare, cut, threads))
        yield from map(work.finish, _ahead(pool, work.assemble, decided, threads // 2))
    finally:
        pool.shutdown(cancel_futures=True)


def _ahead(
    pool: ThreadPoolExecutor, step: Callable[[Given], Made], items: Iterable[Given], most: int
) -> Iterator[Made]:
    """As `map`, but the pool works on up to so many items beyond the one that is awaited."""
    pending = deque[Future[Made]]()
    for item in items:
        pending.append(pool.submit(step, item))
        if len(pending) > most:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()
