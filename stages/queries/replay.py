"""Compiles a stored solve's queries again, with no shortcut, for `explain` and `verify`.

They then get what looks like a stored solve of plain rules.
"""

import contextlib
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ...schemas.settings.solve import SolveOptions
from ...schemas.traces.record import Record
from ...schemas.traces.solver import DomainRow
from ..engine.analysis.facts import check_tables
from ..engine.core.observer import Listener
from ..engine.language.source import Source
from ..engine.over_tables import analyse
from ..store.solves import Row, StoredSolve
from ..store.stored_files import StoredFile
from .program import Program, compile_program
from .wording import Wording


@dataclass
class _Quiet(Listener):
    """Keeps only the domains. The run has given its warnings."""

    folder: Path = Path()
    domains: tuple[Row, ...] = ()

    @property
    def scratch(self) -> Path:
        return self.folder

    def trace(self, row: Record, round_: int | None = None) -> None:
        if isinstance(row, DomainRow):
            self.domains += (row.model_dump(),)


class Replay(NamedTuple):
    """A program, and the same as a solve with the run's own results. `folder` is for drafts."""

    program: Program
    solve: StoredSolve
    folder: Path

    def reworded(self, text: str) -> str:
        """Puts what is said of made-up rules in the words of the queries."""
        wording = Wording(self.program.data.observer, self.program.sources)
        wording.learn(self.program)
        return wording.reworded(text)

    def domains(self) -> list[Row]:
        """Returns the rows that a run of these rules would have left in the `domains` trace."""
        program, observer = self.program, _Quiet(lambda _: None, lambda _: None)
        if program.tables:
            check_tables(analyse(program.sources, program.tables, program.options), observer)
        return list(observer.domains)


@contextlib.contextmanager
def replayed(
    solve: StoredSolve,
    sources: Sequence[Source],
    progress: Callable[[str], None],
    for_one_row: bool = False,
) -> Iterator[Replay]:
    """`sources` are the solve's own, and perhaps more."""
    # A listener has no kernel chain.
    changes = {"engine": "search", "time_limit": None, "bounds": {}, "decisive_blanks": False}
    settings = solve.settings.model_copy(update=changes)
    with tempfile.TemporaryDirectory(prefix="kenflow-") as name:
        folder = Path(name)
        observer = _Quiet(lambda _: None, progress, solve.stage, folder=folder)
        given = sources, solve.any_tables(), settings, observer, settings.parameter_values
        program = compile_program(*given, shortcuts=False, for_one_row=for_one_row)
        options = {name: getattr(program.options, name) for name in SolveOptions.model_fields}
        inputs = {
            name: StoredFile.holding(name, table, folder / f"input-{number}.parquet")
            for number, (name, table) in enumerate(program.tables.items())
        }
        plain = solve._replace(
            settings=settings.model_copy(update=options), inputs=inputs, compiled=program.sources
        )
        yield Replay(program, plain, folder)
