"""Defines the `load` trace, which says what was decided while a table was read."""

from .record import Record


class LoadRow(Record):
    """One thing that was decided about a table, or about one of its columns."""

    source: str
    column_name: str | None = None
    decision: str
    """Named for the setting that overrules it, where there is one."""
    value: str
    declared: bool = False
    """Whether a setting decided it."""
    example: str | None = None
    """A cell or a row that it changed, as written."""
