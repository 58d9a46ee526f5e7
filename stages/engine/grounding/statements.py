"""For each rule of a program: what it defines and reads, and its form for the join engine."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from ..core.names import HIDDEN, MARKERS, Signature
from ..joins.fragment import JoinRule
from ..joins.lowering import Lowering, OutsideError, is_atom, shown_as
from ..language.expansion import Definitions, expand
from ..language.places import Place
from ..language.tree import Function, Literal, Rule

ANY_SHOWN = shown_as(Signature("", 0))
"""What a `#show` of a number, a variable or a tuple defines."""
_XLOG_ROWS = f"{HIDDEN}rows_"


@dataclass(eq=False)
class Statement:
    """What goes to one of the two grounders as a whole."""

    place: Place
    heads: set[Signature] = field(default_factory=set)
    reads: dict[Signature, Place] = field(default_factory=dict)
    rules: list[JoinRule] = field(default_factory=list)
    reason: str | None = None
    """Why clingo's grounder must have it."""
    written: list[Rule] = field(default_factory=list)
    """What clingo is given if it does."""
    text: str = ""
    """The same, for a statement that the grounding adds."""
    is_bridge: bool = False


def lowered(rule: Rule, definitions: Definitions, lowering: Lowering) -> Statement:
    statement = Statement(rule.place, written=[rule])
    for instance in expand(rule, definitions):
        read = list(instance.literals())
        for atom, _ in instance.heads:
            if rule.directive == "#show":
                (term,) = atom.arguments
                has_form = isinstance(term, Function) and is_atom(term)
                statement.heads.add(shown_as(term.signature) if has_form else ANY_SHOWN)  # pyright: ignore[reportAttributeAccessIssue]
            elif rule.directive == "#project":
                read.append(Literal(atom))
            elif rule.directive != "#edge":
                statement.heads.add(atom.signature)
        for atom, *_ in read:
            if atom.name in MARKERS.values():
                statement.is_bridge = True
            else:
                statement.reads.setdefault(atom.signature, rule.place.at(atom.offset))
        try:
            statement.rules += [] if statement.reason else lowering.lower(instance)
        except OutsideError as error:
            statement.reason = f"it has {error}"
    statement.heads |= {atom.signature for found in statement.rules for atom in found.heads}
    return statement


def with_fused_aggregates(statements: Iterable[Statement]) -> list[Statement]:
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
                    element._replace(
                        condition=element.condition._replace(positive=()).joined(listing.body)
                    )
                    for element in aggregate.elements
                ),
                binds_group=True,
            )
            for aggregate in rule.body.aggregates
        )
        body = rule.body._replace(positive=(), aggregates=aggregates)
        before.rules[-1] = rule._replace(body=body)
        before.heads |= statement.heads
        before.written += statement.written
    return fused
