"""kenflow: pipelines that answer what is known, and what is only possible, over incomplete data."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from .flows.api import run, solve
    from .flows.api_reporting import KenflowWarning
    from .flows.api_results import Results, Solution
    from .flows.api_store import Store, open_store
    from .kernels.arrays import TensorError
    from .kernels.device import DeviceError
    from .kernels.gdn_buffers import GdnCarryBinding
    from .kernels.gdn_layer import GdnLayer
    from .kernels.gdn_verifier import GdnVerifier
    from .kernels.row_jet import (
        SaeRowGaussNewton,
        SaeRowJetChannels,
        SaeRowJetPath,
        row_jet,
        row_jet_chunks,
        row_jet_gauss_newton,
    )
    from .kernels.row_jet_launcher import DEVICE_ROW_THRESHOLD
    from .schemas.candidates import CandidateGenerationTrace, KernelTiming
    from .schemas.counters import RuntimeCounters
    from .schemas.errors import AuditError, InputError, KenflowError, StoppedError, TraceError
    from .schemas.settings import FilePath, StageSettings, TableName
    from .schemas.workspace import WorkspaceLayout, WorkspaceResetTrace
    from .stages.context import StageContext
    from .stages.kinds import StageKind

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
    "CandidateGenerationTrace": ".schemas.candidates",
    "DEVICE_ROW_THRESHOLD": ".kernels.row_jet_launcher",
    "DeviceError": ".kernels.device",
    "FilePath": ".schemas.settings",
    "GdnCarryBinding": ".kernels.gdn_buffers",
    "GdnLayer": ".kernels.gdn_layer",
    "GdnVerifier": ".kernels.gdn_verifier",
    "InputError": ".schemas.errors",
    "KenflowError": ".schemas.errors",
    "KenflowWarning": ".flows.api_reporting",
    "KernelTiming": ".schemas.candidates",
    "Results": ".flows.api_results",
    "RuntimeCounters": ".schemas.counters",
    "SaeRowGaussNewton": ".kernels.row_jet",
    "SaeRowJetChannels": ".kernels.row_jet",
    "SaeRowJetPath": ".kernels.row_jet",
    "Solution": ".flows.api_results",
    "StageContext": ".stages.context",
    "StageKind": ".stages.kinds",
    "StageSettings": ".schemas.settings",
    "StoppedError": ".schemas.errors",
    "Store": ".flows.api_store",
    "TableName": ".schemas.settings",
    "TensorError": ".kernels.arrays",
    "TraceError": ".schemas.errors",
    "WorkspaceLayout": ".schemas.workspace",
    "WorkspaceResetTrace": ".schemas.workspace",
    "open_store": ".flows.api_store",
    "row_jet": ".kernels.row_jet",
    "row_jet_chunks": ".kernels.row_jet",
    "row_jet_gauss_newton": ".kernels.row_jet",
    "run": ".flows.api",
    "solve": ".flows.api",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name], __name__), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
