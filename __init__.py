"""kenflow: pipelines that answer what is known, and what is only possible, over incomplete data."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from .flows.api.calls import run, solve
    from .flows.api.reporting import KenflowWarning
    from .flows.api.results import Results, Solution
    from .flows.api.store import Store, open_store
    from .kernels.device.device import DeviceError
    from .kernels.tensors.arrays import TensorError
    from .kernels.tensors.gdn_buffers import GdnCarryBinding
    from .kernels.tensors.gdn_layer import GdnLayer
    from .kernels.tensors.gdn_verifier import GdnVerifier
    from .kernels.tensors.row_jet import (
        SaeRowGaussNewton,
        SaeRowJetChannels,
        SaeRowJetPath,
        row_jet,
        row_jet_chunks,
        row_jet_gauss_newton,
    )
    from .kernels.tensors.row_jet_launcher import DEVICE_ROW_THRESHOLD
    from .schemas.errors import AuditError, InputError, KenflowError, StoppedError, TraceError
    from .schemas.settings.stage import FilePath, StageSettings, TableName
    from .schemas.traces.candidates import CandidateGenerationTrace, KernelTiming
    from .schemas.traces.counters import RuntimeCounters
    from .schemas.traces.workspace import WorkspaceLayout, WorkspaceResetTrace
    from .stages.base.context import StageContext
    from .stages.base.kinds import StageKind

__all__ = [
    "DEVICE_ROW_THRESHOLD",
    "AuditError",
    "CandidateGenerationTrace",
    "DeviceError",
    "FilePath",
    "GdnCarryBinding",
    "GdnLayer",
    "GdnVerifier",
    "InputError",
    "KenflowError",
    "KenflowWarning",
    "KernelTiming",
    "Results",
    "RuntimeCounters",
    "SaeRowGaussNewton",
    "SaeRowJetChannels",
    "SaeRowJetPath",
    "Solution",
    "StageContext",
    "StageKind",
    "StageSettings",
    "StoppedError",
    "Store",
    "TableName",
    "TensorError",
    "TraceError",
    "WorkspaceLayout",
    "WorkspaceResetTrace",
    "open_store",
    "row_jet",
    "row_jet_chunks",
    "row_jet_gauss_newton",
    "run",
    "solve",
]

# Loaded on first use, so that `kenflow.kernels` imports on a machine that has only NumPy.
_MODULES = {
    "AuditError": ".schemas.errors",
    "CandidateGenerationTrace": ".schemas.traces.candidates",
    "DEVICE_ROW_THRESHOLD": ".kernels.tensors.row_jet_launcher",
    "DeviceError": ".kernels.device.device",
    "FilePath": ".schemas.settings.stage",
    "GdnCarryBinding": ".kernels.tensors.gdn_buffers",
    "GdnLayer": ".kernels.tensors.gdn_layer",
    "GdnVerifier": ".kernels.tensors.gdn_verifier",
    "InputError": ".schemas.errors",
    "KenflowError": ".schemas.errors",
    "KenflowWarning": ".flows.api.reporting",
    "KernelTiming": ".schemas.traces.candidates",
    "Results": ".flows.api.results",
    "RuntimeCounters": ".schemas.traces.counters",
    "SaeRowGaussNewton": ".kernels.tensors.row_jet",
    "SaeRowJetChannels": ".kernels.tensors.row_jet",
    "SaeRowJetPath": ".kernels.tensors.row_jet",
    "Solution": ".flows.api.results",
    "StageContext": ".stages.base.context",
    "StageKind": ".stages.base.kinds",
    "StageSettings": ".schemas.settings.stage",
    "StoppedError": ".schemas.errors",
    "Store": ".flows.api.store",
    "TableName": ".schemas.settings.stage",
    "TensorError": ".kernels.tensors.arrays",
    "TraceError": ".schemas.errors",
    "WorkspaceLayout": ".schemas.traces.workspace",
    "WorkspaceResetTrace": ".schemas.traces.workspace",
    "open_store": ".flows.api.store",
    "row_jet": ".kernels.tensors.row_jet",
    "row_jet_chunks": ".kernels.tensors.row_jet",
    "row_jet_gauss_newton": ".kernels.tensors.row_jet",
    "run": ".flows.api.calls",
    "solve": ".flows.api.calls",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name], __name__), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
