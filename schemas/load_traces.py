"""The trace of the `load` stage."""

from .record import Record


class LoadRow(Record):
    source: str
