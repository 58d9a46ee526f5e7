"""Defines what `kenflow.solve` and `kenflow.run` return: mappings from names to Arrow tables."""

import functools
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, SupportsIndex

import pyarrow as pa
import pyarrow.parquet as pq

from ...schemas.errors import suggest
from ...schemas.traces.plain_sql import PlainSqlRow
from ...stages.engine.answers.answer import Answer
from ...stages.tables.encoding import is_result
from ...stages.tables.stored import AnyTable, StoredTable
from ..terminal import count

if TYPE_CHECKING:
    from ...stages.queries.query_answer import QueryAnswer

_MOST_TABLES = 20


class _Unread:
    """Holds a large table's file open, so that it can be read even after its store has gone."""

    def __init__(self, table: StoredTable, world_views: int | None) -> None:
        self.contents = _contents(table, world_views)
        self._file = pq.ParquetFile(table.path, metadata=table.metadata)
        self._description = table.schema.metadata

    def read(self) -> pa.Table:
        return self._file.read().replace_schema_metadata(self._description)

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        """A copy for another process is the table itself."""
        return self.read().__reduce_ex__(protocol)


class Results(Mapping[str, pa.Table]):
    """A run's Arrow tables, by name. A large one is read when it is first asked for."""

    def __init__(
        self,
        run_id: str,
        tables: Mapping[str, AnyTable],
        plain_sql: Mapping[str, PlainSqlRow],
        world_views: Mapping[str, int | None],
    ) -> None:
        """`world_views` has the number of them for each table that a solve made."""
        self.run_id, self._views = run_id, world_views
        self.plain_sql = dict(plain_sql)
        """For each view, the rows that plain SQL would have `missed`, and those `not_known`."""
        self._tables = {
            name: _Unread(table, world_views.get(name)) if isinstance(table, StoredTable) else table
            for name, table in tables.items()
        }

    def __getitem__(self, name: str) -> pa.Table:
        if name not in self._tables:
            raise KeyError(f"There is no table `{name}`. {suggest(str(name), self, 'tables')}")
        if isinstance(table := self._tables[name], _Unread):
            table = table.read()
        self._tables[name] = table = _noting_statuses(name, table)
        return table

    def __contains__(self, name: object) -> bool:
        return name in self._tables

    def __iter__(self) -> Iterator[str]:
        return iter(self._tables)

    def __len__(self) -> int:
        return len(self._tables)

    def __repr__(self) -> str:
        lines = []
        for name in list(self)[:_MOST_TABLES]:
            lines.append(f"  {name}: {_contents(self._tables[name], self._views.get(name))}")
            lines += [f"    {self.plain_sql[name].sentence}"] if name in self.plain_sql else []
        if len(self) > _MOST_TABLES:
            lines.append(f"  ... and {count(len(self) - _MOST_TABLES, 'more table')}")
        return "\n".join([self._heading(), *lines])

    def _heading(self) -> str:
        return f"Results of run {self.run_id}"


class Solution(Results):
    """A table for each view or shown predicate: its columns, `status` and `world_view`."""

    def __init__(
        self,
        run_id: str,
        tables: Mapping[str, AnyTable],
        plain_sql: Mapping[str, PlainSqlRow],
        answer: "Answer | QueryAnswer",
    ) -> None:
        super().__init__(run_id, tables, plain_sql, dict.fromkeys(tables, len(answer.world_views)))
        self._answer = answer
        self.status: Literal["sat", "unsat"] = "sat" if answer.world_views else "unsat"
        self.more: bool | None = answer.more
        """Whether there are other world views; None if that was not found out."""

    @functools.cached_property
    def world_views(self) -> list[dict[str, list[str]]]:
        """Each with its `known` and its `possible` atoms, as clingo spells them."""
        return self._answer.named_views()

    def _heading(self) -> str:
        views = count(len(self._answer.world_views), "world view")
        if (
            not isinstance(self._answer, Answer)
            and len(self._answer.world_views) == 1
            and self.more is False
        ):
            return f"Solution of run {self.run_id}"  # Queries never have another.
        others = {True: ", and there are more", None: ", and there may be more", False: ""}
        return f"Solution of run {self.run_id}: {views}{others[self.more]}"


def _noting_statuses(name: str, table: pa.Table) -> pa.Table:
    """Lets a later solve see that a result has lost its `status`, and none of its rows."""
    from ...stages.tables.doubts import Doubts  # Arrow's compute functions import slowly

    doubts = Doubts(name, table)
    if doubts.description.rows_with_status or not doubts.other_statuses:
        return table
    return replace(doubts.description, rows_with_status=len(table)).attach(table)


def _contents(table: AnyTable | _Unread, world_views: int | None) -> str:
    if isinstance(table, _Unread):
        return table.contents
    if not is_result(table) or not len(table):
        return count(len(table), "row")
    from ..report.samples import counts_by_view, counts_text

    return counts_text(counts_by_view(table, world_views or 1))
