"""Checks the rules against the tables, and says what each table gives each predicate."""

from collections.abc import Mapping, Sequence

import pyarrow as pa

from ...schemas.blank_settings import MOST_DOMAIN_VALUES
from ...schemas.errors import InputError
from ...schemas.solver_traces import DomainRow
from ..context import StageContext
from ..tables import cells
from ..tables.cells import pc
from ..xlog.checks import tests_for_blanks
from .clauses import MISSING, Constant, read_clauses
from .column_use import ColumnUse, declare_a_domain
from .columns import Column, Feed, feeds_of
from .fact_text import term
from .names import OTHER, Signature
from .rules import Rules
from .table_facts import Facts, Terms
from .value_flow import trace_values


def predicates_with_unknowns(tables: Mapping[str, pa.Table]) -> set[str]:
    return {feed.signature.name for feed in feeds_of(tables) if feed.columns[-1].has_unknowns}


def offered_signatures(tables: Mapping[str, pa.Table]) -> list[Signature]:
    return [feed.signature for feed in feeds_of(tables)]


def table_facts(rules: Rules, tables: Mapping[str, pa.Table], context: StageContext) -> list[Facts]:
    """For each predicate that a table feeds and the rules mention."""
    clauses = read_clauses(rules)
    atoms = (atom for one in clauses for atom in one.heads + one.positive + one.negative)
    mentioned = {atom.signature for atom in atoms} | set(rules.shown_signatures or ())
    offered = list(feeds_of(tables))
    feeds = [feed for feed in offered if feed.signature in mentioned]
    _require_one_feed_each(feeds)
    rules.declarations.check_tables(offered)
    use = ColumnUse(trace_values(clauses, feeds), feeds, context.warn)

    for column in (column for feed in feeds for column in feed.columns if column.is_text):
        if tests_for_blanks(rules.sources) and MISSING.value in column.distinct.to_pylist():
            context.warn(
                f'`{column.name}` of {column.description.source} holds the text "missing", but a '
                "bare `missing` means a blank cell. To match the text, put it in quotes."
            )
    return [_facts(feed, use, context) for feed in feeds]


def _require_one_feed_each(feeds: Sequence[Feed]) -> None:
    first: dict[Signature, Feed] = {}
    for feed in feeds:
        other = first.setdefault(feed.signature, feed)
        if other is not feed:
            one, two = other.columns[-1], feed.columns[-1]
            cure = (
                "Rename one of the columns."
                if other.table == feed.table
                else "Give one table's stage a `prefix:`, which goes before its predicates' names."
            )
            raise InputError(
                f"`{feed.signature}` would be fed both by `{one.name}` of {one.description.source} "
                f"and by `{two.name}` of {two.description.source}. {cure}",
                ("facts", feed.table),
            )


def _facts(feed: Feed, use: ColumnUse, context: StageContext) -> Facts:
    facts, last = (
        Facts(feed.signature, feed.table, list(map(_terms, feed.columns))),
        feed.columns[-1],
    )
    if not last.has_unknowns:
        return facts
    domain = _domain(last, use)
    if last.domain_fits_no_cell:
        context.warn(
            f"No cell of `{last.name}` in {last.description.source} lies in its declared domain "
            f"(one holds {last.distinct[0].as_py()!r}). Check the spelling, or the units."
        )
    context.trace(
        DomainRow(
            predicate=str(feed.signature),
            source=last.description.source,
            column_name=last.name,
            blanks=last.values.null_count,
            declared=not last.is_open,
            domain=list(map(term, domain)),
        )
    )
    unknown = last.values.is_null().to_numpy(zero_copy_only=False)
    return facts._replace(unknown=unknown, domain=tuple(domain))


def _domain(column: Column, use: ColumnUse) -> list[Constant]:
    """What a blank may hold."""

    def refusal(fault: str) -> InputError:
        return InputError(
            f"{column.first_blank()}: `{column.name}` is blank, and {fault}.\n"
            f"{declare_a_domain(column)}"
        )

    values = column.declared_domain
    if values is None:
        if not column.is_text or column.holds_decimals:
            raise refusal("a column of numbers needs a domain for that")
        values = column.distinct.to_pylist()
        for partner in use.partners(column):
            if isinstance(partner, Constant):
                values += [] if partner.bare else [partner.value]
            else:
                values += partner.distinct.to_pylist() + (partner.declared_domain or [])
    if not values:
        raise refusal("so is the rest of its column")
    domain = [Constant(v) for v in sorted(set(values), key=lambda v: (isinstance(v, str), v))]
    if len(domain) > MOST_DOMAIN_VALUES:
        raise refusal(f"could hold {len(domain):,} values; the limit is {MOST_DOMAIN_VALUES:,}")
    return [*domain, Constant(OTHER, bare=True)] if column.is_open else domain


def _terms(column: Column) -> Terms:
    if (
        column.is_text
        and (row := cells.first_index(pc.match_substring(column.values, "\0"))) is not None
    ):
        raise InputError(
            f"{column.description.place(row)}: `{column.name}` holds a zero character, which "
            "rules cannot. Remove it."
        )
    return Terms(column.values, source=f"`{column.name}` of {column.description.source}")
