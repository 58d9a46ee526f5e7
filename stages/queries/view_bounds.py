"""Turns a stage's `bounds` on views into bounds on predicates, and their tables back.

A view is a bag here, as it is to a query: equal rows each count. A NULL adds nothing to a sum, and
is a group of its own. A value that is published as null counts for what it is.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa

from ...schemas.errors import InputError, Setting, suggest
from ...schemas.settings.outputs import BoundSettings, OutputSettings
from ...schemas.settings.solve import SolveOptions
from ..engine.answers.bounds.keys import position_of
from ..engine.core.names import Signature
from ..engine.language.sql.expressions import Field
from ..engine.language.sql.relations import View
from ..engine.language.tree import Term
from ..tables.cells import pc
from ..tables.description import Description
from .glossary import INTERNAL, Argument, Gloss
from .lowering.lowering import Lowering
from .lowering.rows import Rows, terms_of
from .reach import Reach
from .results import typed


class ViewBound(NamedTuple):
    """A bound as the engine gets it. Its predicate has an atom for each row of the view."""

    signature: Signature
    settings: BoundSettings
    output: OutputSettings
    by: Mapping[str, Field]
    """Those of the user's `by` columns that are the view's own."""


def _flag(name: str) -> str:
    return f"{name} is null"


def bound_on_view(lowering: Lowering, view: View, name: str, options: SolveOptions) -> ViewBound:
    bound, fields, place = options.bounds[name], view.relation.fields, view.relation.place
    output = options.outputs.get(view.name, OutputSettings())
    headers = output.columns if len(output.columns) == len(fields) else [f.name for f in fields]
    wanted = [*bound.by, *filter(None, [bound.column])]
    own = {n: fields[at] for n in wanted if (at := position_of(n, headers)) is not None}
    if bound.column in own and own[bound.column].type.kind not in ("integer", "decimal", "null"):
        raise InputError(
            f"`{bound.column}` of `{view.name}` is no number, and so cannot be summed.",
            ("bounds", name, "sum"),
        )
    linking = {}
    for missing in (column for column in wanted if column not in own):
        linking |= _linking(lowering, view, headers, missing, output, ("bounds", name))

    writer, rows = lowering.writer, lowering.rows(view.relation, Rows())
    head, body, by = dict[str, Term](), rows.body, list(bound.by)
    for column, field in (linking | own).items():
        cell = rows.cells[field]
        if cell.may_be_null and column in linking:
            raise InputError(
                f"`{column}` of `{view.name}` may be NULL, so it leads to no row of another table. "
                "Select the bound's columns in the view.",
                ("bounds", name),
            )
        (flag, head[column]), parts = writer.flagged(rows, cell, field.type.kind, place)
        body += parts
        if cell.may_be_null and column in bound.by:
            head[_flag(column)] = flag
            by.insert(by.index(column), _flag(column))
    meanings = [Argument("value", n) if n in linking | own else INTERNAL for n in head]
    meanings += [key.meaning for key in rows.keys]
    predicate = writer.declare(Gloss("row", view.place, view.name, tuple(meanings)))
    writer.add(predicate, ((*head.values(), *terms_of(rows.keys)), body), place)

    table = {"count": predicate} if bound.count else {"sum": f"{predicate}.{bound.column}"}
    columns = [*head, *(f"identity {at}" for at in range(len(rows.keys)))]
    return ViewBound(
        Signature(predicate, len(columns)),
        bound.model_copy(update=table | {"by": by}),
        OutputSettings.model_construct(columns=columns, over=output.over if linking else None),
        {column: own[column] for column in bound.by if column in own},
    )


def _linking(
    lowering: Lowering,
    view: View,
    headers: Sequence[str],
    column: str,
    output: OutputSettings,
    setting: Setting,
) -> dict[str, Field]:
    """Returns the view's columns that may lead to a table with a column that the view lacks."""
    data, fields = lowering.data, view.relation.fields
    for table in data.given.values():
        key = [position_of(header, headers) for header in Description.of(table.schema, "").key]
        if key and None not in key and position_of(column, table.column_names) is not None:
            return {headers[at]: fields[at] for at in key if at is not None}
    if output.over:  # Its key is among the columns that are never NULL or unknown.
        states = Reach(data).relation(view.relation).fields
        pairs = zip(headers, fields, strict=True)
        return {header: field for header, field in pairs if not any(states[field])}
    hint = suggest(column, headers, "columns")
    raise InputError(f"`{view.name}` has no column `{column}`. {hint}", setting)


def bound_table(bound: ViewBound, table: pa.Table) -> pa.Table:
    """Gives the `by` columns the view's types, and their NULLs."""
    for name, field in bound.by.items():
        cells = typed(table[name], field)
        if _flag(name) in table.column_names:
            if len(table):
                cells = pc.if_else(
                    pc.equal(table[_flag(name)], 0), cells, pa.scalar(None, cells.type)
                )
            table = table.drop_columns(_flag(name))
        table = table.set_column(table.column_names.index(name), name, cells)
    return table
