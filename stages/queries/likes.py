"""Says LIKE over a blank with comparisons, which rules have.

Over a listed domain, it asks whether the blank is one of the values that match. Over open text, a
second blank says which patterns match: its domain has a text for each way in which they can.
"""

import functools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from ...schemas.errors import InputError
from ..engine.language.places import Place
from ..engine.language.sql import expressions as e
from ..engine.language.sql import relations as r
from ..engine.language.sql.expressions import Expression, read
from ..engine.language.sql.relations import View
from ..engine.language.sql.walking import rewriter, walk
from ..tables.cells import pc
from ..tables.description import snake_case
from .companions import Companions
from .data import Data
from .keyed_tables import Cells, KeyedTable
from .patterns import Pattern, Test, witnesses
from .reach import Reach, Scope, operands, uncast
from .table_columns import TableColumn
from .text_flow import Origin, TextFlow, is_open, orders, texts_of
from .tried_texts import linked_to, texts_to_try

# Up to so many texts are compared one by one, and more are looked up in a table.
_FEW = 12


@dataclass(frozen=True)
class _Matches(Expression):
    """Several LIKEs on one value, joined by OR. As one test, they have only two outcomes."""

    argument: Expression
    test: Test


def settle_likes(views: Sequence[View], data: Data, in_words: bool = False) -> list[View]:
    """Returns the views with no LIKE that an unknown reaches. `settle_certain` takes the others.

    With `in_words`, a test of a cell is a column that is named after it. That forgets how tests of
    one blank go together, so it will do to give reasons, and not to solve.
    """
    for table in data.values():
        table.tried_texts.clear()  # They suit only the plans that they were found for.
    if not any(isinstance(node, e.Like) for node in walk(*(view.relation for view in views))):
        return list(views)
    return _Likes(_moved_down(views, data), data, in_words).settled()


def _merged(condition: Expression, scope: Scope, reach: Reach) -> Expression | None:
    """Returns an OR of LIKEs, or an AND of NOT LIKEs, with one `_Matches` for each unknown."""
    word = condition.word if isinstance(condition, e.Connect) else "or"
    tests, rest = defaultdict[Expression, list[e.Like]](list), []
    for part in operands(condition, word) if word != "not" else ():
        like = part
        if word == "and":
            like = part.arguments[0] if isinstance(part, e.Connect) and part.word == "not" else None
        is_unknown = isinstance(like, e.Like) and reach.value(like, scope).is_unknown
        if isinstance(like, e.Like) and is_unknown:
            tests[uncast(like.argument)].append(like)
        else:
            rest.append(part)
    if not tests:
        return None
    parts: list[Expression] = []
    for argument, likes in tests.items():
        test = tuple(Pattern(like.pattern, like.escape, like.ignores_case) for like in likes)
        place = likes[0].place if len(likes) == 1 else condition.place
        matches = _Matches(argument, test, place=place)
        parts.append(matches if word == "or" else e.Connect("not", (matches,), place=place))
    parts += rest
    return parts[0] if len(parts) == 1 else replace(condition, arguments=tuple(parts))


def _moved_down(views: Sequence[View], data: Data) -> list[View]:
    """Has each test made as near to its table as it can be."""
    reach = Reach(data)
    companions = Companions(views, data, reach)

    def moved(test: Any) -> Expression | None:
        value = uncast(test.argument)
        if isinstance(value, e.Case):
            *results, otherwise = (
                moved(own := replace(test, argument=result)) or own
                for result in (*(result for _, result in value.branches), value.otherwise)
            )
            conditions = (condition for condition, _ in value.branches)
            return e.Case(tuple(zip(conditions, results, strict=True)), otherwise, place=test.place)
        test = replace(test, argument=value)
        if isinstance(value, e.Read):
            return companions.carried(test, moved) or test
        return test

    def merged(condition: Expression, scope: Scope) -> Expression | None:
        found = (
            _merged(condition, scope, reach) if isinstance(condition, e.Like | e.Connect) else None
        )
        return found and merging(found, scope)

    merging: Any = reach.rewriter(value=merged)
    moving = rewriter(lambda node: moved(node) if isinstance(node, _Matches) else node)
    return companions.added_to([v._replace(relation=moving(merging(v.relation))) for v in views])


