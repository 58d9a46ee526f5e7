"""Stores a solve in this process, and explains its atoms."""

from pathlib import Path

from kenflow.schemas.settings.solve import SolveSettings
from kenflow.stages.explain.explanation import explain
from kenflow.stages.store.layout import file_digest, to_parquet
from kenflow.stages.store.solves import StoredSolve
from kenflow.stages.store.stored_files import StoredFile

from .solving import Listener, solve


def _kept(name, file, content):
    Path(file).write_bytes(content)
    return StoredFile(name, Path(file), file_digest(Path(file)), 1)


def stored(rules, tables=None, *, name="rules.lp", **settings):
    """The stored solve and its world views, in their order. Far quicker than a recorded run."""
    file = _kept(name, name, rules.encode())
    solution = solve([file.path], tables, **settings)
    facts = {table: table for table in tables or {}}
    chosen = SolveSettings(uses="solve", program=[file.path], facts=facts, **settings)
    inputs, results = (
        {n: _kept(n, f"{role}-{n}.parquet", to_parquet(table)) for n, table in some.items()}
        for role, some in (("input", tables or {}), ("result", solution.answer.tables))
    )
    domains = [row.model_dump() for row in solution.trace if type(row).__name__ == "DomainRow"]
    views = solution.answer.named_views()
    return StoredSolve(
        "run", "solve", chosen, [file], inputs, results, domains, len(views), False, None
    ), views


def unsolved(rules, tables, world_views):
    """A stored solve with no results, whose blank numbers are all ranges. No engine has seen it."""
    headers = [header for table in tables.values() for header in table.column_names[1:]]
    solved, _ = stored("".join(f"read :- {header}(_,_). " for header in headers), tables)
    return solved._replace(
        rules=[_kept("rules.lp", "rules.lp", rules.encode())],
        results={},
        domains=[row | {"domain": []} for row in solved.domains],
        world_views=world_views,
    )


def why(solved, atom=None, world_view=1):
    (explanation,) = explain([solved], atom, world_view, Listener())
    return explanation


def nodes(tree, kind=None):
    for node in tree["reasons"]:
        if kind in (None, node["kind"]):
            yield node
        yield from nodes(node, kind)


def texts(tree, kind=None):
    return [node["text"] for node in nodes(tree, kind)]
