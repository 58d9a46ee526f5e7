"""The pipeline file."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from .run_traces import DevicePolicy
from .settings import Name, Scalar, Settings, Text, matching


def _single_value(value: Any) -> Any:
    if not isinstance(value, Scalar | None):
        raise ValueError("give one value, or nothing if it must come from --param")
    return value


class Schedule(Settings):
    cron: str
    timezone: str | None = None


class PipelineFile(Settings):
    """Each stage's settings are checked against its kind afterwards."""

    name: Annotated[Text, matching(r"[^/%&><]+", "Prefect allows none of / % & > < in a name")]
    params: dict[Name, Annotated[Scalar | None, BeforeValidator(_single_value)]] = {}
    device: DevicePolicy = "auto"
    schedule: Schedule | None = None
    stages: Annotated[dict[Name, dict[str, Any]], Field(min_length=1)]
    audits: dict[str, str] = {}
