"""Defines what `kenflow.solve` and `kenflow.run` return: mappings from names to Arrow tables."""

import functools
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Literal

import pyarrow as pa

from ...schemas.errors import suggest
from ...stages.store.encoding import is_result
from ..terminal import count, status_counts

if TYPE_CHECKING:
    from ...stages.engine.answers.answer import Answer

_MOST_TABLES = 20


class Results(Mapping[str, pa.Table]):
    """A run's Arrow tables, by name."""

    def __init__(self, run_id: str, tables: Mapping[str, pa.Table]) -> None:
        self.run_id = run_id
        self._tables = tables

    def __getitem__(self, name: str) -> pa.Table:
        if name not in self._tables:
            raise KeyError(f"There is no table `{name}`. {suggest(str(name), self, 'tables')}")
        return self._tables[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._tables)

    def __len__(self) -> int:
        return len(self._tables)

    def __repr__(self) -> str:
        lines = [f"  {name}: {_contents(self[name])}" for name in list(self)[:_MOST_TABLES]]
        if len(self) > _MOST_TABLES:
            lines.append(f"  ... and {count(len(self) - _MOST_TABLES, 'more table')}")
        return "\n".join([self._heading(), *lines])

    def _heading(self) -> str:
        return f"Results of run {self.run_id}"


class Solution(Results):
    """A table for each shown predicate: its arguments, `status` and `world_view`."""

    def __init__(self, run_id: str, tables: Mapping[str, pa.Table], answer: "Answer") -> None:
        super().__init__(run_id, tables)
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
        others = {True: ", and there are more", None: ", and there may be more", False: ""}
        return f"Solution of run {self.run_id}: {views}{others[self.more]}"


def _contents(table: pa.Table) -> str:
    if not is_result(table) or not len(table):
        return count(len(table), "row")
    return ", ".join(f"{rows:,} {status}" for status, rows in status_counts(table).items() if rows)
