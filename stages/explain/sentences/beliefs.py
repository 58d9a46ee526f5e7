"""Builds the claim of a literal in the braces of `&k` or `&m`."""

from ...engine.language.tree import Literal, Term
from ...engine.language.values import spell
from .cases import Cases
from .claims import Claim, Settled, Statement, Test, blanks_below, negated, saying, support
from .expressions import (
    ASKED,
    Blank,
    Cell,
    Conceivable,
    Hole,
    Named,
    Opaque,
    Phrase,
    Value,
    is_asked,
    is_firm,
)
from .reading import Given
from .sentence import condition, whatever
from .words import Words

_STATUSES = ("known", "only possible", "ruled out")
_MOST_LETTERS = 120


def conceivable(words: Words, term: Term, value: Value) -> Value:
    """Returns what a term in braces stands for, where the atom has this value."""
    if is_firm(value):
        return value
    return Conceivable((f"a value {spell(term)} that ", *words.of(value), " may hold"), value)


def believed(
    words: Words, literal: Literal, arguments: Given, claim: Claim, is_given: bool = True
) -> Claim:
    """`claim` is that of the atom in the braces. Unless `is_given`, it has bound its arguments."""
    asks_if_known, given = literal.modality == "k", [own for own in arguments if own is not None]
    blanks = [own for own in given if not is_firm(own)]
    if literal.atom.signature not in words.program.uncertain and blanks:
        return claim
    if (
        blanks
        and claim.truth is None
        and not all(isinstance(o, Conceivable) for o in blanks)
        and is_given
    ):
        verb = "is known" if asks_if_known else "may hold"
        phrase = words.atom(literal.atom.signature, arguments)
        return Test(Statement(Opaque(phrase, blanks_below(claim)), verb))
    if blanks and asks_if_known and claim.truth is not False:
        real = blanks[0].real if isinstance(blanks[0], Conceivable) else blanks[0]
        verb = "is blank" if isinstance(real, Blank) else "rests on a blank"
        return Settled(False, [Statement(real, verb)])
    if claim.truth and asks_if_known:
        cells = (own for own in given if isinstance(own, Cell) and own.column.has_unknowns)
        filled = (Statement(own, "is filled in") for own in cells if own.row is not ASKED)
        return Settled(True, [*claim.statements, *filled])
    if claim.truth is not None:
        return claim
    cases, signature = Cases(words.batch, claim), literal.atom.signature
    for truth, own in ((True, claim), (False, negated(claim))):
        if cases.node == truth and Cases(words.batch, own, as_written=True).node == 1:
            return Settled(truth, [*support(own, True), whatever(blanks_below(claim))])
    name = words.program.name_of(signature)
    subject = (name,) if name and all(map(is_asked, given)) else words.atom(signature, arguments)
    phrase, is_all = condition(words, cases, _MOST_LETTERS)
    if not cases.is_surely_open or words.program.has_evidence:
        # Only the solve knows. The status of the explained row may tell.
        status = Opaque(subject if name or not is_all else ("(", *phrase, ")"), labels=_STATUSES)
        relation, label = ("=", _STATUSES[0]) if asks_if_known else ("!=", _STATUSES[2])
        return Test(
            Statement(status, relation, Named((Hole(label, is_quoted=False),), label)),
            status,
            relation,
            label,
        )
    if name or not is_all:
        how = (" (holds if ", *phrase, ", among other cases" * (not is_all), ")") if phrase else ()
        return Settled(not asks_if_known, [saying((*subject, " is only possible", *how))])
    # The same is open about its opposite, which a query often asks too.
    opposite, is_all = condition(words, Cases(words.batch, negated(claim)), _MOST_LETTERS)
    phrase = min(phrase, opposite, key=_text_of) if is_all else phrase
    needed = [*support(claim, True), *support(claim, False)]
    return Settled(not asks_if_known, [saying(("it is open whether (", *phrase, ")")), *needed])


def _text_of(phrase: Phrase) -> tuple[int, str]:
    text = "".join(piece for piece in phrase if isinstance(piece, str))
    return text.count(" is "), text
