"""Says which views read a result's status, and gives the views of an earlier stage other names."""

import dataclasses
from collections.abc import Collection, Iterator, Mapping

from sqlglot import exp
from sqlglot.optimizer.scope import Scope, traverse_scope

from ..engine.language.source import Source
from ..engine.language.sql.script import Definition, table_name, with_parameters


def reads_column(view: Definition, table: str, columns: Collection[str]) -> bool:
    """Says whether a view names one of these columns of a table."""
    wanted = {name.lower() for name in columns}
    for scope in traverse_scope(view.query) if wanted else ():
        joins = scope.expression.args.get("joins") or ()
        named = [("", name.name) for join in joins for name in join.args.get("using") or ()]
        named += [(column.table, column.name) for column in scope.find_all(exp.Column)]
        for alias in (alias.lower() for alias, name in named if name.lower() in wanted):
            if table.lower() in _tables_behind(scope, alias):
                return True
    return False


def _tables_behind(scope: Scope, alias: str) -> Iterator[str]:
    """Yields the tables whose columns a query sees under an alias, or under any if it is empty."""
    sources = {name.lower(): own for name, (_, own) in scope.selected_sources.items()}
    if alias and alias not in sources and scope.parent:
        yield from _tables_behind(scope.parent, alias)
    for source in (own for name, own in sources.items() if alias in ("", name)):
        if isinstance(source, exp.Table):
            yield table_name(source).lower()
        elif isinstance(source, Scope):
            yield from _starred_tables(source)


def _starred_tables(scope: Scope) -> Iterator[str]:
    for branch in scope.set_operation_scopes:
        yield from _starred_tables(branch)
    if isinstance(scope.expression, exp.Select) and scope.expression.is_star:
        yield from _tables_behind(scope, "")


def with_values(source: Source, parameters: Mapping[str, object]) -> Source:
    """Returns a copy whose `${parameters}` are these values, whatever those of the solve are."""
    views = source.sql.definitions if source.sql else ()
    return with_views(
        source, [v._replace(query=with_parameters(v.query, parameters)) for v in views]
    )


def with_views(source: Source, views: Collection[Definition]) -> Source:
    script = source.sql and dataclasses.replace(source.sql, definitions=tuple(views))
    return dataclasses.replace(source, sql=script)


def unpublished(source: Source) -> Source:
    views = source.sql.definitions if source.sql else ()
    return with_views(source, [view._replace(is_published=False) for view in views])
