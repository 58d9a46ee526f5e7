"""Warns of rules that tie many uncertain rows together.

Rows that no rule ties together are solved one by one. One total over them all makes them one
search.
"""

import functools
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..core.names import HIDDEN, Signature
from ..core.table_facts import Mask
from ..language.tree import Function, Term, Variable, variables_in
from .columns import Column, Feed
from .summary import Counting, Reading, Summary
from .value_flow import Flow, Scope, columns_among, unknowns_among

_BOUNDS = (
    "For totals, use `bounds` in a pipeline's `solve` stage, and for a budget an audit of them."
)
# Groups with up to this many uncertain rows each, on average, are solved quickly.
_SMALL_GROUP = 20
# SQL has no other way to write a join or a total, so it is warned only where time is at stake.
_MANY_FOR_A_QUERY = 500


class Doubt(NamedTuple):
    """Says that an atom's truth depends on the blanks of a table's rows, or on their existence."""

    table: str
    of_blanks: bool
    row: tuple[int, ...] | None
    """The arguments that say which row. None if it depends on many."""
    is_key: bool = True
    """False where those arguments only lead to the row, as a person does to their employer."""
    reported: bool = False


class _Use(NamedTuple):
    """A literal of a rule, with one of the doubts that hang on its predicate."""

    literal: Reading
    doubt: Doubt

    @property
    def row(self) -> tuple[Term, ...]:
        atom = self.literal.atom
        at = range(len(atom.arguments)) if self.doubt.row is None else self.doubt.row
        return tuple(atom.arguments[index] for index in at)


