"""Finds what each statement defines and reads, and whether it can rule anything out."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ..engine.core.names import MARKERS, Constant, Signature
from ..engine.language import tree
from ..engine.language.dependencies import reach
from ..engine.language.expansion import expand
from ..engine.language.source import read_out
from ..engine.language.tree import Aggregate, Comparison, Function, Literal, Rule, Term

SHOWN_TERM = Signature("", 1)


class Atom(NamedTuple):
    """An atom of a statement, or a term that it shows."""

    signature: Signature
    arguments: tuple[Term, ...]


class Statement(NamedTuple):
    """A statement without pools, and what sampling must know about it."""

    rule: Rule
    heads: list[Atom]
    body: list[Atom]
    monotone: bool = True
    """Whether its body has only plain positive atoms and comparisons."""
    chooses: bool = False
    may_fail: bool = False
    implied: bool = False
    """Whether clingo adds it by itself."""

    @property
    def atoms(self) -> list[Atom]:
        return self.heads + self.body


def read_statements(
    written: Iterable[tree.Statement], constants: Mapping[str, Term]
) -> tuple[list[tree.Statement], list[Statement]]:
    """Returns the declarations, and the other statements."""
    declarations, statements = [], []
    for found in read_out(written, facts=True):
        if isinstance(found, Rule):
            statements += map(_read, expand(found, constants))
        else:
            declarations.append(found)
    heads = {atom.signature for statement in statements for atom in statement.heads}
    for negated in sorted(head for head in heads if head.name.startswith("-")):
        statements.append(_read(tree.contradiction(negated))._replace(implied=True))
    return declarations, _failing_in_cycles(statements)


def _read(rule: Rule) -> Statement:
    heads = [_atom(head.atom) for head in rule.heads]
    body = [_atom(literal.atom) for literal in rule.literals()]
    # A subjective atom's own rule has a marker, and counts as negation does.
    monotone = all(map(_is_plain, rule.body)) and not any(
        atom.signature.name in MARKERS.values() for atom in body
    )
    if rule.directive == "#show":
        return Statement(rule, [_atom(rule.heads[0].atom.arguments[0])], body, monotone)
    if rule.directive == "#external":
        return Statement(rule, heads, body, monotone, chooses=True)
    if rule.directive:
        return Statement(rule, [], body, monotone, may_fail=True)
    has_conditions = any(member.condition for member in rule.members)
    is_bounded = bool(rule.head.guards) if isinstance(rule.head, Aggregate) else has_conditions
    may_fail = is_bounded or not 0 < len(heads) == len(rule.members)
    chooses = bool(heads) and not rule.is_definite
    return Statement(rule, heads, body, monotone and not has_conditions, chooses, may_fail)


def _is_plain(part: tree.Part) -> bool:
    return isinstance(part, Comparison) or (isinstance(part, Literal) and not part.nots)


def _atom(term: Term) -> Atom:
    match term:
        case Function(_, arguments):
            return Atom(term.signature, arguments)
        case Constant(str(name), True):
            return Atom(Signature(name, 0), ())
    return Atom(SHOWN_TERM, (Function(""),))


def supporters(statements: list[Statement]) -> dict[str, set[str]]:
    """Returns what each predicate rests on, as text. The atoms of one head rest on each other."""
    edges = defaultdict[str, set[str]](set)
    for statement in statements:
        for head in statement.heads:
            edges[str(head.signature)] |= {str(atom.signature) for atom in statement.atoms}
    return edges


def _failing_in_cycles(statements: list[Statement]) -> list[Statement]:
    """Recursion through anything but plain atoms can both guess and fail."""
    edges = supporters([s for s in statements if s.rule.directive != "#show"])

    def is_unstratified(statement: Statement) -> bool:
        if statement.monotone or statement.rule.directive == "#show":
            return False
        below = reach((str(atom.signature) for atom in statement.body), edges)
        return any(str(head.signature) in below for head in statement.heads)

    return [
        s._replace(chooses=True, may_fail=True) if is_unstratified(s) else s for s in statements
    ]
