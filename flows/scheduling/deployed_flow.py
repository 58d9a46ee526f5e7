"""Speaks to Prefect for the flow in `flows/served.py`, which Prefect starts for a deployment."""

import contextlib
import inspect
import json
import os
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple, Self
from uuid import UUID

import coolname.data
from prefect import Flow, get_client
from prefect.client.schemas.objects import FlowRun, State
from prefect.context import FlowRunContext
from prefect.states import Cancelled

from ...stages.store.layout import RUN_ID
from .deployment import PIPELINES_VARIABLE


class Order(NamedTuple):
    """Says which pipeline a flow run is to run. No parameter of the run can choose this."""

    flow_run_id: UUID
    name: str
    path: Path
    store: Path
    due: datetime | None
    """When a schedule wanted it; None for a run that someone asked for."""
    is_named: bool
    """Whether someone chose the flow run's name."""

    @classmethod
    def of(cls, flow_run: FlowRun) -> Self:
        with get_client(sync_client=True) as client:
            name = client.read_flow(flow_run.flow_id).name
        path, store = json.loads(os.environ[PIPELINES_VARIABLE])[name]
        due = flow_run.expected_start_time if flow_run.auto_scheduled else None
        return cls(flow_run.id, name, Path(path), Path(store), due, _is_chosen(flow_run.name))

    @classmethod
    def current(cls) -> Self:
        context = FlowRunContext.get()
        assert context and context.flow_run  # noqa: PT018
        return cls.of(context.flow_run)

    def name_flow_run(self, run_id: str) -> None:
        if self.is_named:
            return
        with contextlib.suppress(Exception), get_client(sync_client=True) as client:
            client.set_flow_run_name(self.flow_run_id, run_id)

    def forget_signatures(self, given: dict[str, Any], masked: Callable[[str], str]) -> None:
        """Prefect keeps what is typed into its form, and shows it with the run."""
        kept = {name: masked(own) if isinstance(own, str) else own for name, own in given.items()}
        if kept != given:
            with get_client(sync_client=True) as client:
                client.update_flow_run(self.flow_run_id, parameters=kept)


def _is_chosen(name: str) -> bool:
    """Prefect does not record that. Its own names are an adjective and an animal, from coolname."""
    words = {kind: listed.get("words", ()) for kind, listed in coolname.data.config.items()}
    first, _, last = name.partition("-")
    is_animal = any(last in listed for kind, listed in words.items() if kind.startswith("animal"))
    is_made_up = is_animal and any(first in listed for listed in words.values())
    return not (is_made_up or RUN_ID.fullmatch(name))


class _AnyName(inspect.Parameter):
    """A pipeline's parameter need not be a Python identifier."""

    def __init__(self, name: str) -> None:
        super().__init__("placeholder", self.KEYWORD_ONLY)
        self._name = name


def as_flow(pipeline: Callable[..., Any], crashed: Callable[[Order], None]) -> Flow[..., Any]:
    """Prefect holds a run's parameters against the flow's signature, so each run gets its own."""

    def _crashed(flow: Flow[..., Any], flow_run: FlowRun, state: State) -> None:
        crashed(Order.of(flow_run))

    flow = Flow(pipeline, persist_result=False, validate_parameters=False, on_crashed=[_crashed])
    if flow_run_id := os.environ.get("PREFECT__FLOW_RUN_ID"):
        with get_client(sync_client=True) as client:
            names = client.read_flow_run(flow_run_id).parameters  # pyright: ignore[reportArgumentType]
        pipeline.__signature__ = inspect.Signature(map(_AnyName, names))  # pyright: ignore
    return flow


def skipped(message: str) -> State:
    return Cancelled(name="Skipped", message=message)
