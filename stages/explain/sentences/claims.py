"""Defines a *claim*: whether something holds for a batch, with the statements that show it.

A claim is settled, or it is open and says how it rests on tests of unknowns.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ...engine.language.tree import OPPOSITES
from .expressions import (
    Blank,
    Expression,
    Named,
    Opaque,
    Phrase,
    Said,
    Value,
    blanks_of,
    is_identity,
)

_VERBS = {
    "applies": "does not apply",
    "exists": "does not exist",
    "holds": "does not hold",
    "is chosen": "is not chosen",
    "is blank": "is filled in",
    "is known": "is not known",
    "may hold": "cannot hold",
}
_DENIALS = OPPOSITES | _VERBS | {denial: verb for verb, denial in _VERBS.items()}
_MOST_STATEMENTS = 40


class Statement(NamedTuple):
    """Compares two values, or with no `right` has a verb for its relation."""

    left: Value
    relation: str
    right: Value | None = None
    is_link: bool = False
    """Whether it only says which rows belong to a group, which a total leaves unsaid."""
    is_detail: bool = False
    """Whether a sentence suffices without it."""

    @property
    def denied(self) -> "Statement":
        return self._replace(relation=_DENIALS[self.relation])


def saying(phrase: Phrase, verb: str = "", is_link: bool = False) -> Statement:
    return Statement(Named(phrase, 0), verb, is_link=is_link)


def pins(values: Iterable[Value]) -> list[Statement]:
    """Says what these firm values are, where a reason rests on that."""
    named = (own for own in values if isinstance(own, Expression) and not is_identity(own))
    return [Statement(value, "=", Said(value)) for value in named]


MORE = saying(("more",))
"""It stands for the statements that there was no room to keep."""


class Claim:
    truth: bool | None = None
    statements: tuple[Statement, ...] = ()
    parts: "tuple[Claim, ...]" = ()


class Answer(NamedTuple):
    """An atom that may hold. With no arguments, it is a false claim that says why no other does."""

    arguments: tuple[Value, ...] | None
    claim: Claim


class Settled(Claim):
    """The statements are true of each row, and settle the claim whatever else the row holds."""

    def __init__(self, truth: bool, statements: Iterable[Statement] = ()) -> None:
        self.truth, self.statements = truth, _kept(tuple(statements))


class Test(Claim):
    """An open statement. Solved for its unknowns, it says that `subject relation limit`.

    With no limit it cannot be solved, and its subject is only true or false. If it is on a total,
    `cases` may say the same in terms of the total's elements.
    """

    def __init__(
        self,
        statement: Statement,
        subject: Value | None = None,
        relation: str = "",
        limit: Value | None = None,
        cases: Claim | None = None,
    ) -> None:
        self.statement, self.subject = statement, subject
        self.relation, self.limit, self.cases = relation, limit, cases

    @property
    def blanks(self) -> tuple[Blank, ...]:
        left, _, right, *_ = self.statement
        return blanks_of(left) + (() if right is None else blanks_of(right))


class Joined(Claim):
    """All of some open claims, or any of them. `statements` settle the parts that were left out."""

    def __init__(
        self, needs_all: bool, parts: Iterable[Claim], statements: Iterable[Statement]
    ) -> None:
        self.needs_all, self.parts = needs_all, tuple(parts)
        self.statements = _kept(tuple(statements))


class Negated(Claim):
    def __init__(self, claim: Claim) -> None:
        self.parts = (claim,)


def _kept(statements: tuple[Statement, ...]) -> tuple[Statement, ...]:
    if len(statements) <= _MOST_STATEMENTS:
        return statements
    distinct = tuple(dict.fromkeys(statements))
    is_cut = not all(own.is_detail for own in distinct[_MOST_STATEMENTS:])
    return distinct[:_MOST_STATEMENTS] + (MORE,) * is_cut


TRUE, FALSE = Settled(True), Settled(False)
UNLISTED = Test(Statement(Opaque(("something else",)), "holds"))
"""It stands for the ways of holding that were too many to follow."""


def stating(truth: bool, statement: Statement) -> Settled:
    """Returns the claim of a statement that turned out true, or false."""
    return Settled(truth, [statement if truth else statement.denied])


def negated(claim: Claim) -> Claim:
    if claim.truth is not None:
        return Settled(not claim.truth, claim.statements)
    return claim.parts[0] if isinstance(claim, Negated) else Negated(claim)


def all_of(claims: Iterable[Claim]) -> Claim:
    return _joined(True, claims)


def any_of(claims: Iterable[Claim]) -> Claim:
    return _joined(False, claims)


def _joined(needs_all: bool, claims: Iterable[Claim]) -> Claim:
    """Reads no further than the first claim that settles the whole."""
    parts, statements = list[Claim](), list[Statement]()
    for claim in claims:
        if claim.truth is None:
            parts.append(claim)
        elif claim.truth != needs_all:
            return claim
        else:
            statements += claim.statements
    if not parts:
        return Settled(needs_all, statements)
    return Joined(needs_all, parts, statements) if statements or parts[1:] else parts[0]


def given(statements: Iterable[Statement], claim: Claim) -> Claim:
    """Returns the claim with more statements, which it needs whichever way it turns out."""
    if not (statements := tuple(statements)):
        return claim
    return any_of([all_of([Settled(True, statements), claim]), Settled(False, statements)])


def below(claim: Claim) -> Iterator[tuple[Claim, bool]]:
    """Yields the open claims in one, from the left, and whether it helps that each holds."""
    waiting, seen = [(claim, True)], set[tuple[Claim, bool]]()
    while waiting:
        if (found := waiting.pop()) not in seen:
            seen.add(found)
            yield found
            part, helps = found
            waiting += ((own, helps != isinstance(part, Negated)) for own in reversed(part.parts))


def blanks_below(claim: Claim) -> list[Blank]:
    tests = (part for part, _ in below(claim) if isinstance(part, Test))
    return list(dict.fromkeys(blank for test in tests for blank in test.blanks))


def is_partly_unlisted(claim: Claim) -> bool:
    return claim.truth is None and any(part is UNLISTED for part, _ in below(claim))


def support(claim: Claim, truth: bool) -> list[Statement]:
    """Returns the statements that an open claim needs, beside its tests, to have this truth."""
    return [
        statement
        for part, helps in below(claim)
        if isinstance(part, Joined) and part.needs_all == (helps == truth)
        for statement in part.statements
    ]
