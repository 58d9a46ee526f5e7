"""Hands each reader its settings, and collects what it decides for the `load` trace."""

from collections.abc import Callable
from dataclasses import dataclass, field

from ...schemas.errors import InputError
from ...schemas.settings.tables import LayoutSettings
from ...schemas.traces.load import LoadRow


def setting(text: str) -> str:
    """Says where a setting goes, in a pipeline and on the command line."""
    return f"set {text} in the `load` stage or with --load"


def shown(cell: str) -> str:
    return f'"{cell}"' if len(cell) <= 60 else f'"{cell[:57]}..."'


@dataclass(frozen=True)
class Intake:
    """The reading of one source: its settings, where warnings go, and the decisions so far."""

    source: str
    settings: LayoutSettings
    warn: Callable[[str], None]
    wanted: Callable[[str], bool] | None = None
    """Says by its header whether a column is read. Without it, all are."""
    decisions: list[LoadRow] = field(default_factory=list)
    _answers: dict[str, bool] = field(default_factory=dict)

    @property
    def headers(self) -> list[str]:
        """All that `wants` was asked about."""
        return list(self._answers)

    def wants(self, header: str) -> bool:
        if header not in self._answers:
            self._answers[header] = self.wanted is None or self.wanted(header)
            if not self._answers[header]:
                self.decide("not read", "no rule mentions it", column=header)
        return self._answers[header]

    def decide(
        self, decision: str, value: object, example: str | None = None, column: str | None = None
    ) -> None:
        self.decisions.append(
            LoadRow(
                source=self.source,
                column_name=column,
                decision=decision,
                value=str(value),
                declared=decision in self.settings.model_fields_set,
                example=example and example[:200],
            )
        )

    def settle_format(self, name: str, *settings: str) -> None:
        """`settings` are those that mean something for the format."""
        for given in LayoutSettings.model_fields.keys() & self.settings.model_fields_set:
            if given not in settings:
                raise InputError(
                    f"{self.source} is read as {name}, which takes no `{given}`. Remove it.",
                    (given,),
                )
        self.decide("format", name)
