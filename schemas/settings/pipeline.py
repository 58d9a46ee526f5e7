"""Defines the top level of a pipeline file: its name, parameters, schedule and stages."""

import re
import shlex
import zoneinfo
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from ..errors import suggest
from ..traces.runs import DevicePolicy, ScheduleRecord
from .cron import checked_line
from .pipeline_tests import PipelineTest
from .stage import Age, Name, PositiveSeconds, Scalar, Settings, Text, matching


def _single_value(value: Any) -> Any:
    if not isinstance(value, Scalar | None):
        raise ValueError("give one value, or nothing if it must come from --param")
    return value


def _time_zone(name: str) -> str:
    try:
        zoneinfo.ZoneInfo(name)
    except (KeyError, ValueError, OSError, RecursionError):
        hint = suggest(name, sorted(zoneinfo.available_timezones()), "time zones")
        raise ValueError(f"there is no time zone `{name}`. {hint.rstrip('.')}") from None
    return name


class Schedule(Settings):
    cron: Annotated[str, AfterValidator(checked_line)] | None = None
    interval: PositiveSeconds | None = None
    timezone: Annotated[str, AfterValidator(_time_zone)] = "UTC"
    catch_up: bool = False

    @model_validator(mode="after")
    def _has_one_form(self) -> Self:
        if (self.cron is None) == (self.interval is None):
            raise ValueError("give either `cron` or `interval`")
        if self.interval and self.interval < 1:
            raise ValueError("give an `interval` of a second or more")
        return self

    def record(self) -> ScheduleRecord:
        return ScheduleRecord(
            cron=self.cron, interval_seconds=self.interval, timezone=self.timezone
        )


def _arguments(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    unquoted = re.sub(r"""'[^']*'|"(?:[^"\\]|\\.)*"|\\.|\$\{[^}]*\}""", "", value)
    if found := re.search(r"[|&;<>`$]", unquoted):
        raise ValueError(
            f"no shell runs this, so `{found[0]}` would be plain text; call a script, or write "
            """[sh, -c, 'mail -s "$KENFLOW_ERROR" "$1"', sh, "${owner}"]"""
        )
    return shlex.split(value)


Command = Annotated[
    list[Text],
    Field(min_length=1),
    BeforeValidator(_arguments, json_schema_input_type=str | list[str]),
]


class PipelineFile(Settings):
    """A whole pipeline file. Each stage's settings are checked against its kind afterwards."""

    name: Annotated[Text, matching(r"[^/%&><]+", "Prefect allows none of / % & > < in a name")]
    params: dict[Name, Annotated[Scalar | None, BeforeValidator(_single_value)]] = {}
    device: DevicePolicy = "auto"
    schedule: Schedule | None = None
    keep: Age | None = None
    overlap: bool = False
    parallel: Annotated[int, Field(gt=0, le=1024)] | None = None
    dask: str | None = None
    on_failure: Command | None = None
    ui_rows: Annotated[int, Field(ge=0, le=1000)] = 100
    stages: Annotated[dict[Name, dict[str, Any]], Field(min_length=1)]
    audits: dict[str, str] = {}
    tests: dict[str, PipelineTest] = {}
