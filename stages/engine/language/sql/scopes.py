"""What the names in one SELECT stand for, and what it must compute before its values."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from sqlglot import exp

from .....schemas.errors import suggest
from ....tables.description import snake_case
from ..places import Place
from .expressions import Expression, Field, Read, Type, read
from .relations import Measure, Project, Relation, Total, Use
from .walking import Node, rewriter

_QUOTES = '"\u2018\u2019\u201c\u201d'
"""Double quotes, and the curly ones of a word processor."""


class Column(NamedTuple):
    """A name that a FROM clause offers."""

    table: str
    name: str
    value: Expression
    is_merged: bool = False
    """Whether USING has made it one with another, so that it needs its table's name."""


class Rows(NamedTuple):
    """A relation, and the names by which a SELECT reads it."""

    relation: Relation
    columns: list[Column]


class Call(NamedTuple):
    """An aggregate, a window or an `unnest` that only DuckDB can work out."""

    name: str
    template: exp.Expr
    arguments: tuple[Expression, ...]
    place: Place
    has_many_rows: bool
    """Whether it is an aggregate."""


class Grouping(NamedTuple):
    """A call of `grouping`, which tells the keys that a grouping set leaves out."""

    arguments: tuple[Expression, ...]
    place: Place


Pending = Total | Measure | Call | Grouping


class Names(NamedTuple):
    """Resolves what stands in a FROM clause."""

    query: Callable[[exp.Expr, "Scope"], Relation]
    table: Callable[[str, Place], Relation]
    local: Mapping[str, Callable[[Place], Relation]]
    """The WITH queries in reach, by their names in lower case."""
    unordered: list[Relation]
    """The queries whose ORDER BY was dropped."""


@dataclass(eq=False)
class Scope:
    """The names of one SELECT. A name that it lacks is looked for in the scope around it."""

    names: Names
    outer: "Scope | None" = None
    columns: Sequence[Column] = ()
    fields: Sequence[Field] = ()
    """Those of its FROM clause."""
    aliases: dict[str, Expression] = field(default_factory=dict)
    first: Mapping[str, Expression] = field(default_factory=dict)
    """The aliases that come before a column of the same name, as they do in ORDER BY."""
    windows: Mapping[str, exp.Expr] = field(default_factory=dict)
    pending: dict[Field, Pending] = field(default_factory=dict)
    """What each of these fields will hold, once the SELECT is put together."""

    def inner(self, columns: Sequence[Column] = (), fields: Sequence[Field] = ()) -> "Scope":
        return Scope(self.names, self, columns, fields)

    @contextlib.contextmanager
    def columns_first(self) -> Iterator[None]:
        """Within an aggregate, a column always comes before an alias."""
        first, self.first = self.first, {}
        yield
        self.first = first

    def defer(self, work: Pending, kind: Type) -> Read:
        """Returns the field that will hold it. Two that are written alike share one."""
        plain = work._replace(place=None)
        for made, other in self.pending.items():
            if type(other) is type(work) and other._replace(place=None) == plain:
                return read(made, work.place)
        self.pending[made := Field(work.place.text, kind)] = work
        return read(made, work.place)

    def refuse_pending(self, clause: str) -> None:
        for work in self.pending.values():
            raise work.place.error(
                f"this cannot stand in {clause}. Select it in a view of its own."
            )

    def find(self, table: str, name: str, place: Place) -> Expression | None:
        scope: Scope | None = self
        while scope:
            if found := scope.own(table, name, place):
                return replace(found, place=place) if isinstance(found, Read) else found
            scope = scope.outer
        return None

    def own(self, table: str, name: str, place: Place) -> Expression | None:
        if not table and name.lower() in self.first:
            return self.first[name.lower()]
        if column := one_named(name, self.offered(table), place):
            return column.value
        return None if table else self.aliases.get(name.lower())

    def offered(self, table: str = "") -> list[Column]:
        """Returns the columns that `*`, or `table.*`, stands for."""
        if not table:
            return [column for column in self.columns if not column.is_merged]
        wanted = table.lower()
        names = ((column, column.table.lower()) for column in self.columns)
        return [column for column, own in names if wanted in (own, own.rpartition(".")[2])]

    def missing(self, table: str, name: str, place: Place) -> Exception:
        scopes: list[Scope] = [self]
        while scopes[-1].outer:
            scopes.append(scopes[-1].outer)
        known = [column.name for scope in scopes for column in scope.offered(table)]
        if table and not known:
            tables = [column.table for scope in scopes for column in scope.columns if column.table]
            hint = suggest(table, tables, "tables here")
            return place.error(f"there is no table `{table}` in this FROM. {hint}")
        if table:
            return place.error(
                f"`{table}` has no column `{name}`. {suggest(name, known, 'columns')}"
            )
        hint = suggest(name, [*known, *self.aliases], "columns")
        if place.text[0] in _QUOTES and not hint.startswith("Did"):
            hint = f"Text goes in plain single quotes: '{name.strip(_QUOTES)}'. {hint}"
        return place.error(f"there is no column `{name}`. {hint}")


