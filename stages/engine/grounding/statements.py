"""A program's statements: what each defines and reads, and its rules if it is in the fragment."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from clingo import ast
from clingo.ast import ASTType, Sign

from ..core.names import HIDDEN, MARKERS, SETTLED, Signature
from ..joins.reading import OutsideError, Reader, shown_as, signature_of
from ..joins.syntax import Place, Rule
from ..language.plain_facts import PlainFacts
from ..language.rewriting import Rewritten
from ..language.rules import Rules

Span = tuple[int, int, int]
"""A file's number, and where in its rewritten text a statement starts and ends, in bytes."""

ANY_SHOWN = shown_as(Signature("", 0))
"""What a `#show` of a number, a variable or a tuple defines."""
_XLOG_ROWS = f"{HIDDEN}rows_"
_MARKERS = {Signature(marker, 0) for marker in MARKERS.values()}


@dataclass(eq=False)
class Statement:
    place: Place
    heads: set[Signature] = field(default_factory=set)
    reads: dict[Signature, Place] = field(default_factory=dict)
    rules: list[Rule] = field(default_factory=list)
    reason: str | None = None
    """Why clingo's grounder must have it."""
    spans: list[Span] = field(default_factory=list)
    text: str = ""
    """Of one that we add, and that so has no span."""
    is_bridge: bool = False


@dataclass
class Statements:
    listed: list[Statement] = field(default_factory=list)
    declared: set[Signature] = field(default_factory=set)
    shows: dict[Signature, Place] = field(default_factory=dict)
    dropped: list[Span] = field(default_factory=list)
    """What clingo is never given."""


def read_statements(rules: Rules, plain: Sequence[PlainFacts], reader: Reader) -> Statements:
    found, settled = Statements(), Signature(SETTLED, 0)
    is_settled = any(settled in facts.rows for facts in plain)
    for number, (file, facts) in enumerate(zip(rules.rewritten, plain, strict=True)):
        nodes: list[Any] = []
        text = facts.rest.tobytes()
        ast.parse_string(text.decode(), nodes.append, logger=lambda _code, _message: None)
        line_starts = [-1, -1, *(facts.rest == ord("\n")).nonzero()[0].tolist()]
        for node in nodes:
            kind = node.ast_type
            if kind in (ASTType.Program, ASTType.Definition):
                continue
            begin, end = node.location
            span = (
                number,
                line_starts[begin.line] + begin.column,
                line_starts[end.line] + end.column,
            )
            if kind in (ASTType.Defined, ASTType.ShowSignature):
                signature = Signature(node.name if node.positive else f"-{node.name}", node.arity)
                if kind == ASTType.Defined:
                    found.declared.add(signature)
                    continue
                found.dropped.append(span)
                if node.name:
                    found.shows[signature] = _place(file, node)
                continue
            statement = _statement(node, file, reader)
            if is_settled and settled in statement.reads:
                found.dropped.append(span)
                found.declared |= statement.heads
            else:
                statement.spans.append(span)
                found.listed.append(statement)
    found.declared.add(settled)
    found.listed = _with_fused_aggregates(found.listed)
    return found


def _place(file: Rewritten, node: Any) -> Place:
    begin = node.location.begin
    return Place(file.source, file.offset_in_source(begin.line, begin.column))


def _statement(node: Any, file: Rewritten, reader: Reader) -> Statement:
    statement = Statement(_place(file, node))
    for instance in node.unpool():
        for symbol, is_head in _atoms(instance):
            signature = signature_of(symbol)
            if instance.ast_type == ASTType.ShowTerm and is_head:
                statement.heads.add(shown_as(signature) if signature else ANY_SHOWN)
            elif signature in _MARKERS:
                statement.is_bridge = True
            elif signature and is_head:
                statement.heads.add(signature)
            elif signature and signature not in statement.reads:
                statement.reads[signature] = _place(file, symbol)
        try:
            statement.rules += (
                [] if statement.reason else reader.read(instance, file, statement.place)
            )
        except OutsideError as error:
            statement.reason = f"it has {error}"
    statement.heads |= {atom.signature for rule in statement.rules for atom in rule.heads}
    return statement


def _atoms(node: Any, in_head: bool = False) -> Iterator[tuple[Any, bool]]:
    """Each atom's term, and whether the statement can derive it."""
    kind = node.ast_type
    if kind == ASTType.SymbolicAtom:
        yield node.symbol, in_head
    elif kind == ASTType.Literal:
        yield from _atoms(node.atom, in_head and node.sign == Sign.NoSign)
    elif kind == ASTType.ConditionalLiteral:
        yield from _atoms(node.literal, in_head)
        yield from (found for literal in node.condition for found in _atoms(literal))
    elif kind == ASTType.HeadAggregateElement:
        yield from _atoms(node.condition, in_head)
    elif kind == ASTType.BodyAggregateElement:
        yield from (found for literal in node.condition for found in _atoms(literal))
    elif "elements" in (keys := node.child_keys):
        yield from (found for element in node.elements for found in _atoms(element, in_head))
    elif "body" in keys:
        if kind == ASTType.ShowTerm:
            yield node.term, True
        elif "head" in keys or "atom" in keys:
            part = node.head if "head" in keys else node.atom
            yield from _atoms(part, kind in (ASTType.Rule, ASTType.External))
        yield from (found for literal in node.body for found in _atoms(literal))


def _with_fused_aggregates(statements: list[Statement]) -> list[Statement]:
    """xlog's translation lists a body's matches and then aggregates them. This skips the list."""
    fused: list[Statement] = []
    for statement in statements:
        before = fused[-1] if fused else None
        listing = before.rules[-1] if before and before.rules and not before.reason else None
        if (
            not (before and listing and listing.heads and len(statement.rules) == 1)
            or not listing.heads[0].signature.name.startswith(_XLOG_ROWS)
            or listing.body.aggregates
            or statement.reason
        ):
            fused.append(statement)
            continue
        (rule,) = statement.rules
        aggregates = tuple(
            aggregate._replace(
                elements=tuple(
                    one._replace(condition=one.condition._replace(positive=()).joined(listing.body))
                    for one in aggregate.elements
                ),
                binds_group=True,
            )
            for aggregate in rule.body.aggregates
        )
        body = rule.body._replace(positive=(), aggregates=aggregates)
        before.rules[-1] = rule._replace(body=body)
        before.heads |= statement.heads
        before.spans += statement.spans
    return fused
