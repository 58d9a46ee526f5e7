"""Gives a pipeline's parameters their values, and fills in `${name}` in settings and commands."""

import re
from collections.abc import Collection, Mapping, Sequence
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from ...schemas.errors import InputError, Setting, suggest
from ...schemas.settings.pipeline import PipelineFile
from ...schemas.settings.stage import CommandLineText, Scalar, as_text
from ...stages.base.files import read_bytes, to_text
from .document import Document, plain_scalar
from .pipeline import GivenParams

RUN_DATE = "run_date"

_PARAMETER = re.compile(r"\$\{([^}]*)\}")
_RUNS_A_SCRIPT = re.compile(r"(?:^|[ /])(?:(?:ba|da|k|z)?sh|python[\d.]*)(?: -\w+)* -\w*c$")


def run_date(file: PipelineFile, moment: datetime | None) -> str:
    zone = ZoneInfo(file.schedule.timezone) if file.schedule else UTC
    return (moment or datetime.now(UTC)).astimezone(zone).date().isoformat()


def resolve(
    file: PipelineFile, given: GivenParams, moment: datetime | None, document: Document
) -> dict[str, Scalar]:
    params = dict(file.params)
    if params.get(RUN_DATE) is None:
        params[RUN_DATE] = run_date(file, moment)
    for name, text in given.values.items():
        if name not in params:
            hint = suggest(name, params, "parameters")
            raise document.error(("params",), f"--param: there is no parameter `{name}`. {hint}")
        typed = None if isinstance(params[name], str) else plain_scalar(text)
        params[name] = (
            typed if isinstance(typed, int) else CommandLineText.typed_in(given.directory, text)
        )
    for name, value in params.items():
        if value is None:
            raise document.error(
                ("params", name), f"the parameter `{name}` has no value. Add --param {name}=..."
            )
    if not _is_date(day := str(params[RUN_DATE])):
        raise document.error(
            ("params", RUN_DATE), f"`{RUN_DATE}` is `{day}`. Write a date as 2031-01-31."
        )
    # The date is no path of its own: `${run_date}.csv` lies beside the file, whoever gave it.
    return {name: value for name, value in params.items() if value is not None} | {RUN_DATE: day}


def _is_date(text: str) -> bool:
    try:
        return date.fromisoformat(text).isoformat() == text
    except ValueError:
        return False


def substitute(value: Any, at: Setting, params: Mapping[str, Scalar], document: Document) -> Any:
    if isinstance(value, dict):
        return {key: substitute(item, (*at, key), params, document) for key, item in value.items()}
    if isinstance(value, list):
        return [substitute(item, (*at, n), params, document) for n, item in enumerate(value)]
    if not isinstance(value, str):
        return value
    for name in _PARAMETER.findall(value):
        if name not in params:
            hint = suggest(name, params, "parameters")
            raise document.error(at, f"there is no parameter `{name}`. {hint}")
    leading = _PARAMETER.match(value)
    first = params[leading[1]] if leading else None
    if leading and leading[0] == value:
        return first
    text = _PARAMETER.sub(lambda found: str(params[found[1]]), value)
    if isinstance(first, CommandLineText):
        return CommandLineText.typed_in(first.directory, text)
    return text


def named_in_sql(
    program: Sequence[Path], params: Mapping[str, Scalar], own: Collection[str]
) -> dict[str, Scalar]:
    """Returns those that the `.sql` files name, so that no other makes their stage run again.

    `own` has the names that the stage itself gives values.
    """
    names: set[str] = set()
    for path in (path for path in program if path.suffix.lower() == ".sql"):
        try:
            # A pipe can be read only once, and a file may be yet to arrive.
            if not path.is_file():
                return dict(params)
            names.update(_PARAMETER.findall(to_text(read_bytes(path), path)))
        except (InputError, OSError):
            return dict(params)  # the stage says what is wrong
    names -= set(own)
    # With a misspelt name, all are kept, so that the error can suggest one.
    return {name: params[name] for name in params if name in names or not names <= params.keys()}


def bind_command(
    command: list[str], at: Setting, params: Mapping[str, Scalar], document: Document
) -> list[str]:
    """A parameter is a whole argument, or an option's value. It is never part of a script."""
    bound = []
    for position, argument in enumerate(command):
        whole = re.fullmatch(r"(--?[\w-]+=)?\$\{([^}]*)\}", argument)
        is_script = _RUNS_A_SCRIPT.search(" ".join(command[:position]))
        if whole and position and not is_script:
            value = substitute(f"${{{whole[2]}}}", (*at, position), params, document)
            bound.append((whole[1] or "") + str(as_text(value)))
        elif names := [name for name in _PARAMETER.findall(argument) if name in params]:
            raise document.error(
                (*at, position),
                f"`{names[0]}` cannot be a program or a script, or part of one: a parameter is "
                f'only ever an argument of its own. Pass it afterwards, as "${{{names[0]}}}".',
            )
        else:
            bound.append(argument)
    return bound
