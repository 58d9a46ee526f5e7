"""Holds a source tree to the rules on what may import what.

It reads the source and runs none, so an import inside a function or under `TYPE_CHECKING` counts
like any other.
"""

import ast
import functools
import graphlib
import sys
from pathlib import PurePosixPath
from typing import NamedTuple

PARTS = ("flows", "stages", "kernels", "schemas")
MODULES = "*.py"

# For each folder, what it holds from the top down. Each imports only from those after it.
# MODULES stands for the folder's own modules, but for those that are named.
ORDER = {
    "": [MODULES, *PARTS, "__init__.py"],
    "flows": [
        *("cli", "api", "served.py", "scheduling", "report", "runner", "pipeline"),
        *("terminal.py", "__init__.py"),
    ],
    "stages": [
        *(MODULES, "builtin", "sheets", "explain", "verify", "queries", "chain", "audits", "store"),
        *("upstream", "engine", "tensors", "tables", "base"),
    ],
    "stages/engine": [
        *(
            "solve.py",
            "checking.py",
            "over_tables.py",
            "batches",
            MODULES,
            "evidence",
            "answers",
            "rows",
        ),
        *("solving", "grounding", "joins", "exact", "analysis", "language", "core"),
    ],
    "kernels": ["chain", "rows", "joins", "tensors", "device", MODULES],
    "schemas": ["settings", "traces", MODULES],
}

# What the order alone would allow.
FORBIDDEN = {
    "stages/engine/": (
        "stages/base/context.py",
        "stages/base/kinds.py",
        "stages/base/publication.py",
    ),
    "kernels/": ("schemas/",),
}


class Imports(NamedTuple):
    modules: set[str]
    """Ours, as paths from the root."""
    libraries: set[str]


@functools.cache
def read_imports(root):
    """Returns what each module of the package imports, by its path from the root."""
    paths = [*root.glob("*.py"), *(path for part in PARTS for path in (root / part).rglob("*.py"))]
    return {path.relative_to(root).as_posix(): _imports_of(path, root) for path in sorted(paths)}


def _imports_of(path, root):
    modules, libraries = set(), set()
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            libraries |= {alias.name.partition(".")[0] for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and not node.level:
            libraries.add(node.module.partition(".")[0])
        elif isinstance(node, ast.ImportFrom):
            base = path.parents[node.level - 1].joinpath(*(node.module or "").split("."))
            for alias in node.names:
                found = _module_at(base / alias.name) or _module_at(base)
                assert found, f"{path}:{node.lineno} imports a module that does not exist"
                modules.add(found.relative_to(root).as_posix())
    return Imports(modules, libraries - sys.stdlib_module_names)


def _module_at(path):
    files = (path / "__init__.py", path.with_name(f"{path.name}.py"))
    return next((file for file in files if file.is_file()), None)


def breaches(root):
    """Returns a sentence for each import that breaks a rule."""
    graph = dict(read_imports(root))
    # The package's own `__init__.py` lists the public names. It imports none until one is used.
    if "__init__.py" in graph:
        graph["__init__.py"] = graph["__init__.py"]._replace(modules=set())
    found = [f"{module} has no place in the order" for module in graph if not _has_place(module)]
    for module, (imported, libraries) in graph.items():
        if "prefect" in libraries and not module.startswith("flows/scheduling/"):
            found.append(f"{module} imports Prefect, as only flows/scheduling may")
        if "kenflow" in libraries:
            found.append(f"{module} imports kenflow by name, and not relatively")
        for target in sorted(imported):
            if _points_up(module, target):
                found.append(f"{module} imports {target}, which is above it")
            elif any(module.startswith(a) and target.startswith(b) for a, b in FORBIDDEN.items()):
                found.append(f"{module} imports {target}, which it must not know")
    return found + _circles({module: imports.modules for module, imports in graph.items()})


def _ranks(module):
    """Returns the module's rank in each ordered folder around it, or None where it has none."""
    parts, ranks = PurePosixPath(module).parts, {}
    for depth, name in enumerate(parts):
        if order := ORDER.get(folder := "/".join(parts[:depth])):
            entry = MODULES if name not in order and name.endswith(".py") else name
            ranks[folder] = order.index(entry) if entry in order else None
    return ranks


def _has_place(module):
    return None not in _ranks(module).values()


def _points_up(module, target):
    own, other = _ranks(module), _ranks(target)
    pairs = [(own[folder], other[folder]) for folder in own.keys() & other.keys()]
    return any(None not in pair and pair[1] < pair[0] for pair in pairs)


def _circles(graph):
    found = []
    while True:
        try:
            graphlib.TopologicalSorter({name: sorted(graph[name]) for name in graph}).prepare()
        except graphlib.CycleError as error:
            circle = error.args[1][::-1]
            found.append(f"a circle: {' -> '.join(circle)}")
            graph[circle[0]] = graph[circle[0]] - {circle[1]}
        else:
            return found
