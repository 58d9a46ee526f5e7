"""Builds the tables that `outputs` and `bounds` ask for, from an answer and the input tables."""

import time
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from .....schemas.settings.outputs import OutputSettings
from .....schemas.settings.solve import SolveOptions
from .....schemas.traces.bounds import BoundRow
from .....schemas.traces.solver import DomainRow
from ...core.ground_program import FACT, UNCONSTRAINED
from ...core.names import OTHER
from ...core.observer import Observer
from ...core.program import Indices
from ...language.rules import Rules
from ...solving.views import Deadline
from ..answer import Answer
from ..result_rows import Relation
from .extremes import MOST_LANES, BeliefSets, Terms
from .groups import Fields, Groups
from .names import check_names, expected_arities
from .open_values import merging_warning
from .outputs import Output, describe_output, output_table
from .wide_sums import Wide, add_by_group, as_columns, widened


def check_columns(
    rules: Rules, options: SolveOptions, inputs: Mapping[str, pa.Table], fed: Collection[str]
) -> None:
    """Finds mistakes in `outputs` and `bounds` before solving, by trying them on empty results."""
    named = {
        name: len(output.columns) for name, output in options.outputs.items() if output.columns
    }
    facts = {table: inputs[table] for table in fed}
    for table, arity in (expected_arities(rules, bool(fed)) or named).items():
        relation = Relation.empty(arity)._replace(arguments=[pa.array([], pa.int64())] * arity)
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
    bounds = [
        _Bound(name, options, outputs[bound.table], fields[bound.table], answer)
        for name, bound in options.bounds.items()
    ]
    open_columns = {row.column_name for row in observer.traced(DomainRow) if OTHER in row.domain}
    for name, bound in options.bounds.items():
        if warning := merging_warning(outputs[bound.table], bound.by, facts, open_columns):
            observer.warn(f"The bound `{name}`: {warning}")

    def watch() -> None:
        deadline.check()
        observer.progress("finding the bounds")

    most_lanes = 0 if options.engine == "search" else MOST_LANES
    for number, view in enumerate(answer.world_views if bounds else (), 1):
        belief_sets = BeliefSets(answer.ground.program, view, most_lanes, watch)
        for bound in bounds:
            watch()
            observer.trace(bound.find(number, belief_sets))
    return tables | {bound.name: bound.table() for bound in bounds}


class _Found(NamedTuple):
    """Rows of a bound's table."""

    groups: Indices
    least: Wide
    greatest: Wide
    world_view: Indices


class _Bound:
    """Collects the rows of one bound's table, a world view at a time."""

    def __init__(
        self, name: str, options: SolveOptions, output: Output, fields: Fields, answer: Answer
    ) -> None:
        bound, relation = options.bounds[name], output.relation
        self.name = name
        self._by = bound.by
        self._relation = relation
        self._groups: Groups = fields.groups(bound.by, ("bounds", name, "by"))
        weights = fields.weights(bound.column, ("bounds", name, "sum"))
        self._terms = Terms(relation.atoms.astype(np.int64), self._groups.of_row, weights)
        nothing = np.empty(0, np.int64)
        self._found = [_Found(nothing, widened(nothing), widened(nothing), nothing)]

    def find(self, number: int, belief_sets: BeliefSets) -> BoundRow:
        start = time.perf_counter()
        rows = slice(*np.searchsorted(self._relation.world_view, [number, number + 1]))
        terms, is_known = self._terms.only(rows), self._relation.known[rows]
        known, possible = terms.only(is_known), terms.only(~is_known)
        least = np.zeros((len(self._groups.listed), 2), np.int64)
        add_by_group(least, known.groups, widened(known.weights))
        greatest = least.copy()
        free = possible.only(possible.atoms == UNCONSTRAINED)
        assert (free.weights >= 0).all()
        add_by_group(greatest, free.groups, widened(free.weights))
        effort = belief_sets.add_extremes(possible.only(possible.atoms > FACT), least, greatest)
        effort = effort._replace(direct_rows=effort.direct_rows + len(free.atoms))

        listed = self._groups.listed.copy()
        listed[terms.groups] = True
        groups = np.flatnonzero(listed)
        self._found.append(
            _Found(groups, least[groups], greatest[groups], np.full(len(groups), number))
        )
        return BoundRow(
            name=self.name,
            world_view=number,
            groups=len(groups),
            known_rows=len(known.atoms),
            possible_rows=len(possible.atoms),
            seconds=time.perf_counter() - start,
            **effort._asdict(),
        )

    def table(self) -> pa.Table:
        found = _Found(*map(np.concatenate, zip(*self._found, strict=True)))
        by = [column.take(found.groups) for column in self._groups.columns]
        columns = [*by, *as_columns(found.least, found.greatest), pa.array(found.world_view)]
        return pa.table(columns, [*self._by, "min", "max", "world_view"])
