"""Asks DuckDB's parse tree which tables a query reads, and whether it uses the clock or chance."""

from collections.abc import Iterator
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


def columns_in_use(node: Any) -> Iterator[str]:
    if isinstance(node, dict):
        if node.get("type") == "COLUMN_REF":
            yield node["column_names"][-1].lower()
        computed = [item for item in node.get("select_list", ()) if item["type"] != "COLUMN_REF"]
        node = [*computed, *(part for key, part in node.items() if key != "select_list")]
    for item in node if isinstance(node, list) else ():
        yield from columns_in_use(item)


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
