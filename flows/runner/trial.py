"""Runs one of a pipeline's tests: only the stages that it needs, on its own rows, with no store."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from ...schemas.errors import InputError, KenflowError, suggest
from ...schemas.settings.pipeline import PipelineFile
from ...schemas.settings.tables import LoadSettings
from ...schemas.traces.runs import RowKey
from ...stages.base.context import Reporter, StageResult
from ...stages.base.files import read_bytes
from ...stages.tables.stored import in_memory
from ..pipeline.document import Document
from ..pipeline.parameters import RUN_DATE
from ..pipeline.pipeline import GivenParams, Reference, Stage
from ..pipeline.pipeline_file import read_outline, read_pipeline
from .attempt import Job, Surroundings, attempt
from .expectations import Difference, differences
from .inline_rows import InlineRows
from .upstream import Rules, earlier_stages

_EXAMPLE = """\
tests:
  a-blank-leaves-it-open:
    given:
      people:                  # a `load` stage
        - {id: 1, hours: 45}
        - {id: 2, hours: null}
    expect:
      decide.eligible: {known: [1], possible: [2]}"""


class Verdict(NamedTuple):
    name: str
    place: str
    differences: list[Difference]
    error: str | None = None

    @property
    def passed(self) -> bool:
        return not self.differences and self.error is None


def read_trials(path: Path, reporter: Reporter) -> "list[Trial]":
    file, document = read_outline(path, read_bytes(path))
    if not file.tests:
        raise document.error(("tests",), f"there are no tests. Add some, such as:\n{_EXAMPLE}")
    return [Trial(name, file, document, reporter) for name in file.tests]


class Trial:
    """Runs one test. It also rewords its stages' messages, which name a file the user never saw."""

    def __init__(
        self, name: str, file: PipelineFile, document: Document, reporter: Reporter
    ) -> None:
        self._name, self._at, self._test = name, ("tests", name), file.tests[name]
        self._document = document
        self._reporter = reporter
        self._check_names(file)
        unset = {name: f"{name}.unused.csv" for name in self._needless_params(file)}
        given = GivenParams(unset | self._test.params, document.path.parent)
        self._pipeline = read_pipeline(document.path, given)
        for stage in self._pipeline.stages:  # A `.sql` file may name one too.
            for needed in (own for own in unset if stage.params.get(own) == unset[own]):
                raise self._no_value(needed)
        self._given = {
            stage: InlineRows(rows, document, (*self._at, "given", stage))
            for stage, rows in self._test.given.items()
        }
        self._audits = [audit for audit in self._pipeline.audits if audit.name in self._test.audits]
        self._results: dict[str, StageResult] = {}
        self._rules: dict[str, Rules] = {}

    def warn(self, message: str) -> None:
        self._reporter.warn(f"{self._name}: {self._placed(message)}")

    def progress(self, message: str) -> None:
        self._reporter.progress(f"{self._name}: {message}")

    def run(self) -> Verdict:
        place = self._document.place(self._at)
        try:
            with tempfile.TemporaryDirectory() as folder:
                for stage in self._needed_stages():
                    self._results[stage.name] = self._run_stage(stage, Path(folder))
            return Verdict(self._name, place, [*self._wrong_tables(), *self._wrong_audits()])
        except InputError as error:
            raise InputError(f"{self._placed(str(error))}\nIn the test `{self._name}`.") from None
        except KenflowError as error:
            return Verdict(self._name, place, [], self._placed(str(error)))
        finally:
            self._results.clear()

    def _check_names(self, file: PipelineFile) -> None:
        test = self._test
        loads = [name for name, stage in file.stages.items() if stage.get("uses") == "load"]
        for key, what, known in (
            ("params", "parameter", [*file.params, RUN_DATE]),
            ("given", "`load` stage", loads),
            ("expect", "stage", file.stages),
            ("audits", "audit", file.audits),
        ):
            for text in getattr(test, key):
                if (name := text.partition(".")[0] if key == "expect" else text) not in known:
                    hint = suggest(name, known, f"{what}s")
                    setting = (*self._at, key, text)
                    raise self._document.error(setting, f"there is no {what} `{name}`. {hint}")

    def _needless_params(self, file: PipelineFile) -> Iterator[str]:
        """Those with no value that only say where exports go, or where replaced data lies."""
        used = repr([file.audits, self._document.data.get("device")]) + "".join(
            repr(value)
            for name, stage in file.stages.items()
            for key, value in stage.items()
            if key != "path" or not (name in self._test.given or stage.get("uses") == "export")
        )
        for name, value in file.params.items():
            if value is not None or name == RUN_DATE or name in self._test.params:
                continue
            if f"${{{name}}}" in used:
                raise self._no_value(name)
            yield name

    def _no_value(self, name: str) -> InputError:
        return self._document.error(
            self._at, f"the parameter `{name}` has no value. Add `params: {{{name}: ...}}`."
        )

    def _needed_stages(self) -> list[Stage]:
        needed = {*self._given, *(text.partition(".")[0] for text in self._test.expect)}
        needed |= {reference.stage for audit in self._audits for reference in audit.references}
        for stage in reversed(self._pipeline.stages):
            needed |= set(stage.needs) if stage.name in needed else set()
        return [stage for stage in self._pipeline.stages if stage.name in needed]

    def _run_stage(self, stage: Stage, folder: Path) -> StageResult:
        settings, device = stage.settings, self._pipeline.device_of(stage)
        if stage.name in self._given:
            assert isinstance(settings, LoadSettings)
            settings = self._given[stage.name].loading(settings, folder)
        key = RowKey(run_id="test", stage=stage.name)
        with self._pipeline.calling(stage):
            job = Job(key, settings, device, stage.params, self._tables(stage.references))
            upstream = earlier_stages(self._pipeline, stage, self._tables, self._made_by)
            job = job._replace(feeds_a_solve=self._pipeline.feeds_a_solve(stage), upstream=upstream)
            outcome = attempt(job, Surroundings(self))
            self._rules[stage.name] = outcome.rules
            if outcome.publication:
                outcome.publication.discard()
            if outcome.failure:
                raise outcome.failure
        tables = {name: in_memory(table) for name, table in outcome.result.tables.items()}
        return outcome.result._replace(tables=tables)

    def _made_by(self, stage: str) -> tuple[StageResult, Rules]:
        return self._results[stage], self._rules[stage]

    def _tables(self, references: list[Reference]) -> dict[str, pa.Table]:
        for reference in references:
            reference.require_among(self._results[reference.stage].tables)
        return {table.text: self._results[table.stage].tables[table.output] for table in references}

    def _wrong_tables(self) -> Iterator[Difference]:
        for name, expected in self._test.expect.items():
            reference = Reference(name, ())
            found = self._results[reference.stage].world_views
            world_views = 1 if found is None else found
            with self._pipeline.locating(*self._at, "expect", name):
                yield from differences(name, self._tables([reference])[name], expected, world_views)

    def _wrong_audits(self) -> Iterator[Difference]:
        for name, rows in self._pipeline.offending_rows(self._audits, self._tables, self):
            if (verdict := "fail" if rows.num_rows else "pass") != self._test.audits[name]:
                yield Difference("audits", {"name": name}, self._test.audits[name], verdict)

    def _placed(self, message: str) -> str:
        for rows in self._given.values():
            message = rows.placed(message)
        return message
