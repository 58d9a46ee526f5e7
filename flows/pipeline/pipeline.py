"""Defines a checked pipeline: its stages, in an order that they can run in, and its audits."""

import contextlib
import functools
import os
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

import pyarrow as pa

from ...schemas.errors import InputError, KenflowError, Setting, StoppedError, suggest
from ...schemas.settings.addresses import Address
from ...schemas.settings.solve import SolveSettings
from ...schemas.settings.stage import Scalar, StageSettings, values_of_type
from ...schemas.traces.runs import DevicePolicy
from ...stages.base.context import MAIN_OUTPUT, Reporter
from ...stages.base.kinds import StageKind
from ...stages.builtin import BUILT_IN_KINDS
from ...stages.kind_lookup import describe_bug, find_kind
from ...stages.tables.stored import AnyTable

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

    from ...schemas.settings.pipeline import Schedule
    from ...stages.tables.database import Query
    from .document import Document

SOLVE_STAGE = "solve"
"""The name of the last stage, and of the pipeline, of `kenflow solve` and `kenflow.solve`."""


class Reference(NamedTuple):
    """Names another stage's table, as `stage` or `stage.output`, and the setting that reads it."""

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
        names = [full_name(self.stage, name) for name in outputs]
        hint = suggest(self.text, names, f"tables of `{self.stage}`")
        raise InputError(f"there is no table `{self.text}`. {hint}", self.setting)


def references_in(settings: StageSettings) -> list[Reference]:
    return [Reference(table, setting) for setting, table in settings.references()]


def full_name(stage: str, output: str) -> str:
    """Returns how users name a table: `stage.output`, or `stage` for its only one."""
    return stage if output == MAIN_OUTPUT else f"{stage}.{output}"


class Stage(NamedTuple):
    """Holds one step of a pipeline: its checked settings, and the tables that it reads."""

    name: str
    settings: StageSettings
    references: list[Reference]
    query: "Query | None" = None
    conditions: "tuple[Query, ...]" = ()
    """Its `uncertain_if` and `absent_if`."""

    @property
    def kind(self) -> StageKind:
        return find_kind(self.settings.uses)

    @property
    def needs(self) -> list[str]:
        return list(dict.fromkeys(reference.stage for reference in self.references))

    @property
    def params(self) -> Mapping[str, Scalar]:
        """Those that its SQL names."""
        if isinstance(self.settings, SolveSettings):
            return self.settings.params
        return {name: value for query in self._queries for name, value in query.params.items()}

    @property
    def unsteady_part(self) -> str | None:
        """What in its SQL may differ from run to run."""
        return next(filter(None, (query.unsteady_part for query in self._queries)), None)

    @property
    def _queries(self) -> "list[Query]":
        return [*filter(None, [self.query]), *self.conditions]

    @property
    def self_contained(self) -> bool:
        reusable = self.kind.reusable
        return reusable(self.settings) if callable(reusable) else reusable


class Audit(NamedTuple):
    """Holds a SELECT over the stages' tables, which passes when it returns nothing."""

    name: str
    query: "Query"
    references: list[Reference]


class GivenParams(NamedTuple):
    """Holds the parameters that come from outside the file, such as from --param."""

    values: Mapping[str, str] = {}
    directory: Path = Path()
    """What a path among them is relative to."""


