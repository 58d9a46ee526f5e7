"""Checks the rules against the tables, and says what each table gives each predicate."""

import dataclasses
from fractions import Fraction

import numpy as np
import pyarrow as pa

from ....schemas.errors import InputError
from ....schemas.traces.solver import DomainRow
from ...tables import cells
from ...tables.cells import pc
from ..core.names import MISSING, Constant
from ..core.numbers import Range, places_of
from ..core.observer import Observer
from ..core.table_facts import Facts, Terms
from ..language.printer import term_text
from ..language.rules import Rules
from ..language.values import spell
from ..language.xlog.checks import tests_for_blanks
from .across_rows import warnings_across_rows
from .analysis import Analysis
from .columns import Column, Feed
from .domains import Domain
from .equal_rows import counted_by_rules, equal_rows_under
from .merged_weights import require_distinct_tuples
from .wrong_absence import require_missing_handled, require_no_misspelt_denial


def check_tables(analysis: Analysis, observer: Observer) -> None:
    """Refuses what the rules cannot do with the tables, warns, and traces the domains."""
    warnings = analysis.check_types()
    rules, domains = analysis.rules, analysis.domains
    columns = dict.fromkeys(column for feed in analysis.feeds for column in feed.columns)
    for column in columns:
        _require_key_for_unknowns(column)
        _require_usable_cells(column, rules)
    ranged = [column for column, domain in domains.items() if domain.ranges]
    warnings += warnings_across_rows(analysis.flow, analysis.feeds, ranged)
    counted = counted_by_rules(analysis.summaries)
    warnings += equal_rows_under(counted, analysis.summaries, analysis.feeds)
    require_distinct_tuples(analysis.summaries, analysis.feeds)
    require_missing_handled(analysis.flow, analysis.feeds)
    require_no_misspelt_denial(analysis)
    for column in columns if tests_for_blanks(rules.sources) else ():
        held = column.stretches() if column.is_text else ()
        if any(pc.any(pc.equal(some, MISSING.value)).as_py() for some in held):
            warnings.append(
                f'{column} holds the text "missing", but a '
                "bare `missing` means a blank cell. To match the text, put it in quotes."
            )
    warnings += [warning for column in domains for warning in column.doubts()]
    for warning in dict.fromkeys(warnings):
        observer.warn(warning)
    for feed in analysis.feeds:
        if (domain := domains.get(feed.columns[-1])) is not None:
            _report_domain(feed, domain, observer)


def facts_of(feed: Feed, domain: Domain | None, with_cells: bool = True) -> Facts:
    """Without cells, the facts only tell the kinds of their values, and whether any is blank."""
    last = feed.columns[-1]
    arguments = [
        c.terms if with_cells else Terms(pa.nulls(0), c.bare, c.kind) for c in feed.columns
    ]
    facts = Facts(feed.signature, feed.table, arguments, feed.absent, optional=feed.optional)
    if domain is None:
        return facts
    if with_cells and domain.too_large:
        raise domain.too_large
    if domain.kind != last.kind:
        nulls = pa.nulls(len(last.stored), pa.int64() if domain.kind == "integer" else pa.string())
        arguments[-1] = Terms(nulls, kind=domain.kind)
    return facts._replace(unknown=feed.unknown, domain=domain.values, ranges=domain.ranges)


def facts_of_part(feed: Feed, domain: Domain | None) -> Facts:
    """For some rows of a table. `domain` is that of the whole column, and is fitted to them."""
    column = feed.columns[-1]
    if domain is None or domain.ranges is None:
        return facts_of(feed, domain)
    if not column.has_unknowns:
        return facts_of(feed, domain._replace(ranges=None))
    distinct, of_rows = column.blank_ranges or ([Range()], np.zeros(column.blank_count, int))
    blanks = dataclasses.replace(domain.ranges.column, description=column.description)
    own = domain.ranges._replace(column=blanks, distinct=distinct, of_rows=of_rows)
    return facts_of(feed, domain._replace(ranges=own))


def _report_domain(feed: Feed, domain: Domain, observer: Observer) -> None:
    last = feed.columns[-1]
    if last.domain_fits_no_cell:
        observer.warn(
            f"No cell of `{last.name}` in {last.description.source} lies in its declared domain "
            f"(one holds {last.first_value!r}). Check the spelling, or the units."
        )
    observer.trace(
        DomainRow(
            predicate=str(feed.signature),
            source=last.description.source,
            column_name=last.name,
            blanks=last.blank_count,
            declared=last.has_domain,
            domain=list(map(_written, domain.values)),
            stands_for=domain.stands_for,
        )
    )


def _written(value: Constant) -> str:
    is_decimal = isinstance(value.value, Fraction) and places_of(value.value) is not None
    return spell(value) if is_decimal else term_text(value)


def _require_key_for_unknowns(column: Column) -> None:
    own = column.description
    said = {"domain": own.domains, "ranges": own.cell_ranges, "unknowns": own.said_unknown}
    for setting in (name for name, columns in said.items() if column.name in columns):
        if not own.key:
            raise InputError(
                f"To rules, only a blank in a table with a key is an unknown, so {column} can "
                f"have no {setting}. Give the table a key on another column.",
                ("facts", column.table),
            )


def _require_usable_cells(column: Column, rules: Rules) -> None:
    column.require_usable()
    if not column.is_text:
        return
    values = column.values
    # A search of the bytes is far quicker than one of the cells.
    text = values.buffers()[2]
    has_zero = text is not None and not np.frombuffer(text, np.uint8).all()
    if has_zero and (row := cells.first_index(pc.match_substring(values, "\0"))) is not None:
        raise InputError(
            f"{column.description.place(row)}: `{column.name}` holds a zero character, which "
            "rules cannot. Remove it."
        )
    if column.bare:
        used = (n for n in rules.constants.values if any(s.mentions(n) for s in rules.sources))
        defined = pa.array(used, pa.string())
        held = column.text_stretches() if len(defined) else ()
        for name in (n for some in held for n in some.filter(pc.is_in(some, defined)).to_pylist()):
            raise InputError(
                f"{column} holds the symbol `{name}`, which "
                "the rules define as a constant, and so would replace. Rename the constant.",
                ("facts", column.table),
            )
