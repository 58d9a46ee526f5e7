"""Puts the parts of a body in an order in which each finds its variables bound."""

from collections.abc import Collection, Sequence

from ..language.tree import (
    Aggregate,
    Comparison,
    Function,
    Literal,
    Operation,
    Part,
    Term,
    Variable,
    subterms,
    terms_in,
    variables_in,
    variables_of,
)
from .calculations import PARTIAL
from .symbols import UnfitError


def is_anonymous(name: str) -> bool:
    return name.startswith("_#")


def assigned(part: Part, bound: Collection[str]) -> tuple[str, Term | None] | None:
    """Returns the variable that `X = term` or `X = #sum{…}` would bind, and the term."""
    if isinstance(part, Aggregate) and not part.nots:
        pairs = [(term, None) for relation, term in part.guards if relation == "="]
    elif isinstance(part, Comparison) and part.relations == ("=",) and not part.negated:
        pairs = [part.terms, part.terms[::-1]]
    else:
        return None
    for target, term in pairs:
        if isinstance(target, Variable) and target.name not in bound:
            return target.name, term
    return None


def in_order(
    parts: Sequence[Part], bound: Collection[str], lookups: Collection[Function]
) -> list[Part]:
    """Arithmetic that can be undefined comes last, after the tests that may guard it."""
    waiting, known, ordered = list(parts), set(bound), []
    while waiting:
        ranks = [(_rank(part, known, lookups), at) for at, part in enumerate(waiting)]
        ready = [(rank, at) for rank, at in ranks if rank is not None]
        if not ready:
            raise UnfitError("a variable in it is bound only by solving for it")
        ordered.append(part := waiting.pop(min(ready)[1]))
        known |= variables_of(part)
    return ordered


def _rank(part: Part, bound: set[str], lookups: Collection[Function]) -> tuple[int, ...] | None:
    """The least goes first. None is for a part that must wait."""
    unbound = variables_of(part) - bound
    terms = list(subterms(terms_in([part], local=False)))
    is_partial = any(isinstance(term, Operation) and term.sign in PARTIAL for term in terms)
    if isinstance(part, Literal):
        plain = {term.name for term in part.atom.arguments if isinstance(term, Variable)}
        computed = variables_in(*(t for t in part.atom.arguments if not isinstance(t, Variable)))
        if computed - bound:
            return None
        if part.nots:
            return (is_partial, 4) if all(map(is_anonymous, unbound)) else None
        kind = 3 if part.modality else 2 if part.atom in lookups else 1
        return is_partial, kind, not plain & bound
    if unbound:
        name, term = assigned(part, bound) or ("", None)
        shared = part.shared if isinstance(part, Aggregate) else variables_in(term) if term else ()
        if unbound != {name} or name in shared:
            return None
    is_interval = any(isinstance(term, Operation) and term.sign == ".." for term in terms)
    return is_partial, 5 if isinstance(part, Aggregate) or is_interval else 0
