"""`kenflow solve`, as a pipeline of a `load` stage for each table and one `solve`."""

import csv
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..schemas.errors import InputError, Setting, suggest
from ..schemas.run_traces import DevicePolicy
from ..schemas.solve_settings import SolveSettings
from ..schemas.table_settings import LoadSettings
from .options import named_values, pairs
from .pipeline import Pipeline, Reference, Stage
from .validation import validate

STAGE = "solve"

_FLAGS = {
    "columns": "--domain",
    "constants": "-c",
    "path": "--facts",
    "time_limit": "--time-limit",
    "world_views": "-n",
}


def _refusal(setting: Setting, text: str) -> InputError:
    flag = _FLAGS.get(str(setting[0]), f"--{setting[0]}")
    return InputError(f"{flag}: {text.removeprefix(f'`{setting[0]}`: ')}")


def _listed(text: str) -> list[str]:
    return next(csv.reader([text.replace("\n", " ")], skipinitialspace=True))


def solve_pipeline(
    files: Sequence[Path],
    facts: Sequence[str],
    keys: Sequence[str],
    domains: Sequence[str],
    device: DevicePolicy,
    options: Mapping[str, Any],
) -> Pipeline:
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
        is_word = re.fullmatch(r"seen|-?\d+\.\.-?\d+", values)
        load_of("--domain", name)["columns"][column] = {
            "domain": values if is_word else _listed(values)
        }

    stage_of = {name: f"_{name}" if name == STAGE else name for name in loads}
    data = {"uses": "solve", "program": list(files), "facts": stage_of, **options}
    solve = validate(SolveSettings, data, _refusal)
    stages = [
        Stage(stage_of[name], validate(LoadSettings, load, _refusal), [])
        for name, load in loads.items()
    ]
    references = [Reference(table, setting) for setting, table in solve.references()]
    return Pipeline(STAGE, device, [*stages, Stage(STAGE, solve, references)])
