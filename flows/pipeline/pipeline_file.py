"""Reads a pipeline file, and checks its settings, references, cycles and output paths."""

import graphlib
from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

from ...schemas.errors import InputError, Setting, suggest
from ...schemas.settings.addresses import Address
from ...schemas.settings.blanks import RowSettings
from ...schemas.settings.passwords import NO_PASSWORD_HERE, has_password, has_signature
from ...schemas.settings.pipeline import PipelineFile
from ...schemas.settings.solve import SolveSettings
from ...schemas.settings.stage import values_of_type
from ...schemas.settings.tables import ExportSettings, LoadSettings, SqlSettings
from ...stages.base.files import read_bytes, to_text
from ...stages.builtin import BUILT_IN_KINDS
from ...stages.code_digest import code_digest
from ...stages.kind_lookup import find_kind
from ...stages.tables.conditions import as_query
from ...stages.tables.database import Query
from ...stages.tables.listing import overlap
from .document import MOST_BYTES, Document, read_document
from .pandas_gate import pandas_gate
from .parameters import bind_command, named_in_sql, resolve, substitute
from .pipeline import (
    Audit,
    GivenParams,
    Pipeline,
    Reference,
    Stage,
    blaming_the_kind,
    references_in,
)
from .validation import validate

_CONNECTING = ("load", "export")
_SQL_RESERVED = ("information_schema", "memory", "pg_catalog", "system", "temp")


def read_outline(path: Path, content: bytes) -> tuple[PipelineFile, Document]:
    """All that can be checked before the parameters have values. The device may be one."""
    document = read_document(path, content)
    if not isinstance(document.data, dict):
        raise document.error((), "a pipeline needs a `name:` and `stages:`. See `kenflow init`.")
    file = validate(PipelineFile, document.data | {"device": "auto"}, document.error)
    # Prefect is told the parameters' defaults before any stage is looked at.
    if any(stage.get("uses") in _CONNECTING and "url" in stage for stage in file.stages.values()):
        for name, default in file.params.items():
            if has_password(str(default)):
                raise document.error(("params", name), f"{NO_PASSWORD_HERE}.")
    paths = [str(s.get("path")) for s in file.stages.values() if s.get("uses") == "load"]
    for name, default in file.params.items():
        if has_signature(str(default)) and any(f"${{{name}}}" in path for path in paths):
            raise document.error(
                ("params", name),
                "a signature here would be kept by Prefect. Write the URL as the stage's `path`, "
                "or give it with --param.",
            )
    return file, document


def read_pipeline(path: Path, given: GivenParams, moment: datetime | None = None) -> Pipeline:
    """`moment` is what `run_date` is the date of, if not now."""
    content = read_bytes(path, most=MOST_BYTES + 1)
    file, document = read_outline(path, content)
    params = resolve(file, given, moment, document)
    device = substitute(document.data.get("device", "auto"), ("device",), params, document)
    file = validate(PipelineFile, document.data | {"device": device}, document.error)
    pipeline = Pipeline(
        name=file.name,
        device=file.device,
        stages=[],
        params=params,
        given=given,
        schedule=file.schedule,
        overlap=file.overlap,
        keep=file.keep,
        parallel=file.parallel,
        ui_rows=file.ui_rows,
        dask=str(substitute(file.dask or "", ("dask",), params, document)) or None,
        on_failure=file.on_failure
        and bind_command(file.on_failure, ("on_failure",), params, document),
        document=document,
        file=(path, content),
    )
    _require_sql_names(file.stages, document)
    # Before any kind is imported, since pyarrow looks for pandas only once.
    if file.dask or any(
        str(stage.get("uses")) not in BUILT_IN_KINDS for stage in file.stages.values()
    ):
        pandas_gate.is_closed = False
    stages = {}
    for name in file.stages:
        with pipeline.locating("stages", name):
            stages[name] = _stage(name, file, pipeline, document)
    _require_distinct_files(stages.values(), document)
    for name, sql in file.audits.items():
        with pipeline.locating("audits", name):
            query = Query.parse(sql, params, ())
            references = [Reference(table, ()) for table in query.tables]
            _require_stages(references, stages)
        pipeline.audits.append(Audit(name, query, references))
    pipeline = replace(pipeline, stages=_in_order(stages, document))
    if not any(values_of_type([stage.settings for stage in stages.values()], Address)):
        return pipeline
    from .narrowing import with_fewer_columns_fetched

    text = to_text(content, path)
    kept = content if (masked := pipeline.masked(text)) == text else masked.encode()
    return replace(pipeline, stages=with_fewer_columns_fetched(pipeline), file=(path, kept))


