"""Defines the job: all that grounding needs besides the rules, whichever grounder does it."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

from ....schemas.settings.solve import SolveOptions
from ..core.memory import Memory
from ..core.observer import Observer
from ..core.table_facts import Facts

if TYPE_CHECKING:
    from ..analysis.columns import Feed


class Job(NamedTuple):
    """The tables, the options and the limits under which one program is ground."""

    options: SolveOptions
    offered: "Sequence[Feed] | None"
    """All that the tables offer, whether the rules mention it or not. None if there is no table."""
    facts: list[Facts]
    grounder: Literal["auto", "columns", "clingo"]
    """Which is tried first."""
    observer: Observer
    memory: Memory
    progress: Callable[[str], None]
    """Like the observer's, but it also raises at the time limit."""
    warn: Callable[[str], None]
    watches_blanks: bool = False
    """Whether the atoms of which a filling consists are wanted in the ground program."""
    has_negative_weights: bool = False
    """Whether a bound sums a column with a negative cell, of a table that no rule need see."""
