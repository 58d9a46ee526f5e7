"""Finds every CUDA source and every launcher's kernel, so that no test keeps a list of its own."""

import importlib
import pkgutil

from kenflow import kernels
from kenflow.kernels.device.device import Kernel

from .outside import ROOT


def _kernels_in(value):
    if isinstance(value, Kernel):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _kernels_in(item)


def _declared_kernels():
    for module in pkgutil.walk_packages(kernels.__path__, "kenflow.kernels."):
        if not module.name.rpartition(".")[2].startswith("_"):
            yield from _kernels_in(vars(importlib.import_module(module.name)))


SOURCES = sorted(path.stem for path in (ROOT / "kernels").glob("*/*.cu"))
KERNELS = sorted(kernel for kernel in set(_declared_kernels()) if kernel.source)
