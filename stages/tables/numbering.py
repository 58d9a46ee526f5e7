"""Rewrites a query so that each row of its result also says which input rows it comes from."""

import copy
import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import duckdb
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .database import Query, quote_name
from .sql_tree import branches_of, has_a_window, merges_rows, optional_sides, with_clauses

Node = dict[str, Any]
Numbers = dict[str, bool]
"""The numbered tables whose rows come through, and whether each row does regardless of others."""

_NUMBER = "kenflow row of "
_NULL = {
    "class": "CONSTANT",
    "type": "VALUE_CONSTANT",
    "literal": {"kind": "NULL_LITERAL", "text": ""},
}


class SourceRows(NamedTuple):
    """Says where the rows of a result are in one input."""

    positions: NDArray[np.int64]
    """It is -1 where a row comes from none."""
    are_independent: bool
    """Whether a row of the input that did not exist would take away only its own."""


class NumberedQuery:
    """A query with a column of row numbers for each of some tables, where its form allows one."""

    def __init__(self, query: Query, tables: Sequence[str]) -> None:
        self._tables = {name.lower(): name for name in tables}
        self._query, self._tree = query, copy.deepcopy(query.tree)
        self.numbers = self._select(self._tree["statements"][0]["node"], {})

    def prepared(self, connection: duckdb.DuckDBPyConnection) -> Query:
        """Makes the views that it reads."""
        for name in self._tables.values():
            view, source = quote_name(_NUMBER + name), ".".join(map(quote_name, name.split(".", 1)))
            numbered = f"select *, row_number() over () - 1 as {view} from {source}"
            connection.execute(f"create view {view} as {numbered}")
        tree = json.dumps(self._tree)
        ((text,),) = connection.execute("select json_deserialize_sql(?)", [tree]).fetchall()
        return replace(self._query, text=text)

    def split(self, result: pa.Table) -> tuple[pa.Table, dict[str, SourceRows]]:
        """Returns the query's own columns, and the rows that they come from."""
        rows = {
            name: SourceRows(result[_NUMBER + name].cast("int64").fill_null(-1).to_numpy(), own)
            for name, own in self.numbers.items()
        }
        own = [at for at, name in enumerate(result.column_names) if not name.startswith(_NUMBER)]
        return result.select(own), rows

    def _select(self, node: Node, clauses: Mapping[str, Any]) -> Numbers:
        if merges_rows(node):
            return {}
        clauses = with_clauses(node, clauses)
        if node["type"] == "SELECT_NODE":
            numbers = self._relation(node["from_table"], clauses)
            for star in (item for item in node["select_list"] if item["class"] == "STAR"):
                own = _numbers_under(node["from_table"], star["relation_name"].lower())
                star["exclude_list"] += [_NUMBER + name for name in own]
            node["select_list"] += [_number(name) for name in numbers]
        else:
            numbers = self._union(node, clauses)
        is_cut = any(modifier["type"] != "ORDER_MODIFIER" for modifier in node["modifiers"])
        is_tied = is_cut or node.get("sample") or node.get("qualify")
        is_tied = is_tied or has_a_window(node.get("select_list"))
        return {name: is_free and not is_tied for name, is_free in numbers.items()}

    def _union(self, node: Node, clauses: Mapping[str, Any]) -> Numbers:
        found = [self._select(branch, clauses) for branch in branches_of(node)]
        numbers = {name: is_free for own in found for name, is_free in own.items()}
        for branch in branches_of(node):
            _pad(branch, list(numbers))
        return numbers

    def _relation(self, node: Node, clauses: Mapping[str, Any]) -> Numbers:
        numbers: Numbers = {}
        name = ".".join(filter(None, [node.get("schema_name"), node.get("table_name")])).lower()
        if node["type"] == "JOIN":
            is_filter = node["join_type"] in ("SEMI", "ANTI")
            is_plain = node["ref_type"] in ("REGULAR", "NATURAL", "CROSS")
            sides = zip(["left", "right"][: 2 - is_filter], optional_sides(node), strict=False)
            for side, is_optional in sides:
                for table, is_free in self._relation(node[side], clauses).items():
                    numbers[table] = is_free and is_plain and not is_optional
        elif node["type"] == "SUBQUERY":
            numbers = self._select(node["subquery"]["node"], clauses)
        elif node["type"] == "BASE_TABLE" and name in clauses:
            # Each use of a WITH clause gets a copy of its own.
            clause, earlier = clauses[name]
            body = copy.deepcopy(clause["query_node"])
            if numbers := self._select(body, earlier):
                aliases = node["column_name_alias"]
                node |= {"type": "SUBQUERY", "alias": node["alias"] or node["table_name"]}
                node |= {"subquery": {"node": body, "named_param_map": []}}
                node["column_name_alias"] = aliases + clause["aliases"][len(aliases) :]
        elif node["type"] == "BASE_TABLE" and name in self._tables:
            numbers, view = {self._tables[name]: True}, _NUMBER + self._tables[name]
            node["alias"] = node["alias"] or node["table_name"]
            node |= {"schema_name": "", "table_name": view, "qualified_name": {"path": [view]}}
        node["numbers"] = list(numbers)
        return {table: is_free and not node.get("sample") for table, is_free in numbers.items()}


def _numbers_under(relation: Node, alias: str) -> list[str]:
    """Returns the tables whose numbers `*` would select, or `alias.*` if one is given."""
    if not alias or relation.get("alias", "").lower() == alias:
        return relation.get("numbers", [])
    sides = [relation["left"], relation["right"]] if relation["type"] == "JOIN" else []
    return [name for side in sides for name in _numbers_under(side, alias)]


def _number(table: str) -> Node:
    name = _NUMBER + table
    return {"class": "COLUMN_REF", "type": "COLUMN_REF", "alias": name, "column_names": [name]}


def _pad(query: Node, tables: Sequence[str]) -> None:
    """Gives a branch of a union a number for each of these tables, which is NULL if it has none."""
    for branch in branches_of(query):
        _pad(branch, tables)
    if items := query.get("select_list"):
        own = {item["alias"]: item for item in items if item["alias"].startswith(_NUMBER)}
        items[:] = [item for item in items if item["alias"] not in own]
        items += [own.get(_NUMBER + name, _NULL | {"alias": _NUMBER + name}) for name in tables]
