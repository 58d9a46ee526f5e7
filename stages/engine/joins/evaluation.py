"""Runs the evaluation of one rule: launches its kernels, counts what ran, and traces that."""

import contextlib
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ....kernels.device.cuda import CudaDevice, failing_in_cupy
from ....kernels.device.device import Array, Device, Kernel, address_of, buffer_of
from ....kernels.device.ledger import Launch, Ledger
from ....kernels.device.selection import Devices
from ....kernels.joins import join_plan as plan
from ....kernels.joins.join_plan import Sink, Stop
from ....schemas.errors import InputError
from ....schemas.traces.candidates import KernelTiming
from ....schemas.traces.counters import RuntimeCounters
from ....schemas.traces.joins import JoinRow, Purpose
from ...base.waiting import interruptibly
from ..core.memory import Memory
from ..core.observer import Observer
from ..language.diagnostics import undefined_operation
from ..language.places import Place
from .gpu_launches import blocks_and_slices, run_in_turns
from .prepared import Prepared, Slices
from .query import Query, Site
from .relation import Relation
from .row_set import RowSet
from .values import Values

# What trying one binding costs, in the operations on a word that the device layer reckons in.
_OPERATIONS_PER_BINDING = 64
_SLICES_PER_WORKER = 64
_MOST_SLICES = 2**17
# A join that cannot try more bindings than this is over before anyone could want to stop it.
_BRIEF = 10**8


class Engine(NamedTuple):
    """What all the evaluations of one program share."""

    devices: Devices
    values: Values
    memory: Memory
    observer: Observer
    progress: Callable[[str], None]
    warnings: dict[str, None]

    @property
    def gpu(self) -> CudaDevice | None:
        """The GPU, if it was required or some join has been given to it."""
        return self.devices.gpu_in_use

    def device_for(self, work: float, inputs: Iterable[Relation]) -> Device:
        """Any join of a relation that lies on a GPU runs there, so that none has to come back."""
        gpu = next((rows.gpu for rows in inputs if rows.gpu), None)
        device = gpu or self.devices.choose(_OPERATIONS_PER_BINDING * work)[0]
        device.prepare([plan.JOIN_TRIES, plan.JOIN_GRAPH, plan.FOLLOW_DELTA])
        return device

    def placed(self, query: Query) -> Query:
        """Moves a query to a GPU that it must run on, before any of its rows is selected."""
        return query.on(self.device_for(0, query.relations)) if self.gpu else query

    @contextlib.contextmanager
    def blaming(self, place: Place) -> Iterator[None]:
        """Names the rule if either the host's memory or the GPU's runs out."""
        with self.memory.blaming(place), failing_in_cupy(f"join for {place}"):
            yield

    def trace_downloads(self, place: str) -> None:
        """Traces what a GPU has sent back since its last join, which is mostly the results."""
        if self.gpu and (ledger := self.gpu.take_ledger()).bytes_to_host:
            self.observer.trace(
                JoinRow.of_download(place, ledger.bytes_to_device, ledger.bytes_to_host)
            )


