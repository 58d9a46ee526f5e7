"""A stand-in for `staging.is_costly`, under which random programs have a lower layer."""

from kenflow.stages.engine.language.tree import Literal


def is_not_positive(rule):
    return any(not isinstance(part, Literal) or part.nots for part in rule.body)