class _UncertainRows:
    """Counts the rows of one table that have an unknown cell, or may not exist."""

    def __init__(self) -> None:
        self.feeds: dict[Signature, Feed] = {}
        self.are_few_for_each = functools.cache(self._are_few_for_each)

    @functools.cached_property
    def ends(self) -> tuple[int, int]:
        """The least and the most that there can be. They are exact where the least is 1."""
        feeds = list(self.feeds.values())
        first = feeds[0].columns[0]
        if (whole := first.whole) is None:
            return (here := _count(feeds)), here
        # A survey may repeat a row.
        here = len(set(first.description.whole_positions(len(first.stored))[_marked(feeds)]))
        counts = [whole.survey.uncertain, *(feed.columns[-1].blank_count for feed in feeds)]
        return max(here, *counts), min(sum(counts), len(whole.table))

    def _are_few_for_each(self, group: Column) -> bool:
        """Whether there are few of them, on average, for each value of a column."""

        def are_few(count: int) -> bool:
            return group.distinct_up_to((count - 1) // _SMALL_GROUP) is None

        least, most = self.ends
        if are_few(most):
            return True
        if least == most or not are_few(least):
            return False
        feeds = list(self.feeds.values())
        first, *others = (feed.columns[-1] for feed in feeds)
        pieces = (zip(feeds, columns, strict=True) for columns in first.pieces(*others))
        return are_few(sum(_count(replace(f, columns=[c]) for f, c in own) for own in pieces))


def _marked(feeds: Iterable[Feed]) -> Mask:
    masks = (rows for feed in feeds for rows in (feed.unknown, feed.optional) if rows is not None)
    return functools.reduce(np.logical_or, masks, np.zeros(1, np.bool_))


def _count(feeds: Iterable[Feed]) -> int:
    return int(np.count_nonzero(_marked(feeds)))


def warnings_across_rows(
    flow: Flow, feeds: Sequence[Feed], ranged: Collection[Column]
) -> list[str]:
    summaries = [summary for summary in flow.scopes if summary.literals]
    doubts: dict[Signature, set[Doubt]] = defaultdict(set)
    doubtful: dict[str, _UncertainRows] = defaultdict(_UncertainRows)
    for feed in feeds:
        row = tuple(range(len(feed.columns[0].description.key) or feed.signature.arity))
        for of_blanks, rows in ((True, feed.unknown), (False, feed.optional)):
            if rows is not None:
                doubts[feed.signature].add(Doubt(feed.table, of_blanks, row))
                doubtful[feed.table].feeds[feed.signature] = feed
    fed = {feed.signature: feed for feed in feeds}
    warnings: dict[Summary, str] = {}
    size, seen = 0, dict[Summary, int]()
    while size < (size := sum(map(len, doubts.values()))):
        for summary in summaries:
            objective = [literal for literal in summary.literals if not literal.modality]
            # Doubts only grow, so a rule that reads as many as before has nothing new to say.
            count = sum(len(doubts.get(literal.atom.signature, ())) for literal in objective)
            if seen.get(summary) == count:
                continue
            seen[summary] = count
            uses = [
                _Use(literal, doubt)
                for literal in objective
                for doubt in sorted(doubts.get(literal.atom.signature, ()), key=repr)
            ]
            if uses:
                rule = _Crossings(flow.scopes[summary], uses, fed, doubtful)
                warning = rule.warning(ranged)
                if warning and summary.place.file.is_query:
                    warning = rule.query_warning()
                if warning:
                    warnings.setdefault(summary, summary.warning(warning))
                for head in rule.heads:
                    doubts[head.signature] |= set(rule.doubts_of(head, reported=bool(warning)))
    return [warnings[summary] for summary in summaries if summary in warnings]


class _Crossings:
    """Finds whether one rule reads more than one uncertain row, and what its heads inherit."""

    def __init__(
        self,
        scope: Scope,
        uses: Sequence[_Use],
        fed: Mapping[Signature, Feed],
        doubtful: Mapping[str, _UncertainRows],
    ) -> None:
        self._scope, summary = scope, scope.summary
        self.heads = [head for head in summary.heads if not head.name.startswith(HIDDEN)]
        self._summary = summary
        self._doubtful = doubtful
        self._several = {table for table, rows in doubtful.items() if rows.ends[0] > 1}
        # A row has one cell in each column, so its key settles those. So does an equation's side.
        rows = (atom for atom in summary.positive if atom.signature in fed)
        keyed = [(row.arguments[: fed[row.signature].key_length], row) for row in rows]
        equal = [([side], other) for pair in summary.equal for side, other in (pair, pair[::-1])]
        self._settles = [(variables_in(*key), variables_in(rest)) for key, rest in keyed + equal]
        self._uses = [use for use in uses if not self._is_in_small_groups(use)]
        self._grouped = [use for use in uses if use not in self._uses]

    def _is_in_small_groups(self, use: _Use) -> bool:
        """Whether it is in an aggregate for each household, say, that has few uncertain rows."""
        summary, element = self._summary, use.literal.element
        instance = list(map(Variable, summary.global_names))
        if not element or self._leads_to(instance, use):
            return False
        atoms = [
            read.atom for read in summary.literals if read.element == element and read.positive
        ]
        shared = map(Variable, variables_in(*atoms) & summary.global_names)
        columns = columns_among(origin for name in shared for origin in self._scope.origins(name))
        return any(map(self._doubtful[use.doubt.table].are_few_for_each, columns))

    def _leads_to(self, terms: Iterable[Term], use: _Use) -> bool:
        """Whether the values of these terms decide which row is used."""
        settled, size = variables_in(*terms), -1
        while size < (size := len(settled)):
            settled.update(*(rest for key, rest in self._settles if key <= settled))
        return variables_in(*use.row) <= settled

    def warning(self, ranged: Collection[Column]) -> str | None:
        summary = self._summary
        subject = f"this rule for `{self.heads[0].signature}`" if self.heads else "this constraint"
        subject = "this `#show`" if summary.shown else subject
        instance = list(map(Variable, summary.global_names))
        for aggregate in summary.aggregates:
            if aggregate.in_head and not aggregate.counts:
                continue
            for use in self._uses:
                if use.literal.element not in aggregate.tuples or self._leads_to(instance, use):
                    continue
                rows = f"the uncertain rows of `{use.doubt.table}`"
                is_assigned = variables_in(*aggregate.equated) - self._bound()
                if is_assigned and not self._weighs(aggregate, ranged):
                    return (
                        f"{subject} assigns an aggregate over {rows}. It grounds once for every "
                        f"possible total, and welds them into one component. {_BOUNDS}"
                    )
                if use.doubt.table in self._several:
                    return f"{subject} welds {rows} into one component, which is slow. {_BOUNDS}"
        welded = next(filter(self._welds, self._uses), None)
        return welded and (
            f"{subject} welds uncertain rows of `{welded.doubt.table}` into one component, which "
            f"is slow if they are many. Keep one row's key in the head, or ask about the other "
            f"rows with &k or &m. {_BOUNDS}"
        )

    def query_warning(self) -> str | None:
        table = max((use.doubt.table for use in self._uses), key=lambda t: self._doubtful[t].ends)
        if not self._summary.aggregates or self._doubtful[table].ends[0] < _MANY_FOR_A_QUERY:
            return None
        return (
            f"a total here rests on many doubtful rows of `{table}`, and so may be slow. "
            "If its range is enough, select lowest(...) and highest(...) of it."
        )

    def _weighs(self, aggregate: Counting, ranged: Collection[Column]) -> bool:
        """Whether its total is a formula over blanks that are ranges."""
        weights = [term for terms in aggregate.tuples.values() for term in terms.arguments[:1]]
        blanks = unknowns_among(origin for term in weights for origin in self._scope.origins(term))
        return any(blank.column in ranged for blank in blanks)

    def _bound(self) -> set[str]:
        literals = self._summary.literals
        return variables_in(*(read.atom for read in literals if read.positive and not read.element))

    def _welds(self, use: _Use) -> bool:
        doubt, literal = use.doubt, use.literal
        if doubt.reported or doubt.table not in self._several:
            return False
        instance = list(map(Variable, self._summary.global_names | self._bound()))
        if not doubt.of_blanks:
            # Rules without negation over optional rows need no search, however they join them.
            return not literal.positive and (doubt.row is None or not self._leads_to(instance, use))
        if not all(self._leads_to([head], use) for head in self.heads):
            return True
        if not self.heads and not self._leads_to(instance, use):
            return True
        return doubt.is_key and any(
            self._are_apart(use, other)
            for other in self._uses
            if other.doubt.of_blanks
            and other.doubt.is_key
            and other.doubt.row is not None
            and other.literal.element in (0, literal.element)
        )

    def _are_apart(self, use: _Use, other: _Use) -> bool:
        if use.doubt.table == other.doubt.table:
            return use.row != other.row and bool(variables_in(*use.row, *other.row))
        return not (self._leads_to(use.row, other) or self._leads_to(other.row, use))

    def doubts_of(self, head: Function, reported: bool) -> Iterator[Doubt]:
        yield from (use.doubt._replace(row=None, reported=True) for use in self._grouped)
        for use in self._uses:
            doubt = use.doubt
            if reported or doubt.row is None or not self._leads_to([head], use):
                yield doubt._replace(row=None, reported=reported or doubt.reported)
            elif all(term in head.arguments for term in use.row):
                yield doubt._replace(row=tuple(map(head.arguments.index, use.row)))
            else:
                leading = [at for at, term in enumerate(head.arguments) if variables_in(term)]
                alone = [at for at in leading if self._leads_to([head.arguments[at]], use)]
                yield doubt._replace(row=tuple(alone[:1] or leading), is_key=False)
