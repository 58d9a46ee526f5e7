"""Writes the values and conditions of a plan as DuckDB's SQL."""

import re
from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime
from fractions import Fraction
from typing import TYPE_CHECKING

from ...engine.core.numbers import MICROSECONDS_A_DAY
from ...engine.language.sql import expressions as e
from ...engine.language.sql.expressions import Expression, Field, Type
from ...engine.language.sql.relations import Relation
from ...tables.database import quote_text
from .numbers import NUMBERS, Arithmetic, Exact, Float, Number, is_irrational

if TYPE_CHECKING:
    from sqlglot import exp

Sql = Number | str
"""A value as SQL. All but a number is one expression."""
Names = Mapping[Field, Sql]
Query = tuple[str, list[Sql]]
"""A SELECT, and how to read each of its relation's fields from it."""

_MOMENTS = ("date", "timestamp")
_LONG_LIST = 8


def parts_of(value: Sql) -> list[str]:
    """Returns the columns that it takes."""
    if isinstance(value, Exact):
        return [part for part in value[:2] if isinstance(part, str)]
    return [value if isinstance(value, str) else value.text]


def with_parts(value: Sql, parts: Sequence[str]) -> Sql:
    """Returns a value of the same form that is read from these columns."""
    if isinstance(value, Exact):
        return value._replace(top=parts[0], bottom=parts[1] if parts[1:] else value.bottom)
    return parts[0] if isinstance(value, str) else value._replace(text=parts[0])


def places_in(kind: Type) -> int | None:
    found = re.fullmatch(r"DECIMAL\(\d+, ?(\d+)\)", kind.name)
    return int(found[1]) if found else None


def filled_in(template: "exp.Expr", arguments: Sequence[str]) -> str:
    from sqlglot import exp

    def fill(node: exp.Expr) -> exp.Expr:
        is_argument = isinstance(node, exp.Placeholder | exp.Parameter) and node.name.isdigit()
        return exp.Var(this=f"({arguments[int(node.name) - 1]})") if is_argument else node

    return template.transform(fill).sql("duckdb", comments=False)


