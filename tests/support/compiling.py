"""Builds C++ for the tests. Results are kept in build/ by content, for all workers to share."""

import fcntl
import functools
import hashlib
import os
import subprocess
import tomllib

from .outside import ROOT
from .quick import too_slow_for_a_quick_run

COMPILER = os.environ.get("CXX", "c++")
FOLDER = ROOT / "build" / "for-tests"


def extensions():
    """The package's libraries, by name."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    return {one["name"]: one for one in project["tool"]["setuptools"]["ext-modules"]}


def compiler_says(*arguments, text=None):
    too_slow_for_a_quick_run()
    command = [COMPILER, *map(str, arguments)]
    return subprocess.run(command, input=text, text=True, stdout=subprocess.PIPE, check=True).stdout


@functools.cache
def _version():
    return compiler_says("--version")


def _made(suffix, arguments, text=None, depends_on=""):
    recipe = repr([_version(), arguments, depends_on])
    path = FOLDER / (hashlib.sha256(recipe.encode()).hexdigest()[:24] + suffix)
    FOLDER.mkdir(parents=True, exist_ok=True)
    # A worker that needs what another is compiling waits for it.
    with path.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            draft = path.with_suffix(f".{os.getpid()}.tmp")
            compiler_says(*arguments, "-o", draft, text=text)
            draft.replace(path)
    return path


def shared_library(texts, flags):
    objects = []
    for text in texts:
        whole = compiler_says(*flags, "-g0", "-E", "-xc++", "-", text=text)
        objects.append(_made(".o", [*flags, "-fPIC", "-c", "-xc++", "-"], text, whole))
    return _made(".so", [*flags, "-shared", *objects])


def including(*paths):
    return [f'#include "{ROOT / path}"\n' for path in paths]
