"""Shortens the import of the large libraries, which is most of a small run."""

import contextlib
import gc
import importlib
import os
import sys
import threading
from types import ModuleType
from typing import Any

_SECONDS_OF_IMPORTS = 1.5
_BALLOONS = "/sys/bus/virtio/drivers/virtio_balloon"
_FREE_PAGE_REPORTING = 5
"""The feature bit that virtio calls VIRTIO_BALLOON_F_REPORTING."""


def hurry() -> None:
    """Does what helps every command. It must come before any large import."""
    _collect_garbage_later()
    if _host_takes_free_pages():
        # Each fresh huge page must then come back from the host, at five times a small one's cost.
        os.environ.setdefault("MIMALLOC_ALLOW_THP", "0")
        os.environ.setdefault("NUMPY_MADVISE_HUGEPAGE", "0")
    # NumPy's BLAS threads would otherwise spin for work that never comes, on cores that we want.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    # Looking for pydantic's plugins opens every installed package's metadata.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")
    # pyarrow parses the docstrings of its options, only to write those of its compute functions.
    _stand_in("pyarrow.vendored.docscrape", NumpyDocString=lambda _text: {"Parameters": []})


def skip_what_only_other_code_needs() -> None:
    """For commands that run none of a user's Python."""
    # These only attach help texts.
    _stand_in("numpy._core._add_newdocs")
    _stand_in("numpy._core._add_newdocs_scalars")
    # pydantic imports this function for its plugins, and with it `email` and `zipfile`.
    _stand_in(
        "importlib.metadata",
        entry_points=lambda **choice: _real("importlib.metadata").entry_points(**choice),
    )
    if sys.argv[1] in ("solve", "eclingo") and not any("://" in word for word in sys.argv):
        # pyarrow does without the clouds that it cannot import.
        for cloud in ("azurefs", "gcsfs", "hdfs", "s3fs"):
            sys.modules.setdefault(f"pyarrow._{cloud}", None)  # pyright: ignore[reportArgumentType]


def _host_takes_free_pages() -> bool:
    """Says whether this is a virtual machine that gives its free memory back, in large blocks."""
    with contextlib.suppress(OSError, IndexError):
        for device in os.listdir(_BALLOONS):
            if device.startswith("virtio"):
                with open(f"{_BALLOONS}/{device}/features") as features:
                    return features.read()[_FREE_PAGE_REPORTING] == "1"
    return False


def _collect_garbage_later() -> None:
    """Imports make many objects and no garbage, so collecting among them is time lost."""
    gc.disable()
    gc.set_threshold(100_000)
    timer = threading.Timer(_SECONDS_OF_IMPORTS, gc.enable)
    timer.daemon = True
    timer.start()
    os.register_at_fork(after_in_child=gc.enable)  # a fork has no timer


class _StandIn(ModuleType):
    """Takes a module's place, and imports the real one when asked for a name that it lacks."""

    def __getattr__(self, name: str) -> Any:
        if name == "__path__":  # every `from` import asks for it
            raise AttributeError(name)
        return getattr(_real(self.__name__), name)


def _stand_in(name: str, **members: object) -> None:
    if name in sys.modules:
        return
    sys.modules[name] = module = _StandIn(name)
    vars(module).update(members)
    parent, _, own_name = name.rpartition(".")
    if parent in sys.modules:
        setattr(sys.modules[parent], own_name, module)


def _real(name: str) -> ModuleType:
    if isinstance(sys.modules[name], _StandIn):
        del sys.modules[name]
    return importlib.import_module(name)
