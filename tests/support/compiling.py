"""Builds C++ for the tests. Results are kept in build/ by content, for all workers to share."""

import hashlib
import os
import subprocess
import tomllib

from .outside import ROOT

COMPILER = os.environ.get("CXX", "c++")
FOLDER = ROOT / "build" / "for-tests"


def extensions():
    """The package's libraries, by name."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    return {one["name"]: one for one in project["tool"]["setuptools"]["ext-modules"]}


def compiler_says(*arguments, text=None):
    command = [COMPILER, *map(str, arguments)]
    return subprocess.run(command, input=text, text=True, stdout=subprocess.PIPE, check=True).stdout


def _made(suffix, arguments, text=None, depends_on=""):
    recipe = repr([compiler_says("--version"), arguments, depends_on])
    path = FOLDER / (hashlib.sha256(recipe.encode()).hexdigest()[:24] + suffix)
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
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
