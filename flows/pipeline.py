"""A pipeline as a graph of stages, in an order that they can run in."""

import contextlib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ..schemas.errors import InputError, Setting, suggest
from ..schemas.run_traces import DevicePolicy
from ..schemas.settings import Scalar, StageSettings
from ..stages.context import MAIN_OUTPUT
from ..stages.kind_lookup import find_kind
from ..stages.kinds import StageKind

if TYPE_CHECKING:
    from .document import Document


class Reference(NamedTuple):
    """A table, named as `stage` or `stage.output`."""

    text: str
    setting: Setting

    @property
    def stage(self) -> str:
        return self.text.partition(".")[0]

    @property
    def output(self) -> str:
        return self.text.partition(".")[2]

    def require_among(self, outputs: Collection[str]) -> None:
        if self.output in outputs:
            return
        names = [self.stage if name == MAIN_OUTPUT else f"{self.stage}.{name}" for name in outputs]
        hint = suggest(self.text, names, f"tables of `{self.stage}`")
        raise InputError(f"there is no table `{self.text}`. {hint}", self.setting)


class Stage(NamedTuple):
    name: str
    settings: StageSettings
    references: list[Reference]

    @property
    def kind(self) -> StageKind:
        return find_kind(self.settings.uses)


class Audit(NamedTuple):
    name: str
    sql: str
    references: list[Reference]


@dataclass(frozen=True)
class Pipeline:
    name: str
    device: DevicePolicy
    stages: list[Stage]
    params: Mapping[str, Scalar] = field(default_factory=dict)
    audits: list[Audit] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    document: "Document | None" = None
    file: tuple[Path, bytes] | None = None

    def device_of(self, stage: Stage) -> DevicePolicy:
        return stage.settings.device or self.device

    @contextlib.contextmanager
    def locating(self, *owner: str) -> Iterator[None]:
        """Puts the file and line before an error that names only one of the owner's settings."""
        try:
            yield
        except InputError as error:
            if error.setting is None or self.document is None:
                raise
            raise self.document.error((*owner, *error.setting), str(error)) from None

    def check_inputs(self) -> None:
        """Opens the files and reads the rules, so that a mistake there stops no stage midway."""
        outputs: dict[str, Collection[str] | None] = {}

        def check(references: list[Reference]) -> None:
            for reference in references:
                if (known := outputs[reference.stage]) is not None:
                    reference.require_among(known)

        for stage in self.stages:
            with self.locating("stages", stage.name):
                check(stage.references)
                outputs[stage.name] = stage.kind.check(stage.settings)
        for audit in self.audits:
            with self.locating("audits", audit.name):
                check(audit.references)
