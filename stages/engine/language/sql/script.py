"""The views of a `.sql` file, and what can be told of them without their tables."""

import functools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple, Self, TypeVar

from sqlglot import exp

from .....schemas.errors import suggest
from ..places import Place, RuleFile
from .parser import PARAMETER, parse, place_of, standing_for

Node = TypeVar("Node", bound=exp.Expr)

QUERIES = (exp.Select, exp.SetOperation, exp.Subquery, exp.Values, exp.Pivot)

_QUOTED_PARAMETER = re.compile(r"\$\{([\w.-]+)\}")
_ONLY_VIEWS = (
    "a policy holds only `create view NAME as select …;` statements, and at most one bare SELECT."
)


class Definition(NamedTuple):
    """A view as it was written. `columns` are the names in brackets after its own, if any."""

    name: str
    columns: tuple[str, ...]
    query: exp.Expr
    place: Place
    aliases: Mapping[str, str] = {}
    """Where stages are solved together: what the tables that it names are called in the program."""
    is_published: bool = True
    """False for a view that is there only for other views and rules to read."""

    @property
    def tables(self) -> list[str]:
        """The tables and views that it reads, in lower case, as the program knows them."""
        return [self.aliases.get(name, name).lower() for name in tables_in(self.query)]


@dataclass(frozen=True, eq=False)
class Script:
    """A parsed `.sql` file. Nothing changes its trees, so it may be resolved many times."""

    file: RuleFile
    definitions: tuple[Definition, ...]

    @classmethod
    def parse(cls, file: RuleFile) -> Self:
        statements = parse(file)
        if not statements:
            raise file.at(0).error("there is no query here. Write `create view NAME as select …;`.")
        bare = [statement for statement in statements if isinstance(statement, QUERIES)]
        if len(bare) > 1:
            raise place_of(bare[1]).error(
                "only one SELECT can be named after the file. Write `create view NAME as` "
                "before this one."
            )
        script = cls(file, tuple(_definition(statement, file) for statement in statements))
        by_name(script.definitions)
        return script

    @property
    def view_names(self) -> list[str]:
        return [definition.name for definition in self.definitions if definition.is_published]

    @functools.cached_property
    def tables(self) -> list[str]:
        """What it reads, in lower case, apart from its WITH queries and its other views."""
        own = {name.lower() for name in self.view_names}
        names = (
            name
            for definition in self.definitions
            for name in definition.tables
            if name not in own or name == definition.name.lower()
        )
        return list(dict.fromkeys(names))

    @functools.cached_property
    def columns(self) -> set[str]:
        """The names that may stand for a column, in lower case. See also `has_star`."""
        # In `s.upper()`, and in a struct's `s.part`, the column comes before the dot.
        references = self._nodes(exp.Column, exp.Dot)
        columns = {part.name for found in references for part in found.find_all(exp.Identifier)}
        joined = (name for join in self._nodes(exp.Join) for name in join.args.get("using") or ())
        return {name.lower() for name in columns | {name.name for name in joined}} - {"*"}

    @property
    def has_star(self) -> bool:
        """Whether it may read columns that it does not name, as `*` and NATURAL JOIN do."""
        stars = self._nodes(exp.Star, exp.Columns, exp.PositionalColumn, exp.Pivot)
        rows = {table.alias_or_name.lower() for table in self._nodes(exp.Table)}
        return (
            any(not _reads_nothing(star) for star in stars)
            or any(not c.table and c.name.lower() in rows for c in self._nodes(exp.Column))
            or any(join.args.get("method") for join in self._nodes(exp.Join))
            or any(
                isinstance(alias.parent, exp.Table) and alias.args.get("columns")
                for alias in self._nodes(exp.TableAlias)
            )
        )

    @functools.cached_property
    def parameters(self) -> list[str]:
        """The names of the `${parameters}` that it uses."""
        names = map(_parameter_name, self._nodes(exp.Literal))
        return list(dict.fromkeys(name for name in names if name))

    def _nodes(self, *kinds: type[Node]) -> Iterator[Node]:
        for definition in self.definitions:
            yield from definition.query.find_all(*kinds, bfs=False)


