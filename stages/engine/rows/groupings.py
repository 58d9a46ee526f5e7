"""Suggests ways to put the rows of the tables into units, from the columns that rules join."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from ..analysis.columns import Column, Feed
from ..core.names import FILLED
from ..language.dependencies import reach
from ..language.tree import Rule, Variable
from .anchors import Anchor, Anchors
from .circuit import GROUP
from .policy import Grouping, Link

MOST_MEAN_MEMBERS = 24
"""Groups that are larger on average gain nothing from being compiled."""


def groupings(
    rules: Sequence[Rule], feeds: Sequence[Feed], sizes: Mapping[str, int]
) -> Iterator[Grouping]:
    """Yields each table's own key first, and then the columns by which its rows may be grouped."""
    tables: dict[str, dict[str, Column]] = defaultdict(dict)
    for feed in feeds:
        own = feed.columns[: -1 if feed.signature.name.startswith(FILLED) else None]
        tables[feed.table] |= {column.name: column for column in own}
    uncertain = {feed.table for feed in feeds if feed.is_uncertain}
    names = sorted(tables, key=lambda table: (table not in uncertain, -sizes[table]))
    keys = {table: [tables[table][name] for name in _key(tables[table])] for table in names}
    joined = _joined_columns(rules, feeds)

    def link(table: str, wanted: Sequence[Column]) -> Link | None:
        key, columns = keys[table], []
        for other in wanted:
            own = [other] if other.table == table else [*key, *tables[table].values()]
            fit = (
                c for c in own if c in joined[other] and c not in columns and _can_link(c, other)
            )
            columns.append(next(fit, None))
        if None in columns or (len(columns) > 1 and not set(columns) <= set(key)):
            return None
        is_key = set(columns) == set(key)
        if not is_key and not _has_small_groups(columns, sizes[table]):
            return None
        return Link(table, tuple(column.name for column in columns), is_key)

    def choices() -> Iterator[Sequence[Column]]:
        yield from keys.values()
        for table, key in keys.items():
            if len(key) > 2:
                yield from ([column for column in key if column is not left] for left in key)
            yield from ([column] for column in tables[table].values())

    seen = set()
    for columns in choices():
        first = columns[0].table
        if link(first, columns):
            links = (link(table, columns) for table in dict.fromkeys([first, *names]))
            grouping = tuple(filter(None, links))
            if frozenset(grouping) not in seen:
                seen.add(frozenset(grouping))
                yield grouping


def anchors_of(feed: Feed, link: Link) -> Anchors:
    """Returns where a table's predicate names its unit, and its own row."""
    names = [column.name for column in feed.columns]
    anchors = []
    if set(link.columns) <= set(names):
        anchors.append(Anchor(GROUP, tuple(map(names.index, link.columns))))
    if not link.is_key:
        anchors.append(Anchor(feed.table, tuple(range(len(feed.columns[0].description.key)))))
    return frozenset(anchors)


def _key(columns: Mapping[str, Column]) -> list[str]:
    return next(iter(columns.values())).description.key


def _can_link(column: Column, other: Column) -> bool:
    is_alike = (column.kind, column.bare) == (other.kind, other.bare)
    return is_alike and not column.stored.null_count


def _has_small_groups(columns: Sequence[Column], rows: int) -> bool:
    """A table on disk is judged by its first piece. A large group is set aside later."""
    first = next(columns[0].pieces(*columns[1:]), [])
    return not rows or any(
        column.distinct_up_to((len(column.stored) - 1) // MOST_MEAN_MEMBERS) is None
        for column in first
    )


def _joined_columns(rules: Sequence[Rule], feeds: Sequence[Feed]) -> dict[Column, set[Column]]:
    """For each column, all that share a variable with it, directly or through other predicates."""
    edges: dict[object, list[object]] = defaultdict(list)

    def join(first: object, second: object) -> None:
        edges[first].append(second)
        edges[second].append(first)

    for feed in feeds:
        for position, column in enumerate(feed.columns):
            join(column, (feed.signature, position))
    for number, rule in enumerate(rules):
        for atom in (found.atom for found in (*rule.heads, *rule.literals())):
            for position, term in enumerate(atom.arguments):
                if isinstance(term, Variable):
                    join((number, term.name), (atom.signature, position))
    joined: dict[Column, set[Column]] = {}
    for column in (column for feed in feeds for column in feed.columns):
        if column not in joined:
            found = {node for node in reach([column], edges) if isinstance(node, Column)}
            joined |= dict.fromkeys(found, found)
    return joined
