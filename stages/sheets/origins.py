"""Finds the table that a result is about, for a sheet that was given no `over`."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ..engine.core.names import Signature
from ..engine.language.source import Source, rules_in
from ..engine.language.tree import Literal, Variable
from ..tables.description import Description
from ..tables.keys import is_plainly_unique
from ..tables.stored import AnyTable
from ..upstream.programs import predicates_of
from .carried import columns_of


class Origin(NamedTuple):
    """A table's column from which a result's column takes its values as they stand."""

    table: str
    header: str


class Over(NamedTuple):
    """A table of subjects, and its header for each column of the result that names one."""

    table: AnyTable
    key: dict[int, str]


def origins_in_rules(
    signature: Signature, sources: Sequence[Source], tables: Mapping[str, AnyTable]
) -> list[list[Origin]]:
    """Follows each argument down through the variables of positive literals."""
    fed = {
        predicate: [Origin(name, header) for header in headers]
        for name, table in tables.items()
        for predicate, headers in predicates_of(
            name, table.column_names, Description.of(table.schema, name)
        ).items()
    }
    definitions = defaultdict(list)
    for rule in rules_in(sources):
        for head in rule.heads:
            definitions[head.atom.signatures[0]].append((head, rule))

    def of_argument(start: tuple[Signature, int]) -> Iterator[Origin]:
        waiting, seen = [start], {start}
        for predicate, at in waiting:
            yield from fed.get(predicate, [])[at : at + 1]
            for head, rule in definitions[predicate]:
                term = head.atom.arguments[at] if at < len(head.atom.arguments) else None
                literals = (p for p in (*rule.body, *head.condition) if isinstance(p, Literal))
                below = [
                    (literal.atom.signatures[0], position)
                    for literal in literals
                    for position, own in enumerate(literal.atom.arguments)
                    if isinstance(term, Variable) and own == term and not literal.nots
                ]
                waiting += [own for own in dict.fromkeys(below) if own not in seen]
                seen.update(below)

    return [list(of_argument((signature, at))) for at in range(signature.arity)]


def over_of(origins: Sequence[Sequence[Origin]], tables: Mapping[str, AnyTable]) -> Over | None:
    """Prefers a table whose key the result has, then a column that could be a key.

    Otherwise the result is about the distinct values that its first column comes from.
    """
    positions: dict[str, dict[str, int]] = defaultdict(dict)
    for at, own in enumerate(origins):
        for table, header in own:
            if at not in positions[table].values():
                positions[table].setdefault(header, at)
    for name, headers in positions.items():
        key = Description.of(tables[name].schema, name).key
        if key and all(header in headers for header in key):
            return Over(tables[name], {headers[header]: header for header in key})
    groups = None
    for at, (name, header) in ((at, origin) for at, own in enumerate(origins) for origin in own):
        if at and header != tables[name].column_names[0]:
            continue
        cells = columns_of(tables[name], [header])
        over = Over(replace(Description.of(cells.schema, name), key=[]).attach(cells), {at: header})
        if not cells[0].null_count and is_plainly_unique(cells[0]):
            return over
        groups = groups or (None if at or cells[0].null_count else over)
    return groups
