"""Decides one part of the tables, in four steps of which two may run on any thread.

`prepare` reads the part, `decide` takes it through the chain, `assemble` lists its atoms, and
`finish` gives the general engine what was set aside. `decide_part` is all four, for a cluster.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ....kernels.device.selection import Devices
from ....kernels.rows.program import Decided, RowJob
from ....schemas.traces.runs import WarningRow
from ..core.names import Signature
from ..core.observer import Observer
from ..core.table_facts import Mask
from ..rows.bits import mask_of
from ..rows.lowering import Prepared
from ..rows.parts import Part
from ..rows.policy import Asked, Units
from ..rows.rounds import Label, RowChain
from ..rows.units import Members, members_of, tables_of, units_of
from ..solving.views import Deadline
from .blocks import Block
from .byproducts import DecidedUnits
from .drafts import Draft, draft_of
from .readout import Outcomes, Readout
from .task import Compiled, Task
from .unit_rows import UnitRows
from .unit_values import UnitValues


class Counts(NamedTuple):
    """As in the trace table `row_totals`."""

    rows_read: int = 0
    units: int = 0
    units_to_chain: int = 0
    units_from_chain: int = 0
    units_to_general: int = 0
    rows_reused: int = 0


class PartResult(NamedTuple):
    """All that is kept of a part. It pickles."""

    drafts: Mapping[Signature, Draft | None]
    facts: Mapping[Asked, Sequence[Block]]
    findings: Sequence[Sequence[Any]]
    """For each byproduct."""
    counts: Counts
    warnings: Sequence[str] = ()
    """Those of the units that were set aside. Other parts may have the same."""


class PreparedPart(NamedTuple):
    tables: Mapping[str, pa.Table]
    buckets: list[tuple[Compiled, Units, Prepared]]
    aside: list[Members]
    """The units that are too large for the chain."""
    counts: Counts


class DecidedPart(NamedTuple):
    part: PreparedPart
    buckets: list[DecidedUnits]


class AssembledPart(NamedTuple):
    decided: DecidedPart
    blocks: list[dict[Asked, list[Block]]]
    """For each bucket, without the units that were set aside."""
    drafts: dict[Signature, Draft | None]


class PartWork:
    """Works on the parts of one solve, for one observer."""

    def __init__(self, task: Task, observer: Observer, deadline: Deadline) -> None:
        self._task, self.observer, self._deadline = task, observer, deadline
        division, options = task.division, task.options
        devices = Devices(observer.device, options.threads)
        self._chain = RowChain(
            observer, devices, options.workspace, task.rows_in_all, deadline.check
        )
        self._label = ", ".join(link.table for link in division.locality.grouping)

    def prepare(self, part: Part) -> PreparedPart:
        tables = part.read()
        found = units_of(tables, self._task.division.locality.grouping)
        buckets, aside, too_large = [], [found.too_large], found.too_large_count
        for units in found.sized:
            if compiled := self._task.compiled(units.widths):
                buckets.append((compiled, units, compiled.lowered.prepare(units)))
            else:
                aside.append(members_of(units))
                too_large += units.count
        counts = Counts(sum(map(len, tables.values())), found.count, units_to_general=too_large)
        return PreparedPart(tables, buckets, aside, counts)

    def decide(self, part: PreparedPart) -> DecidedPart:
        """Runs on the observer's thread."""
        buckets, seen = [], set() if self._task.keeps_parts_apart else self._task.oddities_seen
        for (readout, lowered), units, prepared in part.buckets:
            decided, policy = lowered.decide(prepared, self._through_chain), readout.policy
            outcomes = Outcomes(readout, decided, units.count)
            for_general = mask_of(decided.set_aside | outcomes.words(policy.doubt)[0], units.count)
            self._add_first_oddities(readout, units, outcomes, for_general, seen)
            bucket = DecidedUnits(
                policy, units, prepared, outcomes, for_general, self._through_chain
            )
            for byproduct in self._task.byproducts:
                if (more := byproduct.needs_general(bucket)) is not None:
                    for_general |= more
            buckets.append(bucket)
        return DecidedPart(part, buckets)

    def _through_chain(self, job: RowJob, layer: int, purpose: str = "answers") -> Decided:
        return self._chain.decide(job, Label(self._label, layer, purpose))

    def _add_first_oddities(
        self, readout: Readout, units: Units, outcomes: Outcomes, for_general: Mask, seen: set[Any]
    ) -> None:
        # The fault may be that of an empty slot, so a unit that surely drops one is sent as well.
        for oddity in readout.policy.oddities:
            for sure in oddity:
                if (key := (units.widths, oddity.dropped, sure)) in seen:
                    continue
                if (holds := outcomes.words(oddity.dropped)[0] & ~outcomes.words(sure)[1]).any():
                    for_general[mask_of(holds, units.count).argmax()] = True
                    seen.add(key)

    def assemble(self, decided: DecidedPart) -> AssembledPart:
        pairs = zip(decided.part.buckets, decided.buckets, strict=True)
        blocks = [self._blocks(compiled.readout, bucket) for (compiled, _, _), bucket in pairs]
        drafts = {}
        for signature in self._task.division.shown:
            own = [block for bucket in blocks for block in bucket[Asked(signature)]]
            drafts[signature] = draft_of(own, self._task.kinds(signature))
        return AssembledPart(decided, blocks, drafts)

    def _blocks(self, readout: Readout, bucket: DecidedUnits) -> dict[Asked, list[Block]]:
        held, for_general = bucket.prepared.reader.held, bucket.for_general
        values = UnitValues(bucket.policy, readout.ranged, bucket.outcomes.of, held)
        rows, found = UnitRows(bucket.outcomes, values, for_general), {}
        for asked in self._task.listed:
            kinds = self._task.kinds(asked.signature)
            found[asked] = rows.blocks(readout.families[asked], readout.unions[asked], kinds)
        shown = {signature: found[Asked(signature)] for signature in self._task.division.shown}
        for byproduct in self._task.byproducts:
            if (more := byproduct.cannot_take(bucket, shown)) is not None:
                for_general |= more
        if not for_general.any():
            return found
        return {
            asked: [block.take(~for_general[block.unit_of_rows]) for block in blocks]
            for asked, blocks in found.items()
        }

    def finish(self, assembled: AssembledPart) -> PartResult:
        """Runs on the observer's thread."""
        (part, buckets), blocks, drafts = assembled
        task, shown = self._task, self._task.division.shown
        facts = {
            asked: [_believed(own, asked) for bucket in blocks for own in bucket[source]]
            for asked, source in task.sources.items()
        }
        findings = [
            [
                byproduct.of_units(
                    bucket, {signature: own[Asked(signature)] for signature in shown}
                )
                for bucket, own in zip(buckets, blocks, strict=True)
            ]
            for byproduct in task.byproducts
        ]
        to_chain = sum(bucket.units.count for bucket in buckets)
        set_aside = sum(int(np.count_nonzero(bucket.for_general)) for bucket in buckets)
        counts = part.counts._replace(
            units_to_chain=to_chain,
            units_from_chain=to_chain - set_aside,
            units_to_general=part.counts.units_to_general + set_aside,
        )
        quiet: Any = _HoldingWarnings(self.observer)
        if counts.units_to_general:
            from .aside_rows import blocks_in  # most parts have none

            members = (members_of(own.units, own.for_general) for own in buckets)
            tables = tables_of(part.tables, [*part.aside, *members])
            self._deadline.check()
            answer = task.division.aside.solve(tables, task.options, quiet, self._deadline)
            solved = blocks_in(answer, {asked.signature for asked in self._task.listed})
            for signature in shown:
                others = [draft] if (draft := drafts[signature]) else []
                drafts[signature] = draft_of(solved[signature], task.kinds(signature), others)
            for asked, own in facts.items():
                own += [_believed(block, asked) for block in solved[asked.signature]]
            for byproduct, own in zip(task.byproducts, findings, strict=True):
                own.append(byproduct.of_aside(answer, tables, self.observer, self._deadline))
        return PartResult(drafts, facts, findings, counts, quiet.warnings)


class _HoldingWarnings:
    """An observer that collects the warnings, and passes all else on to another."""

    def __init__(self, observer: Observer) -> None:
        warnings = list[str]()
        vars(self).update(_observer=observer, warnings=warnings, warn=warnings.append)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._observer, name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._observer, name, value)

    def traced(self, record: Any) -> list[Any]:
        return [] if record is WarningRow else self._observer.traced(record)


def _believed(block: Block, asked: Asked) -> Block:
    block = block._replace(units=None)
    return block.take(block.known) if asked.modality == "k" else block


def decide_part(task: Task, part: Part, observer: Observer) -> PartResult:
    """Does all the work on one part here. `task.options` has the time that is left."""
    work: PartWork | None = getattr(task.of_thread, "work", None)
    if work is None or work.observer is not observer:
        work = task.of_thread.work = PartWork(
            task, observer, Deadline.after(task.options.time_limit)
        )
    return work.finish(work.assemble(work.decide(work.prepare(part))))
