"""Builds the tables that `outputs` and `bounds` ask for, from an answer and the input tables."""

import time
from collections.abc import Callable, Collection, Mapping

import numpy as np
import pyarrow as pa

from .....schemas.settings.outputs import OutputSettings
from .....schemas.settings.solve import SolveOptions
from .....schemas.traces.bounds import BoundRow
from .....schemas.traces.solver import DomainRow
from ...core.ground_program import FACT, UNCONSTRAINED
from ...core.names import OTHER
from ...core.observer import Observer
from ...core.program import Indices, Statuses
from ...language.rules import Rules
from ...solving.views import Deadline
from ..answer import Answer
from ..result_rows import Relation
from .extremes import MOST_LANES, BeliefSets, Effort, Terms
from .groups import Fields, Groups
from .names import check_names, expected_arities
from .open_values import merging_fault, require_unmerged
from .outputs import Output, describe_output, output_table
from .wide_sums import add_by_group, as_columns, widened


def check_columns(
    rules: Rules, options: SolveOptions, inputs: Mapping[str, pa.Table], fed: Collection[str]
) -> None:
    """Finds mistakes in `outputs` and `bounds` before solving, by trying them on empty results."""
    named = {
        name: len(output.columns) for name, output in options.outputs.items() if output.columns
    }
    facts = {table: inputs[table] for table in fed}
    for table, arity in (expected_arities(rules, bool(fed)) or named).items():
        relation = Relation.empty(("integer",) * arity)
        described = options.outputs.get(table, OutputSettings())
        fields = Fields(describe_output(table, relation, described, inputs), facts)
        for name, bound in options.bounds.items():
            if bound.table == table:
                fields.groups(bound.by, ("bounds", name, "by"))
                fields.weights(bound.column, ("bounds", name, "sum"))


def stage_tables(
    answer: Answer,
    options: SolveOptions,
    inputs: Mapping[str, pa.Table],
    fed: Collection[str],
    observer: Observer,
    deadline: Deadline,
) -> dict[str, pa.Table]:
    """`inputs` has each table by the name that `over` calls it. Those in `fed` gave the facts."""
    relations = answer.relations
    check_names(options, {name: len(relation.arguments) for name, relation in relations.items()})
    described = {bound.table: OutputSettings() for bound in options.bounds.values()}
    outputs = {
        name: describe_output(name, relations[name], output, inputs)
        for name, output in (described | options.outputs).items()
    }
    tables = dict(answer.tables)
    for name in options.outputs:
        tables[name] = output_table(
            outputs[name], tables[name], len(answer.world_views), observer.warn
        )
    facts = {table: inputs[table] for table in fed}
    fields = {name: Fields(outputs[name], facts) for name in described}

    def watch(message: str = "finding the bounds") -> None:
        deadline.check()
        observer.progress(message)

    bounds = [
        _Bound(name, options, outputs[bound.table], fields[bound.table], answer, watch)
        for name, bound in options.bounds.items()
    ]
    open_columns = {row.column_name for row in observer.traced(DomainRow) if OTHER in row.domain}
    for name, bound in options.bounds.items():
        fault = merging_fault(outputs[bound.table], bound.by, facts, open_columns)
        require_unmerged(name, fault, facts, open_columns)

    most_lanes = 0 if options.engine == "search" else MOST_LANES
    for number, view in enumerate(answer.world_views if bounds else (), 1):
        belief_sets = BeliefSets(answer.ground.program, view, most_lanes, watch)
        for bound in bounds:
            watch()
            observer.trace(bound.find(number, view, belief_sets))
    return tables | {bound.name: bound.table() for bound in bounds}


class _Bound:
    """Collects the rows of one bound's table, a world view at a time."""

    def __init__(
        self,
        name: str,
        options: SolveOptions,
        output: Output,
        fields: Fields,
        answer: Answer,
        progress: Callable[[str], None],
    ) -> None:
        bound, relation = options.bounds[name], output.relation
        self.name, self._by, self._relation = name, bound.by, relation
        self._groups: Groups = fields.groups(bound.by, ("bounds", name, "by"))
        weights = fields.weights(bound.column, ("bounds", name, "sum"))
        has_blanks = relation.source is not None and relation.source.unmerged is not None
        if has_blanks or weights.fewest_places or weights.argument is not None:
            from .exact_bound import ExactBound  # most bounds add up plain integers

            self._totals = ExactBound(name, answer.ground, relation, weights, progress)
        else:
            self._totals = _IntegerBound(relation, weights.firm.top)
        self._listed = [np.empty(0, np.int64)]

    def find(self, number: int, view: Statuses, belief_sets: BeliefSets) -> BoundRow:
        start = time.perf_counter()
        rows = slice(*np.searchsorted(self._relation.world_view, [number, number + 1]))
        groups, is_listed = self._groups.of_row[rows], self._groups.listed.copy()
        is_listed[groups] = True
        self._listed.append(listed := np.flatnonzero(is_listed))
        positions = (np.cumsum(is_listed) - 1)[groups]
        effort = self._totals.add_view(rows, positions, len(listed), view, belief_sets)
        known = int(np.count_nonzero(self._relation.known[rows]))
        return BoundRow(
            name=self.name,
            world_view=number,
            groups=len(listed),
            known_rows=known,
            possible_rows=len(groups) - known,
            seconds=time.perf_counter() - start,
            **effort._asdict(),
        )

    def table(self) -> pa.Table:
        by = [column.take(np.concatenate(self._listed)) for column in self._groups.columns]
        views = np.repeat(np.arange(len(self._listed)), list(map(len, self._listed)))
        columns = [*by, *self._totals.columns(), pa.array(views)]
        return pa.table(columns, [*self._by, "min", "max", "world_view"])


class _IntegerBound:
    """Finds the totals of firm 64-bit weights."""

    def __init__(self, relation: Relation, weights: Indices) -> None:
        self._relation, self._weights = relation, weights
        self._ends = [np.zeros((2, 0, 2), np.int64)]

    def add_view(
        self, rows: slice, groups: Indices, count: int, _view: Statuses, belief_sets: BeliefSets
    ) -> Effort:
        terms = Terms(self._relation.atoms[rows].astype(np.int64), groups, self._weights[rows])
        is_known = self._relation.known[rows]
        known, possible = terms.only(is_known), terms.only(~is_known)
        self._ends.append(np.zeros((2, count, 2), np.int64))
        least, greatest = self._ends[-1]
        add_by_group(least, known.groups, widened(known.weights))
        greatest[:] = least
        free = possible.only(possible.atoms == UNCONSTRAINED)
        assert (free.weights >= 0).all()
        add_by_group(greatest, free.groups, widened(free.weights))
        effort = belief_sets.add_extremes(possible.only(possible.atoms > FACT), least, greatest)
        return effort._replace(direct_rows=effort.direct_rows + len(free.atoms))

    def columns(self) -> list[pa.Array]:
        return as_columns(*np.concatenate(self._ends, axis=1))
