"""Finds what a part's rows add to one bound, whether the chain or the general engine found them."""

from collections.abc import Callable, Collection, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ...tables.cells import pc
from ...tables.parts import part_of
from ..answers.answer import Answer
from ..answers.bounds.exact_bound import ExactBound
from ..answers.bounds.exact_totals import NO_SUMS, Addends, Sums
from ..answers.bounds.extremes import MOST_LANES, BeliefSets, Effort
from ..answers.bounds.groups import Field, Fields, Groups, Weights
from ..answers.bounds.open_values import merging_fault
from ..answers.bounds.outputs import Output, describe_output
from ..answers.bounds.ratios import Ratios, narrowed
from ..answers.result_rows import Relation
from ..core.names import OTHER
from ..core.numbers import places_of
from ..rows.units import Members
from .arithmetic import Fractions
from .blocks import Block, Strings, values_of_cells
from .bound_findings import Finding
from .bound_plans import BoundPlan
from .drafts import Kinds, joined, unsorted


class BoundRows(NamedTuple):
    """Weighs and groups the rows of one part."""

    plan: BoundPlan
    kinds: Kinds
    tables: Mapping[str, pa.Table]
    """Those of the part."""
    linked: Mapping[str, pa.Table]
    """Likewise, or just some of their rows. The bound's columns are looked up in these."""
    open_columns: Collection[str]
    """The columns whose blanks can be `other`."""

    def of_members(self, members: Members) -> "BoundRows":
        """Returns a copy for some units alone, which looks through only their rows."""
        linked = {
            name: part_of(self.tables[name].select(table.column_names), np.sort(members[name]))
            for table, name in self.plan.linked.values()
            if name
        }
        return self._replace(linked=linked)

    def weights(self, blocks: Sequence[Block]) -> Ratios:
        return self._weights(blocks, self._linked(blocks)[1]).firm

    def finding(
        self,
        blocks: Sequence[Block],
        sums: Callable[[np.ndarray, Ratios], Sums],
        lists_groups: bool,
    ) -> Finding:
        """`sums` takes the group and the weight of each row of the blocks, end to end."""
        output, fields = self._linked(blocks)
        groups, weights = self._groups(fields), self._weights(blocks, fields)
        found = Finding.of(
            self.plan, output, groups, sums(groups.of_row, weights.firm), lists_groups
        )
        return found._replace(fewest_places=weights.fewest_places)

    def of_free_rows(self, blocks: Sequence[Block]) -> Finding:
        """Takes each possible row to hold or fail whatever the others do."""
        known = _end_to_end([block.known for block in blocks], np.bool_)

        def sums(groups: np.ndarray, weights: Ratios) -> Sums:
            least, greatest = (
                weights.top * (known | is_taken) for is_taken in (weights.top < 0, weights.top > 0)
            )
            lower = Addends(groups, Ratios(least, weights.bottom))
            return Sums(lower, Addends(groups, Ratios(-greatest, weights.bottom)))

        count = int(np.count_nonzero(known))
        return self.finding(blocks, sums, self.plan.lists_from_parts)._replace(
            known_rows=count,
            possible_rows=len(known) - count,
            effort=Effort(direct_rows=len(known) - count),
            unnamed=self._unnamed(self._relation(_with_other(blocks) if self.open_columns else [])),
        )

    def of_no_rows(self, types: Sequence[pa.DataType]) -> Finding:
        """Lists the groups of the tables that come with no part. `types` are the result's."""
        relation = Relation.empty(())._replace(arguments=[pa.nulls(0, own) for own in types])
        output, fields = self.plan.fields(relation, {})
        weights = fields.weights(self.plan.settings.column, ("bounds", self.plan.name, "sum"))
        found = Finding.of(self.plan, output, self._groups(fields), NO_SUMS, lists_groups=True)
        return found._replace(fewest_places=weights.fewest_places)

    def of_answer(self, answer: Answer, watch: Callable[..., None]) -> Finding:
        """Takes the general engine's answer for some units."""
        plan, (view,) = self.plan, answer.world_views
        relation = answer.relations[answer.table_names[plan.signature]]
        output, fields = plan.fields(relation, self.linked)
        groups = self._groups(fields)
        weights = fields.weights(plan.settings.column, ("bounds", plan.name, "sum"))
        belief_sets = BeliefSets(answer.ground.program, view, MOST_LANES, watch)
        bound = ExactBound(plan.name, answer.ground, relation, weights, watch)
        sums, effort = bound.sums(slice(None), groups.of_row, view, belief_sets)
        known = int(np.count_nonzero(relation.known))
        identities = _identities(plan, relation, groups)
        return Finding.of(plan, output, groups, sums, plan.lists_from_parts, identities)._replace(
            fewest_places=weights.fewest_places,
            known_rows=known,
            possible_rows=len(relation.known) - known,
            effort=effort,
            unnamed=self._unnamed(relation),
        )

    def _groups(self, fields: Fields) -> Groups:
        return fields.groups(self.plan.settings.by, ("bounds", self.plan.name, "by"))

    def _linked(self, blocks: Sequence[Block]) -> tuple[Output, Fields]:
        plan = self.plan
        wanted = {*plan.grouping_arguments, *plan.keys}
        if plan.weight is not None and not _are_numbers(blocks, plan.weight):
            wanted.add(plan.weight)
        return plan.fields(self._relation(blocks, wanted), self.linked)

    def _relation(self, blocks: Sequence[Block], wanted: Collection[int] | None = None) -> Relation:
        """Has only what `Fields` reads. The arguments that are not wanted are null."""
        known = _end_to_end([block.known for block in blocks], np.bool_)
        if not len(known):
            return Relation.empty(self.kinds)
        positions = range(len(self.kinds)) if wanted is None else sorted(wanted)
        kinds: Kinds = [self.kinds[at] for at in positions]
        drafts = [
            unsorted(Block([block.arguments[at] for at in positions], block.known), kinds)
            for block in blocks
            if len(block.known)
        ]
        whole = drafts[0] if len(drafts) == 1 else joined(drafts, kinds)
        found = {at: column.plain for at, column in zip(positions, whole.columns, strict=True)}
        arguments = [found.get(at, pa.nulls(len(known))) for at in range(len(self.kinds))]
        return Relation.empty(())._replace(arguments=arguments, known=known)

    def _weights(self, blocks: Sequence[Block], fields: Fields) -> Weights:
        at, name = self.plan.weight, self.plan.settings.column
        if at is not None and _are_numbers(blocks, at):
            numbers = [own for block in blocks if isinstance(own := block.arguments[at], Fractions)]
            return Weights(Ratios.joined(list(map(_as_ratios, numbers))))
        setting = ("bounds", self.plan.name, "sum")
        field = fields.find(name, setting) if name else None
        if field and field.link and (short := _short_decimals(field)) is not None:
            return Weights(short, fewest_places=1)
        weights = fields.weights(name, setting)
        return weights._replace(firm=Ratios(narrowed(weights.firm.top), weights.firm.bottom))

    def _unnamed(self, relation: Relation) -> list[pa.Array]:
        """Most such rows plainly have their blank's own key. The whole tables judge the others."""
        if not self.fault(relation):
            return []
        return [column.filter(~relation.known) for column in relation.arguments]

    def fault(self, relation: Relation) -> str | None:
        plan = self.plan
        output = describe_output(plan.settings.table, relation, plan.columns_only, {})
        return merging_fault(output, plan.settings.by, self.tables, self.open_columns)


