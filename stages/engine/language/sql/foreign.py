"""Asks DuckDB about the parts of a query that the plan has no node for.

It sees only types and constants here, never a table. A plain policy does not import it.
"""

import functools
from collections.abc import Sequence
from datetime import UTC, date, datetime
from decimal import Decimal, localcontext
from fractions import Fraction
from typing import Any

from sqlglot import ErrorLevel, UnsupportedError, exp

from ..places import Place
from .expressions import Expression, Field, Foreign, Type, Value
from .types import NUMBERS, digits_of, type_named


@functools.cache
def _database() -> Any:
    from ....tables.database import confine, connect

    connection = connect()
    connection.execute("set global TimeZone = 'UTC'")
    confine(connection)
    return connection


def sql_of(node: exp.Expr) -> str:
    return node.sql("duckdb")


def _faithful_sql(node: exp.Expr, place: Place) -> str:
    """Refuses what sqlglot would write with another meaning."""
    try:
        return node.sql("duckdb", unsupported_level=ErrorLevel.RAISE)
    except UnsupportedError as error:
        raise place.error(f"this cannot be run. {error}") from None


def _ask(query: str, place: Place, wants_rows: bool) -> tuple[list[Field], list[tuple[Any, ...]]]:
    import duckdb

    try:
        with _database().cursor() as cursor:
            result = cursor.sql(query)
            types = [type_named(str(found)) for found in result.types]
            fields = list(map(Field, result.columns, types))
            return fields, result.fetchall() if wants_rows else []
    except duckdb.Error as error:
        reason = str(error).partition("Error: ")[2].partition("\n\nLINE")[0]
        reason = " ".join(reason.partition("\tCandidate functions")[0].split())
        raise place.error(f"DuckDB cannot run this. {reason}") from None


def rows_of(query: str, place: Place) -> list[tuple[Any, ...]]:
    return _ask(query, place, wants_rows=True)[1]


def _over_nothing(template: exp.Expr, inputs: Sequence[Sequence[Type]], place: Place) -> str:
    """Returns the query, over empty tables `input_1`, `input_2`… that have these types."""
    tables = []
    for number, types in enumerate(inputs, 1):
        columns = [
            f"null{'' if kind.kind == 'null' else f'::{kind.name}'} as c{at}"
            for at, kind in enumerate(types, 1)
        ]
        tables.append(f"input_{number} as (select {', '.join(columns) or 1} where false)")
    return f"{'with ' * bool(tables)}{', '.join(tables)} {_faithful_sql(template, place)}"


def fields_of(template: exp.Expr, inputs: Sequence[Sequence[Type]], place: Place) -> list[Field]:
    """Returns the columns that the template of a `ForeignQuery` gives."""
    return _ask(_over_nothing(template, inputs, place), place, wants_rows=False)[0]


def filled(template: exp.Expr, arguments: Sequence[exp.Expr]) -> exp.Expr:
    """Returns a copy of a template with these in the place of `$1`, `$2`…"""
    return template.transform(
        lambda node: arguments[int(node.name) - 1].copy() if type(node) is exp.Placeholder else node
    )


def input_columns(first: int, count: int) -> list[exp.Expr]:
    return [exp.column(f"c{number}") for number in range(first, first + count)]


def examine(template: exp.Expr, types: Sequence[Type], place: Place) -> tuple[Type, bool]:
    """Returns the type of an expression, and whether it is an aggregate."""
    value = filled(template, input_columns(1, len(types)))
    query = exp.Select(expressions=[exp.paren(value).is_(exp.Null())]).from_("input_1")
    fields = fields_of(exp.Select(expressions=[value]).from_("input_1"), [types], place)
    if len(fields) != 1:
        raise place.error("this gives several columns. Select each of them by name.")
    # Of no rows, only an aggregate makes one.
    return fields[0].type, bool(rows_of(_over_nothing(query, [types], place), place))


def spelling(number: int | Fraction, places: int = 0) -> str | None:
    """Returns a number's digits, or None if they have no end within 38."""
    with localcontext(prec=80):
        exact = Decimal(number.numerator) / number.denominator
    text = f"{exact:.{max(places, -int(exact.as_tuple().exponent), 0)}f}"
    return text if len(text.lstrip("-0").replace(".", "")) <= 38 else None


def constant_sql(constant: Expression) -> exp.Expr | None:
    """Returns the SQL of a constant, and None for anything else."""
    if isinstance(constant, Foreign) and not constant.arguments:
        return exp.Paren(this=constant.template.copy())
    if not isinstance(constant, Value):
        return None
    value, kind = constant.value, constant.type
    if isinstance(value, bool):
        return exp.Boolean(this=value)
    if isinstance(value, int | Fraction):
        size = digits_of(kind)
        text = spelling(value, size[1] if size else 0) or repr(float(value))
        if size and kind.name not in ("BIGINT", "HUGEINT"):
            number = exp.Literal.number(text)
            return exp.Paren(this=number) if value < 0 else number
        value = text
    literal = exp.Null() if value is None else exp.Literal.string(str(value))
    if kind.kind == "null" or (kind.kind == "text" and value is not None):
        return literal
    return exp.Cast(this=literal, to=data_type(kind))


def data_type(kind: Type) -> exp.DataType:
    """Returns a node that is written as the type's name, however sqlglot would spell that."""
    return exp.DataType(this=exp.DType.USERDEFINED, kind=kind.name)


def foreign(
    name: str, template: exp.Expr, arguments: Sequence[Expression], kind: Type, place: Place
) -> Expression:
    """Returns a `Foreign`, or its `Value` if it is a constant of a plain type."""
    if not arguments and kind.kind != "other":
        value = exp.Paren(this=template.copy())
        if kind.kind in (*NUMBERS, "date", "timestamp"):
            value = exp.cast(value, "text")
        ((found,),) = rows_of(f"select {sql_of(value)}", place)
        try:
            return Value(value_spelt(found, kind), type=kind, place=place)
        except ValueError:
            if kind.kind in NUMBERS:  # infinity and NaN, which undefined operations give
                return Value(None, type=kind, place=place)
    return Foreign(name, template, tuple(arguments), type=kind, place=place)


def value_spelt(text: Any, kind: Type) -> Any:
    """Reads a number or a moment as DuckDB writes it. Anything else is returned as it is."""
    if text is None or kind.kind not in (*NUMBERS, "date", "timestamp"):
        return text
    if kind.kind in NUMBERS:
        return int(text) if kind.kind == "integer" else Fraction(text)
    if kind.kind == "date":
        return date.fromisoformat(text)
    moment = datetime.fromisoformat(text)
    return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment


def applied(name: str, pattern: str, arguments: Sequence[Expression], place: Place) -> Expression:
    """Returns DuckDB's own reading of a pattern, such as `$1 + $2`, over these arguments."""
    kept: list[Expression] = []
    template = filled(
        exp.maybe_parse(pattern, dialect="duckdb"), [slot(found, kept) for found in arguments]
    )
    kind, _ = examine(template, [found.type for found in kept], place)
    return foreign(name, template, kept, kind, place)


def slot(argument: Expression, kept: list[Expression]) -> exp.Expr:
    """Returns what stands for an argument in a template, and keeps it unless it is a constant."""
    if (constant := constant_sql(argument)) is not None:
        return constant
    if argument not in kept:
        kept.append(argument)
    return exp.Placeholder(this=str(kept.index(argument) + 1))
