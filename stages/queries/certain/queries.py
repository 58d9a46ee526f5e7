"""Writes the relations of a plan as DuckDB's SQL. Every column has a name of its own."""

import itertools
from collections.abc import Sequence

import pyarrow as pa

from ...engine.language.sql import relations as r
from ...engine.language.sql.expressions import Field, Value
from ...engine.language.sql.relations import Relation
from ...engine.language.sql.walking import walk
from ..data import Data
from ..reach import Reach
from .columns import for_duckdb
from .numbers import Arithmetic, Exact, Float
from .templates import Template
from .values import Names, Query, Sql, ValueWriter, parts_of, with_parts


class QueryWriter:
    """Writes one statement, and gathers the `tables` that it reads."""

    def __init__(self, data: Data, width: str) -> None:
        self._data, self._free_fields = data, Reach(data).free_fields
        self.numbers = Arithmetic(width)
        self.values = ValueWriter(
            self.numbers, self.query, lambda own: bool(self._free_fields(own))
        )
        self.tables: dict[str, pa.Table] = {}
        self._count = itertools.count()
        self._named: dict[Relation, tuple[str, Query]] = {}
        self._recurring: dict[str, Query] = {}

    def statement(self, values: Sequence[Sql], query: str) -> Query:
        """Selects these values from a query, after the views that it reads."""
        named = ", ".join(f"{name} as ({text})" for name, (text, _) in self._named.values())
        text, selected = self._select(values, f"({query})")
        return f"with {named} {text}" if named else text, selected

    def _select(self, values: Sequence[Sql], source: str, rest: str = "") -> Query:
        columns, selected = [], []
        for value in values:
            names = [f"v{next(self._count)}" for _ in parts_of(value)]
            columns += [
                f"{part} as {name}" for part, name in zip(parts_of(value), names, strict=True)
            ]
            selected.append(with_parts(value, names))
        listed = ", ".join(columns) or f"1 as v{next(self._count)}"
        return f"select {listed} from {source}{rest}", selected

    def _input(self, relation: Relation, outer: Names) -> tuple[str, Names]:
        text, values = self.query(relation, outer)
        return f"({text})", {**outer, **dict(zip(relation.fields, values, strict=True))}

    def query(self, relation: Relation, outer: Names) -> Query:
        match relation:
            case r.Scan():
                return self._scan(relation)
            case r.OneRow():
                return self._select([], "(select 1)")
            case r.Use():
                return self._use(relation.input, outer)
            case r.Filter():
                source, names = self._input(relation.input, outer)
                condition = self.values.text(relation.condition, names)
                return f"from {source} where {condition}", [names[f] for f in relation.fields]
            case r.Project():
                source, names = self._input(relation.input, outer)
                return self._select([self.values.value(v, names) for v in relation.values], source)
            case r.Join():
                left, names = self._input(relation.left, outer)
                right, names = self._input(relation.right, names)
                is_lateral = set(self._free_fields(relation.right)) & set(relation.left.fields)
                condition = self.values.text(relation.condition or Value(True), names)
                join = f"{relation.kind} join{' lateral' * bool(is_lateral)}"
                return f"from {left} {join} {right} on {condition}", [
                    names[f] for f in relation.fields
                ]
            case r.Group():
                return self._group(relation, outer)
            case r.UnionAll():
                return self._combined("union all", relation.inputs, outer)
            case r.Compared():
                word = relation.word + " all" * relation.keeps_copies
                return self._combined(word, (relation.left, relation.right), outer)
            case r.Recursion():
                return self._recursion(relation, outer)
            case r.Recurrence():
                return self._select(
                    self._recurring[relation.name][1], self._recurring[relation.name][0]
                )
            case r.Measured():
                source, names = self._input(relation.input, outer)
                values = [names[field] for field in relation.input.fields]
                for function, argument, _ in relation.measures:
                    value = self.values.value(argument, names)
                    values.append(
                        value if function in ("lowest", "highest") else f"({value} is true)"
                    )
                return self._select(values, source)
            case r.Derived():  # It stands only under values that nothing reads.
                nulls = [self.values.value(Value(None, type=f.type), {}) for f in relation.fields]
                return self._select(nulls, "(select 1)", " where false")
        assert isinstance(relation, r.ForeignQuery)
        return self._foreign(relation, outer)

    def _scan(self, scan: r.Scan) -> Query:
        name, table = f"t{next(self._count)}", self._data[scan.table]
        cells, values = {"present": pa.nulls(len(table))}, []
        for field in scan.fields:
            own = f"c{len(cells)}"
            cells[own], places = for_duckdb(column := table.column(field.name))
            if isinstance(places, int):
                values.append(Exact(self.numbers.whole(own), 10**places))
            elif places:
                values.append(Float(own, places))
            else:
                values.append(self.values.of_native(own, column.type))
        self.tables[name] = pa.table(cells)
        return self._select(values, name)

    def _use(self, relation: Relation, outer: Names) -> Query:
        """A view is written once, however often it is read."""
        if relation not in self._named:
            query = self.query(relation, outer)
            is_recurring = self._recurring and any(
                isinstance(n, r.Recurrence) for n in walk(relation)
            )
            if self._free_fields(relation) or is_recurring:
                return self._select(query[1], f"({query[0]})")
            self._named[relation] = f"t{next(self._count)}", query
        name, (_, values) = self._named[relation]
        return self._select(values, name)

    def _group(self, group: r.Group, outer: Names) -> Query:
        source, names = self._input(group.input, outer)
        given = [self.values.reduced(self.values.value(key, names)) for key in group.keys]
        for total in group.totals:
            value = self.values.value(total.argument or Value(True), names)
            given.append(self.values.reduced(value) if total.is_distinct else value)
        text, values = self._select(given, source)
        keys, arguments = values[: len(group.keys)], values[len(group.keys) :]
        listed = ", ".join(part for key in keys for part in parts_of(key))
        thinned = [
            self._thinned(*pair, listed) for pair in zip(group.totals, arguments, strict=True)
        ]
        if any(thinned):
            lists = ", ".join(
                f"{own} as {parts_of(value)[0]}_listed"
                for own, value in zip(thinned, arguments, strict=True)
                if own
            )
            text = f"select *, {lists} from ({text})"
        totals = list(map(self._total, group.totals, arguments, map(bool, thinned)))
        query, found = self._select(
            [*keys, *(totals or ["count(*)"])], f"({text})", listed and f" group by {listed}"
        )
        return query, found[: len(group.fields)]

    def _thinned(self, total: r.Total, value: Sql, keys: str) -> str:
        """Python totals quotients, and gets few: a sum for each bottom, or those near the end."""
        if not isinstance(value, Exact) or isinstance(value.bottom, int) or total.is_distinct:
            return ""
        numbers = self.numbers
        if total.function in ("min", "max"):
            near = numbers.double(value)
            end = f"{total.function}({near}) over (partition by {keys or 'NULL'})"
            is_near = f"abs({near} - {end}) <= abs({near}) * 1e-12"
            return f"if({is_near}, {numbers.spelt(value)}, NULL)"
        alike = f"over (partition by {keys or 'NULL'}, {value.bottom})"
        spelt = numbers.spelt(Exact(f"(sum({value.top}) {alike})", value.bottom))
        return f"if(row_number() {alike} = 1, {spelt}, NULL)" * (total.function != "count")

    def _total(self, total: r.Total, value: Sql, is_thinned: bool) -> Sql:
        numbers, function = self.numbers, total.function
        distinct, parts = "distinct " * total.is_distinct, parts_of(value)
        counted = (
            parts[0] if len(parts) == 1 else f"if({parts[0]} is null, NULL, [{', '.join(parts)}])"
        )
        count = Exact(
            numbers.whole(f"count({distinct}{counted})" if total.argument else "count(*)")
        )
        if function == "count":
            return count
        if function in ("min", "max") and len(parts) == 1:
            return with_parts(value, [f"{function}({parts[0]})"])
        if isinstance(value, str):  # It is a boolean, or a bare NULL.
            value = Exact(numbers.whole(f"{value}::INTEGER"))
        value = numbers.exact(value)
        if isinstance(value.bottom, int):
            found = value._replace(top=numbers.whole(f"sum({distinct}{value.top})"))
        else:
            each = f"{value.top}_listed" if is_thinned else numbers.spelt(value)
            spelt = f"flatten(list({distinct}{each}) filter ({each} is not null))"
            found = numbers.in_python(function.replace("avg", "sum"), spelt, value.is_enclosed)
        if function != "avg":
            return found
        return found._replace(bottom=numbers.times(found.bottom, count.top))

    def _combined(self, word: str, inputs: Sequence[Relation], outer: Names) -> Query:
        queries = [self.query(given, outer) for given in inputs]
        columns = [self.values.alike(own) for own in zip(*(own for _, own in queries), strict=True)]
        selects = []
        for at, (text, _) in enumerate(queries):
            values = [
                own[at] if word == "union all" else self.values.reduced(own[at]) for own in columns
            ]
            selects.append(self._select(values, f"({text})"))
        return f" {word} ".join(f"({text})" for text, _ in selects), selects[0][1]

    def _recursion(self, recursion: r.Recursion, outer: Names) -> Query:
        """A number keeps the form that it starts with, or else gets a bottom of its own."""
        name, (start, firsts) = f"t{next(self._count)}", self.query(recursion.start, outer)
        firsts = [
            self._settled(value, field)
            for value, field in zip(firsts, recursion.fields, strict=True)
        ]
        around = dict(self._recurring)
        while True:
            first, values = self._select(list(map(self.values.reduced, firsts)), f"({start})")
            self._recurring[recursion.name] = name, values
            step, nexts = self.query(recursion.step, outer)
            pairs = [self.values.alike(pair) for pair in zip(firsts, nexts, strict=True)]
            widened = [self._widened(old, pair[0]) for old, pair in zip(firsts, pairs, strict=True)]
            if widened == firsts:
                break
            firsts = widened
        self._recurring = around
        later, _ = self._select([self.values.reduced(pair[1]) for pair in pairs], f"({step})")
        word = "union all" if recursion.keeps_copies else "union"
        return f"with recursive {name} as ({first} {word} {later}) from {name}", values

    def _settled(self, value: Sql, field: Field) -> Sql:
        if isinstance(value, str):
            return value if field.type.kind == "null" else f"{value}::{field.type.name}"
        return self.numbers.exact(value)

    def _widened(self, old: Sql, new: Sql) -> Sql:
        if not isinstance(old, Exact) or not isinstance(new, Exact) or old[1:] == new[1:]:
            return old
        bottom = self.numbers.whole(old.bottom) if isinstance(old.bottom, int) else old.bottom
        return Exact(old.top, bottom, new.is_enclosed)

    def _foreign(self, query: r.ForeignQuery, outer: Names) -> Query:
        template, inputs = Template(query, self.values), []
        for number, given in enumerate(query.inputs, 1):
            text, values = self.query(given, outer)
            columns = [f"{own} as c{at}" for at, own in enumerate(template.input(given, values), 1)]
            inputs.append(f"input_{number} as (select {', '.join(columns) or 1} from ({text}))")
        names = [f"v{next(self._count)}" for _ in range(template.width)]
        source = f"({template.text}) own({', '.join(names or ['unread'])})"
        text, values = self._select(template.results(names), source)
        return (f"with {', '.join(inputs)} {text}" if inputs else text), values