def _end_to_end(arrays: Sequence[np.ndarray], kind: type) -> np.ndarray:
    return np.concatenate([np.zeros(0, kind), *arrays])


def _are_numbers(blocks: Sequence[Block], at: int) -> bool:
    columns = (block.arguments[at] for block in blocks if len(block.known))
    return all(isinstance(own, Fractions) and not own.is_moment for own in columns)


def _as_ratios(numbers: Fractions) -> Ratios:
    bottom = numbers.bottom
    if isinstance(bottom, int):
        bottom = narrowed(np.array([bottom], object)).repeat(len(numbers.top))
    return Ratios(narrowed(numbers.top), narrowed(bottom))


def _short_decimals(field: Field) -> Ratios | None:
    """Reads a table's decimals without spelling them, unless that would find a fault in them."""
    assert field.link
    column, kind = field.link.columns[field.header], field.values.type
    is_finite = pa.types.is_floating(kind) and pc.all(pc.is_finite(field.values)).as_py()
    if column.kind != "decimal" or not (is_finite or pa.types.is_decimal(kind)):
        return None
    numbers = values_of_cells(field.by_row().fill_null(0), "decimal", False)
    assert isinstance(numbers, Fractions)
    return _as_ratios(numbers)


def _with_other(blocks: Sequence[Block]) -> list[Block]:
    """Returns the possible rows that have `other` as an argument."""
    found = []
    for block in blocks:
        if any(isinstance(own, Strings) for own in block.arguments):
            block = block.take(~block.known)
            texts = (own.array for own in block.arguments if isinstance(own, Strings))
            masks = [pc.equal(own, OTHER).to_numpy(zero_copy_only=False) for own in texts]
            found.append(block.take(np.logical_or.reduce(masks)))
    return found


def _identities(plan: BoundPlan, relation: Relation, groups: Groups) -> pa.Array | None:
    """Spells, for each group, the exact values of the numbers of it that have no last place."""
    source, rounded = relation.source, []
    if source is None:
        return None
    listed, rows = np.unique(groups.of_row, return_index=True)
    for at in sorted(plan.grouping_arguments):
        codes = source.arguments[at][relation.source_rows][rows]
        if pa.types.is_decimal(relation.arguments[at].type) and source.values.has_exact(codes):
            values = map(source.values.exact.value, codes.tolist())
            rounded.append(["" if _ends(value) else f"{at}={value}" for value in values])
    identities: list[str | None] = [None] * len(groups.listed)
    for group, *texts in zip(listed.tolist(), *rounded, strict=True) if rounded else ():
        identities[group] = ";".join(filter(None, texts)) or None
    return pa.array(identities, pa.string()) if rounded else None


def _ends(value: object) -> bool:
    return isinstance(value, int | Fraction) and places_of(value) is not None
