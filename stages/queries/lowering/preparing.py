"""Rewrites plans into forms that mean the same, and that make fewer or smaller rules."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from ...engine.language.sql import expressions as e
from ...engine.language.sql import relations as r
from ...engine.language.sql.walking import rewriter
from ..certain.candidates import all_of
from ..certain.columns import as_relation, exact_column
from ..data import Data
from ..reach import Reach, operands

# A list of more constants than this becomes a table.
_LONGEST_LIST = 32


def with_lists_as_tables(views: Sequence[r.View], data: Data) -> list[r.View]:
    """Has a long IN or NOT IN look its value up, where it would take a rule for each constant."""

    def changed(node: Any) -> Any:
        is_long = isinstance(node, e.Connect) and len(node.arguments) > _LONGEST_LIST
        return _looking_up(node, data) if is_long else node

    change = rewriter(changed)
    return [view._replace(relation=change(view.relation)) for view in views]


def _looking_up(connect: e.Connect, data: Data) -> e.Expression:
    relation, place = "=" if connect.word == "or" else "!=", connect.place
    lists, parts = defaultdict[e.Expression, list[Any]](list), list[e.Expression]()
    for part in connect.arguments:
        match part:
            case e.Compare(sign, left, e.Value(value)) if sign == relation and value is not None:
                lists[left].append(part)
            case _:
                parts.append(part)
    for left, tests in lists.items():
        if len(tests) <= _LONGEST_LIST:
            parts += tests
            continue
        values = [test.right.value for test in tests]
        type_ = max((test.right.type for test in tests), key=lambda own: own.kind == "decimal")
        cells = exact_column(values) if type_.kind in ("integer", "decimal") else pa.array(values)
        fields = [e.Field("value", type_)]
        table = as_relation(data, f"the list at {place}", pa.table({"value": cells}), fields, place)
        among = e.In((left,), table, place=place)
        parts.append(among if relation == "=" else e.Connect("not", (among,), place=place))
    return replace(connect, arguments=tuple(parts)) if parts[1:] else parts[0]


def with_certain_conditions_first(views: Sequence[r.View], data: Data) -> list[r.View]:
    """Leaves unmeasured the rows that a WHERE drops in every outcome, as in a comma join."""
    reach = Reach(data)

    def changed(node: Any) -> Any:
        if not (isinstance(node, r.Filter) and isinstance(measured := node.input, r.Measured)):
            return node
        if isinstance(measured.input, r.Group):
            return node
        given, early, late = measured.input, list[e.Expression](), list[e.Expression]()
        scope = reach.relation(given).fields  # It lacks the measures, so they count as unknown.
        for part in operands(node.condition):
            (late if reach.value(part, scope).is_unknown else early).append(part)
        if not early:
            return node
        first = r.Filter(given.fields, given, all_of(early), place=node.place)
        measured = replace(measured, input=first)
        return replace(node, input=measured, condition=all_of(late)) if late else measured

    change = rewriter(changed)
    return [view._replace(relation=change(view.relation)) for view in views]
