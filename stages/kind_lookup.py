"""Finds the kind of stage that `uses:` names: ours, an entry point's, or `package.module:name`."""

import contextlib
import os
import re
import sys
import traceback
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

from ..schemas.errors import InputError, suggest
from ..schemas.settings.stage import StageSettings
from .base.kinds import StageKind
from .builtin import BUILT_IN_KINDS
from .loaded_code import noting_opened

ENTRY_POINT_GROUP = "kenflow.stages"


def installed_kinds() -> dict[str, str]:
    from importlib.metadata import entry_points

    return {point.name: point.value for point in entry_points(group=ENTRY_POINT_GROUP)}


def address_of(uses: str) -> tuple[str, str]:
    """The module and the name in it."""
    if uses in BUILT_IN_KINDS:
        return f"{__package__}.builtin.{uses}", "KIND"
    installed = {} if ":" in uses else installed_kinds()
    if found := re.fullmatch(r"(\w+(?:\.\w+)*):(\w+)", installed.get(uses, uses)):
        return found[1], found[2]
    hint = suggest(uses, [*BUILT_IN_KINDS, *installed], "kinds")
    raise InputError(
        f"there is no kind of stage `{uses}`. {hint} One of your own is `package.module:name`.",
        ("uses",),
    )


def find_kind(uses: str, folder: Path | None = None) -> StageKind:
    """A module that is not installed may lie in `folder`."""
    module_name, name = address_of(uses)
    if uses in BUILT_IN_KINDS:
        return import_module(module_name).KIND
    # Last, so that a file beside the pipeline cannot stand in for a library that we load late.
    if folder is not None and str(folder.absolute()) not in sys.path:
        sys.path.append(str(folder.absolute()))
    try:
        with noting_opened():
            module = import_module(module_name)
    except (Exception, SystemExit) as error:
        missing = error.name if isinstance(error, ModuleNotFoundError) else None
        if missing and f"{module_name}.".startswith(f"{missing}."):
            problem = "is not installed, and does not lie beside the pipeline file."
        else:
            problem = f"cannot be imported. {describe_bug(error)}"
        raise InputError(f"the module `{module_name}` {problem}", ("uses",)) from None
    if folder is not None:
        _require_unshadowed(module_name.partition(".")[0], folder)
    kind = getattr(module, name, None)
    if not isinstance(kind, StageKind):
        kinds = [key for key, value in vars(module).items() if isinstance(value, StageKind)]
        hint = suggest(name, kinds, f"kinds in {getattr(module, '__file__', module_name)}")
        raise InputError(
            f"`{uses}` is not a kenflow.StageKind(settings, function). {hint}", ("uses",)
        )
    if not (isinstance(kind.settings, type) and issubclass(kind.settings, StageSettings)):
        raise InputError(
            f"the settings of `{uses}` must be a subclass of kenflow.StageSettings.", ("uses",)
        )
    return kind


def _require_unshadowed(name: str, folder: Path) -> None:
    loaded = getattr(sys.modules[name], "__file__", None)
    for beside in (folder / name / "__init__.py", folder / f"{name}.py"):
        if beside.is_file():
            if loaded and beside.samefile(loaded):
                return
            raise InputError(
                f"Python finds {loaded or f'its own `{name}`'} before {beside}. Rename the module.",
                ("uses",),
            )


@contextlib.contextmanager
def forgetting_modules_in(folder: Path) -> Iterator[None]:
    """For a process that reads several pipelines, each of which may have a `my_stages.py`."""
    path, loaded = list(sys.path), set(sys.modules)
    try:
        yield
    finally:
        if str(folder.absolute()) not in path:
            for name in set(sys.modules) - loaded:
                top = folder.absolute() / name.partition(".")[0]
                if top.is_dir() or top.with_suffix(".py").is_file():
                    del sys.modules[name]
        sys.path[:] = path


def drop_working_directory() -> None:
    """`python -m` puts it first on the path, where it would shadow a pipeline's own folder."""
    if not sys.flags.safe_path and sys.path[0] == os.getcwd():
        del sys.path[0]


def describe_bug(error: BaseException) -> str:
    """An exception in a user's code, with the last line of theirs that it passed through."""
    ours = str(Path(__file__).parents[1])
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith(("<", f"{ours}/stages", f"{ours}/flows"))
    ]
    libraries = (sys.prefix, sys.base_prefix)
    frames = [frame for frame in frames if not frame.filename.startswith(libraries)] or frames[:1]
    place = f"{frames[-1].filename}:{frames[-1].lineno}: " if frames else ""
    if isinstance(error, SyntaxError):
        return f"{error.filename}:{error.lineno}: {type(error).__name__}: {error.msg}"
    return f"{place}{type(error).__name__}: {error}"