class _Likes:
    def __init__(self, views: Sequence[View], data: Data, in_words: bool) -> None:
        self._in_words = in_words
        self._in_words_of = functools.cache(self._named_after)
        self._views, self._data, self._flow = views, data, TextFlow(views, data)
        self._companions = Companions(views, data, Reach(data))
        self._tests: dict[TableColumn, dict[Test, Place]] = defaultdict(dict)
        self._ways: dict[TableColumn, tuple[TableColumn, dict[str, str], pa.Array]] = {}
        nodes = walk(*(view.relation for view in views))
        matches = [node for node in nodes if isinstance(node, _Matches)]
        for node in matches:
            if cell := self._cell(node.argument):
                self._tests[data.column(*cell)].setdefault(node.test, node.place)
        self._tried: dict[Origin, list[str]] = {}
        self._list_compared(matches)

    def _list_compared(self, matches: Sequence[_Matches]) -> None:
        """Lists texts for the open blanks for which a second blank will not do, if that can be."""
        flow, starts = self._flow, set[Origin]()
        for node in matches:
            for column in filter(is_open, flow.origins(node.argument)):
                assert isinstance(column, TableColumn)
                met = (own for _, others in flow.meetings(column) for own in others)
                if not self._cell(node.argument) or any(map(is_open, met)):
                    starts.add(column)
        if not (linked := linked_to(starts, flow)):
            return
        owners = [
            (t, c) for t in self._data.values() for c in t.columns if c in linked and is_open(c)
        ]
        tests = [node.test for node in matches if flow.origins(node.argument) & linked]
        if any(table.is_in_rules(column.name) for table, column in owners):
            return
        if texts := texts_to_try(linked, list(dict.fromkeys(tests))):
            for table, column in owners:
                self._tried[column] = table.tried_texts[column.name] = texts

    def settled(self) -> list[View]:
        change = rewriter(lambda node: self._said(node) if isinstance(node, _Matches) else node)
        return self._companions.added_to(
            [v._replace(relation=change(v.relation)) for v in self._views]
        )

    def _cell(self, value: Expression) -> tuple[r.Scan, e.Field] | None:
        scan = self._companions.maker(value)
        return (
            (scan, value.field) if isinstance(value, e.Read) and isinstance(scan, r.Scan) else None
        )

    def _said(self, matches: _Matches) -> Expression:
        value, place = matches.argument, matches.place
        origins = self._flow.origins(value)
        if None in origins and isinstance(value, e.Foreign):
            return _any_of(
                [e.Like(value, *pattern, place=place) for pattern in matches.test], place
            )
        if self._in_words and (cell := self._cell(value)):
            named = self._in_words_of(cell[0].table, cell[1].name, matches.test)
            return read(self._companions.column(*cell, named), place)
        if origins & self._tried.keys():
            tried = (self._tried.get(own, [own]) for own in origins)
            origins = {text for texts in tried for text in texts}
            cell = None
        else:
            cell = self._cell(value)
        if cell and (is_open(self._data.column(*cell)) or len(texts_of(origins)) > _FEW):
            return self._of_cell(matches, *cell)
        if None in origins or any(map(is_open, origins)):
            raise place.error(
                "LIKE is not supported on this value, since it is unknown and could be any text. "
                "Put the LIKE on the table's own column, or give that column a `domain`."
            )
        return self._among(value, self._matching(texts_of(origins), matches.test, place), place)

    def _named_after(self, table_name: str, name: str, test: Test) -> str:
        """Adds a column that says whether the test holds, and returns its name."""
        table, column = self._data[table_name], self._data[table_name].column(name)
        digits = self._outcomes(column.cells.cast(pa.string()), [test], self._tests[column][test])
        blanks = table.is_blank(name).cells.to_numpy(zero_copy_only=False)
        each = (f"{'i' * ignores_case}like '{pattern}'" for pattern, _, ignores_case in test)
        hint, origin = f"{name} {' or '.join(each)}", column.origin or name
        return table.add_column(hint, pc.equal(digits, "1"), blanks, origin=origin).name

    def _of_cell(self, matches: _Matches, scan: r.Scan, field: e.Field) -> Expression:
        table, column, place = self._data[scan.table], self._data.column(scan, field), matches.place

        def beside(other: TableColumn) -> Expression:
            return read(self._companions.column(scan, field, other.name), place)

        if column not in self._ways:
            self._ways[column] = self._ways_of(table, column)
        ways, outcomes, named = self._ways[column]
        at = list(self._tests[column]).index(matches.test)
        texts = [text for outcome, text in outcomes.items() if outcome[at] == "1"]
        by_way = self._among(beside(ways), pa.array(texts, pa.string()), place)
        if not len(named):
            return by_way
        is_named = beside(table.is_blank(column.name))
        if is_open(column):
            is_named = e.Connect(
                "and", (is_named, self._among(matches.argument, named, place)), place=place
            )
        by_name = self._among(matches.argument, self._matching(named, matches.test, place), place)
        return e.Case(((is_named, by_name),), by_way, place=place)

    def _ways_of(
        self, table: KeyedTable, column: TableColumn
    ) -> tuple[TableColumn, dict[str, str], pa.Array]:
        """Returns a column that says which tests hold, its text for each outcome, and named texts.

        Where a blank holds a named text, the plan can tell, and that column is not read.
        """
        tests, place = list(self._tests[column]), next(iter(self._tests[column].values()))
        outcomes, named, blanks = dict[str, str](), pa.array([], pa.string()), None
        if is_open(column):
            named = texts_of(self._met_by(table, column, place))
            if (found := witnesses(tests, set(named.to_pylist()))) is None:
                fault = "has so many patterns that the ways to match them cannot be gone through"
                raise _refusal(table, column, place, f"{fault}. Join them with OR, or")
            outcomes = {"".join(str(int(own)) for own in way): text for way, text in found.items()}
            blanks = table.is_blank(column.name).cells.to_numpy(zero_copy_only=False)
        elif column.has_unknowns:
            named = pa.array(column.seen.declared, pa.string())
        domain, cells = sorted(outcomes.values()) or None, column.cells.cast(pa.string())
        of_rows = self._outcomes(cells, tests, place)
        for outcome in pc.unique(of_rows).drop_null().to_pylist():
            if outcome not in outcomes:
                outcomes[outcome] = cells[pc.index(of_rows, outcome).as_py()].as_py()
        positions = pc.index_in(of_rows, pa.array(outcomes, pa.string()))
        texts = pa.array(outcomes.values(), pa.string()).take(positions)
        return table.add_column(column.name, texts, blanks, domain, column.name), outcomes, named

    def _met_by(self, table: KeyedTable, column: TableColumn, place: Place) -> set[Origin]:
        """Returns where the texts come from that an open column is compared with."""
        if table.is_in_rules(column.name):
            raise _refusal(table, column, place, "is read by rules too. Move the test into SQL, or")
        met = set[Origin]()
        for node, others in self._flow.meetings(column):
            if orders(node) or None in others or any(map(is_open, others)):
                how = (
                    "ordered" if orders(node) else "grouped, or compared with another unknown text,"
                )
                fault = f"is also {how} at {node.place}."
                raise _refusal(table, column, place, f"{fault} Leave one of the two out, or")
            met |= others
        return met

    def _outcomes(self, texts: Cells, tests: Sequence[Test], place: Place) -> pa.ChunkedArray:
        """Returns for each text a 1 or a 0 for each test, as DuckDB decides them."""
        from sqlglot import exp

        from .certain.running import run

        rows = pa.table({"text": texts, "position": pa.arange(0, len(texts))})
        scan = self._data.scan(self._data.add_table("texts", rows).name)
        text, position = map(read, scan.fields)
        holding = [_any_of([e.Like(text, *own) for own in test], place) for test in tests]
        digits = " || ".join(f"${at}::INTEGER::VARCHAR" for at in range(1, len(tests) + 1))
        outcome = e.Foreign(
            "LIKE",
            exp.maybe_parse(digits, dialect="duckdb"),
            tuple(holding),
            type=e.TEXT,
            place=place,
        )
        fields = e.Field("outcome", e.TEXT), e.Field("position", e.INTEGER)
        found = run(r.Project(fields, scan, (outcome, position), place=place), self._data)
        return found[0].take(pc.sort_indices(found[1]))

    def _matching(self, texts: pa.Array, test: Test, place: Place) -> pa.Array:
        return texts.filter(pc.equal(self._outcomes(texts, [test], place), "1").combine_chunks())

    def _among(self, value: Expression, texts: pa.Array, place: Place) -> Expression:
        if not len(texts):
            null = e.Value(None, place=place)
            return e.Case(((e.IsNull(value, place=place), null),), e.Value(False), place=place)
        if len(texts) > _FEW:
            table = self._data.add_table(place.text, pa.table({"text": texts}))
            return e.In((value,), self._data.scan(table.name, place=place), place=place)
        constants = (e.Value(text, type=e.TEXT, place=place) for text in texts.to_pylist())
        return _any_of([e.Compare("=", value, text, place=place) for text in constants], place)


def _any_of(conditions: Sequence[Expression], place: Place) -> Expression:
    return (
        conditions[0] if len(conditions) == 1 else e.Connect("or", tuple(conditions), place=place)
    )


def _refusal(table: KeyedTable, column: TableColumn, place: Place, fault: str) -> InputError:
    name = snake_case(column.name)
    return place.error(
        f"LIKE reads `{column.name}`, whose blanks could be any text, and which {fault} say what a "
        f"blank can hold: `columns: {{{name}: {{domain: [a, b, c]}}}}` in its stage, or "
        f"--domain {table.name}.{name}=a,b,c."
    )
