"""Stands in for a solve's result tables in `kenflow check`: they have columns, and no rows."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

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


class ForeseenView(NamedTuple):
    """A result table to come. One that is wholly certain may have no predicate."""

    name: str
    signature: Signature | None
    columns: Sequence[tuple[str, pa.DataType]]
    may_be_untold: bool = False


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
    views: Sequence[ForeseenView] = (),
) -> dict[str, pa.Table]:
    """`sources` are all rules by now, and `views` are the results that were written in SQL."""
    uncertain = uncertain_predicates(sources, tables)
    held = HeldValues(sources, tables, options.constants)
    shown = {name for source in sources for name in source.shown_signatures() if name}
    if not any(source.shown_signatures() for source in sources):
        rules = (rule for rule in rules_in(sources) if not rule.directive)
        shown = {name for rule in rules for name in heads_of(rule)}
    results = list(views)
    for signature, name in table_names(sorted(shown - {own.signature for own in views})).items():
        kinds = enumerate((arrow_type(own.kind) for own in held.of(signature)), 1)
        results.append(ForeseenView(name, signature, [(f"arg{n}", kind) for n, kind in kinds]))
    foreseen = {}
    for name, signature, columns, may_be_untold in results:
        table = pa.schema([*columns, ("status", pa.string()), ("world_view", pa.int64())])
        headers = options.outputs[name].columns if name in options.outputs else []
        headers = [*headers, *table.names[-2:]] if len(headers) == len(columns) else table.names
        is_open = may_be_untold or signature in uncertain
        reason = f"`{stage}.{name}` may rest on unknowns" if is_open else None
        description = Description(f"`{stage}.{name}`", rests_on_status=reason)
        foreseen[name] = description.attach(table.empty_table().rename_columns(headers))
    return foreseen
