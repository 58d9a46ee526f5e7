"""Defines the message that says how many of a table's rows are done."""

from typing import Any, Self


class RowsDone(str):
    """A progress message like any other, from which a reporter may also draw a bar."""

    stage: str
    done: int
    total: int
    verb: str

    def __new__(cls, stage: str, done: int, total: int, verb: str) -> Self:
        share = f" ({100 * done // total}%)" if total else ""
        message = super().__new__(cls, f"{stage}: {done:,} of {total:,} rows {verb}{share}")
        message.stage, message.done, message.total, message.verb = stage, done, total, verb
        return message

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self.stage, self.done, self.total, self.verb
