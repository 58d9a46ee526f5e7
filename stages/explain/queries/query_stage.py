"""Opens a stored solve that has queries, so that its rows and its atoms can be explained."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ....schemas.errors import KenflowError
from ...base.context import Reporter
from ...engine.core.names import OTHER, Signature
from ...engine.language.tree import Rule
from ...engine.language.values import Atom, spell
from ...queries.keyed_tables import PRIVATE
from ...queries.replay import Replay, replayed
from ...queries.table_columns import TableColumn
from ...store.solves import Row, StoredSolve
from ...upstream.views import unpublished
from ..beliefs import Beliefs
from ..errors import CannotExplainError
from ..explained_stage import ExplainedStage, Explanation
from ..reasons import Reasons
from .asked_rows import QUESTION, AskedRow
from .obstacles import QueryReasons
from .statements import UNNAMED, Statements, in_sql


@contextlib.contextmanager
def query_stage(
    solve: StoredSolve, asked: AskedRow | None, reporter: Reporter
) -> Iterator["QueryStage"]:
    # Only the views that the question or the rules read are then compiled.
    sources = [*map(unpublished, solve.sources()), *([asked.as_query()] if asked else [])]
    with replayed(solve, sources, reporter.progress, for_one_row=True) as replay:
        yield QueryStage(replay, asked, reporter)


class QueryStage(ExplainedStage):
    """A stage whose queries have been compiled again, with the question if it is about a view."""

    def __init__(self, replay: Replay, asked: AskedRow | None, reporter: Reporter) -> None:
        self._program, self._asked = replay.program, asked
        self._has_only_queries = all(source.sql for source in replay.program.sources)
        self._words = Statements(replay.program, bool(asked and asked.condition))
        for source in replay.program.sources:
            self._words.name_atoms([rule for rule in source.statements if isinstance(rule, Rule)])
        domains = list(map(self._with_real_cut_offs, self._domains(replay)))
        super().__init__(replay.solve._replace(domains=domains), reporter)
        self._words.name_columns(self.demand.tables)

    def _domains(self, replay: Replay) -> list[Row]:
        """One row may need far fewer values than the engine would refuse to list for them all."""
        try:
            return replay.domains()
        except KenflowError as refusal:
            if not self._has_only_queries:
                reason = replay.reworded(str(refusal).splitlines()[0].rstrip("."))
                raise CannotExplainError(f"without the run's shortcuts, {reason}") from None
        columns = {name: own for name, (_, own) in self._words.feeds.items() if own and own.domain}
        return [_as_declared(name, column) for name, column in columns.items()]

    def _with_real_cut_offs(self, domain: Row) -> Row:
        """A number that stands for a class of them would mean nothing in a query's terms."""
        columns = {str(name): column for name, (_, column) in self._words.feeds.items()}
        column, meanings = columns.get(domain["predicate"]), domain["stands_for"] or ()
        has_classes = column and column.domain == "range" and any(".." in own for own in meanings)
        return domain | {"domain": []} if has_classes else domain

    def signatures(self) -> list[Signature]:
        return [signature for signature in super().signatures() if PRIVATE not in signature.name]

    def _reasons(self, beliefs: Beliefs) -> Reasons:
        return QueryReasons(beliefs, self._words)

    def _stored_status(self, goal: Atom, number: int) -> str | None:
        if self._asked:
            return self._asked.stored_status(number)
        return super()._stored_status(goal, number)

    def explain_row(self, world_view: int | None) -> list[Explanation]:
        assert self._asked
        (question,) = (view for view in self._program.views if view.name == QUESTION.stem)
        (name, *arguments), notes = self._asked.goal(question)
        goal = (self._words.worded(name), *arguments)
        self._words.asked[goal] = str(self._asked)
        self.demand.is_derivable(goal)
        # A join key may hold any of the other table's. Only rules could still ask about more.
        if self._has_only_queries:
            for predicate in self.demand.tables.values():
                predicate.merge_untried()
        return self.explain_goal(lambda: (goal, notes), world_view)

    def explain_goal(
        self, find_goal: Callable[[], tuple[Atom, list[str]]] | None, world_view: int | None
    ) -> list[Explanation]:
        return self._in_own_names(super().explain_goal(find_goal, world_view))

    def _in_own_names(self, node: Any, above: str | None = None) -> Any:
        """Gives tables and functions the user's names, and leaves out a made-up key.

        A node's text gets its place, unless that is the place of the one `above` it.
        """
        if isinstance(node, list):
            return [self._in_own_names(member, above) for member in node]
        if not isinstance(node, Mapping):
            return OTHER if isinstance(node, str) and node.endswith(f'{UNNAMED}"') else node
        place = node.get("place", above)
        found = {name: self._in_own_names(value, place) for name, value in node.items()}
        found |= {name: in_sql(node[name]) for name in ("text", "condition") if name in node}
        if place != above:
            found["text"] += f" ({place})"
        tables = (own for own in self._program.data.values() if own.predicate == node.get("table"))
        if table := next(tables, None):
            found["table"] = table.name if self._words.is_given(table) else None
            if "key" in node:
                found["key"] = {n: v for n, v in node["key"].items() if n in table.column_names}
        return found


def _as_declared(signature: Signature, column: TableColumn) -> Row:
    """Returns a domain that does not depend on what the queries do with the column."""
    is_open, seen = column.domain == "open", column.seen
    listed = seen.declared if isinstance(seen.declared, list) else []
    values = [spell(own if isinstance(own, str) else seen.value_of(own)) for own in listed]
    found = {"domain": [OTHER] if is_open else values, "stands_for": [], "learns_texts": is_open}
    return {"predicate": str(signature), **found}
