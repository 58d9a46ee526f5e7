"""Sends one attempt at a stage to where it runs: this thread, a child process or a Dask worker."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ...kernels.device.device import DeviceError
from ...kernels.device.selection import Devices
from ...schemas.settings.solve import SolveSettings
from ...stages.code_digest import kind_sources_digest
from ...stages.tables.spool import is_large
from ...stages.tables.stored import AnyTable, StoredTable, in_memory
from ...stages.upstream.earlier import EarlierStage
from ..pipeline.pipeline import Stage
from .attempt import Job, Outcome, Surroundings, attempt
from .fingerprint import Fingerprint

if TYPE_CHECKING:
    from .dask_cluster import DaskCluster


class Input(NamedTuple):
    table: AnyTable
    digest: str
    path: Path
    """Its file in the store."""


def dispatch(
    job: Job,
    stage: Stage,
    inputs: Mapping[str, Input],
    fingerprint: Fingerprint,
    around: Surroundings,
    dask: "DaskCluster | None",
) -> Outcome:
    folder, files = job.folder, fingerprint.files
    can_stay = bool(dask) and _can_stay(job, stage)
    large = _large(inputs) if can_stay else {}
    stays = can_stay and bool(large or job.shelf)
    can_travel = not fingerprint.listing and (not files or stage.kind.reads_copies)
    if dask and not stays and stage.self_contained and can_travel:
        job = job._replace(
            inputs={name: in_memory(table) for name, table in job.inputs.items()},
            upstream={name: _held(own) for name, own in job.upstream.items()},
            shipped={os.path.normpath(path): path.read_bytes() for path in files},
            code=kind_sources_digest(stage.settings.uses, folder),
            scratch=None,
            shelf=None,
        )
        return dask.attempt(job, around.reporter, folder)
    # A stage over large tables stays with the store, and the workers take their parts.
    workers = dask.workers if dask and stays and stage.kind.solves else None
    job = job._replace(inputs={**job.inputs, **large})
    if stage.settings.timeout:
        from .isolation import SealedJob, attempt_in_child

        sealed = SealedJob.of(job._replace(dask=workers and workers.address))
        return attempt_in_child(sealed, around, folder and folder.absolute())
    return attempt(job, around._replace(cluster=workers))


def _can_stay(job: Job, stage: Stage) -> bool:
    """False for a solve that only a worker should do: one that grounds, or needs its GPU."""
    if not isinstance(job.settings, SolveSettings):
        return stage.kind.streams
    if job.settings.engine in ("kernel", "search"):
        return False
    try:
        Devices(job.device)
    except DeviceError:
        return False
    return True


def _large(inputs: Mapping[str, Input]) -> dict[str, StoredTable]:
    """Returns them as their files in the store, which a worker can read for itself."""
    large = {}
    for name, (table, _, path) in inputs.items():
        if isinstance(table, StoredTable):
            large[name] = table
        elif is_large(len(table), path.stat().st_size):
            large[name] = StoredTable(path)
    return large


def _held(stage: EarlierStage) -> EarlierStage:
    return stage._replace(inputs={name: in_memory(table) for name, table in stage.inputs.items()})
