"""Makes the runs of the `run` command, with Prefect or without."""

import contextlib
import dataclasses
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...stages.store.layout import Store
from ..pipeline.pipeline import Pipeline
from ..runner.graph import run_locally
from ..runner.reuse import Reuse
from ..runner.run import Run, require_dask
from ..terminal import keeping_stdout_for_results
from .options import terminal

if TYPE_CHECKING:
    from ..scheduling.prefect_flow import Flows


@dataclass
class Runner:
    """Makes runs as the flags ask. They share one Prefect server, which ends with `servers`."""

    path: Path
    store: Path | None
    local: bool
    force: bool
    dask: str | None
    servers: contextlib.ExitStack
    _flows: "Flows | None" = None
    _reuse: Reuse | None = None

    def new_run(self, pipeline: Pipeline, resume: str | None = None) -> Run:
        if self.dask is not None:
            pipeline = dataclasses.replace(pipeline, dask=self.dask or None)
        if pipeline.dask:
            require_dask()
        opened = Store.open(self.store, create=True)
        reuse = Reuse(opened, pipeline, self.force, resume)
        if self._reuse:
            reuse.follow(self._reuse)
        self._reuse = reuse
        return Run(pipeline, opened, terminal, reuse)

    def carry_out(self, current: Run, **known: Any) -> None:
        """`known` has fields of the run's row."""
        with keeping_stdout_for_results(), current.recording(**known):
            current.pipeline.check_inputs(patient=True)
            with current.equipped():
                if self.local:
                    run_locally(current)
                else:
                    self._connected(current).run(current)

    def again(self, *flags: str) -> str:
        """Returns this command, with other flags."""
        words = ["kenflow", "run", str(self.path), *flags, *["--local"] * self.local]
        words += ["--dask", self.dask or ""] * (self.dask is not None)
        return shlex.join(words + ["--store", str(self.store)] * bool(self.store))

    def _connected(self, current: Run) -> "Flows":
        if self._flows is None:
            from ..scheduling.prefect_environment import prepare_for_import

            prepare_for_import()
            from ..scheduling.prefect_flow import flows_on_a_server

            store, name = current.recorder.store, current.pipeline.name
            self._flows = self.servers.enter_context(flows_on_a_server(store, name, terminal))
        return self._flows
