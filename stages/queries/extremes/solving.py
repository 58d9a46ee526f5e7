"""Runs the solves that `lowest` and `highest` need, before the program's own."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from ....schemas.errors import InputError
from ....schemas.settings.solve import SolveOptions
from ...engine.answers.answer import Answer
from ...engine.answers.bounds.extremes import MOST_LANES
from ...engine.core.memory import Memory
from ...engine.core.names import Signature
from ...engine.core.observer import Observer
from ...engine.general import Interrupted, TimeLimitError, out_of_time
from ...engine.language.source import Source
from ...engine.language.sql.relations import Measure, Relation
from ...engine.solve import solve
from ...engine.solving.views import Deadline
from ...tables.stored import AnyTable
from .outcomes import Outcomes


class Lowered(NamedTuple):
    """A program that shows the distinct rows of some relations, each as one of the `signatures`."""

    sources: Sequence[Source]
    tables: Mapping[str, AnyTable]
    options: SolveOptions
    signatures: Sequence[Signature]
    faults: Mapping[Signature, str]
    """As in a `Program`."""


class Solver:
    """All its solves share one time limit. If it `only_checks`, it finds errors and no rows."""

    def __init__(
        self,
        lower: Callable[[Sequence[Relation]], Lowered],
        options: SolveOptions,
        observer: Observer,
        only_checks: bool,
    ) -> None:
        self._only_checks = only_checks
        self._lower, self._options, self._observer = lower, options, observer
        self._deadline = Deadline.after(options.time_limit)

    def _watch(self, message: str = "finding `lowest` and `highest`") -> None:
        if (left := self._deadline.seconds_left()) is not None and left <= 0:
            raise out_of_time(self._options)
        self._observer.progress(message)

    def __call__(self, relations: Sequence[Relation], key_count: int, measure: Measure) -> Outcomes:
        sources, tables, options, signatures, faults = self._lower(relations)
        self._watch()
        options = options.for_weighing(key_count, self._deadline.seconds_left())
        shown, memory = dict(zip(relations, signatures, strict=True)), Memory(options.memory_limit)
        if self._only_checks:
            from ...engine.checking import check_rules

            check_rules(sources, tables, options, self._observer)
            return Outcomes(Answer.of_rows(None), shown, key_count, 0, memory, self._watch)
        try:
            answer = solve(sources, tables, options, self._observer)
        except TimeLimitError:
            raise out_of_time(self._options) from None
        except Interrupted:
            raise Interrupted from None  # What was found so far is no part of the answer.
        if len(answer.world_views) != 1:
            raise measure.place.error(
                f"`{measure.function}` needs the rules that it reads to have one world view, and "
                f"they have {'several' if answer.world_views else 'none'}.\n"
                "Use the stage's `bounds`, which are found for each world view."
            )
        for signature, message in faults.items():
            if len(answer.tables[answer.table_names[signature]]):
                raise InputError(message)
        most_lanes = 0 if options.engine == "search" else MOST_LANES
        return Outcomes(answer, shown, key_count, most_lanes, memory, self._watch)