def named(name: str, columns: Sequence[Column]) -> list[Column]:
    """Returns the columns of this name, in any letter case, or else those with this snake case."""
    lower = name.lower()
    alike = [column for column in columns if column.name.lower() == lower]
    if len({column.table for column in alike}) == 1:
        alike = [column for column in alike if column.name == name] or alike
    return alike or [column for column in columns if snake_case(column.name) == lower]


def one_named(name: str, columns: Sequence[Column], place: Place) -> Column | None:
    found = named(name, columns)
    if len(found) > 1:
        spelt = [c.name if c.name.isidentifier() else f'"{c.name}"' for c in found]
        choices = [
            f"`{c.table}.{s}`" if c.table else f"`{s}`" for c, s in zip(found, spelt, strict=True)
        ]
        is_told = len(set(choices)) == len(choices)
        cure = f"Write {' or '.join(choices)}." if is_told else "Give each table its own alias."
        raise place.error(f"`{name}` could be more than one column. {cure}")
    return found[0] if found else None


def distinct_names(names: Sequence[str], taken: Sequence[str] = ()) -> list[str]:
    """Numbers each name that has occurred before, as DuckDB does: `id`, `id_1`."""
    seen, result = set(taken), []
    for name in names:
        new, number = name, 0
        while new.lower() in seen:
            new = f"{name}_{(number := number + 1)}"
        seen.add(new.lower())
        result.append(new)
    return result


def fresh(fields: Sequence[Field]) -> tuple[Field, ...]:
    return tuple(Field(old.name, old.type) for old in fields)


def use(name: str, relation: Relation, place: Place) -> Use:
    return Use(fresh(relation.fields), name, relation, place=place)


def project(
    relation: Relation, values: Sequence[Expression], place: Place, names: Sequence[str] = ()
) -> Project:
    names = names or [name_of(value) for value in values]
    fields = tuple(Field(name, value.type) for name, value in zip(names, values, strict=True))
    return Project(fields, relation, tuple(values), place=place)


def name_of(value: Expression) -> str:
    return value.field.name if isinstance(value, Read) else value.place.text


def reads(relation: Relation) -> list[Expression]:
    return [read(own, relation.place) for own in relation.fields]


def offering(relation: Relation, table: str) -> Rows:
    names = [own.name for own in relation.fields]
    names = names if len(set(names)) == len(names) else distinct_names(names)
    return Rows(relation, list(map(Column, [table] * len(names), names, reads(relation))))


def substitution(changes: Mapping[Field, Field]) -> Callable[[Any], Any]:
    """Returns a function that makes a part of a plan read other fields."""

    def changed(node: Node) -> Node:
        if isinstance(node, Read) and node.field in changes:
            return replace(node, field=changes[node.field])
        return node

    return rewriter(changed)