class ValueWriter:
    """`query` writes a subquery, and `is_correlated` says whether it reads the query around it."""

    def __init__(
        self,
        arithmetic: Arithmetic,
        query: Callable[[Relation, Names], Query],
        is_correlated: Callable[[Relation], bool],
    ) -> None:
        self.numbers, self._query, self._is_correlated = arithmetic, query, is_correlated

    def text(self, expression: Expression, names: Names) -> str:
        return parts_of(self.value(expression, names))[0]

    def _number(self, value: Sql) -> Number:
        """Where a number is due, what is no number is a bare NULL."""
        return self.numbers.constant(None) if isinstance(value, str) else value

    def alike(self, values: Sequence[Sql]) -> Sequence[Sql]:
        """Returns them in one form, for one column."""
        if all(isinstance(value, str) for value in values):
            return values
        return self.numbers.alike(list(map(self._number, values)))

    def reduced(self, value: Sql) -> Sql:
        """Returns it in a form in which equal values are equal columns."""
        if isinstance(value, Float) and value.is_rough:
            value = self.numbers.exact(value)
        return self.numbers.reduced(value) if isinstance(value, Exact) else value

    def value(self, expression: Expression, names: Names) -> Sql:
        match expression:
            case e.Read():
                return names[expression.field]
            case e.Value():
                return self._constant(expression)
            case e.Compute():
                return self._computed(expression, names)
            case e.Compare():
                return self._compared(expression, names)
            case e.Connect(word="not"):
                return f"(not {self.text(expression.arguments[0], names)})"
            case e.Connect(word="or") if listed := self._in_list(expression.arguments, names):
                return listed
            case e.Connect():
                parts = (self.text(argument, names) for argument in expression.arguments)
                empty = "true" if expression.word == "and" else "false"
                return f"({f' {expression.word} '.join(parts) or empty})"
            case e.IsNull():
                return f"({self.text(expression.argument, names)} is null)"
            case e.Case():
                tests = [self.text(condition, names) for condition, _ in expression.branches]
                results = [*(result for _, result in expression.branches), expression.otherwise]
                return self._chosen(tests, [self.value(result, names) for result in results])
            case e.Like():
                word = "ilike" if expression.ignores_case else "like"
                escape = f" escape {quote_text(expression.escape)}" if expression.escape else ""
                argument = self.text(expression.argument, names)
                return f"({argument} {word} {quote_text(expression.pattern)}{escape})"
            case e.Exists():
                return f"exists ({self._query(expression.relation, names)[0]})"
            case e.In():
                return self._among(expression, names)
            case e.Scalar():
                query, (value,) = self._query(expression.relation, names)
                return with_parts(
                    value, [f"(select {part} from ({query}))" for part in parts_of(value)]
                )
        assert isinstance(expression, e.Foreign)
        given = [self.native(self.value(own, names), own.type) for own in expression.arguments]
        return self.of_native(f"({filled_in(expression.template, given)})", expression.type)

    def _in_list(self, tests: Sequence[Expression], names: Names) -> str | None:
        """DuckDB takes far longer to plan a long OR of equalities than an IN."""
        equal = [own for own in tests if isinstance(own, e.Compare) and own.relation == "="]
        if len(equal) < max(len(tests), _LONG_LIST) or any(t.left != equal[0].left for t in equal):
            return None
        values = [self.value(side, names) for side in (equal[0].left, *(t.right for t in equal))]
        left, *others = map(parts_of, self.alike(values))
        return None if left[1:] else f"({left[0]} in ({', '.join(own[0] for own in others)}))"

    def _constant(self, constant: e.Value) -> Sql:
        match constant.value:
            case None if constant.type.kind in NUMBERS:
                return self.numbers.constant(None)
            case None:
                return "NULL" if constant.type.kind == "null" else f"NULL::{constant.type.name}"
            case bool():
                return str(constant.value)
            case int() | Fraction():
                return self.numbers.constant(constant.value)
            case date():
                kind = "TIMESTAMP" if isinstance(constant.value, datetime) else "DATE"
                return f"'{constant.value}'::{kind}"
        return f"{quote_text(constant.value)}::{constant.type.name}"

    def _chosen(self, tests: Sequence[str], results: Sequence[Sql]) -> Sql:
        """`results` has one more than `tests`, for where none holds."""
        results, chosen = self.alike(results), []
        for *parts, otherwise in zip(*map(parts_of, results), strict=True):
            branches = [f"when {a} then {b}" for a, b in zip(tests, parts, strict=True)]
            chosen.append(
                f"(case {' '.join(branches)} else {otherwise} end)" if tests else otherwise
            )
        return with_parts(results[0], chosen)

    def _compared(self, comparison: e.Compare, names: Names) -> str:
        sides = comparison.left, comparison.right
        left, right = (self.value(side, names) for side in sides)
        if isinstance(left, str) and isinstance(right, str):
            return f"({left} {comparison.relation} {right})"
        if isinstance(left, Float) or isinstance(right, Float):
            left, right = _as_float(sides[0]) or left, _as_float(sides[1]) or right
        return self.numbers.compare(comparison.relation, self._number(left), self._number(right))

    def _computed(self, operation: e.Compute, names: Names) -> Sql:
        sign, arguments = operation.sign, operation.arguments
        values = [self.value(argument, names) for argument in arguments]
        if sign == "cast":
            (value,) = values
            if operation.type.kind in NUMBERS:
                return self._number(value)
            return f"({value})::{operation.type.name}" if operation.type.kind != "null" else value
        if sign in ("least", "greatest"):
            return self._extreme(sign, self.alike(values))
        if any(argument.type.kind in _MOMENTS for argument in arguments):
            return self._of_moments(operation, values)
        numbers = list(map(self._number, values))
        if sign == "round" and len(numbers) == 1:
            arguments, numbers = (*arguments, e.Value(0)), [*numbers, self.numbers.constant(0)]
        if sign == "//" and any(argument.type.kind != "integer" for argument in arguments):
            sign = "/"
        last = arguments[-1].value if isinstance(arguments[-1], e.Value) else None
        if isinstance(last, int | Fraction) and (
            simple := self.numbers.by_constant(sign, numbers[0], last)
        ):
            return simple
        if is_irrational(operation) and not self.numbers.is_widest:
            return self.numbers.roughly(sign, numbers)
        if sign == "+" and len(numbers) == 1:
            return numbers[0]
        result = self.numbers.compute(sign, numbers)
        is_rational = sign == "**" and not is_irrational(operation)
        was_enclosed = any(isinstance(n, Exact) and n.is_enclosed for n in numbers)
        return result._replace(is_enclosed=was_enclosed) if is_rational else result

    def _extreme(self, sign: str, values: Sequence[Sql]) -> Sql:
        if len(parts_of(values[0])) == 1:
            return with_parts(values[0], [f"{sign}({', '.join(parts_of(v)[0] for v in values)})"])
        best = self._number(values[0])
        for other in map(self._number, values[1:]):
            is_better = self.numbers.compare("<" if sign == "least" else ">", other, best)
            best = self._number(
                self._chosen([f"{parts_of(best)[0]} is null or {is_better}"], [other, best])
            )
        return best

    def _of_moments(self, operation: e.Compute, values: Sequence[Sql]) -> Sql:
        """Works in days since 1970."""
        numbers, days = self.numbers, list[Number]()
        for argument, value in zip(operation.arguments, values, strict=True):
            if argument.type.kind == "date":
                value = Exact(numbers.whole(f"{value} - DATE '1970-01-01'"))
            elif argument.type.kind == "timestamp":
                value = Exact(numbers.whole(f"epoch_us({value})"), MICROSECONDS_A_DAY)
            days.append(self._number(value))
        result = numbers.compute(operation.sign, days)
        if operation.type.kind == "date":
            return f"(DATE '1970-01-01' + {self._integer(result, 1)}::INTEGER)"
        if operation.type.kind == "timestamp":
            return f"make_timestamp({self._integer(result, MICROSECONDS_A_DAY)}::BIGINT)"
        return result

    def _integer(self, number: Exact, factor: int) -> str:
        """Returns the whole number that is nearest to so many times this one."""
        numbers = self.numbers
        if isinstance(number.bottom, int) and factor % number.bottom == 0:
            top = numbers.times(number.top, factor // number.bottom)
        else:
            top = numbers.rounded(number._replace(top=numbers.times(number.top, factor)), 0).top
        return f"{top}::VARCHAR" if numbers.is_widest else top

    def _among(self, test: e.In, names: Names) -> str:
        query, listed = self._query(test.relation, names)
        pairs = zip(test.arguments, listed, strict=True)
        alike = [self.alike([self.value(argument, names), own]) for argument, own in pairs]
        left, right = (
            [p for pair in alike for p in parts_of(self.reduced(pair[side]))] for side in (0, 1)
        )
        if len(left) == 1 or not self._is_correlated(test.relation):
            return f"(({', '.join(left)}) in (select {', '.join(right)} from ({query})))"
        # DuckDB takes no correlated IN of several columns.
        equal = " and ".join(f"{a} = {b}" for a, b in zip(left, right, strict=True))
        rows = f"exists (from ({query}) where ({equal})"
        return f"({rows}) or {rows} is null) and NULL)"

    def native(self, value: Sql, kind: Type) -> str:
        """Returns it in the type that DuckDB would give it, for a function of DuckDB's own."""
        if isinstance(value, str):
            return value
        places = 0 if kind.kind == "integer" else places_in(kind)
        if places is None:
            return f"{self.numbers.double(value)}::{kind.name}"
        digits = self._integer(self.numbers.exact(value), 10**places)
        unit = f"::DECIMAL(38, 0) * '1e-{places}'::DECIMAL(38, {places})" if places else ""
        return f"({digits}{unit})::{kind.name}"

    def of_native(self, text: str, kind: Type) -> Sql:
        if kind.kind == "integer":
            return Exact(self.numbers.whole(text))
        if kind.kind != "decimal":
            return f"{text}::TIMESTAMP" if kind.kind == "timestamp" else text
        if (places := places_in(kind)) is not None:
            digits = f"replace({text}::DECIMAL(38, {places})::VARCHAR, '.', '')::HUGEINT"
            return Exact(self.numbers.whole(digits), 10**places)
        spelt = "" if kind.name == "DOUBLE" else "::VARCHAR"
        return Float(f"nullif({text}{spelt}::DOUBLE, 'nan'::DOUBLE)")


def _as_float(expression: Expression) -> Float | None:
    """A constant that is some float's shortest decimal is ordered among floats as that one is."""
    if not isinstance(expression, e.Value) or not isinstance(expression.value, int | Fraction):
        return None
    if abs(expression.value) > 1e300 or Fraction(repr(float(expression.value))) != expression.value:
        return None
    return Float(f"'{float(expression.value)!r}'::DOUBLE")
