"""The statements that a program implies and does not have: of tables, `#show` and `-p`."""

from collections.abc import Collection, Sequence

from ..core.names import HIDDEN, Signature, atom_text, variables
from ..joins.fragment import Atom, Body, JoinRule
from ..joins.lowering import SHOWN, shown_as
from ..language.places import Place
from .statements import ANY_SHOWN, Statement


def rows_of(signature: Signature) -> Signature:
    """Where rules derive what a table feeds, the rows keep a predicate of their own.

    Otherwise the rules could stand in for a blank.
    """
    return signature._replace(name=f"{HIDDEN}row_{signature.name}")


def copying_rows(signature: Signature, place: Place) -> Statement:
    rows = rows_of(signature)
    return _statement(place, signature, [rows], text=f"{_text(signature)} :- {_text(rows)}.")


def showing_all_but_rows(signature: Signature, place: Place) -> Statement:
    atom, rows = _text(signature), rows_of(signature)
    text = f"#show {atom} : {atom}, not {_text(rows)}."
    return _statement(place, shown_as(signature), [signature], [rows], text)


def showing(
    shown: Collection[Signature], statements: Sequence[Statement], place: Place
) -> list[Statement]:
    """Terms of one form make one table, so those of a shown predicate must join the others."""
    heads = {head for statement in statements for head in statement.heads}
    added = [
        _statement(place, shown_as(one), [one], text=f"#show {one}.")
        for one in shown
        if shown_as(one) in heads or ANY_SHOWN in heads
    ]
    for statement in (*statements, *added) if ANY_SHOWN in heads else ():
        if any(head.name.startswith(SHOWN) for head in statement.heads):
            statement.reason = statement.reason or "a `#show` gives terms of any form"
    return added


def consistency(defined: Collection[Signature], place: Place) -> list[Statement]:
    """`p` and `-p` never hold together. clingo needs no text for that, only both predicates."""
    pairs = ((one, one._replace(name=f"-{one.name}")) for one in defined)
    return [_statement(place, None, pair) for pair in pairs if pair[1] in defined]


def _text(signature: Signature) -> str:
    return atom_text(signature.name, variables(signature.arity))


def _statement(
    place: Place,
    head: Signature | None,
    positive: Sequence[Signature],
    negative: Sequence[Signature] = (),
    text: str = "",
) -> Statement:
    def atoms(signatures: Sequence[Signature]) -> tuple[Atom, ...]:
        return tuple(Atom(one, tuple(variables(one.arity))) for one in signatures)

    heads = [head] if head else []
    place = place._replace(implied=text or f":- {', '.join(map(_text, positive))}.")
    rule = JoinRule(atoms(heads), Body(atoms(positive), atoms(negative)), place)
    return Statement(
        place, set(heads), dict.fromkeys([*positive, *negative], place), [rule], text=text
    )
