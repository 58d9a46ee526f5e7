"""Adds to a solve's results the columns that `carry` and `why` ask for."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from ...schemas.settings.outputs import REASON_COLUMNS, OutputSettings
from ...schemas.settings.solve import SolveSettings
from ..engine.answers.answer import Answer
from ..engine.core.observer import Observer
from ..engine.solving.views import Deadline
from ..tables.description import Description
from ..tables.spool import Spool
from ..tables.stored import AnyTable, in_memory, pieces_of
from ..upstream.along import Whole
from .carried import Carried, carried_headers, free_name, key_in

if TYPE_CHECKING:
    from ..queries.query_answer import QueryAnswer
    from .origins import Over
    from .query_reasons import QueryReasons
    from .rule_reasons import RuleReasons

Tables = Mapping[str, AnyTable]
_FINDINGS = "status", "world_view"


def check_carried(settings: SolveSettings, inputs: Tables) -> None:
    """Finds a misspelt column before solving."""
    for name, output in settings.outputs.items():
        if output.over:
            carried_headers(name, output, inputs[output.over])


def foreseen_sheets(
    results: Tables, settings: SolveSettings, inputs: Tables, observer: Observer
) -> Tables:
    """Gives the tables of `kenflow check`, which have no rows, a sheet's columns."""
    sheets, nothing = dict(results), pa.array([], pa.string())
    for name, table in results.items():
        if (output := _output(name, settings)).is_sheet:
            reasons = [nothing, nothing] * output.why
            sheets[name] = _sheet(name, table, output, reasons, inputs, observer)
    return sheets


def with_sheets(
    tables: Tables,
    answer: "Answer | QueryAnswer",
    whole: Whole,
    inputs: Tables,
    observer: Observer,
    deadline: Deadline,
) -> Tables:
    """`inputs` has each table by the name that `over` calls it."""
    outputs = {name: _output(name, whole.settings) for name in answer.tables}
    explained = {name: tables[name] for name, output in outputs.items() if output.why}
    reasons = _reasons(explained, answer, whole, inputs, observer, deadline) if explained else None
    sheets = dict(tables)
    for name, output in outputs.items():
        table, columns = tables[name], ()
        if reasons and output.why:
            observer.progress(f"finding the reasons for `{name}`")
            key = key_in(name, table, output.over, inputs) if output.over else {}
            if whole.settings.why and not output.over and (over := reasons.over(name)):
                key, views = over.key, len(answer.world_views)
                table = _with_refusals(name, table, over, views, observer, deadline)
            table = in_memory(table)
            columns = reasons.columns(name, _with_key_named(table, key))
        if output.is_sheet:
            sheets[name] = _sheet(name, table, output, columns, inputs, observer)
    return sheets


def _output(name: str, settings: SolveSettings) -> OutputSettings:
    output = settings.outputs.get(name, OutputSettings())
    return output.model_copy(update={"why": True}) if settings.why else output


def _with_key_named(table: pa.Table, key: Mapping[int, str]) -> pa.Table:
    """A reason calls the key what its table does, and not `arg1`."""
    names = table.column_names
    for at, header in key.items():
        names[at] = header if free_name(header, names) == header else names[at]
    return table.rename_columns(names)


def _reasons(
    results: Tables,
    answer: "Answer | QueryAnswer",
    whole: Whole,
    inputs: Tables,
    observer: Observer,
    deadline: Deadline,
) -> "QueryReasons | RuleReasons":
    if isinstance(answer, Answer):
        from .rule_reasons import RuleReasons

        return RuleReasons(whole, answer, observer, deadline)
    from .query_reasons import QueryReasons

    return QueryReasons(whole, answer, results, inputs, observer, deadline)


def _with_refusals(
    name: str, table: AnyTable, over: "Over", views: int, observer: Observer, deadline: Deadline
) -> pa.Table:
    """Adds the `no` rows. While it does, the columns of the key have that table's names."""
    from ..queries.outputs import with_outputs

    own = table.column_names[:-2]
    columns = [over.key.get(at) or f"column {at} of the result" for at in range(len(own))]
    output = OutputSettings.model_construct(columns=columns, over="its table")
    found = with_outputs(name, table, views, output, {"its table": over.table}, observer, deadline)
    named = in_memory(found).rename_columns(table.column_names)
    return named.replace_schema_metadata(table.schema.metadata)


def _sheet(
    name: str,
    table: AnyTable,
    output: OutputSettings,
    reasons: Sequence[pa.Array | pa.ChunkedArray],
    inputs: Tables,
    observer: Observer,
) -> AnyTable:
    """`reasons` are the columns `why` and `ask`, or nothing."""
    added = dict(zip(REASON_COLUMNS, reasons, strict=False))
    own = {
        old: free_name(old, [*added, *table.column_names]) if old.lower() in added else old
        for old in table.column_names[:-2]
    }
    description = Description.of(table.schema, f"the result `{name}`")
    description = replace(description, untold=[own[old] for old in description.untold])
    taken = [*own.values(), *_FINDINGS, *REASON_COLUMNS]
    carried = Carried(name, table, output, inputs, taken) if output.carry else None
    description = carried.described(description) if carried else description

    def widened(piece: pa.Table, start: int) -> pa.Table:
        columns: dict[str, Any] = {new: piece[old] for old, new in own.items()}
        columns |= carried.cells(start, len(piece)) if carried else {}
        columns["status"] = piece["status"]
        columns |= {header: cells.slice(start, len(piece)) for header, cells in added.items()}
        return pa.table(columns | {"world_view": piece["world_view"]})

    empty = widened(table.schema.empty_table(), 0)
    schema = pa.schema(
        field.with_type(field.type.value_type) if pa.types.is_dictionary(field.type) else field
        for field in empty.schema
    )
    is_described = carried or table.schema.metadata
    with Spool(observer.scratch, schema, coded=[*added]) as spool:
        for piece in pieces_of(table):
            observer.progress(f"{spool.num_rows:,} rows of `{name}` written")
            spool.add(widened(piece, spool.num_rows))
        return spool.finish(description.attach(empty).schema.metadata if is_described else None)
