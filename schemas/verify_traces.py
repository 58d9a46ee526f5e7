"""The trace of a verification."""

from .record import Record


class VerificationRow(Record):
    verdict: str