class Evaluation:
    """One rule's work on one device, which ends as a row of the `joins` trace."""

    def __init__(self, engine: Engine, place: Place, purpose: Purpose, device: Device) -> None:
        self.engine = engine
        self.place = place
        self.device = device
        self.values = engine.values
        self.reserve = engine.memory.reserving(place)
        self.sites: list[Site] = []
        self.rows_in = self.rows_out = self.rounds = 0
        self.seconds = 0.0
        self._purpose: Purpose = purpose
        self.planned_route = self.route_taken = "none"
        self._counts: Counter[str] = Counter()
        self._launches: list[Launch] = []
        self._bytes_to_device = self._bytes_to_host = 0
        self._early_row_bytes: int | None = None
        self._started = time.perf_counter()

    def count(self, counter: str, amount: int = 1) -> None:
        self._counts[counter] += amount

    def note_dispatch(self, join: Prepared) -> None:
        """Once a join's kernel has run, however many passes that took."""
        self.route_taken = join.route
        if join.route != "scan":
            family = "wcoj_" if join.kernel is plan.JOIN_GRAPH else ""
            self.count(f"{family}{join.route}_dispatch_count")

    def slices(self, join: Prepared, begin: int = 0, end: int | None = None) -> Slices:
        end = join.items if end is None else end
        work = join.work * (end - begin) / max(1, join.items)
        items, operations = end - begin, _OPERATIONS_PER_BINDING * work
        if self.device is self.engine.gpu:
            workers, count = blocks_and_slices(self.device, join.header, items, work)
        else:
            workers = self.device.workers(items, operations, 8 * join.header.scratch_words)
            count = min(items, workers * _SLICES_PER_WORKER, _MOST_SLICES) if workers > 1 else 1
        counts = self.device.array("counts", (count,), np.int64)
        words = self.device.keep("plan", np.array(join.words(), np.int64))
        return Slices(join, words, join.cuts(counts, begin, end), counts, workers)

    def run(self, slices: Slices, sink: Sink, table: Array | None, most: int = 0) -> plan.Status:
        arguments = {
            "join": address_of(slices.words),
            "sink": int(sink),
            "cuts": address_of(slices.cuts),
            "slices": slices.positions.size,
            "positions": address_of(slices.positions),
        }
        join, tables = slices.join, [] if table is None else [table]
        is_brief = join.most_work < _BRIEF
        return self.launch(join.kernel, arguments, [join], tables, slices.workers, most, is_brief)

    def launch(
        self,
        kernel: Kernel,
        arguments: dict[str, Any],
        joins: Sequence[Prepared],
        tables: Sequence[Array],
        workers: int,
        most: int,
        is_brief: bool = False,
    ) -> plan.Status:
        device, fields = self.device, len(plan.Status._fields)
        is_on_gpu = device is self.engine.gpu
        headers = [join.header for join in joins]
        words = max(header.block_words if is_on_gpu else header.scratch_words for header in headers)
        self.reserve(0 if is_on_gpu else 8 * words * workers)
        status = device.keep("status", np.array([*plan.Status(most=most), *[0] * len(self.sites)]))
        targets = device.keep("targets", np.array([*map(address_of, tables), 0], np.int64))
        arguments |= {
            "join_count": len(joins),
            "targets": buffer_of("targets", targets),
            "status": buffer_of("status", status),
            "scratch": device.buffer("join scratch", 8 * words * workers),
            "scratch_words": words,
        }

        def stop() -> None:
            status[0] |= Stop.INTERRUPTED

        def tick(seconds: float) -> None:
            self.engine.progress(f"joining for {self.place}, {self.seconds + seconds:.0f} s")

        if is_on_gpu:
            reported = run_in_turns(device, kernel, arguments, workers, tick)
        else:
            if is_brief:
                device.launch(kernel, arguments, workers)
            else:
                interruptibly(lambda: device.launch(kernel, arguments, workers), tick, stop)
            reported = plan.fetch(device, status, plan.COUNTS).tolist()
        self._report_faults(reported[fields:])
        return plan.Status(*reported[:fields])

    def fill(self, rows: RowSet, slices: Slices) -> None:
        """Adds a join's results to a set. Repeating that once it has grown does no harm."""
        while True:
            stop = self.run(slices, Sink.INSERT, rows.table).stop
            rows.count_rows()
            if not stop:
                return
            rows.grow(rows.rows + 2 * plan.WAITING_ROWS * slices.workers)

    def _report_faults(self, faults: list[int]) -> None:
        for site, fault in zip(self.sites, faults, strict=True):
            if fault & plan.OVERFLOW:
                raise self.overflow(site.place)
            if fault & plan.UNDEFINED and site.place:
                text = undefined_operation(site.written, site.fault)
                self.engine.warnings[f"{site.place}: {text}"] = None

    def overflow(self, place: Place | None) -> InputError:
        return (place or self.place).error(
            "a result here overflows: integers have 64 bits. Use larger units, or add a bound.",
        )

    def pause(self) -> None:
        """Ends a stretch of this rule's work. A recursion has many."""
        self.share(self.device.take_ledger(), time.perf_counter() - self._started)

    def resume(self) -> None:
        self._started = time.perf_counter()

    def finish(self) -> None:
        """Ends the work of a rule that has only one stretch."""
        ledger = self.device.ledger
        self._early_row_bytes = sum(
            read.size
            for read in ledger.reads
            if read.name != plan.COUNTS and 0 < read.launches_before < len(ledger.reports)
        )
        self.pause()

    def share(self, ledger: Ledger, seconds: float) -> None:
        self._launches += ledger.launches
        self._bytes_to_device += ledger.bytes_to_device
        self._bytes_to_host += ledger.bytes_to_host
        self.seconds += seconds

    def ended(self, query: Query, result: Relation) -> Relation:
        """Traces an evaluation that had one stretch of work, and passes its result on."""
        self.rows_in, self.rows_out = query.rows_in, result.rows
        self.finish()
        self.trace()
        return result

    def trace(self) -> None:
        observer, launches = self.engine.observer, self._launches
        if self._counts:
            totals = Counter(dict(observer.counters)) + self._counts
            observer.counters = RuntimeCounters(**totals)
            self._counts.clear()
        ran: dict[str, Any] = {}
        if launches:
            ran = {
                "path": "device" if all(run.path == "device" for run in launches) else "cpu",
                "instruction_set": max(launches, key=lambda run: run.nanoseconds).instruction_set,
                "threads": max(run.threads for run in launches),
                "kernel_launches": len(launches),
                "kernel_timing": KernelTiming(
                    nanoseconds=sum(run.nanoseconds for run in launches), clock=launches[0].clock
                ),
            }
        observer.trace(
            JoinRow(
                rule=self.place.text,
                place=str(self.place),
                purpose=self._purpose,
                planned_route=self.planned_route,
                route_taken=self.route_taken,
                rows_in=self.rows_in,
                rows_out=self.rows_out,
                rounds=self.rounds,
                seconds=self.seconds,
                bytes_to_device=self._bytes_to_device,
                bytes_to_host=self._bytes_to_host,
                early_row_bytes=self._early_row_bytes,
                **ran,
            )
        )
