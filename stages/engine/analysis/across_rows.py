"""Warns of rules that tie uncertain rows together, or that take what they want for evidence.

Rows that no rule ties together are solved one by one. One total over them all makes them one
search.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..core.names import HIDDEN, Signature
from ..language.tree import Function, Term, Variable, variables_in
from .columns import Feed
from .summary import Reading, Summary

_BOUNDS = (
    "For totals, use `bounds` in a pipeline's `solve` stage, and for a budget an audit of them."
)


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


def warnings_across_rows(summaries: Sequence[Summary], feeds: Sequence[Feed]) -> list[str]:
    doubts: dict[Signature, set[Doubt]] = defaultdict(set)
    doubtful = {}
    for feed in feeds:
        row = tuple(range(len(feed.columns[0].description.key) or feed.signature.arity))
        for of_blanks, rows in ((True, feed.unknown), (False, feed.optional)):
            if rows is not None:
                doubts[feed.signature].add(Doubt(feed.table, of_blanks, row))
                doubtful[feed.table] = rows | doubtful.get(feed.table, False)
    several = {table for table, rows in doubtful.items() if np.count_nonzero(rows) > 1}
    fed = {feed.signature: feed for feed in feeds}
    warnings: dict[Summary, str] = {}
    size = 0
    while size < (size := sum(map(len, doubts.values()))):
        for summary in summaries:
            objective = [literal for literal in summary.literals if not literal.modality]
            uses = [
                _Use(literal, doubt)
                for literal in objective
                for doubt in sorted(doubts.get(literal.atom.signature, ()), key=repr)
            ]
            if uses:
                rule = _Crossings(summary, uses, fed, several)
                if warning := rule.warning():
                    warnings.setdefault(summary, summary.warning(warning))
                for head in rule.heads:
                    doubts[head.signature] |= set(rule.doubts_of(head, reported=bool(warning)))
    return [warnings[summary] for summary in summaries if summary in warnings]


class _Crossings:
    """Finds whether one rule reads more than one uncertain row, and what its heads inherit."""

    def __init__(
        self,
        summary: Summary,
        uses: Sequence[_Use],
        fed: Mapping[Signature, Feed],
        several: set[str],
    ) -> None:
        self.heads = [head for head in summary.heads if not head.name.startswith(HIDDEN)]
        self._summary = summary
        self._uses = uses
        self._several = several
        # A row has one cell in each column, so its key settles those. So does an equation's side.
        rows = (atom for atom in summary.positive if atom.signature in fed)
        keyed = [(row.arguments[: fed[row.signature].key_length], row) for row in rows]
        equal = [([side], other) for pair in summary.equal for side, other in (pair, pair[::-1])]
        self._settles = [(variables_in(*key), variables_in(rest)) for key, rest in keyed + equal]

    def _leads_to(self, terms: Iterable[Term], use: _Use) -> bool:
        """Whether the values of these terms decide which row is used."""
        settled, size = variables_in(*terms), -1
        while size < (size := len(settled)):
            settled.update(*(rest for key, rest in self._settles if key <= settled))
        return variables_in(*use.row) <= settled

    def warning(self) -> str | None:
        summary = self._summary
        subject = f"this rule for `{self.heads[0].signature}`" if self.heads else "this constraint"
        subject = "this `#show`" if summary.shown else subject
        negative = [literal.atom for literal in summary.literals if not literal.positive]
        is_evidence = summary.is_constraint or any(head in negative for head in self.heads)
        instance = list(map(Variable, summary.global_names))
        evidence = (
            "is read as evidence: it rules out every filling of the blanks, and every choice of "
            "uncertain rows, that would break it, and so makes more atoms known"
        )
        for aggregate in summary.aggregates:
            if aggregate.in_head and not aggregate.counts:
                continue
            for use in self._uses:
                if use.literal.element not in aggregate.tuples or self._leads_to(instance, use):
                    continue
                rows = f"the uncertain rows of `{use.doubt.table}`"
                if is_evidence or aggregate.in_head:
                    return f"{subject} welds {rows} into one component, and {evidence}. {_BOUNDS}"
                if variables_in(*aggregate.equated) - self._bound():
                    return (
                        f"{subject} assigns an aggregate over {rows}. It grounds once for every "
                        f"possible total, and welds them into one component. {_BOUNDS}"
                    )
                if use.doubt.table in self._several:
                    return f"{subject} welds {rows} into one component, which is slow. {_BOUNDS}"
        welded = next(filter(self._welds, self._uses), None)
        if is_evidence:
            table = (welded or self._uses[0]).doubt.table
            welds = f"welds the uncertain rows of `{table}` into one component, and "
            return (
                f"{subject} {welds if welded else f'depends on what `{table}` leaves open, and '}"
                f"{evidence}. If it is a wish and not a fact about the data, derive an atom "
                f"instead, and audit that. {_BOUNDS}"
            )
        return welded and (
            f"{subject} welds uncertain rows of `{welded.doubt.table}` into one component, which "
            f"is slow if they are many. Keep one row's key in the head, or ask about the other "
            f"rows with &k or &m. {_BOUNDS}"
        )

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
