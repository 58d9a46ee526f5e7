"""Defines the two ways in which explaining gives up."""

from ...schemas.errors import KenflowError


class CannotExplainError(KenflowError):
    """Its text completes "kenflow cannot explain ...: "."""


class GaveUpError(Exception):
    """A search used up the conflicts that it was allowed."""
