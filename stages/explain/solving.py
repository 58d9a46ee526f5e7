"""Finds the world views of a slice's text with kenflow's own search."""

from collections.abc import Iterable
from pathlib import Path

from ...schemas.settings.solve import SolveOptions
from ..base.context import Reporter
from ..engine.core.observer import Listener
from ..engine.language.source import Source
from ..engine.solve import solve

View = dict[str, str]
"""The status of each atom that is not false, by its name."""


def slice_views(
    lines: Iterable[str],
    semantics: str,
    most: int,
    reporter: Reporter,
    seconds: float | None = None,
) -> list[View]:
    source = Source.parse(Path("slice.lp"), "\n".join([*lines, "#show a/1."]).encode())
    options = SolveOptions(
        semantics=semantics, world_views=most, engine="search", time_limit=seconds
    )
    listener = Listener(
        on_warning=lambda _: None,  # the run has given its warnings, in the user's own terms
        on_progress=lambda _: reporter.progress("finding the world views of the rules that matter"),
    )
    return [
        {atom: status for status, atoms in view.items() for atom in atoms}
        for view in solve([source], {}, options, listener).named_views()
    ]
