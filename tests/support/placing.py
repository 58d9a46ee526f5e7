"""Compares the two engines on programs that may be refused, or have any number of world views."""

from kenflow.schemas.errors import KenflowError
from kenflow.schemas.traces.solver import DomainRow, PlacementRow
from kenflow.stages.tables.stored import in_memory

from . import both_engines
from .deciding import decide


def on_disk(tables, group_rows=2):
    return {name: both_engines.on_disk(own, name, group_rows) for name, own in tables.items()}


def _seen(rules, tables, **settings):
    """World views are compared as a set, since each engine numbers them as it finds them."""
    try:
        found = decide(rules, tables, **settings)
    except KenflowError as error:
        return str(error), None
    results = {name: in_memory(table) for name, table in found.tables.items()}
    views = {}
    for name, table in results.items():
        for row in table.to_pylist():
            views.setdefault(row.pop("world_view"), []).append((name, *row.values()))
    seen = {
        "schemas": [(name, table.schema.remove_metadata()) for name, table in results.items()],
        "views": sorted(views.values(), key=repr),
        "count": len(found.answer.world_views),
        "warnings": sorted(found.warnings),
        "domains": [row for row in found.trace if isinstance(row, DomainRow)],
    }
    return seen, found


def agree(rules, tables, stored=False, **settings):
    """Returns what engine `auto` gave, or None if both refused alike."""
    expected, _ = _seen(rules, tables, engine="kernel", **settings)
    seen, found = _seen(rules, on_disk(tables) if stored else tables, **settings)
    assert seen == expected
    return found


def placed(found):
    """Returns the engines of each predicate, by its name."""
    engines = {}
    for row in (row for row in found.trace if isinstance(row, PlacementRow)):
        name = row.predicate.partition("/")[0]
        engines[name] = "both" if name in engines else row.engine
    return engines
