"""kenflow: pipelines that answer what is known, and what is only possible, over incomplete data."""

# ruff: noqa: I001
import functools
from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# This is the one list of the public names. Type checkers read it, and so does `_modules`.
if TYPE_CHECKING:
    from .flows.api.calls import run as run, solve as solve
    from .flows.api.reporting import KenflowWarning as KenflowWarning
    from .flows.api.results import Results as Results, Solution as Solution
    from .flows.api.store import Store as Store, open_store as open_store
    from .kernels.device.device import DeviceError as DeviceError
    from .kernels.tensors.arrays import TensorError as TensorError
    from .kernels.tensors.gdn_buffers import GdnCarryBinding as GdnCarryBinding
    from .kernels.tensors.gdn_layer import GdnLayer as GdnLayer
    from .kernels.tensors.gdn_verifier import GdnVerifier as GdnVerifier
    from .kernels.tensors.row_jet import (
        SaeRowGaussNewton as SaeRowGaussNewton,
        SaeRowJetChannels as SaeRowJetChannels,
        SaeRowJetPath as SaeRowJetPath,
        row_jet as row_jet,
        row_jet_chunks as row_jet_chunks,
        row_jet_gauss_newton as row_jet_gauss_newton,
    )
    from .kernels.tensors.row_jet_launcher import DEVICE_ROW_THRESHOLD as DEVICE_ROW_THRESHOLD
    from .schemas.errors import (
        AuditError as AuditError,
        InputError as InputError,
        KenflowError as KenflowError,
        StoppedError as StoppedError,
        TraceError as TraceError,
    )
    from .schemas.settings.stage import (
        FilePath as FilePath,
        StageSettings as StageSettings,
        TableName as TableName,
    )
    from .schemas.traces.candidates import (
        CandidateGenerationTrace as CandidateGenerationTrace,
        KernelTiming as KernelTiming,
    )
    from .schemas.traces.counters import RuntimeCounters as RuntimeCounters
    from .schemas.traces.workspace import (
        WorkspaceLayout as WorkspaceLayout,
        WorkspaceResetTrace as WorkspaceResetTrace,
    )
    from .stages.base.context import StageContext as StageContext
    from .stages.base.kinds import StageKind as StageKind


@functools.cache
def _modules() -> dict[str, str]:
    """Returns the module of each public name."""
    import ast

    from .schemas.python_source import parse_python

    with open(__file__, "rb") as source:
        nodes = ast.walk(parse_python(source.read()))
    imports = (node for node in nodes if isinstance(node, ast.ImportFrom) and node.level)
    return {alias.name: f".{node.module}" for node in imports for alias in node.names}


def __getattr__(name: str) -> Any:
    """Imports a name on first use, so that `kenflow.kernels` works where there is only NumPy."""
    if name == "__all__":
        return sorted(_modules())
    if name not in _modules():
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_modules()[name], __name__), name)


def __dir__() -> list[str]:
    return [*_modules(), "__version__"]
