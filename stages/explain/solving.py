"""Finds the world views of a slice's text with kenflow's own search."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

from ...schemas.settings.solve import SolveSettings
from ..base.context import Reporter, StageContext
from ..builtin.solve import find_answer
from ..engine.solving.engines import Limits

View = dict[str, str]
"""The status of each atom that is not false, by its name."""


class _ProgressOnly:
    def __init__(self, reporter: Reporter) -> None:
        self._reporter = reporter

    def progress(self, message: str) -> None:
        self._reporter.progress("finding the world views of the rules that matter")

    def warn(self, message: str) -> None:
        """The run has given its warnings, in the user's own terms."""


def slice_views(
    lines: Iterable[str],
    semantics: str,
    most: int,
    reporter: Reporter,
    seconds: float | None = None,
) -> list[View]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "slice.lp"
        path.write_text("\n".join([*lines, "#show a/1."]))
        settings = SolveSettings(
            uses="solve",
            program=[path],
            semantics=semantics,
            world_views=most,
            engine="search",
            time_limit=seconds,
        )
        context = StageContext("", "explain", "cpu", _ProgressOnly(reporter), lambda _plan: None)
        answer = find_answer(settings, {}, context, Limits())
    return [
        {atom: status for status, atoms in view.items() for atom in atoms}
        for view in answer.named_views()
    ]
