"""Says, before any row is read, where a bound on a local predicate finds its weights and groups."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa

from ....schemas.settings.outputs import BoundSettings, OutputSettings
from ....schemas.settings.solve import SolveOptions
from ...tables.description import Description
from ...tables.stored import AnyTable, StoredTable
from ..answers.bounds.groups import Field, Fields
from ..answers.bounds.keys import Link, key_of, position_of
from ..answers.bounds.outputs import Output, describe_output
from ..answers.result_rows import Relation
from ..answers.stage_inputs import StageInputs
from ..core.names import Signature
from ..rows.circuit import GROUP
from ..rows.locality import Locality
from ..rows.shares import no_rows


class Linked(NamedTuple):
    """A table that has a column of `sum` or `by`."""

    table: pa.Table
    """The columns that are needed. It has no rows if they come with each part."""
    in_parts_as: str | None
    """Its name in the rules, if every row that an atom leads to is in that atom's own unit."""


class BoundPlan(NamedTuple):
    name: str
    settings: BoundSettings
    signature: Signature
    output: OutputSettings
    """It is `over` a table only if a column comes from that."""
    linked: Mapping[str, Linked]
    weight: int | None
    """The position of the argument that is summed, if one is."""
    by: Sequence[int | None]
    """Likewise for each column of `by`."""
    keys: Collection[int]
    """The positions of the arguments that lead to the linked tables."""
    lists_from_parts: bool
    """Whether a column of `by` is in a table that comes with each part."""

    @property
    def grouping_arguments(self) -> set[int]:
        return {at for at in self.by if at is not None}

    @property
    def columns_only(self) -> OutputSettings:
        return self.output.model_copy(update={"over": None})

    def fields(self, relation: Relation, part: Mapping[str, pa.Table]) -> tuple[Output, Fields]:
        """Links some rows of the result to the tables of their part, or of none."""
        tables = {
            name: part[own].select(table.column_names) if own and own in part else table
            for name, (table, own) in self.linked.items()
        }
        output = describe_output(self.settings.table, relation, self.output, tables)
        return output, Fields(output, tables)


def plan_bound(
    name: str,
    signature: Signature,
    locality: Locality,
    fed: Mapping[str, AnyTable],
    options: SolveOptions,
    inputs: StageInputs,
) -> BoundPlan:
    """Tries the bound on empty tables, to see what it reads. Raises what it would on full ones."""
    bound = options.bounds[name]
    described = options.outputs.get(bound.table, OutputSettings())
    empty = {own: no_rows(table, table.column_names).read() for own, table in inputs.tables.items()}
    relation = Relation.empty(("integer",) * signature.arity)
    output = describe_output(bound.table, relation, described, empty)
    fields = Fields(output, {own: empty[own] for own in inputs.facts.values()})
    by = [fields.find(own, ("bounds", name, "by", at)) for at, own in enumerate(bound.by)]
    summed = [fields.find(bound.column, ("bounds", name, "sum"))] if bound.column else []

    linked = {}
    for link in dict.fromkeys(field.link for field in [*by, *summed] if field.link):
        table = inputs.tables[link.name]
        columns = _columns_read(link, [field for field in [*by, *summed] if field.link is link])
        own = _name_in_parts(link, signature, locality, inputs.facts)
        # The rules that a query becomes are fed only the columns that it names.
        own = own if own and {*columns} <= {*fed[own].column_names} else None
        if own:
            table = empty[link.name]
        read = table.read(columns) if isinstance(table, StoredTable) else table.select(columns)
        linked[link.name] = Linked(read, own)
    return BoundPlan(
        name,
        bound,
        signature,
        described if described.over in linked else described.model_copy(update={"over": None}),
        linked,
        position_of(bound.column, output.columns) if bound.column else None,
        [position_of(own, output.columns) for own in bound.by],
        {at for field in [*by, *summed] if field.link for at in field.link.key},
        any(field.link and linked[field.link.name].in_parts_as for field in by),
    )


def _columns_read(link: Link, fields: Sequence[Field]) -> list[str]:
    """The columns at which a domain ends are among them, since they bear on its column's kind."""
    wanted = {*key_of(link.table), *link.key.values(), *(field.header for field in fields)}
    domains = Description.of(link.table.schema, link.name).domains
    for domain in [domains.get(header) for header in wanted]:
        if isinstance(domain, dict):
            wanted.update(str(domain[end]) for end in ("min_column", "max_column") if end in domain)
    return [header for header in link.table.column_names if header in wanted]


def _name_in_parts(
    link: Link, signature: Signature, locality: Locality, facts: Mapping[str, str]
) -> str | None:
    for table, unit_key, _ in locality.grouping:
        if facts.get(table) == link.name:
            anchored = {GROUP: unit_key, table: key_of(link.table)}
            for owner, positions in locality.local[signature]:
                if [link.key.get(at) for at in positions] == list(anchored.get(owner, ())):
                    return table
    return None
