"""Gives the reasons for the results of a program that has only rules."""

import pyarrow as pa

from ..engine.answers.answer import Answer
from ..engine.core.observer import Observer
from ..engine.solving.views import Deadline
from ..explain.sentences.columns import Explainer
from ..upstream.along import Whole
from .origins import Over, origins_in_rules, over_of


class RuleReasons:
    """Explains the rows of each shown predicate."""

    def __init__(
        self, whole: Whole, answer: Answer, observer: Observer, deadline: Deadline
    ) -> None:
        self._whole = whole
        self._signatures = {name: signature for signature, name in answer.table_names.items()}
        self._explainer = Explainer(*whole, observer, deadline)

    def over(self, name: str) -> Over | None:
        """Returns the table that a result is about."""
        sources, tables, _ = self._whole
        return over_of(origins_in_rules(self._signatures[name], sources, tables), tables)

    def columns(self, name: str, rows: pa.Table) -> tuple[pa.ChunkedArray, pa.ChunkedArray]:
        """Returns `why` and `ask` for the rows of a result."""
        return self._explainer.columns(self._signatures[name], rows)
