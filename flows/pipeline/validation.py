"""Checks settings with pydantic, and restates its first complaint with a cure."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from ...schemas.errors import InputError, Setting, suggest

Model = TypeVar("Model", bound=BaseModel)

_EXPECTED = {
    "dict_type": "`name: value` entries",
    "model_type": "`name: value` entries",
    "list_type": "a list",
    "string_type": "text",
}


def validate(
    model: type[Model],
    data: Any,
    refusal: Callable[[Setting, str], InputError],
    directory: Path | None = None,
) -> Model:
    try:
        return model.model_validate(data, context=directory and {"directory": directory})
    except ValidationError as failure:
        # A misspelt key also leaves a required one missing. The misspelling is the news.
        error = min(failure.errors(), key=lambda error: error["type"] != "extra_forbidden")
    setting = tuple(part for part in error["loc"] if part != "[key]")
    name = next((part for part in reversed(setting) if isinstance(part, str)), None)
    subject = f"`{name}`" if name else "this"
    if error["type"] == "extra_forbidden":
        hint = suggest(str(name), _keys_at(model, setting[:-1]), "keys here")
        text = f"unknown key {subject}. {hint}"
    elif error["type"] == "missing":
        text = f"the key {subject} is missing. Add it."
    elif error["type"] in _EXPECTED:
        text = f"{subject} must be {_EXPECTED[error['type']]}."
    else:
        text = f"{subject}: " * bool(name) + error["msg"].removeprefix("Value error, ")
        text += "" if text.endswith("?") else "."
    raise refusal(setting, text)


def _keys_at(model: type[BaseModel], setting: Setting) -> list[str]:
    for part in setting:
        if field := model.model_fields.get(str(part)):
            for annotation in (field.annotation, *get_args(field.annotation)):
                if isinstance(annotation, type) and issubclass(annotation, BaseModel):
                    model = annotation
    return list(model.model_fields)