@dataclass(frozen=True, repr=False, eq=False)
class Pipeline:
    """Holds all that a run needs to know. One made by `solve` has no `document` and no `file`."""

    name: str
    device: DevicePolicy
    stages: list[Stage]
    params: Mapping[str, Scalar] = field(default_factory=dict)
    given: GivenParams = GivenParams()  # noqa: RUF009
    audits: list[Audit] = field(default_factory=list)
    schedule: "Schedule | None" = None
    overlap: bool = True
    parallel: int | None = None
    dask: str | None = None
    """The address of the scheduler that its work goes to."""
    keep: float | None = None
    """For how many seconds its runs stay in the store."""
    on_failure: list[str] | None = None
    ui_rows: int = 0
    """How many rows of each table go to Prefect."""
    document: "Document | None" = None
    file: tuple[Path, bytes] | None = None

    @property
    def folder(self) -> Path | None:
        return self.file[0].parent if self.file else None

    @property
    def graph(self) -> dict[str, list[str]]:
        return {stage.name: stage.needs for stage in self.stages}

    def feeds_a_solve(self, stage: Stage) -> bool:
        """Says whether a `solve` reads the stage's table, directly or through other stages."""
        return stage.name in self._feeding

    @functools.cached_property
    def _feeding(self) -> set[str]:
        feeding: set[str] = set()
        for later in reversed(self.stages):
            if later.kind.solves:
                feeding.update(own.stage for own in later.references if own.setting[0] == "facts")
            elif later.name in feeding:
                feeding.update(later.needs)
        return feeding

    def status_after(
        self, failure: BaseException | None
    ) -> Literal["completed", "failed", "cancelled"]:
        if failure is None:
            return "completed"
        # At a limit `kenflow solve` gives what it has. A pipeline gives nothing, and must say so.
        was_stopped = isinstance(failure, StoppedError) and self.file is None
        return "failed" if isinstance(failure, Exception) and not was_stopped else "cancelled"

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

    @contextlib.contextmanager
    def calling(self, stage: Stage) -> Iterator[None]:
        """For a call to any of a kind's functions."""
        with self.locating("stages", stage.name), blaming_the_kind(stage.name, stage.settings.uses):
            yield

    def offending_rows(
        self,
        audits: list[Audit],
        tables_of: Callable[[list[Reference]], Mapping[str, AnyTable]],
        reporter: Reporter,
    ) -> Iterator[tuple[str, pa.Table]]:
        """Runs some of its audits, and yields the name of each with the rows that it selects."""
        if not audits:
            return
        from ...stages.tables.database import connect_to_tables
        from .open_ends import with_infinite_ends

        tables = {}
        for audit in audits:
            with self.locating("audits", audit.name):
                tables |= tables_of(audit.references)
        bounds = {
            full_name(stage.name, name)
            for stage in self.stages
            if isinstance(stage.settings, SolveSettings)
            for name in stage.settings.bounds
        }
        endless = with_infinite_ends({name: tables[name] for name in bounds & tables.keys()})

        def run(audit: Audit, connection: "DuckDBPyConnection") -> pa.Table:
            with self.locating("audits", audit.name):
                return audit.query.run(connection, lambda _: reporter.progress("auditing"))

        with connect_to_tables(tables) as connection:
            for audit in audits:
                rows = run(audit, connection)
                if not len(rows) and any(own.text in endless for own in audit.references):
                    with connect_to_tables(tables | endless) as other:
                        rows = run(audit, other)
                yield audit.name, rows

    def masked(self, text: str) -> str:
        """Returns a text for the store, without the signatures of the URLs that are loaded."""
        for stage in self.stages:
            for _, address in values_of_type(stage.settings, Address):
                text = address.masked(text)
        return text

    def check_inputs(self, patient: bool = False) -> None:
        """Opens the files and reads the rules, so that a mistake there stops no stage midway.

        If `patient`, a stage with retries may have a file that is yet to arrive.
        """
        outputs: dict[str, Collection[str] | None] = {}

        def check(references: list[Reference]) -> None:
            for reference in references:
                if (known := outputs.get(reference.stage)) is not None:
                    reference.require_among(known)

        for stage in self.stages:
            with self.calling(stage):
                check(stage.references)
                paths = [path for _, path in values_of_type(stage.settings, Path)]
                if not (patient and stage.settings.retries) or all(map(Path.exists, paths)):
                    outputs[stage.name] = stage.kind.check(stage.settings)
        for audit in self.audits:
            with self.locating("audits", audit.name):
                check(audit.references)


@contextlib.contextmanager
def blaming_the_kind(stage: str, uses: str) -> Iterator[None]:
    """A bug in a user's own kind is theirs to mend, so it gets a place and no traceback."""
    if uses in BUILT_IN_KINDS:
        yield
        return
    here = os.getcwd()
    try:
        yield
    except KenflowError:
        raise
    except (Exception, SystemExit) as error:
        raise KenflowError(f"Stage `{stage}` ({uses}) failed. {describe_bug(error)}") from None
    finally:
        os.chdir(here)  # the store's path, and the exports', may be relative
