"""Traces each column of a query's result back to the columns that it is made from.

It reads DuckDB's parse tree, and errs towards saying that something cannot be told.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import pyarrow as pa

from .description import Description

Node = Mapping[str, Any]

# The result of each has the unit of its first argument, or of all of them, or none.
_OF_THE_FIRST = {
    *("abs", "any_value", "arg_max", "arg_min", "avg", "ceil", "first", "first_value", "floor"),
    *("lag", "last", "last_value", "lead", "max", "max_by", "mean", "median", "min", "min_by"),
    *("nullif", "quantile_cont", "quantile_disc", "round", "sum", "trunc"),
}
_OF_ALL = {"+", "-", "greatest", "ifnull", "least", "operator_coalesce"}
_OF_NONE = {"count", "dense_rank", "ntile", "rank", "row_number", "sign"}


class Source(NamedTuple):
    """A column of one of the query's inputs."""

    table: str
    name: str


class Origin(NamedTuple):
    """What a value in a query is made from. A constant has no sources."""

    sources: frozenset[Source] = frozenset()
    scale: int | None = 1
    """What it is multiplied by, through the `scale` of its sources. None if that cannot be told."""
    row: object = None
    """For a source's cell as it stands: a token that all the cells of one input row share."""
    is_cast_to_decimal: bool = False


class _Named(NamedTuple):
    relation: str
    name: str
    origin: Origin


class _UntoldError(Exception):
    """The query makes its columns in a way that is not followed here, such as PIVOT."""


def origins_of(tree: Node, inputs: Mapping[str, pa.Schema], names: Sequence[str]) -> list[Origin]:
    """Returns an origin for each of `names`, which are the columns of the query's result."""
    tracer = _Tracer(inputs)
    try:
        columns = tracer.query(tree["statements"][0]["node"], {}, [])
    except (_UntoldError, RecursionError, KeyError):  # a later DuckDB may shape a node otherwise
        everything = [column.origin for name in inputs for column in tracer.table(name)]
        return [_mixed(everything)] * len(names)
    if len(columns) == len(names):
        return [column.origin for column in columns]
    by_name = {column.name: column.origin for column in reversed(columns)}
    return [by_name.get(name.lower(), Origin()) for name in names]


class _Tracer:
    def __init__(self, inputs: Mapping[str, pa.Schema]) -> None:
        self._inputs = inputs

    def table(self, reference: str) -> list[_Named]:
        found = next((name for name in self._inputs if name.lower() == reference.lower()), None)
        if found is None:
            return []  # a recursive WITH clause, inside itself
        schema, row = self._inputs[found], object()
        scales = Description.of(schema, found).scales
        return [
            _Named("", n.lower(), Origin(frozenset([Source(found, n)]), scales.get(n, 1), row))
            for n in schema.names
        ]

    def query(self, node: Node, clauses: Mapping[str, Any], outer: list[_Named]) -> list[_Named]:
        """Returns a query's columns. It can see WITH `clauses`, and the columns of `outer` ones."""
        for clause in node.get("cte_map", {}).get("map", []):
            clauses = {**clauses, clause["key"].lower(): (clause["value"], clauses)}
        if node["type"] != "SELECT_NODE":
            parts = node.get("children") or [
                node[side] for side in ("left", "right") if side in node
            ]
            branches = [self.query(part, clauses, outer) for part in parts]
            if not branches or node.get("setop_type") == "UNION_BY_NAME":
                raise _UntoldError
            return [
                alike[0]._replace(origin=_merged(column.origin for column in alike))
                for alike in zip(*branches, strict=False)
            ]
        given, columns = self._relation(node["from_table"], clauses, outer), []
        for item in node["select_list"]:
            scope = [*given, *columns, *outer]
            if item["class"] == "STAR":
                columns += self._starred(item, given, clauses, scope)
            else:
                name = item.get("alias") or item.get("column_names", [""])[-1]
                columns.append(_Named("", name.lower(), self._value(item, clauses, scope)))
        return columns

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
                value = self._value(replaced[name], clauses, scope) if name in replaced else origin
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
            if node.get("join_type") in ("SEMI", "ANTI"):
                return left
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
        relation = (node.get("alias") or node.get("table_name", "")).lower()
        renamed = _renamed(columns, node.get("column_name_alias", ()))
        return [column._replace(relation=relation) for column in renamed]

    def _value(self, node: Node, clauses: Mapping[str, Any], scope: list[_Named]) -> Origin:
        kind = node["class"]
        if kind == "COLUMN_REF":
            *qualifiers, name = (part.lower() for part in node["column_names"])
            found = (c for c in scope if qualifiers[-1:] in ([], [c.relation.removeprefix(".")]))
            return next((column.origin for column in found if column.name == name), Origin())
        # As in `v.abs()`, what qualifies a function may be its first argument.
        is_method = node.get("qualified_name", {}).get("path", [])[:-1] not in ([], ["main"])
        if kind in ("STAR", "POSITIONAL_REFERENCE") or is_method:
            raise _UntoldError
        if kind == "SUBQUERY" and node.get("subquery_type") == "SCALAR":
            return _merged(c.origin for c in self.query(node["subquery"]["node"], clauses, scope))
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
            merged, is_decimal = _merged(operands), target in ("decimal", "numeric")
            return merged._replace(is_cast_to_decimal=merged.is_cast_to_decimal or is_decimal)
        return _applied(node.get("function_name", node["type"]).lower(), parts, operands)


def _renamed(columns: list[_Named], names: Sequence[str]) -> list[_Named]:
    first = [c._replace(name=name.lower()) for c, name in zip(columns, names, strict=False)]
    return first + columns[len(names) :]


def _merged(origins: Iterable[Origin]) -> Origin:
    """Of a value that is one of several, or their sum. A constant is in the others' unit."""
    origins = list(origins)
    scales = {origin.scale for origin in origins if origin.sources} or {1}
    return Origin(
        frozenset(source for origin in origins for source in origin.sources),
        scales.pop() if len(scales) == 1 else None,
        is_cast_to_decimal=any(origin.is_cast_to_decimal for origin in origins),
    )


def _mixed(origins: Iterable[Origin]) -> Origin:
    """Of a value that is made from others in an unknown way."""
    merged = _merged(origins)
    return merged._replace(scale=1 if merged.scale == 1 else None)


def _applied(function: str, parts: Sequence[Node], operands: Sequence[Origin]) -> Origin:
    if function in _OF_NONE:
        return Origin()
    if function in _OF_ALL or function in _OF_THE_FIRST:
        return _merged(operands if function in _OF_ALL else operands[:1])
    scales = [origin.scale for origin in operands if origin.scale]
    if function not in ("*", "/", "//") or len(scales) != 2:
        return _mixed(operands)
    left, right = scales
    # Dividing by its scale takes a column back to plain units. Other numbers leave its unit.
    if function != "*" and left > 1 and (divisor := _power_of_ten(parts[1])):
        right = divisor
    scale = Fraction(left * right) if function == "*" else Fraction(left, right)
    return _merged(operands)._replace(scale=int(scale) if scale.denominator == 1 else None)


def _power_of_ten(node: Node) -> int | None:
    whole, _, part = str(node.get("literal", {}).get("text")).partition(".")
    return int(whole) if whole.rstrip("0") == "1" and not part.strip("0") else None