def _reads_nothing(star: exp.Expr) -> bool:
    """Whether it is that of `count(*)`, or of `exists (select * …)`."""
    above = star.parent
    if isinstance(above, exp.Select) and isinstance(above.parent, exp.Exists):
        is_plain = isinstance(star, exp.Star) and not any(star.args.values())
        return is_plain and not any(map(above.args.get, ("distinct", "group", "order")))
    return isinstance(above, exp.Anonymous)


def _definition(statement: exp.Expr, file: RuleFile) -> Definition:
    place = place_of(statement)
    if isinstance(statement, QUERIES):
        return Definition(file.path.stem, (), statement, place)
    if not isinstance(statement, exp.Create) or statement.kind != "VIEW":
        raise place.error(_ONLY_VIEWS)
    target = statement.this
    table = target.this if isinstance(target, exp.Schema) else target
    if not isinstance(statement.expression, QUERIES):
        raise place.error("a view needs a query: `create view NAME as select …;`.")
    if len(table.parts) != 1 or not table.name:
        raise place_of(table).error("a view's name is one word, with no schema before it.")
    columns = tuple(column.name for column in target.expressions)
    return Definition(table.name, columns, statement.expression, place.at(place_of(table).start))


def by_name(definitions: Sequence[Definition]) -> dict[str, Definition]:
    """Returns the views by their names in lower case, and refuses a name that is given twice."""
    named: dict[str, Definition] = {}
    for definition in definitions:
        if (first := named.setdefault(definition.name.lower(), definition)) is not definition:
            raise definition.place.error(
                f"there is already a view `{first.name}`, at {first.place}. Rename one of them."
            )
    return named


def table_name(table: exp.Table) -> str:
    """Returns `people`, or `stage.output`, as it was written."""
    return ".".join(part.name for part in table.parts)


def tables_in(query: exp.Expr) -> Iterator[str]:
    """Yields the names of the tables and views that a query reads, in lower case."""
    waiting: list[tuple[exp.Expr, frozenset[str]]] = [(query, frozenset())]
    while waiting:
        node, local = waiting.pop()
        clause = node.args.get("with_")
        for named in clause.expressions if clause else ():
            own = local | {named.alias.lower()}
            waiting.append((named.this, own if clause and clause.recursive else local))
            local = own
        if isinstance(node, exp.Table) and isinstance(node.this, exp.Identifier):
            yield from {table_name(node).lower()} - local
        children = node.iter_expressions(reverse=True)
        waiting += [(child, local) for child in children if child is not clause]


def _parameter_name(literal: exp.Expr) -> str | None:
    if literal.name.startswith(PARAMETER):
        return literal.name[1:]
    quoted = _QUOTED_PARAMETER.fullmatch(literal.name)
    return quoted[1] if quoted else None


def with_parameters(query: exp.Expr, parameters: Mapping[str, object]) -> exp.Expr:
    """Returns a copy in which each parameter is a literal. In quotes, it is always text."""
    query = query.copy()
    for literal in list(query.find_all(exp.Literal)):
        name, place = _parameter_name(literal), place_of(literal)
        if name is None:
            if any(inner in parameters for inner in _QUOTED_PARAMETER.findall(literal.name)):
                raise place.error(
                    "a parameter is a value, so it cannot be part of a string. "
                    "Join the pieces: 'a' || ${name}."
                )
        elif name not in parameters:
            hint = suggest(name, parameters, "parameters")
            raise place.error(f"there is no parameter `{name}`. {hint}")
        else:
            is_bare = literal.name.startswith(PARAMETER)
            value = parameters[name] if is_bare else str(parameters[name])
            literal.replace(standing_for(literal, _literal(value, is_bare)))
    return query


def _literal(value: object, is_bare: bool) -> exp.Expr:
    if value is None or isinstance(value, bool):
        return exp.Null() if value is None else exp.Boolean(this=value)
    text = f"{Decimal(str(value)):f}" if isinstance(value, float | Decimal) else str(value)
    is_decimal = is_bare and re.fullmatch(r"-?(0|[1-9]\d*)\.\d+", text)
    if is_decimal or isinstance(value, int | float | Decimal):
        return exp.Paren(this=exp.Literal.number(text))
    return exp.Literal.string(text)
