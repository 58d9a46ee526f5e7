"""Traces each column of a query's result back to the columns that it is made from.

It reads DuckDB's parse tree, and errs towards saying that something cannot be told.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pyarrow as pa

from .description import Description
from .origins import (
    Node,
    Origin,
    Source,
    applied_origin,
    computed_origin,
    merged_origin,
    mixed_origin,
)
from .sql_tree import branches_of, may_repeat_rows, merges_rows, optional_sides, with_clauses

_NULL_TESTS = ("OPERATOR_IS_NULL", "OPERATOR_IS_NOT_NULL", "OPERATOR_COALESCE")


@dataclass
class Lineage:
    """What a query does with its inputs."""

    origins: list[Origin] = field(default_factory=list)
    """One for each column of the result."""
    deciding: set[Source] = field(default_factory=set)
    """The columns whose values decide which rows the result has."""
    tested: set[Source] = field(default_factory=set)
    """Those that it tests for NULL as they stand. That reads the table as it is."""
    named: set[Source] = field(default_factory=set)
    """Those that it names, and does not only pass on by `*`."""
    scans: Counter[str] = field(default_factory=Counter)
    """How often it reads each table."""
    may_repeat: bool = False
    """Whether one row of a table can give several."""


class _Named(NamedTuple):
    relation: str
    name: str
    origin: Origin


class _UntoldError(Exception):
    """The query makes its columns in a way that is not followed here, such as PIVOT."""


def lineage_of(tree: Node, inputs: Mapping[str, pa.Schema], names: Sequence[str]) -> Lineage:
    """`names` are the columns of the query's result."""
    top = tree["statements"][0]["node"]
    tracer = _Tracer(inputs, top)
    lineage = tracer.lineage
    lineage.may_repeat = may_repeat_rows(tree)
    try:
        columns = tracer.query(top, {}, [])
    except (_UntoldError, RecursionError, KeyError):  # a later DuckDB may shape a node otherwise
        mixed = mixed_origin(column.origin for name in inputs for column in tracer.table(name))
        lineage.deciding |= mixed.sources
        lineage.origins = [computed_origin(mixed, mixed.sources)] * len(names)
        return lineage
    if len(columns) == len(names):
        lineage.origins = [column.origin for column in columns]
    else:
        by_name = {column.name: column.origin for column in reversed(columns)}
        other = Origin(reads=_used(columns))
        lineage.origins = [by_name.get(name.lower(), other) for name in names]
    return lineage


