"""Builds the JSON Schema of a pipeline file, with which editors complete and check it."""

import contextlib
from pathlib import Path
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from ...schemas.errors import InputError
from ...schemas.settings.pipeline import PipelineFile
from ...schemas.settings.stage import as_list, as_text
from ...stages.base.files import read_bytes
from ...stages.builtin import BUILT_IN_KINDS
from ...stages.kind_lookup import find_kind, installed_kinds
from .pipeline_file import read_outline

_PARAMETER = {"type": "string", "pattern": r"\$\{[^}]+\}"}
_SCALAR = {"type": ["string", "number", "boolean"]}


class _AsWritten(GenerateJsonSchema):
    """Describes what a file may say, which is more than what the settings end up holding."""

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> dict[str, Any]:
        return {}

    def function_before_schema(self, schema: Any) -> dict[str, Any]:
        inner, convert = super().function_before_schema(schema), schema["function"]["function"]
        if convert is as_list:
            return {"anyOf": [inner, inner.get("items", {})]}
        if convert is as_text:
            return dict(_SCALAR)
        if "json_schema_input_schema" in schema or inner.get("format") == "path":
            return inner
        return {"anyOf": [inner, {}]}  # suggests the plain forms, and refuses none of the others

    def literal_schema(self, schema: Any) -> dict[str, Any]:
        return {"anyOf": [super().literal_schema(schema), _PARAMETER]}

    def int_schema(self, schema: Any) -> dict[str, Any]:
        return {"anyOf": [super().int_schema(schema), _PARAMETER]}

    def float_schema(self, schema: Any) -> dict[str, Any]:
        return {"anyOf": [super().float_schema(schema), _PARAMETER]}

    def bool_schema(self, schema: Any) -> dict[str, Any]:
        return {"anyOf": [super().bool_schema(schema), _PARAMETER]}


def json_schema(pipeline: Path | None) -> dict[str, Any]:
    """With our kinds, the installed ones, and those that `pipeline` names."""
    kinds = {uses: find_kind(uses) for uses in BUILT_IN_KINDS}
    for uses in installed_kinds():
        with contextlib.suppress(InputError):
            kinds[uses] = find_kind(uses)
    if pipeline:
        file, document = read_outline(pipeline, read_bytes(pipeline))
        for name, stage in file.stages.items():
            try:
                kinds[str(stage.get("uses"))] = find_kind(str(stage.get("uses")), pipeline.parent)
            except InputError as error:
                raise document.error(("stages", name, "uses"), str(error)) from None
    models = dict.fromkeys([PipelineFile, *(kind.settings for kind in kinds.values())])
    references, shared = models_json_schema(
        [(model, "validation") for model in models], schema_generator=_AsWritten
    )
    schema = shared["$defs"].pop(PipelineFile.__name__)
    schema["description"] = "A kenflow pipeline."
    schema["properties"]["params"] = {
        "type": "object",
        "additionalProperties": {"anyOf": [_SCALAR, {"type": "null"}]},
    }
    schema["properties"]["stages"]["additionalProperties"] = {
        "type": "object",
        "required": ["uses"],
        "properties": {
            "uses": {"anyOf": [{"enum": list(kinds)}, {"type": "string", "pattern": ":"}]}
        },
        "allOf": [
            {
                "if": {"required": ["uses"], "properties": {"uses": {"const": uses}}},
                "then": references[kind.settings, "validation"],
            }
            for uses, kind in kinds.items()
        ],
    }
    return {"$schema": GenerateJsonSchema.schema_dialect} | schema | shared
