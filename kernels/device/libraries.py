"""Finds the C++ libraries that were compiled at install time."""

import ctypes
from importlib.util import find_spec


def load_library(package: str | None, name: str) -> ctypes.CDLL:
    """A library beside a package's modules. Calls into it release the GIL."""
    spec = find_spec(f"{package}.{name}")
    if spec is None or spec.origin is None:
        raise ImportError(f"{package}.{name} is not built. Install kenflow with `pip install .`")
    return ctypes.CDLL(spec.origin)
