"""Reads a pipeline file, and checks all of it."""

import graphlib
import os
import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..schemas.errors import InputError, Setting, suggest
from ..schemas.pipeline import PipelineFile
from ..schemas.settings import CommandLineText, Scalar
from ..schemas.table_settings import ExportSettings, LoadSettings
from ..stages.built_in import BUILT_IN_KINDS as KINDS
from ..stages.database import Query
from ..stages.files import read_bytes
from ..stages.kind_lookup import find_kind
from .document import Document, plain_scalar, read_document
from .pipeline import Audit, Pipeline, Reference, Stage
from .validation import validate

_PARAMETER = re.compile(r"\$\{([^}]*)\}")
_SQL_RESERVED = ("information_schema", "memory", "pg_catalog", "system", "temp")


def read_pipeline(path: Path, overrides: Mapping[str, str]) -> Pipeline:
    content = read_bytes(path)
    document = read_document(path, content)
    if not isinstance(document.data, dict):
        raise document.error((), "a pipeline needs a `name:` and `stages:`. See `kenflow init`.")
    # The device may be a parameter, and so can be checked only once those are known.
    file = validate(PipelineFile, document.data | {"device": "auto"}, document.error)
    params = _params(file, overrides, document)
    device = _substitute(document.data.get("device", "auto"), ("device",), params, document)
    file = validate(PipelineFile, document.data | {"device": device}, document.error)

    pipeline = Pipeline(file.name, file.device, [], params, document=document, file=(path, content))
    _require_sql_names(file.stages, document)
    stages = {name: _stage(name, file, pipeline, document) for name in file.stages}
    _require_distinct_files(stages.values(), document)
    for name, sql in file.audits.items():
        with pipeline.locating("audits", name):
            references = [Reference(table, ()) for table in Query.parse(sql, params, ()).tables]
            _require_stages(references, stages)
        pipeline.audits.append(Audit(name, sql, references))
    if file.schedule:
        pipeline.warnings.append(
            f"{document.place(('schedule',))}: this version does not act on `schedule`. "
            "Start `kenflow run` from cron, or from another scheduler."
        )
    return replace(pipeline, stages=_in_order(stages, document))


def _params(
    file: PipelineFile, overrides: Mapping[str, str], document: Document
) -> dict[str, Scalar]:
    params = dict(file.params)
    for name, text in overrides.items():
        if name not in params:
            hint = suggest(name, params, "parameters")
            raise document.error(("params",), f"--param: there is no parameter `{name}`. {hint}")
        typed = None if isinstance(params[name], str) else plain_scalar(text)
        params[name] = typed if isinstance(typed, int) else CommandLineText(text)
    for name, value in params.items():
        if value is None:
            raise document.error(
                ("params", name), f"the parameter `{name}` has no value. Add --param {name}=..."
            )
    return {name: value for name, value in params.items() if value is not None}


def _substitute(value: Any, at: Setting, params: Mapping[str, Scalar], document: Document) -> Any:
    if isinstance(value, dict):
        return {key: _substitute(item, (*at, key), params, document) for key, item in value.items()}
    if isinstance(value, list):
        return [_substitute(item, (*at, n), params, document) for n, item in enumerate(value)]
    if not isinstance(value, str):
        return value
    for name in _PARAMETER.findall(value):
        if name not in params:
            hint = suggest(name, params, "parameters")
            raise document.error(at, f"there is no parameter `{name}`. {hint}")
    leading = _PARAMETER.match(value)
    if leading and leading[0] == value:
        return params[leading[1]]
    text = _PARAMETER.sub(lambda found: str(params[found[1]]), value)
    from_command_line = leading and isinstance(params[leading[1]], CommandLineText)
    return CommandLineText(text) if from_command_line else text


def _stage(name: str, file: PipelineFile, pipeline: Pipeline, document: Document) -> Stage:
    at, given = ("stages", name), file.stages[name]
    uses = given.get("uses")
    if uses is None:
        raise document.error(at, f"stage `{name}` needs `uses:`, one of {', '.join(KINDS)}.")
    if not isinstance(uses, str) or uses not in KINDS:
        hint = suggest(str(uses), KINDS, "kinds")
        raise document.error((*at, "uses"), f"there is no kind of stage `{uses}`. {hint}")
    kind = find_kind(uses)
    data = {
        key: value
        if (uses, key) == ("sql", "query")
        else _substitute(value, (*at, key), pipeline.params, document)
        for key, value in given.items()
    }
    settings = validate(
        kind.settings,
        data,
        lambda setting, text: document.error((*at, *setting), f"stage `{name}`: {text}"),
        document.path.parent,
    )
    with pipeline.locating(*at):
        named = kind.references(settings, pipeline.params)
        references = [Reference(table, setting) for setting, table in named]
        _require_stages(references, file.stages)
    return Stage(name, settings, references)


def _require_stages(references: list[Reference], stages: Collection[str]) -> None:
    for reference in references:
        if reference.stage not in stages:
            hint = suggest(reference.stage, stages, "stages")
            raise InputError(f"there is no stage `{reference.stage}`. {hint}", reference.setting)


def _require_distinct_files(stages: Collection[Stage], document: Document) -> None:
    users = {
        Path(os.path.realpath(stage.settings.path)): stage
        for stage in stages
        if isinstance(stage.settings, LoadSettings)
    }
    for stage in stages:
        if not isinstance(stage.settings, ExportSettings):
            continue
        path = Path(os.path.realpath(stage.settings.path))
        for used, other in users.items():
            if path.is_relative_to(used) or used.is_relative_to(path):
                raise document.error(
                    ("stages", stage.name, "path"),
                    f"stage `{stage.name}` would overwrite the file of stage `{other.name}` with "
                    f"{stage.settings.path}. Choose another path.",
                )
        users[path] = stage


def _require_sql_names(names: Collection[str], document: Document) -> None:
    taken: set[str] = set(_SQL_RESERVED)
    for name in names:
        if name.lower() in taken:
            raise document.error(
                ("stages", name),
                f"SQL cannot tell `{name}` from another stage or from its own names. Rename it.",
            )
        taken.add(name.lower())


def _in_order(stages: Mapping[str, Stage], document: Document) -> list[Stage]:
    graph = {name: [r.stage for r in stage.references] for name, stage in stages.items()}
    try:
        return [stages[name] for name in graphlib.TopologicalSorter(graph).static_order()]
    except graphlib.CycleError as error:
        cycle: list[str] = error.args[1][::-1]
    reference = next(r for r in stages[cycle[0]].references if r.stage == cycle[1])
    raise document.error(
        ("stages", cycle[0], *reference.setting),
        f"the stages form a cycle, in which each needs the next: {' -> '.join(cycle)}. "
        "Remove one of these references.",
    )
