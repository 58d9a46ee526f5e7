"""The error for what `explain` cannot do. The run itself is not at fault."""

from ...schemas.errors import KenflowError


class CannotExplainError(KenflowError):
    """Its text ends the sentence "kenflow cannot explain p(1): ..."."""
