"""Calls a computed value by the predicate that gives it, such as `bmi`."""

from ...engine.core.names import Signature
from .cases import Cases
from .claims import Answer, Claim
from .expressions import Hole, Named, Operation, Phrase, Total, Value, is_asked, is_firm
from .reading import Given
from .sentence import condition
from .words import Words, joined, length_of

_SHORT = 40
"""A formula of up to so many letters is clearer than a name with a condition."""


def named(words: Words, signature: Signature, given: Given, answers: list[Answer]) -> list[Answer]:
    """Names the last arguments, unless a name could mean either of two values."""
    name = words.program.name_of(signature)
    live = [claim for arguments, claim in answers if arguments is not None]
    others = [own for own in given if own is not None and not is_asked(own)]
    if not name or not given or given[-1] is not None or not all(map(is_firm, others)):
        return answers
    if live[1:] and any(claim.truth for claim in live):
        return answers
    whose = joined(([Hole(own, is_quoted=False)] for own in others), ", ")
    phrase = (name + " of " * bool(others), *whose)
    return [
        Answer(arguments and (*arguments[:-1], _named(words, phrase, arguments[-1], claim)), claim)
        for arguments, claim in answers
    ]


def _named(words: Words, phrase: Phrase, value: Value, claim: Claim) -> Value:
    if not isinstance(value, Operation | Total) or (isinstance(value, Total) and value.is_plain):
        return value
    if claim.truth:
        return Named(phrase, value)
    if length_of(words.of(value)) <= _SHORT:
        return value
    where, is_all = condition(words, Cases(words.batch, claim), _SHORT)
    return Named((*phrase, " (if ", *where, ")"), value) if is_all else value
