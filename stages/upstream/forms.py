"""Says how a program reads a table, and gives the table in the form that this takes."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..engine.core.names import Signature
from ..engine.language.tree import Rule
from ..tables.cells import pc
from ..tables.description import packed
from ..tables.doubts import Doubts, described
from ..tables.parts import part_of
from ..tables.stored import AnyTable, in_memory
from .programs import StageProgram, argument_lists, counts_atoms, unread_in


def form_of(doubts: Doubts) -> str:
    """Tells apart the descriptions under which one table is read."""
    return repr(doubts.table.schema.metadata)


def short_form(name: str, doubts: Doubts) -> Signature | None:
    """Returns the predicate by which rules can read a result without its last two columns."""
    is_result = doubts.statuses and not doubts.description.key
    return Signature(name, len(doubts.data_columns)) if is_result else None


def columns_by_rule(
    program: StageProgram, name: str, doubts: Doubts
) -> Iterator[tuple[Rule, set[str]]]:
    """Yields each rule that reads a table by row, with the columns that it looks at."""
    headers = doubts.table.column_names
    for rule in program.rules:
        atoms = (literal.atom for literal in rule.literals() if literal.atom.name == name)
        lists = [own for atom in atoms for own in argument_lists(atom) if len(own) == len(headers)]
        if lists:
            is_unread = unread_in(rule)
            pairs = itertools.chain(*(zip(headers, own, strict=True) for own in lists))
            read = {header for header, term in pairs if not is_unread(term)}
            yield rule, read.union(doubts.data_columns if counts_atoms(rule) else ())


def has_nulls(doubts: Doubts, columns: set[str]) -> bool:
    return any(doubts.blanks(column).any() for column in columns)


def with_source_key(program: StageProgram, name: str, doubts: Doubts) -> Doubts:
    """A `sql` stage with no key keeps its input's, unless rules read its table by row."""
    description, table = doubts.description, doubts.table
    if not description.source_key or Signature(name, len(table.column_names)) in program.read:
        return doubts
    return Doubts(doubts.name, described(table, replace(description, key=description.source_key)))


def known_rows(doubts: Doubts) -> AnyTable:
    table = doubts.description.attach(in_memory(doubts.table))
    are_known = [pc.equal(table[name], "known").to_numpy() for name in doubts.status_columns]
    return part_of(table, np.flatnonzero(np.logical_and.reduce(are_known)))


def as_for_sql(doubts: Doubts) -> Doubts:
    """The missing side of an outer join is SQL's NULL, and so is a result's null that is told."""
    description = doubts.description
    nulls = {name: doubts.marked(marks) for name, marks in description.unmatched.items()}
    if doubts.statuses and description.statuses is None and not description.key:
        told = (name for name in doubts.data_columns if name not in description.untold)
        nulls = {name: blanks for name in told if (blanks := doubts.blanks(name)).any()}
    if not nulls:
        return doubts
    absent = {n: packed(own | doubts.marked(description.absent.get(n))) for n, own in nulls.items()}
    description = replace(description, absent=description.absent | absent, unmatched={})
    return Doubts(doubts.name, described(doubts.table, description))
