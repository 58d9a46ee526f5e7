"""A job holds all that grounding needs besides the rules, for the join engine and clingo alike."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Literal, NamedTuple

import pyarrow as pa

from ....schemas.settings.solve import SolveOptions
from ..core.memory import Memory
from ..core.names import Signature
from ..core.observer import Observer
from ..language.source import Source

if TYPE_CHECKING:
    from ..core.table_facts import Facts


class Job(NamedTuple):
    """The tables, the options and the limits under which one program is ground."""

    options: SolveOptions
    tables: Mapping[str, pa.Table]
    facts: "list[Facts]"
    offered: list[Signature]
    """All the predicates that the tables could feed."""
    grounder: Literal["auto", "columns", "clingo"]
    """Which is tried first."""
    observer: Observer
    memory: Memory
    progress: Callable[[str], None]
    """Like the observer's, but it also raises at the time limit."""
    warn: Callable[[str], None]

    def tick(self, blame: Callable[[], tuple[Source, int] | str]) -> Callable[[float], None]:
        """Returns what to call while clingo grounds. Out of memory, it names what `blame` finds."""

        def tick(seconds: float) -> None:
            self.progress(f"grounding, {seconds:.0f} s")
            if self.memory.left() < 0:
                raise self.memory.refusal(blame(), "probably needs more")

        return tick