class _Tracer:
    def __init__(self, inputs: Mapping[str, pa.Schema], top: Node) -> None:
        self._inputs, self._top, self.lineage = inputs, top, Lineage()

    def table(self, reference: str) -> list[_Named]:
        found = next((name for name in self._inputs if name.lower() == reference.lower()), None)
        if found is None:
            return []  # a recursive WITH clause, inside itself
        self.lineage.scans[found] += 1
        schema = self._inputs[found]
        scales = Description.of(schema, found).scales
        own = {name: frozenset([Source(found, name)]) for name in schema.names}
        return [_Named("", n.lower(), Origin(own[n], scales.get(n, 1), cells=own[n])) for n in own]

    def query(self, node: Node, clauses: Mapping[str, Any], outer: list[_Named]) -> list[_Named]:
        """Returns a query's columns. It can see WITH `clauses`, and the columns of `outer` ones."""
        clauses, given = with_clauses(node, clauses), []
        if node["type"] == "SELECT_NODE":
            given = self._relation(node["from_table"], clauses, outer)
            columns = self._selected(node, given, clauses, outer)
        else:
            columns = self._united(node, clauses, outer)
        scope, deciding = [*given, *columns, *outer], self.lineage.deciding
        conditions = ("where_clause", "group_expressions", "having", "qualify")
        deciding |= self._reads([node.get(name) for name in conditions], clauses, scope)
        # Only the last order decides nothing: a LIMIT or a window may go by that of a subquery.
        if node is not self._top or any(m["type"] != "ORDER_MODIFIER" for m in node["modifiers"]):
            # In ORDER BY an alias comes first, and a number or ALL stands for selected columns.
            for order in (scope, [*columns, *scope]):
                deciding |= self._reads(node["modifiers"], clauses, order)
            orders = [o["expression"] for m in node["modifiers"] for o in m.get("orders", ())]
            if any(order["class"] in ("CONSTANT", "STAR") for order in orders):
                deciding |= _used(columns)
        if not merges_rows(node):
            return columns
        deciding |= _used(columns)
        return [c._replace(origin=computed_origin(c.origin, c.origin.used)) for c in columns]

    def _united(self, node: Node, clauses: Mapping[str, Any], outer: list[_Named]) -> list[_Named]:
        if not (branches := [self.query(part, clauses, outer) for part in branches_of(node)]):
            raise _UntoldError
        groups: Iterable[Sequence[_Named]] = zip(*branches, strict=False)
        if node.get("setop_type") == "UNION_BY_NAME":
            every = [column for branch in branches for column in branch]
            names = dict.fromkeys(column.name for column in every)
            groups = [[column for column in every if column.name == name] for name in names]
        elif len(set(map(len, branches))) > 1:
            self.lineage.deciding.update(*map(_used, branches))
        return [
            alike[0]._replace(origin=merged_origin(c.origin for c in alike)) for alike in groups
        ]

    def _selected(
        self, node: Node, given: list[_Named], clauses: Mapping[str, Any], outer: list[_Named]
    ) -> list[_Named]:
        columns = []
        for item in node["select_list"]:
            scope = [*given, *columns, *outer]
            if item["class"] == "STAR":
                columns += self._starred(item, given, clauses, scope)
            else:
                name = item.get("alias") or item.get("column_names", [""])[-1]
                columns.append(_Named("", name.lower(), self._column(item, clauses, scope)))
        return columns

    def _column(self, node: Node, clauses: Mapping[str, Any], scope: list[_Named]) -> Origin:
        origin, reads = self._value(node, clauses, scope), self._reads(node, clauses, scope)
        if node.get("function_name") in ("unnest", "unlist"):
            self.lineage.deciding |= reads
        return origin if _find(node, scope) else computed_origin(origin, reads)

    def _reads(self, node: Any, clauses: Mapping[str, Any], scope: list[_Named]) -> set[Source]:
        """Returns the columns whose values go into some expressions."""
        if isinstance(node, list):
            return set().union(*(self._reads(part, clauses, scope) for part in node))
        if not isinstance(node, dict):
            return set()
        if "select_list" in node or node.get("type") in (
            "SET_OPERATION_NODE",
            "RECURSIVE_CTE_NODE",
        ):
            return set(_used(self.query(node, clauses, scope)))
        if node.get("subquery_type") == "EXISTS":
            self.query(node["subquery"]["node"], clauses, scope)
            return set()
        if _reads_unnamed_columns(node):
            return set(_used(scope))
        if node.get("class") == "COLUMN_REF":
            # A name that is no column's may be that of a whole row, or lead into a struct.
            parts = {part.lower() for part in node["column_names"]}
            found = _find(node, scope)
            meant = [found] if found else [c for c in scope if {c.name, c.relation} & parts]
            self.lineage.named.update(*(column.origin.cells for column in meant))
            return set(_used(meant))
        if node.get("type") in _NULL_TESTS:
            first, *others = node["children"]
            if (found := _find(first, scope)) and not found.origin.may_lack_a_match:
                self.lineage.tested |= found.origin.cells
                self.lineage.named |= found.origin.cells
                return self._reads(others, clauses, scope) | found.origin.reads
        return self._reads(list(node.values()), clauses, scope)

    def _starred(
        self, star: Node, given: list[_Named], clauses: Mapping[str, Any], scope: list[_Named]
    ) -> Iterator[_Named]:
        relation = star.get("relation_name", "").lower()
        opens_a_struct = any(relation == column.name != "" for column in given) and all(
            relation != column.relation.removeprefix(".") for column in given
        )
        if star.get("columns") or star.get("qualified_exclude_list") or opens_a_struct:
            raise _UntoldError
        excluded = {name.lower() for name in star.get("exclude_list", ())}
        replaced = {pair["key"].lower(): pair["value"] for pair in star.get("replace_list", ())}
        renamed = {p["key"]["column"].lower(): p["value"] for p in star.get("rename_list", ())}
        for own, name, origin in given:
            is_chosen = relation == own.removeprefix(".") if relation else not own.startswith(".")
            if is_chosen and name not in excluded:
                value = self._column(replaced[name], clauses, scope) if name in replaced else origin
                yield _Named("", renamed.get(name, name).lower(), value)

    def _relation(
        self, node: Node, clauses: Mapping[str, Any], outer: list[_Named]
    ) -> list[_Named]:
        """Returns the columns of what stands after FROM. A dot marks one that `*` leaves out."""
        kind, columns = node["type"], []
        if kind == "JOIN":
            left = self._relation(node["left"], clauses, outer)
            right = self._relation(node["right"], clauses, [*left, *outer])
            shared = {name.lower() for name in node.get("using_columns", ())}
            shared |= {column.name for column in left if node.get("ref_type") == "NATURAL"}
            shared &= {column.name for column in right}
            matched = _used(column for column in left + right if column.name in shared)
            self.lineage.named |= matched
            conditions = [node.get("condition"), node.get("ranking_expression")]
            self.lineage.deciding |= matched | self._reads(
                conditions, clauses, left + right + outer
            )
            if node.get("join_type") in ("SEMI", "ANTI"):
                return left
            left, right = (
                [c._replace(origin=c.origin._replace(may_lack_a_match=True)) for c in side]
                if is_optional
                else side
                for side, is_optional in zip((left, right), optional_sides(node), strict=True)
            )
            return left + [
                c._replace(relation="." * (c.name in shared) + c.relation) for c in right
            ]
        if kind == "BASE_TABLE":
            name = ".".join(filter(None, [node.get("schema_name"), node["table_name"]])).lower()
            if name in clauses:
                clause, earlier = clauses[name]
                columns = _renamed(self.query(clause["query_node"], earlier, []), clause["aliases"])
            else:
                columns = self.table(name)
        elif kind == "SUBQUERY":
            columns = self.query(node["subquery"]["node"], clauses, outer)
        elif kind == "PIVOT":
            raise _UntoldError
        else:  # VALUES or a table function, which may read the columns to its left
            self.lineage.deciding |= self._reads(dict(node), clauses, outer)
        relation = (node.get("alias") or node.get("table_name", "")).lower()
        renamed = _renamed(columns, node.get("column_name_alias", ()))
        return [column._replace(relation=relation) for column in renamed]

    def _value(self, node: Node, clauses: Mapping[str, Any], scope: list[_Named]) -> Origin:
        kind = node["class"]
        if kind == "COLUMN_REF":
            return found.origin if (found := _find(node, scope)) else Origin()
        if _reads_unnamed_columns(node):
            raise _UntoldError
        if kind == "SUBQUERY" and node.get("subquery_type") == "SCALAR":
            return merged_origin(
                c.origin for c in self.query(node["subquery"]["node"], clauses, scope)
            )
        if kind == "CASE":
            parts = [*(check["then_expr"] for check in node["case_checks"]), node["else_expr"]]
        elif kind == "CAST":
            parts = [node["child"]]
        else:
            parts = [argument["expression"] for argument in node.get("arguments", ())]
            parts = parts or (node["children"] if kind == "OPERATOR" else [])
        operands = [self._value(part, clauses, scope) for part in parts]
        if kind in ("CASE", "CAST"):
            target = str(node.get("type_expr", {}).get("type_name")).lower()
            merged, is_decimal = merged_origin(operands), target in ("decimal", "numeric")
            return merged._replace(is_cast_to_decimal=merged.is_cast_to_decimal or is_decimal)
        return applied_origin(node.get("function_name", node["type"]).lower(), parts, operands)


def _find(node: Node, scope: list[_Named]) -> _Named | None:
    """Returns the column that an expression names, if it is just a name."""
    if node["class"] != "COLUMN_REF":
        return None
    *qualifiers, name = (part.lower() for part in node["column_names"])
    found = (c for c in scope if qualifiers[-1:] in ([], [c.relation.removeprefix(".")]))
    return next((column for column in found if column.name == name), None)


def _reads_unnamed_columns(node: Node) -> bool:
    """As in `v.abs()`, what qualifies a function may be its first argument."""
    qualifiers = node.get("qualified_name", {}).get("path", [])[:-1]
    is_method = "function_name" in node and qualifiers not in ([], ["main"])
    return is_method or node.get("class") in ("STAR", "POSITIONAL_REFERENCE")


def _used(columns: Iterable[_Named]) -> frozenset[Source]:
    return frozenset().union(*(column.origin.used for column in columns))


def _renamed(columns: list[_Named], names: Sequence[str]) -> list[_Named]:
    first = [c._replace(name=name.lower()) for c, name in zip(columns, names, strict=False)]
    return first + columns[len(names) :]
