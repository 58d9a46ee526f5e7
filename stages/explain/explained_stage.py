"""Explains an atom in each world view of one stage, and checks it against the stored result."""

import itertools
from collections.abc import Callable
from typing import Any

from ...schemas.errors import InputError
from ..base.context import Reporter
from ..engine.analysis.surveys import seen_by
from ..engine.analysis.typed_rules import typed_sources
from ..engine.analysis.written_forms import needs_typing
from ..engine.core.names import HIDDEN, Signature
from ..engine.language.constants import Constants
from ..engine.language.source import Source
from ..engine.language.tree import SHOWN
from ..engine.language.values import UNTOLD, Atom, Value, signature_of, spell
from ..store.solves import StoredSolve
from .asked_atoms import Question, as_call, meant_by
from .beliefs import Beliefs
from .conflict import conflict
from .demand import Demand
from .errors import CannotExplainError
from .lowering import lowered_rules
from .reasons import Reasons
from .recorded import Recorded, look_alikes
from .rows import table_predicates
from .rule_index import RuleIndex
from .wording import label
from .world_view import DISAGREEMENT, beliefs_about

MOST_WORLD_VIEWS = 4

Explanation = dict[str, Any]
"""As it appears in JSON."""


def _as_stored(goal: Atom) -> Atom:
    return goal[0].asked if isinstance(goal[0], Question) else goal


def _typed_sources(solve: StoredSolve) -> list[Source]:
    """The tables are looked at only if the meaning of the rules depends on them."""
    sources, constants = solve.sources(), solve.settings.constants
    empty = {name: file.schema().empty_table() for name, file in solve.inputs.items()}
    if solve.saw_decimals_as_text or not needs_typing(sources, empty, constants.values()):
        return sources
    return typed_sources(sources, seen_by(sources, solve.any_tables()), constants)


class ExplainedStage:
    """One stored `solve` stage, with its rules and tables ready to be asked about."""

    def __init__(self, solve: StoredSolve, reporter: Reporter) -> None:
        self.solve = solve
        sources = _typed_sources(solve)
        tables = table_predicates(solve, sources)
        self._constants = Constants(sources, solve.settings.constants, bool(tables))
        index = RuleIndex(lowered_rules(sources, self._constants.values), tables)
        self.demand = Demand(index, tables, solve.semantics(), reporter.progress)
        self._recorded = Recorded(solve, self.demand)

    def signatures(self) -> list[Signature]:
        """Returns the predicates that a user can ask about."""
        return [signature for signature in self.demand.index.level if HIDDEN not in signature.name]

    def nearness(self, value: Value) -> int:
        """Returns 3 if the stage can derive it, 2 if it reads it, 1 if a table has it, or 0."""
        index, signature = self.demand.index, isinstance(value, tuple) and signature_of(value)
        if signature in index.definitions or any(self.demand.rules_for((SHOWN, as_call(value)))):
            return 3
        return 2 if signature in index.uses else int(signature in index.level)

    def world_views(self) -> int:
        solve = self.solve
        if solve.error and "has no world view" in solve.error:
            return 0
        if solve.error:
            raise InputError(
                f"`{solve.stage}` failed in run {solve.run_id}, with no answer:\n{solve.error}"
            )
        if solve.world_views is None:
            raise CannotExplainError("the run did not record how many world views it found")
        return solve.world_views

    def explain(self, wanted: Value | None, world_view: int | None) -> list[Explanation]:
        return self.explain_goal(None if wanted is None else lambda: self._goal(wanted), world_view)

    def explain_goal(
        self, find_goal: Callable[[], tuple[Atom, list[str]]] | None, world_view: int | None
    ) -> list[Explanation]:
        """`find_goal` gives the atom and some notes. It is not called if there is no world view."""
        count, stage = self.world_views(), self.solve.stage
        if find_goal is None or not count:
            if (members := conflict(self.demand)) is None:
                raise CannotExplainError(DISAGREEMENT)
            found = {"stage": stage, "world_view": None, "atom": None, "status": "unsat"}
            return [found | {"notes": [], "reasons": members}]
        if world_view and world_view > count:
            raise InputError(f"--world-view {world_view}: `{stage}` stored {count:,}.")
        goal, notes = find_goal()
        numbers = [world_view] if world_view else range(1, min(count, MOST_WORLD_VIEWS) + 1)
        found = [self._in_world_view(goal, number, notes) for number in numbers]
        if not world_view and count > MOST_WORLD_VIEWS:
            found[-1]["notes"].append(f"There are {count:,} world views. See --world-view.")
        return found

    def _goal(self, wanted: Value) -> tuple[Atom, list[str]]:
        if not isinstance(wanted, tuple):
            return (SHOWN, wanted), []
        if not self._recorded.is_shown(signature_of(wanted)):
            for predicate, value in itertools.product(self.demand.tables.values(), wanted[1:]):
                predicate.represent(value)
        # As in the rules, `#const` gives way, and in xlog a bare symbol may be a string.
        spellings = [wanted, (wanted[0], *map(self._constants.resolved, wanted[1:]))]
        bare = [value[0] for value in wanted[1:] if isinstance(value, tuple)]
        if not any(source.mentions(name) for source in self.solve.sources() for name in bare):
            spellings += look_alikes(wanted)
        goals = [*spellings, *((SHOWN, spelling) for spelling in spellings)]
        meant = (meant_by(goal, self.demand) for goal in dict.fromkeys(goals))
        if (goal := next(filter(None, meant), None)) is None:
            goal = wanted if signature_of(wanted) in self.demand.index.level else (SHOWN, wanted)
            goal = next(filter(self._is_in_a_table, spellings), goal)
            goal = (goal[0], *(None if value == UNTOLD else value for value in goal[1:]))
        is_same = label(goal) == spell(wanted)
        return goal, [] if is_same else [f"{spell(wanted)} is read as {label(goal)}."]

    def _is_in_a_table(self, atom: Atom) -> bool:
        """Whether all its arguments are the key of some row."""
        keyed = (fed.signature for fed in self.demand.tables.values() if not fed.is_cell)
        return any(
            self.demand.is_derivable((name, *atom[1:]))
            for name, arity in keyed
            if arity == len(atom) - 1
        )

    def _reasons(self, beliefs: Beliefs) -> Reasons:
        return Reasons(beliefs)

    def _stored_status(self, goal: Atom, number: int) -> str | None:
        return self._recorded.status(_as_stored(goal), number)

    def _in_world_view(self, goal: Atom, number: int, notes: list[str]) -> Explanation:
        beliefs, more = beliefs_about(goal, self.demand, self._recorded, number)
        if not beliefs.can(beliefs.everywhere):
            raise CannotExplainError(DISAGREEMENT)
        reasons = self._reasons(beliefs)
        status = reasons.status(goal)
        if (stored := self._stored_status(goal, number)) not in (None, status):
            raise CannotExplainError(
                f"it is stored as {stored} but found {status}, so {DISAGREEMENT}"
            )
        return {
            "stage": self.solve.stage,
            "world_view": number,
            "atom": label(goal),
            "status": status,
            "notes": notes + more,
            "reasons": reasons.about(goal),
        }
