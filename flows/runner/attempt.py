"""Calls a stage's function once. It touches no store, so any process or machine can do it."""

import contextlib
import functools
import os
import re
import resource
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa

from ...schemas.errors import KenflowError
from ...schemas.settings.stage import Scalar, StageSettings
from ...schemas.traces.record import Record
from ...schemas.traces.runs import DevicePolicy, RowKey
from ...stages.base.context import MAIN_OUTPUT, Cluster, Reporter, StageContext, StageResult
from ...stages.base.kinds import Returned, StageKind
from ...stages.base.publication import Publication
from ...stages.builtin import BUILT_IN_KINDS
from ...stages.kind_lookup import find_kind
from ...stages.loaded_code import loaded_code, noting_opened
from ...stages.tables.stored import AnyTable, in_memory
from ...stages.upstream.earlier import Upstream
from ..pipeline.pipeline import blaming_the_kind
from .chain import RunStep, call, run_chain

if TYPE_CHECKING:
    from ...stages.base.shelf import Shelf


class Job(NamedTuple):
    """Holds all that an attempt needs, in a form that can be pickled."""

    key: RowKey
    settings: StageSettings
    device: DevicePolicy
    params: Mapping[str, Scalar]
    inputs: Mapping[str, AnyTable]
    scratch: Path | None = None
    """A folder on the store's disk, where it can see that."""
    dask: str | None = None
    """The cluster that takes the parts of its large tables, for a process that has no client."""
    shipped: Mapping[str, bytes] | None = None
    """The files that it reads, where it cannot see this machine's."""
    code: str | None = None
    """What the digest of its kind must be there."""
    feeds_a_solve: bool = False
    upstream: Upstream = {}  # noqa: RUF012
    folder: Path | None = None
    """The pipeline's, or where a worker has put the modules from there."""
    shelf: "Shelf | None" = None


class Surroundings(NamedTuple):
    """Holds what an attempt uses of the place where it runs, and which cannot travel with a job."""

    reporter: Reporter
    steps: RunStep = call
    cluster: Cluster | None = None


class Outcome(NamedTuple):
    """Holds all that an attempt left behind, whether it completed or failed."""

    result: StageResult = StageResult({})
    failure: BaseException | None = None
    rows: list[tuple[RowKey, Record]] = []  # noqa: RUF012
    rules: list[tuple[Path, bytes]] = []  # noqa: RUF012
    publication: Publication | None = None
    peak_memory_bytes: int = 0
    worker: str | None = None
    loaded_code: Mapping[str, str] = {}


def attempt(job: Job, around: Surroundings) -> Outcome:
    context = StageContext(
        run_id=job.key.run_id,
        stage=job.key.stage or "",
        attempt=job.key.attempt or 1,
        device=job.device,
        params=job.params,
        reporter=around.reporter,
        run_chain=functools.partial(run_chain, run=around.steps),
        cluster=around.cluster,
        drafts=job.scratch,
        feeds_a_solve=job.feeds_a_solve,
        upstream=job.upstream,
        shelf=job.shelf,
    )
    result, failure = StageResult({}), None
    is_ours, opened = job.settings.uses in BUILT_IN_KINDS, dict[str, str | None]()
    try:
        with blaming_the_kind(context.stage, job.settings.uses):
            kind = find_kind(job.settings.uses)
            inputs = inputs_for(kind, job.inputs)
            # The files that it names are digested already, and scratch files are its own work.
            named = () if is_ours else (*kind.reads(job.settings), job.scratch or os.devnull)
            with contextlib.nullcontext() if is_ours else noting_opened(opened, map(Path, named)):
                result = _as_result(kind.run(job.settings, inputs, context), context.stage)
            if not is_ours:
                result = result._replace(tables=_with_marks(result.tables, inputs, context))
    except BaseException as raised:
        failure = raised
    outcome = Outcome(
        result, failure, context.rows, context.rules, context.publication, peak_memory_bytes()
    )
    return outcome if is_ours else outcome._replace(loaded_code=loaded_code(opened, job.folder))


def _with_marks(
    tables: Mapping[str, pa.Table], inputs: Mapping[str, pa.Table], context: StageContext
) -> Mapping[str, pa.Table]:
    """Checks what a user's own stage has done with the unknowns that it was given."""
    from ...stages.tables.description import require_marks_in_place

    for table in tables.values():
        require_marks_in_place(table, inputs.values(), context.stage)
    if not context.feeds_a_solve:
        return tables
    from ...stages.tables.own_stages import described_for_a_solve

    return {name: described_for_a_solve(own, inputs, context.stage) for name, own in tables.items()}


def inputs_for(kind: StageKind, tables: Mapping[str, AnyTable]) -> Mapping[str, Any]:
    return tables if kind.streams else {name: in_memory(table) for name, table in tables.items()}


def _as_result(returned: Returned | Any, stage: str) -> StageResult:
    if isinstance(returned, StageResult):
        return returned
    if returned is None:
        return StageResult({})
    tables = {}
    named = returned if isinstance(returned, Mapping) else {MAIN_OUTPUT: returned}
    for name, table in named.items():
        if not hasattr(table, "__arrow_c_stream__"):
            raise KenflowError(
                f"Stage `{stage}` returned a {type(table).__name__}. "
                "Return an Arrow table, a dict of them by name, or None."
            )
        # A name becomes a file in the store, and a table in SQL, which ignores case.
        if not re.fullmatch(r"([A-Za-z_][\w-]{0,199})?", name if isinstance(name, str) else "."):
            raise KenflowError(
                f"Stage `{stage}` returned a table named {name!r}. Use letters, digits, _ and -."
            )
        if name.lower() in map(str.lower, tables):
            raise KenflowError(
                f"Stage `{stage}` returned `{name}` twice, but for case. Rename one."
            )
        tables[name] = pa.table(table)
    return StageResult(tables)


def peak_memory_bytes() -> int:
    # On Linux `ru_maxrss` starts at the peak of whoever started this process.
    with contextlib.suppress(OSError, IndexError), open("/proc/self/status") as status:
        return int(status.read().split("VmHWM:")[1].split()[0]) * 1024
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def machine() -> str:
    system = os.uname()
    return f"{system.nodename} ({system.sysname} {system.machine})"