def _stage(name: str, file: PipelineFile, pipeline: Pipeline, document: Document) -> Stage:
    at, given = ("stages", name), file.stages[name]
    if given.get("uses") is None:
        kinds = ", ".join(BUILT_IN_KINDS)
        raise document.error(at, f"stage `{name}` needs `uses:`, one of {kinds}, or your own.")
    uses = str(given["uses"])
    kind = find_kind(uses, pipeline.folder)
    code_digest(uses, pipeline.folder)
    is_sql = kind.settings in (SqlSettings, LoadSettings)

    def substituted(value: Any, setting: Setting) -> Any:
        """SQL gets its parameters as values, later."""
        match setting:
            case ("query",) | ("uncertain_if",) | ("columns", _, "absent_if") if is_sql:
                return value
            case ("replace_where",) if kind.settings is ExportSettings:
                return value
            case () | ("columns",) | ("columns", _) if isinstance(value, dict):
                return {key: substituted(item, (*setting, key)) for key, item in value.items()}
        return substitute(value, (*at, *setting), pipeline.params, document)

    data = substituted(given, ())
    with blaming_the_kind(name, uses):
        settings = validate(
            kind.settings,
            data,
            lambda setting, text: document.error((*at, *setting), f"stage `{name}`: {text}"),
            document.path.parent,
        )
    if isinstance(settings, SolveSettings):
        params = named_in_sql(settings.program, pipeline.params, settings.parameter_values)
        settings = settings.model_copy(update={"params": params | settings.params})
    references = references_in(settings)
    query = None
    if isinstance(settings, SqlSettings):
        query = Query.parse(settings.query, pipeline.params, ("query",))
        references += [Reference(table, ("query",)) for table in query.tables]
    elif isinstance(settings, LoadSettings) and settings.query is not None:
        query = Query.bind(settings.query, pipeline.params, ("query",))
    elif isinstance(settings, ExportSettings) and settings.replace_where:
        query = Query.bind(settings.replace_where, pipeline.params, ("replace_where",))
    _require_stages(references, file.stages)
    written = settings.conditions() if isinstance(settings, RowSettings) else ()
    conditions = tuple(as_query(text, pipeline.params, setting) for setting, text in written)
    return Stage(name, settings, references, query, conditions)


def _require_stages(references: list[Reference], stages: Collection[str]) -> None:
    for reference in references:
        if reference.stage not in stages:
            hint = suggest(reference.stage, stages, "stages")
            raise InputError(f"there is no stage `{reference.stage}`. {hint}", reference.setting)


def _require_distinct_files(stages: Collection[Stage], document: Document) -> None:
    written = {stage.name: path for stage in stages if (path := stage.kind.writes(stage.settings))}
    users = {
        path: stage.name
        for stage in stages
        if stage.settings.uses in BUILT_IN_KINDS  # a user's own may name a whole folder
        for kind in (Path, Address)
        for _, path in values_of_type(stage.settings, kind)
        if path is not written.get(stage.name)
    }
    for name, path in written.items():
        for used, other in users.items():
            if overlap(used, path):
                raise document.error(
                    ("stages", name, "path"),
                    f"stage `{name}` would overwrite the file of stage `{other}` with {path}. "
                    "Choose another path.",
                )
        users[path] = name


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
    graph = {name: stage.needs for name, stage in stages.items()}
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
