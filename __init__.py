"""kenflow: pipelines that answer what is known, and what is only possible, over incomplete data."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from .schemas.candidates import CandidateGenerationTrace, KernelTiming
    from .schemas.counters import RuntimeCounters
    from .schemas.errors import KenflowError, TraceError
    from .schemas.workspace import WorkspaceLayout, WorkspaceResetTrace

__all__ = [
    "CandidateGenerationTrace",
    "KenflowError",
    "KernelTiming",
    "RuntimeCounters",
    "TraceError",
    "WorkspaceLayout",
    "WorkspaceResetTrace",
]

# Loaded on first use, so that `kenflow.kernels` imports on a machine that has only NumPy.
_MODULES = {
    "CandidateGenerationTrace": "candidates",
    "KenflowError": "errors",
    "KernelTiming": "candidates",
    "RuntimeCounters": "counters",
    "TraceError": "errors",
    "WorkspaceLayout": "workspace",
    "WorkspaceResetTrace": "workspace",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".schemas.{_MODULES[name]}", __name__), name)
