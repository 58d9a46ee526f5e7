"""Takes exact numbers through a query of DuckDB's own, such as one with a window or LIMIT.

DuckDB gets each number in its own type, which for a quotient is a float. Where the query only
passes a number on, picks it from another row or adds it up, it does so with the integers too.
"""

from collections.abc import Sequence

from sqlglot import exp

from ...engine.language.sql.relations import ForeignQuery, Relation
from .numbers import Exact, Float
from .values import Sql, ValueWriter, parts_of, with_parts

_PICKING = ("lag", "lead", "first_value", "last_value", "nth_value")
_TOTALS = ("sum", "avg", "min", "max")


class Template:
    """Call `input` for each of the query's inputs, and only then read the rest."""

    def __init__(self, query: ForeignQuery, values: ValueWriter) -> None:
        self._query, self._values, self._tree = query, values, query.template.copy()
        self.width = len(query.fields)
        """How many columns it selects."""
        self._exact: dict[int, tuple[Exact, int, bool]] = {}
        """For a field, its form, the first of its further columns, and whether it is an average."""

    @property
    def text(self) -> str:
        return self._tree.sql("duckdb", comments=False)

    def input(self, relation: Relation, values: Sequence[Sql]) -> list[str]:
        """Returns the columns of an input: one for each field, and then the integers."""
        columns = list(map(self._values.native, values, (field.type for field in relation.fields)))
        tree, own = self._tree, {f"c{at}": value for at, value in enumerate(values, 1)}
        is_plain = isinstance(tree, exp.Select) and not tree.is_star and not tree.args.get("joins")
        selected = list(tree.expressions) if is_plain and len(self._query.inputs) == 1 else []
        for position, (value, field) in enumerate(zip(selected, self._query.fields, strict=False)):
            cell = _cell_in(value)
            if cell and field.type.name == "DOUBLE" and not isinstance(own[cell.name], str):
                self._add(position, value, own[cell.name], columns)
        return columns

    def _add(self, position: int, selected: exp.Expr, number: Sql, columns: list[str]) -> None:
        function = _core_of(selected).name
        if isinstance(number, Float) and function in ("sum", "avg") and not number.is_rough:
            number = self._values.numbers.exact(number)
        if not isinstance(number, Exact):
            return
        if function in _TOTALS and not isinstance(number.bottom, int):
            return
        copies = []
        for part in parts_of(self._values.reduced(number)):
            columns.append(part)
            copies.append(_reading(selected, f"c{len(columns)}"))
        if is_average := function == "avg":
            copies = [_calling(copies[0], name) for name in ("sum", "count")]
        self._exact[position] = number, self.width, is_average
        self.width += len(copies)
        for copy in copies:
            self._tree.append("expressions", copy)
            if isinstance(selected, exp.Column) and (group := self._tree.args.get("group")):
                group.append("expressions", copy.copy())

    def results(self, names: Sequence[str]) -> list[Sql]:
        """Returns each field's value, given the names of the selected columns."""
        numbers, found = self._values.numbers, []
        for position, field in enumerate(self._query.fields):
            if position not in self._exact:
                found.append(self._values.of_native(names[position], field.type))
                continue
            form, first, is_average = self._exact[position]
            own = list(map(numbers.whole, names[first:][: len(parts_of(form)) + is_average]))
            if is_average:
                own[1] = numbers.times(form.bottom, own[1])
            found.append(with_parts(form, own))
        return found


def _core_of(selected: exp.Expr) -> exp.Expr:
    while isinstance(selected, exp.Window | exp.IgnoreNulls | exp.RespectNulls | exp.Filter):
        selected = selected.this
    return selected


def _cell_in(selected: exp.Expr) -> exp.Column | None:
    """Returns the column that it passes on, picks from or totals, if it does only that."""
    cell = _core_of(selected)
    if isinstance(cell, exp.Anonymous) and cell.name in _PICKING + _TOTALS:
        cell = cell.expressions[0] if len(cell.expressions) < 3 else None
    return cell if isinstance(cell, exp.Column) else None


def _reading(selected: exp.Expr, name: str) -> exp.Expr:
    copy = selected.copy()
    cell = _cell_in(copy)
    assert cell
    cell.set("this", exp.to_identifier(name))
    return copy


def _calling(selected: exp.Expr, function: str) -> exp.Expr:
    copy = selected.copy()
    _core_of(copy).set("this", function)
    return copy
