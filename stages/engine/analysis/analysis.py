"""One analysis of a program's rules against its tables, made once for all who ask."""

import functools
import weakref
from collections.abc import Iterator, Mapping, Sequence

import pyarrow as pa

from ....schemas.errors import InputError
from ..language.clauses import Clause, Compound, Literal, Variable, read_clauses
from ..language.rules import Rules
from .blank_use import BlankUse
from .column_use import check_types
from .columns import Column, Feed, feeds_of
from .domains import Domain, choose_domain
from .formulas import Formulas
from .ranges import Ranges
from .value_flow import trace_values


class Analysis:
    """Refuses, when it is made, what goes against a column's type."""

    def __init__(self, rules: Rules, tables: Mapping[str, pa.Table]) -> None:
        self.tables = dict(tables)
        self.clauses = read_clauses(rules)
        self._shown = rules.shown_signatures and list(rules.shown_signatures)
        atoms = (atom for one in self.clauses for atom in one.heads + one.positive + one.negative)
        mentioned = {atom.signature for atom in atoms} | set(self._shown or ())
        offered = list(feeds_of(tables, quoting=any(one.translation for one in rules.sources)))
        self.feeds = [feed for feed in offered if feed.signature in mentioned]
        _require_one_feed_each(self.feeds)
        rules.declarations.check_tables(offered)
        self.flow = trace_values([*self.clauses, *_contradictions(self.clauses)], self.feeds)
        self.ranges = Ranges(self.flow)
        scopes = self.flow.scopes.values() if self.feeds else ()
        self.warnings = list(dict.fromkeys(text for scope in scopes for text in check_types(scope)))

    def can_apply(self, clause: Clause) -> bool:
        """False if no cell and no filling passes its comparisons, as in a check on the data."""
        scope = self.flow.scopes[clause]
        for low, high, strict in clause.required:
            lows, highs = (self.ranges.ends(scope.values(term)) for term in (low, high))
            if lows and highs and lows.least + strict > highs.greatest:
                return False
        return True

    @functools.cached_property
    def domains(self) -> dict[Column, Domain]:
        """For each column with unknowns that the rules mention."""
        columns = [feed.columns[-1] for feed in self.feeds if feed.unknown is not None]
        if not columns:
            return {}
        use = BlankUse(self.flow, self._shown)
        shared = Formulas(use.of_results, self.ranges)
        by_row = Formulas(use.of_results, Ranges(self.flow, by_row=True))
        return {column: choose_domain(column, use.of[column], shared, by_row) for column in columns}


_MADE: "weakref.WeakKeyDictionary[Rules, Analysis]" = weakref.WeakKeyDictionary()


def analyse(rules: Rules, tables: Mapping[str, pa.Table]) -> Analysis:
    made = _MADE.get(rules)
    if made is None or _identities(made.tables) != _identities(tables):
        made = _MADE[rules] = Analysis(rules, tables)
    return made


def _identities(tables: Mapping[str, pa.Table]) -> dict[str, int]:
    return {name: id(table) for name, table in tables.items()}


def _contradictions(clauses: Sequence[Clause]) -> Iterator[Clause]:
    """The constraint, which nobody writes, that `p` and `-p` never hold together."""
    negated = {
        head.signature: clause
        for clause in clauses
        for head in clause.heads
        if head.name[:1] == "-"
    }
    for (name, arity), clause in negated.items():
        terms = tuple(Variable(f"V{number}") for number in range(arity))
        yield Clause(
            clause.source,
            clause.offset,
            literals=[Literal(Compound(one, terms), positive=True) for one in (name, name[1:])],
            global_names={term.name for term in terms},
        )


def _require_one_feed_each(feeds: Sequence[Feed]) -> None:
    first = {}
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
