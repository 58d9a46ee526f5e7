"""Turns the flags of `kenflow solve` into a pipeline: a `load` for each table, and one `solve`."""

import csv
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ...schemas.errors import InputError, Setting, suggest
from ...schemas.settings.solve import SolveSettings
from ...schemas.traces.runs import DevicePolicy
from ...stages.engine.language.source import read_sources, rules_in
from ...stages.engine.language.tree import Function
from ..pipeline.pipeline import SOLVE_STAGE, Pipeline, Stage, references_in
from ..pipeline.validation import validate
from .options import named_values, pairs

_TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet", ".jsonl")
_FLAGS = {
    "columns": "--domain",
    "constants": "-c",
    "memory_limit": "--memory-limit",
    "path": "--facts",
    "time_limit": "--time-limit",
    "world_views": "-n",
}


def _refusal(setting: Setting, text: str) -> InputError:
    flag = _FLAGS.get(str(setting[0]), f"--{setting[0]}")
    return InputError(f"{flag}: {text.removeprefix(f'`{setting[0]}`: ')}")


def _listed(text: str) -> list[str]:
    return next(csv.reader([text.replace("\n", " ")], skipinitialspace=True))


def _predicate_names(files: Sequence[Path]) -> frozenset[str] | None:
    """Every name in the rules that could be a column's. None if that cannot be told."""
    if not all(map(os.path.isfile, files)):
        return None  # a pipe can be read only once
    try:
        sources = read_sources(files)
    except InputError:
        return None  # the stage says why, in the run's record
    scripts = [source.sql for source in sources if source.sql]
    if any(script.has_star for script in scripts):
        return None
    rules = rules_in(sources, facts=True)
    names = {term.name for rule in rules for term in rule.terms() if isinstance(term, Function)}
    names |= {
        found.signature.name
        for source in sources
        for found in source.declarations
        if found.signature
    }
    if scripts:
        from ...stages.tables.description import snake_case

        names |= {snake_case(name) for script in scripts for name in script.columns}
    return frozenset(name.lstrip("-") for name in names)


def solve_pipeline(
    files: Sequence[Path],
    facts: Sequence[str],
    keys: Sequence[str],
    domains: Sequence[str],
    device: DevicePolicy,
    options: Mapping[str, Any],
) -> Pipeline:
    for file in (file for file in files if file.suffix.lower() in _TABLE_SUFFIXES):
        raise InputError(f"{file} is a table. Give it as --facts NAME={file}.")
    loads: dict[str, dict[str, Any]] = {
        name: {"uses": "load", "path": path, "key": [], "columns": {}}
        for name, path in named_values("--facts", "NAME=PATH", facts).items()
    }

    def load_of(flag: str, name: str) -> dict[str, Any]:
        if name not in loads:
            hint = suggest(name, loads, "tables")
            raise InputError(f"{flag}: no --facts gives a table `{name}`. {hint}")
        return loads[name]

    for name, columns in pairs("--key", "NAME=COLUMN", keys):
        load_of("--key", name)["key"] += _listed(columns) or [""]
    for target, values in named_values("--domain", "NAME.COLUMN=VALUES", domains).items():
        name, _, column = target.partition(".")
        if not column:
            raise InputError(f"--domain {target}: write it as --domain NAME.COLUMN=VALUES.")
        from ...schemas.settings.blanks import range_ends  # a run with no table needs none

        is_word = values == "seen" or range_ends(values)
        load_of("--domain", name)["columns"][column] = {
            "domain": values if is_word else _listed(values)
        }

    stage_of = {name: f"_{name}" if name == SOLVE_STAGE else name for name in loads}
    data = {"uses": "solve", "program": list(files), "facts": stage_of, **options}
    solve = validate(SolveSettings, data, _refusal)
    stages = _load_stages(loads, stage_of, solve.program) if loads else []
    return Pipeline(SOLVE_STAGE, device, [*stages, Stage(SOLVE_STAGE, solve, references_in(solve))])


def _is_big(path: Path | None) -> bool:
    """A small table is read whole, so that an error can list all its columns."""
    return path is not None and os.path.isfile(path) and os.path.getsize(path) > 2**19


def _load_stages(
    loads: Mapping[str, Any], stage_of: Mapping[str, str], program: Sequence[Path]
) -> list[Stage]:
    from ...schemas.settings.tables import LoadSettings  # a fiftieth of a run with no table

    tables = {name: validate(LoadSettings, load, _refusal) for name, load in loads.items()}
    # Rules read a table with no key by position, and SQL by name.
    is_sql = all(file.suffix.lower() == ".sql" for file in program)
    narrowed = [name for name, t in tables.items() if t.key or (is_sql and _is_big(t.path))]
    if narrowed and (names := _predicate_names(program)):
        tables |= {name: tables[name].for_rules(names) for name in narrowed}
    return [Stage(stage_of[name], table, []) for name, table in tables.items()]
