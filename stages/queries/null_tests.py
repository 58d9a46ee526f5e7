"""Settles what IS NULL, COALESCE and IFNULL mean where the user wrote them.

Directly on a table's column they read the table as it is, in which a blank is null. Anywhere else
they test for SQL's NULL, and are refused if a blank could be what they mean.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from ..engine.language.sql import expressions as e
from ..engine.language.sql import relations as r
from ..engine.language.sql.expressions import Expression, Field, read
from ..engine.language.sql.relations import View
from ..engine.language.sql.walking import rewriter, walk, with_children
from .companions import Companions, substituted
from .data import Data
from .reach import Reach, Scope, inputs_of, operands, uncast

_ON_OUTER_JOIN = (
    "This test for NULL reads a column that has blanks, on the side of an outer join that may have "
    "no match, so it could mean either. To ask whether there was a match, test the column that is "
    "joined on. To ask about the blanks, test the column in a subquery, before the join."
)
_ON_COMPUTED = (
    "This test for NULL reads a value that is computed from blanks. Such a value is unknown, and "
    "plain SQL would take it for NULL, so the test could mean either. Put `is null` or `coalesce` "
    "directly on the table's column, as in `sum(coalesce(income, 0))`, or leave it out."
)


def _is_written(node: object) -> bool:
    return isinstance(node, e.IsNull) and node.as_written


def settle_null_tests(views: Sequence[View], data: Data) -> list[View]:
    """Returns the views with no test that is `as_written`."""
    if not any(map(_is_written, walk(*(view.relation for view in views)))):
        return list(views)
    views, reach = _DirectTests(views, data).settled(), Reach(data)

    def check(test: Expression, scope: Scope) -> None:
        if isinstance(test, e.IsNull) and test.as_written:
            state = reach.value(test.argument, scope)
            if state.is_blank:
                is_joined = state.is_padded and isinstance(uncast(test.argument), e.Read)
                raise test.place.error(_ON_OUTER_JOIN if is_joined else _ON_COMPUTED)

    checked = reach.rewriter(value=check)
    plain = rewriter(lambda node: replace(node, as_written=False) if _is_written(node) else node)
    return [view._replace(relation=plain(checked(view.relation))) for view in views]


class _DirectTests:
    """Turns each test on a table's column into one on a companion that has NULL for the blanks.

    Where a test shows that the cell is filled, the companion is read in place of the column. No
    unknown then reaches `coalesce(income, 0)`, or `income` after `where income is not null`.
    """

    def __init__(self, views: Sequence[View], data: Data) -> None:
        self._views, self._data, self._reach = views, data, Reach(data)
        self._companions = Companions(views, data, self._reach)
        self._originals: dict[Field, Field] = {}
        self._filled: dict[Field, Expression] = {}

    def settled(self) -> list[View]:
        tested, narrowed = self._reach.rewriter(value=self._test), rewriter(self._narrowed)
        views = [view._replace(relation=narrowed(tested(view.relation))) for view in self._views]

        def filled(node: Any) -> Any:
            is_filled = isinstance(node, e.Read) and node.field in self._filled
            return replace(self._filled[node.field], place=node.place) if is_filled else node

        everywhere = rewriter(filled)
        views = self._companions.added_to(views)
        return [view._replace(relation=everywhere(view.relation)) for view in views]

    def _test(self, test: Expression, scope: Scope) -> Expression | None:
        if not isinstance(test, e.IsNull) or not test.as_written:
            return None
        state, cell = self._reach.value(test.argument, scope), uncast(test.argument)
        if not state.is_blank or state.is_padded or not isinstance(cell, e.Read):
            return None
        if not isinstance(found := self._as_it_is(cell), e.Read):
            return None
        self._originals[found.field] = cell.field
        return e.IsNull(found, place=test.place)

    def _as_it_is(self, value: Expression) -> Expression | None:
        if isinstance(value, e.Compute) and value.sign == "cast":
            found = self._as_it_is(value.arguments[0])
            return found and with_children(value, lambda _: found)
        if not isinstance(value, e.Read):
            return None
        scan = self._companions.maker(value)
        if not isinstance(scan, r.Scan):
            return self._companions.carried(value, self._as_it_is)
        column = self._data[scan.table].as_it_is(value.field.name)
        return read(self._companions.column(scan, value.field, column.name), value.place)

    def _shown_filled(self, condition: Expression, outcome: bool) -> Iterator[Field]:
        """Yields the companions that are not NULL unless the condition is surely not `outcome`."""
        if isinstance(condition, e.Connect) and condition.word == "not":
            yield from self._shown_filled(condition.arguments[0], not outcome)
        elif isinstance(condition, e.Connect) and condition.word == ("and" if outcome else "or"):
            for argument in condition.arguments:
                yield from self._shown_filled(argument, outcome)
        elif isinstance(condition, e.IsNull) and isinstance(cell := condition.argument, e.Read):
            yield from [cell.field] if not outcome and cell.field in self._originals else ()

    def _reading(self, companions: Iterable[Field]) -> dict[Field, Expression]:
        return {self._originals[field]: read(field) for field in companions}

    def _narrowed(self, node: Any) -> Any:
        if isinstance(node, e.Connect) and node.word != "not":
            return substituted(node, self._reading(self._shown_filled(node, node.word == "and")))
        if isinstance(node, e.Case):
            filled, branches = {}, []
            for condition, result in node.branches:
                own = filled | self._reading(self._shown_filled(condition, True))
                branches.append((substituted(condition, filled), substituted(result, own)))
                filled |= self._reading(self._shown_filled(condition, False))
            return replace(
                node, branches=tuple(branches), otherwise=substituted(node.otherwise, filled)
            )
        if isinstance(node, r.Filter) or (isinstance(node, r.Join) and node.kind == "inner"):
            # Each row with a blank there is dropped, so no reader of the field can tell.
            own = {field for given in inputs_of(node) for field in given.fields}
            for condition in operands(node.condition):
                found = self._reading(self._shown_filled(condition, True))
                self._filled |= {field: value for field, value in found.items() if field in own}
        return node
