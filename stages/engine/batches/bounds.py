"""Finds the bounds on local predicates. Units share no blank, so their extremes add up.

Most possible rows can hold and can fail whatever the others do. Those that are tied within a unit
are settled by more gates. The general engine takes the rest, and any weight that rests on a blank.
"""

import time
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction

import numpy as np
import pyarrow as pa

from ....schemas.settings.solve import SolveOptions
from ....schemas.traces.solver import DomainRow
from ...tables.description import Description
from ...tables.stored import AnyTable, StoredTable
from ..answers.answer import Answer, table_names
from ..answers.bounds.extremes import Effort
from ..answers.bounds.keys import key_of
from ..answers.bounds.open_values import require_unmerged
from ..answers.result_rows import Relation
from ..answers.stage_inputs import StageInputs
from ..core.names import OTHER, Signature
from ..core.numbers import places_of
from ..core.observer import Observer
from ..core.program import Indices
from ..core.table_facts import Mask
from ..division import Division
from ..rows.circuit import GROUP, Circuit, Gate
from ..rows.policy import Asked, Policy
from ..rows.units import members_of
from ..solving.views import Deadline
from .arithmetic import Fractions, in_lowest_terms
from .blocks import Block
from .bound_findings import Finding, bound_table, end_to_end
from .bound_plans import BoundPlan, plan_bound
from .bound_rows import BoundRows
from .bound_ties import LargeTie, Tie, corrections, ties_among
from .byproducts import Byproduct, DecidedUnits
from .draft_columns import places_of_bottoms
from .unit_rows import UnitRows
from .unit_values import UnitValues

Blocks = Mapping[Signature, Sequence[Block]]


def bounds_for(
    division: Division,
    tables: Mapping[str, AnyTable],
    options: SolveOptions,
    inputs: StageInputs,
    observer: Observer,
) -> list[Byproduct]:
    """Returns one for each bound on a result of the row engine."""
    # The rest of the program may show the same name with another arity, which renames both.
    shown = {f"{name}_{own.arity}": own for own, name in table_names(division.shown).items()}
    shown |= {name: own for own, name in table_names(division.shown).items()}
    open_columns = {row.column_name for row in observer.traced(DomainRow) if OTHER in row.domain}
    facts = {name: inputs.tables[table] for name, table in inputs.facts.items()}
    found: list[Byproduct] = []
    for name, bound in options.bounds.items():
        signature, output = shown.get(bound.table), options.outputs.get(bound.table)
        # A wrong name or number of columns is refused once the results are known.
        if signature and len(output.columns if output else ()) in (0, signature.arity):
            plan = plan_bound(name, signature, division.locality, tables, options, inputs)
            found.append(Bound(plan, division, facts, open_columns))
    return found


def _may_be_rounded(numbers: Fractions) -> bool:
    bottom = numbers.bottom
    ends = isinstance(bottom, int) and places_of(Fraction(1, bottom)) is not None
    return not ends and not numbers.is_moment


