"""Digests the code behind a kind of stage, so that no result of other code is ever reused."""

import contextlib
import functools
import hashlib
import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from ..schemas.python_source import parse_python
from .builtin import BUILT_IN_KINDS
from .kind_lookup import address_of, find_kind
from .loaded_code import libraries_digest

_ROOT = Path(__file__).parents[1]
_SOURCES = (".py", ".h", ".cu", ".lark")
_COMPILED = (".so", ".dylib")


def _files(folder: str | Path, suffixes: tuple[str, ...] = ("",)) -> list[str]:
    found = []
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if not entry.is_dir(follow_symlinks=False):
                found += [entry.path] * (entry.name.endswith(suffixes) and entry.is_file())
            elif not entry.name.startswith((".", "__pycache__")):
                found += _files(entry.path, suffixes)
    return sorted(found)


def _digest(files: Iterable[str | Path]) -> str:
    digest = hashlib.sha256()
    for file in files:
        # Every run reads some 900 files, and a file object for each would add a third.
        own, descriptor = hashlib.sha256(), os.open(file, os.O_RDONLY)
        try:
            while block := os.read(descriptor, 2**16):
                own.update(block)
        finally:
            os.close(descriptor)
        digest.update(os.path.basename(file).encode() + own.digest())
    return digest.hexdigest()


@functools.cache
def _own_files() -> list[str]:
    parts = ("kernels", "schemas", "stages")
    return [file for part in parts for file in _files(_ROOT / part, _SOURCES + _COMPILED)]


@functools.cache
def own_sources_digest() -> str:
    """Equal on any two machines that have the same kenflow."""
    return _digest(file for file in _own_files() if file.endswith(_SOURCES))


@functools.cache
def _own_digest() -> str:
    return own_sources_digest() + _digest(file for file in _own_files() if file.endswith(_COMPILED))


@functools.cache
def code_digest(uses: str, folder: Path | None) -> str:
    """Call this as soon as the kind is imported: that is the code that this process will run."""
    library = sys.modules[find_kind(uses).library]
    text = f"{_own_digest()} {sys.modules['pyarrow'].__version__} {library.__version__}"
    if uses not in BUILT_IN_KINDS:
        text += libraries_digest()
    return hashlib.sha256((text + _digest(_kind_files(uses, folder))).encode()).hexdigest()


def is_unedited(uses: str, folder: Path | None) -> bool:
    """A later import, or another process, would get the code that is on disk by then."""
    try:
        return code_digest.__wrapped__(uses, folder) == code_digest(uses, folder)
    except OSError:
        return False


def kind_sources_digest(uses: str, folder: Path | None) -> str:
    """Equal on any two machines that have the same code for a user's kind."""
    return _digest(file for file in _kind_files(uses, folder) if not str(file).endswith(_COMPILED))


def _kind_files(uses: str, folder: Path | None) -> Sequence[str | Path]:
    return [] if uses in BUILT_IN_KINDS else local_modules(uses, folder) or _package_files(uses)


def _top_module(uses: str) -> str:
    return address_of(uses)[0].partition(".")[0]


def _package_files(uses: str) -> list[str]:
    """The whole of an installed package, or the one module."""
    module = sys.modules[_top_module(uses)]
    if folders := getattr(module, "__path__", None):
        return [file for folder in folders for file in _files(Path(folder))]
    return [module.__file__] if module.__file__ else []


def local_modules(uses: str, folder: Path | None) -> list[Path]:
    """The files beside the pipeline that a kind imports, directly or not; none if installed."""
    import ast

    if folder is None or uses in BUILT_IN_KINDS:
        return []
    found: dict[Path, None] = {}
    names = [_top_module(uses)]
    for name in names:
        package, single = folder.absolute() / name, folder.absolute() / f"{name}.py"
        is_package = not single.is_file() and _files(package, (".py",))
        files = list(map(Path, _files(package))) if is_package else [single] * single.is_file()
        if not found and set(map(str, files)).isdisjoint(_package_files(uses)):
            return []
        for path in files:
            found[path] = None
            try:
                tree = parse_python(path.read_bytes() if path.suffix == ".py" else b"")
            except (SyntaxError, ValueError):
                continue  # never imported, then
            for node in ast.walk(tree):
                imported = [alias.name for alias in node.names] if type(node) is ast.Import else []
                if type(node) is ast.ImportFrom and node.module and not node.level:
                    imported = [node.module]
                names += {module.partition(".")[0] for module in imported} - set(names)
    return sorted(found)
