"""Gives the grounder the tables' rows as facts, and each unknown cell as a choice of one value."""

from collections.abc import Iterator, Mapping, Sequence

import pyarrow as pa

from ...schemas.errors import InputError
from ...schemas.solver_traces import DomainRow
from ...schemas.table_settings import MOST_DOMAIN_VALUES
from ..context import StageContext
from ..tables import cells
from ..tables.cells import pc
from ..xlog.checks import tests_for_blanks
from .clauses import MISSING, Constant, read_clauses
from .column_use import ColumnUse, declare_a_domain
from .columns import Column, Feed, feeds_of
from .grounder import Grounder
from .names import (
    HIDDEN,
    OTHER,
    WIDE_INTEGER,
    Signature,
    atom_text,
    integer_term,
    quoted,
    variables,
)
from .value_flow import trace_values


def predicates_with_unknowns(tables: Mapping[str, pa.Table]) -> set[str]:
    return {feed.signature.name for feed in feeds_of(tables) if feed.columns[-1].has_unknowns}


def add_tables(
    grounder: Grounder, tables: Mapping[str, pa.Table], context: StageContext
) -> list[str]:
    """Returns the rows' statements, for any other grounding of the same rules."""
    clauses = read_clauses(grounder)
    derived = dict.fromkeys(atom.signature for clause in clauses for atom in clause.heads)
    read = {atom.signature for clause in clauses for atom in clause.positive + clause.negative}
    mentioned = read | derived.keys() | set(grounder.shown_signatures or ())
    offered = list(feeds_of(tables))
    grounder.table_signatures = [feed.signature for feed in offered]
    feeds = [feed for feed in offered if feed.signature in mentioned]
    _require_one_feed_each(feeds)
    grounder.declarations.check_tables(offered)
    use = ColumnUse(trace_values(clauses, feeds), feeds, context.warn)

    for column in (column for feed in feeds for column in feed.columns if column.is_text):
        if tests_for_blanks(grounder.sources) and MISSING.value in column.distinct.to_pylist():
            context.warn(
                f'`{column.name}` of {column.description.source} holds the text "missing", but a '
                "bare `missing` means a blank cell. To match the text, put it in quotes."
            )

    rows = []
    for feed in feeds:
        name, terms = feed.signature.name, variables(feed.signature.arity)
        if feed.signature in derived:
            # The rows keep a predicate of their own, or the rules could stand in for a blank.
            name = f"{HIDDEN}row_{name}"
            rows.append(f"{atom_text(feed.signature.name, terms)} :- {atom_text(name, terms)}.")
        rows.append(f"#defined {name}/{len(terms)}.")
        rows += _statements(name, feed, use, context)
    for statements in rows:
        grounder.add(statements)
    if grounder.shown_signatures is None:
        grounder.shown_signatures = [one for one in derived if not one.name.startswith(HIDDEN)]
        grounder.add(_show_all_but_rows(grounder.shown_signatures, feeds))
    return rows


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


def _show_all_but_rows(shown: Sequence[Signature], feeds: Sequence[Feed]) -> str:
    fed = {feed.signature for feed in feeds}
    statements = ["#show."]
    for signature in shown:
        atom = atom_text(signature.name, variables(signature.arity))
        if signature in fed:
            statements.append(f"#show {atom} : {atom}, not {HIDDEN}row_{atom}.")
        else:
            statements.append(f"#show {signature}.")
    return "".join(statements)


def _statements(name: str, feed: Feed, use: ColumnUse, context: StageContext) -> Iterator[str]:
    terms, last = [_terms(column) for column in feed.columns], feed.columns[-1]
    if not last.has_unknowns:
        yield _facts(name, [column.fill_null(MISSING.value) for column in terms])
        return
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
            domain=domain,
        )
    )
    blank, key = f"{HIDDEN}blank_{name}", variables(len(terms) - 1)
    yield _facts(name, terms)
    yield _facts(blank, [column.filter(last.values.is_null()) for column in terms[:-1]])
    # Nothing else derives these atoms, so a minimal model has exactly one of them.
    choices = ";".join(atom_text(name, [*key, value]) for value in domain)
    yield f"{choices} :- {atom_text(blank, key)}."


def _domain(column: Column, use: ColumnUse) -> list[str]:
    """What a blank may hold, as terms."""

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
    domain = [_term(value) for value in sorted(set(values), key=lambda v: (isinstance(v, str), v))]
    if len(domain) > MOST_DOMAIN_VALUES:
        raise refusal(f"could hold {len(domain):,} values; the limit is {MOST_DOMAIN_VALUES:,}")
    return [*domain, OTHER] if column.is_open else domain


def _term(value: int | str) -> str:
    return quoted(value) if isinstance(value, str) else integer_term(value)


def _terms(column: Column) -> pa.Array:
    """As `_term`, for a whole column."""
    values = column.values
    if column.is_text:
        if (row := cells.first_index(pc.match_substring(values, "\0"))) is not None:
            raise InputError(
                f"{column.description.place(row)}: `{column.name}` holds a zero character, which "
                "rules cannot. Remove it."
            )
        for character, escape in (("\\", "\\\\"), ('"', '\\"'), ("\n", "\\n")):
            values = pc.replace_substring(values, character, escape)
        return _joined('"', values, '"')
    digits = values.cast(pa.string())
    if not column.is_wide:
        return digits
    narrow = pc.and_(pc.less(values, 2**31), pc.greater_equal(values, -(2**31)))
    return pc.if_else(narrow, digits, _joined(f'{WIDE_INTEGER}("', digits, '")'))


def _joined(*parts: pa.Array | str) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "")


def _facts(name: str, terms: Sequence[pa.Array]) -> str:
    """A fact for each row that has no null."""
    facts = _joined(f"{name}(", pc.binary_join_element_wise(*terms, ","), ").\n").drop_null()
    return pc.binary_join(pa.ListArray.from_arrays([0, len(facts)], facts), "")[0].as_py()
