"""Defines the job: all that grounding needs besides the rules, whichever grounder does it."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Literal, NamedTuple

from ....schemas.settings.solve import SolveOptions
from ..core.memory import Memory
from ..core.observer import Observer
from ..core.table_facts import Facts

if TYPE_CHECKING:
    from ..analysis.analysis import Analysis


class Job(NamedTuple):
    """The tables, the options and the limits under which one program is ground."""

    options: SolveOptions
    analysis: "Analysis | None"
    """Of the whole program against its tables. None if there is no table."""
    facts: list[Facts]
    grounder: Literal["auto", "columns", "clingo"]
    """Which is tried first."""
    observer: Observer
    memory: Memory
    progress: Callable[[str], None]
    """Like the observer's, but it also raises at the time limit."""
    warn: Callable[[str], None]
