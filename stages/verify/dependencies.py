"""Finds what each statement defines and reads, and whether it can rule anything out."""

from collections import defaultdict
from typing import NamedTuple

from clingo import SymbolType
from clingo.ast import ASTType, Sign

from ..engine.core.names import MARKERS, Signature, atom_text, variables
from ..engine.language.dependencies import reach
from .statements import Node, global_variables, parse, split, within

SHOWN_TERM = Signature("", 1)


class Atom(NamedTuple):
    """An atom of a statement, with just enough of its arguments to follow a key."""

    signature: Signature
    arguments: list[str | None]
    """As text where one is a constant or a global variable."""


class Statement(NamedTuple):
    """A statement without pools, and what sampling must know about it."""

    node: Node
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


def read_statements(text: str) -> tuple[list[str], list[Statement]]:
    """Returns the declarations as text, and the other statements."""
    declarations, statements = [], []
    for statement, bare in split(text):
        if bare is None:
            declarations.append(statement)
        else:
            statements += map(_read, parse(statement).unpool())
    heads = {atom.signature for statement in statements for atom in statement.heads}
    for name, arity in sorted(head for head in heads if head.name.startswith("-")):
        clash = ",".join(atom_text(sign, variables(arity)) for sign in (name, name[1:]))
        statements.append(_read(parse(f":- {clash}."))._replace(implied=True))
    return declarations, _failing_in_cycles(statements)


def _read(node: Node) -> Statement:
    names = global_variables(node)

    def atoms(part: Node) -> list[Atom]:
        return [_atom(atom.symbol, names) for atom in within(part, ASTType.SymbolicAtom)]

    body = [atom for literal in node.body for atom in atoms(literal)]
    # A subjective atom's own rule has a marker, and counts as negation does.
    monotone = all(map(_is_plain, node.body)) and not any(
        atom.signature.name in MARKERS.values() for atom in body
    )
    if node.ast_type == ASTType.ShowTerm:
        return Statement(node, [_atom(node.term, names)], body, monotone)
    if node.ast_type == ASTType.External:
        return Statement(node, atoms(node.atom), body, monotone, chooses=True)
    if node.ast_type != ASTType.Rule:
        return Statement(node, [], body, monotone, may_fail=True)
    head, heads, may_fail = node.head, [], False
    members = [(m.literal, m.condition) for m in within(head, ASTType.ConditionalLiteral)]
    for literal, condition in [(head, [])] if head.ast_type == ASTType.Literal else members:
        is_atom = literal.sign == Sign.NoSign and literal.atom.ast_type == ASTType.SymbolicAtom
        (heads if is_atom else body).extend(atoms(literal))
        body += [atom for part in condition for atom in atoms(part)]
        monotone &= not condition
        may_fail |= not is_atom or (bool(condition) and head.ast_type == ASTType.Disjunction)
    guards = (getattr(head, side, None) for side in ("left_guard", "right_guard"))
    may_fail |= not heads or any(guards)
    return Statement(node, heads, body, monotone, head.ast_type != ASTType.Literal, may_fail)


def _is_plain(literal: Node) -> bool:
    if literal.ast_type != ASTType.Literal:
        return False
    kind = literal.atom.ast_type
    return kind == ASTType.Comparison or (kind, literal.sign) == (ASTType.SymbolicAtom, Sign.NoSign)


def _atom(term: Node, global_names: set[str]) -> Atom:
    def text(argument: Node) -> str | None:
        is_global = argument.ast_type == ASTType.Variable and argument.name in global_names
        return str(argument) if is_global or argument.ast_type == ASTType.SymbolicTerm else None

    if term.ast_type == ASTType.UnaryOperation and term.argument.ast_type != ASTType.Variable:
        signature, arguments = _atom(term.argument, global_names)
        if signature.name:
            return Atom(signature._replace(name=f"-{signature.name}"), arguments)
    if term.ast_type == ASTType.Function:
        return Atom(Signature(term.name, len(term.arguments)), list(map(text, term.arguments)))
    if term.ast_type == ASTType.SymbolicTerm and term.symbol.type == SymbolType.Function:
        return Atom(Signature(term.symbol.name, 0), [])
    return Atom(SHOWN_TERM, [None])


def supporters(statements: list[Statement]) -> dict[str, set[str]]:
    """Returns what each predicate rests on, as text. The atoms of one head rest on each other."""
    edges = defaultdict[str, set[str]](set)
    for statement in statements:
        for head in statement.heads:
            edges[str(head.signature)] |= {str(atom.signature) for atom in statement.atoms}
    return edges


def _failing_in_cycles(statements: list[Statement]) -> list[Statement]:
    """Recursion through anything but plain atoms can both guess and fail."""
    edges = supporters([s for s in statements if s.node.ast_type != ASTType.ShowTerm])

    def is_unstratified(statement: Statement) -> bool:
        if statement.monotone or statement.node.ast_type == ASTType.ShowTerm:
            return False
        below = reach((str(atom.signature) for atom in statement.body), edges)
        return any(str(head.signature) in below for head in statement.heads)

    return [
        s._replace(chooses=True, may_fail=True) if is_unstratified(s) else s for s in statements
    ]
