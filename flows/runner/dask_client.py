"""Connects to a Dask cluster, and lends its workers to a stage that runs in this process."""

import contextlib
import logging
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import dask.config
import distributed

from ...schemas.errors import KenflowError
from ...stages.base.context import PartWork, StageContext
from .dask_parts import PartStream
from .dask_tasks import solve_shares

CONNECT_SECONDS = 10


class Workers:
    """Takes the shares of a solve, and the parts of a large table."""

    def __init__(self, client: distributed.Client, address: str) -> None:
        self.client = client
        self.address = address

    @property
    def capacity(self) -> int:
        client: Any = self.client
        return max(1, sum(client.nthreads().values()))

    def map(self, work: Callable[..., Any], parts: Sequence[Any], context: StageContext) -> Any:
        return solve_shares(self.client, work, parts, context)

    def stream(
        self,
        work: PartWork,
        task: Any,
        parts: Sequence[Any],
        context: StageContext,
        check: Callable[[], None],
    ) -> Iterator[Any]:
        return PartStream(self.client, work, task, context, check).results(parts)


@contextlib.contextmanager
def connected(address: str) -> Iterator[Workers]:
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    # Tables travel inside tasks, which Dask can start again. Scattered data dies with a worker.
    dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"})
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise KenflowError(
            f"The Dask scheduler at {address} does not answer ({error}).\n"
            "Start it with `dask scheduler`, or check --dask and the pipeline's `dask`."
        ) from None
    try:
        yield Workers(client, address)
    finally:
        with contextlib.suppress(Exception):
            client.close(timeout=CONNECT_SECONDS)
