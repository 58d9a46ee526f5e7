"""Asks DuckDB's parse tree which tables a query reads, and whether it uses the clock or chance."""

from collections.abc import Iterator, Mapping
from typing import Any

# Written without brackets, these parse as columns.
_CLOCK_WORDS = {"current_date", "current_time", "current_timestamp", "localtime", "localtimestamp"}
UNSTEADY_FUNCTIONS = _CLOCK_WORDS | {
    "ago",
    "current_connection_id",
    "current_localtime",
    "current_localtimestamp",
    "current_query_id",
    "current_transaction_id",
    "gen_random_uuid",
    "get_current_time",
    "get_current_timestamp",
    "now",
    "pg_conf_load_time",
    "pg_postmaster_start_time",
    "random",
    "today",
    "transaction_timestamp",
    "txid_current",
    "uuid",
    "uuidv4",
    "uuidv7",
    # These two run SQL that is only a string here.
    "json_execute_serialized_sql",
    "query",
}


def base_tables(node: Any, local: frozenset[str] = frozenset()) -> Iterator[str]:
    if isinstance(node, list):
        for item in node:
            yield from base_tables(item, local)
    elif isinstance(node, dict):
        if node.get("type") == "RECURSIVE_CTE_NODE":
            local |= {node["cte_name"].lower()}
        # A WITH clause sees only those before it, so `with t as (from t)` reads a real table.
        for clause in node.get("cte_map", {}).get("map", []):
            yield from base_tables(clause["value"], local)
            local |= {clause["key"].lower()}
        if node.get("type") == "BASE_TABLE":
            name = ".".join(filter(None, [node.get("schema_name"), node["table_name"]]))
            if name.lower() not in local:
                yield name
        yield from base_tables([node[key] for key in node if key != "cte_map"], local)


def unsteady_parts(node: Any) -> Iterator[str]:
    if isinstance(node, dict):
        function = str(node.get("function_name")).lower()
        # With one argument, `age` measures from today. As in `born.age()`, that may be none.
        if function in UNSTEADY_FUNCTIONS or (
            function == "age" and len(node.get("arguments", node.get("children", ()))) < 2
        ):
            yield f"{function}()"
        if node.get("type") == "COLUMN_REF" and node["column_names"][-1].lower() in _CLOCK_WORDS:
            yield node["column_names"][-1].lower()
        if node.get("sample") and not node["sample"].get("repeatable"):
            yield "a sample with no seed"
        node = list(node.values())
    for item in node if isinstance(node, list) else ():
        yield from unsteady_parts(item)


def _nodes(node: Any) -> Iterator[dict[str, Any]]:
    if isinstance(node, dict):
        yield node
        node = list(node.values())
    for item in node if isinstance(node, list) else ():
        yield from _nodes(item)


def looks_at_one_row(tree: Any) -> bool:
    """Says whether a SELECT of values from one table has no window and no subquery."""
    return not any(node.get("class") in ("WINDOW", "SUBQUERY") for node in _nodes(tree))


def columns_named(tree: Any) -> set[str] | None:
    """Returns each name that may be a column's, in lower case. None if it reads unnamed ones."""
    nodes = list(_nodes(tree))
    if any(
        n.get("class") in ("STAR", "POSITIONAL_REFERENCE") or n.get("type") == "JOIN" for n in nodes
    ):
        return None
    return {name.lower() for node in nodes for name in node.get("column_names", ())}


def with_clauses(query: Mapping[str, Any], outer: Mapping[str, Any]) -> Mapping[str, Any]:
    """Returns the WITH clauses that a query sees, each with those that it sees itself."""
    for clause in query.get("cte_map", {}).get("map", []):
        outer = {**outer, clause["key"].lower(): (clause["value"], outer)}
    return outer


def branches_of(query: Mapping[str, Any]) -> list[Any]:
    """Returns the queries that a set operation or a recursion combines."""
    return query.get("children") or [query[side] for side in ("left", "right") if query.get(side)]


def merges_rows(query: Mapping[str, Any]) -> bool:
    """Says whether it groups its rows, drops equal ones, or compares them with another query's."""
    if any(modifier["type"] == "DISTINCT_MODIFIER" for modifier in query["modifiers"]):
        return True
    if query["type"] != "SELECT_NODE":
        return not (query.get("setop_all") and query["setop_type"].startswith("UNION"))
    is_grouped = query["group_expressions"] or query["group_sets"] or query["having"]
    return bool(is_grouped) or query["aggregate_handling"] != "STANDARD_HANDLING"


def optional_sides(join: Mapping[str, Any]) -> tuple[bool, bool]:
    """Says of the left side and of the right whether a row of the join can lack it."""
    kind = "FULL" if join["ref_type"] == "POSITIONAL" else join["join_type"]
    return kind in ("RIGHT", "FULL", "OUTER"), kind in ("LEFT", "FULL", "OUTER")


def has_a_window(node: Any) -> bool:
    return any(inner.get("class") == "WINDOW" for inner in _nodes(node))


def may_repeat_rows(tree: Any) -> bool:
    return any(
        node.get("type") == "JOIN" or node.get("function_name") in ("unnest", "unlist")
        for node in _nodes(tree)
    )
