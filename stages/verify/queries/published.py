"""Holds what a verification needs of a solve with queries: its plain rules, and its views' rows."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from ....schemas.errors import AuditError
from ...engine.language.sql.relations import Measured, View
from ...engine.language.sql.walking import walk
from ...queries.null_tests import settle_null_tests
from ...queries.replay import Replay
from ...queries.spelling import arguments_as_row
from ...store.stored_files import StoredFile
from ...tables.cells import pc
from ..claims import Row
from ..limits import CannotCheckError, Effort
from .encoded_results import encoded
from .outcomes import run_on_fillings

_ROWS_FOR_A_FACT = 5
"""DuckDB is given so many times more rows than clingo is given facts."""


class Findings(NamedTuple):
    faults: list[str]
    proved: list[str]
    not_proved: list[str]


class Published:
    """The tables that the views of a stored solve published."""

    def __init__(self, replay: Replay) -> None:
        self._replay, self._program = replay, replay.program
        self._views = {view.signature.name: view for view in replay.program.views if view.signature}
        self.reworded = replay.reworded
        self.names = [view.name for view in replay.program.views]
        for view in replay.program.views:
            file = replay.solve.results.get(view.name)
            if file is None or len(file.headers()) != len(view.fields) + 2:
                raise AuditError(f"the run has no table with the columns of the view `{view.name}`")

    def as_atoms(self, results: Mapping[str, StoredFile]) -> dict[str, StoredFile]:
        """Returns the results, with each view's table replaced by that of its predicate."""
        others = {name: file for name, file in results.items() if name not in self.names}
        return others | {
            name: encoded(view, results[view.name], self._replay.folder)
            for name, view in self._views.items()
        }

    def row_text(self, row: Row) -> str:
        view = self._views.get(row.table)
        return arguments_as_row(view, row.cells) if view else str(row)

    def on_fillings(self, effort: Effort, seed: int, progress: Callable[[str], None]) -> Findings:
        """Has DuckDB run each view on some fillings."""
        program, solve, found = self._program, self._replay.solve, Findings([], [], [])
        counts, slots = dict[str, int](), {view.name: view.slots for view in program.views}
        for view in settle_null_tests(program.plans, program.data):
            if view.name not in self.names or not solve.world_views:
                continue
            try:
                if solve.settings.evidence:
                    raise CannotCheckError("`evidence` may rule fillings out")
                if sum(map(len, program.data.given.values())) > effort.facts * _ROWS_FOR_A_FACT:
                    raise CannotCheckError("the tables are too large; --all goes on")
                rows = solve.results[view.name].read()
                rows = rows.filter((pc.field("world_view") == 1) & (pc.field("status") != "no"))
                untold = [slot.may_be_untold for slot in slots[view.name]]
                counts[view.name], faults = run_on_fillings(
                    view, program.data, rows, untold, seed, progress
                )
                found.faults.extend(faults)
            except CannotCheckError as reason:
                found.not_proved.append(f"`{view.name}` in DuckDB: {reason}")
        for count in sorted(set(counts.values())):
            names = _listed(name for name in counts if counts[name] == count)
            where = f"on each of {count} fillings" if count > 1 else "where nothing is unknown"
            found.proved.append(f"DuckDB agrees with {names} {where}")
        if bounded := [view.name for view in program.plans if _has_extremes(view)]:
            found.not_proved.append(
                f"that `lowest` and `highest` in {_listed(bounded)} are exact: clingo is given "
                "them as kenflow finds them again"
            )
        return found


def _has_extremes(view: View) -> bool:
    measured = (node for node in walk(view.relation) if isinstance(node, Measured))
    return any(own.function in ("lowest", "highest") for node in measured for own in node.measures)


def _listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)
