"""Writes aggregates, and compares them without listing the totals that they can have."""

from ...engine.core.names import Constant
from ...engine.language.arithmetic import EXACT_QUOTIENT
from ...engine.language.places import Place
from ...engine.language.tree import Aggregate, Operation, Term
from .rows import NEVER, ZERO, Cell, Members, Parts, Rows, Ways, compared, element
from .writer import RuleWriter


def _aggregate(members: Members, function: str, relation: str, bound: Term) -> Aggregate:
    terms = members.identity if function == "count" else (members.weight, *members.identity)
    elements = (element(terms or (ZERO,), members.condition),)
    return Aggregate(f"#{function}", elements, ((relation, bound),), offset=members.place.offset)


def total_cell(writer: RuleWriter, members: Members) -> Cell:
    function, total = members.function, writer.variable(members.function)
    if NEVER in members.condition:
        return Cell(ZERO) if function == "count" else Cell(members.weight, (NEVER,), True)
    if function != "avg":
        term, parts = total, (_aggregate(members, function, "=", total),)
    else:
        count = writer.variable("count")
        term = Operation(EXACT_QUOTIENT, (total, count), members.place.offset)
        parts = _aggregate(members, "sum", "=", total), _aggregate(members, "count", "=", count)
    return Cell(term, members.has_some + parts, bool(members.has_some), members=members)


def compared_total(
    writer: RuleWriter, rows: Rows, total: Cell, relation: str, other: Cell, place: Place
) -> Ways:
    """Returns the ways in which an aggregate stands in this relation to another value."""
    members, bound = total.members, other.term
    assert members
    given = members.has_some + other.parts
    if members.function in ("count", "sum"):
        return [(*given, _aggregate(members, members.function, relation, bound))]
    if members.function == "avg":
        if not isinstance(bound, Constant):
            return [(*total.parts, *other.parts, compared(total.term, relation, bound, place))]
        # The mean is above a bound just if the members' excesses over it add up to more than 0.
        excess = members._replace(weight=Operation("-", (members.weight, bound), place.offset))
        return [(*given, _aggregate(excess, "sum", relation, ZERO))]

    def some(relation: str) -> Parts:
        return (*members.condition, *other.parts, compared(members.weight, relation, bound, place))

    def none(relation: str) -> Parts:
        return writer.neither(rows, [some(relation)], place)

    def named(relation: str) -> Parts:
        return writer.atom(rows, [some(relation)], place)

    beyond, within = ("<", ">") if members.function == "min" else (">", "<")
    short = [*members.has_some, *other.exists]
    return {
        beyond: lambda: [named(beyond)],
        beyond + "=": lambda: [named(beyond + "=")],
        within: lambda: [(*short, *none(beyond + "="))],
        within + "=": lambda: [(*short, *none(beyond))],
        "=": lambda: [named("=") + none(beyond)],
        "!=": lambda: [named(beyond), (*short, *none(beyond + "="))],
    }[relation]()
