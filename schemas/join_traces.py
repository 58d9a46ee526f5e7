"""The trace of the columnar engine."""

from .record import Record


class JoinRow(Record):
    rule: str
