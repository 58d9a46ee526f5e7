"""Checks the rules against the tables, and says what each table gives each predicate."""

from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa

from ....schemas.errors import InputError
from ....schemas.traces.solver import DomainRow
from ...tables import cells
from ...tables.cells import pc
from ...tables.description import snake_case
from ..core.names import MISSING
from ..core.observer import Observer
from ..core.table_facts import Facts, Terms
from ..language.printer import term_text
from ..language.rules import Rules
from ..language.xlog.checks import tests_for_blanks
from .across_rows import warnings_across_rows
from .analysis import Analysis
from .columns import Column, Feed
from .domains import Domain
from .equal_rows import counted_by_rules, equal_rows_under


def table_facts(analysis: Analysis, observer: Observer) -> list[Facts]:
    """For each predicate that a table feeds and the rules mention."""
    rules, domains = analysis.rules, analysis.domains
    columns = dict.fromkeys(column for feed in analysis.feeds for column in feed.columns)
    terms = {column: _terms(column, rules) for column in columns}
    warnings = list(analysis.warnings)
    applicable = list(filter(analysis.can_apply, analysis.summaries))
    warnings += warnings_across_rows(applicable, analysis.feeds)
    counted = counted_by_rules(analysis.summaries)
    warnings += equal_rows_under(counted, analysis.summaries, analysis.feeds)
    for column in columns if tests_for_blanks(rules.sources) else ():
        if column.is_text and pc.any(pc.equal(column.distinct, MISSING.value)).as_py():
            warnings.append(
                f'{column} holds the text "missing", but a '
                "bare `missing` means a blank cell. To match the text, put it in quotes."
            )
    warnings += [warning for column in columns for warning in _lost_marks(column)]
    for warning in dict.fromkeys(warnings):
        observer.warn(warning)
    return [_facts(feed, terms, domains.get(feed.columns[-1]), observer) for feed in analysis.feeds]


def _lost_marks(column: Column) -> Iterator[str]:
    description = column.description
    for source in description.taken_as_certain:
        yield (
            f"{description.source} reads {source}, some of whose rows may not exist, and takes "
            "them all as certain. Give it an `uncertain_if` too; `false` says that this is meant."
        )
    if column.has_unknowns and (source := description.taken_to_apply.get(snake_case(column.name))):
        yield (
            f"{description.source} reads {source}, where blanks of `{column.name}` are absent, and "
            "takes them as unknown. Give the column a `blank` or an `absent_if` here too."
        )


def _facts(
    feed: Feed, terms: Mapping[Column, Terms], domain: Domain | None, observer: Observer
) -> Facts:
    arguments, last = [terms[column] for column in feed.columns], feed.columns[-1]
    facts = Facts(feed.signature, feed.table, arguments, feed.absent, optional=feed.optional)
    if domain is None:
        return facts
    if last.domain_fits_no_cell:
        observer.warn(
            f"No cell of `{last.name}` in {last.description.source} lies in its declared domain "
            f"(one holds {last.distinct[0].as_py()!r}). Check the spelling, or the units."
        )
    observer.trace(
        DomainRow(
            predicate=str(feed.signature),
            source=last.description.source,
            column_name=last.name,
            blanks=last.blank_count,
            declared=not last.is_open,
            domain=list(map(term_text, domain.values)),
            stands_for=domain.stands_for,
        )
    )
    if last.is_untyped and domain.numbers:
        arguments[-1] = arguments[-1]._replace(values=pa.nulls(len(last.stored), pa.int64()))
    return facts._replace(unknown=feed.unknown, domain=domain.values, tried=domain.tried)


def _terms(column: Column, rules: Rules) -> Terms:
    values = column.values
    # A search of the bytes is far quicker than one of the cells.
    text = values.buffers()[2] if column.is_text else None
    has_zero = text is not None and not np.frombuffer(text, np.uint8).all()
    if has_zero and (row := cells.first_index(pc.match_substring(values, "\0"))) is not None:
        raise InputError(
            f"{column.description.place(row)}: `{column.name}` holds a zero character, which "
            "rules cannot. Remove it."
        )
    if column.bare:
        used = (n for n in rules.constants.values if any(s.mentions(n) for s in rules.sources))
        defined = pa.array(used, pa.string())
        for name in column.texts.filter(pc.is_in(column.texts, defined))[:1].to_pylist():
            raise InputError(
                f"{column} holds the symbol `{name}`, which "
                "the rules define as a constant, and so would replace. Rename the constant.",
                ("facts", column.table),
            )
    return Terms(values, column.bare)
