"""Refuses a total of rows that have collapsed into one fact, and warns where it may be one."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ....schemas.errors import InputError
from ...tables.cells import pc
from ..core.names import Signature
from ..language.dependencies import Dependencies
from ..language.tree import Function, variables_in
from .columns import Feed
from .summary import Summary, graph_of, rules_by_head


class Counted(NamedTuple):
    """The atoms that an aggregate or a bound goes through."""

    counter: str
    """What a message calls it."""
    atoms: Sequence[Function]
    kept: set[str]
    """The variables whose values tell its members apart."""
    weight: set[str]
    """The variables that go into what it adds up."""


def equal_rows_under(
    counted: Iterable[Counted], summaries: Sequence[Summary], feeds: Sequence[Feed]
) -> Iterator[str]:
    """Refuses a total of whole rows. One of their distinct values is right, and gets a warning."""
    keyless = {feed.signature: feed for feed in feeds if not feed.columns[0].description.key}
    if not keyless or not (counted := list(counted)):
        return
    sources = Dependencies(
        ([head.signature], (atom.signature for atom in summary.positive))
        for summary in summaries
        for head in summary.heads
    )
    repeats, warnings = dict[Signature, str | None](), dict[Signature, str]()
    for total in counted:
        for source in sorted(sources.below(a.signature for a in total.atoms) & keyless.keys()):
            if source not in repeats:
                repeats[source] = _repeats(keyless[source])
            if not repeats[source]:
                continue
            text = (
                f"{total.counter} counts or sums over `{source}`, whose equal rows are one fact: "
                f"{repeats[source]}. If each is to count, give the table a column that tells them "
                "apart, such as `row_number() over ()` in a `sql` stage."
            )
            if source in _taken_whole(total, summaries):
                raise InputError(f"{text} If not, remove the repeats, as by `select distinct`.")
            warnings.setdefault(source, text)
    yield from warnings.values()


def counted_by_rules(summaries: Sequence[Summary]) -> Iterator[Counted]:
    for summary in (summary for summary in summaries if not summary.place.file.is_query):
        for aggregate in (own for own in summary.aggregates if own.counts and not own.in_head):
            for element, terms in aggregate.tuples.items():
                atoms = [r.atom for r in summary.literals if r.positive and r.element == element]
                kept = summary.with_sources(variables_in(terms)) | summary.global_names
                weight = variables_in(*terms.arguments[: aggregate.is_sum])
                counter = summary.warning("this rule")
                yield Counted(counter, atoms, kept, summary.with_sources(weight))


def _taken_whole(total: Counted, summaries: Sequence[Summary]) -> set[Signature]:
    """Returns the predicates of which each atom is a member of its own in the total."""
    graph, rules = graph_of(summaries), rules_by_head(summaries)
    found, pending = set[Signature](), [total]
    while pending:
        _, atoms, kept, weight = pending.pop()
        for at, atom in enumerate(atoms):
            own, signature = variables_in(atom), atom.signature
            # An atom that has only the others' variables just says which of those count.
            if not (own & weight or own - variables_in(*atoms[:at], *atoms[at + 1 :])):
                continue
            found |= {signature} if own <= kept else set()
            deriving = [pair for pair in rules.get(signature, ()) if pair[0].literals]
            below = graph.below(r.atom.signature for rule, _ in deriving for r in rule.literals)
            # A query keeps its equal rows apart by itself.
            deriving = [pair for pair in deriving if not pair[0].place.file.is_query]
            rearranged = _rearranged(deriving)
            for rule, head in deriving if signature not in below else ():
                pairs = [
                    (variables_in(t), h)
                    for t, h in zip(atom.arguments, head.arguments, strict=True)
                ]
                told = variables_in(*(term for names, term in pairs if names <= kept))
                weighed = variables_in(*(term for names, term in pairs if names & weight))
                body = [atom for atom in _body(rule) if atom.signature not in rearranged]
                pending.append(Counted("", body, *map(rule.with_sources, (told, weighed))))
    return found


def _body(rule: Summary) -> list[Function]:
    return [read.atom for read in rule.literals if read.positive and not read.element]


def _rearranged(deriving: Iterable[tuple[Summary, Function]]) -> set[Signature]:
    """Returns the predicates whose arguments reach the head in more than one arrangement.

    Such rules make a new set, as of a graph's undirected edges or its triangles, and not rows.
    """
    arrangements = defaultdict(set)
    for rule, head in deriving:
        positions = {term: at for at, term in enumerate(head.arguments)}
        for atom in _body(rule):
            if None not in (own := tuple(map(positions.get, atom.arguments))):
                arrangements[atom.signature].add(own)
    return {signature for signature, own in arrangements.items() if len(own) > 1}


def _repeats(feed: Feed) -> str | None:
    """Names the first row that repeats another, and says how many do."""
    rows = np.arange(len(feed.columns[0].stored))
    rows = rows if feed.absent is None else rows[~feed.absent]
    codes = np.zeros(len(rows), np.int64)
    for column in feed.columns:
        coded = pc.dictionary_encode(column.values, null_encoding="encode")
        combined = codes * len(coded.dictionary) + coded.indices.to_numpy()[rows]
        distinct = pc.dictionary_encode(combined)
        if len(distinct.dictionary) == len(rows):
            return None
        codes = distinct.indices.to_numpy().astype(np.int64)
    # Codes count up in order of appearance, so the first that lags its row is a repeat.
    at = int((codes != np.arange(len(rows))).argmax())
    description, more = feed.columns[0].description, len(rows) - int(codes.max()) - 2
    first = description.place(int(rows[codes[at]]), beside=int(rows[at]))
    others = f", and {more:,} more repeat a row" if more else ""
    return f"{description.place(int(rows[at]))} equals {first}{others}"
