"""Reads a pipeline for a run. One that resumes another gets that run's parameters."""

from collections.abc import Collection
from pathlib import Path

from ...schemas.errors import InputError
from ...stages.base.context import Reporter
from ...stages.base.files import read_bytes
from ...stages.store.reader import find_run
from ..pipeline.parameters import RUN_DATE
from ..pipeline.pipeline import GivenParams, Pipeline
from ..pipeline.pipeline_file import read_outline, read_pipeline
from .housekeeping import open_store


def read_for_run(
    path: Path, given: GivenParams, root: Path | None, wanted: str | None, reporter: Reporter
) -> tuple[Pipeline, str | None]:
    """Returns the pipeline, and the whole id of the run to resume, if one is `wanted`."""
    if wanted is None:
        return read_pipeline(path, given), None
    run = find_run(open_store(root, reporter), wanted)
    run_id, (file, _) = run["run_id"], read_outline(path, read_bytes(path))
    if run["pipeline"] != file.name:
        raise InputError(f"Run {run_id} is of `{run['pipeline']}`, and {path} is `{file.name}`.")
    if run["status"] in ("completed", "running"):
        state = "has completed" if run["status"] == "completed" else "is still running"
        raise InputError(f"Run {run_id} {state}. Leave out --resume.")
    kept = {name: text for name, text in (run["given_params"] or {}).items() if name in file.params}
    for name in {name for name, text in kept.items() if "***" in text} - set(given.values):
        raise InputError(f"The signature in `{name}` was not kept. Add --param {name}=... again.")
    day = {name: text for name, text in run["params"].items() if name == RUN_DATE}
    directory = _directory_of_paths(run_id, Path(run["given_in"] or "."), kept, given)
    pipeline = read_pipeline(path, GivenParams({**kept, **day, **given.values}, directory))
    return pipeline, run_id


def _directory_of_paths(run_id: str, then: Path, kept: Collection[str], given: GivenParams) -> Path:
    """Parameters have one folder between them, so those of two folders cannot be mixed."""
    if then.absolute() == Path().absolute():
        return Path()
    if set(given.values) <= {RUN_DATE}:
        return then
    if set(kept) - set(given.values):
        raise InputError(
            f"Run {run_id} got its parameters in {then}, and paths are relative to that. "
            "Resume from there, or give them all again."
        )
    return Path()
