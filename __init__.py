"""kenflow: pipelines that answer what is known, and what is only possible, over incomplete data."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from .schemas.candidates import CandidateGenerationTrace, KernelTiming
    from .schemas.counters import RuntimeCounters
    from .schemas.errors import InputError, KenflowError, TraceError
    from .schemas.settings import FilePath, StageSettings, TableName
    from .schemas.workspace import WorkspaceLayout, WorkspaceResetTrace
    from .stages.context import StageContext
    from .stages.kinds import StageKind

__all__ = [
    "CandidateGenerationTrace",
    "FilePath",
    "InputError",
    "KenflowError",
    "KernelTiming",
    "RuntimeCounters",
    "StageContext",
    "StageKind",
    "StageSettings",
    "TableName",
    "TraceError",
    "WorkspaceLayout",
    "WorkspaceResetTrace",
]

# Loaded on first use, so that `kenflow.kernels` imports on a machine that has only NumPy.
_MODULES = {
    "CandidateGenerationTrace": ".schemas.candidates",
    "FilePath": ".schemas.settings",
    "InputError": ".schemas.errors",
    "KenflowError": ".schemas.errors",
    "KernelTiming": ".schemas.candidates",
    "RuntimeCounters": ".schemas.counters",
    "StageContext": ".stages.context",
    "StageKind": ".stages.kinds",
    "StageSettings": ".schemas.settings",
    "TableName": ".schemas.settings",
    "TraceError": ".schemas.errors",
    "WorkspaceLayout": ".schemas.workspace",
    "WorkspaceResetTrace": ".schemas.workspace",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name], __name__), name)
