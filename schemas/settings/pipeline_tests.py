"""Defines the `tests` of a pipeline file: some rows to try, and the answers to expect."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, model_validator

from ..errors import suggest
from .stage import Name, Scalar, Settings, Text

STATUSES = ("known", "possible", "no")

_ROWS = "rows such as `- {id: 1, hours: 40}`"


def _require_rows(rows: list[Any]) -> None:
    for number, row in enumerate(rows, 1):
        if not isinstance(row, dict) or not row:
            raise ValueError(f"row {number} names no columns; give {_ROWS}")
        for name, cell in row.items():
            if not isinstance(cell, Scalar | None):
                raise ValueError(f"`{name}` of row {number} must be one value, or null for a blank")


def _given(value: Any) -> Any:
    if isinstance(value, list) and value:
        _require_rows(value)
    elif not isinstance(value, str) or "\n" not in value:
        raise ValueError(f"give {_ROWS}, or `|` and then lines of CSV; for no rows, a header alone")
    return value


def _expected(value: Any) -> Any:
    """As a dict by status whose rows are lists, or as a list of rows that are dicts."""
    if value in STATUSES:
        return {value: [[]]}
    if isinstance(value, dict) and (
        value.keys() & STATUSES or any(isinstance(item, list) for item in value.values())
    ):
        return {status: _rows_with_status(status, rows) for status, rows in value.items()}
    if not isinstance(value, dict | list):
        raise ValueError(f"give statuses such as `{{known: [1, 2], possible: [3]}}`, or {_ROWS}")
    rows = [value] if isinstance(value, dict) else value
    _require_rows(rows)
    if any(row.keys() != rows[0].keys() for row in rows):
        raise ValueError("name the same columns in every row")
    return rows


def _rows_with_status(status: str, rows: Any) -> list[list[Scalar | None]]:
    if status not in STATUSES:
        raise ValueError(
            f"`{status}` is no status. {suggest(status, STATUSES, 'statuses')}".strip(".")
        )
    if isinstance(rows, list):
        listed = [row if isinstance(row, list) else [row] for row in rows]
        if all(isinstance(cell, Scalar | None) for row in listed for cell in row):
            return listed
    raise ValueError(f"list the rows that are `{status}`: `[1, 2]`, or `[[1, a], [2, b]]`")


class PipelineTest(Settings):
    params: dict[Name, Text] = {}
    given: dict[str, Annotated[Any, AfterValidator(_given)]] = {}
    """By `load` stage, the rows that take the place of its data."""
    expect: dict[str, Annotated[Any, AfterValidator(_expected)]] = {}
    """By table, its rows of each status, or else all its rows."""
    audits: dict[str, Literal["pass", "fail"]] = {}

    @model_validator(mode="after")
    def _expects_something(self) -> Self:
        if not self.expect and not self.audits:
            raise ValueError("say what to `expect`, as in `{decide.eligible: {known: [1]}}`")
        return self
