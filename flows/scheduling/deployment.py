"""Describes a pipeline file to Prefect as a deployment, with its schedule and a parameter form."""

import contextlib
import json
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple, Self
from zoneinfo import ZoneInfo

from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import DeploymentScheduleCreate, DeploymentUpdate
from prefect.client.schemas.objects import ConcurrencyLimitStrategy, ConcurrencyOptions
from prefect.client.schemas.responses import DeploymentResponse
from prefect.client.schemas.schedules import CronSchedule, IntervalSchedule
from prefect.deployments.runner import RunnerDeployment
from prefect.exceptions import ObjectNotFound
from prefect.types.entrypoint import EntrypointType
from prefect.utilities.callables import ParameterSchema

from ...schemas.errors import InputError
from ...schemas.settings.cron import plain_lines
from ...schemas.settings.pipeline import PipelineFile, Schedule
from ...schemas.settings.stage import Scalar
from ...stages.base.files import read_bytes
from ...stages.kind_lookup import forgetting_modules_in
from ...stages.store.due_times import FIRST_MIDNIGHT
from ...stages.store.layout import Store
from ..pipeline.parameters import RUN_DATE
from ..pipeline.pipeline import GivenParams
from ..pipeline.pipeline_file import read_outline, read_pipeline
from .prefect_environment import QUIET_CLIENT

PIPELINES_VARIABLE = "KENFLOW_SERVED_PIPELINES"
ENTRY_POINT = "kenflow.flows.served.pipeline"
# A deployment's description tells a user's pause from the one that stopping `serve` makes.
_OFFERED = "A pause lasts until you resume it."
_WITHDRAWN = "Paused until `kenflow serve` offers it again."
_JSON_TYPES = {bool: "boolean", int: "integer"}


class Served(NamedTuple):
    """Holds a pipeline file that `kenflow serve` offers, as it was last read."""

    name: str
    path: Path
    file: PipelineFile

    @classmethod
    def read(cls, path: Path, whole: bool) -> Self:
        """Unless `whole`, the stages are left for the next run to check."""
        file, document = read_outline(path, read_bytes(path))
        needed = [key for key, value in file.params.items() if value is None and key != RUN_DATE]
        if needed and file.schedule:
            raise document.error(
                ("params", needed[0]),
                f"a scheduled run has nobody to ask for `{needed[0]}`. Give it a value here.",
            )
        if whole and not needed:
            with forgetting_modules_in(path.parent):
                read_pipeline(path, GivenParams())
        return cls(file.name, path, file)

    @property
    def registered(self) -> object:
        """All that Prefect holds of it."""
        return self.file.schedule, list(self.file.params.items()), self.file.overlap

    def deployment(self, store: Store, work_pool: str | None = None) -> RunnerDeployment:
        """Asks the server for the one that it replaces, so that a user's pause lasts."""
        paused, active = False, True
        with contextlib.suppress(ObjectNotFound), get_client(sync_client=True) as client:
            before = client.read_deployment_by_name(f"{self.name}/{self.name}")
            said = before.description or ""
            is_offered = _OFFERED in said or (bool(before.work_pool_name) and said != _WITHDRAWN)
            paused = before.paused and is_offered
            active = all(schedule.active for schedule in before.schedules)
        deployment = RunnerDeployment(
            name=self.name,
            flow_name=self.name,
            entrypoint=ENTRY_POINT,
            description=f"Runs the pipeline file {self.path.name}. {_OFFERED}",
            schedules=[
                DeploymentScheduleCreate(schedule=schedule, active=active)
                for schedule in prefect_schedules(self.file.schedule)
            ],
            paused=paused,
            # None, so that each scheduled run takes them from the file as it then is.
            parameters={},
        )
        if self.file.overlap:
            deployment.concurrency_limit = None  # Prefect keeps whatever is not set
        if work_pool:
            deployment.work_pool_name = work_pool
            environment = QUIET_CLIENT | {PIPELINES_VARIABLE: places([self], store)}
            deployment.job_variables = {"env": environment}
            # Workers on several machines cannot be kept apart by a lock on one.
            if not self.file.overlap:
                deployment.concurrency_limit = 1
                deployment.concurrency_options = ConcurrencyOptions(
                    collision_strategy=ConcurrencyLimitStrategy.CANCEL_NEW
                )
        deployment._entrypoint_type = EntrypointType.MODULE_PATH
        deployment._parameter_openapi_schema = _form(self.file)
        return deployment


def read_all(paths: Sequence[Path]) -> list[Served]:
    by_name: dict[str, Served] = {}
    for path in paths:
        served = Served.read(path, whole=True)
        if not (other := by_name.setdefault(served.name, served)).path.samefile(path):
            raise InputError(f"{other.path} and {path} are both named `{served.name}`. Rename one.")
    return list(by_name.values())


def places(pipelines: Sequence[Served], store: Store) -> str:
    root = str(store.root.absolute())
    return json.dumps({served.name: [str(served.path.absolute()), root] for served in pipelines})


def as_text(value: Any) -> str:
    """A value from the form, as it would be typed after --param."""
    return value if isinstance(value, str) else json.dumps(value)


def withdraw(client: SyncPrefectClient, deployment: DeploymentResponse) -> None:
    """Pauses a deployment until it is served again. One that a user has paused stays as it is."""
    if not deployment.paused:
        client.update_deployment(deployment.id, DeploymentUpdate(description=_WITHDRAWN))
        client.pause_deployment(deployment.id)


def prefect_schedules(schedule: Schedule | None) -> Sequence[CronSchedule | IntervalSchedule]:
    if schedule is None:
        return []
    if schedule.cron:
        return [
            CronSchedule(cron=line.cron, day_or=line.day_or, timezone=schedule.timezone)
            for line in plain_lines(schedule.cron)
        ]
    anchor = FIRST_MIDNIGHT.replace(tzinfo=ZoneInfo(schedule.timezone))
    interval = timedelta(seconds=schedule.interval or 0)
    return [IntervalSchedule(interval=interval, anchor_date=anchor, timezone=schedule.timezone)]


def _form(file: PipelineFile) -> ParameterSchema:
    params: dict[str, Scalar | None] = dict(file.params)
    params.setdefault(RUN_DATE, None)
    fields: dict[str, dict[str, Any]] = {
        name: {"title": name, "position": position, "type": _JSON_TYPES.get(type(value), "string")}
        | ({} if value is None else {"default": value})
        for position, (name, value) in enumerate(params.items())
    }
    fields[RUN_DATE]["description"] = "As 2031-01-31. Left empty, the day of the run."
    required = [name for name, value in params.items() if value is None and name != RUN_DATE]
    return ParameterSchema(
        title="Parameters", type="object", properties=fields, required=required, definitions={}
    )
