"""Refuses rules that conclude from an atom's absence, where a blank or a typo is its cause.

In a table without a key, a blank is the constant `missing`, which differs from every value. So
`S != "denied"` would be known of a row whose status nobody knows.
"""

import difflib
from collections.abc import Collection, Iterator, Sequence

from ..core.names import HIDDEN, MISSING, Signature
from ..language.tree import Variable
from .analysis import Analysis
from .columns import Column, Feed
from .summary import Reading, Summary, graph_of
from .value_flow import Flow, Missing, Origin, Scope, columns_among

# From this likeness on, two names are taken for one that was mistyped.
_ALIKE = 0.85


def require_missing_handled(flow: Flow, feeds: Sequence[Feed]) -> None:
    """A rule may rest on a blank's failing a test only if it, or one below it, names `missing`."""
    keyless = (feed for feed in feeds if not feed.columns[0].description.key)
    if all(column.blanks is None for feed in keyless for column in feed.columns):
        return
    scopes = [s for s in flow.scopes.values() if s.summary.literals]
    scopes = [scope for scope in scopes if not scope.summary.place.file.is_query]
    graph = graph_of(flow.scopes)
    testing, asking = ({s.summary: set(_met(s, asks)) for s in scopes} for asks in (False, True))

    def at_or_below(found: dict[Summary, set[Column]], starts: list[Signature]) -> set[Column]:
        below = graph.below(starts)
        rules = (rule for rule in found if any(head.signature in below for head in rule.heads))
        return set().union(*(found[rule] for rule in rules))

    for scope in scopes:
        summary = scope.summary
        denied = [read for read in summary.literals if _counts_absence(read, summary)]
        columns = {*_failing_here(scope, denied)}
        columns |= at_or_below(testing, [read.atom.signature for read in denied])
        if columns:
            atoms = [*summary.heads, *(read.atom for read in summary.literals)]
            columns -= asking[summary] | at_or_below(asking, [atom.signature for atom in atoms])
        for column in columns_among(columns):
            raise summary.place.error(
                f"`{column.name}` is blank at {column.first_blank()}, and this rule takes that "
                "for a value unlike all others. In a table without a key, a blank is the constant "
                f"`missing`.\nGive the table a key (`key:`, or --key {column.table}=COLUMN) to "
                "make the blank an unknown. Or say what holds of such rows: add `X != missing` to "
                "the rule, or test for `missing` in a rule that it reads."
            )


def _blank(origins: Collection[Origin]) -> list[Column]:
    return [origin.column for origin in origins if isinstance(origin, Missing)]


def _met(scope: Scope, asks: bool) -> Iterator[Column]:
    """The columns that a rule tests for `missing`, or else whose blanks it tests for a value."""
    for _, origins, others, _ in scope.equalities:
        if asks and MISSING in others:
            yield from columns_among(origins)
        elif not asks and others - {MISSING}:
            yield from _blank(origins)


def _counts_absence(read: Reading, summary: Summary) -> bool:
    """Whether the rule may hold because this atom does not."""
    is_chosen = any(own.in_head and read.element in own.tuples for own in summary.aggregates)
    return not read.positive or (bool(read.element) and not is_chosen)


def _failing_here(scope: Scope, denied: Sequence[Reading]) -> Iterator[Column]:
    """The columns whose blanks pass a `!=`, miss one of these atoms, or count as a value."""
    summary = scope.summary
    for term in (term for pair in summary.unequal for term in pair):
        yield from _blank(scope.origins(term))
    for read in denied:
        for term, held in scope.held_at(read.atom):
            is_tested = any(term in pair for pair in summary.equal) or not read.positive
            if is_tested or not isinstance(term, Variable):
                own = scope.origins(term)
                yield from _blank({*own, *held}) if own != {MISSING} and own and held else ()
    for aggregate in (own for own in summary.aggregates if own.counts):
        for terms in aggregate.tuples.values():
            if len(terms.arguments) == 1 and isinstance(terms.arguments[0], Variable):
                yield from _blank(scope.origins(terms))


def require_no_misspelt_denial(analysis: Analysis) -> None:
    """`not flaged(P)` holds of every row, if the predicate is called `flagged`."""
    summaries = analysis.summaries
    defined = {head.signature for summary in summaries for head in summary.heads}
    defined |= {feed.signature for feed in analysis.offered}
    sources = analysis.rules.sources
    declared = {found.signature for source in sources for found in source.declared("#defined")}
    reads = [(summary, read) for summary in summaries for read in summary.literals]
    reads = [pair for pair in reads if not pair[0].place.file.is_query]
    undefined = [pair for pair in reads if pair[1].atom.signature not in defined]
    if not undefined:
        return
    denied = (read.atom.signature for summary, read in reads if _counts_absence(read, summary))
    below_denials = graph_of(summaries).below(denied) - declared
    names = {own.name: own for own in sorted(defined)}
    for summary, read in undefined:
        signature = read.atom.signature
        if signature not in below_denials or signature.name.startswith(HIDDEN):
            continue
        same_sign = [name for name in names if (name[0] == "-") == (signature.name[0] == "-")]
        for name in difflib.get_close_matches(signature.name, same_sign, 1, _ALIKE):
            raise summary.place.at(read.atom.offset).error(
                f"`{signature}` is never defined, and a rule concludes from its absence.\nDid you "
                f"mean `{names[name]}`? If it is meant never to hold, add `#defined {signature}.`"
            )
