"""Stands in for a solve's result tables in `kenflow check`: they have columns, and no rows."""

from collections.abc import Iterable, Mapping, Sequence

import pyarrow as pa

from ...schemas.settings.solve import SolveOptions
from ..engine.analysis.analysis import feeds_for
from ..engine.analysis.held_values import HeldValues
from ..engine.analysis.surveys import seen_by
from ..engine.answers.answer import table_names
from ..engine.answers.result_rows import arrow_type
from ..engine.core.names import Signature
from ..engine.language.dependencies import Dependencies
from ..engine.language.source import Source, rules_in
from ..tables.description import Description
from ..tables.stored import AnyTable
from .dependence import choosing
from .programs import heads_of


def uncertain_predicates(
    sources: Sequence[Source], tables: Mapping[str, AnyTable]
) -> set[Signature]:
    """Returns those whose atoms may be only possible, going by what they are derived from."""
    rules = rules_in(sources)
    graph = Dependencies(
        (
            heads_of(rule),
            (s for read in rule.literals() if not read.modality for s in read.atom.signatures),
        )
        for rule in rules
    )
    feeds = feeds_for(sources, seen_by(sources, tables))
    chosen = (name for rule in choosing(rules) for name in heads_of(rule))
    return graph.above([*(feed.signature for feed in feeds if feed.is_uncertain), *chosen])


def foreseen_results(
    sources: Sequence[Source],
    tables: Mapping[str, AnyTable],
    options: SolveOptions,
    stage: str,
    views: Iterable[tuple[str, Signature | None, Sequence[tuple[str, pa.DataType]]]] = (),
) -> dict[str, pa.Table]:
    """`sources` are all rules by now. Each of the `views` has its name, predicate and columns."""
    uncertain, held = (
        uncertain_predicates(sources, tables),
        HeldValues(sources, tables, options.constants),
    )
    shown = {name for source in sources for name in source.shown_signatures() if name}
    if not any(source.shown_signatures() for source in sources):
        shown = {
            name for rule in rules_in(sources) if not rule.directive for name in heads_of(rule)
        }
    results = list(views)
    for signature, name in table_names(sorted(shown - {own for _, own, _ in results})).items():
        kinds = [arrow_type(own.kind) for own in held.of(signature)]
        results.append((name, signature, [(f"arg{n}", k) for n, k in enumerate(kinds, 1)]))
    foreseen = {}
    for name, signature, fields in results:
        columns = pa.schema(fields)
        output = options.outputs.get(name)
        headers = (
            output.columns if output and len(output.columns) == len(columns) else columns.names
        )
        table = columns.empty_table().rename_columns(headers)
        table = table.append_column("status", pa.nulls(0, pa.string()))
        table = table.append_column("world_view", pa.nulls(0, pa.int64()))
        reason = f"`{stage}.{name}` may have rows that are only possible"
        description = Description(
            f"`{stage}.{name}`", rests_on_status=reason * (signature in uncertain)
        )
        foreseen[name] = description.attach(table)
    return foreseen