class Bound(Byproduct):
    """Finds one bound."""

    def __init__(
        self,
        plan: BoundPlan,
        division: Division,
        facts: Mapping[str, AnyTable],
        open_columns: set[str],
    ) -> None:
        self._plan, self._facts, self._open_columns = plan, facts, open_columns
        self._uncertain = {
            name for name, table in facts.items() if Description.of(table.schema, name).uncertain
        }
        self._kinds = division.kinds.get(plan.signature) or [None] * plan.signature.arity
        self._ranged = division.ranged
        self._ties: dict[Circuit, list[Tie]] = {}

    def __getstate__(self) -> dict[str, object]:
        """The whole tables do not travel with the work on a part."""
        return {**vars(self), "_facts": {}}

    def columns(self) -> Mapping[str, Sequence[str]]:
        return {own: table.column_names for table, own in self._plan.linked.values() if own}

    def gates(self, policy: Policy) -> Sequence[Gate]:
        atoms, by = policy.atoms[Asked(self._plan.signature)], self._plan.grouping_arguments
        ties = self._ties[policy.circuit] = ties_among(atoms, policy, by, self._uncertain)
        return [gate for tie in ties for gate in tie.gates]

    def cannot_take(self, bucket: DecidedUnits, blocks: Blocks) -> Mask:
        found, own = np.zeros(bucket.units.count, np.bool_), blocks[self._plan.signature]
        self._mark_unlisted_values(bucket, own, found)
        for tie in self._ties[bucket.policy.circuit]:
            if isinstance(tie, LargeTie):
                all_hold, none_holds, two_hold = (bucket.outcomes.of(g)[0] for g in tie.gates)
                found |= two_hold & ~(all_hold & none_holds)
                if self._plan.settings.column and two_hold.any():
                    found |= self._have_both_signs(bucket, own, two_hold & ~found)
        return found

    def _mark_unlisted_values(
        self, bucket: DecidedUnits, blocks: Sequence[Block], found: Mask
    ) -> None:
        """Marks the units with a value that matters, and that a result does not write out."""
        plan, several = self._plan, None
        read = {plan.weight, *plan.grouping_arguments, *plan.keys}
        for block in blocks:
            units = block.unit_of_rows
            nulls = {at for at, values in enumerate(block.arguments) if values is None}
            if nulls & read:
                found[units] = True
            elif nulls:
                # A row with a null may stand for several atoms, or turn out to equal another.
                several = self._have_several_atoms(bucket) if several is None else several
                found[units[several[units]]] = True
            for values in (block.arguments[at] for at in plan.grouping_arguments):
                if isinstance(values, Fractions) and _may_be_rounded(values):
                    found[units[places_of_bottoms(in_lowest_terms(values)[1]) < 0]] = True

    def _have_several_atoms(self, bucket: DecidedUnits) -> Mask:
        atoms = bucket.policy.atoms[Asked(self._plan.signature)]
        return bucket.outcomes.several([atom.gate for atom in atoms], only_possible=False)

    def _have_both_signs(self, bucket: DecidedUnits, blocks: Sequence[Block], among: Mask) -> Mask:
        among = among & ~bucket.for_general
        blocks = [block.take(among[block.unit_of_rows] & ~block.known) for block in blocks]
        units = np.concatenate([np.zeros(0, np.int64), *(block.unit_of_rows for block in blocks)])
        tops = self._rows(bucket.units.tables).weights(blocks).top
        rises, falls = (
            np.bincount(units[own], None, len(among)) > 0 for own in (tops > 0, tops < 0)
        )
        return rises & falls

    def _rows(self, tables: Mapping[str, pa.Table]) -> BoundRows:
        own = {name: table for name, table in tables.items() if name != GROUP}
        return BoundRows(self._plan, self._kinds, own, own, self._open_columns)

    def of_units(self, bucket: DecidedUnits, blocks: Blocks) -> list[Finding]:
        start, rows = time.perf_counter(), self._rows(bucket.units.tables)
        is_all = bucket.units.rows[GROUP] is None or not self.columns()
        own = rows if is_all else rows.of_members(members_of(bucket.units))
        free = own.of_free_rows(blocks[self._plan.signature])
        ties = self._ties[bucket.policy.circuit]
        tied = [found for tie in ties for found in self._of_tie(tie, bucket, rows)]
        return [free._replace(seconds=time.perf_counter() - start), *tied]

    def _of_tie(self, tie: Tie, bucket: DecidedUnits, rows: BoundRows) -> Iterator[Finding]:
        """Corrects the totals of the units in which several of the tie's atoms are possible."""
        outcomes, gates = bucket.outcomes, [atom.gate for atom in tie.atoms]
        units = np.flatnonzero(outcomes.several(gates, only_possible=True) & ~bucket.for_general)
        if not len(units):
            return
        possible = np.array([np.logical_and(*outcomes.at(gate, units)) for gate in gates])
        count = int(np.count_nonzero(possible))
        if isinstance(tie, LargeTie):
            # In the others all can hold and all can fail, so the totals are right as they are.
            are_exclusive = ~outcomes.at(tie.two_hold, units)[0]
            units, possible = units[are_exclusive], possible[:, are_exclusive]
        values = UnitValues(bucket.policy, self._ranged, outcomes.of, bucket.prepared.reader.held)
        lister = UnitRows(outcomes, values, np.zeros(bucket.units.count, np.bool_))
        blocks = [
            lister.of_atom(atom, units[own], self._kinds)
            for atom, own in zip(tie.atoms, possible, strict=True)
            if own.any()
        ]
        places: Indices = np.where(possible, np.cumsum(possible).reshape(possible.shape) - 1, -1)
        patterns = tie.patterns(outcomes, units, possible)
        rows = rows.of_members(members_of(bucket.units, units)) if self.columns() else rows
        found = rows.finding(
            blocks, lambda *weighed: corrections(patterns, places, *weighed), False
        )
        yield found._replace(effort=Effort(direct_rows=-count, chain_rows=count))

    def of_aside(
        self, answer: Answer, tables: Mapping[str, pa.Table], observer: Observer, deadline: Deadline
    ) -> list[Finding]:
        def watch(_message: str = "") -> None:
            deadline.check()

        start = time.perf_counter()
        found = self._rows(tables).of_answer(answer, watch)
        return [found._replace(seconds=time.perf_counter() - start)]

    def as_reused(self, finding: Sequence[Finding]) -> list[Finding]:
        return [own._replace(seconds=0.0) for own in finding]

    def tables(
        self,
        findings: Sequence[Sequence[Finding]],
        answer: Answer,
        observer: Observer,
        deadline: Deadline,
    ) -> dict[str, pa.Table]:
        plan = self._plan
        if answer.table_names[plan.signature] != plan.settings.table:
            return {}
        deadline.check()
        observer.progress("finding the bounds")
        types = answer.tables[plan.settings.table].schema.types[: plan.signature.arity]
        every = [*(own for some in findings for own in some), self._rows({}).of_no_rows(types)]
        if answer.world_views and (unnamed := [own.unnamed for own in every if own.unnamed]):
            self._require_named_values(unnamed)
        return {plan.name: bound_table(plan, every, len(answer.world_views), observer)}

    def _require_named_values(self, unnamed: Sequence[Sequence[pa.Array]]) -> None:
        tables = {}
        for name, table in self._facts.items():
            if own := self._open_columns.intersection(table.column_names):
                read = [*dict.fromkeys([*key_of(table), *own])]
                tables[name] = table.read(read) if isinstance(table, StoredTable) else table
        arguments = list(map(end_to_end, zip(*unnamed, strict=True)))
        known = np.zeros(len(arguments[0]), np.bool_)
        relation = Relation.empty(())._replace(arguments=arguments, known=known)
        fault = self._rows(tables).fault(relation)
        require_unmerged(self._plan.name, fault, tables, self._open_columns)
