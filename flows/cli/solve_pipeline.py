"""Turns the flags of `kenflow solve` into a pipeline: a `load` for each table, and one `solve`."""

import csv
import functools
import os
from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any

from ...schemas.errors import InputError, Setting, suggest
from ...schemas.settings.addresses import Address, as_address, is_url, writable
from ...schemas.settings.solve import SolveSettings
from ...schemas.traces.runs import DevicePolicy
from ..pipeline.narrowing import predicate_names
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


def _load_refusal(name: str, given: Mapping[str, str], setting: Setting, text: str) -> InputError:
    target = ".".join(map(str, (name, *setting[:1])))
    is_given = any(f"{flag}.".startswith(f"{target}.") for flag in given)
    return InputError(f"--load {name}: {text}") if is_given else _refusal(setting, text)


def _set(load: dict[str, Any], target: str, text: str) -> None:
    """Takes `NAME.KEY` or `NAME.columns.COLUMN.KEY`. Only a value in brackets is read as YAML."""
    from ..pipeline.document import plain_scalar, read_document  # most runs need no YAML

    path = target.split(".")[1:]
    if not path or path[0] == "uses" or not text:
        raise InputError(f"--load {target}: write it as --load NAME.KEY=VALUE.")
    if path[0] == "columns" and len(path) > 3:  # a column's name may have a full stop
        path = ["columns", ".".join(path[1:-1]), path[-1]]
    is_yaml = text[0] in "[{" or (len(text) > 1 and text[0] == text[-1] and text[0] in "\"'")
    place = Path(f"--load {target}")
    value: Any = read_document(place, os.fsencode(text)).data if is_yaml else plain_scalar(text)
    for key in reversed(path):
        value = {key: value}
    _merge(load, value, target)


def _merge(settings: dict[str, Any], more: Mapping[str, Any], target: str) -> None:
    for key, value in more.items():
        if isinstance(value, dict) and isinstance(settings.get(key), dict):
            _merge(settings[key], value, target)
        elif settings.get(key):
            raise InputError(f"--load {target}: another flag gives `{key}` too. Keep one.")
        else:
            settings[key] = value


def _listed(text: str) -> list[str]:
    return next(csv.reader([text.replace("\n", " ")], skipinitialspace=True))


def solve_pipeline(
    files: Sequence[Path],
    facts: Sequence[str],
    keys: Sequence[str],
    domains: Sequence[str],
    device: DevicePolicy,
    options: Mapping[str, Any],
    settings: Sequence[str] = (),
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

    given = named_values("--load", "NAME.KEY=VALUE", settings)
    for name, _, key in (target.partition(".") for target in given):
        if key in ("url", "url_env"):  # a database has no file for --facts to give
            loads.setdefault(name, {"uses": "load"})
    for target, text in given.items():
        _set(load_of("--load", target.partition(".")[0]), target, text)

    stage_of = {name: f"_{name}" if name == SOLVE_STAGE else name for name in loads}
    data = {"uses": "solve", "program": list(files), "facts": stage_of, **options}
    solve = validate(SolveSettings, data, _refusal)
    stages = _load_stages(loads, stage_of, solve.program, given) if loads else []
    return Pipeline(SOLVE_STAGE, device, [*stages, Stage(SOLVE_STAGE, solve, references_in(solve))])


def out_folder(text: str | None) -> Path | Address | None:
    if text is None:
        return None
    try:
        return writable(as_address(text)) if is_url(text) else Path(text)
    except ValueError as error:
        raise InputError(f"--out: {error}.") from None


def _is_big(path: object) -> bool:
    """A small table is read whole, so that an error can list all its columns."""
    if not isinstance(path, Path):
        return path is not None  # what is not read need not be fetched
    return os.path.isfile(path) and os.path.getsize(path) > 2**19


def _load_stages(
    loads: Mapping[str, Any],
    stage_of: Mapping[str, str],
    program: Sequence[Path],
    given: Mapping[str, str],
) -> list[Stage]:
    from ...schemas.settings.tables import LoadSettings  # a fiftieth of a run with no table

    tables = {
        name: validate(LoadSettings, load, functools.partial(_load_refusal, name, given))
        for name, load in loads.items()
    }
    # Rules read a table with no key by position, and SQL by name.
    is_sql = all(file.suffix.lower() == ".sql" for file in program)
    narrowed = [name for name, t in tables.items() if t.key or (is_sql and _is_big(t.path))]
    # Conditions, prefixes and other tables' domains use columns that the rules do not name.
    uses_more = any(t.prefix or [*t.conditions(), *t.references()] for t in tables.values())
    if narrowed and not uses_more and (names := predicate_names(program)):
        tables |= {name: tables[name].for_rules(names) for name in narrowed}
    stages = {stage_of[n]: Stage(stage_of[n], t, references_in(t)) for n, t in tables.items()}
    needs = {name: stage.needs for name, stage in stages.items()}
    for name in sorted(set().union(*needs.values()) - set(stages)):
        hint = suggest(name, stages, "tables")
        raise InputError(f"--load: no --facts gives a table `{name}`. {hint}")
    try:
        return [stages[name] for name in TopologicalSorter(needs).static_order()]
    except CycleError:
        raise InputError("Some tables take their domains from each other. List one.") from None
